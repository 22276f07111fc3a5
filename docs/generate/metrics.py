"""The metrics, from their own help texts, and the alerts, from their annotations."""

import re
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry

from trimtab.controller.metrics import FAMILIES, NODE_FAMILIES, Family
from trimtab.controller.notifications.notifier import Notifier
from trimtab.controller.notifications.receivers import parse_receivers
from trimtab.drivers.metrics import DriverMeter
from trimtab.monitoring.monitor import Monitor

from .markdown import codes, prose, table
from .sources import MANIFESTS, documents

SOURCE = "the metrics' help texts and manifests/monitoring/alerts.yaml"


def blocks() -> Iterator[str]:
    yield "# Metrics and alerts"
    yield (
        "This page lists what the operator and the drivers serve at `/metrics`, and the alert rules that come with "
        "Trimtab. [Monitoring](../tasks/monitoring.md) shows how to set them up."
    )
    yield "## Metrics"
    yield "### Pools"
    yield (
        "These metrics also have the label `pool`, which is the namespace. A standby operator gives only "
        "`trimtab_pool_leader`, so sums over all operators are right. A pool without objects has no series. The "
        "figures come from the last search for moves, which runs every 1 to 15 seconds. Load counts the moves under "
        "way as done."
    )
    yield _table(FAMILIES.items())
    yield "### Nodes"
    yield (
        "`trimtab operator --node-metrics`, or the chart's `monitoring.nodeMetrics.enabled`, adds these metrics. They "
        "also have the labels `pool` and `node`."
    )
    yield _table(NODE_FAMILIES.items())

    # A metric shows its labels only once it has a series.
    monitor, notifications = Monitor("operator"), CollectorRegistry()
    monitor.note_request("GET", 200, 0)
    of_all = _families(monitor.registry)
    DriverMeter(monitor, "pool", "driver").note_round("read", failed=False)
    Notifier(parse_receivers("json://localhost"), notifications)
    yield "### Notifications"
    yield _table(_families(notifications).items())
    yield "### Drivers"
    yield "The label `task` is `read` or `move`."
    yield _table(each for each in _families(monitor.registry).items() if each[0] not in of_all)
    yield "### Every process"
    yield "On Linux there are also the Prometheus client's usual `process_` metrics."
    yield _table(of_all.items())

    yield "## Alerts"
    yield (
        "The rules are in [alerts.yaml](../../manifests/monitoring/alerts.yaml). An alert fires once its cause has "
        "lasted for the time under *After*. No alert fires for a node that is ready for work or coming back."
    )
    [alerts] = documents(MANIFESTS / "monitoring" / "alerts.yaml")
    rows = (
        [
            f"`{rule['alert']}`",
            rule["labels"]["severity"],
            rule.get("for", "at once"),
            *(_without_templates(rule["annotations"][key]) for key in ("summary", "description")),
        ]
        for group in alerts["groups"]
        for rule in group["rules"]
    )
    yield table(["Alert", "Severity", "After", "Meaning", "What to do"], rows)


def _families(registry: CollectorRegistry) -> dict[str, Family]:
    return {
        metric.name.removeprefix("trimtab_"): Family(
            metric.type, [label for label in metric.samples[0].labels if label != "le"], metric.documentation
        )
        for metric in registry.collect()
        if metric.name.startswith("trimtab_") and not metric.name.endswith("_created")
    }


def _table(families: Iterable[tuple[str, Family]]) -> str:
    rows = (
        [f"`trimtab_{name}{'_total' * (each.type == 'counter')}`", each.type, codes(each.labels), prose(each.help)]
        for name, each in families
    )
    return table(["Metric", "Type", "Labels", "Meaning"], rows)


def _without_templates(text: str) -> str:
    """`{{ $labels.pool }}` becomes POOL."""
    return prose(re.sub(r"\{\{ \$(?:labels\.)?(\w+).*?\}\}", lambda found: found[1].upper(), text))
