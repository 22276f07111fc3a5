"""Samples from the reply to a Prometheus range query, as the HTTP API or `promtool query range -o json` gives it."""

import json
from typing import Any

import numpy as np

from trimtab.api.policy import ResourceName
from trimtab.model.arrays import Floats
from trimtab.traces.amounts import LIMITS
from trimtab.traces.reading import LATEST_TIME, MAX_ROWS, Reading, TraceError
from trimtab.traces.samples import Samples
from trimtab.traces.series_names import metrics_of, workload_names


def read_reply(label: str, text: str, resource: ResourceName, reading: Reading) -> Samples:
    series = _series(label, _json(label, text))
    labels = [each["metric"] for each in series]
    metrics, names = metrics_of(label, labels), workload_names(label, labels, reading.label)
    parts = [_points(f"{label}: series {number}", each, resource) for number, each in enumerate(series, 1)]
    series_of, points = np.repeat(np.arange(len(parts)), [len(part) for part in parts]), np.concatenate(parts)
    return Samples(
        label,
        resource,
        names,
        series_of,
        points[:, 0].round(3),
        points[:, 1],
        lambda sample: f"{label}: series {series_of[sample] + 1}",
        metrics=metrics,
    )


def _json(label: str, text: str) -> Any:
    # Counted first, because parsed JSON takes many times the memory of its text.
    if text.count("[") + text.count("{") > MAX_ROWS or text.count(",") > 3 * MAX_ROWS:
        raise TraceError(f"{label}: has more than the limit of {MAX_ROWS:,} samples")
    try:
        return json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        raise TraceError(f"{label}:{error.lineno}: not valid JSON: {error.msg}, at column {error.colno}") from error
    except RecursionError as error:
        raise TraceError(f"{label}: is nested too deeply for a Prometheus reply") from error


def _series(label: str, reply: Any) -> list[dict[str, Any]]:
    if isinstance(reply, dict) and reply.get("status") == "error":
        raise TraceError(f"{label}: Prometheus refused the query: {str(reply.get('error'))[:300]}")
    for key in ("data", "result"):
        reply = reply.get(key, reply) if isinstance(reply, dict) else reply
    if not isinstance(reply, list) or not all(isinstance(s, dict) and isinstance(s.get("metric"), dict) for s in reply):
        raise TraceError(f"{label}: is JSON, but not the reply to a Prometheus range query")
    if not reply:
        raise TraceError(f"{label}: the query matched no series")
    if "value" in reply[0]:
        raise TraceError(f"{label}: is the reply to an instant query; ask /api/v1/query_range")
    return reply


def _points(where: str, series: dict[str, Any], resource: ResourceName) -> Floats:
    """(samples, 2) of time and value."""
    try:
        points = np.array([(float(time), float(value)) for time, value in series["values"]]).reshape(-1, 2)
    except (KeyError, TypeError, ValueError) as error:
        raise TraceError(f"{where}: values: must be a list of pairs of a time and a number") from error
    times, values = points.T
    if not ((times >= 0) & (times < LATEST_TIME)).all():
        raise TraceError(f"{where}: values: times must be seconds since 1970")
    values[np.isinf(values)] = np.nan  # A division by zero in the query.
    if (values < 0).any():
        raise TraceError(f"{where}: {resource}: {np.nanmin(values):g} is negative")
    if (values > LIMITS[resource]).any():
        advice = " in cores; a reply with memory goes to --memory-trace" if resource == "cpu" else " in bytes"
        raise TraceError(f"{where}: {np.nanmax(values):g} is too much for {resource}{advice}")
    return points
