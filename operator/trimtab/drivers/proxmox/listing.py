"""The reply of /cluster/resources, as rows that can be relied on."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trimtab.api.base import Json
from trimtab.api.quantities import MAX_BYTES, MAX_CORES
from trimtab.drivers.platform import PlatformError

GuestType = Literal["qemu", "lxc"]
Size = Annotated[int, Field(ge=0, le=MAX_BYTES)]

_PREFIXES: dict[GuestType, str] = {"qemu": "vm", "lxc": "ct"}
_IN_TRANSIT = ("migrate", "relocate")
_AT_REST = (None, "started", "stopped", "disabled", "ignored")


class _Row(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    node: str = Field(min_length=1, max_length=253)
    status: str = "unknown"
    disk: Size | None = None
    maxdisk: Size | None = None

    @property
    def has_status(self) -> bool:
        return "status" in self.model_fields_set


class _Measured(_Row):
    maxcpu: float | None = Field(None, ge=0, le=MAX_CORES)
    maxmem: Size | None = None
    cpu: float | None = Field(None, ge=0, le=100)  # a share of maxcpu
    mem: Size | None = None
    hastate: str | None = None

    @property
    def cores_used(self) -> float | None:
        return None if self.cpu is None or self.maxcpu is None else round(self.cpu * self.maxcpu, 3)


class Host(_Measured):
    status: Literal["online", "offline", "unknown"] = "unknown"
    uptime: int | None = None
    arch: str | None = Field(None, alias="host-arch")  # Proxmox leaves out x86_64.

    @property
    def online(self) -> bool:
        return self.status == "online" and bool(self.maxcpu and self.maxmem) and self.hastate not in ("fence", "gone")

    @property
    def available(self) -> bool:
        """Whether HA would put a guest here."""
        return self.online and self.hastate != "maintenance"


class Guest(_Measured):
    type: GuestType
    vmid: int = Field(ge=1, le=999_999_999)
    name: str = ""
    template: bool = False
    memhost: Size | None = None
    tags: str = ""
    pool: str = ""
    lock: str | None = None

    @property
    def workload(self) -> str:
        return f"{_PREFIXES[self.type]}-{self.vmid}"

    @property
    def sid(self) -> str:
        """Its name in HA."""
        return f"{_PREFIXES[self.type]}:{self.vmid}"

    @property
    def described(self) -> bool:
        return self.status != "unknown" and self.maxcpu is not None and bool(self.maxmem)

    @property
    def running(self) -> bool:
        """A paused VM still uses its memory."""
        return self.status != "stopped"

    @property
    def managed(self) -> bool:
        return self.hastate not in (None, "ignored")

    @property
    def moved_by_ha(self) -> bool:
        return self.hastate in _IN_TRANSIT

    @property
    def in_transit(self) -> bool:
        return self.moved_by_ha or self.lock == "migrate"

    @property
    def locked_by(self) -> str | None:
        return self.lock or (None if self.hastate in _AT_REST else f"HA ({self.hastate})")


class Storage(_Row):
    storage: str
    plugintype: str = ""
    shared: bool = False

    @property
    def available(self) -> bool:
        return self.status == "available"

    @property
    def free(self) -> int:
        return 0 if self.disk is None or self.maxdisk is None else max(self.maxdisk - self.disk, 0)


def guest_of(workload: str) -> tuple[GuestType, int] | None:
    """The type and id behind a workload's name."""
    match = re.fullmatch(r"(vm|ct)-([1-9][0-9]{0,8})", workload)
    return ("qemu" if match[1] == "vm" else "lxc", int(match[2])) if match else None


@dataclass
class Listing:
    hosts: dict[str, Host] = field(default_factory=dict)
    guests: dict[str, Guest] = field(default_factory=dict)  # by workload, templates included
    storages: dict[str, dict[str, Storage]] = field(default_factory=dict)  # by name, and then by host
    faults: list[str] = field(default_factory=list)  # rows of hosts and guests that cannot be used
    incomplete: set[str] = field(default_factory=set)  # the hosts that those rows are on
    ignored: list[str] = field(default_factory=list)  # faults that cost only a figure, or a storage on one host

    def storages_on(self, host: str) -> list[Storage]:
        return [rows[host] for rows in self.storages.values() if host in rows]

    def type_of(self, storage: str) -> str:
        """Empty for one that the token cannot see."""
        return next((row.plugintype for row in self.storages.get(storage, {}).values() if row.plugintype), "")

    def is_shared(self, storage: str) -> bool:
        return any(row.shared for row in self.storages.get(storage, {}).values())


_MODELS: dict[str, type[Host | Guest | Storage]] = {"node": Host, "qemu": Guest, "lxc": Guest, "storage": Storage}
_FIGURES = {"cpu", "mem", "memhost", "disk", "maxdisk", "uptime"}


def read_listing(reply: Any) -> Listing:
    """From the API's reply, or from pvesh's, which lacks the wrapper."""
    rows = reply.get("data") if isinstance(reply, dict) else reply
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise PlatformError("BadReply", "the listing is not a list of rows, as /cluster/resources gives")
    listing = Listing()
    for number, given in enumerate(rows, 1):
        name = f"row {number} ({str(given.get('id', 'no id'))[:80]})"
        row, fault = _read_row({key: value for key, value in given.items() if value is not None})
        usable = row is not None and row.has_status
        if isinstance(row, Storage):
            listing.storages.setdefault(row.storage, {})[row.node] = row
        elif row is not None and row is not (
            listing.hosts.setdefault(row.node, row)
            if isinstance(row, Host)
            else listing.guests.setdefault(row.workload, row)
        ):
            usable, fault = False, "is listed twice"
        if fault and (usable or given.get("type") == "storage"):
            listing.ignored.append(f"{name}: {fault}")
        elif fault:
            listing.faults.append(f"{name}: {fault}")
            listing.incomplete.add(str(given.get("node")))
    return listing


def _read_row(fields: Json) -> tuple[Host | Guest | Storage | None, str | None]:
    """As much of a row as can be trusted, and its first fault."""
    if (model := _MODELS.get(str(fields.get("type")))) is None:
        if "type" not in fields:
            return None, "type: is missing"
        return None, f"type: must be qemu or lxc, not {str(fields['type'])[:20]!r}" if "vmid" in fields else None
    try:
        return model.model_validate(fields), None if "status" in fields else "status: is missing"
    except ValidationError as error:
        messages = {str(each["loc"][0]): each["msg"] for each in error.errors()}
    wrong = min(messages, key=lambda key: key in _FIGURES)
    fault = f"{wrong}: {messages[wrong].replace('Input should', 'must').replace('Field required', 'is missing')}"
    # What a row can do without. Without its status, a host counts as offline and a storage as not available.
    dispensable = _FIGURES | {"status"} | ({"plugintype", "shared"} if model is Storage else set())
    if messages.keys() - dispensable:
        return None, fault
    dropped = messages.keys() | (set() if wrong in _FIGURES else {"status"})
    row = model.model_validate({key: value for key, value in fields.items() if key not in dropped})
    return row, fault if "status" in fields else "status: is missing"
