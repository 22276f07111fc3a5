"""The folder of manifests and the backups, against a real API server and with time handed in."""

import logging
import os
import time

import pytest
import yaml

from tests.serve.harness import Serve, contents
from tests.support.builders import flatten, node, policy, workload
from tests.support.harness import wait_for
from trimtab.api.kinds import ALL_KINDS
from trimtab.cluster.client import path_of
from trimtab.cluster.errors import ApiError
from trimtab.cluster.pause_lock import PauseLock
from trimtab.drivers.ownership import first_manifest, imported_manifest, patch_for
from trimtab.drivers.platform import Found
from trimtab.manifests.gitops import ownership_warning
from trimtab.serve.applier import Applier
from trimtab.serve.backups import Backups
from trimtab.serve.config import BackupSettings

NODES = path_of(ALL_KINDS["ComputeNode"], "default")
HOST = Found(ALL_KINDS["ComputeNode"], "a", node("a")["spec"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("chores"), manifests=None, operator={"args": ["-n", "none"]}) as serve:
        yield serve.start()


@pytest.fixture
def api(running):
    yield running.api
    for model in ALL_KINDS.values():
        for namespace in ("default", "lab"):
            running.api.request("DELETE", path_of(model, namespace))


class Folder:
    def __init__(self, path, api, caplog):
        self.path, self._api, self._caplog, self._now = path, api, caplog, 0
        path.mkdir()
        self.restart()

    def restart(self):
        self._applier = Applier(self.path)

    def write(self, name, *manifests):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(yaml.safe_dump_all(flatten(manifests)))

    def wait(self, seconds=8):
        """Return the nodes that there are then."""
        for _ in range(seconds):
            self._now += 1
            self._applier.step(self._api, self._now)
        return {body["metadata"]["name"]: body for body in self._api.request("GET", NODES)["items"]}

    def errors(self):
        return [record.getMessage() for record in self._caplog.records if record.levelno >= logging.ERROR]


@pytest.fixture
def folder(tmp_path, api, caplog):
    return Folder(tmp_path / "manifests", api, caplog)


def test_it_applies_changes_and_prunes_only_its_own(folder, api):
    api.request("POST", NODES, node("by-hand"))
    folder.write("nodes.yaml", node("a"), node("b"))
    folder.write("lab/policy.YML", policy() | {"metadata": {"name": "default", "namespace": "lab"}})
    folder.write(".git/stale.yaml", node("hidden"))
    assert folder.wait().keys() == {"a", "b", "by-hand"}
    assert api.count(ALL_KINDS["SchedulingPolicy"], "lab") == 1

    folder.write("nodes.yaml", node("a", cpu=32))
    folder.restart()
    nodes = folder.wait()
    assert (nodes.keys(), nodes["a"]["spec"]["capacity"]["cpu"]) == ({"a", "by-hand"}, 32)
    assert folder.errors() == []


def test_a_swapped_link_is_followed(folder, tmp_path):
    folder.write("nodes.yaml", node("a"))
    folder.wait()
    stat = (folder.path / "nodes.yaml").stat()
    folder.path.rename(tmp_path / "v1")
    (tmp_path / "v2").mkdir()
    folder.path.symlink_to("v2")
    folder.write("nodes.yaml", node("b"))
    os.utime(folder.path / "nodes.yaml", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert folder.wait().keys() == {"b"}


def test_an_object_that_moves_between_files_is_never_deleted(folder):
    folder.write("keep.yaml", node("b"))
    folder.write("old.yaml", node("a"))
    uid = folder.wait()["a"]["metadata"]["uid"]
    (folder.path / "old.yaml").unlink()
    folder.wait(3)
    folder.write("new.yaml", node("a"))
    assert folder.wait()["a"]["metadata"]["uid"] == uid


def text(content):
    return lambda path: path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        pytest.param(text("kind: ComputeNode\nspec: {a"), "a.yaml:", id="half written"),
        pytest.param(text(""), "a.yaml: is empty", id="empty"),
        pytest.param(text(node("a") | {"kind": "ComputeNod"}), "a.yaml:1: kind: 'ComputeNod'", id="a misspelt kind"),
        pytest.param(text(node("A")), "a.yaml:1: ComputeNode: metadata.name", id="a wrong name"),
        pytest.param(text(node("c", drian=True)), "ComputeNode default/c: .spec.drian: field not", id="a wrong field"),
        pytest.param(text(node("c", availability="Up")), "spec.availability: Unsupported value", id="a wrong value"),
        pytest.param(text(node("b")), "ComputeNode default/b: is also in", id="twice"),
        pytest.param(lambda path: (path.unlink(), path.symlink_to("gone")), "a.yaml: No such", id="a broken link"),
    ],
)
def test_a_bad_file_is_reported_once_prunes_nothing_and_stops_no_other(folder, spoil, message):
    folder.write("a.yaml", node("a"))
    folder.wait()
    spoil(folder.path / "a.yaml")
    folder.write("b.yaml", node("b"), node("z"))
    assert folder.wait(40).keys() == {"a", "b", "z"}
    error, note = folder.errors()
    assert message in error
    assert note.startswith("Nothing is pruned")
    (folder.path / "a.yaml").unlink()
    assert folder.wait().keys() == {"b", "z"}


def test_an_absent_or_empty_folder_prunes_nothing(folder):
    folder.write("a.yaml", node("a"))
    folder.wait()
    (folder.path / "a.yaml").unlink()
    assert folder.wait(30).keys() == {"a"}
    folder.path.rmdir()
    assert folder.wait(30).keys() == {"a"}
    assert ["contains no manifest" in folder.errors()[0], "No such file" in folder.errors()[1]] == [True, True]
    folder.path.mkdir()
    (folder.path / "a.yaml").write_text("# nothing\n")
    assert folder.wait() == {}


def test_it_leaves_the_fields_of_others(folder, api):
    folder.write("nodes.yaml", node("a"), node("b", availability="Online"))
    assert "The manifests folder owns" in ownership_warning(folder.wait()["b"], "availability")
    for name in "ab":
        api.merge(f"{NODES}/{name}", {"spec": {"availability": "Maintenance"}})
    folder.write("nodes.yaml", node("a", cpu=32), node("b", availability="Online"))
    assert [body["spec"]["availability"] for body in folder.wait().values()] == ["Maintenance", "Maintenance"]


def test_it_adds_to_a_drivers_object_and_takes_back_only_that(folder, api):
    folder.write("label.yaml", {**node("a", labels={"rack": "1"}), "spec": {}})
    folder.write("other.yaml", node("b"))
    assert folder.wait().keys() == {"b"}
    api.apply(f"{NODES}/a", first_manifest(HOST, "libvirt"), "trimtab-driver-libvirt")
    assert folder.wait(12)["a"]["metadata"]["labels"]["rack"] == "1"
    (folder.path / "label.yaml").unlink()
    assert "rack" not in folder.wait()["a"]["metadata"]["labels"]


def test_it_adds_to_an_object_that_its_driver_has_made_again(folder, api):
    folder.write("label.yaml", {**node("a", labels={"rack": "1"}), "spec": {}})
    for _ in range(2):
        api.apply(f"{NODES}/a", first_manifest(HOST, "libvirt"), "trimtab-driver-libvirt")
        assert folder.wait(70)["a"]["metadata"]["labels"]["rack"] == "1"
        api.request("DELETE", f"{NODES}/a")
        assert folder.wait(70) == {}
    assert folder.errors() == []


@pytest.mark.parametrize("manager", ["trimtab-driver-libvirt", "trimtab-restore"])
def test_an_imported_object_outlasts_its_file_once_a_driver_keeps_it(folder, api, manager):
    """A restore from a backup without managedFields leaves no trace of the driver in them."""
    imported = imported_manifest(HOST)
    imported["metadata"]["labels"] = {"rack": "1"}
    folder.write("imported.yaml", imported)
    before = api.merge(f"{NODES}/a", patch_for(HOST, folder.wait()["a"], "libvirt"), manager)
    (folder.path / "imported.yaml").write_text("# The driver has taken over.")
    after = folder.wait()["a"]
    assert (after["spec"], "rack" in after["metadata"]["labels"], folder.errors()) == (before["spec"], False, [])


def test_a_manifest_that_kubectl_saved(folder, api):
    saved = api.request("POST", NODES, node("a"))
    api.request("DELETE", f"{NODES}/a")
    folder.write("a.yaml", {"apiVersion": "v1", "kind": "List", "items": [saved]})
    assert (folder.wait().keys(), folder.errors()) == ({"a"}, [])


# Backups

HOUR = 3600


def back_up(api, directory, now, uid="aaaaaaaa", uptime=HOUR):
    """As a `serve` would that has just been started. Return the names of the backups that there are then."""
    Backups(directory, BackupSettings(interval_seconds=HOUR, keep=2), uid, now - uptime).step(api, now)
    return sorted(path.name for path in directory.glob("trimtab-*"))


def test_backups_rotate_by_the_clock_and_not_by_starts(api, tmp_path):
    now = time.time()
    assert back_up(api, tmp_path, now) == []
    api.request("POST", NODES, node("a"))
    assert back_up(api, tmp_path, now, uptime=5) == []
    [first] = back_up(api, tmp_path, now)
    assert back_up(api, tmp_path, now + 600) == [first]
    [_, second] = back_up(api, tmp_path, now + 2 * HOUR)
    api.request("POST", NODES, node("b"))
    [kept, third] = back_up(api, tmp_path, now + 3 * HOUR)
    assert (kept, (tmp_path / "latest.json").read_bytes()) == (second, (tmp_path / third).read_bytes())
    assert not (tmp_path / "latest.json").is_symlink()  # An SMB share has no links.
    for hours in (4, 5):
        names = back_up(api, tmp_path, now + hours * HOUR, uid="bbbbbbbb")
    assert names[:2] == [second, third]


def test_good_backups_stay_when_there_is_no_good_new_one(api, tmp_path, monkeypatch, caplog):
    now, workloads = time.time(), path_of(ALL_KINDS["ComputeWorkload"], "default")
    api.request("POST", workloads, workload("w"))
    back_up(api, tmp_path, now)
    before = contents(tmp_path)

    def fail(*_, **__):
        raise ApiError(0, "gone")

    with monkeypatch.context() as patch:
        patch.setattr(api, "pages_at", lambda path, *_, **__: fail() if "secrets" in path else [])
        with pytest.raises(ApiError):
            back_up(api, tmp_path, now + 2 * HOUR)
    restore = PauseLock(api, "default", "trimtab-restore")
    restore.acquire(print)
    back_up(api, tmp_path, now + 3 * HOUR)
    assert "No backup is written, since the restore of the pool default is unfinished" in caplog.text
    restore.release()
    api.request("DELETE", workloads)
    back_up(api, tmp_path, now + 4 * HOUR)
    assert contents(tmp_path) == before


def test_what_an_object_owns_goes_with_it(api):
    owner = api.request("POST", "/api/v1/namespaces/default/configmaps", {"metadata": {"name": "owner"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    api.request("POST", NODES, node("a") | {"metadata": {"name": "a", "ownerReferences": [reference]}})
    api.request("DELETE", "/api/v1/namespaces/default/configmaps/owner")
    wait_for(lambda: not api.find(f"{NODES}/a"))
