"""What is learnt of each workload's load, and how it is stored. `tests/planning` has what it is used for."""

import numpy as np
import pytest

from tests.support.builders import NOW, node, policy, report, several, workload
from tests.support.world import World
from trimtab.api.node import LoadHistory
from trimtab.api.quantities import GIB
from trimtab.model.arrays import CPU, MEMORY, NANOCORES
from trimtab.model.load_history import PEAKS, USUAL

HOUR = 3600


def world_of(*more, **settings):
    return World(node("a"), workload("w", "a", 8, 8, used=None), policy(**{"holdSeconds": 60} | settings), *more)


def run(world, cores, seconds, every=HOUR, memory=4):
    for _ in range(seconds // every):
        world.apply(report("a", (cores, memory), world.now, w=(cores, memory)))
        world.tick().now += every


def learnt(world):
    """The usual load and the highest peak of w, in cores."""
    workloads = world.pool.snapshot(world.now).workloads
    history = workloads.history[workloads.index["w"], CPU] / NANOCORES
    return history[USUAL], np.fmax.reduce(history[PEAKS], initial=0)


def test_the_usual_load_of_a_young_workload_is_its_average_so_far():
    world = world_of()
    run(world, 1, 4 * HOUR)
    run(world, 5, HOUR)
    assert learnt(world)[0] == pytest.approx(2)


@pytest.mark.parametrize("every", [600, HOUR])
def test_the_usual_load_follows_a_step_in_17_hours_at_any_rate_of_samples(every):
    world = world_of()
    run(world, 1, 18 * HOUR, every)
    run(world, 2, 17 * HOUR, every)
    assert learnt(world)[0] == pytest.approx(1.64, abs=0.02)


@pytest.mark.parametrize(("seconds", "peak"), [(50, 1), (120, 7)])
@pytest.mark.parametrize("start", range(60, 120, 10))
def test_a_spike_shorter_than_the_window_is_no_peak(start, seconds, peak):
    world = world_of()
    for cores, lasting in ((1, start), (7, seconds), (1, 120)):
        run(world, cores, lasting, 10)
    assert learnt(world)[1] == peak


@pytest.mark.parametrize("every", [HOUR, 15 * HOUR])
@pytest.mark.parametrize(("hours", "peak"), [(60, 7), (90, 1)])
def test_a_peak_is_kept_for_three_days(every, hours, peak):
    world = world_of()
    run(world, 7, HOUR)
    run(world, 1, hours * HOUR, every)
    assert learnt(world)[1] == peak


def test_it_survives_a_restart_and_costs_no_write_of_a_workload():
    world = world_of()
    run(world, 7, 3 * HOUR, memory=6)
    run(world, 1, HOUR, 600)  # The change of load renews the workload's scores.
    world.writes.clear()
    run(world, 1, 9 * HOUR, 600)
    assert [write.resource.kind for write in world.writes] == ["ComputeNode"] * 9
    world.apply(report("a", (1, 4), world.now, w=(1, 4)))
    before = learnt(world)
    world.restart()
    assert learnt(world) == pytest.approx(before, rel=0.001)
    assert np.nanmax(world.pool.snapshot(world.now).workloads.history[0, MEMORY]) == 6 * GIB


def test_a_peak_is_stored_as_soon_as_it_is_over():
    world = world_of()
    for cores in (1, 7, 1):
        run(world, cores, 180, 30)
    world.restart()
    assert learnt(world)[1] == 7


def test_what_was_stored_ages_while_no_operator_runs():
    world = world_of()
    run(world, 7, 3 * HOUR)
    world.restart()
    world.now += 100 * HOUR
    run(world, 1, HOUR)
    assert learnt(world) == (1, 0)


def test_the_sample_after_a_gap_does_not_stand_for_the_gap():
    world = world_of()
    run(world, 1, 18 * HOUR)
    world.now += 24 * HOUR
    run(world, 8, HOUR)
    assert learnt(world)[0] == pytest.approx(1, abs=0.05)


def test_it_goes_on_after_the_clock_is_set_back():
    world = world_of()
    run(world, 1, 3 * HOUR)
    world.now -= 1000 * HOUR
    run(world, 7, 5 * HOUR)
    assert learnt(world) == pytest.approx((5, 7))
    assert world.node("a").status.load_history.time == world.now - HOUR


def test_a_workload_that_is_made_smaller_is_not_expected_to_use_more_than_its_size():
    world = world_of()
    run(world, 7, 3 * HOUR)
    world.apply(workload("w", "a", 8, 2, used=None))
    run(world, 2, HOUR)
    assert learnt(world) == (2, 2)


def test_a_status_that_is_restored_after_its_node_counts():
    old, world = world_of(), world_of()
    run(old, 7, 3 * HOUR)
    world.now = old.now
    world.apply(report("a", (1, 4), world.now, w=(1, 4)))
    assert learnt(world) == (1, 0)
    world.pool.put(world.node("a").replace(status=old.node("a").status))
    assert learnt(world)[1] == 7


def test_the_operators_own_first_record_is_not_read_back():
    world = world_of()
    run(world, 1.001, HOUR)
    assert learnt(world)[0] == 1.001


def test_a_restart_without_samples_keeps_the_record_and_turning_it_off_removes_it():
    world = world_of()
    run(world, 7, 3 * HOUR)
    world.delete("UsageReport", "a")
    world.restart()
    assert world.tick().node("a").status.load_history.workloads == ("w",)
    world.apply(policy({"peakSeconds": 0}), workload("new", "a"))
    assert world.tick().node("a").status.load_history is None


def test_of_two_nodes_records_the_newer_one_counts():
    world = world_of(node("b"))
    run(world, 2, 2 * HOUR)
    older = world.node("a").status.load_history
    run(world, 7, 2 * HOUR)
    for name, record in (("a", world.node("a").status.load_history), ("b", older)):
        stored = world.node(name)
        world.objects[stored.key] = stored.replace(status=stored.status.replace(load_history=record))
    world.restart()
    assert learnt(world)[1] == 7


@pytest.mark.parametrize("values", ["", "not base64!", "AAAA", "ü", "/" * 72])
def test_a_damaged_record_is_as_good_as_none(values):
    world = world_of(report("a", (1, 4), NOW, w=(1, 4)))
    stored, record = world.node("a"), LoadHistory(time=NOW - HOUR, workloads=("w",), values=values)
    world.objects[stored.key] = stored.replace(status=stored.status.replace(load_history=record))
    world.restart()
    assert learnt(world) == (1, 0)


def test_only_the_busiest_of_a_crowded_node_are_stored(monkeypatch):
    monkeypatch.setattr("trimtab.model.load_history.MOST_IN_HISTORY", 2)
    world = World(node("a"), several("w", 3, "a", used=None), policy())
    world.apply(report("a", (6, 3), NOW, w1=(2, 1), w2=(1, 1), w3=(3, 1)))
    assert world.tick().node("a").status.load_history.workloads == ("w1", "w3")


@pytest.mark.parametrize(("time", "usage"), [(None, {}), (NOW, {"peakSeconds": 0}), (NOW, {"basis": "Static"})])
def test_nothing_is_stored_without_dated_samples_or_if_it_is_off(time, usage):
    assert world_of(report("a", (1, 4), time, w=(1, 4)), usage=usage).tick().node("a").status.load_history is None


def test_a_steady_load_has_not_varied_for_being_stored():
    world = world_of()
    run(world, 1.234567, 3 * HOUR)
    world.restart()
    run(world, 1.234567, HOUR)
    assert not world.pool.snapshot(world.now - HOUR).workloads.has_varied
