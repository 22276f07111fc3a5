"""`trimtab import proxmox --trace`, and the replay of what it saves."""

import csv
import gzip
import json
import os
from collections import defaultdict
from pathlib import Path

import pytest

from tests.drivers.proxmox.cluster import GIB, Guest
from tests.drivers.proxmox.fixtures import BOTH_VERSIONS
from tests.drivers.proxmox.rrd import DAY, STOPPED
from tests.support.builders import NOW
from trimtab.api.instants import parse_instant

HOUR = 3600


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, pve):
    pve.guests |= {100: Guest("a", 16, 8, 4, 1), 101: Guest("b", 4, 1, 2, 0.5, type="lxc")}
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def run(trimtab, server):
    return lambda *more: trimtab.run("import", "proxmox", *server.options, *more)


@pytest.fixture
def history(run):
    """By workload, and by the hours until now: cores and GiB."""

    def history(timeframe="week"):
        result = run("--history", timeframe, "--trace", "t.csv")
        assert result.exit_code == 0, result.stderr
        Path("pool.yaml").write_text(result.stdout)
        history.stderr, found = result.stderr, defaultdict(dict)
        _, *rows = csv.reader(line for line in Path("t.csv").read_text().splitlines() if line[0] != "#")
        for time, name, cpu, memory in rows:
            found[name][(NOW - parse_instant(time)) / HOUR] = float(cpu), int(memory) / GIB
        return found

    return history


@pytest.fixture
def simulate(trimtab):
    def simulate(*more):
        result = trimtab.run("simulate", "-f", "pool.yaml", "-t", "t.csv", "-o", "json", *more)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return simulate


def during(first, last, inside, outside):
    """From `first` hours ago until `last`."""
    return lambda time: inside if NOW - first * HOUR <= time < NOW - last * HOUR else outside


@pytest.mark.parametrize(
    ("version", "timeframe", "hours", "steps"),
    [
        ("8.4", "day", 0.5, 48),
        ("8.4", "week", 3, 56),
        ("8.4", "month", 12, 60),
        ("8.4", "year", 168, 52),
        ("9.1", "day", 1 / 60, 1440),
        ("9.1", "week", 0.5, 336),
        ("9.1", "month", 0.5, 1440),
        ("9.1", "year", 6, 1440),
    ],
)
def test_each_timeframe_in_cores_and_bytes(history, run, timeframe, hours, steps):
    found = history(timeframe)
    assert {name: set(rows.values()) for name, rows in found.items()} == {"vm-100": {(1, 8)}, "ct-101": {(0.5, 1)}}
    first, second, *_ = found["vm-100"]
    assert (first - second, len(found["vm-100"])) == (pytest.approx(hours), steps)
    assert "Warning" not in history.stderr
    assert Path("pool.yaml").read_text() == run().stdout


@pytest.mark.parametrize(("version", "memory"), [("8.4", 2), ("9.1", 8)])
def test_memory_is_what_the_host_gives_where_that_is_recorded(history, pve, memory):
    pve.records.reported_share = 0.25
    assert history()["vm-100"][3] == (1, memory)


@BOTH_VERSIONS
def test_stopped_new_and_unrecorded_guests(history, pve):
    pve.guests |= {102: Guest("a"), 103: Guest("c"), 104: Guest("a", row={"template": 1}), 105: Guest("a")}
    pve.hosts["c"].status = "offline"
    pve.records.usage = {
        100: during(24, 12, STOPPED, (2, 4)),
        102: during(24, 0, (1, 2), None),
        103: during(24, 12, None, (1, 3)),
        105: lambda _: None,
    }
    found = history()
    assert [found["vm-100"][hours] for hours in (27, 24, 15, 12)] == [(2, 4), (0, 0), (0, 0), (2, 4)]
    assert [found["vm-102"][hours] for hours in (168, 27, 24)] == [(0, 0), (0, 0), (1, 2)]
    assert set(found["vm-103"].values()) == {(1, 3)}
    assert "vm-104" not in found
    assert "The history of vm-103 has gaps" in history.stderr
    assert "Nothing is recorded of vm-105" in history.stderr


def test_a_young_cluster_whose_newest_row_is_empty(history, pve):
    pve.records.usage = dict.fromkeys(pve.guests, during(48, 0.5, (1, 1), None))
    hours = list(history()["vm-100"])
    assert (hours[0], hours[-1], "Warning" in history.stderr) == (48, 1, False)


def test_the_rows_from_before_an_upgrade_are_longer(history, pve):
    pve.records.upgraded, pve.records.usage = NOW - 2 * DAY - HOUR, {100: during(72, 69, (4, 8), (1, 8))}
    found = history()["vm-100"]
    assert len(found) == 336
    assert [hours for hours, used in found.items() if used != (1, 8)] == [72, 71.5, 71, 70.5, 70, 69.5]
    assert "Before version 9, the memory of vm-100" in history.stderr


def test_time_passes_during_the_reading(history, server, pve):
    pve.guests |= {vmid: Guest("a", 16, 8, 4, 1) for vmid in range(102, 108)}

    def intercept(_, path):
        pve.records.now = NOW + 60 * ("/107/" in path)

    server.intercept = intercept
    assert set(history("day")["vm-107"].values()) == {(1, 8)}


@pytest.mark.parametrize("answer", [500, 403, 0, b'{"data": [1]}', b'{"data": null}', b'{"data": []}', b"<html>"])
def test_a_guest_that_cannot_be_read_does_not_lose_the_others(history, server, pve, answer):
    pve.records.usage = dict.fromkeys(pve.guests, lambda _: (2, 2))
    server.intercept = lambda _, path: answer if path.endswith("100/rrddata") else None
    found = history()
    assert {name: set(rows.values()) for name, rows in found.items()} == {"vm-100": {(1, 8)}, "ct-101": {(2, 2)}}
    assert "Warning: Cannot read the history of vm-100 (" in history.stderr


def test_the_replay_repeats_the_warnings_of_the_import(history, simulate, server, pve):
    def intercept(_, path):
        if path.endswith("101/rrddata"):
            del pve.guests[101]

    server.intercept = intercept
    history()
    [warning] = simulate("--step", "1d")["warnings"]
    assert warning.startswith("t.csv: Cannot read the history of ct-101 (")
    assert "No such file" in warning


@pytest.mark.parametrize("fault", ["refused", "lost", "empty", "disk full", "interrupted"])
def test_a_failed_run_leaves_the_old_file(run, server, pve, folder, monkeypatch, fault):
    def intercept(_, path):
        if path.endswith("rrddata") and fault == "lost":
            server.down |= {"a", "b"}
        return 500 if path.endswith("rrddata") and fault == "refused" else None

    def fsync(_):
        raise KeyboardInterrupt if fault == "interrupted" else OSError(28, "No space left on device")

    pve.guests |= {vmid: Guest("a") for vmid in range(102, 110)}
    if fault == "empty":
        pve.records.usage = dict.fromkeys(pve.guests, lambda _: None)
    if fault in ("disk full", "interrupted"):
        monkeypatch.setattr(os, "fsync", fsync)
    server.intercept = intercept
    Path("t.csv").write_text("old")
    result = run("--trace", "t.csv")
    assert (result.exit_code in (1, 2, 130), result.stdout, "Traceback" in result.stderr) == (True, "", False)
    assert {"refused": "500", "lost": "no reply", "empty": "no history", "disk full": "No space"}.get(fault, "") in (
        result.stderr
    )
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"t.csv": "old"}


def test_a_packed_trace_replaces_the_file_behind_a_link(run, folder):
    Path("old").touch(0o600)
    Path("t.csv.gz").symlink_to("old")
    assert run("--trace", "t.csv.gz").exit_code == 0
    assert gzip.decompress(Path("old").read_bytes()).startswith(b"time,workload,")
    assert Path("old").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--history week", "--history needs --trace"),
        ("--history hour --trace t", "is not one of"),
        ("--trace -", "give the name of a file"),
        ("--trace .", "give the name of a file"),
        ("--trace absent/t", "there is no folder"),
        ("--trace ../token", "would be overwritten"),
    ],
)
def test_mistakes_are_refused_before_any_request(run, server, args, message):
    result = run(*args.split())
    assert (result.exit_code, message in result.stderr, server.requests) == (2, True, [])


def test_a_saved_listing_has_no_history(trimtab):
    assert "--trace needs --address" in trimtab.run("import", "proxmox", "-f", "x", "--trace", "t").stderr


@pytest.mark.parametrize("version", ["8.4"])
def test_a_day_is_replayed_from_the_two_files(history, simulate, pve):
    pve.guests |= {vmid: Guest("a", 8, 4, 8, 1) for vmid in (102, 103)}
    pve.guests[103].status = "stopped"
    pve.records.usage = {102: during(8, 2, (7, 4), (1, 4)), 103: during(8, 2, (7, 4), STOPPED)}
    history("day")
    result = simulate()
    nothing, current = result["policies"]
    assert (result["warnings"], nothing["overloadedNodeMinutes"]) == ([], 360)
    assert 0 < current["overloadedNodeMinutes"] < 60
    assert any(each.endswith("means stopped: vm-103 (guest103).") for each in result["assumptions"])
    at_size = simulate("--memory", "size", "--overload-percent", 45)["policies"][0]
    assert at_size["overloadedNodeMinutes"] == 360  # 32 GiB of 64 only while vm-103 runs
