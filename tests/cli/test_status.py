"""`trimtab status` on files. The cluster and the live view are in `live/test_status_why.py`."""

import io
import json
import re

import pytest
import yaml
from rich.console import Console

from tests.support.builders import (
    UNEVEN,
    called,
    draining,
    fixed,
    migration,
    node,
    policy,
    rule,
    several,
    workload,
    workload_set,
)
from trimtab.cli.common.terminal import Failure
from trimtab.cli.status import watch as status_watch

NARROW = {"COLUMNS": "80", "TTY_COMPATIBLE": "1"}


def status(trimtab, *manifests):
    result = trimtab.run("status", "-f", "-", "-o", "json", stdin=list(manifests))
    assert result.exit_code == 0, result.stderr
    [pool] = json.loads(result.stdout)["pools"]
    return pool


@pytest.fixture
def screen(trimtab, monkeypatch):
    for name, value in NARROW.items():
        monkeypatch.setenv(name, value)
    return lambda manifests, *args: trimtab.run("status", "-f", "-", *args, stdin=manifests).stdout.splitlines()


def test_a_planned_move_that_needs_approval_says_so(screen):
    lines = screen([*UNEVEN[:3], workload("w", "a", 24, approval="Required"), policy()])
    assert any(line.rstrip().endswith("Planned, needs approval") for line in lines)


def test_load_imbalance_and_planned_moves(trimtab):
    pool = status(trimtab, UNEVEN, policy(thresholdPercent=25))
    assert pool["imbalance"] == {
        "now": 0.75,
        "placed": 0.75,
        "after": pytest.approx(0),
        "threshold": 0.25,
        "overload": 0.9,
    }
    assert [(n["name"], n["memory"], n["workloads"]) for n in pool["nodes"]] == [("a", 0.75, 2), ("b", 0, 0)]
    assert [(m["workload"], m["source"], m["target"], m["phase"]) for m in pool["moves"]] == [
        ("w", "a", "b", "Planned")
    ]
    assert pool["headroom"]["survivesNodeLoss"]
    assert yaml.safe_load(trimtab.run("status", "-f", "-", "-o", "yaml", stdin=UNEVEN).stdout) == {
        "pools": [status(trimtab, UNEVEN)]
    }


def test_it_keeps_to_the_mode(trimtab):
    pool = status(trimtab, UNEVEN, policy(mode="Paused"))
    assert (pool["moves"], pool["balance"]["reason"]) == ([], "Paused")


def test_moves_under_way_come_first_and_proposals_say_what_they_wait_for(trimtab):
    guests = [workload("run", "a"), workload("locked", "a", lockedBy="backup"), workload("free", "a")]
    moves = [migration("m1", "locked", "a", "b"), migration("m2", "run", "a", "b", "Running"), migration("m3", "free")]
    pool = status(trimtab, node("a"), node("b"), guests, moves)
    assert [(m["name"], m["state"]) for m in pool["moves"]] == [
        ("m2", "Running"),
        ("m1", "Locked"),
        ("m3", "Admitting"),
    ]


def test_whatever_is_pending_or_blocked(trimtab):
    nodes = [draining("a"), node("b"), node("off", availability="Offline")]
    guests = [fixed("a", 4), workload("new"), workload("huge", memory=99), workload("lost", "typo"), fixed("b", 62 - 8)]
    pool = status(trimtab, nodes, guests, rule("r", "OffNodes", ["fixed-b"], ["b"]), workload_set("many", 50))
    assert [(entry["workload"], entry["node"]) for entry in pool["pending"]] == [("new", "b")]
    reasons = {entry["name"]: entry["reason"] for entry in pool["blocked"]}
    assert reasons.keys() == {"off", "r", "many", "fixed-a", "fixed-b", "huge", "lost"}
    assert [reasons[name] for name in ("fixed-a", "huge", "lost")] == [
        "MobilityNever",
        "InsufficientMemory",
        "UnknownNode",
    ]
    assert "b" in pool["headroom"]["nodesWithoutHeadroom"]
    assert [n["memory"] for n in pool["nodes"] if n["name"] == "off"] == [None]


def test_bars_are_in_proportion(screen):
    [line] = [line for line in screen(UNEVEN) if line.startswith("a ")]
    bar = re.search(r"([█░]+)  75%", line)[1]
    assert bar.count("█") == round(0.75 * len(bar)) > 10


def test_500_nodes_stay_readable_at_80_columns(screen):
    nodes = [node(f"host-{n:03}", state="Cordoned" if n == 300 else None) for n in range(500)]
    pool = [*nodes, node("n" * 70), fixed("host-417", 62), several("huge", 40, memory=99)]
    lines = screen(pool)
    assert max(map(len, lines)) <= 80
    assert len(lines) < 45
    for expected in (r"host-417 .* 97% +1 +Overloaded", r"host-300 .*Cordoned", "16 of 501 nodes", "and 37 more"):
        assert re.search(expected, "\n".join(lines))
    assert sum(line.startswith("host-") for line in screen(pool, "--full")) == 500


def test_a_small_window_still_counts_moves_and_blockers(trimtab):
    pool = status(trimtab, [node(f"n{n}") for n in range(40)], several("w", 8, "n0", 8), several("huge", 3, memory=99))
    window = Console(width=80, height=20, file=io.StringIO())
    window.print(status_watch._fitted("", [pool], window, full=False))
    lines = window.file.getvalue().splitlines()
    assert len(lines) <= 20
    assert lines[-1].split() == ["Blocked", "3", "InsufficientMemory"]


def test_names_stay_text(screen):
    output = "\n".join(screen([node("a"), called(workload("w"), "[red]x\x1b[2J")]))
    assert r"w ([red]x\x1b[2J)" in output


@pytest.mark.parametrize("args", [("pve1",), ("-f", "-", "--watch"), ("-f", "absent"), ("--interval", "nan")])
def test_bad_usage(trimtab, args):
    result = trimtab.run("status", *args, stdin="")
    assert (result.exit_code, result.stdout) == (2, "")


def test_a_watch_prints_each_change_once_and_outlasts_an_outage(capsys):
    readings = iter([[1], [1], Failure("down"), Failure("down"), [2], KeyboardInterrupt()])

    def read():
        if isinstance(reading := next(readings), BaseException):
            raise reading
        return reading

    status_watch.keep_showing(read, 0, "json", full=False)
    assert capsys.readouterr() == ('{"pools": [1]}\n{"pools": [2]}\n', "Warning: down; trying again\n")


def test_the_imbalance_that_plan_starts_from_is_shown_too(trimtab):
    pool = [*UNEVEN, workload("new", memory=16)]
    assert "imbalance 50%" in trimtab.run("plan", "-f", "-", stdin=pool).stdout
    shown = trimtab.run("status", "-f", "-", stdin=pool).stdout
    assert "75% (threshold 20%, method Steady); 50% after placements; " in shown


def test_a_context_beside_files_is_not_silently_dropped(trimtab):
    for command in (["status", "--interval", "5s"], ["why", "w"]):
        result = trimtab.run(*command, "-f", "-", "--context", "prod", stdin=UNEVEN)
        assert (result.exit_code, "--context is not used" in result.stderr) == (0, True)
