"""Pools for the benchmarks, in the form of `../shared/traces/snapshots`: from there, and generated."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from trimtab.api.base import API_VERSION
from trimtab.api.kinds import KINDS
from trimtab.api.parsing import parse
from trimtab.model.pool import Pool

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_pools(folder="snapshots"):
    paths = (SHARED / "traces" / folder).glob("*.json")
    pools = {path.stem: json.loads(path.read_text()) for path in paths}
    return dict(sorted(pools.items(), key=lambda item: (len(item[1]["nodes"]), item[0])))


def generated_pool(seed, nodes, workloads, fill, skew, models=1):
    """Sizes of powers of two and a heavy tail of CPU use, on hosts that `skew` makes unequally popular."""
    rng = np.random.default_rng(seed)
    memory = 1024 * 2 ** rng.choice(7, workloads, p=[0.1, 0.2, 0.25, 0.2, 0.13, 0.09, 0.03])
    cores = np.clip(memory // 1024 // rng.choice([1, 2, 4], workloads), 1, 16)
    used = np.round(cores * rng.beta(0.5, 1.5, workloads), 3)
    scale = rng.choice([1, 1.5, 2][:models], nodes)
    room = (scale / scale.sum() * memory.sum() / fill).astype(int)
    node_cores = np.maximum(16, np.ceil(scale / scale.sum() * used.sum() / 0.45)).astype(int)
    free, popularity, rows = room.copy(), rng.lognormal(0, skew, nodes), []
    for index in np.argsort(-memory, kind="stable").tolist():
        if (odds := popularity * (free >= memory[index])).any():
            node = rng.choice(nodes, p=odds / odds.sum())
            free[node] -= memory[index]
            sizes = {"cores": int(cores[index]), "memoryMiB": int(memory[index]), "cpuUsed": float(used[index])}
            rows.append(
                {"name": f"vm{index:05}", "node": f"node{node:04}", "memoryUsedMiB": sizes["memoryMiB"]} | sizes
            )
    hosts = [{"name": f"node{n:04}", "cores": int(node_cores[n]), "memoryMiB": int(room[n])} for n in range(nodes)]
    return {"nodes": hosts, "workloads": rows}


def generated_pools():
    shapes = {
        "small": (5, 60, 0.6, 0.8),
        "tight": (6, 100, 0.9, 0.5),
        "lopsided": (10, 150, 0.5, 1.5),
        "mild": (14, 220, 0.65, 0.2),
        "models": (18, 260, 0.6, 0.6, 3),
        "wide": (24, 300, 0.7, 0.7, 2),
    }
    return {f"{name}-{s[0]}x{s[1]}": generated_pool(seed, *s) for seed, (name, s) in enumerate(shapes.items())}


def resource(kind, name, spec):
    return parsed(manifest(kind, name, spec))


def parsed(body):
    return parse(KINDS[body["kind"]], body)


def as_manifests(snapshot):
    """A guest takes its full memory size and its measured CPU, as it does for the peers."""
    for row in snapshot["nodes"]:
        yield manifest(
            "ComputeNode", row["name"], {"capacity": {"cpu": row["cores"], "memory": f"{row['memoryMiB']}Mi"}}
        )
    for row in snapshot["workloads"]:
        size = {"cpu": row["cores"], "memory": f"{row['memoryMiB']}Mi"}
        spec = {"nodeName": row["node"], "resources": size, "usage": size | {"cpu": row["cpuUsed"]}}
        yield manifest("ComputeWorkload", row["name"], spec)


def as_resources(snapshot):
    return map(parsed, as_manifests(snapshot))


def as_pool(snapshot, *more):
    return Pool("default", [*more, *as_resources(snapshot)])


def large_pool(nodes, workloads, seed=1, skew=0.25):
    """VMs drawn from Bitbrains', where `../shared` has them, on two host models that they fill to 60% on average."""
    rng = np.random.default_rng(seed)
    source = shared_pools().get("mixed-32x493") or generated_pool(seed, 32, 493, 0.6, 0.5)
    drawn = [source["workloads"][index] for index in rng.integers(len(source["workloads"]), size=workloads)]
    scale = rng.choice([1, 1.5], nodes)
    room = (scale / scale.sum() * sum(row["memoryMiB"] for row in drawn) / 0.6).astype(int)
    cores = np.ceil(scale / scale.sum() * sum(row["cpuUsed"] for row in drawn) / 0.4).astype(int)
    odds, free, rows = scale * rng.lognormal(0, skew, nodes), room.copy(), []
    choices = iter(rng.choice(nodes, 20 * workloads, p=odds / odds.sum()).tolist())
    for number, row in enumerate(drawn):
        node = next(node for node in choices if free[node] >= row["memoryMiB"])
        free[node] -= row["memoryMiB"]
        rows.append(row | {"name": f"vm{number:06}", "node": f"node{node:04}"})
    hosts = [{"name": f"node{n:04}", "cores": int(cores[n]), "memoryMiB": int(room[n])} for n in range(nodes)]
    return {"nodes": hosts, "workloads": rows}


def manifest(kind, name, spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def rules_for(snapshot):
    """Required rules that hold, over a tenth of the workloads: threes kept apart, and pairs kept together."""
    on = defaultdict(list)
    for row in snapshot["workloads"]:
        on[row["node"]].append(row["name"])
    hosts, wanted, groups = [names for names in on.values() if len(names) > 8], len(snapshot["workloads"]) // 10, []
    for number in range(wanted * 3 // 8):  # Of three groups, two have three members and one has two.
        if number % 3:
            groups.append(("Apart", [hosts[(3 * number + k) % len(hosts)].pop() for k in range(3)]))
        else:
            groups.append(("Together", [hosts[number % len(hosts)].pop() for _ in range(2)]))
    for number, (type_, names) in enumerate(groups):
        yield manifest("PlacementRule", f"rule{number:05}", {"type": type_, "workloads": {"names": names}})
