"""What people can do with each role, as docs/reference/permissions.md tells it."""

import re

import pytest

from tests.support.builders import flatten, migration, node, policy, workload
from tests.support.harness import wait_for
from tests.support.shared import ROOT
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.migration import Migration, MigrationSpec
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError

COMMANDS = {
    "status": ["status"],
    "why": ["why", "w"],
    "history": ["history"],
    "plan": ["plan"],
    "capacity": ["capacity"],
    "report": ["report"],
    "maintain --dry-run": ["maintain", "b", "--dry-run"],
    "drain --dry-run": ["drain", "empty", "--dry-run"],
    "migrate --dry-run": ["migrate", "other", "b", "--dry-run"],
    "approve": ["approve", "move"],
    "cancel": ["cancel", "move"],
    "migrate": ["migrate", "other", "b"],
    "drain": ["drain", "empty", "--yes", "--no-wait"],
    "maintain": ["maintain", "b", "--yes", "--no-wait"],
}
NEED_FILES = {"simulate", "restore"}
OWN = ("computeworkloads", "computeworkloadsets", "placementrules")


def manual():
    """By command, the roles that the table lets run it."""
    page = (ROOT / "docs/reference/permissions.md").read_text()
    return {
        command: set(re.findall(r"`trimtab-(\w+)`", roles))
        for commands, roles in re.findall(r"^\| (`trimtab .*?) \|.*\|(.*)\|$", page, re.MULTILINE)
        for command in re.findall(r"`trimtab (.*?)`", commands)
    }


def person(pool, cluster_role):
    pool.kubectl("create", "serviceaccount", "person")
    pool.kubectl(
        "create", "rolebinding", "person", f"--clusterrole={cluster_role}", f"--serviceaccount={pool.name}:person"
    )
    kubeconfig = pool.box.service_account_kubeconfig(pool.name, "person")
    api = Cluster(load_configuration(kubeconfig, None))
    wait_for(lambda: api.may("list", "trimtab.dev", "migrations", pool.name))
    return kubeconfig, api


@pytest.fixture
def pool(new_pool):
    pool = new_pool()
    objects = [node("a"), node("b"), node("empty"), workload("w", "a"), workload("other", "a"), policy(resources=[])]
    for body in flatten([objects, migration("move", "w", "a", "b", reason="Imbalance")]):
        pool.api.request("POST", path_of(ALL_KINDS[body["kind"]], pool.name), body)
    return pool


@pytest.mark.parametrize("bound", ["view", "edit", "admin", "trimtab-edit", "trimtab-approver"])
def test_a_role_does_what_the_manual_says_and_no_more(bound, pool, trimtab):
    role, table = bound.removeprefix("trimtab-"), manual()
    kubeconfig, api = person(pool, bound)
    writable = {"edit": OWN, "admin": [model.plural for model in ALL_KINDS.values()]}.get(role, ())
    if writable:  # Aggregation takes a moment.
        wait_for(lambda: api.may("create", "trimtab.dev", writable[-1], pool.name))
    for plural in (model.plural for model in ALL_KINDS.values()):
        verbs = {verb for verb in ("create", "patch", "delete") if api.may(verb, "trimtab.dev", plural, pool.name)}
        approving = {"patch"} if (role, plural) == ("approver", "migrations") else set()
        assert verbs == ({"create", "patch", "delete"} if plural in writable else approving), plural
        assert not api.may("patch", "trimtab.dev", f"{plural}/status", pool.name)
    assert api.may("patch", "trimtab.dev", "computeworkloadsets/scale", pool.name) == bool(writable)

    assert table.keys() - NEED_FILES == COMMANDS.keys()
    for name, args in COMMANDS.items():
        before = pool.versions()
        result = trimtab.run(*args, f"--kubeconfig={kubeconfig}")
        allowed = role in table[name]
        assert (result.exit_code, "forbidden" in result.stderr) == (0 if allowed else 2, not allowed), result.output
        assert (pool.versions() != before) == (
            allowed and name in ("approve", "cancel", "migrate", "drain", "maintain")
        )
    named = [move.spec.approved_by for move in pool.migrations() if move.spec.approved_by]
    assert named == [f"system:serviceaccount:{pool.name}:person"] * sum(
        role in table[c] for c in ("approve", "migrate")
    )


def test_a_role_that_knows_no_maintenances_runs_every_command(pool, trimtab):
    plurals = ",".join(f"{m.plural}.trimtab.dev" for kind, m in ALL_KINDS.items() if kind != "RollingMaintenance")
    pool.kubectl("create", "clusterrole", "home-made", "--verb=get,list,create,patch", f"--resource={plurals}")
    kubeconfig, api = person(pool, "home-made")
    assert not api.may("list", "trimtab.dev", "rollingmaintenances", pool.name)
    for args in [["plan", "--live"], *(args for name, args in COMMANDS.items() if name != "maintain")]:
        result = trimtab.run(*args, f"--kubeconfig={kubeconfig}")
        assert (result.exit_code, "forbidden" in result.stderr) == (0, False), result.output


def test_an_approver_changes_only_approved_and_cancel(pool):
    _, api = person(pool, "trimtab-approver")
    path = path_of(Migration, pool.name, "move")

    def refusal(patch):
        try:
            api.request("PATCH", path, patch, [("dryRun", "All")], "application/merge-patch+json")
        except ApiError as error:
            return str(error)
        return ""

    wait_for(lambda: refusal({"metadata": {"labels": {"a": "b"}}}))  # A new policy takes a moment.
    owner = {
        "apiVersion": "trimtab.dev/v1alpha1",
        "kind": "ComputeNode",
        "name": "a",
        "uid": pool.node("a").metadata.uid,
    }
    metadata = {"labels": {"a": "b"}, "annotations": {"a": "b"}, "finalizers": ["a.b/c"], "ownerReferences": [owner]}
    for field, value in metadata.items():
        assert "an approver can change only" in refusal({"metadata": {field: value}})
    fixed = dict.fromkeys(("workload", "source", "target", "workloadUID", "bundle"), "x")
    fixed |= {"maintenanceName": "x", "reason": "Manual", "ruleRef": {"name": "x"}, "after": ["x"]}
    assert {field.alias for field in MigrationSpec.model_fields.values()} == {
        *fixed,
        "approved",
        "approvedBy",
        "cancel",
    }
    for field, value in fixed.items():
        assert f"spec.{field} cannot change" in refusal({"spec": {field: value}})

    pool.api.merge(path, {"metadata": metadata})  # Others are not held back.
    assert "an approver can change only" in refusal({"metadata": {"labels": None}})
    assert refusal({"spec": {"approved": True, "cancel": True}}) == ""

    assert refusal({"spec": {"approved": True, "approvedBy": api.user()}}) == ""
    assert "another's name" in refusal({"spec": {"approved": True, "approvedBy": "ann"}})
    pool.api.merge(path, {"spec": {"approvedBy": "ann"}})  # She has taken her approval back.
    assert "another's name" in refusal({"spec": {"approved": True}})
    assert refusal({"spec": {"approved": True, "approvedBy": None}}) == refusal({"spec": {"cancel": True}}) == ""


def test_the_admin_of_a_namespace_can_appoint_an_approver(pool):
    kubeconfig, api = person(pool, "admin")
    wait_for(lambda: api.may("approve", "trimtab.dev", "migrations", pool.name))
    binding = "rolebinding", "ann", "--clusterrole=trimtab-approver", "--user=ann"
    assert "created" in pool.kubectl("create", *binding, f"--kubeconfig={kubeconfig}").stdout
