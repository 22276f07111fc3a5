"""The planner's entry point. The operator, the command line and the tests all come through here."""

from collections.abc import Mapping

from trimtab.api.policy import PolicySpec
from trimtab.model.snapshot import Snapshot
from trimtab.planning import measures
from trimtab.planning.balancing import balance
from trimtab.planning.hold import HoldTimers
from trimtab.planning.placement import Placer, unplaced
from trimtab.planning.results import Plan
from trimtab.planning.sequencing import describe_steps
from trimtab.planning.standing import Standing
from trimtab.planning.trial import Trial


def plan(
    snapshot: Snapshot,
    policy: PolicySpec,
    now: float,
    exceeded_since: Mapping[str, float] | None = None,
    place: bool = True,
) -> Plan:
    """Return placements and moves with their reasons, and why anything that is wanted was refused.

    `exceeded_since` comes from the previous plan; None skips the hold time. The operator places workloads as they
    come, without waiting for a search, and so passes `place=False`.
    """
    trial = Trial(snapshot, policy, now)
    scorings = list(Placer(trial).place_pending()) if place else []
    before, figures = measures.imbalance(trial), measures.figures(trial)
    standing = Standing(trial)
    timers = HoldTimers(exceeded_since, policy.rebalancing.hold_seconds, now)
    verdict = balance(trial, standing, timers)
    return Plan(
        placements=tuple(scoring for scoring in scorings if scoring.node),
        moves=tuple(describe_steps(trial)),
        blocked=tuple(unplaced(scoring) for scoring in scorings if not scoring.node),
        imbalance_before=before,
        imbalance_after=measures.imbalance(trial),
        balance=verdict,
        figures=figures,
        dropped=standing.dropped,
        exceeded_since=timers.exceeded_since,
    )
