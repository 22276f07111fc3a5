"""The reply of /cluster/resources, as rows that can be relied on."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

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
    uptime: int | None = None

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
    maxdisk: int = 0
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


def guest_of(workload: str) -> tuple[GuestType, int] | None:
    """The type and id behind a workload's name."""
    match = re.fullmatch(r"(vm|ct)-([1-9][0-9]{0,8})", workload)
    return ("qemu" if match[1] == "vm" else "lxc", int(match[2])) if match else None


@dataclass
class Listing:
    hosts: dict[str, Host] = field(default_factory=dict)
    guests: dict[str, Guest] = field(default_factory=dict)  # by workload, templates included
    storages: list[Storage] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # rows that cannot be read
    incomplete: set[str] = field(default_factory=set)  # the hosts that those rows are on

    def hosts_with(self, storage: str) -> set[str]:
        """The status of an offline host's storage is unknown, so having a row is all that counts."""
        return {row.node for row in self.storages if row.storage == storage}


_MODELS: dict[str, type[Host | Guest | Storage]] = {"node": Host, "qemu": Guest, "lxc": Guest, "storage": Storage}


def read_listing(reply: Any) -> Listing:
    """From the API's reply, or from pvesh's, which lacks the wrapper."""
    rows = reply.get("data") if isinstance(reply, dict) else reply
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise PlatformError("BadReply", "the listing is not a list of rows, as /cluster/resources gives")
    listing = Listing()
    for number, fields in enumerate(rows, 1):
        if (model := _MODELS.get(str(fields.get("type")))) is None:
            continue
        name = f"row {number} ({str(fields.get('id', 'no id'))[:80]})"
        try:
            row = model.model_validate({key: value for key, value in fields.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            listing.faults.append(f"{name}: {first['loc'][0]}: {first['msg'].replace('Input should', 'must')}")
            listing.incomplete.add(str(fields.get("node")))
            continue
        if isinstance(row, Storage):
            listing.storages.append(row)
            continue
        same = (
            listing.hosts.setdefault(row.node, row)
            if isinstance(row, Host)
            else listing.guests.setdefault(row.workload, row)
        )
        if same is not row:
            listing.faults.append(f"{name}: is listed twice")
            listing.incomplete.add(row.node)
    return listing
