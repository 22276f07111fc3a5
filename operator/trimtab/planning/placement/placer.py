"""Scoring nodes for a workload, and placing the workloads that have no node."""

from array import array
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model import topsis
from trimtab.model.arrays import CPU, NOWHERE, Floats, Ints, rank
from trimtab.model.snapshot import ReplicaSet
from trimtab.planning.constraints.base import Reasons
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.constraints.mobility import notes_on
from trimtab.planning.constraints.preferences import EMPTY_NODE, node_penalties
from trimtab.planning.placement.drain_places import DrainPlaces
from trimtab.planning.placement.pack_cost import PackCost
from trimtab.planning.placement.replicas import Replicas
from trimtab.planning.placement.strategies import RefusedError
from trimtab.planning.results import Blocked, Ranking, Scoring
from trimtab.planning.state.measures import empty_nodes
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State

# A group that must share a rack tries this many nodes for its first member.
_MOST_FIRST_NODES = 50
# So that no score or cost outweighs a preferred rule, or under consolidation a preference or an empty node.
_PREFERRED_RULE, _TIER = 100_000, 1000
# Thousands of replicas would each repeat the scores of every node.
_MOST_REPLICA_SCORES = 5

Turn = tuple[int, Callable[[], list[Scoring]]]  # a priority, and the placing of some workloads that have it


class Placer:
    def __init__(self, state: State, most_scores: int | None = None) -> None:
        self._state, self._fit, self._most_scores = state, fit_for(state, PLACEMENT), most_scores
        self._scored, self._pack = np.flatnonzero(state.nodes.scored), PackCost(state)
        self._unplaceable: dict[object, Scoring] = {}  # by signature, since the last placement

    def place_pending(self) -> Iterator[list[Scoring]]:
        return (place() for _, place in self.turns())

    def place_all(self) -> list[Scoring]:
        """As `place_pending`, but the places that were kept for drains are given back, for their own search."""
        state, reserved = self._state, len(self._state.reservations)
        with state.savepoint() as placing:
            scorings = [scoring for group in self.place_pending() for scoring in group]
            if len(state.reservations) > reserved:
                placing.rollback()
                for each in (scoring for scoring in scorings if scoring.node):
                    state.place(
                        state.workloads.index[each.workload], state.nodes.index[each.node or ""], each.allocation
                    )
            placing.commit()
        return scorings

    def turns(self, in_doubt: Container[str] = ()) -> list[Turn]:
        """By priority, then the sets' replicas before others, then by age. Each counts at its full size for the next.

        Those that are placed all or not at all share a turn, at their highest priority. Workloads `in_doubt`, and
        those of a drain, get one to keep their place from a lower priority. Replicas always do.
        """
        state, records, priority = self._state, self._state.workloads.records, self._state.workloads.priority
        waiting, turns = state.workloads.pending.copy(), list[Turn]()
        if not waiting.any():
            return turns
        lowest = priority[waiting].min()
        waiting[len(state.workloads.index) :] = False  # templates
        for replica_set in state.snapshot.sets:
            members = [index for index in replica_set.members.tolist() if waiting[index] and records[index].valid]
            waiting[members] = False
            if members:
                turns.append((max(map(priority.item, members)), partial(self._place_replicas, replica_set, members)))
        pending = [i for i in np.flatnonzero(waiting).tolist() if records[i].valid]
        pending = [i for i in pending if records[i].name not in in_doubt or priority[i] > lowest]
        pending.sort(key=lambda index: records[index].creation_time)
        for group in self._fit.rules.ties.split(pending):
            turns.append((max(map(priority.item, group)), partial(self._place_group, group)))
        places = DrainPlaces(state)
        for bundle in places.bundles(above=lowest):
            turns.append((max(map(priority.item, bundle)), partial(self._keep_place, places, bundle)))
        return sorted(turns, key=lambda turn: -turn[0])

    def rescore(self, workload: int) -> Scoring:
        """Score a workload that has a node as if it started now, with its own load taken off."""
        with self._state.savepoint():
            self._state.take_off(workload)
            return self.score([workload], self._fit)

    def score(
        self, workloads: Sequence[int], fit: Fit, reasons: Reasons | None = None, everywhere: bool = False
    ) -> Scoring:
        """Order the nodes that take these workloads together: by preferred rules, penalties, score and name."""
        state, reasons = self._state, fit.reasons(workloads) if reasons is None else reasons
        best, scores = self._ranking(workloads, reasons, None if everywhere else self._most_scores)
        ranking = Ranking(state.nodes.names, array("i", best.tolist()), array("d", scores.tolist()))
        return Scoring(state.workloads.names[workloads[0]], ranking or (), fit.rejections(workloads, reasons))

    def _ranking(self, workloads: Sequence[int], reasons: Reasons, limit: int | None) -> tuple[Ints, Floats]:
        state, fitting, scores = self._state, np.flatnonzero(reasons == 0), np.zeros(len(reasons))
        preference_costs = node_penalties(state, workloads)
        penalties = preference_costs.copy()
        if state.policy.placement.method == "Pack":
            penalties[fitting] += self._pack.costs(workloads, fitting) if len(fitting) else 0
            scores, order = 1 / (1 + penalties), penalties
        else:
            if state.policy.placement.method == "MostIdle":
                scores = 1 / (1 + np.round(busyness(state), 12))
            elif len(fitting):
                load, capacity = np.maximum(state.totals.cautious[self._scored], 0), state.nodes.capacity[self._scored]
                scores[self._scored] = topsis.score_start(load, capacity, state.workloads.size[workloads,].sum(axis=0))
            order = penalties - scores
        if state.policy.consolidation.enabled:
            order = order + _TIER * (preference_costs + EMPTY_NODE * empty_nodes(state))
        best = fitting[
            rank((_PREFERRED_RULE * self._fit.rules.preferred.cost_change(state, workloads) + order)[fitting], limit)
        ]
        return best, scores[best]

    def _place(self, bundle: Sequence[int], reasons: Reasons | None = None) -> list[Scoring]:
        state, scoring = self._state, self.score(bundle, self._fit, reasons)
        node = state.nodes.index[scoring.node] if scoring.node else NOWHERE
        if scoring.node:
            self._unplaceable.clear()
            for workload in sorted(bundle, key=lambda workload: -state.workloads.size[workload, CPU]):
                state.place(workload, node)
        return [
            replace(scoring, workload=state.workloads.names[w], allocation=state.allocations.of(w, node))
            for w in bundle
        ]

    def _keep_place(self, places: DrainPlaces, bundle: list[int]) -> list[Scoring]:
        places.reserve(bundle)
        return []

    def _place_group(self, group: list[int]) -> list[Scoring]:
        state, rules = self._state, self._fit.rules
        if len(group) > 1 and any(not len(tie.placed(state)) for tie in rules.ties.touching(group)):
            return self._place_new_group(state.largest_first(rules.bundles.split(group)))
        return [self._place_alone(w) for w in sorted(group, key=lambda w: -state.workloads.priority.item(w))]

    def _place_alone(self, workload: int) -> Scoring:
        """Thousands may wait in a full pool. Once one fits nowhere, those like it are not asked about."""
        record, signature = self._state.workloads.records[workload], self._signature(workload)
        if unplaceable := self._unplaceable.get(signature):
            return Scoring(record.name, (), unplaceable.rejections)
        [scoring] = self._place([workload])
        if scoring.node is None:
            self._unplaceable[signature] = scoring
        return scoring

    def _signature(self, workload: int) -> object:
        record = self._state.workloads.records[workload]
        return record.size, record.running, self._fit.kind(workload), self._fit.rules.preferred.kind(workload)

    def _place_replicas(self, replica_set: ReplicaSet, members: list[int]) -> list[Scoring]:
        """By the set's strategy. A replica that differs, as when a rule names it, goes first and like any workload."""
        state, records, scorings = self._state, self._state.workloads.records, []

        signatures = {index: self._signature(index) for index in members}
        [(usual, _)] = Counter(signatures.values()).most_common(1)
        alike = [index for index in members if signatures[index] == usual]
        for index in sorted({*members} - {*alike}):
            scorings += self._place([index])
        scoring = self.score(alike[:1], self._fit, everywhere=True)
        try:
            placed = Replicas(self._fit, replica_set, alike[0]).place(alike)
        except RefusedError:
            return scorings
        # Its own node comes first, as for any placed workload, though here it was the strategy that chose it.
        scores, others = dict(scoring.scores), tuple(scoring.scores)[:_MOST_REPLICA_SCORES][: self._most_scores]
        for index in placed:
            name = state.nodes.names[node := int(state.at[index])]
            ranked = ((name, scores[name]), *(entry for entry in others if entry[0] != name))[: len(others)]
            scorings.append(Scoring(records[index].name, ranked, scoring.rejections, state.allocations.of(index, node)))
        return scorings

    def _place_new_group(self, bundles: list[list[int]]) -> list[Scoring]:
        """The first bundle's node decides where the others may go, so a bad choice of it is taken back."""
        state, group = self._state, [workload for bundle in bundles for workload in bundle]
        reasons = self._fit.reasons(bundles[0])
        for _ in range(_MOST_FIRST_NODES):
            if reasons.all():
                break
            with state.savepoint() as attempt:
                scorings = self._place(bundles[0], reasons)
                reasons[state.at[bundles[0][0]]] = Reason.RULE
                for bundle in bundles[1:]:
                    scorings += self._place(bundle)
                if all(scoring.node for scoring in scorings):
                    attempt.commit()
                    return scorings
        rejections = self._fit.rejections(bundles[0], reasons)
        ties = [rule.title for rule in self._fit.rules.ties.touching(group)]
        rejections = replace(rejections, rules=tuple(sorted({*rejections.rules, *ties})))
        return [Scoring(state.workloads.names[workload], (), rejections) for workload in group]


def busyness(state: State) -> Floats:
    """(nodes,): the sum of the CPU and memory sizes on each node, as shares of its allocatable amounts."""
    return (state.given_out() / np.maximum(state.nodes.allocatable, 1)).sum(axis=1)


def unplaced(state: State, scoring: Scoring) -> Blocked:
    note = notes_on(state, [state.workloads.index[scoring.workload]], scoring.rejections.reasons)
    return Blocked(scoring.workload, scoring.rejections.reason, f"{scoring.rejections.sentences}{note}")
