"""Windows and blackouts, by the clock on the wall."""

import pytest

from tests.support.builders import NOW, UNEVEN, draining, fixed, migration, node, policy, pool_of, rule, workload
from tests.support.explanations import why
from tests.support.world import World, message, reason
from trimtab.api.instants import format_instant, parse_instant
from trimtab.api.windows import Blackout, Window, first_opening
from trimtab.views.dry_run import DryRun
from trimtab.views.overview import overview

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


FREEZE = Blackout(start_time=parse_instant("2026-01-01T00:00:00Z"), end_time=parse_instant("2026-02-03T10:00:30Z"))
BERLIN = {"time_zone": "Europe/Berlin"}


@pytest.mark.parametrize(
    ("windows", "blackouts", "now", "first"),
    [
        ([], [], "2026-01-05T00:00:00Z", "2026-01-05T00:00:00Z"),
        ([NIGHT], [], "2026-01-10T05:00:00Z", "2026-01-16T21:00:00Z"),
        ([NIGHT, SMALL_HOURS], [], "2026-01-10T05:00:00Z", "2026-01-11T01:00:00Z"),
        ([], [FREEZE], "2025-12-31T23:59:59Z", "2025-12-31T23:59:59Z"),
        ([], [FREEZE], "2026-01-01T00:00:00Z", "2026-02-03T10:00:30Z"),
        ([NIGHT], [FREEZE], "2026-01-05T00:00:00Z", "2026-02-06T21:00:00Z"),
        ([NIGHT], [Blackout(start="20:00", end="23:15")], "2026-01-05T00:00:00Z", "2026-01-09T23:15:00Z"),
        ([], [FREEZE.replace(days=("Mon",))], "2026-01-05T08:00:00Z", "2026-01-06T00:00:00Z"),
        ([NIGHT], [FREEZE.replace(days=("Fri", "Sat"))], "2026-01-05T08:00:00Z", "2026-02-06T21:00:00Z"),
        ([], [FREEZE.replace(end_time=None)], "2026-01-05T00:00:00Z", None),
        ([NIGHT], [Blackout(days=("Fri", "Sat"))], "2026-01-05T00:00:00Z", None),
        ([SMALL_HOURS.replace(days=("Sun",))], [], "2026-03-22T12:00:00Z", "2026-04-05T00:00:00Z"),
        ([Window(start="02:30", end="04:00", **BERLIN)], [], "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z"),
        ([], [Blackout(start="02:30", end="03:00", **BERLIN)], "2026-10-25T00:40:00Z", "2026-10-25T01:00:00Z"),
    ],
)
def test_first_opening(windows, blackouts, now, first):
    assert first_opening(windows, blackouts, parse_instant(now)) == (first and parse_instant(first))


AFTERNOON = [{"start": "14:00", "end": "15:00", "timeZone": "Europe/Berlin"}]  # It opens an hour after NOW.
BACKUP = [{"name": "backup", "start": "11:00", "end": "13:00"}]
DRAIN = draining("a"), node("b"), workload("w", "a")
BROKEN = node("a"), node("b"), fixed("a", 4), workload("w", "a"), rule("r", "Apart", ["w", "fixed-a"])
HOT = node("a"), node("b"), fixed("a", 36), workload("w", "a", 24)
WAITING = [
    pytest.param(UNEVEN, {"windows": AFTERNOON}, "OutsideWindow", "2026-03-02 14:00 CET", id="window"),
    pytest.param(HOT, {"windows": AFTERNOON}, "OutsideWindow", "2026-03-02 14:00 CET", id="window, overload"),
    pytest.param(DRAIN, {"blackouts": BACKUP}, "Blackout", "2026-03-02 13:00 UTC", id="blackout, drain"),
    pytest.param(BROKEN, {"blackouts": BACKUP}, "Blackout", "2026-03-02 13:00 UTC", id="blackout, rule"),
    pytest.param(
        HOT,
        {"blackouts": [{"endTime": "2026-03-02T13:00:00Z"}], "overloadIgnoresWindows": True},
        "Blackout",
        "2026-03-02 13:00 UTC",
        id="dated blackout, overload",
    ),
]


@pytest.mark.parametrize(("pool", "settings", "waits", "until"), WAITING)
def test_a_move_is_proposed_says_until_when_it_waits_and_then_starts(pool, settings, waits, until):
    world = World(pool, policy(**settings)).tick()
    [move] = world.migrations("Proposed")
    assert (reason(move), message(move).endswith(f"until {until}.")) == (waits, True)
    owner, condition = world.policy, "Balanced"
    if pool is BROKEN:
        owner, condition, waits = world.objects["PlacementRule", "r"], "Satisfied", "RepairPlanned"
    elif pool is DRAIN:
        owner, condition = world.node("a"), "Drained"
    assert (reason(owner, condition), message(owner, condition).endswith(f"until {until}.")) == (waits, True)
    written = len(world.writes)
    assert len(world.tick(3599).writes) == written
    assert world.tick(1).objects[move.key].phase == "Admitted"


@pytest.mark.parametrize("mode", ["Auto", "Recommend"])
@pytest.mark.parametrize(("pool", "settings", "waits", "until"), WAITING)
def test_an_approved_move_runs_at_once(pool, settings, waits, until, mode):
    world = World(pool, policy(mode=mode, **settings)).tick()
    [move] = world.migrations("Proposed")
    assert reason(move) == (waits if mode == "Auto" else "AwaitingApproval")
    world.edit("Migration", move.name, approved=True)
    assert world.settle().where("w") == "b"


@pytest.mark.parametrize(("pool", "settings", "waits", "until"), WAITING)
def test_the_commands_say_until_when(trimtab, pool, settings, waits, until):
    pool, now = [pool, policy(**settings)], format_instant(NOW)
    assert trimtab.run("plan", "-f", "-", "--now", now, stdin=pool).stdout.count(f"until {until}.") == 1
    [finding] = (each for each in why("w", pool)["movement"] if each["reason"] == waits)
    assert until in finding["message"]
    status = overview(DryRun(pool_of(pool), NOW))
    assert " ".join([status["balance"]["summary"], *status["notes"]]).count(until) == 1


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"blackouts": [{}]}, "the blackout in rebalancing.blackouts[0] is in effect"),
        ({"windows": AFTERNOON, "overloadIgnoresWindows": True}, "moves, except for overload, need approval"),
    ],
)
def test_a_wait_names_its_setting_and_the_moves_that_it_concerns(settings, said):
    [move] = World(UNEVEN, policy(**settings)).tick().migrations()
    assert said in message(move)


def test_why_does_not_advise_waiting_for_a_move_that_needs_approval():
    found = why("w", draining("a"), node("b"), workload("w", "a", approval="Required"), policy(blackouts=BACKUP))
    assert found["remedies"] == ["Once the operator proposes the move, run `trimtab approve w`."]


def test_a_date_in_place_of_a_time_of_day_is_explained():
    world = World(policy(blackouts=[{"start": "2027-01-01T00:00:00Z"}])).tick()
    assert "blackouts[0].start: must be a time of day, such as 22:00" in message(world.policy)


def test_a_manual_move_runs_in_a_blackout():
    world = World(node("a"), node("b"), workload("w", "a"), migration("m", "w"), policy(blackouts=[{}]))
    assert world.settle().where("w") == "b"


@pytest.mark.parametrize("phase", ["Admitted", "Running"])
def test_a_blackout_takes_back_only_what_has_not_begun(phase):
    world = World(DRAIN, policy(blackouts=[{"start": "12:01", "end": "13:00"}])).tick()
    [move] = world.migrations("Admitted")
    world.set_phase(move, phase)
    states = [(m.phase, reason(m)) for m in world.tick(60).migrations()]
    assert states == ([(phase, phase)] if phase == "Running" else [("Expired", "Expired"), ("Proposed", "Blackout")])


def test_overload_that_ignores_windows_does_not_count_on_advice_that_waits_for_one():
    pool = node("a"), node("b"), fixed("a", 24), workload("w", "a", 24)
    world = World(pool, policy(windows=AFTERNOON, overloadIgnoresWindows=True, maxMoves=1)).tick()
    assert [(m.spec.reason, reason(m)) for m in world.migrations()] == [("Imbalance", "OutsideWindow")]
    world.apply(fixed("a", 36))
    assert [m.spec.reason for m in world.settle().migrations("Succeeded")] == ["Overload"]


@pytest.mark.parametrize(
    ("blackout", "field"),
    [
        ({"start": "01:00", "end": "02:00", "timeZone": "Mars/Olympus"}, "timeZone"),
        ({"startTime": "2027-01-01T00:00:00Z", "endTime": "2026-01-01T00:00:00Z"}, "endTime"),
    ],
)
def test_a_wrong_blackout_is_named_and_stays_in_effect(blackout, field):
    world = World(DRAIN, policy(blackouts=[blackout])).tick()
    assert message(world.policy).split(":")[0] == f"spec.rebalancing.blackouts[0].{field}"
    assert message(world.node("a"), "Drained").endswith("until the policy is changed.")


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc", "", "Europe"])
def test_an_unknown_zone_is_named_never_opens_and_stops_no_drain(zone):
    world = World(UNEVEN, policy(windows=[{"timeZone": zone}])).tick()
    assert (world.moves("Admitted"), message(world.policy).split(":")[0]) == (
        [],
        "spec.rebalancing.windows[0].timeZone",
    )
    world.edit("ComputeNode", "a", state="Draining")
    assert world.settle().where("w") == "b"
