"""The workloads whose moves wait for a person even in Auto."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.model.arrays import Mask
from trimtab.planning.state.state import State


def unapproved(state: State) -> Mask:
    """(workloads,): those that need approval, and have no approved move."""
    asking, index = state.workloads.needs_approval.copy(), state.workloads.index
    approved = (m.spec.workload for m in state.snapshot.migrations if m.spec.approved and m.planned)
    asking[[index[name] for name in approved if name in index]] = False
    return asking


@contextmanager
def unapproved_staying(state: State) -> Iterator[bool]:
    """The steps so far that wait for a person free nothing meanwhile. It yields whether there are any."""
    asking, draining = unapproved(state), state.nodes.draining
    steps = [step for step in state.steps if asking[step.workloads,].any() and not draining[step.sources,].all()]
    with state.still_on_sources(steps):
        yield bool(steps)
