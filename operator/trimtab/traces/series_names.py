"""From the labels of series, in a Prometheus reply or in Grafana's names for them, to the names of workloads."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from trimtab.traces.reading import TraceError, quote

Labels = Mapping[str, Any]

PROXMOX_ID = re.compile(r"\b(qemu|lxc)/([0-9]+)\b")
_LABELLED = re.compile(r"([^{}]*)\{(.*)\}")
# As Prometheus writes a label, or as InfluxDB does.
_LABEL = re.compile(r'\b(\w+)(?:="((?:[^"\\]|\\.)*)"|(?:=|: )([^,]*))')


def labels_in(name: str) -> Labels | None:
    """Of a name like `metric{id="qemu/100", job="pve"}`."""
    if not (match := _LABELLED.fullmatch(name)):
        return None
    labels = {key: quoted or bare.strip() for key, quoted, bare in _LABEL.findall(match[2])}
    return {"__name__": match[1].strip()} | labels if labels else None


def workload_names(file: str, series: Sequence[Labels], chosen: str | None) -> tuple[str, ...]:
    """`chosen` is the label that the user names."""
    key = _naming_label(file, series, chosen)
    return tuple(str(labels.get(key, "")) for labels in series)


def metrics_of(file: str, series: Sequence[Labels]) -> frozenset[str]:
    metrics = frozenset(str(labels.get("__name__", "")) for labels in series)
    if counters := [metric for metric in metrics if metric.endswith("_total")]:
        raise TraceError(f"{file}: {quote(min(counters))} is a counter; query its rate()")
    return metrics


def _naming_label(file: str, series: Sequence[Labels], chosen: str | None) -> str:
    examples = {key: value for labels in reversed(series) for key, value in labels.items() if key != "__name__"}
    if (chosen or "workload") in examples:
        return chosen or "workload"
    if chosen is None and any(PROXMOX_ID.fullmatch(str(labels.get("id"))) for labels in series):
        return "id"
    if not examples:
        raise TraceError(f"{file}: no label names the workloads; keep one in the query, as in `sum by (name) (...)`")
    differing = [key for key in sorted(examples)[:100] if any(labels.get(key) != examples[key] for labels in series)]
    if chosen is None and len(candidates := differing or list(examples)) == 1:
        return candidates[0]
    cause = f"no series has the label {quote(chosen)}" if chosen else "several labels may name the workload"
    choices = ", ".join(f"{key} (such as {quote(examples[key])})" for key in (differing or sorted(examples))[:10])
    raise TraceError(f"{file}: {cause}; give --label with one of {choices}")
