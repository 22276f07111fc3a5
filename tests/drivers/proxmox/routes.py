"""The requests that the fake Proxmox serves, and their check against the published schema where that is at hand."""

import json
import re
from dataclasses import dataclass
from functools import cache

from tests.support.shared import BACKEND_DATA

_PATTERNS = {"integer": r"-?\d+", "number": r"-?[\d.]+", "boolean": "[01]", "string": ".*"}
# A parameter that is not named here is a string.
_TYPES = dict.fromkeys(("vmid", "limit", "bwlimit"), "integer") | dict.fromkeys(
    ("online", "restart", "with-local-disks", "with-conntrack-state"), "boolean"
)


@dataclass(frozen=True)
class Route:
    method: str
    template: str
    privilege: str | None = None  # on the guest if the path names one, and otherwise on /
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    versions: tuple[str, ...] = ("8.4", "9.1")
    published: bool = True  # whether the excerpts of the schemas have it
    from_nine: tuple[str, ...] = ()  # further optional parameters

    @property
    def handler(self):
        """The name of the method of `Cluster` that answers."""
        words = [word for word in self.template.split("/") if word and not word.startswith("{")]
        return "_".join([self.method.lower(), *words])

    def match(self, path):
        return re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.template), path)

    def errors(self, version, given):
        """What is wrong with each parameter, by our own list and by the published schema."""
        required = (*re.findall(r"\{(\w+)\}", self.template), *self.required)
        ours = {
            name: {"type": _TYPES.get(name, "string"), "optional": name not in required}
            for name in (*required, *self.optional, *(self.from_nine if version.startswith("9") else ()))
        }
        errors = _errors(ours, given)
        if self.published and (schema := published_schema(version)):
            errors |= _errors(schema[self.template][self.method]["parameters"].get("properties", {}), given)
        return errors


_VM, _CONTAINER, _TASKS = "/nodes/{node}/qemu/{vmid}", "/nodes/{node}/lxc/{vmid}", "/nodes/{node}/tasks"
_VM_OPTIONS = ("online", "with-local-disks", "bwlimit")
ROUTES = [
    Route("GET", "/version"),
    Route("GET", "/access/permissions"),
    Route("GET", "/access/acl", published=False),
    Route("GET", "/cluster/resources"),
    Route("GET", "/cluster/replication", published=False),
    Route("GET", "/cluster/status", "Sys.Audit"),
    Route("GET", "/cluster/options", "Sys.Audit"),
    Route("GET", "/cluster/ha/resources", "Sys.Audit"),
    Route("GET", "/cluster/ha/status/manager_status", "Sys.Audit"),
    Route("GET", "/cluster/ha/groups", "Sys.Audit"),
    Route("GET", "/cluster/ha/rules", "Sys.Audit", versions=("9.1",)),
    Route("GET", "/nodes/{node}/status", "Sys.Audit", published=False),
    Route("GET", "/nodes/{node}/network", optional=("type",), published=False),
    Route("GET", "/nodes/{node}/rrddata", "Sys.Audit", ("timeframe",), ("cf",), published=False),
    Route("GET", f"{_VM}/config", "VM.Audit", optional=("current",), published=False),
    Route("GET", f"{_VM}/migrate", "VM.Migrate"),
    Route("POST", f"{_VM}/migrate", "VM.Migrate", ("target",), _VM_OPTIONS, from_nine=("with-conntrack-state",)),
    Route("GET", f"{_VM}/status/current", "VM.Audit", published=False),
    Route("GET", f"{_CONTAINER}/status/current", "VM.Audit", published=False),
    Route("GET", "/nodes/{node}/capabilities/qemu/migration", "Sys.Audit", versions=("9.1",), published=False),
    Route("GET", f"{_CONTAINER}/config", "VM.Audit", published=False),
    Route("GET", f"{_CONTAINER}/migrate", "VM.Migrate", versions=("9.1",)),
    Route("POST", f"{_CONTAINER}/migrate", "VM.Migrate", ("target",), ("restart", "bwlimit")),
    Route("GET", f"{_VM}/rrddata", "VM.Audit", ("timeframe",), ("cf",), published=False),
    Route("GET", f"{_CONTAINER}/rrddata", "VM.Audit", ("timeframe",), ("cf",), published=False),
    Route("GET", _TASKS, optional=("vmid", "source", "limit")),
    Route("GET", _TASKS + "/{upid}/status"),
    Route("GET", _TASKS + "/{upid}/log", optional=("limit",)),
    Route("DELETE", _TASKS + "/{upid}"),
]


@cache
def published_schema(version):
    path = BACKEND_DATA / f"proxmox-api-{version}.json"
    return json.loads(path.read_text()) if path.exists() else None


def converted(parameters):
    return {name: int(value) if name in _TYPES else value for name, value in parameters.items()}


def _errors(properties, given):
    errors = {name: "is missing" for name, rule in properties.items() if not rule.get("optional") and name not in given}
    for name, value in given.items():
        rule = properties.get(name)
        if rule is None:
            errors[name] = "is unknown"
        elif not re.fullmatch(_PATTERNS[rule["type"]], value) or value not in rule.get("enum", [value]):
            errors[name] = f"{value} is of the wrong type"
        elif "minimum" in rule and float(value) < float(rule["minimum"]):
            errors[name] = "is too small"
    return errors
