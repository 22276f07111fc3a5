"""UsageReports from the metrics API."""

from collections import Counter, defaultdict
from collections.abc import Collection

from trimtab.api.base import Json
from trimtab.api.usage_report import UsageReport
from trimtab.drivers.kubevirt.api import METRICS, Api, path
from trimtab.drivers.kubevirt.pods import amounts
from trimtab.drivers.kubevirt.view import View
from trimtab.drivers.platform import Found, Inventory, PlatformError
from trimtab.wording import listed


def add_usage(inventory: Inventory, api: Api, view: View, nodes: Collection[str]) -> None:
    """A node without a sample keeps its last report, which goes stale."""
    inventory.kept |= {(UsageReport.kind, name) for name in nodes}
    try:
        hosts = {body["metadata"]["name"]: body for body in api.items(path(METRICS, "nodes"))}
        pods = {
            (body["metadata"]["namespace"], body["metadata"]["name"]): body.get("containers") or ()
            for body in api.chosen(METRICS, "pods", labelSelector="kubevirt.io=virt-launcher")
        }
    except PlatformError as error:
        inventory.warn("NoMetrics", f"Usage is not reported. Check metrics-server, or pass --no-usage. {error}")
        return
    entries, lacking = defaultdict[str, list[Json]](list), []
    for name, vmi in sorted(view.vmis.items()):
        if pod := view.launcher(vmi):
            entries[pod.node].append({"name": name} | _total(pods.get((pod.namespace, pod.name), ())))
    for name in sorted(nodes):
        sample = hosts.get(name, {})
        if (usage := _total([sample])) and sample.get("timestamp"):
            spec = {"sampleTime": sample["timestamp"], "usage": usage, "workloads": entries[name]}
            inventory.found.append(Found(UsageReport, name, spec))
        elif view.nodes[name].availability != "Offline":
            lacking.append(name)
    if lacking:
        inventory.warn("NoMetrics", f"The metrics API has no sample of {listed(lacking)}.")


def _total(samples: Collection[Json]) -> Json:
    """Empty, which is unknown, unless every part was measured."""
    total = Counter[str]()
    for sample in samples:
        try:
            used = amounts(sample.get("usage"))
        except (ValueError, ArithmeticError):
            return {}
        if not {"cpu", "memory"} <= used.keys() or min(used.values()) < 0:
            return {}
        total.update(used)
    return {"cpu": f"{total['cpu']}m", "memory": str(total["memory"] // 1000)} if total["memory"] else {}
