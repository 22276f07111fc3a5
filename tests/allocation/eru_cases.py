"""Cases of our own for Eru's CPU plans and strategies, worked out from their rules, in the form of the vectors."""

import pytest

GIB = 1 << 30


def host(cores, used=None, memory=16, memory_used=0, numa=None):
    """`cores` is a number, or the shares of each. `numa` is the memory and used memory of two equal halves, in GiB."""
    cores = [100] * cores if isinstance(cores, int) else cores
    result = {"cores": cores, "cores_used": used or [0] * len(cores)}
    if numa:
        result["numa"] = [2 * core // len(cores) for core in range(len(cores))]
        result["numa_memory"], result["numa_memory_used"] = ([GIB * half[part] for half in numa] for part in (0, 1))
    return result | {"memory": memory * GIB, "memory_used": memory_used * GIB}


def on(cores, numa=None):
    """Shares by core."""
    return {"numa": numa, "cores": {str(core): shares for core, shares in cores.items()}}


def whole(*cores, numa=None):
    return on(dict.fromkeys(cores, 100), numa)


def fits(usage, rate, *plans):
    """`usage` is the share of the node's CPU that is taken, and `rate` is what one more replica adds."""
    return {"capacity": len(plans), "usage": usage, "rate": rate, "plans": list(plans)}


def case(name, node, cpu, expected, memory=1, bind=True, **more):
    request = {"bind": bind, "cpu": cpu, "memory": memory * GIB}
    given = {"op": "plan", "share_base": 100, "max_share": -1, "node": node, "request": request} | more
    return pytest.param({"id": name, "tags": [], "input": given, "expected": expected}, id=name)


def resize(name, node, before, cpu, after, **more):
    expected = {"any_of": [after]} if after else {"error": "insufficient-resource"}
    return case(name, node, cpu, expected, op="realloc", current=before | {"memory": GIB}, **more)


CPU_PLANS = [
    case("whole cores are cut from the top", host(7), 3, fits(0, 3 / 7, whole(1, 2, 3), whole(4, 5, 6))),
    case("a split core is not whole", host(3, [0, 10, 0]), 2, fits(0.1 / 3, 2 / 3, whole(0, 2))),
    case("no whole core is left", host(2, [10, 10]), 1, fits(0.1, 0.5)),
    case(
        "fractions fill the fullest core first",
        host(3, [0, 40, 70]),
        0.3,
        fits(1.1 / 3, 0.1, on({2: 30}), *[on({1: 30})] * 2, *[on({0: 30})] * 3),
    ),
    case("only so many cores are split", host(2, [0, 40]), 0.3, fits(0.2, 0.15, *[on({1: 30})] * 2), max_share=1),
    case("0.29 cores are 29 shares", host(1), 0.29, fits(0, 0.29, *[on({0: 29})] * 3)),
    case("a core of 8 shares", host([8, 8], [0, 8]), 0.25, fits(0.5, 0.125, *[on({0: 2})] * 4), share_base=8),
    # Splitting one core of three gives two plans. Splitting two would give one.
    case("as many cores are split as pays", host(3), 1.5, fits(0, 0.5, on({1: 100, 0: 50}), on({2: 100, 0: 50}))),
    # Splitting one core of four gives two plans, and so would splitting two.
    case("no more are split than needed", host(4), 1.4, fits(0, 0.35, on({1: 100, 0: 40}), on({2: 100, 0: 40}))),
    case("memory runs out first", host(4, memory=8, memory_used=1), 1, fits(0, 0.25, whole(0), whole(1)), memory=3),
    case("oversold cores are given twice", host([200, 200]), 2, fits(0, 1, whole(0, 1), whole(0, 1))),
    case("an oversold core is not two cores", host([200, 100], [0, 100]), 2, fits(0.5, 1)),
    case("150 free shares serve only fractions", host([200, 100], [50, 0]), 1, fits(0.25, 0.5, whole(1))),
    case(
        "each NUMA node comes first, and then what is left of both",
        host(6, numa=[(8, 0), (8, 0)]),
        2,
        fits(0, 1 / 3, whole(1, 2, numa=0), whole(4, 5, numa=1), whole(0, 3)),
    ),
    case(
        "a NUMA node without memory only lends its cores",
        host(4, memory_used=3, numa=[(4, 3), (12, 0)]),
        1,
        fits(0, 0.25, whole(2, numa=1), whole(3, numa=1), whole(0), whole(1)),
        memory=2,
    ),
    case(
        "unpinned replicas are limited by memory",
        host(2, memory_used=4),
        2,
        {"capacity": 12 // 5, "usage": 4 / 16, "rate": 5 / 16},
        memory=5,
        bind=False,
    ),
    case("an unpinned replica needs as many cores as it has", host(2), 3, {"capacity": 0}, bind=False),
    case("negative CPU", host(2), -1, {"error": "invalid-cpu"}),
    case("negative memory", host(2), 1, {"error": "invalid-memory"}, memory=-1),
    resize("growing keeps the core", host(4, [0, 0, 100, 0], memory_used=1), whole(2), 2, whole(0, 2)),
    resize("shrinking keeps the lowest core", host(4, [0, 100, 0, 100], memory_used=1), whole(1, 3), 1, whole(1)),
    resize(
        "shrinking splits its own core", host(3, [0, 100, 100], memory_used=1), whole(1, 2), 1.5, on({2: 100, 1: 50})
    ),
    resize(
        "a fraction grows on its core",
        host(4, [0, 70, 0, 100], memory_used=1),
        on({3: 100, 1: 50}),
        1.7,
        on({3: 100, 1: 70}),
        max_share=1,
    ),
    resize(
        "growing stays on the NUMA node",
        host(4, [0, 0, 0, 100], memory_used=1, numa=[(8, 0), (8, 1)]),
        whole(3, numa=1),
        2,
        whole(2, 3, numa=1),
    ),
    resize("nothing to grow into", host(2, [100, 100], memory_used=1), whole(0), 2, None),
]


def offer(name, capacity, count=0, usage=0, rate=0.1):
    return {"name": name, "capacity": capacity, "count": count, "usage": usage, "rate": rate}


def division(name, strategy, need, nodes, expected, limit=0):
    """`expected` is the new replicas by node, or the kind of refusal."""
    given = {"strategy": strategy, "need": need, "limit": limit, "nodes": nodes}
    expected = {"error": expected} if isinstance(expected, str) else {"any_of": [expected]}
    return pytest.param({"input": given, "expected": expected}, id=f"{strategy} {name}")


THREE = [offer("a", 5, count=3), offer("b", 2, count=0), offer("c", 4, count=1)]
SHORT = "insufficient-resource"

STRATEGIES = [
    # The counts go from 3, 0, 1 to 3, 2, 3.
    division("evens out the counts", "auto", 4, THREE, {"b": 2, "c": 2}),
    division("breaks a tie by capacity", "auto", 2, THREE, {"b": 1, "c": 1}),
    division("breaks a further tie by name", "auto", 1, [offer("b", 2), offer("a", 2)], {"a": 1}),
    division("goes on when a node is full", "auto", 7, THREE, {"a": 2, "b": 2, "c": 3}),
    division("fills up to the limit", "auto", 3, THREE, {"b": 2, "c": 1}, limit=2),
    division("does not pass the limit", "auto", 4, THREE, SHORT, limit=2),
    division("refuses more than fit", "auto", 12, THREE, SHORT),
    # With each further replica a would be at 0.5, 0.8 and b at 0.45, 0.55, 0.65, 0.75.
    division(
        "evens out the usage",
        "global",
        4,
        [offer("a", 2, usage=0.2, rate=0.3), offer("b", 6, usage=0.35)],
        {"a": 1, "b": 3},
    ),
    division(
        "goes by the usage afterwards", "global", 1, [offer("a", 1, rate=0.6), offer("b", 5, usage=0.4)], {"b": 1}
    ),
    division("goes on when a node is full", "global", 3, [offer("a", 1), offer("b", 3, usage=0.7)], {"a": 1, "b": 2}),
    division("refuses more than fit", "global", 12, THREE, SHORT),
    division("fills the smallest first", "drained", 7, THREE, {"b": 2, "c": 4, "a": 1}),
    division(
        "prefers the busier", "drained", 3, [offer("a", 2, usage=0.1), offer("b", 2, usage=0.5)], {"b": 2, "a": 1}
    ),
    division("refuses more than fit", "drained", 12, THREE, SHORT),
    division("adds to all but full nodes", "each", 2, [*THREE, offer("full", 0)], {"a": 2, "b": 2, "c": 2}),
    division("takes the largest nodes", "each", 1, THREE, {"a": 1, "c": 1}, limit=2),
    division("needs enough large nodes", "each", 5, THREE, SHORT, limit=2),
    division("needs enough nodes", "each", 1, THREE, SHORT, limit=4),
    division("finds no node large enough", "each", 6, THREE, "insufficient-capacity", limit=1),
    division("tops up every node", "fill", 2, THREE, {"b": 2, "c": 1}),
    division("takes the nodes that have most", "fill", 4, THREE, {"a": 1, "c": 3}, limit=2),
    division("breaks a tie by capacity", "fill", 2, [offer("a", 2), offer("b", 3)], {"b": 2}, limit=1),
    division("needs enough nodes that can get there", "fill", 4, THREE, SHORT, limit=3),
    division("has nothing to add", "fill", 3, THREE, "already-filled", limit=1),
    division("needs a count", "auto", 0, THREE, "invalid-count"),
    division("is no strategy", "random", 1, THREE, "invalid-strategy"),
]
