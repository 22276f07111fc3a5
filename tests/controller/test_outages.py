"""Lost replies, lost events, refusals and outages."""

from bisect import bisect
from collections import Counter

import pytest

from tests.support.builders import fixed, node, policy, several, workload
from tests.support.harness import wait_for
from tests.support.world import reason
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import path_of
from trimtab.cluster.errors import ApiError


def test_a_deletion_that_the_watch_never_reports_still_frees_capacity(pool, proxy):
    proxy.lose_event = lambda event: event["type"] == "DELETED"
    pool.apply(node("a"), workload("old", "a", 48), workload("new", memory=48))
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: reason(pool.workload("new")) == "InsufficientMemory")
    pool.kubectl("delete", "cwl", "old")
    wait_for(lambda: pool.workload("new").status.node_name == "a")


def test_writes_whose_reply_and_event_are_lost_keep_their_capacity_and_are_not_doubled(pool, proxy):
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
def test_a_write_keeps_its_capacity_until_it_is_refused_and_holds_up_nothing_else(pool, proxy, status, expected):
    proxy.refuse = lambda method, path: status if "/computeworkloads/first/status" in path else None
    pool.apply(node("a"), workload("first", memory=40), workload("second", memory=40), workload("third", memory=8))
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: pool.workload("third").status.node_name == "a")
    pool.rest()
    assert pool.workload("second").status.node_name == expected


def test_a_workload_too_large_for_its_status_takes_no_capacity_and_is_tried_again_once_it_changes(pool, proxy):
    def store(count):
        prefix = ".".join(["p" * 62] * 4)
        labels = {f"{prefix}/{number:063}": "v" * 63 for number in range(count)}
        patch = [{"op": "add", "path": "/metadata/labels", "value": labels}]
        try:
            return pool.api.request("PATCH", path, patch, content_type="application/json-patch+json")
        except ApiError as error:
            if error.status != 413:
                raise
            return None

    pool.apply(node("a"), workload("large", memory=40))
    path, tries = path_of(ComputeWorkload, pool.name, "large"), []
    assert bisect(range(4080, 4096), False, key=lambda count: not store(count)) in range(1, 16)
    pool.apply(workload("small", memory=40))
    proxy.refuse = lambda _, path: tries.append(path) if "/large/status" in path else None
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: pool.workload("small").status.node_name == "a")
    [event] = wait_for(lambda: [event for event in pool.events() if event["reason"] == "TooLarge"])
    assert (event["involvedObject"]["name"], "metadata.labels" in event["message"]) == ("large", True)
    pool.full_pass()
    assert len(tries) == 1
    store(0)
    wait_for(lambda: reason(pool.workload("large")) == "InsufficientMemory")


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
    left_out = [404]
    proxy.refuse = lambda _, path: "Serving" in pool.log() and path.endswith("v1alpha1") and left_out and left_out.pop()
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    pool.apply(node("a"), workload("w"))
    wait_for(lambda: pool.workload("w").status.node_name == "a")
    assert "the API server did not list these kinds: computenodes" in pool.log()


def test_crds_that_go_before_the_watches_begin_end_the_operator(pool, proxy):
    proxy.refuse = lambda _, path: 404 if "Serving" in pool.log() and "trimtab.dev" in path else None
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    assert (pool.operator.wait(45), "Trimtab's CRDs were removed" in pool.log()) == (2, True)


def test_the_pool_is_still_led_after_its_watches_have_failed(pool, proxy):
    pool.apply(node("a"), workload("old", "a", 48))
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    pool.full_pass()
    expired = [410]

    def break_watch(event):
        if event["type"] == "DELETED" and event["object"]["metadata"]["name"] == "old":
            raise ConnectionError

    proxy.refuse = lambda _, path: "computeworkloads?watch" in path and expired and expired.pop()
    proxy.lose_event = break_watch
    pool.kubectl("delete", "cwl", "old")
    pool.apply(workload("new", memory=48))
    wait_for(lambda: pool.workload("new").status.node_name == "a")
    assert (pool.log().count("Watching failed"), pool.log().count("this operator leads")) == (1, 1)
