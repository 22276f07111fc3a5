"""Sets and allocations on the real API server."""

import json
from collections import Counter

from tests.support.builders import numa_node, pinned, with_counted, workload_set
from tests.support.harness import wait_for
from tests.support.shared import ROOT
from tests.support.world import message, reason
from trimtab.api.base import API_VERSION

HOSTS = [with_counted(numa_node(name, 64, 256), "100G") for name in "abcd"]
TEMPLATE = with_counted(pinned("t", 1.5, 2, limits={"memory": "3Gi"}), "500M")


def scaled_to(pool, replicas):
    def done():
        found = pool.get("ComputeWorkloadSet", "web")
        return found.status.observed_generation == found.metadata.generation and reason(found) == "Scaled" and found

    assert wait_for(done).status.placed_replicas == replicas
    return {w.name: (w.metadata.uid, w.status.allocation) for w in pool.list("ComputeWorkload")}


def test_a_set_scales_up_down_and_to_zero_and_refuses_too_much(pool, trimtab):
    pool.apply(HOSTS, workload_set("web", 4, TEMPLATE))
    pool.start_operator()
    four = scaled_to(pool, 4)
    pool.kubectl("scale", "cwls/web", "--replicas=12")
    assert scaled_to(pool, 12).items() >= four.items()
    scale = json.loads(pool.kubectl("get", "cwls/web", "--subresource=scale", "-o", "json").stdout)["status"]
    assert (
        scale["replicas"],
        len(pool.kubectl("get", "cwl", "-l", scale["selector"], "-o", "name").stdout.split()),
    ) == (12, 12)

    pool.kubectl("scale", "cwls/web", "--replicas=1000")
    wait_for(lambda: reason(pool.get("ComputeWorkloadSet", "web")) == "InsufficientCapacity")
    assert "988 more replicas are wanted, but only 156 would fit" in message(pool.get("ComputeWorkloadSet", "web"))
    assert len(pool.list("ComputeWorkload")) == 12
    shown = trimtab.run("capacity", "web", "--kubeconfig", pool.kubeconfig()).stdout
    assert f"Pool {pool.name}: 156 more replicas of web fit, limited by pinned CPUs" in shown
    assert pool.kubectl("scale", "cwls/web", "--replicas=10001", check=False).returncode

    pool.kubectl("scale", "cwls/web", "--replicas=4")
    assert scaled_to(pool, 4) == four
    pool.kubectl("scale", "cwls/web", "--replicas=0")
    assert scaled_to(pool, 0) == {}


def test_killing_the_operator_during_a_scale_up_loses_and_repeats_nothing(pool):
    pool.apply(HOSTS, workload_set("web", 160, TEMPLATE))
    seen = {}
    for progress in (lambda w: True, lambda w: w.status.allocation):
        pool.start_operator()
        wait_for(lambda progress=progress: any(map(progress, pool.list("ComputeWorkload"))))
        pool.kill_operator()
        seen |= {w.name: (w.metadata.uid, w.status.allocation) for w in pool.list("ComputeWorkload")}
    pool.start_operator()
    replicas = scaled_to(pool, 160)
    assert replicas.keys() == {f"web-{number}" for number in range(160)}
    assert all(replicas[name][0] == uid and record in (None, replicas[name][1]) for name, (uid, record) in seen.items())
    shares = Counter()
    for _, record in replicas.values():
        shares.update({(record.node_name, cpu): taken for cpu, taken in record.cpus.items()})
    assert (max(shares.values()), shares.total()) == (100, 160 * 150)
    assert Counter(record.node_name for _, record in replicas.values()) == dict.fromkeys("abcd", 40)

    pool.kill_operator()
    pool.start_operator()
    pool.full_pass()
    assert scaled_to(pool, 160) == replicas
    pool.kubectl("delete", "cwls", "web")
    wait_for(
        lambda: (
            not pool.list("ComputeWorkload") and {n.status.shared_cpus for n in pool.list("ComputeNode")} == {"0-63"}
        )
    )


def test_orphaned_replicas_stay(pool):
    # The collector looks for new kinds only now and then, and cannot orphan what it does not know yet.
    canary, owner = (
        pinned("canary", 1),
        {"apiVersion": API_VERSION, "kind": "ComputeWorkloadSet", "name": "gone", "uid": "0"},
    )
    pool.apply(canary | {"metadata": {"name": "canary", "ownerReferences": [owner]}})
    wait_for(lambda: pool.workload("canary") is None, seconds=90)
    pool.apply(HOSTS, workload_set("web", 2, TEMPLATE))
    pool.start_operator()
    replicas = scaled_to(pool, 2)
    pool.kubectl("delete", "cwls", "web", "--cascade=orphan", "--timeout=90s")
    pool.rest()
    assert {w.name: (w.metadata.uid, w.status.allocation) for w in pool.list("ComputeWorkload")} == replicas


def test_a_resize_and_the_audit(pool):
    pool.apply(numa_node("a"), pinned("w", 2))
    pool.start_operator()
    before = wait_for(lambda: pool.workload("w").status.allocation)
    pool.apply(pinned("w", 3))
    wait_for(lambda: pool.workload("w").status.allocation.cpus.keys() > before.cpus.keys())
    pool.apply(numa_node("a", 2))
    pool.kubectl("wait", "--for=condition=Consistent=False", "cnode/a")
    assert "spec.capacity.cpu: CPU 2 is missing" in message(pool.node("a"), "Consistent")


def test_the_pinned_example(pool):
    text = (ROOT / "manifests/examples/pinned-pool/pool.yaml").read_text()
    pool.kubectl("apply", "-f", "-", stdin=text.replace(": pinned\n", f": {pool.name}\n"))
    pool.start_operator()
    pool.kubectl("wait", "--for=condition=Ready", "cwls/proxy")
    assert len(pool.list("ComputeWorkload")) == 5
