"""The config files, from their models, and the chart's values, from values.yaml and its schema."""

import json
from collections.abc import Iterable, Iterator
from itertools import takewhile

import yaml
from pydantic import BaseModel

from trimtab.api.base import Json
from trimtab.drivers.exec.config import ExecConfig
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.serve.config import Config

from .markdown import codes, prose, table
from .sources import MANIFESTS

SOURCE = "the config models and the chart's values"

_DRIVERS: dict[str, type[BaseModel]] = {"exec": ExecConfig, "libvirt": LibvirtConfig, "prometheus": PrometheusConfig}

Field = tuple[str, Json, bool]  # its path, its schema, and whether it is required


def blocks() -> Iterator[str]:
    yield "# Settings"
    yield (
        "This page lists the settings of `trimtab serve`, of the Helm chart, and of the drivers that have a config "
        "file. The other drivers have only [options](commands.md), and a pool's own settings are in its "
        "[SchedulingPolicy](fields.md#schedulingpolicy)."
    )
    yield (
        "All these files are YAML, and an unknown setting is refused. `[]` stands for each item of a list, and `NAME` "
        "for each key of a map. A *required* setting is required only where its parent is given."
    )
    yield "## trimtab serve"
    yield from _config_file(Config, "trimtab serve", "../tasks/serve.md")
    yield "## Helm chart"
    yield "These are the values of `manifests/chart`. [Installing](../tasks/install.md) has examples."
    yield _table(_chart_values())
    for platform, model in _DRIVERS.items():
        yield f"## trimtab driver {platform}"
        yield from _config_file(model, f"trimtab driver {platform}", f"../drivers/{platform}.md")


def _config_file(model: type[BaseModel], command: str, page: str) -> Iterator[str]:
    schema = model.model_json_schema()
    about = prose(schema.get("description", ""))
    yield f"`{command}` takes this file as `--config`, and [its page]({page}) has an example. {about}".rstrip()
    yield _table(_fields(schema, schema["$defs"]))


def _chart_values() -> Iterator[Field]:
    """A value is described by the comment above it. Those that values.yaml cannot show are described in the schema."""
    schema = json.loads((MANIFESTS / "chart" / "values.schema.json").read_text(encoding="utf-8"))
    text = (MANIFESTS / "chart" / "values.yaml").read_text(encoding="utf-8")
    given = dict(_commented(yaml.compose(text), yaml.safe_load(text), text.splitlines()))
    for path, field, required in _fields(schema, schema["definitions"]):
        if about := given.get(path.removesuffix("[]")):
            yield path, field | about, False
        elif "description" in field:
            yield path, field, required


def _commented(node: yaml.Node | None, values: Json, lines: list[str], above: str = "") -> Iterator[tuple[str, Json]]:
    assert isinstance(node, yaml.MappingNode), f"values.yaml: {above.rstrip('.')} needs a comment above it"
    for key, child in node.value:
        before = (line.strip() for line in reversed(lines[: key.start_mark.line]))
        comment = [line.removeprefix("#") for line in takewhile(lambda line: line.startswith("#"), before)]
        path, value = above + key.value, values[key.value]
        if comment:
            yield path, {"description": " ".join(reversed(comment)), "default": value}
        else:
            yield from _commented(child, value, lines, f"{path}.")


def _fields(parent: Json, definitions: Json, above: str = "") -> Iterator[Field]:
    for name, declared in parent.get("properties", {}).items():
        field = inner = _resolved(declared, definitions)
        path = below = above + name
        if "properties" in field.get("items", {}):
            path = below = f"{path}[]"
            inner = field["items"]
        elif "patternProperties" in field:
            below, [inner] = f"{path}.NAME", field["patternProperties"].values()
        yield path, field, name in parent.get("required", ())
        yield from _fields(_resolved(inner, definitions), definitions, f"{below}.")


def _resolved(field: Json, definitions: Json) -> Json:
    """With a reference followed, and without the null that an optional field allows."""
    field = dict(field)
    if "anyOf" in field:
        field = field.pop("anyOf")[0] | field
    if "$ref" in field:
        field = definitions[field.pop("$ref").rpartition("/")[2]] | field
    if "items" in field:
        field["items"] = _resolved(field["items"], definitions)
    return field


def _table(fields: Iterable[Field]) -> str:
    rows = (
        [f"`{path}`", _type(field), "required" if required else _default(field), prose(field["description"])]
        for path, field, required in fields
    )
    return table(["Setting", "Type", "Default", "Description"], rows)


def _type(field: Json) -> str:
    if "enum" in field:
        return codes(field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    return "map" if field.get("type") == "object" and "properties" not in field else field.get("type", "quantity")


def _default(field: Json) -> str:
    """A model's default is given by those of its fields."""
    value = field.get("default")
    if value in (None, "", [], {}) or ("properties" in field and "title" in field):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
