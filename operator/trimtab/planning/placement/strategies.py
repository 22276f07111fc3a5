"""Eru's ways of dividing a set's replicas among nodes, and the reverse of each for scaling down."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trimtab.api.workload_set import Strategy
from trimtab.wording import counted, listed

Division = dict[str, int]  # new replicas, by node

_DIGITS = 9  # Usages this close are a tie, which the name breaks.


@dataclass(frozen=True)
class Offer:
    """What one node has of a set, and has for it."""

    name: str
    capacity: int  # how many more fit
    count: int  # how many are there
    usage: float  # the share of the node that is used
    rate: float  # what one replica adds to that


class RefusedError(Exception):
    """A request is met in full or not at all."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def divide(strategy: Strategy, need: int, limit: int, offers: Sequence[Offer]) -> Division:
    """`need` is the total to add, but counts for each node under Each and Fill."""
    if strategy not in _STRATEGIES:
        raise RefusedError("invalid-strategy", f"there is no strategy {strategy}")
    if need <= 0:
        raise RefusedError("invalid-count", "nothing is asked for")
    nodes = sorted((offer for offer in offers if offer.capacity), key=lambda offer: offer.name)
    return {name: number for name, number in _STRATEGIES[strategy](need, limit, nodes).items() if number}


def _require(need: int, fitting: int) -> None:
    if fitting < need:
        raise RefusedError(
            "insufficient-resource",
            f"{counted(need, 'more replica is', 'more replicas are')} wanted, but only {fitting} would fit",
        )


def _one_by_one(need: int, free: dict[str, int], key: Callable[[str, int], tuple[float, ...]]) -> Division:
    """Give each to the node with the lowest key, which depends on how many that node has been given."""
    _require(need, sum(free.values()))
    given, heap = Counter[str](), sorted((key(name, 0), name) for name in free if free[name])
    for _ in range(need):
        _, name = heapq.heappop(heap)
        given[name] += 1
        if given[name] < free[name]:
            heapq.heappush(heap, (key(name, given[name]), name))
    return given


def _auto(need: int, limit: int, nodes: list[Offer]) -> Division:
    by_name = {node.name: node for node in nodes}
    free = {n.name: min(n.capacity, max(limit - n.count, 0)) if limit else n.capacity for n in nodes}
    return _one_by_one(need, free, lambda name, given: (by_name[name].count + given, given - by_name[name].capacity))


def _global(need: int, limit: int, nodes: list[Offer]) -> Division:
    by_name = {node.name: node for node in nodes}

    def usage_after(name: str, given: int) -> tuple[float, ...]:
        node = by_name[name]
        # A template that uses nothing would otherwise pile up on one node.
        return (round(node.usage + (given + 1) * node.rate if node.rate else node.count + given, _DIGITS),)

    return _one_by_one(need, {node.name: node.capacity for node in nodes}, usage_after)


def _drained(need: int, limit: int, nodes: list[Offer]) -> Division:
    _require(need, sum(node.capacity for node in nodes))
    given = {}
    for node in sorted(nodes, key=lambda node: (node.capacity, -round(node.usage, _DIGITS))):
        given[node.name] = min(node.capacity, need)
        need -= given[node.name]
    return given


def _too_few(need: int, wanted: int, able: int, kind: str = "insufficient-resource", note: str = "") -> RefusedError:
    nodes = f"each of {wanted} nodes" if wanted > 1 else "one node"
    return RefusedError(
        kind, f"{counted(need, 'replica is', 'replicas are')} wanted on {nodes}, but would fit on {able}{note}"
    )


def _each(need: int, limit: int, nodes: list[Offer]) -> Division:
    wanted, able = limit or len(nodes), [node for node in nodes if node.capacity >= need]
    if len(able) < max(wanted, 1):
        some = able or len(nodes) < max(wanted, 1)
        raise _too_few(need, wanted, len(able), "insufficient-resource" if some else "insufficient-capacity")
    return {node.name: need for node in sorted(able, key=lambda node: -node.capacity)[:wanted]}


def _fill(need: int, limit: int, nodes: list[Offer]) -> Division:
    wanted, able = limit or len(nodes), [node for node in nodes if node.count + node.capacity >= need]
    if len(able) < max(wanted, 1):
        raise _too_few(need, wanted, len(able))
    chosen = sorted(able, key=lambda node: (-node.count, -node.capacity))[:wanted]
    if all(node.count >= need for node in chosen):
        raise RefusedError("already-filled", "every chosen node has its replicas")
    return {node.name: max(need - node.count, 0) for node in chosen}


_STRATEGIES = {"Auto": _auto, "Global": _global, "Drained": _drained, "Each": _each, "Fill": _fill}


def top_up(strategy: Strategy, each: int, limit: int, offers: Sequence[Offer]) -> Division:
    """What Each or Fill adds so that its nodes have `each`, however many earlier requests have given them.

    Eru's strategies answer one request. A set is a desired state, so nodes that are done must keep counting, even
    when they are full, and those that Each has begun on stay chosen.
    """
    done = [offer for offer in offers if offer.count >= each]
    rest = [offer for offer in offers if offer.count < each and (offer.capacity or offer.count)]
    wanted = limit - len(done) if limit else len(rest)
    if not each or (wanted <= 0 and done):
        return {}
    able = [offer for offer in rest if offer.count + offer.capacity >= each]
    if len(able) < max(wanted, 1):
        short = [offer.name for offer in rest if offer not in able]
        raise _too_few(
            each, len(done) + wanted, len(done) + len(able), note=f", not on {listed(short)}" if short else ""
        )
    return divide("Fill" if any(offer.count for offer in able) else strategy, each, wanted, able)


def surplus(strategy: Strategy, replicas: int, limit: int, offers: Sequence[Offer]) -> Division:
    """How many replicas each node has too many, taking first what the strategy would have given last."""
    nodes = sorted((offer for offer in offers if offer.count), key=lambda offer: offer.name)
    if strategy in ("Each", "Fill"):
        nodes.sort(key=lambda node: (-min(node.count, replicas), -node.capacity))
        return {n.name: max(n.count - replicas, 0) if not limit or i < limit else n.count for i, n in enumerate(nodes)}
    by_name, position = {node.name: node for node in nodes}, {node.name: i for i, node in enumerate(nodes)}

    def key(name: str, taken: int) -> tuple[float, ...]:
        node = by_name[name]
        if strategy == "Drained":
            return -node.capacity - node.count, round(node.usage - node.count * node.rate, _DIGITS), -position[name]
        if strategy == "Global" and node.rate:
            return -round(node.usage - taken * node.rate, _DIGITS), -position[name]
        return taken - node.count, node.capacity + taken, -position[name]

    excess = max(sum(node.count for node in nodes) - replicas, 0)
    return _one_by_one(excess, {node.name: node.count for node in nodes}, key)
