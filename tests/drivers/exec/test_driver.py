"""The exec driver with real commands. Their platform is a directory, in which the file `where` names the node."""

import json
import os
import signal
import time

import pytest

from tests.support.builders import migration, node, workload
from tests.support.harness import wait_for
from trimtab.api.driver import PLATFORM_NAME_ANNOTATION
from trimtab.drivers.exec.config import ExecConfig
from trimtab.drivers.exec.mover import ExecMover
from trimtab.drivers.exec.runs import Runs
from trimtab.drivers.exec.supervisor import run_for
from trimtab.drivers.executor import Executor
from trimtab.drivers.platform import PlatformError

ARRIVE = 'echo "$2" > where'
# It also ends once the test's directory has gone, or after a minute.
WAIT = "for i in $(seq 3000); do [ -e go -o ! -e where ] && break; [ -e abort ] && exit 1; sleep 0.02; done"


class Site:
    def __init__(self, pool, directory):
        self.pool, self.directory, self.ahead = pool, directory, 0
        (directory / "where").write_text("a")

    def admit(self, name="web"):
        web = workload("web", "a")
        web["metadata"]["annotations"] = {PLATFORM_NAME_ANNOTATION: name}
        self.pool.apply(node("a"), node("b"), node("c"), web, migration("move", "web", "a", "b"))
        self.pool.patch("Migration", "move", status={"phase": "Admitted"})

    def cancel(self):
        request = {"type": "CancelRequested", "status": "True", "reason": "Cancelled", "message": ""}
        request["lastTransitionTime"] = "2026-01-01T00:00:00Z"
        self.pool.patch("Migration", "move", spec={"cancel": True})
        self.pool.patch("Migration", "move", status={"conditions": [request]})

    def config(self, move, locate="cat where", cancel=None, seconds=600, **more):
        def command(name, script):
            (path := self.directory / name).write_text(f'#!/bin/sh\ncd "{self.directory}"; shift\n{script}\n')
            path.chmod(0o700)
            return {"command": [str(path), "--", "{workload}", "{target}"]}

        move = command("move", f'echo $$ $PPID > pids; printf "%s\\n" "$1" >> started\n{move}')
        others = {name: command(name, script) for name, script in (("locate", locate), ("cancel", cancel)) if script}
        return {"move": move | {"timeoutSeconds": seconds}} | others | more

    def driver(self, config, machine="one"):
        def clock():
            return time.time() + self.ahead

        config = ExecConfig.model_validate(config)
        mover = ExecMover(config, Runs(self.directory / machine), self.pool.name, self.pool.node, clock)
        return Executor(self.pool.api, self.pool.name, "exec", mover, config.handles, clock=clock)

    @property
    def status(self):
        return self.pool.get("Migration", "move").status

    @property
    def started(self):
        return path.read_text().splitlines() if (path := self.directory / "started").exists() else []

    def begin(self, driver):
        driver.step()
        wait_for(lambda: self.started)

    def ended(self):
        wait_for(lambda: list(self.directory.glob("*/run-*/outcome.json")))

    def finish(self, driver):
        wait_for(lambda: driver.step() is None or self.status.phase not in ("Admitted", "Running"))
        return self.status.phase, self.status.message

    def outwait(self, driver):
        """The move must last until the driver's timeout."""
        driver.step()
        assert self.status.phase == "Running"
        self.ahead += 121
        return self.finish(driver)


@pytest.fixture
def site(pool, tmp_path):
    yield Site(pool, tmp_path)
    (tmp_path / "go").touch()


def test_the_command_outlives_a_killed_driver_and_an_odd_name_stays_data(site, pool, tmp_path):
    name = """-rf "my" 'vm' {target} $(touch oops); *"""
    site.admit(name)
    (tmp_path / "config.yaml").write_text(json.dumps(site.config(f"{WAIT}; {ARRIVE}", locate=None)))
    options = f"--config={tmp_path / 'config.yaml'}", f"--state-directory={tmp_path / 'one'}", "--poll=0.05"
    first = pool.start_driver("exec", *options)
    wait_for(lambda: site.started)
    first.kill()
    first.wait()
    (tmp_path / "go").touch()
    pool.start_driver("exec", *options)
    wait_for(lambda: site.status.phase == "Succeeded")
    assert site.started == [name]


@pytest.mark.parametrize(
    ("move", "locate", "phase", "words"),
    [
        (f"{ARRIVE}; exit 3", "cat where", "Succeeded", "was seen on b"),
        ("echo c > where", "cat where", "Expired", "is on c"),
        ("echo no route >&2; exit 3", "cat where", "Failed", "The move command exited with 3: no route"),
        (r"seq 200000; printf '\033[2J tls://me:pw@b/'; exit 1", None, "Failed", "200000 [2J tls://***@b/"),
    ],
)
def test_how_a_move_ends(site, move, locate, phase, words):
    site.admit()
    ended, message = site.finish(site.driver(site.config(move, locate)))
    assert (ended, words in message, len(message) < 700) == (phase, True, True), message


def test_exit_0_is_no_success_while_the_workload_is_seen_on_its_source(site):
    site.admit()
    site.begin(driver := site.driver(site.config("true")))
    site.ended()
    phase, message = site.outwait(driver)
    assert (phase, "exited with 0" in message) == ("Failed", True)


def test_hosts_are_mapped_both_ways(site):
    site.admit()
    assert site.finish(site.driver(site.config(ARRIVE, hosts={"b": "Host B"})))[0] == "Succeeded"
    assert (site.directory / "where").read_text() == "Host B\n"


def test_a_name_that_would_be_an_option_runs_nothing(site):
    site.admit("--all")
    config = site.config(ARRIVE)
    config["move"]["command"].remove("--")
    phase, message = site.finish(site.driver(config))
    assert (phase, "would be taken for an option" in message, site.started) == ("Failed", True, [])


@pytest.mark.parametrize("machine", ["one", "two"])
def test_another_copy_leaves_a_running_move_alone(site, machine):
    site.admit()
    config = site.config(f"{WAIT}; {ARRIVE}")
    site.begin(site.driver(config))
    other = site.driver(config, machine)
    for site.ahead in (0, 250, 500):
        other.step()
    assert site.status.phase == "Running"
    (site.directory / "go").touch()
    assert (site.finish(other)[0], site.started) == ("Succeeded", ["web"])


def test_another_machine_gives_up_once_the_command_must_have_ended(site):
    site.admit()
    site.begin(site.driver(config := site.config("exit 1")))
    (other := site.driver(config, "two")).step()
    site.ahead = 700
    phase, message = site.finish(other)
    assert (phase, "was never reported" in message) == ("Failed", True)


def test_the_cancel_command(site):
    site.admit()
    site.begin(driver := site.driver(site.config(WAIT, cancel="touch abort")))
    site.cancel()
    assert site.finish(driver)[0] == "Cancelled"


def test_a_stopped_command_without_locate_keeps_its_reservation(site):
    site.admit()
    site.begin(driver := site.driver(site.config(WAIT, locate=None)))
    site.cancel()
    [warning] = wait_for(driver.step)
    assert "until it is clear where web is. The move command was cancelled" in warning.message
    assert site.status.phase == "Running"


def test_the_timeout_applies_without_a_driver(site):
    site.admit()
    (driver := site.driver(site.config(WAIT, cancel="touch asked", seconds=1))).step()
    site.ended()
    phase, message = site.outwait(driver)
    assert (phase, "ran past move.timeoutSeconds" in message) == ("Failed", True)
    assert (site.directory / "asked").exists()


def test_a_command_that_loses_its_supervisor_still_counts_as_running(site):
    site.admit()
    site.begin(driver := site.driver(site.config(WAIT)))
    os.kill(int((site.directory / "pids").read_text().split()[1]), signal.SIGKILL)
    for site.ahead in (0, 250, 500):
        driver.step()
    assert site.status.phase == "Running"
    (site.directory / "go").touch()

    def failed():
        site.ahead += 121
        driver.step()
        return site.status.phase == "Failed"

    wait_for(failed)
    assert "was interrupted" in site.status.message


def test_nothing_starts_while_locate_is_of_no_use(site):
    site.admit()
    for script, words in [("exit 2", "exited with 2"), ("echo error", "must print one node"), (WAIT, "took over 1 s")]:
        config = site.config(ARRIVE, script)
        config["locate"]["timeoutSeconds"] = 1 if script == WAIT else 30
        with pytest.raises(PlatformError, match=words):
            site.driver(config).step()
    [warning] = site.driver(site.config(ARRIVE, "true")).step()
    assert "does not find web" in warning.message
    assert (site.status.phase, site.started) == ("Admitted", [])


def test_a_daemon_that_keeps_the_output_open_delays_nothing():
    outcome = run_for(["sh", "-c", "sleep 60 & echo $!"], 30)
    os.kill(int(outcome.stdout), signal.SIGKILL)
    assert (outcome.code, outcome.stopped) == (0, "")


def test_a_missing_program_is_named_at_the_start(tmp_path):
    config = ExecConfig.model_validate({"move": {"command": [str(tmp_path / "absent")]}})
    with pytest.raises(PlatformError, match=r"move\.command: there is no program"):
        ExecMover(config, Runs(tmp_path), "pool", bool)
