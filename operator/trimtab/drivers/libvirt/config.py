"""The libvirt driver's configuration."""

import posixpath
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trimtab.api.base import Flag, Model, Name, PositiveCount, PositiveSeconds
from trimtab.api.quantities import Bytes, Cores


def _uri(text: str) -> str:
    """libvirt would take an empty or partial one for this machine."""
    if "://" not in text or not text.isprintable():
        raise ValueError("must be a URI, such as qemu+ssh://root@kvm1/system")
    return text


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("must be an absolute path")
    return posixpath.normpath(path)


Uri = Annotated[str, AfterValidator(_uri)]


class StatedCapacity(Model):
    cpu: Annotated[Cores, Field(gt=0)] | None = None
    """The cores that guests may have. By default, all of the host's."""
    memory: Annotated[Bytes, Field(gt=0)] | None = None
    """The memory that guests may have. By default, all of the host's."""


class HostConfig(Model):
    uri: Uri
    """Where the driver reaches the host's libvirt, such as `qemu+ssh://root@kvm1/system`."""
    peer_uri: Uri | None = None
    """Where the other hosts reach this host's libvirt. By default, at `uri`."""
    migration_uri: Uri | None = None
    """Where the other hosts send a guest's memory, such as `tcp://10.0.9.1`. By default, to the host's name."""
    capacity: StatedCapacity = StatedCapacity()
    """The part of the host that guests may have, for a machine that also does other work."""
    load: Literal["Host", "Guests"] = "Host"
    """`Host` measures the whole machine. `Guests` adds up the guests' usage, which suits a stated `capacity`."""


HostOrUri = Annotated[HostConfig, BeforeValidator(lambda value: {"uri": value} if isinstance(value, str) else value)]


class LibvirtConfig(Model):
    hosts: dict[Name, HostOrUri] = Field(default_factory=dict)
    """The hosts, by the name of their ComputeNode. A plain string is short for `uri`. `--host` replaces them."""
    shared_paths: tuple[Annotated[str, AfterValidator(_absolute)], ...] = ()
    """Folders and devices that are the same storage on every host. `--shared-path` replaces them."""
    shared_networks: tuple[str, ...] = ()
    """NAT, routed or isolated networks whose guests may move, although such a network is local to each host."""
    bandwidth_mib: PositiveCount | None = Field(None, alias="bandwidthMiB")
    """MiB a second for each move. By default, there is no limit."""
    auto_converge: Flag = True
    """Slows a guest that writes to its memory faster than the move copies it."""
    tls: Flag = False
    """Encrypts a move, with QEMU's own certificates on the hosts. Otherwise memory crosses the network in the clear."""
    delete_source_disks: Flag = False
    """Deletes the old image after a disk copy, unless a domain on the source uses it or a volume is based on it."""
    timeout_seconds: PositiveSeconds = 15
    """A host that does not answer within this time is Offline."""

    @model_validator(mode="after")
    def _check_hosts(self) -> Self:
        if not self.hosts:
            raise ValueError("no host is given: pass --host NAME=URI, or list hosts in the --config file")
        [(uri, times)] = Counter(host.uri for host in self.hosts.values()).most_common(1)
        if times > 1:
            raise ValueError(f"hosts: {uri} is given for more than one host")
        return self
