"""Kubernetes' API conventions, as far as they need no cluster. test_conventions_live.py has the rest.

Those about GitOps, installing, monitoring and leadership are tested with their subject.
"""

import ast
import json
import re

import click
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import (
    cloud_host,
    draining,
    fixed,
    migration,
    node,
    policy,
    report,
    resource,
    rule,
    several,
    vm,
    workload,
    workload_set,
)
from tests.support.commands import walk
from tests.support.shared import ROOT
from tests.support.world import World, reason
from trimtab.api.base import DNS_LABEL_PATTERN, GROUP, NAME_PATTERN
from trimtab.api.crds import definition, schema
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.names import generated_name
from trimtab.api.reference import fields
from trimtab.cli.main import main
from trimtab.controller.events import transitions

CAMEL_CASE = re.compile(r"[A-Z][A-Za-z0-9]*")
TRACKING = {
    "app.kubernetes.io/instance": "shop",
    "argocd.argoproj.io/tracking-id": "shop",
    "kustomize.toolkit.fluxcd.io/name": "shop",
    "kubectl.kubernetes.io/last-applied-configuration": "shop",
}
COMMANDS = {" ".join(path): command for path, command in walk(main) if not isinstance(command, click.Group)}

each_kind = pytest.mark.parametrize("model", ALL_KINDS.values())


def tracked(body):
    return body | {"metadata": body["metadata"] | {"labels": TRACKING | {"team": "x"}, "annotations": TRACKING}}


@pytest.fixture(scope="module")
def changes():
    """Every write in an eventful pool: its time, the object before, and the object after."""
    template = workload_set("s", 2, workload("t", labels=TRACKING | {"app": "s"}))
    template["spec"]["template"]["metadata"]["annotations"] = TRACKING | {"note": "kept"}
    world = World(
        [node(name) for name in "cba"],
        cloud_host("cloud"),
        node("wrong", reserved={"cpu": 99}),
        [tracked(body) for body in (*several("w", 5, "a", 10), template)],
        vm("gpu", gpus={"count": 2}),
        fixed("c", 4),
        workload("large", memory=999),
        workload("invalid", limits={"cpu": 1}),
        rule("apart", "Apart", ["w1", "w2"]),
        report("absent", (1, 1)),
        policy(),
    )
    seen = []
    world.checks.append(lambda _: seen.append((world.now, world.overwritten, world.writes[-1])))
    outcomes = iter(["Failed"])
    world.settle(lambda _: next(outcomes, "Succeeded"))
    world.apply(draining("c"), workload("invalid"), node("wrong", reserved={"cpu": 98}), migration("m", "w5"))
    world.tick(400).settle()
    world.apply(node("b", availability="Offline"))
    for _ in range(10):  # Scores are refreshed a few in each second.
        world.tick(2)
    assert {"Failed", "Succeeded"} <= {m.phase for m in world.history.values()}

    written = len(world.writes)
    world.tick().restart()
    world.tick()
    return {
        "statuses": [(now, old, write.resource) for now, old, write in seen if write.verb == "status"],
        "created": [write.resource for _, _, write in seen if write.verb == "create"],
        "at rest": world.writes[written:],
        "world": world,
    }


@each_kind
def test_reconciled_kinds_have_a_status_that_flux_waits_for(model):
    assert definition(model)["spec"]["versions"][0]["subresources"]["status"] == {}
    default = schema(model)["properties"]["status"].get("default")
    assert default == ({"observedGeneration": -1} if model.reconciled else None)


def test_conditions_come_with_the_generation_that_was_judged(changes):
    judged = [new for _, _, new in changes["statuses"] if new.reconciled and new.status.conditions]
    for new in judged:
        assert {c.observed_generation for c in new.status.conditions} == {new.status.observed_generation}
        assert new.status.observed_generation == new.metadata.generation
    assert any(reason(new, "Stalled") and new.metadata.generation == 2 for new in judged)


@each_kind
def test_conditions_are_a_list_keyed_by_type(model):
    conditions = schema(model)["properties"]["status"]["properties"]["conditions"]
    assert (conditions["x-kubernetes-list-type"], conditions["x-kubernetes-list-map-keys"]) == ("map", ["type"])
    assert set(conditions["items"]["required"]) == {"type", "status", "reason", "message", "lastTransitionTime"}


def test_ready_comes_first_and_a_transition_time_changes_only_with_the_status(changes):
    for now, old, new in changes["statuses"]:
        assert new.status.condition("Ready") or not new.reconciled, new.key
        for condition in new.status.conditions:
            assert CAMEL_CASE.fullmatch(condition.type)
            assert CAMEL_CASE.fullmatch(condition.reason)
            assert condition.message
            before = old.status.condition(condition.type)
            same = before and before.status == condition.status
            assert condition.last_transition_time == (before.last_transition_time if same else int(now))


def test_stalled_needs_a_person_and_is_removed_once_false(changes):
    for _, _, new in changes["statuses"]:
        abnormal = [c.status for c in new.status.conditions if c.type in ("Stalled", "Reconciling")]
        assert abnormal in ([], ["True"])
    assert {new.name for _, _, new in changes["statuses"] if reason(new, "Stalled")} == {"invalid", "wrong"}
    world = changes["world"]
    assert reason(world.workload("invalid"), "Stalled") is None
    assert world.workload("large").status.condition("Ready").status == "False"


def test_rebalancing_leaves_a_workload_ready():
    world, states = World(node("a"), node("b"), several("w", 2, "a", 24), policy()), set()
    world.tick().checks.append(
        lambda _: states.update(
            (w.status.condition("Ready").status, reason(w, "Reconciling")) for w in world.of_kind("ComputeWorkload")
        )
    )
    outcomes = iter(["Failed"])
    world.settle(lambda _: next(outcomes, "Succeeded")).tick(600).settle()
    assert (len(world.moves("Failed")), len(world.moves("Succeeded")), states) == (1, 1, {("True", None)})


def test_nothing_is_written_without_a_change(changes):
    assert changes["at rest"] == []
    assert all(old.status != new.status for _, old, new in changes["statuses"])


def test_lists_are_sorted_and_bounded(changes):
    for _, _, new in changes["statuses"]:
        types = [condition.type for condition in new.status.conditions]
        assert types == sorted(set(types))
    names = [f"n{number}" for number in range(510)]
    world = World([node(name) for name in names], workload_set("s", 1))
    for _ in range(4):  # Quick passes only: a search over so many nodes is slow, and adds nothing here.
        for write in world.reconciler.decide(world.now):
            world.commit(write)
    listed = [entry.name for entry in world.of_kind("ComputeWorkloadSet")[0].status.nodes]
    scores = [entry.score for entry in world.workload("s-0").status.placement.scores]
    assert (len(listed), len(scores), listed, scores) == (500, 5, sorted(listed), sorted(scores, reverse=True))


def test_load_goes_in_at_a_bounded_rate_and_heartbeats_not_at_all():
    world = World(node("a"), policy(usage={"smoothingSeconds": 0}))

    def writes_for(memories):
        before = len(world.writes)
        for memory in memories:
            world.apply(report("a", (1, memory), world.now))
            world.tick(1)
        return [write.resource.kind for write in world.writes[before:]]

    writes_for([8] * 20)
    assert writes_for([8] * 20) == []
    assert 2 <= writes_for([8, 24, 40] * 10).count("ComputeNode") <= 4


def test_the_operator_changes_only_statuses(changes):
    for _, old, new in changes["statuses"]:
        assert (new.spec, new.metadata) == (old.spec, old.metadata)


def test_kopf_only_delivers_events():
    used = set()
    for path in (ROOT / "operator").rglob("*.py"):
        if "kopf" in (text := path.read_text()):
            assert "from kopf" not in text
            used |= {ast.unparse(n) for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Attribute)}
    assert {name for name in used if name.startswith("kopf.on.")} <= {
        "kopf.on.event",
        "kopf.on.login",
        "kopf.on.startup",
        "kopf.on.cleanup",
    }
    assert used.isdisjoint(f"kopf.{name}" for name in ("adopt", "label", "timer", "daemon", "event", "info", "warn"))
    assert "kopf.on.event" in used


def test_children_get_only_template_metadata_and_our_own_keys(changes):
    owner = changes["world"].objects["ComputeWorkloadSet", "s"].metadata.uid
    assert {child.kind for child in changes["created"]} == {"ComputeWorkload", "Migration"}
    for child in changes["created"]:
        metadata, replica = child.metadata, child.kind == "ComputeWorkload"
        foreign = {key for key in metadata.labels | metadata.annotations if not key.startswith(f"{GROUP}/")}
        assert foreign == ({"app", "note"} if replica else set())
        assert [(o.uid, o.controller) for o in metadata.owner_references] == [(owner, True)] * replica


@given(st.from_regex(NAME_PATTERN.strip("^$"), fullmatch=True), st.integers(1, 60))
def test_generated_names_are_labels_that_follow_the_whole_identity(word, repeats):
    prefix = ".".join([word] * repeats)
    name = generated_name(prefix, "uid")
    assert re.fullmatch(DNS_LABEL_PATTERN, name)
    assert (
        name
        == generated_name(prefix, "uid")
        not in (generated_name(prefix, "other"), generated_name(f"{prefix}x", "uid"))
    )


def test_a_name_that_another_object_has_is_passed_over():
    world = World(draining("a"), node("b"), workload("w", "a"), policy(mode="Recommend"))
    taken = generated_name("w", world.workload("w").metadata.uid, 1)
    world.apply(migration(taken, "another"))
    world.tick()
    assert sorted((m.spec.workload, m.name == taken) for m in world.migrations()) == [("another", True), ("w", False)]


def test_quantities_are_compared_by_value():
    sizes = [(0.5, "1Gi"), ("500m", "1024Mi"), ("0.5", "1073741824"), ("5e-1", "1048576Ki")]
    assert (
        len({resource(workload("w", None, memory, cpu)).spec.resources.model_dump_json() for cpu, memory in sizes}) == 1
    )


@each_kind
def test_numbers_are_bounded_integers_named_after_their_unit(model):
    assert '"type": "number"' not in json.dumps(schema(model))
    for path, field, _ in fields(schema(model)):
        if path.endswith(("Percent", "Seconds")):
            assert field["type"] == "integer", path
        if field.get("type") == "integer" and path.startswith("spec"):
            assert {"minimum", "maximum"} <= field.keys(), path


def test_no_status_contains_a_float(changes):
    for _, _, new in changes["statuses"]:
        json.loads(json.dumps(new.status.to_json()), parse_float=pytest.fail)


@each_kind
def test_fields_and_enum_values_are_spelled_as_in_kubernetes(model):
    for path, field, _ in fields(schema(model)):
        assert re.fullmatch(r"[a-z][A-Za-z0-9]*(\[\])?", path.rpartition(".")[2]), path
        # These two are names of resources, which Kubernetes spells so.
        values = set(field.get("items", field).get("enum", ())) - {"cpu", "memory"}
        assert all(map(CAMEL_CASE.fullmatch, values)), path
        assert "properties" not in field.get("additionalProperties", {}), path
        assert not path.endswith("Ref") or "name" in field["required"], path
        assert not path.endswith("Name") or field["type"] == "string", path


@each_kind
def test_every_field_is_described_and_every_rule_has_a_message(model):
    for field in (schema(model), *(field for _, field, _ in fields(schema(model)))):
        assert field["description"].endswith("."), field["description"]
        assert all(rule["message"] for rule in field.get("items", field).get("x-kubernetes-validations", ()))


@each_kind
def test_kinds_have_a_category_short_names_and_few_columns(model):
    spec = definition(model)["spec"]
    columns = {column["name"]: column.get("priority", 0) for column in spec["versions"][0]["additionalPrinterColumns"]}
    assert spec["names"]["categories"] == ["trimtab"]
    assert {"vm", "vms", "vmi", "vmis", "vmim"}.isdisjoint(spec["names"]["shortNames"])
    assert [columns[name] for name in ["Age"] + ["Ready"] * model.reconciled] == [0] * (1 + model.reconciled)
    assert list(columns.values()).count(0) <= 8
    assert list(columns.values()) == sorted(columns.values())


def test_events_mark_transitions(changes):
    told = set()
    for _, old, new in changes["statuses"]:
        assert list(transitions(new, new)) == []
        told |= {(word, warning) for warning, word, _ in transitions(old, new)}
    assert all(CAMEL_CASE.fullmatch(word) for word, _ in told)
    trouble, routine = ("InvalidSpec", "Failed", "Offline"), ("Scheduled", "Admitted", "Succeeded", "Moved")
    expected = {(word, word in trouble) for word in trouble + routine}
    assert {entry for entry in told if entry[0] in trouble + routine} == expected


def options(command):
    return {flag: parameter for parameter in command.params for flag in parameter.opts}


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if "--kubeconfig" in options(command)])
def test_cluster_commands_take_kubectls_flags(name):
    lists = {"-A", "--all-namespaces"} if name in ("status", "capacity", "plan") else set()
    assert {"--context", "-n", "--namespace"} | lists <= options(COMMANDS[name]).keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_bad_usage_is_an_error_and_a_table_is_the_default(trimtab, name):
    result = trimtab.run(*name.split(), "--no-such-flag")
    assert (result.exit_code, result.stdout, "--no-such-flag" in result.stderr) == (2, "", True)
    if output := options(COMMANDS[name]).get("-o"):
        assert (output.default, {"json", "yaml"} <= set(output.type.choices)) == ("table", True)


@pytest.mark.parametrize(
    ("words", "status"),
    [("plan", 0), ("plan --check", 1), ("status", 0), ("why large", 0), ("capacity --cpu 1 --memory 1Gi", 0)],
)
def test_only_data_goes_to_standard_output(trimtab, words, status):
    pool = [node("a"), workload("large", memory=999), rule("r", "Apart", ["absent"])]
    as_json, as_yaml = (trimtab.run(*words.split(), "-f", "-", "-o", form, stdin=pool) for form in ("json", "yaml"))
    assert (as_json.exit_code, as_yaml.exit_code) == (status, status)
    assert json.loads(as_json.stdout).keys() == yaml.safe_load(as_yaml.stdout).keys()
