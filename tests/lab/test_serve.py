"""`trimtab serve` over real hosts: the lab's tour, a short soak run, and that its judge can fail."""

import pytest

from tests.lab.hosts import Lab
from tests.lab.judge import Judge
from tests.lab.site import serve_over
from tests.lab.soak import VICTIMS, Soak
from tests.lab.tour import BUSY, IDLE, busy_guests, start_guests, tour
from tests.support.harness import wait_for


@pytest.fixture
def lab():
    with Lab() as hosts:
        yield hosts


@pytest.mark.slow
def test_the_pool_is_found_evened_out_and_drained(lab):
    start_guests(lab)
    with serve_over(lab) as serve:
        tour(lab, serve.start(), print)
        reasons = {move["spec"]["reason"] for move in serve.items("Migration").values()}
    assert reasons - {"Overload"} == {"Imbalance", "Drain"}
    states = {name: list(copies.values()) for name, copies in lab.domains().items()}
    assert states == {name: ["running"] for name in BUSY + IDLE} | {"template": ["stopped"]}
    assert busy_guests(lab)[0] == 0


@pytest.mark.slow  # Other tests kill the operator, the driver and `serve` one at a time.
def test_a_short_soak(lab):
    with Soak(lab, 1, print, kill_seconds=(4, 8)) as run:
        run.perform(10)
    assert run.figures()["liveMigrations"] >= 10
    assert run.figures()["kills"].keys() == set(VICTIMS)


def test_the_judge_notices_each_kind_of_harm(lab):
    lost, stopped, rebooted = (lab["a"].start(name) for name in ("lost", "stopped", "rebooted"))
    lab["a"].start("twice")
    judge = Judge(lab, grace_seconds=0)
    assert judge.violations() == []
    for domain in (lost, stopped, rebooted):
        domain.destroy()
    lost.undefine()
    rebooted.create()
    lab["b"].define("twice")
    wait_for(lambda: len(judge.violations()) == 4)
    assert sorted(judge.violations()) == [
        "lost is lost",
        "rebooted was booted on a",
        "stopped is {'a': 'stopped'}",
        "twice is {'a': 'running', 'b': 'stopped'}",
    ]
