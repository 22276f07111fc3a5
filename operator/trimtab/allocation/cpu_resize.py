"""A resize that stays on the CPUs that it has."""

from collections.abc import Container, Mapping

from trimtab.allocation.cores import resized
from trimtab.allocation.cpu_plans import Shape, Shares


def keep_cpus(
    free: Mapping[int, int], shape: Shape, previous: Mapping[int, int], nearby: Container[int]
) -> Shares | None:
    """A plan with as many of the `previous` CPUs as it can have, then `nearby` ones. None if it would keep none."""
    base = shape.base

    def closeness(cpu: int) -> tuple[int, bool, int, int]:
        return -previous.get(cpu, 0), cpu not in nearby, free[cpu], cpu

    wholes = sorted((cpu for cpu, shares in free.items() if shares > 0 and shares % base == 0), key=closeness)
    if len(wholes) < shape.whole:
        return None
    if shape.core_of:
        wholes = resized(wholes, shape.whole, shape.core_of, previous, lambda cpu: cpu not in nearby)
    plan = dict.fromkeys(wholes[: shape.whole], base)
    if shape.fraction:
        split = sum(shares > 0 and shares % base != 0 for shares in free.values())
        may_split = shape.most_split is None or split < shape.most_split
        hosts = [
            cpu
            for cpu, shares in free.items()
            if cpu not in plan
            and shares >= shape.fraction
            and (may_split or shares % base or 0 < previous.get(cpu, 0) < base)
        ]
        if not hosts:
            return None
        plan[min(hosts, key=lambda cpu: (cpu not in previous, previous.get(cpu, 0), closeness(cpu)))] = shape.fraction
    return plan if plan.keys() & previous.keys() else None
