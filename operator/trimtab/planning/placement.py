"""Scoring nodes for a workload, and placing the workloads that have no node."""

from collections.abc import Container, Iterator

import numpy as np

from trimtab.model import topsis
from trimtab.model.arrays import NOWHERE, Floats, rank
from trimtab.planning.fit import Fit, Purpose
from trimtab.planning.refusals import Rejections, Verdicts
from trimtab.planning.results import Blocked, Scoring
from trimtab.planning.trial import HELD, Trial


class Placer:
    def __init__(self, trial: Trial, most_scores: int | None = None) -> None:
        self._trial, self._fit, self._most_scores = trial, Fit(trial, Purpose.PLACE), most_scores
        self._scored = np.flatnonzero(trial.nodes.scored)

    def place_pending(self, skip: Container[str] = ()) -> Iterator[Scoring]:
        """Place workloads one after another, oldest first. Each counts at its full size for the next."""
        trial = self._trial
        records = trial.workloads.records
        pending = np.flatnonzero(trial.workloads.pending).tolist()
        pending = [index for index in pending if records[index].valid and records[index].name not in skip]
        for workload in sorted(pending, key=lambda index: records[index].creation_time):
            scoring = self._score(workload)
            if scoring.node is not None:
                trial.arrive(workload, trial.nodes.index[scoring.node])
            yield scoring

    def rescore(self, workload: int) -> Scoring:
        """Score a workload that has a node as if it started now, with its own load taken off."""
        trial = self._trial
        destination = int(trial.at[workload])
        source = int(trial.workloads.node[workload]) if trial.workloads.moving[workload] else NOWHERE
        trial.leave(workload, source)
        trial.leave(workload, destination)
        scoring = self._score(workload)
        trial.occupy(workload, source)
        trial.occupy(workload, destination)
        return scoring

    def _score(self, workload: int) -> Scoring:
        return self.ranking(workload, self._fit.verdicts([workload]))

    def ranking(self, workload: int, verdicts: Verdicts) -> Scoring:
        """Order the nodes that `verdicts` lets through."""
        trial, fitting = self._trial, np.flatnonzero(verdicts == 0)
        scores = self._scores(workload)[fitting] if len(fitting) else np.zeros(0)
        best = rank(-scores, self._most_scores)
        ranked = zip((trial.nodes.names[node] for node in fitting[best]), scores[best].tolist(), strict=True)
        return Scoring(trial.workloads.names[workload], tuple(ranked), Rejections.of(verdicts))

    def _scores(self, workload: int) -> Floats:
        trial, scored = self._trial, self._scored
        scores = np.zeros(len(trial.nodes))
        load = np.maximum(trial.totals[scored, HELD], 0)
        scores[scored] = topsis.score_start(load, trial.nodes.capacity[scored], trial.workloads.size[workload])
        return scores


def unplaced(scoring: Scoring) -> Blocked:
    return Blocked(scoring.workload, scoring.rejections.reason, str(scoring.rejections))
