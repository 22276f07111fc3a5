"""The exec mover's guards against a second command for one workload. Whole moves are in `test_driver`."""

import time
from dataclasses import replace

import pytest

from tests.support.builders import workload
from tests.support.harness import wait_for
from trimtab.api.parsing import parse
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.exec.config import ExecConfig
from trimtab.drivers.exec.mover import ExecMover
from trimtab.drivers.exec.runs import Runs
from trimtab.drivers.platform import Move, NotNowError

CONFIG = ExecConfig.model_validate({"move": {"command": ["sleep", "60"], "timeoutSeconds": 600}})


def move_of(name, uid):
    return Move("move", uid, parse(ComputeWorkload, workload(name, "a")), "a", "b")


def mover_in(directory, namespace="pool", clock=time.time):
    return ExecMover(CONFIG, Runs(directory), namespace, bool, clock)


def claimed(mover, move):
    return replace(move, marker=mover.prepare(move, []))


def test_a_workload_waits_for_a_command_whose_migration_was_deleted(tmp_path):
    mover = mover_in(tmp_path)
    mover.start(first := claimed(mover, move_of("web", "1")))
    try:
        with pytest.raises(NotNowError, match="an earlier move command for web is still running"):
            mover_in(tmp_path).prepare(move_of("web", "2"), [])
        assert mover.prepare(move_of("db", "3"), [])
        assert mover_in(tmp_path, "another-pool").prepare(move_of("web", "4"), [])
    finally:
        mover.cancel(first)
        wait_for(lambda: not mover.follow(first).busy)
    assert mover.prepare(move_of("web", "2"), [])


def test_a_machine_whose_clock_is_ahead_waits_for_the_whole_time_limit(tmp_path):
    move, now = claimed(mover_in(tmp_path / "one"), move_of("web", "1")), time.time() + 3600
    other = mover_in(tmp_path / "two", clock=lambda: now)
    assert other.follow(move).busy
    now += 660
    assert other.follow(move).busy
    now += 20
    assert "was never reported" in other.follow(move).failure
