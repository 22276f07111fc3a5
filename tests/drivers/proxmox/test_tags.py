"""Tags as labels, and ProxLB's tags as rules."""

import json

import pytest

from tests.drivers.proxmox.cluster import Guest
from tests.drivers.proxmox.test_import import HOST, VM, Imported
from tests.support.builders import routes

HOSTS = [HOST | {"node": name, "cpu": 0.1, "mem": 1 << 30} for name in ("PVE-1", "pve2", "pve3")]
DOWN = {"type": "node", "node": "down", "status": "offline"}


@pytest.fixture
def tagged(trimtab):
    """A saved listing with vm-100, vm-101 and so on, each from its tags or from fields of its row."""

    def tagged(*guests, options=()):
        rows = [
            VM | {"vmid": vmid} | (guest if isinstance(guest, dict) else {"tags": guest})
            for vmid, guest in enumerate(guests, 100)
        ]
        return Imported(trimtab.run("import", "proxmox", "-f", "-", *options, stdin=json.dumps([*HOSTS, DOWN, *rows])))

    return tagged


def rules(pool):
    specs = [pool.spec(name, "PlacementRule") for name in pool.names("PlacementRule")]
    assert {spec["enforcement"] for spec in specs} <= {"Required"}
    return sorted(
        (spec["type"], *(int(name[3:]) for name in spec["workloads"]["names"]), *spec.get("nodes", {}).get("names", ()))
        for spec in specs
    )


@pytest.mark.parametrize(
    ("guests", "expected", "warning"),
    [
        pytest.param(["x;plb_affinity", "plb_affinity", "plb_affinityx"], [("Together", 100, 101)], None, id="prefix"),
        pytest.param(["PLB_affinity_a", "PLB_affinity_a"], [], "PLB_affinity_a", id="case"),
        pytest.param(["plb_antiaffinity_a"] * 2, [], "plb_antiaffinity_a on vm-100", id="misspelt"),
        pytest.param(
            ["plb_affinity_b;plb_affinity_a", "plb_affinity_a", "plb_affinity_b"],
            [("Together", 100, 101)],
            "plb_affinity_b on vm-100",
            id="the last affinity",
        ),
        pytest.param(
            ["plb_anti_affinity_a;plb_anti_affinity_b", "plb_anti_affinity_a", "plb_anti_affinity_b"],
            [("Apart", 100, 101), ("Apart", 100, 102)],
            None,
            id="every anti-affinity",
        ),
        pytest.param(
            ["plb_affinity_a+b", "plb_affinity_a-b"] * 2,
            [("Together", 100, 102), ("Together", 101, 103)],
            None,
            id="alike once cleaned",
        ),
        pytest.param(
            ["plb_anti_affinity", {"tags": "plb_anti_affinity;plb_pin_pve2", "status": "stopped"}],
            [("OnNodes", 101, "pve2")],
            None,
            id="stopped",
        ),
        pytest.param(["plb_affinity", {"tags": "plb_affinity", "template": 1}], [], None, id="template"),
        pytest.param(
            ["plb_pin_pve-1;plb_pin_PVE2", "plb_pin_pve2;plb_pin_pve-1", "plb_pin_pve3"],
            [("OnNodes", 100, 101, "pve-1", "pve2"), ("OnNodes", 102, "pve3")],
            None,
            id="pins",
        ),
        pytest.param(["plb_pin_pve9;plb_pin_pve2"], [("OnNodes", 100, "pve2")], "plb_pin_pve9", id="one unknown pin"),
        pytest.param(["plb_pinpve2"], [], "plb_pinpve2 on vm-100", id="only an unknown pin"),
        pytest.param(["plb_pin_down"], [], "plb_pin_down on vm-100", id="an offline pin"),
    ],
)
def test_tags_mean_what_they_do_to_proxlb(tagged, guests, expected, warning):
    pool = tagged(*guests)
    assert rules(pool) == expected
    assert warning in pool.warnings if warning else "no effect" not in pool.warnings


def test_the_rules_are_repaired(trimtab, tagged):
    pool = tagged("plb_pin_pve3", "plb_anti_affinity_db;plb_ignore", "plb_anti_affinity_db;plb_pin_pve-1;plb_pin_pve2")
    moves = trimtab.plan(pool.text)["pools"][0]["migrations"]
    assert {move["workload"]: move["target"] for move in moves} == {"vm-100": "pve3", "vm-102": "pve2"}


def test_an_ignored_guest_stays_even_in_a_drain(tagged):
    plan = tagged("plb_ignore_dev", "other").drain("pve-1")
    assert [route[0] for route in routes(plan)] == ["vm-101"]
    assert "plb_ignore_dev" in plan.blocked[0].message


def test_the_flag_turns_them_off(trimtab, tagged, pve, server):
    tags, off = "plb_ignore;plb_pin_b;plb_pin_pve2", "--no-proxlb-tags"
    pve.guests[100] = Guest("a", row={"tags": tags})
    live = [Imported(trimtab.run("import", "proxmox", *server.options, *options)) for options in ([], [off])]
    for with_tags, without in (live, (tagged(tags), tagged(tags, options=[off]))):
        assert (len(rules(with_tags)), with_tags.spec("vm-100").get("mobility")) == (1, "Never")
        assert (rules(without), without.spec("vm-100").get("mobility"), "plb_" in without.warnings) == ([], None, False)


def test_a_failover_would_ignore_them(trimtab, tagged, pve, server):
    pve.guests[100] = Guest("a", hastate="started", row={"tags": "plb_pin_a"})
    live = Imported(trimtab.run("import", "proxmox", *server.options))
    assert "--resources vm:100 --nodes a --strict 1`" in live.warnings
    saved = tagged({"tags": "plb_pin_pve2", "hastate": "started"})
    assert ("failover of vm-100" in saved.warnings, "ha-manager" in saved.warnings) == (True, False)


def test_no_tag_is_lost_in_silence(tagged):
    warnings = tagged("c++;_", "c;fine").warnings
    assert ("c and c++ share the label" in warnings, "_ makes no label" in warnings) == (True, True)
    assert "label" not in tagged("c++;fine", "fine").warnings
