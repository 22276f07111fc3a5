"""What a workload may need besides CPU and memory: a slice, GPUs, volumes, addresses, and the kind of node."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from trimtab.api.base import WHOLE, Flag, Label, Model, Name, keyed_by
from trimtab.api.inventory import Word
from trimtab.api.quantities import Bytes

CpuPolicy = Literal["Shared", "Pinned", "DedicatedSlice", "SharedSlice"]
# One value or a list of them. A schema cannot say that, so the operator checks it.
LabelValues = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True}),
]


class SliceNeed(Model):
    family: Label = "standard"
    """A shared slice takes workloads of one family and one number of cores."""
    cores: Annotated[int, Field(strict=True, ge=1, le=8192), WHOLE] | None = None
    """Physical cores, each of the node's threadsPerCore CPUs. If omitted, as many as resources.cpu needs."""
    memory: Bytes | None = None
    """The slice's memory. If omitted, its cores times the policy's placement.sliceMemory, rounded down to GiB."""


class GpuNeed(Model):
    count: Annotated[int, Field(strict=True, ge=0, le=256), WHOLE] = 1
    """How many GPUs. Other GPUs in the same IOMMU groups are allocated with them."""
    models: tuple[Word, ...] = Field((), max_length=64)
    """The acceptable models. If omitted, any model."""


class Volume(Model):
    name: Label
    """The volume's name."""
    size: Bytes = 0
    """Its size. Only a read-only volume may leave it out."""
    boot: Flag = False
    """Whether it is made from spec.image, and booted from."""
    encrypted: Flag = False
    """Whether it gets a key of its own in a Secret. This cannot change once the volume exists."""
    skip_sync: Flag = False
    """Whether the engine may skip flushing writes to it."""
    read_only: Flag = False
    """Whether it is a read-only view of an image."""
    image: str = Field("", max_length=253)
    """For a read-only volume: the image, which must be active on the node."""
    max_iops: Annotated[int, Field(strict=True, ge=1, le=2**31 - 1), WHOLE] | None = None
    """The limit on operations per second."""
    max_read_bytes_per_second: Bytes | None = None
    """The limit on bytes read per second."""
    max_write_bytes_per_second: Bytes | None = None
    """The limit on bytes written per second."""


class NetworkNeed(Model):
    ipv4: Flag = False
    """Whether it needs a public IPv4 address."""


class Needs(Model):
    """What the allocators are asked for, besides amounts."""

    cpu_policy: CpuPolicy = "Shared"
    """Pinned takes whole CPUs for the whole part of resources.cpu, and shares of one more for the fraction.
    DedicatedSlice takes a slice of its own, and SharedSlice a part of one."""
    slice: SliceNeed | None = None
    """The slice, for DedicatedSlice and SharedSlice."""
    gpus: GpuNeed | None = None
    """GPUs to pass through."""
    image: str = Field("", max_length=253)
    """The boot image, which must be active on the node."""
    volumes: tuple[Volume, ...] = Field((), max_length=64, json_schema_extra=keyed_by("name"))
    """Volumes on the node's own devices."""
    distinct_devices: Flag = False
    """Whether each volume needs a device of its own."""
    network: NetworkNeed | None = None
    """Addresses beyond the IPv6 prefix and the host link that it gets on any node with a network."""

    @property
    def sliced(self) -> bool:
        return self.cpu_policy in ("DedicatedSlice", "SharedSlice")

    @property
    def gpu_count(self) -> int:
        return self.gpus.count if self.gpus else 0


class NodeChoice(Model):
    only: tuple[Name, ...] = Field((), max_length=10_000)
    """If given, the only nodes that may receive it."""
    except_: tuple[Name, ...] = Field((), alias="except", max_length=10_000)
    """Nodes that may not receive it."""
    require: dict[str, LabelValues] = Field(default_factory=dict, max_length=64)
    """Required node labels, each with its acceptable values, such as kubernetes.io/arch: [arm64]."""
    prefer: dict[str, LabelValues] = Field(default_factory=dict, max_length=64)
    """Preferred node labels, written as in require. Other nodes are used when no preferred one fits."""
    allow_cordoned: Flag = False
    """Whether it may be placed on a Cordoned node, or moved there by a person."""
