"""Which fields a driver changes, and the names that it makes."""

import pytest

from trimtab.api.base import is_name, label_problems
from trimtab.api.node import ComputeNode
from trimtab.api.rule import PlacementRule
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.naming import distinct_name, label_text, object_name
from trimtab.drivers.ownership import SET_ANNOTATION, first_manifest, imported_manifest, patch_for
from trimtab.drivers.platform import Found

SIZE = {"cpu": 2, "memory": "4Gi"}


def vm(labels=None, unsure=(), **spec):
    return Found(ComputeWorkload, "vm", {"resources": SIZE} | spec, labels or {}, unsure=frozenset(unsure))


def merged(tree, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    tree = tree if isinstance(tree, dict) else {}
    return {k: v for k, v in (tree | {k: merged(tree.get(k), v) for k, v in patch.items()}).items() if v is not None}


def after(first, *steps):
    """Each step is a reading, or a person's patch. The same reading again must change nothing."""
    stored = first_manifest(first, "d") if isinstance(first, Found) else first
    for step in steps:
        stored = merged(stored, patch_for(step, stored, "d") if isinstance(step, Found) else step)
        assert not isinstance(step, Found) or patch_for(step, stored, "d") == {}
    return stored


def test_what_the_driver_set_follows_the_platform():
    stored = after(vm({"old": ""}, lockedBy="backup", mobility="Never"), vm({"new": ""}, mobility="DiskCopy"))
    assert stored["spec"] == {"resources": SIZE, "mobility": "DiskCopy"}
    assert stored["metadata"]["labels"] == {"new": "", "trimtab.dev/driver": "d"}


def test_a_persons_value_stays_even_after_the_driver_agreed_with_it():
    steps = vm(mobility="DiskCopy"), {"spec": {"mobility": "Never"}}, vm(mobility="Never"), vm(mobility="Live"), vm()
    assert after(*steps)["spec"]["mobility"] == "Never"
    assert after(*steps, {"spec": {"mobility": None}}, vm(mobility="Restart"))["spec"]["mobility"] == "Restart"


def test_a_persons_priority_stays_even_if_it_is_zero():
    assert after(vm(priority=100), {"spec": {"priority": 0}}, vm(priority=100))["spec"]["priority"] == 0
    assert "priority" not in after(imported_manifest(vm(priority=100)), vm())["spec"]


def test_edited_facts_are_restored_from_the_platform():
    edit = {"spec": {"nodeName": "b", "resources": {"cpu": 64}}}
    assert after(vm(nodeName="a"), edit, vm(nodeName="a"))["spec"] == {"resources": SIZE, "nodeName": "a"}


def test_the_api_servers_defaults_are_nobodys():
    assert after(vm(), {"spec": {"rebalance": True}}, vm(rebalance=False))["spec"]["rebalance"] is False
    host = Found(ComputeNode, "a", {"capacity": SIZE})
    reserving = Found(ComputeNode, "a", {"capacity": SIZE, "reserved": {"memoryPercent": 5}})
    stored = after(host, {"spec": {"reserved": {"memoryPercent": 0}}}, reserving)
    assert stored["spec"]["reserved"] == {"memoryPercent": 5}


def test_an_adopted_lock_ends_with_the_platforms():
    assert "lockedBy" not in after(vm(lockedBy="backup").manifest(), vm(lockedBy="backup"), vm())["spec"]


IMPORTED = vm(
    {"tag.proxmox.trimtab.dev/old": "true"}, lockedBy="backup", mobility="Never", mobilityNote="Not inspected."
)


@pytest.mark.parametrize("between", [(), (IMPORTED,), (vm(unsure=["mobility", "mobilityNote"]),)])
def test_what_an_import_wrote_follows_the_platform(between):
    stored = after(imported_manifest(IMPORTED), *between, vm())
    assert (stored["spec"], stored["metadata"]["labels"]) == ({"resources": SIZE}, {"trimtab.dev/driver": "d"})


def test_a_persons_changes_to_an_import_stay():
    edit = {"spec": {"mobility": "Restart"}, "metadata": {"labels": {"team": "db"}}}
    stored = after(imported_manifest(IMPORTED), edit, vm())
    assert (stored["spec"]["mobility"], stored["metadata"]["labels"]["team"]) == ("Restart", "db")
    # Later, even the value that was once imported is theirs.
    assert after(stored, {"spec": {"mobility": "Never"}}, vm())["spec"]["mobility"] == "Never"


def test_an_ordinary_guest_is_imported_without_a_note():
    assert imported_manifest(vm(nodeName="a", state="Running"))["metadata"] == {"name": "vm"}


def test_an_unsure_field_keeps_its_value_and_its_owner():
    steps = vm(mobility="DiskCopy"), vm(unsure=["mobility"], mobility="Never")
    assert after(*steps)["spec"]["mobility"] == "DiskCopy"
    assert "mobility" not in after(*steps, vm())["spec"]


def test_an_emptied_mapping_goes():
    spec = {"workloads": {"names": ("x", "y")}}
    on_nodes = Found(PlacementRule, "r", spec | {"type": "OnNodes", "nodes": {"names": ["a"]}})
    stored = after(on_nodes, Found(PlacementRule, "r", spec | {"type": "Apart"}))
    assert stored["spec"] == {"type": "Apart", "workloads": {"names": ["x", "y"]}}


@pytest.mark.parametrize("note", ["", "{", "[1]", '{"metadata": {"name": "vm"}, "spec": 3}'])
def test_a_damaged_note_loses_nothing(note):
    edit = {"metadata": {"annotations": {SET_ANNOTATION: note}}, "spec": {"mobility": "Never"}}
    stored = after(vm(), edit, vm(nodeName="a"))
    assert stored["metadata"]["name"] == "vm"
    assert stored["spec"] == {"resources": SIZE, "mobility": "Never", "nodeName": "a"}


@pytest.mark.parametrize("text", ["PVE_1.Example.", "", "-", "a..b", "ü ber", "x" * 300, "a." * 200])
def test_any_text_gives_a_name_and_a_label(text):
    assert is_name(object_name(text))
    assert is_name(distinct_name(text))
    assert distinct_name(text) != distinct_name(f"{text} ")
    assert label_problems("", {"key": label_text(text)}) == []
