"""What a trace of workloads does not show, taken from the pool's own samples as the planner reads them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from trimtab.api.base import Metadata, Resource
from trimtab.api.policy import POLICY_NAME, SchedulingPolicy
from trimtab.model.arrays import CPU, MEMORY, Floats, sum_by_node
from trimtab.model.pool import Pool
from trimtab.model.samples import RawSample, newest
from trimtab.wording import amount, listed

_END_OF_TIME = 2**40  # Samples count here, however old they are.
_NOTABLE_SHARE = 0.01  # Less than this share of a node still counts, but gets no note.


@dataclass(frozen=True)
class HostBaseline:
    own: tuple[float, float] = (0, 0)  # nanocores and bytes that it uses beyond its reserve and its workloads
    cache: float = 0  # bytes that it reports, and that are no load
    merged: float = 0  # the share of its workloads' memory that it saves, as with KSM
    hidden: float = 0  # bytes that its workloads hold beyond what they report
    capacity: tuple[float, float] = (1, 1)


@dataclass(frozen=True)
class Baseline:
    hosts: Mapping[str, HostBaseline] = field(default_factory=dict)  # those with a sample
    # By workload: the share of its unused memory that it holds all the same. That goes with it when it moves.
    held: Mapping[str, float] = field(default_factory=dict)

    def notes(self, with_memory: bool) -> Iterator[str]:
        own, hidden, cache, merged = list[str](), list[str](), list[str](), list[str]()
        for name, host in self.hosts.items():
            least = _NOTABLE_SHARE * np.array(host.capacity)
            parts = [_rounded(host.own[each], each == CPU) for each in (CPU, MEMORY) if host.own[each] > least[each]]
            own += [f"{name} ({', '.join(parts)})"] * bool(parts)
            hidden += [f"{name} ({_rounded(host.hidden)})"] * bool(with_memory and host.hidden > least[MEMORY])
            cache += [f"{name} ({_rounded(host.cache)})"] * bool(host.cache > least[MEMORY])
            merged += [f"{name} ({host.merged:.0%})"] * (with_memory and host.merged > _NOTABLE_SHARE)
        for names, sentence in (
            (own, "What a node now uses beyond its reserve and its workloads stays on it throughout"),
            (hidden, "Memory that no workload reports now is shared among the node's workloads, and moves with them"),
            (cache, "Cache that is given back on demand does not count"),
            (merged, "A node that now uses less memory than its workloads report saves that share throughout"),
        ):
            if names:
                yield f"{sentence}: {listed(names)}."


def believe_samples(pool: Pool, max_age_seconds: int) -> None:
    policy = pool.policy_resource or SchedulingPolicy(metadata=Metadata(name=POLICY_NAME))
    usage = policy.spec.usage.replace(basis="Dynamic", max_age_seconds=max_age_seconds)
    pool.put(policy.replace(spec=policy.spec.replace(usage=usage)))


def baseline_of(resources: Iterable[Resource]) -> Baseline:
    """One sample of each node stands for the whole trace, so it should be from an ordinary time."""
    pool = Pool("default", (resource.without_override() for resource in resources))
    believe_samples(pool, _END_OF_TIME)
    snapshot = pool.snapshot(_END_OF_TIME)
    nodes, workloads = snapshot.nodes, snapshot.workloads
    reported = np.array([reported_usage(pool, name)[MEMORY] for name in workloads.names])
    memory = workloads.load[:, MEMORY]
    hidden = np.fmax(memory - reported, 0)
    unused = np.fmax(workloads.size[:, MEMORY] - reported, 1)
    columns = [workloads.load[:, CPU], memory, hidden, np.isnan(reported) & workloads.running]
    totals = sum_by_node(workloads.destination, np.column_stack(columns), len(nodes))
    hosts = {}
    for node in np.flatnonzero(nodes.known):
        record, (*explained, hidden_here, unsampled) = nodes.records[node], totals[node].tolist()
        if np.isnan(record.sample.used).all():
            continue
        load = nodes.expected[node, :2]
        rest = load - record.reserved - explained
        saved = 0 if unsampled else max(explained[MEMORY] - load[MEMORY], 0) / max(explained[MEMORY], 1)
        report = pool.reports.get(record.name)
        given = (report and report.spec.usage) or pool.nodes[record.name].spec.usage
        cache = max((given.memory or 0) - load[MEMORY], 0) if given else 0
        own = max(rest[CPU], 0), max(rest[MEMORY], 0)
        hosts[record.name] = HostBaseline(own, float(cache), float(saved), hidden_here, record.capacity)
    return Baseline(hosts, dict(zip(workloads.names, np.minimum(hidden / unused, 1).tolist(), strict=True)))


def reported_usage(pool: Pool, name: str) -> Floats:
    """A workload's newest sample, however old, in nanocores and bytes. NaN is unknown."""
    samples = [RawSample(report.entries[name], report.spec.sample_time) for report in pool.reports_listing(name)]
    if usage := pool.workloads[name].spec.usage:
        samples.append(RawSample(usage, usage.sample_time))
    return np.array(newest(samples, _END_OF_TIME).used)


def _rounded(value: float, is_cpu: bool = False) -> str:
    unit = 1e9 if is_cpu else 2**30
    return amount(round(value / unit, 1) * unit, is_cpu)
