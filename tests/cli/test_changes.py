"""What `plan --live` says that files change, and what `--prune` removes. test_acting has both on a real API server."""

import json

import pytest
from markdown_it import MarkdownIt

from tests.support.builders import called, flatten, node, policy, report, rule, workload, workload_set
from trimtab.api.kinds import KINDS
from trimtab.cli.common.connection import Connection
from trimtab.drivers.ownership import first_manifest
from trimtab.drivers.platform import Found
from trimtab.manifests.gitops import LAST_APPLIED

CALM = policy(resources=[])
POOL = [node("a"), node("b"), workload("x", "a"), workload("y", "a")]
APART = rule("r", "Apart", ["x", "y"])


def marked(body, **metadata):
    own = body["metadata"]
    return body | {"metadata": own | {k: own.get(k, {}) | v if isinstance(v, dict) else v for k, v in metadata.items()}}


def by(manager, body, fields=None, **metadata):
    return marked(
        body, managedFields=[{"manager": manager, "operation": "Apply", "fieldsV1": fields or {}}], **metadata
    )


def flux(body, name, **annotations):
    labels = {"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
    fields = {"f:metadata": {"f:labels": {f"f:{key}": {} for key in labels}}}
    return by("kustomize-controller", body, fields, labels=labels, annotations=annotations)


def argo(body, name, subject=None, **annotations):
    subject = f"trimtab.dev/{body['kind']}:default/{subject or body['metadata']['name']}"
    own = {"argocd.argoproj.io/tracking-id": f"{name}:{subject}", LAST_APPLIED: json.dumps(body)}
    return marked(body, annotations=own | annotations)


def helm(body, name):
    return by(
        "helm", body, annotations={"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "default"}
    )


TOOLS = {
    "flux": flux,
    "argo": argo,
    "argo by label": lambda body, name: by("argocd-controller", body, labels={"app.kubernetes.io/instance": name}),
    "helm": helm,
    "applyset": lambda body, name: by("kubectl", body, labels={"applyset.kubernetes.io/part-of": name}),
    "serve": lambda body, name: by("trimtab-manifests" if name == "ours" else "kubectl", body),
    "kubectl": lambda b, name: (
        marked(b, annotations={LAST_APPLIED: json.dumps(b)}) if name == "ours" else argo(b, name)
    ),
}


@pytest.fixture
def plan(trimtab, monkeypatch):
    def run(cluster, files, *args):
        stored = [marked(body, namespace="default", uid=body["metadata"]["name"]) for body in flatten(cluster)]
        bodies = {(body["kind"], body["metadata"]["name"]): body for body in stored}
        monkeypatch.setattr(Connection, "__init__", lambda self, *_: setattr(self, "namespace", "default"))
        monkeypatch.setattr(Connection, "read", lambda *_: {"default": bodies})
        return trimtab.run("plan", "--live", "-f", "-", *args, stdin=files)

    return run


@pytest.fixture
def planned(plan):
    def run(*args):
        result = plan(*args, "-o", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["pools"][0]

    return run


def objects(pool):
    return [(each["name"], each["change"]) for each in pool["changes"]["objects"]]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (CALM, policy(resources=[], mode="Paused"), [("rebalancing.mode", "Auto", "Paused")]),
        (CALM, policy(resources=[], thresholdPercent=20, maxMoves=10, overloadIgnoresWindows=False), []),
        (CALM, policy(resources=[], migrations={"keepCount": 500}), []),
        ([], policy(mode="Recommend", holdSeconds=60), []),
        (
            CALM,
            policy(resources=[], placement={"method": "Pack"}),
            [("overcommit.cpuPercent", None, 100), ("placement.method", "Topsis", "Pack")],
        ),
        (
            by("trimtab-manifests", policy(maxMoves=3), {"f:spec": {"f:rebalancing": {"f:maxMoves": {}}}}),
            policy(),
            [("rebalancing.maxMoves", 3, 10)],
        ),
    ],
)
def test_settings_are_compared_as_they_are_in_force(plan, planned, before, after, expected):
    assert [tuple(each.values()) for each in planned([POOL, before], [after])["changes"]["settings"]] == expected
    assert ("no change against the cluster" in plan([POOL, before], [after], "--check").stdout) == (not expected)


@pytest.mark.parametrize("manager", ["kubectl", "kubectl-client-side-apply"])
def test_serves_folder_removes_its_own_fields_and_leaves_kubectls(planned, manager):
    def owning(name, field):
        return {"manager": name, "fieldsV1": {"f:spec": {"f:rebalancing": {f"f:{field}": {}}}}}

    noted = {} if manager == "kubectl" else {LAST_APPLIED: json.dumps(policy(thresholdPercent=5))}
    owners = [owning("trimtab-manifests", "maxMoves"), owning(manager, "thresholdPercent")]
    stored = marked(policy(maxMoves=3, thresholdPercent=5), managedFields=owners, annotations=noted)
    settings = planned([POOL, stored], [policy()])["changes"]["settings"]
    assert [tuple(each.values()) for each in settings] == [("rebalancing.maxMoves", 3, 10)]


@pytest.mark.parametrize("output", ["table", "markdown"])
def test_a_pause_says_what_follows(plan, output):
    shown = plan([POOL, APART, CALM], [policy(resources=[], mode="Paused")], "-o", output).stdout
    assert "from Auto to Paused: the operator plans and starts no moves" in shown
    assert "None of the moves below runs" in shown


def test_a_rule_brings_a_move_and_costs_the_headroom(planned):
    pool = planned([POOL, CALM], [APART])
    moves = pool["changes"]["migrations"]
    assert (objects(pool), len(moves["new"]), moves["gone"], moves["same"]) == ([("r", "added")], 1, [], 0)
    assert pool["lostHeadroom"]["cause"] == "files"
    assert planned([POOL, CALM, APART], [APART])["changes"]["migrations"] == {"new": [], "gone": [], "same": 1}


def test_a_report_is_a_change_and_a_nodes_default_is_none(planned):
    files = [report("a", (4, 48)), node("b", returnWorkloads=False, drainRequested=False)]
    assert objects(planned([POOL, CALM, report("a", (4, 8))], files)) == [("a", "changed")]


def test_an_override_shows_on_what_it_changes(planned):
    steering = policy(resources=[])
    steering["spec"]["overrides"] = {"workloads": [{"names": ["x"], "mobility": "Never", "priority": 0}]}
    [change] = planned([POOL, CALM], [steering])["changes"]["objects"]
    assert (change["name"], change["fields"]) == ("x", [{"field": "mobility", "old": "Live", "new": "Never"}])


def test_what_users_wrote_stays_text(plan):
    files = [called(workload("x", "a", lockedBy="<img src=x> | @team"), "[a](b)\x1b")]
    tokens = MarkdownIt("commonmark").enable("table").parse(plan(POOL, files, "-o", "markdown").stdout)
    parts = [child for token in tokens for child in token.children or ()]
    assert {part.type for part in parts if "img" in part.content or "[a]" in part.content} == {"code_inline"}
    assert "[a](b)\\x1b" in plan(POOL, files).stdout


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_only_the_objects_of_the_same_source_are_pruned(planned, tool):
    found = first_manifest(Found(KINDS["ComputeWorkload"], "vm", workload("vm", "b", used=None)["spec"]), "pve")
    cluster = [[tool(body, "ours") for body in (CALM, APART, found)], tool(node("c"), "theirs"), POOL]
    pool = planned(cluster, [CALM], "--prune")
    assert (objects(pool), pool["migrations"]) == ([("r", "removed")], [])
    assert len(pool["changes"]["migrations"]["gone"]) == 1
    assert objects(planned(cluster, [CALM])) == []


def test_what_a_tool_is_told_to_keep_stays(planned):
    for ours, kept in [
        (flux(CALM, "p"), flux(APART, "p", **{"kustomize.toolkit.fluxcd.io/prune": "disabled"})),
        (argo(CALM, "p"), argo(APART, "p", **{"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"})),
        (argo(CALM, "p"), argo(APART, "p", subject="copied")),
    ]:
        assert objects(planned([POOL, ours, kept], [CALM], "--prune")) == []


def test_replicas_go_with_their_set_and_a_drivers_object_loses_only_the_manifests_fields(planned):
    owner = {"apiVersion": "trimtab.dev/v1alpha1", "kind": "ComputeWorkloadSet", "name": "s", "uid": "s"}
    replica = marked(workload("s-0", "b"), ownerReferences=[owner | {"controller": True}])
    found = first_manifest(Found(KINDS["ComputeNode"], "c", node("c")["spec"]), "pve")
    found["spec"]["state"] = "Cordoned"
    ours = [by("trimtab-manifests", body) for body in (CALM, workload_set("s", 1))]
    added = by("trimtab-manifests", found, {"f:spec": {"f:state": {}, "f:capacity": {}}})
    pool = planned([POOL, ours, added, replica], [CALM], "--prune")
    assert objects(pool) == [("c", "changed"), ("s", "removed")]
    assert [(n["state"], n["after"]["workloads"]) for n in pool["nodes"]] == [
        ("Active", 2),
        ("Active", 0),
        ("Active", 0),
    ]


def test_a_source_in_doubt_has_to_be_named(plan, planned):
    cluster = [POOL[1:], flux(POOL[0], "theirs"), flux(node("c"), "theirs"), flux(CALM, "ours"), flux(APART, "ours")]
    taking_over, ours = [CALM, POOL[0]], ["--prune", "--managed-by", "Kustomization/flux-system/ours"]
    assert objects(planned(cluster, taking_over, *ours)) == [("r", "removed")]
    for files, args, status, words in [
        (taking_over, ["--prune"], 2, "Kustomization/flux-system/ours and Kustomization/flux-system/theirs"),
        ([node("new")], ["--prune"], 0, "--prune removes nothing"),
        ([CALM], ["--prune", "--managed-by", "typo"], 2, "no object is managed by typo"),
        ([CALM], ours[1:], 2, "only for --prune"),
    ]:
        result = plan(cluster, files, *args)
        assert (result.exit_code, words in result.stderr) == (status, True), result.stderr


def test_a_check_needs_a_node_or_a_workload_in_the_files_or_the_cluster(plan):
    assert [plan(cluster, [CALM], "--check").exit_code for cluster in (POOL, [APART])] == [0, 2]


def test_a_check_says_that_pruning_leaves_nothing(plan):
    result = plan([flux(body, "ours") for body in flatten([POOL, CALM])], [CALM], "--prune", "--check")
    assert (result.exit_code, "--prune would delete them all" in result.stderr) == (2, True)
