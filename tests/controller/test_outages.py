"""Lost replies, lost events, refusals and outages."""

from collections import Counter

import pytest

from tests.support.builders import fixed, node, policy, several, workload
from tests.support.harness import wait_for
from tests.support.world import reason


def test_a_deletion_that_the_watch_never_reports_still_frees_room(pool, proxy):
    proxy.lose_event = lambda event: event["type"] == "DELETED"
    pool.apply(node("a"), workload("old", "a", 48), workload("new", memory=48))
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: reason(pool.workload("new")) == "InsufficientMemory")
    pool.kubectl("delete", "cwl", "old")
    wait_for(lambda: pool.workload("new").status.node_name == "a")


def test_writes_whose_reply_and_event_are_lost_keep_their_room_and_are_not_doubled(pool, proxy):
    seen = Counter()

    def every_other_write(method, path):
        seen[method, path] += 1
        return method in ("PATCH", "POST") and "trimtab.dev" in path and seen[method, path] % 2 == 1

    proxy.lose_reply = every_other_write
    proxy.lose_event = lambda event: event["type"] == "MODIFIED"
    pool.apply(node("a"), node("b"), fixed("a", 24), workload("w", "a", 24), policy())
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: pool.migrations("Admitted"))
    pool.apply(several("new", 9, memory=8))
    wait_for(lambda: all(w.status.conditions for w in pool.list("ComputeWorkload")))
    placed = Counter(w.status.node_name for w in pool.list("ComputeWorkload") if w.name.startswith("new"))
    assert placed == {"a": 2, "b": 5, None: 2}
    assert len(pool.migrations()) == 1


@pytest.mark.parametrize(("status", "expected"), [(403, "a"), (500, None)], ids=["refused", "in doubt"])
def test_a_write_holds_its_room_until_it_is_refused_and_holds_up_nothing_else(pool, proxy, status, expected):
    proxy.refuse = lambda method, path: status if "/computeworkloads/first/status" in path else None
    pool.apply(node("a"), workload("first", memory=40), workload("second", memory=40), workload("third", memory=8))
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: pool.workload("third").status.node_name == "a")
    pool.rest()
    assert pool.workload("second").status.node_name == expected


def test_the_operator_outlasts_an_outage(pool):
    pool.apply(node("a"))
    pool.start_operator()
    pool.full_pass()
    pool.box.stop_api_server()
    try:
        wait_for(lambda: "The API server does not answer" in pool.log())
    finally:
        pool.box.start_api_server()
    wait_for(lambda: pool.apply(workload("w"), check=False).returncode == 0)
    wait_for(lambda: pool.workload("w").status.node_name == "a")


def test_kinds_that_a_starting_api_server_leaves_out_are_still_watched(pool, proxy):
    # With 200, the proxy's answer lists nothing.
    answers = {"/apis": [200], "/apis/trimtab.dev/v1alpha1": [404, 200]}
    proxy.refuse = lambda _, path: "Serving" in pool.log() and answers.get(path) and answers[path].pop()
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    pool.apply(node("a"), workload("w"))
    wait_for(lambda: pool.workload("w").status.node_name == "a")
    assert not any(answers.values())
