"""Drain: empty the nodes that are Draining."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.api.reasons import Reason
from trimtab.model.arrays import Mask
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.mobility import BY_SPEC, KEEPS_PLACE, blocker_remedy, describe_blocker, notes_on
from trimtab.planning.goals.base import Attempt, Goal
from trimtab.planning.results import Blocked
from trimtab.planning.search.ordering import in_safe_order, needed_for
from trimtab.planning.search.packing import pack
from trimtab.planning.search.priorities import Ranks, priorities
from trimtab.planning.search.rearranging import Rearranger
from trimtab.planning.search.sparing import pack_sparing_moves
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Purpose, Step, drain_purpose, moves_of
from trimtab.planning.state.state import State
from trimtab.planning.state.unapproved import unapproved_staying
from trimtab.wording import listed


class Drain(Goal):
    name = "Drain"
    _blocked: list[Blocked]

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        return drain_purpose(policy)

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        drained = [state.nodes.names[node] for node in step.sources if state.nodes.draining[node]]
        return f"Drains {drained[0]}" if drained else "Frees capacity for a drain"

    @classmethod
    def cause(cls, state: State, workload: int) -> str | None:
        draining = state.on(state.nodes.draining)[workload] and workload not in state.snapshot.left
        return f"{state.nodes.names[state.at[workload]]} is draining" if draining else None

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        return [step for step in self.own(proposals) if self.state.nodes.draining[step.sources,].any()]

    def search(self) -> None:
        """A workload that can move again soon is packed with the others, and its place is reserved."""
        state, self._blocked = self.state, []
        if not (leaving := state.on(state.nodes.draining)).any():
            return
        targets, blockers = Targets(self.fit), self.fit.blockers()
        waiting = np.isin(blockers, KEEPS_PLACE)
        movable = [bundle for bundle in self._bundles(leaving) if ((blockers == 0) | waiting)[bundle,].all()]
        with state.savepoint() as packing:
            with unapproved_staying(state) as stay:
                left = pack_sparing_moves(targets, movable)
            left = pack(targets, left, others=True) if stay else left
            with state.anticipating():
                solver = Rearranger(targets, others=True) if left else None
                by_node = groupby(sorted(left, key=lambda b: state.at[b[0]]), key=lambda b: state.at.item(b[0]))
                impossible = {node for node, own in by_node if solver and solver.impossible(list(own))}
            later = [step for step in packing.steps if waiting[step.workloads,].any()]
            if later:
                now = in_safe_order(state, [step for step in packing.rollback() if step not in later])
                state.apply(*needed_for(state, now, set(np.flatnonzero(leaving).tolist())))
            packing.commit()
        for workload, _, target in moves_of(later):
            state.reserve(workload, target)
        for bundle in self._bundles(state.on(state.nodes.draining) & (blockers != Reason.MOVING)):
            found = self._explain(bundle, list(map(Reason.of, blockers[bundle,])), state.at[bundle[0]] in impossible)
            self._blocked += [each for each in found if each.reason != Reason.LEFT.word]

    def shortfall(self, added: list[Step]) -> Ranks:
        """The workloads that it has no place for."""
        index = self.state.workloads.index
        return priorities(self.state, (index[each.workload] for each in self._blocked if each.impossible is not None))

    def prefers(self, afresh: Attempt, with_proposals: Attempt) -> str | None:
        if not (why := super().prefers(afresh, with_proposals)) or not afresh.shortfalls:
            return why
        new, old = afresh.shortfalls[0], with_proposals.shortfalls[0]
        return why if new == old or len(new) < len(old) else "a workload of higher priority needs the capacity"

    def blocked(self) -> list[Blocked]:
        return self._blocked

    def _bundles(self, workloads: Mask) -> list[list[int]]:
        return self.fit.rules.bundles.split(np.flatnonzero(workloads).tolist(), self.state.at)

    def _explain(self, bundle: Group, blockers: list[Reason], impossible: bool) -> Iterator[Blocked]:
        state, names = self.state, self.state.workloads.names
        node = state.nodes.names[state.at[bundle[0]]]
        if not any(blockers):
            rejections = self.fit.rejections(bundle)
            why = f"{rejections.sentences}{notes_on(state, bundle, rejections.reasons)}"
            why += self._ending(bundle, impossible)
            for workload in bundle:
                yield Blocked(
                    names[workload], rejections.reason, f"{names[workload]} cannot leave {node}. {why}", impossible
                )
            return
        anchor, cause = next((workload, each) for workload, each in zip(bundle, blockers, strict=True) if each)
        for workload, blocker in zip(bundle, blockers, strict=True):
            subject = "it" if blocker else f"it must stay with {names[anchor]}, which"
            why = describe_blocker(state, workload if blocker else anchor, blocker or cause)
            message = f"{names[workload]} cannot leave {node}: {subject} {why}"
            advice = blocker_remedy(blocker or cause, self.fit.purpose)
            advice += " Or add it to spec.leave (--leave), and shut it down yourself." * (blocker in BY_SPEC)
            yield Blocked(names[workload], (blocker or Reason.RULE).word, f"{message} {advice}")

    def _ending(self, bundle: Group, impossible: bool) -> str:
        state, nodes = self.state, np.flatnonzero(self.state.nodes.open)
        if not len(nodes := nodes[self.fit.possible(bundle, nodes)]):
            return ""  # No other workload is in its way.
        if impossible:
            return " Moving other workloads would not let the drain finish."
        there = np.flatnonzero(np.isin(state.at, nodes) & ~state.workloads.ordinary).tolist()
        locked = listed(state.workloads.names[w] for w in there if state.workloads.records[w].locked_by)
        return " Moving other workloads might help, but the search found no way." + f" Locked: {locked}." * bool(locked)
