"""A host's UsageReport."""

from collections.abc import Iterable

from trimtab.api.base import Json
from trimtab.api.instants import format_instant
from trimtab.api.quantities import format_bytes, format_cores
from trimtab.api.usage_report import UsageReport
from trimtab.drivers.naming import object_name
from trimtab.drivers.platform import Found
from trimtab.drivers.proxmox.listing import Guest, Host


def usage_report(host: Host, guests: Iterable[Guest], reclaimable: int, now: float | None) -> Found | None:
    """With each figure that there is. Where the host's is missing, its guests' take its place."""
    usage = _usage(host.cores_used, host.mem) | (
        {"reclaimableMemory": format_bytes(reclaimable)} if reclaimable else {}
    )
    samples = {guest.workload: _usage(guest.cores_used, guest.memhost or guest.mem) for guest in guests}
    if not host.online or not (usage or any(samples.values())):
        return None
    spec: Json = {} if now is None else {"sampleTime": format_instant(now)}
    spec |= {"usage": usage} if usage else {}
    spec["workloads"] = [{"name": name} | sample for name, sample in samples.items()]
    return Found(UsageReport, object_name(host.node), spec)


def _usage(cores: float | None, memory: int | None) -> Json:
    cpu = {} if cores is None else {"cpu": format_cores(cores)}
    return cpu | ({} if memory is None else {"memory": format_bytes(memory)})
