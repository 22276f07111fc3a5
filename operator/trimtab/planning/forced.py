"""The moves that do not wait for a threshold: drains, and repairs of required rules."""

from dataclasses import dataclass

from trimtab.planning.drain import Drain
from trimtab.planning.repair import mending, repair
from trimtab.planning.results import Blocked
from trimtab.planning.standing import Standing, with_prerequisites
from trimtab.planning.trial import Step, Trial


@dataclass(frozen=True)
class _Outcome:
    shortfall: tuple[int, int]  # workloads that the drain has no room for, and how far the rules stay broken
    steps: list[Step]
    drain: Drain


def force(trial: Trial, standing: Standing) -> list[Blocked]:
    """Apply the steps for drains and required rules, and return the workloads that have to stay on draining nodes."""

    def still_needed(steps: list[Step]) -> list[Step]:
        drains = [step for step in steps if step.goal == "Drain" and trial.nodes.draining[step.sources,].any()]
        repairs = mending(trial, [step for step in steps if step.goal == "Rule"], required=True)
        return with_prerequisites(drains + repairs, steps, trial)

    kept = standing.keep(
        lambda m: m.goal in ("Drain", "Rule"), still_needed, "no drain or required rule needs it any more"
    )
    best = _best(trial, kept)
    # The proposals that stand may be what is in the way. They are given up only for a plan that gets further.
    if kept and any(best.shortfall) and (afresh := _best(trial, [])).shortfall < best.shortfall:
        best = afresh
        standing.drop(kept, "another plan gets further")
    trial.restore(0, best.steps)
    for workload, node in best.drain.reserved:
        trial.reserve(workload, node)
    return best.drain.blocked


def _best(trial: Trial, kept: list[Step]) -> _Outcome:
    """The drain chooses first. If that leaves a rule broken, and letting the rule choose first costs it nothing, so."""
    outcome = _attempt(trial, kept, rules_first=False)
    if outcome.shortfall[1] and trial.nodes.draining.any():
        return min(outcome, _attempt(trial, kept, rules_first=True), key=lambda each: each.shortfall)
    return outcome


def _attempt(trial: Trial, kept: list[Step], rules_first: bool) -> _Outcome:
    if trial.steps != kept:
        trial.restore(0, kept)
    if rules_first:
        repair(trial, "Rule", among=~trial.nodes.draining)
    drain = Drain(trial)
    repair(trial, "Rule")
    trial.release_reservations()
    broken = sum(rule.cost(trial.at) for rule in trial.rules.all if rule.required)
    return _Outcome((drain.short_of_room, broken), list(trial.steps), drain)
