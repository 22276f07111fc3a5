"""From a trial's steps to moves: what each is expected to gain, and which earlier ones it has to wait for."""

from collections import defaultdict

from trimtab.api.migration import MAX_PREREQUISITES, Expected
from trimtab.model.arrays import MEMORY
from trimtab.planning import measures
from trimtab.planning.fit import Fit, purpose_of
from trimtab.planning.results import Move
from trimtab.planning.trial import Step, Trial
from trimtab.planning.wording import percent


def describe_steps(trial: Trial) -> list[Move]:
    steps = trial.rewind(0)
    waits = _prerequisites(trial, steps)
    names, nodes, moves = trial.workloads.names, trial.nodes.names, []
    imbalance = measures.imbalance(trial)
    for number, step in enumerate(steps):
        before, earlier = trial.utilisation(), imbalance
        trial.apply(step)
        after, imbalance = trial.utilisation(), measures.imbalance(trial)
        for member, (workload, source, target) in enumerate(step.moves()):
            changes = (
                f"{nodes[node]} {label} {percent(before[node, column])}% to {percent(after[node, column])}%"
                for node in (source, target)
                for column, label in enumerate(measures.LABELS)
            )
            expected = Expected(
                summary=f"{_aim(trial, step)}: {', '.join(changes)}",
                imbalance_before_percent=percent(earlier),
                imbalance_after_percent=percent(imbalance),
                copied_memory=int(trial.workloads.load[workload, MEMORY]),
            )
            waiting_for = tuple(names[other] for other in waits[number][:MAX_PREREQUISITES])
            migration = step.migrations[member] if step.migrations else None
            moves.append(
                Move(
                    names[workload], nodes[source], nodes[target], step.reason, expected, number, waiting_for, migration
                )
            )
    return moves


def _aim(trial: Trial, step: Step) -> str:
    return f"Relieves {trial.nodes.names[step.sources[0]]}" if step.reason == "Overload" else "Evens the pool out"


def _prerequisites(trial: Trial, steps: list[Step]) -> list[list[int]]:
    """For each step, the workloads that must have left before it fits, if all earlier steps run at the same time."""
    fits = {reason: Fit(trial, purpose_of(reason, trial)) for reason in {step.reason for step in steps}}
    leaving: defaultdict[int, list[int]] = defaultdict(list)
    waits = []
    for step in steps:
        in_the_way = [(workload, node) for node in dict.fromkeys(step.targets) for workload in leaving[node]]
        gone: list[tuple[int, int]] = []
        while len(gone) < len(in_the_way) and fits[step.reason].refusal(step):
            gone.append(in_the_way[len(gone)])
            trial.leave(*gone[-1])
        for workload, node in gone:
            trial.occupy(workload, node)
        waits.append([workload for workload, _ in gone])
        for workload, source, target in step.moves():
            trial.arrive(workload, target)
            leaving[source].append(workload)
    for step in steps:
        for workload, source, target in step.moves():
            trial.leave(workload, target)
            trial.at[workload] = source
    return waits
