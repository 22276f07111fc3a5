"""A whole VM on the real API server, and the keys of its volumes."""

import base64
import json

import pytest
import yaml

from tests.support.builders import cloud_host, vm
from tests.support.harness import wait_for
from tests.support.shared import ROOT
from tests.support.volume_keys import ROLE, allow_keys, secrets, whole_vm
from tests.support.world import message, reason


def status_writes(method, path):
    return "/computeworkloads/w/status" in path


@pytest.mark.parametrize("retention", ["Retain", "Delete"])
@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed between Secret and status"])
def test_a_vm_keeps_its_allocation_and_key_and_frees_everything(pool, proxy, trimtab, retention, killed):
    allow_keys(pool)
    pool.apply(cloud_host("a"), whole_vm(keyRetention=retention))
    proxy.refuse = lambda *request: 500 if killed and status_writes(*request) else None
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    [(name, secret)] = wait_for(lambda: secrets(pool)).items()
    record = None if killed else wait_for(lambda: pool.workload("w").status.allocation)
    pool.kill_operator()
    assert pool.workload("w").status.allocation == record

    pool.start_operator()
    final = wait_for(lambda: pool.workload("w").status.allocation)
    pool.full_pass()
    assert (record or final, secrets(pool)) == (pool.workload("w").status.allocation, {name: secret})
    assert (len(final.gpus), len(final.slice.cpus), final.addresses.primary, final.volumes[0].key_secret) == (
        2,
        32,
        "203.0.113.9",
        name,
    )
    data = {field: base64.b64decode(value) for field, value in secret["data"].items()}
    assert (len(data["key"]), len(data["iv"]), data["associatedData"]) == (32, 12, b"w/root")

    exported = pool.kubectl("get", "trimtab", "-o", "yaml").stdout
    shown = exported + json.dumps([pool.events(), trimtab.plan(exported)]) + pool.log()
    assert not any(text in shown for field in ("key", "iv") for text in (secret["data"][field], data[field].hex()))

    pool.kubectl("delete", "cwl", "w")
    pool.apply(whole_vm())
    again = wait_for(lambda: pool.workload("w").status.allocation)
    assert again.replace(volumes=()) == final.replace(volumes=())
    expected = {again.volumes[0].key_secret} | ({name} if retention == "Retain" else set())
    wait_for(lambda: secrets(pool).keys() == expected, seconds=90)


def test_it_waits_for_the_right_follows_its_retention_and_stalls_without_its_key(pool):
    pool.apply(cloud_host("a"), whole_vm(), vm("neighbour", cpuPolicy="Shared"))
    pool.start_operator()
    wait_for(lambda: reason(pool.workload("w")) == "KeysForbidden")
    assert "RBAC permission to write Secrets" in message(pool.workload("w"))
    allow_keys(pool)
    [name] = wait_for(lambda: secrets(pool))
    pool.apply(whole_vm(keyRetention="Delete"))
    wait_for(lambda: secrets(pool)[name]["metadata"].get("ownerReferences"))

    pool.kubectl("delete", "secret", name)
    wait_for(lambda: reason(pool.workload("w"), "Stalled") == "KeyMissing")
    pool.kill_operator()
    pool.start_operator()
    pool.apply(whole_vm(limits={"cpu": 32}))
    wait_for(lambda: pool.workload("w").status.allocation.limits)
    assert (secrets(pool), reason(pool.workload("w"), "Stalled")) == ({}, "KeyMissing")


def test_a_refused_status_leaves_no_key_behind(pool, proxy):
    allow_keys(pool)
    pool.apply(cloud_host("a"), whole_vm())
    proxy.refuse = lambda *request: 422 if status_writes(*request) else None
    pool.start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: "was refused" in pool.log())
    assert secrets(pool) == {}


def test_the_small_cloud(pool):
    allow_keys(pool)
    text = (ROOT / "manifests/examples/small-cloud/cloud.yaml").read_text()
    pool.kubectl(
        "apply", "-f", "-", stdin=text.replace(": cloud}", f": {pool.name}}}").replace(": cloud\n", f": {pool.name}\n")
    )
    pool.start_operator()
    pool.kubectl("wait", "--for=condition=Ready", "trimtab", "--all")
    where = {w.name: w.status.node_name for w in pool.list("ComputeWorkload")}
    assert where == {"trainer": "fsn-gpu", "builder": "hel-arm"} | {f"blog-{number}": "fsn-1" for number in range(3)}
    assert len(secrets(pool)) == 1


def test_the_role_grants_exactly_what_is_used():
    assert yaml.safe_load(ROLE.read_text())["rules"] == [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create", "delete", "list", "patch"]}
    ]
