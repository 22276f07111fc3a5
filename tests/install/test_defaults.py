"""The API server adds nothing inside a value that is applied as a whole. Argo CD would show that as OutOfSync."""

import json

import pytest

from tests.install.tools import EVERY_DRIVER, PLATFORMS, SPARSE_POOL, documents, kustomize, stream, template
from trimtab.api.crds import schema
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.reference import fields

INSTALLATIONS = {
    "sparse pool": lambda: documents(SPARSE_POOL.read_text()),
    "staging": lambda: kustomize("gitops/example/pools/staging", namespace="default"),
    "production": lambda: kustomize("gitops/example/pools/production", namespace="default"),
    "chart": lambda: template(namespace="default", crds={"enabled": True}, drivers=EVERY_DRIVER),
    "kustomize": lambda: kustomize("cluster", "roles", *(f"drivers/{name}" for name in PLATFORMS), namespace="default"),
}


def changed(owned, written, stored, path):
    """The paths at which `stored` differs from `written`. A leaf of `owned`, from managedFields, is one value."""
    parts = {key: below for key, below in owned.items() if key != "."}
    # An empty map that is not atomic is a leaf too, but what is added to it is not the author's.
    if not parts and written not in (stored, {}):
        yield f"{path}: {written} became {stored}"
    for key, below in parts.items():
        if not key.startswith("v:"):
            yield from changed(below, part(written, key), part(stored, key), f"{path}.{key[2:]}")


def part(value, key):
    if key.startswith("f:"):
        return value.get(key[2:])
    wanted = json.loads(key.removeprefix("k:"))
    [item] = [item for item in value if all(item.get(name, wanted[name]) == wanted[name] for name in wanted)]
    return item


@pytest.mark.parametrize("name", INSTALLATIONS)
def test_what_is_applied_is_stored_as_it_was_written(box, name):
    written = INSTALLATIONS[name]()
    options = ["--server-side", "--field-manager=git", "--force-conflicts", "--dry-run=server", "--show-managed-fields"]
    stored = json.loads(box.kubectl("apply", *options, "-o", "json", "-f", "-", stdin=stream(written)).stdout)["items"]
    differences = []
    for before, after in zip(written, stored, strict=True):
        [owned] = [entry for entry in after["metadata"].get("managedFields", ()) if entry["manager"] == "git"] or [{}]
        assert owned or before["kind"] in ("ServiceAccount", "Namespace")  # These may have no field but a name.
        if owned:
            differences += changed(owned["fieldsV1"], before, after, f"{before['kind']}/{before['metadata']['name']}")
    assert differences == []


def test_the_sparse_pool_has_every_list_of_objects():
    def lists(value, path):
        if isinstance(value, dict):
            for name, child in value.items():
                yield from lists(child, f"{path}.{name}")
        elif isinstance(value, list):
            yield f"{path}[]"
            for item in value:
                yield from lists(item, f"{path}[]")

    found = {path for body in documents(SPARSE_POOL.read_text()) for path in lists(body, body["kind"])}
    paths = {f"{kind}.{path}" for kind, model in ALL_KINDS.items() for path, _, _ in fields(schema(model))}
    assert {path for path in paths if path.endswith("[]") and path.split(".")[1] == "spec"} - found == set()
