"""The order of steps: one in which each fits, and which earlier moves each has to wait for."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from trimtab.api.allocation import Allocation
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.state.purpose import Step
from trimtab.planning.state.state import State


def in_safe_order(state: State, steps: Sequence[Step]) -> list[Step]:
    """As many of these steps as can follow the state's own, each at the first moment that it fits. None is applied."""
    waiting = list(steps)
    with state.savepoint() as ordered:
        while waiting:
            untried, waiting = waiting, []
            for step in untried:
                if fit_for(state, step.purpose).check(step):
                    waiting.append(step)
                else:
                    state.apply(step)
            if len(waiting) == len(untried):
                break
        return ordered.steps


def needed_for(state: State, steps: list[Step], wanted: Collection[int]) -> list[Step]:
    """The steps that move a `wanted` workload, and only those others that they depend on."""
    for step in [step for step in reversed(steps) if not any(workload in wanted for workload in step.workloads)]:
        rest = in_safe_order(state, [other for other in steps if other is not step])
        steps = rest if len(rest) == len(steps) - 1 else steps
    return steps


def prerequisites(state: State, steps: Sequence[Step]) -> list[list[int]]:
    """For each step, the workloads that must have moved first, if all earlier steps run at the same time."""
    leaving, waits = defaultdict[Hashable, list[int]](list), []  # by the node, or a rule's domain, that they leave
    with state.savepoint():
        for step in steps:
            rules = {
                rule: own for rule, own in rules_of(state).required.touching(step.workloads).items() if rule.relates
            }
            places = [*step.targets, *((r, r.domain.item(node)) for r in rules if not r.ties for node in step.targets)]
            in_the_way = list(dict.fromkeys(workload for place in dict.fromkeys(places) for workload in leaving[place]))
            # A group was checked by where its members are going, so they have to get there.
            ties = [workload for rule in rules if rule.ties for workload in leaving[rule]]
            blocking = _blocking(state, step, in_the_way)
            waits.append(list(dict.fromkeys([*blocking, *ties])))
            allocations = _allocations_after(state, step, blocking) if blocking else {}
            for workload, source, target in step.moves():
                state.arrive(workload, target, allocations.get(workload))
                leaving[source].append(workload)
                for rule in rules_of(state).required.of.get(workload, ()):
                    if rule.relates and (domain := rule.domain.item(source)) != rule.domain.item(target):
                        leaving[rule if rule.ties else (rule, domain)].append(workload)
    return waits


def _allocations_after(state: State, step: Step, blocking: list[int]) -> dict[int, Allocation | None]:
    """What a step is given once those that it waits for have left. Before that there may be nothing to give."""
    with state.savepoint():
        for workload in blocking:
            state.leave(workload, state.also_at.item(workload))
        state.apply(step)
        return {workload: state.allocations.of(workload, target) for workload, _, target in step.moves()}


def _blocking(state: State, step: Step, in_the_way: list[int]) -> list[int]:
    """As few of these moving workloads as must have left before the step fits."""
    fit, sources, needed = fit_for(state, step.purpose), state.also_at[in_the_way].tolist(), list[int]()
    if not in_the_way or not fit.check(step):
        return []
    with state.savepoint():
        for workload, source in zip(in_the_way, sources, strict=True):
            state.leave(workload, source)
        for workload, source in zip(in_the_way[::-1], sources[::-1], strict=True):
            with state.savepoint() as staying:
                state.reserve(workload, source)
                needed.insert(0, workload) if fit.check(step) else staying.commit()
    return needed
