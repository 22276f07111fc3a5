"""Scoring nodes for a workload, and placing the workloads that have no node."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

import numpy as np

from trimtab.model import topsis
from trimtab.model.arrays import MEMORY, NOWHERE, Floats, Ints, rank
from trimtab.planning.fit import Fit
from trimtab.planning.refusals import Refusal, Verdicts
from trimtab.planning.results import Blocked, Scoring
from trimtab.planning.trial import HELD, Trial

# A group that must share a rack tries this many nodes for its first member.
_MOST_FIRST_NODES = 50


class Placer:
    def __init__(self, trial: Trial, most_scores: int | None = None) -> None:
        self._trial, self._fit, self._most_scores = trial, Fit(trial, "Placement"), most_scores
        self._scored = np.flatnonzero(trial.nodes.scored)

    def place_pending(self, skip: Container[str] = ()) -> Iterator[list[Scoring]]:
        """Place workloads one after another, oldest first. Each counts at its full size for the next.

        Those that must be together come as one list, and are placed all or not at all.
        """
        trial, records = self._trial, self._trial.workloads.records
        pending = np.flatnonzero(trial.workloads.pending).tolist()
        pending = [index for index in pending if records[index].valid and records[index].name not in skip]
        pending.sort(key=lambda index: records[index].creation_time)
        for group in trial.rules.bundles(pending, by_node=False):
            bundles = sorted(trial.rules.bundles(group), key=lambda b: -trial.workloads.size[b, MEMORY].sum())
            if len(group) > 1 and (trial.at[trial.rules.group(group[0], by_node=False)] == NOWHERE).all():
                yield self._place_new_group(bundles)
            else:
                yield [scoring for workload in group for scoring in self._place([workload])]

    def rescore(self, workload: int) -> Scoring:
        """Score a workload that has a node as if it started now, with its own load taken off."""
        trial = self._trial
        destination, source = int(trial.at[workload]), int(trial.also_at[workload])
        trial.leave(workload, source)
        trial.leave(workload, destination)
        scoring = self.score([workload], self._fit)
        trial.arrive(workload, source)
        trial.arrive(workload, destination)
        return scoring

    def score(self, workloads: Sequence[int], fit: Fit, verdicts: Verdicts | None = None) -> Scoring:
        """Order the nodes that take these workloads together: by preferred rules, and then by score."""
        trial, verdicts = self._trial, fit.verdicts(workloads) if verdicts is None else verdicts
        best, scores = self._ranking(workloads, verdicts, self._most_scores)
        ranked = zip((trial.nodes.names[node] for node in best), scores.tolist(), strict=True)
        return Scoring(trial.workloads.names[workloads[0]], tuple(ranked), fit.rejections(workloads, verdicts))

    def _ranking(self, workloads: Sequence[int], verdicts: Verdicts, limit: int | None) -> tuple[Ints, Floats]:
        trial, fitting, scores = self._trial, np.flatnonzero(verdicts == 0), np.zeros(len(verdicts))
        if len(fitting):
            load, capacity = np.maximum(trial.totals[self._scored, HELD], 0), trial.nodes.capacity[self._scored]
            scores[self._scored] = topsis.score_start(load, capacity, trial.workloads.size[workloads,].sum(axis=0))
        best = fitting[rank((2 * self._fit.rule_costs(workloads, required=False) - scores)[fitting], limit)]
        return best, scores[best]

    def _place(self, bundle: Sequence[int], verdicts: Verdicts | None = None) -> list[Scoring]:
        trial, scoring = self._trial, self.score(bundle, self._fit, verdicts)
        for workload in bundle if scoring.node else ():
            trial.arrive(workload, trial.nodes.index[scoring.scores[0][0]])
        return [replace(scoring, workload=trial.workloads.names[workload]) for workload in bundle]

    def _place_new_group(self, bundles: list[list[int]]) -> list[Scoring]:
        """The first bundle's node decides where the others may go, so a bad choice of it is taken back."""
        trial, group = self._trial, [workload for bundle in bundles for workload in bundle]
        verdicts = self._fit.verdicts(bundles[0])
        for _ in range(_MOST_FIRST_NODES):
            if verdicts.all():
                break
            scorings = self._place(bundles[0], verdicts)
            first = trial.at[bundles[0][0]]
            for bundle in bundles[1:]:
                scorings += self._place(bundle)
            if all(scoring.node for scoring in scorings):
                return scorings
            for workload in group:
                trial.leave(workload, trial.at[workload])
            verdicts[first] = Refusal.RULE
        rejections = self._fit.rejections(bundles[0], verdicts)
        ties = [rule.name for rule in trial.rules.touching(group) if rule.required and rule.type == "Together"]
        rejections = replace(rejections, rules=tuple(sorted({*rejections.rules, *ties})))
        return [Scoring(trial.workloads.names[workload], (), rejections) for workload in group]


def unplaced(scoring: Scoring) -> Blocked:
    return Blocked(scoring.workload, scoring.rejections.reason, str(scoring.rejections))
