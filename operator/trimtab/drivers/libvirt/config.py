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
    memory: Annotated[Bytes, Field(gt=0)] | None = None


class HostConfig(Model):
    uri: Uri
    peer_uri: Uri | None = None  # by which the other hosts reach its libvirt
    migration_uri: Uri | None = None  # to which they send a guest's memory
    capacity: StatedCapacity = StatedCapacity()
    load: Literal["Host", "Guests"] = "Host"


HostOrUri = Annotated[HostConfig, BeforeValidator(lambda value: {"uri": value} if isinstance(value, str) else value)]


class LibvirtConfig(Model):
    hosts: dict[Name, HostOrUri] = Field(default_factory=dict)
    shared_paths: tuple[Annotated[str, AfterValidator(_absolute)], ...] = ()
    shared_networks: tuple[str, ...] = ()
    bandwidth_mib: PositiveCount | None = Field(None, alias="bandwidthMiB")
    auto_converge: Flag = True
    tls: Flag = False
    delete_source_disks: Flag = False
    timeout_seconds: PositiveSeconds = 15

    @model_validator(mode="after")
    def _check_hosts(self) -> Self:
        if not self.hosts:
            raise ValueError("no host is given: pass --host NAME=URI, or list hosts in the --config file")
        [(uri, times)] = Counter(host.uri for host in self.hosts.values()).most_common(1)
        if times > 1:
            raise ValueError(f"hosts: {uri} is given for more than one host")
        return self
