"""One seed: its pool planned, judged, planned again, and planned in another order."""

import random
from collections import Counter

from tests.planning.facts import Facts, is_stale
from tests.planning.judge import violations
from tests.planning.pools import ARCH, generate
from tests.support.builders import NOW, plan_of, pool_of
from tests.support.world import allocations_held
from trimtab.views.offline import preview


def check(seed):
    """The violations, and what occurred in the pool and in its plan."""
    manifests = generate(seed)
    pool = pool_of(manifests)
    plan = preview(pool, NOW)
    held = [(name, each) for name, workload in pool.workloads.items() for each in allocations_held(workload)]
    found = violations(manifests, plan, held)
    if _decisions(preview(pool, NOW)) != _decisions(plan):
        found.append("second plan: planning the same pool again gives another plan")
    if _decisions(plan_of(random.Random(seed).sample(manifests, len(manifests)))) != _decisions(plan):
        found.append("input order: the same objects in another order give another plan")
    facts = Facts(manifests, plan.placements, held)
    return found, {*_in_pool(manifests, facts), *_in_plan(plan, facts)}


def _decisions(plan):
    return (
        [(placement.workload, placement.node, placement.allocation) for placement in plan.placements],
        [(move.workload, move.source, move.target, move.goal, move.step, move.after) for move in plan.moves],
        [(entry.workload, entry.reason, entry.message) for entry in plan.blocked],
        plan.rules,
        plan.without_headroom,
    )


def _traits(workload):
    traits = {
        "stopped": not workload.running,
        "locked": workload.locked,
        "with a priority": workload.priority,
        "that needs approval": workload.needs_approval,
        "pinned": workload.pinned,
        "with GPUs": workload.gpus,
        "with a counted resource": workload.counted,
        "with a selector": workload.selector,
        f"with mobility {workload.mobility}": workload.mobility != "Live",
    }
    return [*(trait for trait, has in traits.items() if has), *(f"with nodes.{field}" for field in workload.choice)]


def _in_pool(manifests, facts):
    for body in manifests:
        spec = body["spec"]
        if body["kind"] == "PlacementRule":
            over = " over racks" * ("topologyKey" in spec)
            over += "".join(f" with {field}" for field in ("awayFrom", "groupBy") if field in spec)
            yield f"pool: rule {spec['type']}{over}, {spec.get('enforcement', 'Required')}"
        elif body["kind"] in ("Migration", "ComputeWorkloadSet"):
            yield f"pool: {body['kind']}"
        elif is_stale(spec.get("usage", {})):
            yield f"pool: stale sample of a {body['kind']}"
    for node in facts.nodes.values():
        yield from (f"pool: node {state}" for state in (node.state, node.availability))
        yield from ["pool: node without a rack"] * ("rack" not in node.labels)
    for workload in facts.workloads.values():
        yield from (f"pool: workload {trait}" for trait in _traits(workload))
        asks = workload.pinned or workload.gpus or workload.counted
        if workload.node and asks and workload.name not in facts.allocated:
            yield "pool: workload running without its allocation"
    for rule, members, _ in facts.required:
        if rule.spec.type == "Together" and len({facts.workloads[name].node for name in members} - {None}) > 1:
            yield "pool: Together group on several nodes"
    if len({node.labels.get(ARCH) for node in facts.nodes.values()} - {None}) > 1:
        yield "pool: mixed architectures"
    yield from (f"pool: overrides of {kind}" for kind, entries in facts.policy.overrides.items() if entries)
    yield from (f"pool: overcommit.{field}" for field, value in facts.policy.overcommit.items() if value != 100)


def _in_plan(plan, facts):
    for placement in plan.placements:
        yield from (f"placed: workload {trait}" for trait in _traits(facts.workloads[placement.workload]))
        if placement.allocation and placement.allocation.numa_node is not None:
            yield "placed: on a NUMA node"
    yield from ("placed: replicas" for _, replicas in facts.sets.values() if replicas)
    steps = Counter(move.step for move in plan.moves)
    for move in plan.moves:
        yield f"goal: {move.goal}"
        yield from (f"moved: workload {trait}" for trait in _traits(facts.workloads[move.workload]))
        yield from ["moved: in a bundle"] * (steps[move.step] > 1)
        yield from ["moved: after another"] * bool(move.after)
        yield from [f"moved: by {facts.policy.rebalancing['method']}"] * (move.goal == "Imbalance")
    yield from (f"blocked: {entry.reason}" for entry in plan.blocked)
