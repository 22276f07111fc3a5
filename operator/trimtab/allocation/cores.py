"""Choosing among equally good CPUs so that sibling threads stay together."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from trimtab.api.topology import Core


def by_core(cpus: Sequence[int], sizes: Iterable[int], core_of: Mapping[int, Core]) -> Iterator[list[int]]:
    """Cut `cpus` into sets of `sizes`. Each takes whole cores, then threads of cores that are partly taken."""
    offered, whole, loose = set(cpus), defaultdict[int, deque[Core]](deque), deque[int]()
    for cpu in cpus:
        core = core_of[cpu]
        if not offered.issuperset(core):
            loose.append(cpu)
        elif cpu == core[0]:
            whole[len(core)].append(core)
    widths = sorted(whole, reverse=True)
    for size in sizes:
        chosen: list[int] = []
        for width in widths:
            while whole[width] and len(chosen) + width <= size:
                chosen += whole[width].popleft()
        while len(chosen) < size:
            if not loose:
                loose += next(whole[width] for width in reversed(widths) if whole[width]).popleft()
            chosen.append(loose.popleft())
        yield chosen


def resized(
    cpus: Iterable[int],
    size: int,
    core_of: Mapping[int, Core],
    previous: Mapping[int, int],
    far: Callable[[int], bool] = lambda _: False,
) -> list[int]:
    """`size` of `cpus`: those with the most `previous` shares, then their siblings, and those that are `far` last."""

    def distance(cpu: int) -> tuple[int, bool, bool]:
        return -previous.get(cpu, 0), previous.keys().isdisjoint(core_of[cpu]), far(cpu)

    chosen: list[int] = []
    for _, equals in groupby(sorted(cpus, key=distance), distance):
        group = list(equals)
        if wanted := min(size - len(chosen), len(group)):
            chosen += next(by_core(group, [wanted], core_of))
    return chosen
