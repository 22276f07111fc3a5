"""Backups made with kubectl, and `trimtab restore`."""

import base64
import copy
import json
import time

import pytest

from tests.support.builders import cloud_host, manifest, migration, node, report, rule, workload, workload_set
from tests.support.fake_platform import Platform
from tests.support.harness import TRIMTAB, Namespace, wait_for
from tests.support.volume_keys import allow_keys, secrets, whole_vm
from tests.support.world import reason
from trimtab.api.base import RESTORED_ANNOTATION
from trimtab.api.crds import render_stream
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.workload import KEY_LABEL
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.cluster.pause_lock import PauseLock
from trimtab.drivers.executor import Executor
from trimtab.drivers.platform import MoveState
from trimtab.sandbox import Sandbox

PLAIN = {"nodeSelector": {"plain": "yes"}}


def records(pool):
    """All that a restore must keep."""
    return {
        "workloads": {
            w.name: (w.node_name, w.status.allocation, w.status.volume_keys, w.last_move.time, reason(w))
            for w in pool.list("ComputeWorkload")
        },
        "holds": {w.name: hold.target for w in pool.list("ComputeWorkload") if (hold := w.last_move.hold)},
        "nodes": {n.name: (reason(n), n.status.requested) for n in pool.list("ComputeNode")},
        "moves": {m.name: (m.phase, m.target, m.status.completion_time) for m in pool.migrations()},
        "keys": {name: secret["data"] for name, secret in secrets(pool).items()},
    }


def break_off(monkeypatch, when):
    """Lose the reply to the writes that `when` picks, after they were carried out."""
    request = Cluster.request

    def failing(self, method, path, *args, **options):
        reply = request(self, method, path, *args, **options)
        if method != "GET" and when(method, path):
            raise ApiError(0, "the connection broke")
        return reply

    monkeypatch.setattr(Cluster, "request", failing)


def test_a_pool_comes_back_in_an_empty_cluster_beside_a_running_operator(pool, trimtab, tmp_path, monkeypatch):
    allow_keys(pool)
    plain = [node(name, labels={"plain": "yes"}) for name in "bc"]
    guests = [workload(name, "b", **PLAIN) for name in ("moved", "moving")]
    others = workload("pending", memory=999), workload_set("s", 3, workload("t", **PLAIN)), rule("r", "Apart", ["w"])
    pool.apply(cloud_host("old"), plain, guests, whole_vm(keyRetention="Delete"), others)
    pool.start_operator()
    uids = {name: pool.workload(name).metadata.uid for name in ("moved", "moving")}
    wait_for(lambda: time.time() > pool.node("old").metadata.creation_timestamp + 1)
    # Its addresses clash, and by name alone it would win.
    pool.apply(cloud_host("new"), [migration(name, name, "b", "c", workloadUID=uid) for name, uid in uids.items()])
    wait_for(lambda: len(pool.migrations("Admitted")) == 2 and secrets(pool))
    pool.patch("Migration", "moved", status={"phase": "Succeeded"})
    pool.patch("Migration", "moving", status={"phase": "Running"})
    pool.patch("ComputeNode", "c", spec={"state": "Cordoned"})
    wait_for(lambda: reason(pool.get("Migration", "moved"), "Recorded") and reason(pool.node("c")) == "Cordoned")
    pool.full_pass()
    before = records(pool)
    assert (before["nodes"]["new"][0], before["holds"], len(before["keys"])) == ("InvalidSpec", {"moving": "c"}, 1)
    (tmp_path / "pools.yaml").write_text(pool.kubectl("get", "trimtab", "-o", "yaml", "--show-managed-fields").stdout)
    (tmp_path / "keys.yaml").write_text(pool.kubectl("get", "secrets", "-l", KEY_LABEL, "-o", "yaml").stdout)
    pool.kill_operator()

    with Sandbox() as empty:
        restore = ["restore", "-f", tmp_path, "--kubeconfig", empty.kubeconfig]
        assert "trimtab crds" in trimtab.run(*restore).stderr
        empty.install_crds(render_stream())
        new, log = Namespace(empty, pool.name), empty.log_path("operator")
        empty.spawn("operator", [*TRIMTAB, "operator"])
        for stop in ("/computeworkloads", "/computenodes/old/status"):
            with monkeypatch.context() as patch:
                break_off(patch, lambda _, path, stop=stop: path.endswith(stop))
                result = trimtab.run(*restore)
            assert (result.exit_code, "until the same command" in result.stderr) == (2, True)
        wait_for(lambda: "standing by for 'trimtab-restore'" in log.read_text())
        assert not any(w.status.conditions for w in new.list("ComputeWorkload"))

        result = trimtab.run(*restore)
        assert (result.exit_code, result.stdout.split()[-1], result.stderr) == (0, "Restored", "")
        assert records(new) == before
        assert all(r.status.observed_generation == 1 for kind in ALL_KINDS for r in new.list(kind))
        for _ in range(2):
            new.full_pass()
        assert records(new) == before

        def uid(kind, name):
            assert new.get(kind, name).metadata.uid != pool.get(kind, name).metadata.uid
            return new.get(kind, name).metadata.uid

        [secret] = secrets(new).values()
        assert secret["metadata"]["ownerReferences"][0]["uid"] == uid("ComputeWorkload", "w")
        assert new.workload("s-0").owner.uid == uid("ComputeWorkloadSet", "s")
        assert new.workload("moved").status.migrations.last_uid == uid("Migration", "moved")
        assert new.workload("moving").last_move.hold.migration_uid == uid("Migration", "moving")

        new.patch("Migration", "moving", status={"phase": "Succeeded"})
        new.kubectl("scale", "cwls", "s", "--replicas=1")
        wait_for(lambda: new.workload("moving").node_name == "c" and len(new.list("ComputeWorkload")) == 5)
        assert trimtab.run(*restore).stdout.split()[-1] == "AlreadyRestored"
        assert (new.workload("moving").node_name, len(new.list("ComputeWorkload"))) == ("c", 5)
        assert "Traceback" not in log.read_text()


def saved(namespace, body, **metadata):
    identity = {"namespace": namespace, "uid": f"{namespace}-{body['kind']}-{body['metadata']['name']}"}
    return body | {"metadata": body["metadata"] | identity | metadata}


def key(namespace, text):
    metadata = {"name": "key", "labels": {KEY_LABEL: "root"}}
    data = {"key": base64.b64encode(text).decode()}
    return saved(namespace, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})


@pytest.fixture
def restore(box, trimtab):
    return lambda *objects, args=(): trimtab.run(
        "restore", "-f", "-", "--kubeconfig", box.kubeconfig, *args, stdin=list(objects)
    )


def test_a_pool_that_is_not_empty_is_left_alone_and_stops_no_other(pool, restore):
    pool.apply(node("there"))
    fresh = f"{pool.name}-fresh"
    objects = [saved(name, node("a")) for name in (pool.name, fresh)]
    for args, outcome in ((["--dry-run"], "WouldRestore"), ([], "Restored")):
        result = restore(*objects, args=[*args, "-o", "json"])
        assert [each["result"] for each in json.loads(result.stdout)["pools"]] == ["Failed", outcome]
        assert (result.exit_code, "has ComputeNode there" in result.stderr) == (2, True)
        assert len(pool.api.items(ALL_KINDS["ComputeNode"], fresh)) == (outcome == "Restored")
    assert (pool.node("a"), pool.leader()) == (None, None)
    assert restore(*objects, args=["-n", fresh]).exit_code == 0


def test_another_backup_of_a_restored_pool_is_refused_until_the_pool_is_empty(pool, restore):
    monday, tuesday = (saved(pool.name, node("a", state=state)) for state in ("Active", "Cordoned"))
    assert [restore(monday).stdout.split()[-1] for _ in range(2)] == ["Restored", "AlreadyRestored"]

    result = restore(tuesday)
    assert (result.exit_code, "restored from another backup" in result.stderr) == (2, True)
    assert pool.node("a").spec.state == "Active"

    pool.kubectl("delete", "trimtab", "--all")
    assert (restore(tuesday).exit_code, pool.node("a").spec.state) == (0, "Cordoned")


def test_a_refused_object_keeps_the_pool_paused_until_it_is_fixed(pool, restore):
    fence = PauseLock(pool.api, pool.name, "trimtab-restore")
    result = restore(saved(pool.name, node("a")), saved(pool.name, node("b", colour="red")))
    assert (result.exit_code, fence.is_held()) == (2, True)
    assert all(word in result.stderr for word in ("ComputeNode b", "spec.colour"))
    assert restore(saved(pool.name, node("a")), saved(pool.name, node("b"))).exit_code == 0
    assert (len(pool.list("ComputeNode")), fence.is_held()) == (2, False)


def test_keys_are_never_replaced_or_shown_and_a_missing_one_is_named(pool, restore):
    keys = [{"volume": name, "secretName": name} for name in ("key", "lost")]
    guest = saved(pool.name, workload("w")) | {"status": {"volumeKeys": keys}}
    pool.api.request("POST", f"/api/v1/namespaces/{pool.name}/secrets", key(pool.name, b"one"))
    result = restore(guest, key(pool.name, b"another"))
    assert (result.exit_code, "has another key" in result.stderr, pool.workload("w")) == (2, True, None)
    assert key("", b"another")["data"]["key"] not in result.output
    result = restore(guest, key(pool.name, b"one"))
    assert (result.exit_code, result.stderr.count("the key "), "the key lost of w" in result.stderr) == (0, 1, True)


def test_a_running_move_is_followed_under_its_old_uid_and_not_started_again(pool, restore):
    guest = saved(pool.name, workload("w", "a"))
    move = saved(pool.name, migration("m", "w", "a", "b", workloadUID=guest["metadata"]["uid"]))
    assert (
        restore(guest, move | {"status": {"phase": "Running", "execution": {"driver": "d", "claim": "c"}}}).exit_code
        == 0
    )
    platform = Platform()
    platform.follow = lambda asked: MoveState("b" if asked.uid == move["metadata"]["uid"] else "a")
    Executor(pool.api, pool.name, "d", platform, lambda _: True).step()
    assert (pool.get("Migration", "m").phase, platform.started) == ("Succeeded", [])


def test_what_a_running_driver_wrote_stays(pool, restore):
    pool.apply(report("a", (9, 9)), manifest("Driver", "d", {}))
    assert restore(*(saved(pool.name, body) for body in (node("a"), report("a", (1, 1))))).exit_code == 0
    kept = pool.get("UsageReport", "a")
    assert (kept.spec.usage.cpu, RESTORED_ANNOTATION in kept.metadata.annotations) == (9, False)


@pytest.mark.parametrize("managers", [True, False], ids=["with managers", "without"])
def test_git_goes_on_without_a_conflict(pool, restore, managers):
    def sync(body):
        path = f"/apis/trimtab.dev/v1alpha1/namespaces/{pool.name}/computenodes/a"
        return pool.api.apply(path, body, "git")

    body = copy.deepcopy(sync(node("a", state="Cordoned")))
    body["metadata"]["managedFields"] = body["metadata"]["managedFields"] if managers else []
    pool.api.delete(pool.node("a"))
    assert restore(body).exit_code == 0
    spec = sync(node("a", cpu=32))["spec"]
    assert (spec["capacity"]["cpu"], spec["state"]) == (32, "Active" if managers else "Cordoned")


def test_a_lease_that_is_taken_from_an_operator_is_waited_out_even_after_an_interruption(pool):
    lease = {"metadata": {"name": "trimtab"}, "spec": {"holderIdentity": "operator", "leaseDurationSeconds": 15}}
    pool.api.request("POST", f"/apis/coordination.k8s.io/v1/namespaces/{pool.name}/leases", lease)
    fence, waits = PauseLock(pool.api, pool.name, "restore"), []

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fence.acquire(print, interrupt)
    for _ in range(2):
        fence.acquire(print, waits.append)
    assert (waits, fence.is_held()) == ([15], True)
