"""Wrong objects: what the API server refuses, what the operator flags, and that `trimtab plan` agrees with both."""

import json
import time

import pytest

from tests.support.builders import amounts, manifest, migration, node, policy, report, rule, workload
from tests.support.harness import wait_for
from tests.support.world import message, reason
from trimtab.api.kinds import KINDS
from trimtab.cluster.errors import ApiError


def sized(cpu=1, memory="1Gi"):
    return manifest("ComputeWorkload", "w", {"resources": {"cpu": cpu, "memory": memory}})


def named(body, **metadata):
    return body | {"metadata": body["metadata"] | metadata}


def submit(pool, body):
    """What the API server says against an object, if anything."""
    path = f"/apis/trimtab.dev/v1alpha1/namespaces/{pool.name}/{KINDS[body['kind']].plural}"
    try:
        pool.api.request("POST", path, body, [("dryRun", "All"), ("fieldValidation", "Strict")])
    except ApiError as error:
        return str(error)
    return None


REFUSED = [
    *((sized(memory=value), "spec.resources.memory") for value in ("8GB", "512m", "", "-1", -1, "8 Gi", "8gi", 1e30)),
    *((sized(cpu=value), "spec.resources.cpu") for value in (-1, "-500m", "four", "4Gi", 1e9, "1" * 40, "1e999")),
    (manifest("ComputeWorkload", "w", {"resources": {"cpu": 1}}), "spec.resources.memory"),
    (manifest("ComputeNode", "n1", {}), "spec.capacity"),
    (workload("w", nodeNmae="a"), "spec.nodeNmae"),
    (workload("w", node_name="a"), "spec.node_name"),
    (workload("w", "Not_A_Name"), "spec.nodeName"),
    (workload("w", state="running"), "spec.state"),
    (workload("w", rebalance="false"), "spec.rebalance"),
    (workload("w", nodeSelector={"rack": 1}), "spec.nodeSelector"),
    (workload("w", usage={"cpu": 1, "sampleTime": "yesterday"}), "spec.usage.sampleTime"),
    (workload("w", usage={"cpu": 1, "sampleTime": 1700000000}), "spec.usage.sampleTime"),
    (named(workload("w"), name="Web_01"), "metadata.name"),
    (named(workload("w"), labels={"a b": "c"}), "metadata.labels"),
    (policy(thresholdPercent=101), "spec.rebalancing.thresholdPercent"),
    (policy(holdSeconds="60"), "spec.rebalancing.holdSeconds"),
    (policy(holdSeconds=0.5), "spec.rebalancing.holdSeconds"),
    (policy(resources=["disk"]), "spec.rebalancing.resources"),
    (named(policy(), name="mine"), "must be named default"),
    (policy(windows=[{"start": "25:00"}]), "spec.rebalancing.windows[0].start"),
    (policy(windows=[{"days": ["Caturday"]}]), "spec.rebalancing.windows[0].days"),
    (rule("r", "OnNodes", ["w"]), "spec.nodes"),
    (rule("r", "Apart", ["w"], ["a"]), "spec.nodes"),
    (rule("r", "OffNodes", ["w"], ["a"], topologyKey="rack"), "spec.topologyKey"),
    (rule("r", "Together", ["w"], maxPerDomain=2), "spec.maxPerDomain"),
    (rule("r", "Apart", ["w"], maxPerDomain=0), "spec.maxPerDomain"),
    (rule("r", "Apart", ["w"], maxPerDomain=2, awayFrom={"names": ["x"]}), "spec.maxPerDomain"),
    (rule("r", "Together", ["w"], awayFrom={}), "spec.awayFrom"),
    (rule("r", "Apart", ["w"], awayFrom={"names": [""]}), "spec.awayFrom.names[0]"),
    (rule("r", "OnNodes", ["w"], ["a"], groupBy="app"), "spec.groupBy"),
    (rule("r", "Apart", ["w"], groupBy="app=shop"), "spec.groupBy"),
    (
        manifest(
            "PlacementRule",
            "r",
            {"type": "Apart", "workloads": {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}},
        ),
        "spec.workloads.selector.matchExpressions[0]",
    ),
    (migration("m", "w", "a", "a"), "spec.target"),
    (manifest("UsageReport", "a", {"workloads": [{"name": "w"}, {"name": "w"}]}), "spec.workloads"),
]
ACCEPTED = [
    rule("r", "Apart", ["My DB"], awayFrom={"selector": {}}, groupBy="app.kubernetes.io/name"),
    *(sized(cpu=value) for value in (0, 4, 0.5, "0.5", "500m", "250000000n", "1e1", ".5")),
    *(sized(memory=value) for value in (0, "8Gi", "8192Mi", 8589934592, "8589934592", "1.2Gi", "8G", "129e6")),
    policy(holdSeconds=60.0),
    rule("r", "OnNodes", {"a": "b"}, ["absent"], topologyKey=""),
    {key: value for key, value in policy().items() if key != "spec"},
    workload("w", usage={"cpu": 1, "sampleTime": "2020-01-01T10:00:00.123456+02:00"}),
    workload("w", nodeSelector={"rack": None}),
]


def test_plan_refuses_and_accepts_what_the_api_server_does(pool, trimtab):
    for body, field in REFUSED:
        assert field in (submit(pool, body) or ""), body
        result = trimtab.run("plan", "-f", "-", stdin=[body])
        assert result.exit_code == 2, body
        assert field in result.stderr
        assert f"<stdin>:1: {body['kind']} {body['metadata']['name']}: " in result.stderr
    for body in ACCEPTED:
        assert submit(pool, body) is None
        assert trimtab.run("plan", "-f", "-", stdin=[body]).exit_code == 0, body


def test_what_a_schema_cannot_refuse_is_flagged_and_stops_nothing(new_namespace, trimtab):
    pool, other = new_namespace(), new_namespace()
    tomorrow = time.time() + 86400
    flagged = [
        (node("zero", 0, 0), "InvalidSpec", "spec.capacity.cpu"),
        (node("greedy", reserved=amounts(0, 65)), "InvalidSpec", "spec.reserved.memory"),
        (node("early", used=(0, 0, tomorrow)), "SampleFromFuture", "spec.usage.sampleTime"),
        (node("garbled", usage={"memory": {"value": 1}}), "InvalidSpec", "spec.usage.memory"),
        (workload("lost", "nowhere"), "UnknownNode", "spec.nodeName"),
        (workload("absurd", "host", "999Pi", used=None), "InvalidSpec", "spec.resources.memory"),
        (workload("boolean", cpu=True), "InvalidSpec", "spec.resources.cpu"),
        (report("reported", (0, 0), tomorrow), "SampleFromFuture", "spec.sampleTime"),
        (migration("astray", "lost", target="nowhere-else"), "UnknownNode", "spec.target"),
    ]
    # Each of the other nodes would look emptier than this one if its fault were skipped over.
    valid = [node("busy", used=(8, 40)), node("host"), node("reported"), workload("new")]
    other.grant(pool.name)
    pool.apply([body for body, _, _ in flagged], valid)
    other.apply(node("a"), workload("new"))
    pool.start_operator(other.name)

    for body, expected, field in flagged:
        key = body["kind"], body["metadata"]["name"]
        wait_for(lambda key=key, expected=expected: reason(pool.get(*key)) == expected)
        assert field in message(pool.get(*key))
        assert (reason(pool.get(*key), "Stalled") is not None) == (expected == "InvalidSpec")
        result = trimtab.run("plan", "-f", "-", stdin=[body])
        assert (result.exit_code, f"{key[1]}: {field}: " in result.stderr) == (2, True)
    assert wait_for(lambda: pool.workload("new").status.node_name) == "busy"
    assert wait_for(lambda: other.workload("new").status.node_name) == "a"
    assert (reason(pool.node("host")), pool.node("host").status.memory_percent) == ("UnknownLoad", None)

    pool.apply(node("nowhere"), workload("absurd", "host"), report("reported", (0, 0), time.time()))
    wait_for(lambda: reason(pool.workload("lost")) == "Scheduled" and reason(pool.node("host")) == "Active")
    wait_for(lambda: not pool.get("UsageReport", "reported").status.conditions)
    assert reason(pool.workload("absurd"), "Stalled") is None


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        ({"spec": {"target": "c"}}, "spec.target cannot change"),
        ({"spec": {"source": None}}, "spec.source cannot change"),
        ({"status": {"phase": "Running"}}, "an ended phase is final"),
        ({"status": {"phase": None}}, "an ended phase is final"),
    ],
)
def test_a_migration_cannot_be_rewritten(pool, patch, complaint):
    pool.apply(migration("m", "w", "a", "b"))
    pool.patch("Migration", "m", spec={"approved": True, "cancel": True})
    pool.patch("Migration", "m", status={"phase": "Failed"})
    subresource = ["--subresource=status"] * ("status" in patch)
    result = pool.kubectl("patch", "mig", "m", "--type=merge", "-p", json.dumps(patch), *subresource, check=False)
    assert complaint in result.stderr
