"""From the answers to UsageReports. What is in doubt is left unknown, and never counts as zero."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from trimtab.api.base import Json, Resource
from trimtab.api.instants import format_instant
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.quantities import MAX_BYTES, MAX_CORES, format_cores
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.platform import Found, Inventory, PlatformError, Stored
from trimtab.drivers.prometheus.client import Client
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.drivers.prometheus.matching import Matcher
from trimtab.model.samples import from_future
from trimtab.wording import listed

Values = dict[str, list[float]]  # of one node or workload, by the query's field


@dataclass
class _Draft:
    spec: Json = field(default_factory=dict)
    times: list[float] = field(default_factory=list)


class PrometheusReader:
    keeps: Sequence[type[Resource]] = (UsageReport,)
    consults: Sequence[type[Resource]] = (ComputeNode, ComputeWorkload)

    def __init__(self, config: PrometheusConfig) -> None:
        self._config, self._client = config, Client(config)

    def read(self, stored: Stored, now: float) -> Inventory:
        return _Reading(self._config, self._client, stored, now).inventory()


class _Reading:
    def __init__(self, config: PrometheusConfig, client: Client, stored: Stored, now: float) -> None:
        self._config, self._client, self._now = config, client, now
        self._nodes = {name: parse(ComputeNode, body) for name, body in sorted(stored[ComputeNode.kind].items())}
        self._online = [name for name, node in self._nodes.items() if node.spec.availability != "Offline"]
        self._workloads = {name: parse(ComputeWorkload, body) for name, body in stored[ComputeWorkload.kind].items()}
        self._matcher = Matcher(self._nodes, config.hosts, self._workloads.values())
        self._drafts = defaultdict[str, _Draft](_Draft)
        self._problems = defaultdict[str, list[str]](list)  # by reason

    def inventory(self) -> Inventory:
        if self._config.nodes.enabled:
            self._add_hosts()
        if self._config.workloads.enabled:
            self._add_workloads()
        # A node without new samples keeps its last report, which goes stale.
        inventory = Inventory(kept={(UsageReport.kind, name) for name in self._nodes})
        for node, draft in self._drafts.items():
            spec = draft.spec | {"sampleTime": format_instant(min(draft.times))}
            inventory.found.append(Found(UsageReport, node, spec))
        messages = {reason: f"{listed(sorted(problems), 4)}." for reason, problems in self._problems.items()}
        if self._online and not inventory.found:
            advice = "No node has usable samples. Check the queries, nodeLabel and hosts."
            raise PlatformError("NoSamples", " ".join([advice, *messages.values()]))
        for reason, message in messages.items():
            inventory.warn(reason, message)
        return inventory

    def _add_hosts(self) -> None:
        queries, hosts = self._config.nodes, defaultdict[str, Values](lambda: defaultdict(list))
        for name in ("sampleTime", "cpu", "memory", "reclaimableMemory"):
            promql = queries.model_dump()[name]
            for series in self._client.query(f"nodes.{name}", promql, self._now) if promql else ():
                if node := self._matcher.node(series.labels.get(queries.node_label, "")):
                    hosts[node][name].append(series.value)
        for node in self._nodes:
            values = hosts[node]
            problems = {name: self._problem(name, values[name]) for name in ("sampleTime", "cpu", "memory")}
            if values["memory"] == [0]:
                problems["memory"] = "is 0"
            if problem := next((f"nodes.{name} {problem}" for name, problem in problems.items() if problem), None):
                # Its workloads alone would hide whatever else the host runs.
                if node in self._online:
                    self._problems["NodeUnmeasured"].append(f"{node} ({problem})")
                continue
            usage = {name: _amount(name, values[name][0]) for name in ("cpu", "memory")}
            if cache := values["reclaimableMemory"]:
                problem = self._problem("memory", cache) or (
                    "exceeds the memory" if cache >= values["memory"] else None
                )
                if problem:
                    self._problems["CacheIgnored"].append(f"{node} (nodes.reclaimableMemory {problem})")
                else:
                    usage["reclaimableMemory"] = _amount("memory", cache[0])
            self._drafts[node] = _Draft({"usage": usage}, values["sampleTime"])

    def _add_workloads(self) -> None:
        guests, monitored = self._workload_values()
        if not self._config.nodes.enabled:
            self._drafts |= {node: _Draft(times=[time]) for node, time in monitored.items()}
        present = {key: values for key, values in guests.items() if self._fresh(values["sampleTime"])}
        places = Counter(name for _, name in present)
        for (node, name), values in sorted(present.items()):
            current = self._workloads[name].node_name
            # A report that omits a workload says that it has left. Only a monitored node can say so.
            if node not in self._drafts or (current != node and current in self._online and current not in monitored):
                continue
            entry = {"name": name}
            for amount in ("cpu", "memory"):
                problem = self._problem("sampleTime", values["sampleTime"]) or self._problem(amount, values[amount])
                if problem := "has it on several nodes" if places[name] > 1 else problem:
                    self._problems["WorkloadUnmeasured"].append(f"{name} on {node} (workloads.{amount} {problem})")
                else:
                    entry[amount] = _amount(amount, values[amount][0])
            self._drafts[node].spec.setdefault("workloads", []).append(entry)
            self._drafts[node].times.append(max(self._fresh(values["sampleTime"])))
        for node in set(self._online) - monitored.keys():
            self._problems["WorkloadsUnseen"].append(f"{node} (workloads.sampleTime has no fresh series)")

    def _workload_values(self) -> tuple[dict[tuple[str, str], Values], dict[str, float]]:
        """The values by node and workload, and the newest fresh time of each node that has any."""
        queries, monitored = self._config.workloads, dict[str, float]()
        guests = defaultdict[tuple[str, str], Values](lambda: defaultdict(list))
        for name in ("sampleTime", "cpu", "memory"):
            for series in self._client.query(f"workloads.{name}", queries.model_dump()[name], self._now):
                if not (node := self._matcher.node(series.labels.get(queries.node_label, ""))):
                    continue
                if name == "sampleTime" and self._fresh([series.value]):
                    monitored[node] = max(series.value, monitored.get(node, 0))
                if workload := self._matcher.workload(series.labels.get(queries.workload_label, ""), node):
                    guests[node, workload.name][name].append(series.value)
        return guests, monitored

    def _fresh(self, times: list[float]) -> list[float]:
        return [t for t in times if t >= self._now - self._config.max_age_seconds and not from_future(t, self._now)]

    def _problem(self, name: str, values: list[float]) -> str | None:
        if len(values) != 1:
            # Copies of one value and parts of a sum look alike, so neither the largest nor the sum is safe.
            return "has several series" if values else "has no series"
        if name == "sampleTime":
            return None if self._fresh(values) else "is not within maxAgeSeconds of now"
        if 0 <= values[0] <= (MAX_CORES if name == "cpu" else MAX_BYTES):
            return None
        return "is negative" if values[0] < 0 else "is too large" if values[0] > 0 else "is NaN"


def _amount(name: str, value: float) -> str:
    return format_cores(round(abs(value), 3)) if name == "cpu" else str(round(value))
