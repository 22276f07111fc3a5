"""Time windows, by the clock on the wall."""

import pytest

from tests.support.builders import fixed, node, policy, workload
from tests.support.world import World, message, reason
from trimtab.api.instants import parse_instant
from trimtab.api.windows import Window

NIGHT = Window(days=("Fri",), start="22:00", end="06:00", time_zone="Europe/Berlin")
SMALL_HOURS = Window(start="02:00", end="03:00", time_zone="Europe/Berlin")


@pytest.mark.parametrize(
    ("window", "time", "is_open"),
    [
        (NIGHT, "2026-01-09T20:59:59Z", False),
        (NIGHT, "2026-01-09T21:00:00Z", True),
        (NIGHT, "2026-01-10T04:59:59Z", True),
        (NIGHT, "2026-01-10T05:00:00Z", False),
        (NIGHT, "2026-01-09T03:00:00Z", False),
        (NIGHT, "2026-01-10T22:00:00Z", False),
        (NIGHT, "2026-07-10T20:00:00Z", True),
        (NIGHT, "2026-07-11T04:00:00Z", False),
        (SMALL_HOURS, "2026-03-29T00:59:59Z", False),  # That night, 02:00 never comes.
        (SMALL_HOURS, "2026-03-29T01:00:00Z", False),
        (SMALL_HOURS, "2026-10-25T00:30:00Z", True),  # That night, it comes twice.
        (SMALL_HOURS, "2026-10-25T01:30:00Z", True),
        (Window(days=("Sunday",), start="12:00", end="12:00"), "2026-03-02T11:59:00Z", True),
        (Window(days=("Monday",)), "2026-03-02T23:59:59Z", True),
    ],
)
def test_is_open(window, time, is_open):
    assert window.is_open(parse_instant(time)) == is_open


UNEVEN = node("a"), node("b"), fixed("a", 24), workload("w", "a", 24)


def test_moves_are_planned_and_start_only_in_a_window():
    world = World(UNEVEN, policy(mode="Recommend", windows=[{"start": "13:00", "end": "14:00"}])).tick()
    assert (world.moves(), reason(world.policy, "Balanced")) == ([], "OutsideWindow")
    [move] = world.tick(3600).migrations()
    world.tick(3600).edit("Migration", move.name, approved=True)
    assert reason(world.tick().objects[move.key]) == "OutsideWindow"
    assert world.tick(23 * 3600).objects[move.key].phase == "Admitted"


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc", "", "Europe"])
def test_an_unknown_zone_is_named_never_opens_and_stops_no_drain(zone):
    world = World(UNEVEN, policy(windows=[{"timeZone": zone}])).tick()
    assert (world.moves(), message(world.policy).split(":")[0]) == ([], "spec.rebalancing.windows[0].timeZone")
    world.edit("ComputeNode", "a", state="Draining")
    assert world.settle().where("w") == "b"
