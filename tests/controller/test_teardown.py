"""Deleting all objects, a namespace or the CRDs. Each takes a pool apart in steps that look like ordinary changes."""

import json

import pytest

from tests.support.builders import draining, flatten, migration, node, policy, rule, several, workload, workload_set
from tests.support.fake_platform import Platform
from tests.support.harness import TRIMTAB, Namespace, wait_for
from tests.support.world import reason
from trimtab.api.crds import render_stream
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.migration import Migration
from trimtab.cluster.client import path_of
from trimtab.cluster.pause_lock import PauseLock
from trimtab.drivers.executor import Executor
from trimtab.sandbox import Sandbox

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def fill(pool):
    """`waits` does not fit until `filler` goes. All else is held back by a finalizer, as if its turn came later."""
    guests = workload("w1", "a", 24), workload("w2", "a", 4), workload_set("s", 1, workload("t", memory=1))
    moves = migration("waits", "w1", "a", "b"), migration("admitted", "w2", "a", "b")
    for body in flatten([workload("filler", "b", 50), node("a"), node("b"), guests, policy(mode="Recommend"), moves]):
        slow = {} if body["metadata"]["name"] == "filler" else {"finalizers": ["example.com/slow"]}
        body = body | {"metadata": body["metadata"] | slow}
        pool.api.request("POST", path_of(ALL_KINDS[body["kind"]], pool.name), body)


def settled(pool):
    return pool.migrations("Admitted") and reason(pool.get("Migration", "waits")) not in (None, "Admitting")


def let_go(pool):
    for model in ALL_KINDS.values():
        for name in (body["metadata"]["name"] for body in listed(pool, path_of(model, pool.name))):
            pool.api.merge(path_of(model, pool.name, name), {"metadata": {"finalizers": None}})


def listed(pool, path):
    listing = pool.api.find(path)
    return listing["items"] if listing else []


def assert_nothing_is_asked(pool, log, words):
    wait_for(lambda: f"no move is admitted while {words}" in log())
    platform = Platform()
    [notice] = Executor(pool.api, pool.name, "test", platform, lambda _: True).step()
    assert words in notice.message
    phases = {m.name: (m.phase, reason(m, "CancelRequested")) for m in pool.migrations() if not m.planned}
    assert phases == {"waits": ("Proposed", None), "admitted": ("Admitted", None)}
    assert (platform.started, platform.cancelled) == ([], [])


def gone(pool, name):
    return name not in {body["metadata"]["name"] for body in listed(pool, "/api/v1/namespaces")}


def tempting_pool():
    """In Auto and at rest. Moves become possible once the fillers, a rule or the first node go."""
    return [
        several("filler", 100, "b", "600Mi", mobility="Never"),
        several("guest", 4, "a", 8),
        workload("licensed", "a", 1),
        rule("licence", "OnNodes", ["licensed"], ["a"]),
        [rule(f"other{number}", "Apart", ["licensed"]) for number in range(20)],
        workload("replica1", "0-spare0", 1, mobility="Never"),
        workload("replica2", "a", 1),
        rule("replicas", "Apart", ["replica1", "replica2"], topologyKey="rack"),
        [node(f"0-spare{number}", labels={"rack": "r1"}, state="Cordoned") for number in range(60)],
        node("b", labels={"rack": "r1"}),
        draining("a", labels={"rack": "r2"}),
        policy(),
    ]


@pytest.mark.parametrize(
    "kinds",
    [
        "trimtab",
        pytest.param("prule,cwl,spol,computenodes,mig", marks=pytest.mark.slow),
        pytest.param("mig,spol,cwl,prule,computenodes", marks=pytest.mark.slow),
    ],
)
def test_deleting_all_objects_starts_no_move(pool, kinds):
    for body in flatten(tempting_pool()):
        pool.api.request("POST", path_of(ALL_KINDS[body["kind"]], pool.name), body)
    pool.apply(migration("waits", "guest4", target="b"))
    pool.start_operator()
    wait_for(lambda: reason(pool.get("Migration", "waits")) == "InsufficientMemory")
    pool.full_pass()
    path = path_of(Migration, pool.name)
    version = pool.api.request("GET", path)["metadata"]["resourceVersion"]
    pool.kubectl("delete", kinds, "--all", "--wait=false")
    pool.full_pass()
    watch = pool.kubectl("get", "--raw", f"{path}?watch=true&resourceVersion={version}&timeoutSeconds=1")
    moves = [json.loads(line)["object"] for line in watch.stdout.splitlines()]
    assert {move["metadata"]["name"] for move in moves} == {"waits"}
    assert {move["status"]["phase"] for move in moves} <= {"Proposed", "Expired"}


@pytest.fixture
def doomed():
    with Sandbox() as sandbox:
        sandbox.install_crds(render_stream())
        yield sandbox


@pytest.mark.live
def test_namespaces_the_crds_and_the_operator_go_in_any_order(doomed):
    first, second, third, idle = (Namespace(doomed, name) for name in ("first", "second", "third", "idle"))
    for pool in (first, second):
        fill(pool)
    third.apply(node("a"), workload_set("s", 2))
    # A restore that was given up, and whose Lease goes with its namespace.
    PauseLock(idle.api, "idle", "trimtab-restore").acquire(print)
    idle.apply(node("a"))
    operator = doomed.spawn("operator", [*TRIMTAB, "operator", "--lease-seconds=5"])
    log = doomed.log_path("operator").read_text
    wait_for(lambda: settled(first) and settled(second) and "idle: standing by" in log())
    idle.api.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/idle/leases/trimtab")

    # A namespace, under a running operator.
    lease = "/apis/coordination.k8s.io/v1/namespaces/first/leases/trimtab"
    first.api.merge(lease, {"metadata": {"finalizers": ["example.com/slow"]}})
    first.api.request("DELETE", "/api/v1/namespaces/first")
    assert_nothing_is_asked(first, log, "the namespace first is being deleted")
    let_go(first)
    first.api.merge(lease, {"metadata": {"finalizers": None}})
    wait_for(lambda: reason(idle.node("a")) == "Active")

    # One CRD and then the others, under a running operator.
    second.api.request("DELETE", f"{CRDS}/computeworkloads.trimtab.dev")
    assert_nothing_is_asked(second, log, "the CRD of computeworkloads is being deleted")
    assert second.api.items(Migration, "third") == []
    let_go(second)
    second.api.request("DELETE", CRDS)
    assert operator.wait(60) == 2
    assert "Traceback" not in log()

    # Namespaces, after the operator and the CRDs.
    wait_for(lambda: not listed(second, CRDS))
    third.api.request("DELETE", "/api/v1/namespaces/third")
    wait_for(lambda: gone(first, "first") and gone(third, "third"), seconds=90)
