"""Following a move whose workload was deleted. `tests/lab` has the moves between real hosts."""

import json
from types import SimpleNamespace

import libvirt
import pytest

from tests.support.builders import resource, workload
from trimtab.drivers.libvirt import mover
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.libvirt.domains import State
from trimtab.drivers.libvirt.inventory import UUID_LABEL
from trimtab.drivers.libvirt.presence import Presence
from trimtab.drivers.platform import Move


def follow(monkeypatch, labels, marker, unreachable=(), on_target=None):
    """The state of a move whose domain at most the target shows, and the UUIDs that they were asked for."""
    asked = set()
    monkeypatch.setattr(
        mover, "read_presence", lambda host, uuid: asked.add(uuid) or (on_target if host == "b" else None)
    )
    monkeypatch.setattr(mover.LibvirtMover, "_finish", lambda *_: None)

    def ask(names, question):
        answers = {name: question(name, name) for name in names if name not in unreachable}
        return answers, {name: "no answer" for name in names if name in unreachable}

    config = LibvirtConfig.model_validate({"hosts": {name: {"uri": f"qemu+ssh://{name}/system"} for name in "abc"}})
    marker = json.dumps({"live": True, "persistent": True, "autostart": False} | marker)
    move = Move("m", "uid", resource(workload("w", "a", labels=labels)), "a", "b", marker)
    return mover.LibvirtMover(SimpleNamespace(ask=ask), config).follow(move), asked


@pytest.mark.parametrize(
    ("labels", "marker"),
    [({}, {"uuid": "moved"}), ({UUID_LABEL: "successor"}, {"uuid": "moved"}), ({UUID_LABEL: "moved"}, {})],
)
def test_the_marker_names_the_domain_and_else_the_label_does(monkeypatch, labels, marker):
    assert follow(monkeypatch, labels, marker)[1] == {"moved"}


@pytest.mark.parametrize("unreachable", ["", "a", "b", "c"])
def test_a_domain_is_gone_only_if_every_host_says_so(monkeypatch, unreachable):
    state, _ = follow(monkeypatch, {UUID_LABEL: "moved"}, {}, set(unreachable))
    assert (state.node, state.gone) == (None, not unreachable)


@pytest.mark.parametrize(
    ("live", "code", "down"),
    [
        (True, libvirt.VIR_DOMAIN_SHUTOFF, True),
        (True, libvirt.VIR_DOMAIN_RUNNING, False),
        (False, libvirt.VIR_DOMAIN_SHUTOFF, False),
    ],
)
def test_a_guest_that_ran_and_is_shut_off_on_its_target_has_failed(monkeypatch, live, code, down):
    copy = Presence(State(code, 0), persistent=True, autostart=False, job={})
    state, _ = follow(monkeypatch, {UUID_LABEL: "moved"}, {"live": live}, on_target=copy)
    assert (state.node, state.down, bool(state.failure)) == ("b", down, down)
