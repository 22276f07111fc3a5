"""What the hosts of a replay use besides the trace, and when a move shows in the figures."""

import numpy as np
import pytest

from tests.support.builders import NOW, node, policy, resource, workload
from trimtab.simulation.baseline import baseline_of
from trimtab.simulation.replay import replay
from trimtab.simulation.trace import Trace

GIB = 1 << 30


def report(name, cpu, memory, cache=0, **guests):
    spec = {
        "sampleTime": "2020-01-01T00:00:00Z",
        "usage": {"cpu": cpu, "memory": f"{memory}Gi", "reclaimableMemory": f"{cache}Gi"},
        "workloads": [{"name": guest, "cpu": 1, "memory": f"{used}Gi"} for guest, used in guests.items()],
    }
    return {"apiVersion": "trimtab.dev/v1alpha1", "kind": "UsageReport", "metadata": {"name": name}, "spec": spec}


def replayed(bodies, settings, seconds=300, **usage):
    """Each workload has a list of cores and GiB."""
    pool, used = [resource(body) for body in bodies], np.array(list(usage.values()), float).swapaxes(0, 1)
    trace = Trace(tuple(usage), NOW + seconds * np.arange(len(used), dtype=float), used[..., 0], used[..., 1] * GIB)
    return replay(pool, settings and resource(settings), trace, baseline=baseline_of(pool))


def used_on(outcome, step):
    return (outcome.utilisation[step] * (16, 64)).round(3).tolist()


def draining(name):
    body = node(name)
    body["spec"]["state"] = "Draining"
    return body


GUESTS = [workload("v", "a", 16), workload("w", "a", 16)]


@pytest.mark.parametrize(
    ("sample", "before", "left", "arrived"),
    [
        pytest.param(report("a", 2, 32, v=4, w=4), [4, 32], [0, 0], 32, id="guests hold more than they report"),
        pytest.param(report("a", 2, 20, v=4, w=4), [4, 20], [0, 0], 20, id="they hold half of the rest"),
        pytest.param(report("a", 5, 38, v=4, w=4), [7, 38], [3, 6], 32, id="the host's own use stays"),
        pytest.param(report("a", 2, 28, 20, v=4, w=4), [4, 8], [0, 0], 8, id="cache is no load"),
        pytest.param(report("a", 1, 6, v=4, w=4), [4, 6], [0, 0], 8, id="merged pages"),
    ],
)
def test_a_drained_host_keeps_only_its_own(sample, before, left, arrived):
    outcome = replayed([draining("a"), node("b"), *GUESTS, sample], policy(), v=[(2, 4)] * 3, w=[(2, 4)] * 3)
    assert (used_on(outcome, 0), used_on(outcome, -1)) == ([before, [0, 0]], [left, [4, arrived]])
    assert outcome.copied == arrived * GIB


def test_a_cache_that_the_policy_names_is_no_load():
    settings = policy()
    settings["spec"]["overrides"] = {"nodes": [{"selector": {}, "reclaimableMemory": "54Gi"}]}
    pool = [node("a"), node("b"), *GUESTS, report("a", 2, 62, v=4, w=4), settings]
    outcome = replayed(pool, settings, v=[(1, 4)] * 4, w=[(1, 4)] * 4)
    assert (used_on(outcome, -1)[0], outcome.moves) == ([2, 8], ())


def test_workloads_start_and_stop_with_the_trace():
    stopped = workload("w", "a", 16)
    stopped["spec"]["state"] = "Stopped"
    pool = [node("a"), GUESTS[0], stopped, report("a", 1, 16, v=4)]
    for settings in (None, policy()):
        outcome = replayed(pool, settings, v=[(1, 4), (0, 0), (0, 0), (1, 4)], w=[(0, 0), (3, 8), (0, 0), (0, 0)])
        assert [used_on(outcome, step)[0] for step in range(4)] == [[1, 16], [3, 8], [0, 0], [1, 16]]


def test_a_workload_that_the_trace_starts_can_be_moved():
    stopped = workload("w", "a", cpu=8)
    stopped["spec"]["state"] = "Stopped"
    busy = workload("v", "a", cpu=8)
    busy["spec"]["mobility"] = "Never"
    outcome = replayed([node("a"), node("b"), busy, stopped], policy(), 3600, v=[(7, 4)] * 2, w=[(0, 0), (8, 4)])
    assert [move.workload for move in outcome.moves] == ["w"]


@pytest.mark.parametrize("seconds", [300, 1800, 3 * 3600, 7 * 86400])
def test_a_move_ends_an_overload_however_long_the_step_is(seconds):
    pool = [node("a"), node("b"), workload("v", "a", cpu=8), workload("w", "a", cpu=8)]
    outcome = replayed(pool, policy(), seconds, v=[(7.5, 4)] * 2, w=[(7.5, 4)] * 2)
    assert outcome.overloaded_node_minutes(90) == 5
    assert outcome.mean_imbalance() == pytest.approx(15 / 16 * 300 / (2 * seconds))
