"""The simulator's load and moves."""

import pytest
from click.testing import CliRunner

from tests.support.builders import NOW, migration, node, resource, workload
from trimtab.api.instants import format_instant
from trimtab.cli.main import main
from trimtab.drivers.platform import Move, MoveState
from trimtab.drivers.simulator import SimulatedLoad, SimulatedMoves

GIB = 2**30


def reports(*objects, now=NOW, **settings):
    stored = {
        m.kind: {o["metadata"]["name"]: o for o in objects if o["kind"] == m.kind} for m in SimulatedLoad.consults
    }
    found = SimulatedLoad("simulator", **settings).read(stored, now).found
    return {each.name: resource(each.manifest()) for each in found}


def test_load_is_the_declared_usage_or_a_share_of_the_size():
    hosts = node("a", reserved={"cpu": 1, "memory": "2Gi"}), node("b", used=(5, 20))
    guests = (
        workload("w", "a", 10, used=None),
        workload("x", "b", 8, used=(2, 8)),
        workload("off", "a", state="Stopped"),
    )
    others = node("down", availability="Offline"), node("real", labels={"trimtab.dev/driver": "proxmox"})
    found = reports(*hosts, *guests, *others, workload("pending"), drift_percent=0)
    assert {name: (r.spec.usage.cpu, r.spec.usage.memory / GIB, list(r.entries)) for name, r in found.items()} == {
        "a": (1.6, 9, ["w"]),
        "b": (5, 20, ["x"]),
    }


def test_load_drifts_smoothly_within_bounds_and_by_the_seed():
    def trace(seed):
        pool = node("a"), workload("w", "a", cpu=12, used=(10, 4))
        return [reports(*pool, now=NOW + t, seed=seed)["a"].entries["w"] for t in range(0, 12000, 60)]

    cpu = [sample.cpu for sample in trace(1)]
    assert 7 <= min(cpu) < 9 < 11 < max(cpu) <= 12
    assert max(abs(cpu[n] - cpu[n - 1]) for n in range(1, len(cpu))) < 1
    assert max(sample.memory for sample in trace(1)) == 4 * GIB
    assert trace(1) == trace(1) != trace(2)


@pytest.mark.parametrize(("phase", "memory"), [("Running", [20, 0]), ("Failed", [20, 0]), ("Succeeded", [12, 8])])
def test_load_follows_a_move_before_the_operator_has_recorded_it(phase, memory):
    pool = node("a", used=(1, 20)), node("b"), workload("w", "a", 8), migration("m", "w", "a", "b", phase)
    assert [r.spec.usage.memory / GIB for r in reports(*pool, drift_percent=0).values()] == memory


@pytest.mark.parametrize(
    ("exists", "abandoned_for", "listed"),
    [(True, None, True), (False, None, False), (False, 1, False), (False, 6, True)],
)
def test_a_deleted_move_is_not_undone_while_the_operator_may_know_its_end(exists, abandoned_for, listed):
    reservation = {"migrationName": "m", "migrationUID": "uid", "target": "b", "time": format_instant(NOW - 60)}
    if abandoned_for:
        reservation["abandonedTime"] = format_instant(NOW - abandoned_for)
    guest = workload("w", "a") | {
        "status": {"nodeName": "a", "observedNodeName": "a", "lastMove": {"hold": reservation}}
    }
    found = reports(node("a"), node("b"), guest, *[migration("m", "w", "a", "b", "Running")] * exists)
    assert [list(found[name].entries) for name in "ab"] == [["w"] * listed, []]


def move_state(began, after, memory=10, **settings):
    """Each is by a new process."""
    move = Move("m", "uid", resource(workload("w", "a", memory)), "a", "b", str(began))
    return SimulatedMoves(clock=lambda: began + after, **settings).follow(move)


def test_a_move_takes_time_by_its_memory():
    assert move_state(NOW, 7.9) == move_state(NOW, 12.1, memory=20) == MoveState("a", busy=True)
    assert move_state(NOW, 12.1) == MoveState("b")


@pytest.mark.parametrize(("percent", "fewest", "most"), [(0, 0, 0), (25, 35, 65), (100, 200, 200)])
def test_the_share_of_moves_that_fail(percent, fewest, most):
    ends = [move_state(NOW + n, 20, failure_percent=percent) for n in range(200)]
    assert fewest <= sum(end.node == "a" and bool(end.failure) for end in ends) <= most
    assert ends == [move_state(NOW + n, 900, failure_percent=percent) for n in range(200)]


@pytest.mark.parametrize("option", ["--failure-percent=101", "--failure-percent=nan", "--interval=nan", "--period=0"])
def test_bad_options_are_named(option):
    result = CliRunner().invoke(main, ["driver", "simulator", "--kubeconfig=/dev/null", option])
    assert (result.exit_code, option.partition("=")[0] in result.stderr) == (2, True)
