"""One rule over all of 10,000 workloads on 500 nodes: `trimtab plan -f FILE` beside the same pool without the rule.

Times are CPU seconds. The planner's share is that of planning the loaded pool in this process, and each shape's
outcome is asserted on that plan. SHAPES are patterns, such as 'apart-*' or '*-cannot'.
"""

import gc
import resource as limits
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from functools import cache
from itertools import product

import click
import yaml

from benchmarks.measuring import duration, timed
from tests.support.builders import NOW, node, policy, pool_of, resource, rule, workload
from tests.support.referee import breaches, overfill
from trimtab.views.offline import preview

COUNTS = (30, 10, *[20] * 8)  # workloads on each node of the ten zones
SIZES, NODE_GIB = (2, 4, 8), 256
MAX_MOVES = 10  # the policy's default
ALL, MAIN = {"app": "all"}, {"site": "main"}
OUTCOMES = ("holds", "repairable", "cannot")

# For each outcome: the layout, and the rule's fields. An Apart rule's `most` is for each node of a domain.
RULES = {
    "apart": ("Apart", [("spread", {"most": most}) for most in (30, 23, 19)]),
    "apart-zone": ("Apart", [("spread", {"most": most, "topologyKey": "zone"}) for most in (30, 23, 19)]),
    "together": ("Together", [("giant", {}), ("giant and edge", {}), ("spread", {})]),
    "together-zone": (
        "Together",
        [("main", {"topologyKey": "site"}), ("spread", {"topologyKey": "site"}), ("spread", {"topologyKey": "zone"})],
    ),
    "on-nodes": (
        "OnNodes",
        [("main", {"nodes": MAIN}), ("spread", {"nodes": MAIN}), ("spread", {"nodes": {"zone": "z1"}})],
    ),
    "off-nodes": (
        "OffNodes",
        [("main", {"nodes": {"site": "edge"}}), ("spread", {"nodes": {"site": "edge"}}), ("spread", {"nodes": MAIN})],
    ),
}
SHAPES = {"-".join(shape): shape for shape in product(RULES, ("required", "preferred"), OUTCOMES)}


@cache
def layout(name, count):
    """The first 3% of the nodes are the edge site, which "main" leaves empty. A giant can hold every workload."""
    edge, giant, nodes, workloads = max(count * 3 // 100, 1), f"node{count - 1:04}", [], []
    for number in range(count):
        host, zone = f"node{number:04}", number % len(COUNTS)
        labels = {"zone": f"z{zone}", "site": "edge" if number < edge else "main"}
        scale = count // 2 if name.startswith("giant") and host == giant else 1
        nodes.append(node(host, 32 * scale, NODE_GIB * scale, labels=labels))
        for _ in range(COUNTS[zone]):
            index, on = len(workloads), host
            if name == "giant" or (name == "giant and edge" and number >= edge):
                on = giant
            elif name == "main" and number < edge:
                on = f"node{edge + index % (count - edge):04}"
            workloads.append(workload(f"vm{index:05}", on, SIZES[index % len(SIZES)], labels=ALL))
    return nodes, workloads


def command_seconds(manifests):
    def children():
        usage = limits.getrusage(limits.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.dump_all(manifests, file, yaml.CSafeDumper)
        file.flush()
        command = [sys.executable, "-m", "trimtab", "plan", "-f", file.name]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True), children)


def run(manifests):
    """The plan, the command's seconds, and the planner's."""
    pool, started = pool_of(manifests), time.process_time()
    plan = preview(pool, NOW)
    planning = time.process_time() - started
    return plan, command_seconds(manifests), planning


@cache
def without_rule(name, count):
    nodes, workloads = layout(name, count)
    return run([*nodes, *workloads])[1:]


def measure(shape, count):
    family, enforcement, outcome = SHAPES[shape]
    kind, variants = RULES[family]
    (name, fields), preferred = variants[OUTCOMES.index(outcome)], enforcement == "preferred"
    fields = dict(fields)
    if most := fields.pop("most", None):
        fields["maxPerDomain"] = most * (count // len(COUNTS) if "topologyKey" in fields else 1)
    body, (hosts, guests) = rule("large", kind, ALL, preferred=preferred, **fields), layout(name, count)
    nodes, workloads = list(map(resource, hosts)), list(map(resource, guests))
    places = {w.name: [w.spec.node_name] for w in workloads}
    before = breaches(resource(body), nodes, workloads, places)
    assert (before == 0) == (outcome == "holds")

    # A preferred rule's repairs are balancing moves, so it takes a budget to complete them.
    budget = [policy(maxMoves=before, maxMovesPerHour=before)] if preferred and outcome == "repairable" else []
    plan, whole, planning = run([*hosts, *guests, body, *budget])
    places |= {move.workload: [move.target] for move in plan.moves}
    left = breaches(resource(body), nodes, workloads, places)
    repairs = sum(move.goal in ("Rule", "Preference") for move in plan.moves)
    plain, plain_planning = without_rule(name, count)
    print(
        f"  {shape:<35} {duration(whole):>7}, {whole / plain:4.1f} times {duration(plain):>7};"
        f" planner {duration(planning):>8} for {duration(plain_planning):>8};"
        f" {before:,} violations to {left:,} in {repairs:,} moves",
        flush=True,
    )

    assert not plan.faults, plan.faults
    assert not any(overfill(nodes, workloads, places).values()), "a node is overfilled"
    assert (plan.rules["large"].violations, plan.rules["large"].left) == (before, left), "the rule's status is wrong"
    if outcome != "cannot":
        assert left == 0, "the rule is left broken"
        assert repairs <= 1.2 * before, "the repair takes needless moves"
    elif kind == "Together":
        assert 0 < left <= before, "the group is split further"
    elif preferred:
        assert repairs == MAX_MOVES, "the budget is not used"
        assert left <= before, "the rule is broken further"
    elif kind == "Apart":
        assert left == len(workloads) - most * count, "free places are left"
    else:
        spare = dict.fromkeys((host.name for host in nodes), NODE_GIB)
        for each in workloads:
            spare[places[each.name][0]] -= each.spec.resources.memory / 2**30
        matching = {host.name for host in nodes if fields["nodes"].items() <= host.metadata.labels.items()}
        allowed = matching if kind == "OnNodes" else spare.keys() - matching
        assert max(spare[host] for host in allowed) < max(SIZES), "an allowed node has room for any member"


@click.command(help=__doc__)
@click.argument("patterns", metavar="[SHAPES]...", nargs=-1)
@click.option("--nodes", default=500, show_default=True, help="A multiple of ten. Each has 20 workloads on average.")
def main(patterns, nodes):
    gc.set_threshold(50_000, 20, 20)  # as the command does
    shapes = [shape for shape in SHAPES if any(fnmatch(shape, pattern) for pattern in patterns or "*")]
    if not shapes:
        raise click.UsageError(f"No shape matches. The shapes are {', '.join(SHAPES)}.")
    print(f"One rule over {20 * nodes:,} workloads on {nodes:,} nodes; target 3 times the pool without it at most")
    wrong = 0
    for shape in shapes:
        try:
            measure(shape, nodes)
        except AssertionError as error:
            print(f"    WRONG OUTCOME of {shape}: {error}", flush=True)
            wrong += 1
    sys.exit(f"{wrong} of {len(shapes)} shapes have a wrong outcome." if wrong else 0)


if __name__ == "__main__":
    main()
