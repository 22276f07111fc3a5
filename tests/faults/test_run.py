"""The short fault run, and faults planted on the real API server. They have a sandbox of their own to break."""

from itertools import count

import pytest

from tests.faults.checker import check
from tests.faults.history import Recorder
from tests.faults.maintenances import PEOPLE
from tests.faults.run import Run, sandbox
from tests.support.builders import maintenance, migration, node, policy, rule, workload
from tests.support.harness import Namespace, wait_for
from trimtab.api.kinds import KINDS
from trimtab.cluster.client import path_of
from trimtab.cluster.errors import ApiError


@pytest.fixture(scope="module")
def box():
    with sandbox() as box:
        yield box


@pytest.fixture
def recorder(box):
    recorder = Recorder(box)
    yield recorder
    recorder.close()


def test_faults_that_a_rogue_writer_plants_are_found(box, recorder):
    pool, gpu = Namespace(box, "planted"), "0000:01:00.0"

    def write(body, **status):
        path = path_of(KINDS[body["kind"]], pool.name)
        stored = pool.api.request("POST", path, body, [("fieldManager", PEOPLE)])
        if status:
            stored = pool.api.merge(f"{path}/{body['metadata']['name']}/status", {"status": status})
        return int(stored["metadata"]["resourceVersion"])

    def place(name, memory, **given):
        return write(workload(name, memory=memory), nodeName="a", allocation={"nodeName": "a"} | given)

    for body in (policy(), node("a", gpus=[{"address": gpu}]), *map(node, "bcd")):
        write(body)
    place("first", 1, cpus={"3": 100}, gpus=[gpu])
    write(migration("lawful", "first", "a", "b"), phase="Running")
    write(migration("over", "first", "a", "b"), phase="Failed")
    planted = [
        ("CoreGivenTwice", place("second", 1, cpus={"3": 100})),
        ("GpuGivenTwice", place("third", 1, gpus=[gpu])),
        ("Overfilled", place("fourth", 62)),
        ("TwoLiveMigrations", write(migration("double", "first", "a", "c"), phase="Admitted")),
        ("LimitExceeded", write(migration("too-many", "second", "a", "c"), phase="Admitted")),
    ]
    write(rule("barred", "OffNodes", ["fifth"], ["b"]), observedGeneration=1)
    planted.append(("RuleBroken", write(workload("fifth"), nodeName="b")))
    write(workload("sixth"), nodeName="d")
    out = {"startTime": "2026-01-01T00:00:00Z", "nodes": [{"name": "d", "phase": "ReadyForWork"}]}
    planted.append(("OfferedNodeInUse", write(maintenance(), readyNodes=["d"], **out)))
    closed = pool.api.merge(path_of(KINDS["ComputeNode"], pool.name, "b"), {"spec": {"state": "Draining"}})
    planted.append(("NodeSpecWritten", int(closed["metadata"]["resourceVersion"])))
    with pytest.raises(ApiError, match="an ended phase is final"):  # So this fault cannot be planted here.
        pool.api.merge(f"{path_of(KINDS['Migration'], pool.name, 'over')}/status", {"status": {"phase": "Running"}})
    assert [violation[:2] for violation in check(recorder.history(recorder.catch_up()))] == planted


def test_history_that_is_compacted_before_it_is_read_is_a_gap(box):
    start = int(box.kubectl("create", "configmap", "before", "-o=jsonpath={.metadata.resourceVersion}").stdout)
    box.kubectl("create", "configmap", "lost")
    end = int(box.kubectl("create", "configmap", "kept", "-o=jsonpath={.metadata.resourceVersion}").stdout)
    box.compact(end)
    recorder = Recorder(box, start)
    try:
        names = (f"after-{number}" for number in count())
        wait_for(lambda: box.kubectl("create", "configmap", next(names)) and recorder.objects("ConfigMap", "default"))
        assert [violation.kind for violation in check(recorder.history())] == ["Gap"]
    finally:
        recorder.close()


def test_the_promises_hold_under_faults(box):
    with Run(box, seed=1) as run:
        history = run.perform(migrations=25)
        print(figures := run.figures())
        assert check(history) == []
        assert [member.log() for member in run.members if "Traceback" in member.log()] == []
        assert figures["maintenances"]["Succeeded"]
        assert {"409", "410", "429", "500", "lost replies", "late writes"} <= set(figures["proxy"])
