"""A node's GPUs, storage, images and address ranges."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, TypeVar

from pydantic import Field, StringConstraints

from trimtab.api.base import Count, Flag, Model, Problem, keyed_by
from trimtab.api.quantities import Bytes

T = TypeVar("T")
Word = Annotated[str, StringConstraints(min_length=1, max_length=253)]
Network = IPv4Network | IPv6Network

_LONGEST_IPV6_PREFIX = 120


def repeats(field: str, names: Iterable[str]) -> Iterator[Problem]:
    for name, count in Counter(names).items():
        if count > 1:
            yield Problem(field, f"lists {name} more than once")


class Gpu(Model):
    address: Word
    """Its PCI address, such as 0000:41:00.0."""
    model: str = Field("", max_length=253)
    """Its model, such as a100."""
    iommu_group: Count | None = None
    """Its IOMMU group. The GPUs of one group are allocated together. If omitted, it is in a group of its own."""


class Device(Model):
    name: Word
    """The device's name."""
    capacity: Bytes
    """Its size."""
    enabled: Flag = True
    """A disabled device takes no new volumes."""


class Backend(Model):
    name: Word
    """The name of a storage service on the host."""
    weight: Count = 100
    """Its share of new volumes. With 0 it takes none."""
    copy_on_access: Flag = False
    """Whether it can start from a boot volume before the image is copied in full."""


class Storage(Model):
    devices: tuple[Device, ...] = Field((), max_length=256, json_schema_extra=keyed_by("name"))
    """The devices that volumes go on."""
    backends: tuple[Backend, ...] = Field((), max_length=64, json_schema_extra=keyed_by("name"))
    """The services that serve volumes. If omitted, volumes are allocated without a backend."""


class Image(Model):
    name: Word
    """The image's name."""
    version: str = Field("", max_length=253)
    """Its version. Numbers in it compare as numbers."""
    active: Flag = True
    """Only an active image is used."""


class NodeNetwork(Model):
    ipv4: tuple[Word, ...] = Field((), max_length=256)
    """Ranges of public addresses routed to the host, such as 203.0.113.0/28. The host keeps the very first address."""
    ipv6: Word | None = None
    """A prefix routed to the host, such as 2001:db8:1::/64. Workloads get prefixes that are 16 bits longer."""

    @cached_property
    def ranges(self) -> dict[str, Network | None]:
        """By field. None for one that cannot be read."""
        texts = {f"spec.network.ipv4[{number}]": (text, 4) for number, text in enumerate(self.ipv4)}
        texts |= {"spec.network.ipv6": (self.ipv6, 6)} if self.ipv6 else {}
        return {field: _network(*entry) for field, entry in texts.items()}

    def problems(self) -> Iterator[Problem]:
        for field, network in self.ranges.items():
            if network is None:
                example = f"2001:db8:1::/64, up to /{_LONGEST_IPV6_PREFIX}" if "ipv6" in field else "203.0.113.0/28"
                yield Problem(field, f"must be a range that begins at its first address, such as {example}")
        for earlier, later in overlaps((network, field) for field, network in self.ranges.items() if network):
            yield Problem(later, f"overlaps {earlier}")


def overlaps(ranges: Iterable[tuple[Network, T]]) -> Iterator[tuple[T, T]]:
    """The owners of each range and of a range inside it, outer first. CIDR ranges never overlap only in part."""
    outer = None
    for network, owner in sorted(ranges, key=lambda entry: (entry[0].version, int(entry[0][0]), entry[0].prefixlen)):
        if outer is not None and outer[0].version == network.version and network[0] in outer[0]:
            yield outer[1], owner
        else:
            outer = network, owner


def _network(text: str, version: int) -> Network | None:
    try:
        network = ip_network(text)
    except ValueError:
        return None
    return network if network.version == version and network.prefixlen <= _LONGEST_IPV6_PREFIX else None
