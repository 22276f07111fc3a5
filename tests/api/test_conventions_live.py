"""The API conventions that only a real API server can show."""

import json

import pytest
import yaml

from tests.support.builders import flatten, manifest, migration, node, policy, report, rule, workload, workload_set
from tests.support.harness import wait_for
from trimtab.api.base import GROUP
from trimtab.api.kinds import ALL_KINDS
from trimtab.cluster.client import path_of
from trimtab.cluster.errors import ApiError

EVERY_KIND = [
    node("a"),
    node("b"),
    workload("w", "a", labels={"team": "x"}),
    workload_set("s", 2),
    rule("r", "Apart", ["w"]),
    policy(holdSeconds=60),
    migration("m", "w", "a", "b"),
    report("b", (1, 1)),
    manifest("Driver", "d", {}),
]


def create(pool, body):
    return pool.api.request("POST", path_of(ALL_KINDS[body["kind"]], pool.name), body)


def test_the_operator_leaves_all_but_statuses_as_it_finds_them(pool):
    created = [create(pool, body) for body in flatten(EVERY_KIND)]
    for body in created:
        assert body.get("status") == ({"observedGeneration": -1} if ALL_KINDS[body["kind"]].reconciled else None)
    pool.start_operator()
    wait_for(lambda: pool.migrations("Admitted"))
    wait_for(lambda: pool.get("ComputeWorkloadSet", "s").status.placed_replicas == 2)
    pool.full_pass()

    def authored(body):
        ours = ("resourceVersion", "managedFields")
        return body["spec"], {name: value for name, value in body["metadata"].items() if name not in ours}

    for body in created:
        now = pool.api.request("GET", path_of(ALL_KINDS[body["kind"]], pool.name, body["metadata"]["name"]))
        assert authored(now) == authored(body)
    everything = [body for model in ALL_KINDS.values() for body in pool.api.items(model, pool.name)]
    assert not any("finalizers" in body["metadata"] for body in everything)

    scale = f"{path_of(ALL_KINDS['ComputeWorkloadSet'], pool.name, 's')}/scale"
    status = pool.api.request("GET", scale)["status"]
    assert (
        len(pool.kubectl("get", "cwl", "-l", status["selector"], "-o", "name").stdout.split())
        == status["replicas"]
        == 2
    )
    pool.kubectl("scale", "cwls", "s", "--replicas=0")
    wait_for(lambda: pool.api.request("GET", scale)["status"] == status | {"replicas": 0})

    told = [(e["involvedObject"]["name"], e["reason"]) for e in pool.events()]
    assert {("m", "Admitted"), ("s-0", "Scheduled")} <= set(told)
    assert (told.count(("m", "Admitted")), [entry for entry in told if entry[1] == "Logging"]) == (1, [])


def test_a_quantity_is_accepted_however_yaml_types_it(pool):
    for number, cpu in enumerate([0.5, "0.5", "500m", 2, "2"]):
        create(pool, workload(f"w{number}", cpu=cpu))
    assert [w.spec.resources.cpu for w in pool.list("ComputeWorkload")] == [0.5, 0.5, 0.5, 2, 2]


@pytest.mark.parametrize(
    ("body", "allowed"),
    [
        (node("a", state="Sleeping"), '"Active", "Cordoned", "Draining"'),
        (policy(thresholdPercent=101), "less than or equal to 100"),
        (manifest("SchedulingPolicy", "mine", {}), "default"),
        (migration("m", "w", "a", "a"), "must differ from spec.source"),
    ],
)
def test_a_refusal_says_what_is_allowed(pool, body, allowed):
    with pytest.raises(ApiError, match=allowed):
        create(pool, body)


def test_kubectl_explains_a_field(box):
    assert "wait for approval" in " ".join(box.kubectl("explain", "spol.spec.rebalancing.mode").stdout.split())


def test_short_names_are_ours_alone(pool):
    groups = [g["preferredVersion"]["groupVersion"] for g in pool.api.request("GET", "/apis")["groups"]]
    paths = ["/api/v1", *(f"/apis/{group}" for group in groups if not group.startswith(GROUP))]
    theirs = {
        name
        for path in paths
        for kind in pool.api.request("GET", path)["resources"]
        for name in (kind["name"], kind["singularName"], *kind.get("shortNames", ()))
    }
    ours = {model.short_name for model in ALL_KINDS.values()}
    assert ("po" in theirs, len(ours), ours & theirs) == (True, len(ALL_KINDS), set())


def test_the_pool_is_chosen_as_kubectl_chooses_it(pool, new_namespace, trimtab, tmp_path, monkeypatch):
    other = new_namespace()
    for each in (pool, other):
        create(each, node("a"))
    settings = yaml.safe_load(pool.box.kubeconfig.read_text())
    [context] = settings["contexts"]
    settings["contexts"] = [
        {"name": each.name, "context": context["context"] | {"namespace": each.name}} for each in (pool, other)
    ]
    for each in (pool, other):
        (tmp_path / each.name).write_text(yaml.safe_dump(settings | {"current-context": each.name}))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / pool.name))

    def pools(*flags):
        return [each["namespace"] for each in json.loads(trimtab.run("status", "-o", "json", *flags).stdout)["pools"]]

    assert pools() == [pool.name]
    for flags in (["--context", other.name], ["--kubeconfig", tmp_path / other.name], ["-n", other.name]):
        assert pools(*flags) == [other.name]
    assert pools("--context", other.name, "--namespace", pool.name) == [pool.name]
