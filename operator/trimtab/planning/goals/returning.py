"""Return: bring workloads back to the nodes that a maintenance or a drain took them from."""

from dataclasses import replace

import numpy as np

from trimtab.api.policy import PolicySpec
from trimtab.api.reasons import Reason
from trimtab.model.arrays import MEMORY, NOWHERE
from trimtab.planning.constraints.mobility import BRIEF, describe_blocker
from trimtab.planning.goals.base import Goal
from trimtab.planning.results import Blocked
from trimtab.planning.search.ordering import in_safe_order, needed_for
from trimtab.planning.search.priorities import priorities
from trimtab.planning.state.purpose import Purpose, Step, drain_purpose, moves_of
from trimtab.planning.state.state import State


class Return(Goal):
    name = "Return"
    not_needed = "no running maintenance and no node wants it back"

    @classmethod
    def purpose(cls, policy: PolicySpec) -> Purpose:
        return replace(drain_purpose(policy), goal=cls.name)

    @classmethod
    def summary(cls, state: State, step: Step) -> str:
        return f"Returns to {state.nodes.names[step.targets[0]]}"

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        homes = self.state.snapshot.homes
        return [step for step in self.own(proposals) if tuple(map(homes.get, step.workloads)) == step.targets]

    def search(self) -> None:
        """If not all fit, those of higher priority return, and then the larger ones."""
        if steps := self._wanted():
            state, blockers = self.state, self.fit.blockers()
            waiting = [step for step in steps if np.isin(blockers[step.workloads,], BRIEF).any()]
            steps = [step for step in steps if not blockers[step.workloads,].any()]
            size = state.workloads.size[:, MEMORY]
            steps.sort(key=lambda step: (-priorities(state, step.workloads)[0], -size[step.workloads,].sum()))
            ordered = in_safe_order(state, steps)
            beside_balancing = state.snapshot.maintenance is None
            if beside_balancing and len(ordered) < len(steps) and (making_way := self._newcomers(steps)):
                ordered = needed_for(state, in_safe_order(state, [*steps, *making_way]), state.snapshot.homes)
            state.apply(*ordered)
            for workload, _, home in moves_of(waiting) if beside_balancing else ():
                state.reserve(workload, home, allocate=False)

    def _newcomers(self, steps: list[Step]) -> list[Step]:
        """Moves that take back what balancing has brought to these steps' targets."""
        state, origin = self.state, self.state.workloads.origin
        there = np.isin(state.at, [target for step in steps for target in step.targets])
        found = np.flatnonzero(there & (origin != NOWHERE) & (self.fit.blockers() == 0)).tolist()
        return [
            Step(tuple(group), tuple(map(state.at.item, group)), tuple(map(origin.item, group)), self.fit.purpose)
            for group in self.fit.rules.ties.split([each for each in found if each not in state.snapshot.homes])
        ]

    def blocked(self) -> list[Blocked]:
        state, found = self.state, []
        blockers = self.fit.blockers() if (steps := self._wanted()) else ()
        for step in steps:
            if anchor := [workload for workload in step.workloads if blockers[workload]][:1]:
                reason = Reason.of(blockers[anchor[0]])
                why = f"{state.workloads.names[anchor[0]]} {describe_blocker(state, anchor[0], reason)}"
            else:
                reason = self.fit.check(step)
                # Those that have just returned count as the most that they might hold.
                if reason is Reason.MEMORY_IN_USE and state.nodes.unsettled[step.targets,].any():
                    reason = Reason.SETTLING
                why = f"that node {reason.phrase}."
            for workload, _, home in step.moves() if reason else ():
                name = state.workloads.names[workload]
                found.append(Blocked(name, reason.word, f"{name} cannot return to {state.nodes.names[home]}: {why}"))
        return found

    def _wanted(self) -> list[Step]:
        state, homes = self.state, self.state.snapshot.homes
        away = [workload for workload, home in homes.items() if state.at[workload] not in (home, NOWHERE)]
        return [
            Step(tuple(group), tuple(map(state.at.item, group)), tuple(homes[w] for w in group), self.fit.purpose)
            for group in self.fit.rules.ties.split(away)
        ]
