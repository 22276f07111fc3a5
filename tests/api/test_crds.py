"""The generated CRDs and reference, and the API conventions that a schema shows."""

import pytest

from tests.support.shared import ROOT
from trimtab.api.crds import definition, render_crds, schema
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.reference import render_reference


def fields(node, path=""):
    for name, child in node.get("properties", {}).items():
        yield f"{path}.{name}", child
        yield from fields(child.get("items", child), f"{path}.{name}")


def test_committed_crds_match_the_models():
    committed = {path.name: path.read_text() for path in (ROOT / "crds").glob("*.yaml")}
    assert committed == render_crds(), "run `make generate`"


def test_the_committed_reference_matches_the_models(trimtab):
    assert (ROOT / "docs/reference/fields.md").read_text() == render_reference(), "run `make generate`"
    assert trimtab.run("crds", "--reference").stdout == render_reference()


@pytest.mark.parametrize("model", ALL_KINDS.values())
def test_the_reference_describes_every_field(model):
    page = render_reference().replace("\\", "")
    for path, field in fields(schema(model)):
        assert path.count(".") == 1 or field["description"] in page, path


@pytest.mark.parametrize("model", ALL_KINDS.values())
def test_every_field_is_described_and_none_is_a_float(model):
    for path, field in fields(schema(model)):
        assert field.get("description") or path == ".metadata", path
        assert field.get("type") != "number", path
        assert (field.get("format") == "date-time") == path.endswith(("Time", ".time")), path


@pytest.mark.parametrize("model", ALL_KINDS.values())
def test_flux_waits_for_exactly_the_reconciled_kinds(model):
    default = schema(model)["properties"]["status"].get("default")
    assert default == (None if model.kind in ("UsageReport", "Driver") else {"observedGeneration": -1})


@pytest.mark.parametrize("model", ALL_KINDS.values())
def test_every_column_shows_a_field_that_exists(model):
    known = {path for path, _ in fields(schema(model))} | {".metadata.creationTimestamp"}
    for column in definition(model)["spec"]["versions"][0]["additionalPrinterColumns"]:
        head, _, tail = column["jsonPath"].partition("[")
        assert head + tail.rpartition("]")[2] in known


def test_defaults_that_depend_on_other_fields_stay_out_of_the_schema():
    workload, policy = (dict(fields(schema(ALL_KINDS[kind]))) for kind in ("ComputeWorkload", "SchedulingPolicy"))
    assert "default" not in workload[".spec.mobility"]
    assert "default" not in policy[".spec.rebalancing.thresholdPercent"]
    assert policy[".spec.rebalancing.mode"]["default"] == "Recommend"


def defaults_in_atomic_values(node, path="", atomic=False):
    if atomic and "default" in node:
        yield path
    whole_list = node.get("type") == "array" and node.get("x-kubernetes-list-type") != "map"
    children = node.get("properties", {}) | {key: node[key] for key in ("items", "additionalProperties") if key in node}
    for name, child in children.items():
        inside = atomic or whole_list or node.get("x-kubernetes-map-type") == "atomic"
        yield from defaults_in_atomic_values(child, f"{path}.{name}", inside)


def served_schema(model):
    return definition(model)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


@pytest.mark.parametrize("model", ALL_KINDS.values())
def test_the_api_server_adds_no_default_inside_an_atomic_list_or_map(model):
    assert list(defaults_in_atomic_values(served_schema(model))) == []


def test_a_default_that_is_left_to_the_operator_is_still_documented():
    zone = dict(fields(served_schema(ALL_KINDS["SchedulingPolicy"])))[".spec.rebalancing.windows.timeZone"]
    assert zone["description"].endswith('Defaults to "UTC".')
    assert "| `spec.rebalancing.windows[].timeZone` | string | `UTC` |" in render_reference()
