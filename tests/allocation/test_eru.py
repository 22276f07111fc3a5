"""Eru's CPU plans and strategies, as the operator decides them: on our own cases, and on Eru's recorded results."""

import pytest

from tests.allocation.eru_cases import CPU_PLANS, STRATEGIES
from tests.support.builders import NOW, manifest, node, policy, pool_of, resource, workload_set
from tests.support.shared import vectors
from trimtab.api.cpu_lists import format_cpu_list
from trimtab.model.templates import with_templates
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.replicas import Replicas
from trimtab.planning.placement.strategies import Offer, RefusedError, divide
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.views.offline import preview

# Eru moves these to other cores for nothing. Trimtab keeps the cores, which the vectors' page allows.
KEEPS_MORE_CORES = {"cpu-110", "cpu-113", "cpu-117", "cpu-119"}


def asking(name, request, on=None):
    spec = {"resources": {"cpu": request["cpu"], "memory": request["memory"]}, "nodeName": on}
    return manifest("ComputeWorkload", name, spec | {"cpuPolicy": "Pinned" if request["bind"] else "Shared"})


def holding(body, cores, base, memory, numa):
    size = {"cpu": sum(cores.values()) / base, "memory": memory}
    record = {"nodeName": "a", "resources": size, "cpus": cores, "sharesPerCpu": base}
    return body | {"status": {"nodeName": "a", "allocation": record | ({} if numa is None else {"numaNode": numa})}}


def occupant(name, cores, base, memory, numa=None):
    request = {"bind": bool(cores), "cpu": sum(cores.values()) / base, "memory": memory}
    body = asking(name, request, "a")
    body["spec"]["limits"] = {"memory": memory}
    body = holding(body, cores, base, memory, numa)
    body["status"]["allocation"]["limits"] = {"memory": memory}
    return body


def manifests_for(given):
    """The node, and occupants that use what the case says is used, less what `current` holds."""
    host, base = given["node"], given["share_base"]
    current = given.get("current", {"cores": {}, "memory": 0, "numa": None})
    numa = [
        {"cpus": format_cpu_list(cpu for cpu, home in enumerate(host["numa"]) if home == number), "memory": memory}
        for number, memory in enumerate(host.get("numa_memory", []))
    ]
    topology = {"shares": {str(cpu): shares for cpu, shares in enumerate(host["cores"])}, "numa": numa}
    local = [
        used - current["memory"] * (n == current["numa"]) for n, used in enumerate(host.get("numa_memory_used", []))
    ]
    used = {str(cpu): shares - current["cores"].get(str(cpu), 0) for cpu, shares in enumerate(host["cores_used"])}
    limit = {} if given["max_share"] < 0 else {"maxSharedCpus": given["max_share"]}
    return [
        node("a", len(host["cores"]), str(host["memory"]), topology=topology),
        policy(placement={"sharesPerCpu": base} | limit),
        [occupant(f"local{number}", {}, base, memory, number) for number, memory in enumerate(local)],
        occupant(
            "rest", {c: n for c, n in used.items() if n}, base, host["memory_used"] - sum(local) - current["memory"]
        ),
    ]


def plan_of(allocation):
    return {"numa": allocation.numa_node, "cores": allocation.cpus}


@pytest.mark.parametrize("case", [*CPU_PLANS, *vectors("cpu-plans")])
def test_cpu_plans(case):
    given, expected = case["input"], case["expected"]
    if given["op"] == "realloc":
        return check_resize(case)
    template = asking("template", given["request"])
    if "error" in expected:
        assert [p.field for p in resource(template).problems()] == [f"spec.resources.{expected['error'][8:]}"]
        return None
    pool = pool_of(manifests_for(given), workload_set("s", 0, template))
    snapshot, [model] = with_templates(pool.snapshot(NOW), [(resource(template).spec, {})], pool.policy)
    replicas = Replicas(fit_for(State(snapshot, pool.policy, NOW), PLACEMENT), snapshot.sets[0], model)
    assert replicas.capacity.total == expected["capacity"]
    if expected["capacity"] != 0:
        [offer] = replicas.offers
        assert (offer.usage, offer.rate) == pytest.approx((expected["usage"], expected["rate"]), abs=1e-9, rel=0)
    if given["request"]["bind"]:
        plan = preview(pool_of(manifests_for(given), workload_set("s", expected["capacity"], template)), NOW)
        assert [plan_of(placement.allocation) for placement in plan.placements] == expected["plans"]
        plan = preview(pool_of(manifests_for(given), template), NOW)
        assert [plan_of(placement.allocation) for placement in plan.placements] == expected["plans"][:1]
    return None


def check_resize(case):
    given, current = case["input"], case["input"]["current"]
    resized = holding(
        asking("w", given["request"], "a"), current["cores"], given["share_base"], current["memory"], current["numa"]
    )
    pool = pool_of(manifests_for(given), resized)
    blocked, result = preview(pool, NOW).blocked, plan_of(pool.workloads["w"].status.allocation)
    assert (case["id"] in KEEPS_MORE_CORES) == ("moves-cores" in case["tags"])
    if "error" in case["expected"]:
        assert ([entry.workload for entry in blocked], result["cores"]) == (["w"], current["cores"])
    elif case["id"] in KEEPS_MORE_CORES:
        assert result["cores"].keys() >= current["cores"].keys()
        assert sum(result["cores"].values()) == given["request"]["cpu"] * given["share_base"]
    else:
        assert result in case["expected"]["any_of"]


@pytest.mark.parametrize("case", [*STRATEGIES, *vectors("strategies")])
def test_strategies(case):
    given, expected = case["input"], case["expected"]
    offers = [Offer(n["name"], n["capacity"], n["count"], n["usage"], n["rate"]) for n in given["nodes"]]
    if "error" in expected:
        with pytest.raises(RefusedError) as refusal:
            divide(given["strategy"].capitalize(), given["need"], given["limit"], offers)
        assert refusal.value.kind == expected["error"]
    else:
        assert divide(given["strategy"].capitalize(), given["need"], given["limit"], offers) in expected["any_of"]
