"""Whether moves that were planned or asked for earlier can be made now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from trimtab.api.migration import MoveReason
from trimtab.api.policy import PolicySpec
from trimtab.model.snapshot import Snapshot
from trimtab.planning.fit import Fit, purpose_of
from trimtab.planning.mobility import OBSTACLES, Obstacle, obstacles
from trimtab.planning.results import Move
from trimtab.planning.trial import Step, Trial


@dataclass(frozen=True)
class Objection:
    reason: str
    message: str


class StepCheck:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._obstacles = cache(lambda reason: obstacles(trial, reason))
        self._fit = cache(lambda reason: Fit(trial, purpose_of(reason, trial)))

    def resolve(
        self, moves: Iterable[tuple[str, str | None, str | None]], reason: MoveReason, migrations: Sequence[str] = ()
    ) -> Step | Objection:
        """The step for these workloads, sources and targets, or what is against it.

        A lock is no objection: it is waited for, so that a nightly backup does not cost a proposal its approval.
        """
        trial, rows = self._trial, list[tuple[int, int, int]]()
        for name, source, target in moves:
            workload = trial.workloads.index.get(name)
            node, destination = trial.nodes.index.get(source or ""), trial.nodes.index.get(target or "")
            if workload is None or node is None or destination is None:
                return Objection("NotFound", f"{name} or one of its nodes does not exist")
            obstacle = OBSTACLES[self._obstacles(reason)[workload]]
            if trial.at[workload] != trial.workloads.node[workload] or workload in (row[0] for row in rows):
                obstacle = Obstacle.MOVING
            if obstacle and obstacle is not Obstacle.LOCKED:
                return Objection(obstacle.reason, f"{name} {obstacle.phrase}")
            if trial.at[workload] != node:
                return Objection("Superseded", f"{name} is no longer on {source}")
            if reason in ("Imbalance", "Overload") and not trial.nodes.known[node]:
                return Objection("UnknownLoad", f"the load of {source} is unknown")
            rows.append((workload, node, destination))
        workloads, sources, targets = zip(*rows, strict=True)
        step = Step(workloads, sources, targets, reason, tuple(migrations))
        refusal = self._fit(reason).refusal(step)
        return Objection(refusal.reason, f"the target {refusal.singular}") if refusal else step


def still_possible(moves: Sequence[Move], snapshot: Snapshot, policy: PolicySpec, now: float) -> bool:
    """Whether moves that were planned on an earlier snapshot can all be made on this one."""
    trial = Trial(snapshot, policy, now)
    check = StepCheck(trial)
    with trial.anticipating():
        for _, group in groupby(moves, key=lambda move: move.step):
            bundle = list(group)
            if bundle[0].migration in snapshot.holding:
                continue  # It has been admitted meanwhile, and already counts as done.
            step = check.resolve([(move.workload, move.source, move.target) for move in bundle], bundle[0].reason)
            if isinstance(step, Objection):
                return False
            trial.apply(step)
    return True
