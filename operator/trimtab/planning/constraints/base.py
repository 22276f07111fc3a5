"""What a constraint is: it says where a workload may go, why not, and what would help."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.model.totals import Column
from trimtab.planning.state.purpose import Purpose
from trimtab.planning.state.state import State

Reasons: TypeAlias = NDArray[np.int8]  # a Reason for each node, or for each workload
Group: TypeAlias = Sequence[int]  # workloads that go to one node together
Among: TypeAlias = Ints | slice  # the nodes that a question is about
ALL = slice(None)


@dataclass(frozen=True)
class Limit:
    """An amount that a node must not pass. All constraints' limits are checked at once, for many moves."""

    reason: Reason
    resource: int  # CPU or MEMORY
    ceiling: Floats | Callable[[], Floats]  # (nodes,); a function if allocations change it
    column: Column | None = None  # the total that it bounds; None bounds the size of each workload by itself


@dataclass(frozen=True)
class Quota:
    """A linear bound for the solver: what arrives in a domain, less what has left, is at most what is free there."""

    amounts: Floats  # for each workload asked about
    free: Floats  # (nodes,) by domain
    domain: Ints  # (nodes,)
    conserved: bool = True  # No move of other workloads raises what is free in total.


class Constraint:
    """Overriding `reject` is enough. The other defaults are cautious, so that no fast path can skip it."""

    # Each of its reasons, in the order in which it checks them, with what would help. {nodes} are those that give it.
    remedies: ClassVar[Mapping[Reason, str]]
    static: ClassVar[bool] = False  # Its answers do not depend on where other workloads are.
    costly: ClassVar[bool] = False  # Then it is asked only about the nodes that nothing before it has rejected.

    def __init__(self, state: State, purpose: Purpose) -> None:
        self.state, self.purpose = state, purpose

    def concerns(self) -> Mask | bool:
        """The workloads that `reject` is asked about."""
        return True

    def reject(self, group: Group, nodes: Among) -> Reasons | None:
        """Why each of these nodes is rejected for the group now."""
        return None

    def reject_always(self, group: Group, nodes: Among) -> Reasons | None:
        """The part of `reject` that no move of other workloads would change. `quotas` may describe the rest."""
        return self.reject(group, nodes) if self.static else None

    def closed(self) -> Reasons | None:
        """(nodes,): the answer for the workloads that it does not concern."""
        return None

    def blockers(self) -> Reasons | None:
        """(workloads,): why each cannot move at all."""
        return None

    def limits(self) -> Iterable[Limit]:
        return ()

    def quotas(self, workloads: Ints, nodes: Ints) -> Iterable[Quota]:
        return ()

    def is_linear(self, movers: Group, bystanders: Group) -> bool:
        """False if moves of these can open a node that `reject_always` or `quotas` rule out."""
        return True

    def kind(self, workload: int) -> Hashable:
        """Workloads of one kind on one node get the same answers."""
        return workload

    def copies(self, group: Group, nodes: Ints, copies: Floats, lot: int) -> Iterator[tuple[Floats, str]]:
        """Lower `copies`, of this group on each node, until all can be had together. Each result comes with its cause.

        One that is not `static` must override this. `lot` is how many a node gets
        if it gets any, or 0.
        """
        if self.costly and (reasons := self.reject(group, nodes)) is not None:
            yield from ((np.where(reasons == each, 0, np.inf), each.word) for each in self.remedies)

    def most_rejected(self, nodes: Ints) -> Floats | float:
        """(workloads,): how many of these nodes it rejects at most, wherever other workloads go."""
        return np.inf

    def interferes(self, workloads: Group) -> bool:
        """Whether placing one of these can cost another kind more than one of its `copies`."""
        return not self.static

    def shortage(self, group: Group, reason: Reason, nodes: Ints) -> str:
        """What the group asks for and these nodes lack, for one of its reasons. It must not vary with samples."""
        return ""

    def rule_names(self, group: Group, nodes: Ints) -> Iterable[str]:
        """The names of the rules behind its rejections by these nodes."""
        return ()


def first_of(checks: Sequence[tuple[Reason, Mask]]) -> Reasons | None:
    """The first reason whose mask is true."""
    reasons = np.zeros(len(checks[0][1]), np.int8) if checks else None
    for reason, applies in reversed(checks):
        np.putmask(reasons, applies, reason)  # type: ignore[arg-type]
    return reasons
