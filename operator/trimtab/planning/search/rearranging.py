"""The last resort for bundles that fit nowhere: the solver, on a few nodes and the workloads there.

Bystanders may be moved out of the way, the least important and then as few as possible. The constraints check every
step of the answer.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import MEMORY, Floats, Ints, Mask, sum_by_node
from trimtab.planning.constraints.base import Group, Quota
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.mobility import BRIEF
from trimtab.planning.search import solver
from trimtab.planning.search.ordering import needed_for
from trimtab.planning.search.priorities import weights
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Step, moves_of

# The size of one problem. All bounds here are counts and not times, so that equal pools get equal plans.
MOST_MOVERS = 48
_MOST_NODES, _MOST_BYSTANDERS = 12, 80
_EFFORT = 200  # branches in one run of the solver
_MAINTENANCE_EFFORT = 1000  # for the deep search, where one workload that is left over stops a whole tour
_MOST_RUNS = 6  # for answers that the constraints reject
_WAVES, _DEEP_WAVES = 2, 3  # With two, bystanders make way for movers. With three, also for each other.
# Beside a bystander's move, which costs 1:
_PENALISED_TARGET, _LARGEST, _MORE_IMPORTANT = 0.25, 0.1, 10


class Rearranger:
    def __init__(self, targets: Targets, others: bool) -> None:
        """Without `others`, no bystander moves."""
        self._targets, self._fit, self._state = targets, targets.fit, targets.state
        self._blockers = np.full(len(self._state.at), Reason.NEVER)
        if others:
            self._blockers = fit_for(self._state, targets.purpose.for_bystanders(self._state.policy)).blockers()

    def nodes_for(self, movers: Sequence[Group], where: Mask | bool = True, redone: Mask | bool = False) -> Ints:
        """Those that come nearest to taking the movers, and then those with most free memory for the bystanders.

        The `redone` workloads have steps that are going to be taken back.
        """
        limits, nodes = self._fit.limits, np.flatnonzero(self._targets.among)
        wanted = np.flatnonzero(self._targets.among & where)
        emptied = self._emptied(wanted, self._movable() | redone)
        nearest = [entry for mover in movers for entry in enumerate(self._nearest(mover, wanted, emptied).tolist())]
        first = list(dict.fromkeys(node for _, node in sorted(nearest)))[: _MOST_NODES * 2 // 3]
        emptiest = nodes[np.argsort(-limits.free_memory()[nodes], kind="stable")[:_MOST_NODES]].tolist()
        return np.array(list(dict.fromkeys(first + emptiest))[:_MOST_NODES] if first else [], np.intp)

    def move(
        self,
        movers: Sequence[Group],
        nodes: Ints | None = None,
        where: Mask | bool = True,
        as_one: bool = False,
        deep: bool = False,
        partly: bool = False,
    ) -> list[Step]:
        """Steps that take all movers to nodes `where` they are wanted, in a safe order, or none. Nothing is applied.

        `as_one` moves them in one step, `deep` tries more waves, and `partly` accepts the movers that fit, by priority.
        """
        nodes = self.nodes_for(movers, where) if nodes is None else nodes
        if not len(nodes) or not (partly or self._adds_up(movers, nodes)):
            return []
        # A repair is for the sake of the members that are there already, so those stay.
        group = [self._fit.rules.ties.group(movers[0][0])] * (where is not True)
        bystanders = self._bystanders(nodes, self._movable(), [*movers, *group])[:_MOST_BYSTANDERS]
        problem = _Problem(self._targets, movers, bystanders, nodes, where, as_one)
        steps = problem.solve(_WAVES, partly)
        if steps or not (deep and bystanders) or problem.impossible():
            return steps
        return problem.solve(_DEEP_WAVES, effort=_MAINTENANCE_EFFORT if self._state.snapshot.maintenance else _EFFORT)

    def impossible(self, movers: Sequence[Group]) -> bool:
        """Whether it is certain that no moves make a place for all of these, even once locks and other moves end."""
        state, nodes = self._state, np.flatnonzero(self._targets.among)
        movable = np.isin(self._blockers, (Reason.NONE, Reason.STARTING, *BRIEF)) | state.claimed
        if state.nodes.stale.any():  # It may be open again with its next sample.
            return False
        if not len(nodes) or not self._adds_up(movers, nodes):
            return True
        bystanders = self._bystanders(nodes, movable, movers)
        if not self._fit.is_linear(list(chain(*movers)), list(chain(*bystanders))):
            return False
        if len(nodes) > _MOST_NODES or len(bystanders) > _MOST_BYSTANDERS or len(movers) > MOST_MOVERS:
            return not all(
                len(self._nearest(mover, nodes, self._emptied(nodes, movable))) for mover in movers[:MOST_MOVERS]
            )
        return _Problem(self._targets, movers, bystanders, nodes).impossible()

    def _nearest(self, mover: Group, nodes: Ints, emptied: Floats) -> Ints:
        """The few nodes that lack least for a mover, of those that would take it once emptied."""
        needs, free = self._fit.limits.needs(mover), self._fit.limits.free(nodes)
        viable = self._fit.splitting.possible(mover, nodes) & (needs <= emptied).all(axis=1)
        lack = (np.maximum(needs - free, 0) / np.maximum(needs, 1)).sum(axis=1)
        return nodes[viable][np.argsort(lack[viable], kind="stable")][:_MOST_NODES]

    def _emptied(self, nodes: Ints, leaving: Mask) -> Floats:
        """What these nodes would have free without those workloads."""
        state, limits, gone = self._state, self._fit.limits, np.flatnonzero(leaving)
        return limits.free(nodes) + sum_by_node(state.at[gone], limits.needs(gone, gone), len(state.nodes))[nodes]

    def _movable(self) -> Mask:
        return (self._blockers == 0) & ~self._state.claimed

    def _bystanders(self, nodes: Ints, movable: Mask, movers: Sequence[Group]) -> list[Group]:
        """In the order of the nodes, and on each the largest first."""
        state, moving = self._state, {workload for mover in movers for workload in mover}
        here = np.flatnonzero(np.isin(state.at, nodes))
        here, order = here[np.argsort(-state.workloads.size[here, MEMORY], kind="stable")], nodes.tolist()
        bundles = self._fit.rules.bundles.split(here.tolist(), state.at) if movable[here].any() else []
        free = (bundle for bundle in bundles if all(map(movable.item, bundle)) and moving.isdisjoint(bundle))
        return sorted(free, key=lambda bundle: order.index(state.at.item(bundle[0])))

    def _adds_up(self, movers: Sequence[Group], nodes: Ints) -> bool:
        """Moving others about frees nothing in total."""
        workloads = np.array([workload for mover in movers for workload in mover])
        for quota in self._fit.quotas(workloads, nodes, certain=True):
            domains = np.unique(quota.domain[nodes])
            entering = ~np.isin(quota.domain[self._state.at[workloads]], domains)
            if quota.amounts[entering].sum() > np.maximum(quota.free[domains], 0).sum():
                return False
        return True


class _Problem:
    def __init__(
        self,
        targets: Targets,
        movers: Sequence[Group],
        bystanders: Sequence[Group],
        nodes: Ints,
        where: Mask | bool = True,
        as_one: bool = False,
    ) -> None:
        self._targets, self._groups, self._as_one = targets, [*movers, *bystanders], as_one
        state, fit = targets.state, targets.fit
        self._required = np.arange(len(self._groups)) < len(movers)
        self._sizes = np.array(list(map(len, self._groups)))
        self._sources = state.at[[group[0] for group in self._groups]]
        workloads, starts = np.concatenate(self._groups), np.cumsum(self._sizes) - self._sizes
        self._quotas: list[Quota] = [
            replace(quota, amounts=np.add.reduceat(quota.amounts, starts)) for quota in fit.quotas(workloads, nodes)
        ]
        own = fit.splitting if as_one else fit
        possible = [own.possible(mover, nodes) & (targets.among & where)[nodes] for mover in movers]
        self._group, column = np.nonzero([*possible, *(fit.possible(group, nodes) for group in bystanders)])
        self._target = nodes[column]
        memory = np.add.reduceat(state.workloads.load[workloads, MEMORY], starts)
        self._worth = np.add.reduceat(weights(state.workloads.priority[workloads]), starts)
        importance = state.workloads.importance[workloads]
        ranks = np.searchsorted(np.unique(importance[np.repeat(~self._required, self._sizes)]), importance)
        moves = np.add.reduceat(1 + _MORE_IMPORTANT * ranks, starts)
        costs = (moves + _LARGEST * np.round(memory / max(memory.max(), 1), 1)) * ~self._required
        penalised = [
            (targets.failures(group)[nodes] > 0) | (fit.rules.preferred.cost_change(state, group, nodes) > 0)
            for group in self._groups
        ]
        self._cost: Floats = costs[self._group] + _PENALISED_TARGET * np.array(penalised)[self._group, column]
        # A mover goes early only if its leaving can help, and a bystander is of no use in the last wave.
        frees = np.isin(self._sources, nodes) | [bool(fit.rules.required.touching(group)) for group in self._groups]
        self._early = ~self._required | frees & (not as_one)

    def impossible(self) -> bool:
        """Whether not even the end state exists, however it would be reached."""
        none = np.zeros_like(self._group)
        choices = solver.Choices(self._group, self._sources[self._group], self._target, none, none.astype(float))
        rows = list(solver.within(self._quotas, choices, at_once=True))
        return solver.solve(choices, self._required, rows, _EFFORT).impossible

    def solve(self, waves: int, partly: bool = False, effort: int = _EFFORT) -> list[Step]:
        wave, option = np.nonzero([*[self._early[self._group]] * (waves - 1), self._required[self._group]])
        group, reward = self._group[option], self._worth * self._required * partly * 2
        choices = solver.Choices(
            group, self._sources[group], self._target[option], wave, self._cost[option] - reward[group]
        )
        rows = list(solver.within(self._quotas, choices))
        for _ in range(_MOST_RUNS):
            if (chosen := solver.solve(choices, self._required & (not partly), rows, effort).chosen) is None:
                break
            steps = self._steps(choices, chosen)
            if (rejected := self._first_rejected(steps)) is None:
                return needed_for(self._targets.state, steps, set(chain(*compress(self._groups, self._required))))
            rows.append(self._cut(choices, chosen, steps[rejected], steps[:rejected]))
        return []

    def _steps(self, choices: solver.Choices, chosen: Ints) -> list[Step]:
        steps = [self._targets.step(self._groups[choices.group[each]], choices.target.item(each)) for each in chosen]
        if self._as_one:
            first = int((~self._required[choices.group[chosen]]).sum())
            steps[first:] = [Step.of(moves_of(steps[first:]), self._targets.purpose)]
        return steps

    def _first_rejected(self, steps: list[Step]) -> int | None:
        with (state := self._targets.state).savepoint():
            for number, step in enumerate(steps):
                if self._targets.fit.check(step):
                    return number
                state.apply(step)
        return None

    def _cut(self, choices: solver.Choices, chosen: Ints, rejected: Step, earlier: list[Step]) -> solver.Row:
        """Not the same arrivals on the rejected nodes again, unless a workload leaves that may have been in the way."""
        moved = {workload for step in (*earlier, rejected) for workload in step.workloads}
        taken = np.array([group[0] in moved for group in self._groups])[choices.group]
        concerned = self._targets.fit.concerned[[group[0] for group in self._groups]][choices.group]
        arrivals = chosen[taken[chosen] & np.isin(choices.target[chosen], rejected.targets)]
        factors = -1.0 * (np.isin(choices.source, rejected.targets) & concerned & ~taken)
        factors *= choices.wave < choices.wave[arrivals].max()
        factors[arrivals] = 1
        return factors, len(arrivals) - 1
