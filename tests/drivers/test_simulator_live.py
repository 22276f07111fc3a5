"""The simulator as a process with its own RBAC permissions, beside the operator."""

from tests.support.builders import node, policy, workload
from tests.support.harness import wait_for
from tests.support.world import reason


def test_a_drain_by_override_with_a_cancel_and_a_restart(pool):
    steering = policy(resources=[])
    steering["spec"]["overrides"] = {"nodes": [{"selector": {"matchLabels": {"old": "yes"}}, "state": "Draining"}]}
    pool.apply(node("a"), node("b"), workload("slow", "a", 32), workload("quick", "a", "1Mi"), steering)
    pool.start_operator()
    options = f"--namespace={pool.name}", "--interval=0.3", "--poll=0.1", "--seconds-per-gib=100", "--failure-percent=0"
    first = pool.start_driver("simulator", *options)
    pool.kubectl("label", "cnode", "a", "old=yes")
    wait_for(lambda: pool.migrations("Succeeded") and (report := pool.get("UsageReport", "b")) and report.entries)
    [move] = wait_for(lambda: pool.migrations("Running"))
    first.terminate()
    assert first.wait(30) == 0

    pool.patch("Migration", move.name, spec={"cancel": True})
    pool.start_driver("simulator", *options)
    wait_for(lambda: pool.get("Migration", move.name).phase == "Cancelled")
    assert [list(pool.get("UsageReport", name).entries) for name in "ab"] == [["slow"], ["quick"]]
    wait_for(lambda: reason(pool.node("a"), "Overridden") and reason(pool.get("Driver", "simulator")) == "Working")
    assert pool.node("a").spec.state == "Active"
