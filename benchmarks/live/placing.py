"""Placing 5,000 workloads on 200 nodes, beside kube-scheduler binding as many pods with its rate limit lifted,
and beside a bare client that only writes the statuses that the operator wrote.

The objects exist beforehand. Each side is timed from the start of its process until none is left unplaced.
"""

import json
import statistics
import sys
from itertools import islice
from pathlib import Path

import psutil

from benchmarks.live.bench import bench, cpu_seconds
from benchmarks.measuring import report, timed
from benchmarks.pools import manifest
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import path_of
from trimtab.sandbox.binaries import find_binaries

NODES, WORKLOADS, ROUNDS = 200, 5000, 3
CAPACITY, SIZE = {"cpu": "64", "memory": "256Gi"}, {"cpu": "1", "memory": "4Gi"}


def race(site, path, field, running):
    """The seconds by the clock, and the CPU seconds of the process and of the API server."""
    [server] = (child for child in psutil.Process().children(recursive=True) if child.name() == "kube-apiserver")
    before = cpu_seconds(server)
    with site.placements(path, field) as placed, running as process:
        return timed(lambda: list(islice(placed, WORKLOADS))), cpu_seconds(process), cpu_seconds(server) - before


def fill(site, namespace):
    site.create(namespace, (manifest("ComputeNode", f"n{n}", {"capacity": CAPACITY}) for n in range(NODES)))
    site.create(namespace, (manifest("ComputeWorkload", f"w{n}", {"resources": SIZE}) for n in range(WORKLOADS)))
    return path_of(ComputeWorkload, namespace)


def trimtab(site, namespace):
    return race(site, fill(site, namespace), "status.nodeName", site.operator("-n", namespace))


def bare(site, namespace):
    statuses = {body["metadata"]["name"]: body["status"] for body in site.api.items(ComputeWorkload, "trimtab")}
    (file := site.box.directory / "statuses.json").write_text(json.dumps(statuses))
    argv = [sys.executable, Path(__file__).with_name("bare_client.py"), site.box.kubeconfig, namespace, file]
    return race(site, fill(site, namespace), "status.nodeName", site.running("bare", *argv))


def scheduler(site, namespace):
    request, pods = site.api.request, f"/api/v1/namespaces/{namespace}/pods"

    def add_node(number):
        room = CAPACITY | {"pods": "110"}
        request(
            "POST",
            "/api/v1/nodes",
            {"metadata": {"name": f"n{number}"}, "status": {"capacity": room, "allocatable": room}},
        )
        site.api.merge(f"/api/v1/nodes/n{number}", {"spec": {"taints": None}})

    site.each(add_node, range(NODES))
    spec = {"containers": [{"name": "main", "image": "none", "resources": {"requests": SIZE}}]}
    site.each(lambda n: request("POST", pods, {"metadata": {"name": f"p{n}"}, "spec": spec}), range(WORKLOADS))
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(site.box.kubeconfig), "qps": 10_000, "burst": 10_000},
        "leaderElection": {"leaderElect": False},
    }
    (config := site.box.directory / "scheduler.json").write_text(json.dumps(settings))
    program = find_binaries().api_server.with_name("kube-scheduler")
    return race(
        site, pods, "spec.nodeName", site.running("scheduler", program, f"--config={config}", "--secure-port=0")
    )


def main():
    rounds = []
    for number in range(int(sys.argv[1]) if sys.argv[1:] else ROUNDS):
        with bench() as site:
            sides = (scheduler, trimtab, bare) if number % 2 else (trimtab, bare, scheduler)
            rounds.append({side: side(site, site.namespace(side.__name__)) for side in sides})
    ours, least, theirs = ([each[side][0] for each in rounds] for side in (trimtab, bare, scheduler))
    report(f"Placing {WORKLOADS:,} on {NODES} nodes", ours, "a bare client", least, "1.4 at most", faster=False)
    report("The same", ours, "kube-scheduler", theirs, "2 at most", faster=False)
    for side in (trimtab, bare, scheduler):
        own, server = (statistics.median(each[side][column] for each in rounds) for column in (1, 2))
        print(f"  CPU of {side.__name__}: {own:.1f} s, and {server:.1f} s in the API server")


if __name__ == "__main__":
    main()
