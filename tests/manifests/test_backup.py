"""What the objects of a backup become. tests/cli/test_restore.py has the command on a real API server."""

import pytest

from tests.support.builders import NOW, migration, node, resource, workload, workload_set
from tests.support.world import World, reason
from trimtab.api.base import API_VERSION, CREATED_ANNOTATION
from trimtab.api.instants import format_instant
from trimtab.manifests import backup


def exported(stored):
    fields = stored.to_json()
    metadata = fields["metadata"] | {"namespace": "default"}
    return fields | {"apiVersion": API_VERSION, "kind": stored.kind, "metadata": metadata}


def read(*bodies):
    return backup.read_backup(("file", body) for body in bodies)[0]["default"]


def restored(*objects):
    """A world, ten minutes later, in which all has a new uid."""
    pool, uids, world = read(*map(exported, objects)), {}, World(now=NOW + 600)
    made = []
    for body in (body for wave in pool.waves() for body in wave):
        made.append((body, backup.manifest(body, uids)))
        uids[backup.uid_of(body)] = f"new-{backup.uid_of(body)}"
    for body, new in made:
        new["metadata"] |= {"uid": uids[backup.uid_of(body)], "creationTimestamp": format_instant(world.now)}
        stored = resource(new | {"status": backup.status(body, uids) or {}})
        world.objects[stored.key] = stored
    world.restart()
    return world


def moving():
    return World(node("a"), node("b"), workload("w", "a"), migration("m", "w", "a", "b")).tick()


def test_a_move_that_ended_but_was_not_recorded_still_concerns_its_workload():
    world = moving()
    world.set_phase(world.migrations()[0], "Succeeded", completion_time=NOW + 1)
    assert restored(*world.objects.values()).tick().where("w") == "b"


def test_a_move_that_ended_while_kubectl_was_listing_is_recorded_again():
    world = moving()
    early = world.workload("w")
    world.settle()
    assert reason(world.migrations()[0], "Recorded")
    after = restored(*(world.objects | {early.key: early}).values()).tick()
    assert (after.where("w"), after.workload("w").last_move.hold) == ("b", None)


def test_a_move_of_an_earlier_workload_of_that_name_stays_void():
    world = World(node("a"), node("b"), workload("w", "a"), migration("m", "w", "a", "b", workloadUID="earlier"))
    assert [m.phase for m in restored(*world.objects.values()).tick().migrations()] == ["Expired"]


def test_the_workloads_uid_in_a_migrations_status_follows_the_restore():
    world = moving()
    after = restored(*world.objects.values())
    assert after.migrations()[0].status.workload_uid == after.workload("w").metadata.uid


def test_a_status_that_lagged_still_lags():
    world = World(node("a"), node("b")).tick()
    world.edit("ComputeNode", "a", state="Cordoned")
    world.tick().edit("ComputeNode", "b", state="Cordoned")
    after = restored(*world.objects.values())
    assert [after.node(name).status.observed_generation for name in "ab"] == [1, 0]


def test_age_outlasts_a_second_restore_and_a_wrong_annotation_is_ignored():
    once = restored(*World(node("a")).objects.values())
    body = exported(once.node("a"))
    body["metadata"]["creationTimestamp"] = format_instant(once.now)
    assert backup.manifest(body, {})["metadata"]["annotations"][CREATED_ANNOTATION] == format_instant(NOW)
    for text in ("yesterday", format_instant(NOW + 9999)):
        body["metadata"]["annotations"][CREATED_ANNOTATION] = text
        assert resource(body).metadata.creation_timestamp == once.now


def test_replicas_outlive_a_set_that_is_absent_or_was_being_deleted():
    world = World(node("a"), workload_set("s", 1)).tick()
    going = world.objects["ComputeWorkloadSet", "s"]
    going = going.replace(metadata=going.metadata.replace(deletion_timestamp=NOW))
    pool = read(exported(going), exported(world.workload("s-0")))
    [[replica]] = pool.waves()
    assert backup.manifest(replica, {})["metadata"]["ownerReferences"] == []
    assert [line.split(",")[0] for line in pool.warnings] == [
        "ComputeWorkloadSet s was being deleted",
        "ComputeWorkload s-0 loses its owner",
    ]


def saved(name="a", **metadata):
    return node(name) | {"metadata": {"name": name, "namespace": "default", "uid": name} | metadata}


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([node("a")], "ComputeNode a: metadata.uid: is required"),
        ([saved(namespace="../x")], "ComputeNode a: metadata.namespace"),
        ([saved("a/status")], "metadata.name"),
        ([saved(), saved()], "given twice"),
        ([saved(annotations=[])], "metadata.annotations: must be a mapping"),
        ([saved(ownerReferences=[{}])], "each needs a uid"),
        ([saved(ownerReferences=[{"uid": "b"}]), saved("b", ownerReferences=[{"uid": "a"}])], "form a cycle"),
        ([saved() | {"status": {"conditions": [1]}}], "status.conditions"),
        ([saved() | {"kind": "Rack"}], "no such kind"),
        ([{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}}], "has no Trimtab objects"),
    ],
)
def test_a_wrong_backup_is_refused_before_any_cluster_is_asked(trimtab, tmp_path, objects, words):
    result = trimtab.run("restore", "-f", "-", "--kubeconfig", tmp_path / "absent", stdin=objects)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
