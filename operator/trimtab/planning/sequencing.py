"""From a trial's steps to moves: a safe order, what each is expected to gain, and which others it has to wait for."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from trimtab.api.migration import MAX_PREREQUISITES, Expected
from trimtab.model.arrays import MEMORY
from trimtab.planning import measures
from trimtab.planning.fit import Fit
from trimtab.planning.results import Move
from trimtab.planning.trial import Step, Trial
from trimtab.planning.wording import percent


def in_safe_order(trial: Trial, steps: Sequence[Step]) -> list[Step]:
    """As many of these steps as can follow the trial's own, each at the first moment that it fits."""
    fit, length, waiting = cache(lambda goal: Fit(trial, goal)), len(trial.steps), list(steps)
    while waiting:
        untried, waiting = waiting, []
        for step in untried:
            if fit(step.goal).refusal(step):
                waiting.append(step)
            else:
                trial.apply(step)
        if len(waiting) == len(untried):
            break
    return trial.rewind(length)


def describe_steps(trial: Trial) -> list[Move]:
    steps = trial.rewind(0)
    waits = _prerequisites(trial, steps)
    names, nodes, moves = trial.workloads.names, trial.nodes.names, []
    imbalance = measures.imbalance(trial)
    for number, step in enumerate(steps):
        before, earlier, aim = trial.utilisation(), imbalance, _aim(trial, step)
        trial.apply(step)
        after, imbalance = trial.utilisation(), measures.imbalance(trial)
        for member, (workload, source, target) in enumerate(step.moves()):
            changes = (
                f"{nodes[node]} {label} {percent(before[node, column])}% to {percent(after[node, column])}%"
                for node in (source, target)
                for column, label in enumerate(measures.LABELS)
            )
            expected = Expected(
                summary=f"{aim}: {', '.join(changes)}",
                imbalance_before_percent=percent(earlier),
                imbalance_after_percent=percent(imbalance),
                copied_memory=int(trial.workloads.load[workload, MEMORY]),
            )
            moves.append(
                Move(
                    names[workload],
                    nodes[source],
                    nodes[target],
                    step.goal,
                    step.rule,
                    expected,
                    number,
                    after=tuple(names[other] for other in waits[number][:MAX_PREREQUISITES]),
                    migration=step.migrations[member] if step.migrations else None,
                )
            )
    return moves


def _aim(trial: Trial, step: Step) -> str:
    if step.rule is not None:
        return f"For the rule {step.rule}"
    if step.goal == "Consolidation":
        return f"Empties {trial.nodes.names[step.sources[0]]}"
    if step.goal == "Drain":
        drained = [trial.nodes.names[node] for node in step.sources if trial.nodes.draining[node]]
        return f"Drains {drained[0]}" if drained else "Makes room for a drain"
    return f"Relieves {trial.nodes.names[step.sources[0]]}" if step.goal == "Overload" else "Evens the pool out"


def _prerequisites(trial: Trial, steps: list[Step]) -> list[list[int]]:
    """For each step, the workloads that must have moved first, if all earlier steps run at the same time."""
    fit, waits = cache(lambda goal: Fit(trial, goal)), []
    leaving: defaultdict[int, list[int]] = defaultdict(list)
    moved: dict[int, int] = {}  # workloads of earlier steps, and their sources
    for step in steps:
        # What is in the way: workloads that leave its target, or that leave the target's rack under a shared rule.
        ties, in_the_way = [], [workload for node in dict.fromkeys(step.targets) for workload in leaving[node]]
        for rule in trial.rules.touching(step.workloads):
            earlier = [workload for workload in rule.members.tolist() if workload in moved] if rule.required else []
            if rule.type == "Apart":
                in_the_way += [w for w in earlier if rule.domain[moved[w]] in rule.domain[step.targets,]]
            elif rule.type == "Together":
                ties += earlier  # It was judged by where they are going, so they have to get there.
        needed: list[int] = []
        if in_the_way and fit(step.goal).refusal(step):
            needed = list(dict.fromkeys(in_the_way))
            for workload in needed:
                trial.leave(workload, moved[workload])
            for workload in reversed(needed.copy()):
                trial.occupy(workload, moved[workload])
                if fit(step.goal).refusal(step):
                    trial.leave(workload, moved[workload])
                else:
                    needed.remove(workload)
            for workload in needed:
                trial.occupy(workload, moved[workload])
        waits.append(list(dict.fromkeys([*needed, *ties])))
        for workload, source, target in step.moves():
            trial.arrive(workload, target)
            leaving[source].append(workload)
            moved[workload] = source
    for step in steps:
        for workload, _, target in step.moves():
            trial.leave(workload, target)
    return waits
