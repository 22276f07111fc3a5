"""The operator decides by its own clock, whatever those of the executor and the API server say."""

import pytest

from tests.support.builders import NOW, draining, migration, node, policy, several, workload
from tests.support.world import World, reason

DRAIN = draining("a"), node("b"), workload("w", "a", 40)

pytestmark = pytest.mark.parametrize("skew", [-86400, -20, 20, 86400])


def test_a_move_is_recorded_when_the_operator_sees_it_end(skew):
    world = World(DRAIN, policy(migrations={"keepSeconds": 100})).tick()
    [move] = world.migrations()
    world.set_phase(move, "Running", start_time=world.now + skew)
    world.tick(5).set_phase(move, "Succeeded", completion_time=world.now + skew)
    assert (world.tick().where("w"), world.workload("w").last_move.time) == ("b", NOW + 5)
    assert (len(world.tick(99).migrations()), len(world.tick(1).migrations())) == (1, 0)


def test_a_running_move_gets_its_whole_timeout_and_no_more(skew):
    world = World(DRAIN, policy()).tick().tick(50)
    [move] = world.migrations()
    world.set_phase(move, "Running", start_time=world.now + skew)
    world.tick().restart()
    assert reason(world.tick(3599).objects[move.key], "CancelRequested") is None
    assert reason(world.tick(1).objects[move.key], "CancelRequested") == "TimedOut"


def test_the_back_off_counts_from_when_the_failure_is_seen(skew):
    world = World(DRAIN, policy()).tick().tick(100)
    world.set_phase(world.migrations()[0], "Failed", completion_time=world.now + skew)
    assert (len(world.tick().tick(9).migrations("Admitted")), len(world.tick(1).migrations("Admitted"))) == (0, 1)


def test_failures_in_a_row_are_counted_in_the_order_seen(skew):
    world = World(draining("a"), node("b"), several("w", 2, "a"), policy(migrations={"haltAfterFailures": 1})).tick()
    first, second = world.migrations("Admitted")
    world.set_phase(first, "Succeeded", completion_time=world.now + skew)
    world.tick().tick(1).set_phase(second, "Failed", completion_time=world.now)
    assert reason(world.tick().policy, "Halted") == "RepeatedFailures"


def test_the_api_servers_clock_decides_nothing(skew):
    world = World(node("a"), node("b"), several("w", 3, "a"), now=NOW + skew)
    world.apply(migration(name, name, target="b", bundle="pair") for name in ("w1", "w2"))
    world.apply(migration("hopeless", "w3", target="nowhere"))
    world.now = NOW
    assert (len(world.tick().migrations("Admitted")), len(world.tick(3).migrations("Admitted"))) == (0, 2)
    assert world.settle().on("b") == ["w1", "w2"]
    assert [world.tick(wait).objects["Migration", "hopeless"].phase for wait in (3595, 1)] == ["Proposed", "Expired"]
