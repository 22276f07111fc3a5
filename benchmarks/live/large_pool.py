"""One pool of 1,000 nodes and 20,000 workloads: starting, one new workload, and ten minutes of reports.

An argument gives other minutes. Each node reports every 30 seconds, with each workload's CPU within a fifth of its
figure in the pool.
"""

import random
import socket
import statistics
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path

import psutil
import urllib3

from benchmarks.live.bench import bench, cpu_seconds, mebibytes, until
from benchmarks.measuring import duration, report, timed
from benchmarks.pools import as_manifests, large_pool, manifest
from trimtab.api.instants import format_instant
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import path_of

NODES, WORKLOADS, REPORT_SECONDS, ROUNDS, NEW = 1000, 20_000, 30, 3, 40
POOL, ELSEWHERE, SIZE = "large", "elsewhere", {"resources": {"cpu": 2, "memory": "4Gi"}}
_numbers = count()


def fill(site, nodes, workloads):
    manifests = list(as_manifests({"nodes": nodes, "workloads": workloads}))
    for body in manifests:
        body["spec"].pop("usage", None)
    site.create(POOL, manifests)


@contextmanager
def reporting(site, nodes, workloads):
    on, rng, stop = defaultdict(list), random.Random(1), threading.Event()
    for row in workloads:
        on[row["node"]].append(row)

    def send(node):
        used = [(row["name"], row["cpuUsed"] * rng.uniform(0.8, 1.2), row["memoryMiB"]) for row in on[node]]
        entries = [{"name": name, "cpu": f"{cpu:.3f}", "memory": f"{memory}Mi"} for name, cpu, memory in used]
        usage = {"cpu": f"{sum(each[1] for each in used):.3f}", "memory": f"{sum(each[2] for each in used)}Mi"}
        spec = {"sampleTime": format_instant(round(time.time(), 3)), "usage": usage, "workloads": entries}
        site.api.apply(path_of(UsageReport, POOL, node), manifest("UsageReport", node, spec), "benchmark")

    def run():
        started = time.monotonic()
        for number, row in enumerate(cycle(nodes)):
            if stop.wait(started + number * REPORT_SECONDS / len(nodes) - time.monotonic()):
                return
            send(row["name"])

    site.each(send, (row["name"] for row in nodes))
    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Meter:
    """Reads the operator's own metrics."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"

    def total(self, metric):
        """Over all labels, but for requests that only read."""
        lines = urllib3.request("GET", f"http://{self.address}/metrics", timeout=30).data.decode().splitlines()
        return sum(float(n.split()[-1]) for n in lines if n.startswith(metric) and "GET" not in n)

    def rate(self, seconds, metric="trimtab_api_requests_total"):
        before = self.total(metric)
        time.sleep(seconds)
        return (self.total(metric) - before) / seconds


def new_workload(site, namespace=POOL):
    """Create one, and return its path."""
    name = f"new{next(_numbers)}"
    site.api.request("POST", path_of(ComputeWorkload, namespace), manifest("ComputeWorkload", name, SIZE))
    return path_of(ComputeWorkload, namespace, name)


def placed(site, path):
    return site.api.request("GET", path)["status"].get("nodeName")


def settle(site, meter):
    """Wait until the first statuses are written, and kopf has delivered all."""
    path = new_workload(site)
    until(lambda: placed(site, path))
    until(lambda: meter.rate(3) < 20 and meter.rate(3, "process_cpu_seconds_total") < 0.35)


def start_up(site):
    script, ours, theirs, waits = Path(__file__).with_name("empty_operator.py"), [], [], []
    for number in range(ROUNDS):
        path = new_workload(site)
        with site.operator("-n", POOL) as process:
            waits.append(until(lambda path=path: placed(site, path), 0.1))
            ours.append(cpu_seconds(process))
        kinds = ("computenodes", "computeworkloads", "usagereports")
        site.box.spawn(f"kopf{number}", [sys.executable, str(script), POOL, str(2 * NODES + WORKLOADS), *kinds]).wait()
        theirs.append(float(site.box.log_path(f"kopf{number}").read_text().split()[-1]))
    report("CPU from start to first decision", ours, "kopf with empty handlers", theirs, "1.5 at most", faster=False)
    print(f"  by the clock: {duration(statistics.median(waits))}")


def one_new_workload(site, meter):
    status = site.api.request("GET", path_of(ComputeWorkload, POOL, "new0"))["status"]

    def bare():
        site.api.merge(f"{new_workload(site, ELSEWHERE)}/status", {"status": status})

    def place():
        assert new_workload(site).rpartition("/")[2] in placed

    with site.placements(path_of(ComputeWorkload, POOL), "status.nodeName") as placed:
        ours, theirs, planning = [], [], []
        for _ in range(NEW):
            for seconds, work in ((ours, place), (theirs, bare)):
                seconds.append(timed(work))
                time.sleep(0.3)
        report("One new workload, from apply to status", ours, "a bare client", theirs, "3 at most", faster=False)
        # Deleting the proposals asks for a whole new plan, and the workloads come too closely for any plan to slip by.
        searches = meter.total("trimtab_search_duration_seconds_count")
        for number in range(5 * NEW):
            if number % 20 == 0:
                site.api.request("DELETE", path_of(Migration, POOL))
            planning.append(timed(place))
            time.sleep(0.05)
        searches = meter.total("trimtab_search_duration_seconds_count") - searches
    print(
        f"  while {searches:.0f} plans are made: median {duration(statistics.median(planning))},"
        f" at worst {duration(max(planning))}; target 1 s"
    )


def soak(site, operator, meter, minutes):
    children = {child.name(): child for child in psutil.Process().children(recursive=True)}
    processes = (operator, children["kube-apiserver"], children["etcd"])
    [database] = site.box.directory.glob("**/member/snap/db")
    print("minute  writes a second  database MiB  cores and MiB of the operator, the API server and etcd")
    for minute in range(1, minutes + 1):
        before, started = list(map(cpu_seconds, processes)), time.monotonic()
        print(f"{minute:6} {meter.rate(60):16.1f} {database.stat().st_size / 2**20:13.0f}", end="")
        for process, seconds in zip(processes, before, strict=True):
            cores = (cpu_seconds(process) - seconds) / (time.monotonic() - started)
            print(f" {cores:7.2f} {mebibytes(process):5.0f}", end="")
        print(flush=True)


def main():
    pool, meter, minutes = large_pool(NODES, WORKLOADS), Meter(), int(sys.argv[1]) if sys.argv[1:] else 10
    nodes, workloads, options = pool["nodes"], pool["workloads"], ("-n", POOL, "--listen", meter.address)
    with bench() as site:
        for namespace in (POOL, ELSEWHERE):
            site.namespace(namespace)
        site.create(POOL, [manifest("SchedulingPolicy", "default", {})])
        # First with a quarter of the workloads, on hosts of a quarter of the size.
        small = [row | {"cores": row["cores"] / 4, "memoryMiB": row["memoryMiB"] // 4} for row in nodes]
        fill(site, small, workloads[: WORKLOADS // 4])
        with reporting(site, nodes, workloads[: WORKLOADS // 4]), site.operator(*options):
            settle(site, meter)
            print(f"With {WORKLOADS // 4:,} workloads: {meter.rate(60):.1f} writes a second", flush=True)
        site.box.kubectl("delete", f"--raw={path_of(ComputeNode, POOL)}")
        fill(site, nodes, workloads[WORKLOADS // 4 :])
        with reporting(site, nodes, workloads), site.operator(*options):
            settle(site, meter)
        start_up(site)
        with reporting(site, nodes, workloads), site.operator(*options) as process:
            settle(site, meter)
            one_new_workload(site, meter)
            print(f"With {WORKLOADS:,} workloads; targets 0.25 cores and 500 MiB")
            soak(site, process, meter, minutes)


if __name__ == "__main__":
    main()
