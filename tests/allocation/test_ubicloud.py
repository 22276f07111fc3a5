"""Ubicloud's scoring, as the operator places by it: on our own cases, and on Ubicloud's recorded results."""

import pytest

from tests.allocation.ubicloud_cases import PACKING
from tests.support.builders import manifest, node, plan_of, policy
from tests.support.shared import vectors

THREADS = 2
REGION = "topology.kubernetes.io/region"


def running(name, host, cpu=0, memory=0, record=None, **spec):
    body = manifest("ComputeWorkload", name, {"nodeName": host, "resources": {"cpu": cpu, "memory": memory}} | spec)
    return body | ({"status": {"nodeName": host, "allocation": {"nodeName": host} | record}} if record else {})


def in_slice(name, host, first, cores, memory, used=(0, 0), shared=False):
    piece = {"name": name, "cpus": f"{first}-{first + cores * THREADS - 1}", "memory": memory, "shared": shared}
    return running(
        f"{host}-{name}", host, *used, {"slice": piece}, cpuPolicy="SharedSlice" if shared else "DedicatedSlice"
    )


def host_manifests(host, sliced):
    name, slices = host["name"], host.get("slices", [])
    gpus = [{"address": f"gpu{number}", "iommuGroup": number} for number in range(host["gpus"])]
    storage = {"devices": [{"name": device["name"], "capacity": device["size"]} for device in host["devices"]]}
    inventory = {"slices": sliced, "gpus": gpus, "storage": storage, "topology": {"threadsPerCore": THREADS}}
    yield node(name, host["cores"] * THREADS, str(host["memory"]), labels={REGION: host["location"]}, **inventory)

    used = [device for device in host["devices"] if device["free"] < device["size"]]
    record = {
        "gpus": [gpu["address"] for gpu in gpus[: host["gpus_used"]]],
        "volumes": [{"name": device["name"], "device": device["name"]} for device in used],
    }
    volumes = [{"name": device["name"], "size": device["size"] - device["free"]} for device in used]
    yield running(f"{name}-devices", name, record=record, volumes=volumes, gpus={"count": host["gpus_used"]})
    for number in range(host["starting"]):
        yield running(f"{name}-starting{number}", None) | {"status": {"nodeName": name}}

    first, memory = 0, host["memory_used"]
    for piece in slices:
        yield in_slice(
            piece["name"], name, first, piece["cores"], piece["memory"], (piece["cpu_used"], piece["memory_used"]), True
        )
        first, memory = first + piece["cores"] * THREADS, memory - piece["memory"]
    cores = host["cores_used"] - first // THREADS
    if sliced and cores:
        yield in_slice("rest", name, first, cores, memory)
    else:
        yield running(f"{name}-rest", name, cores * THREADS, memory)


@pytest.mark.parametrize("case", [*PACKING, *vectors("packing")])
def test_packing(case):
    given, expected = case["input"], case["expected"]
    request = given["request"]
    spec = {
        "resources": request.get("shared") or {"cpu": request["cores"] * THREADS, "memory": request["memory"]},
        "volumes": [{"name": f"v{number}", "size": size} for number, size in enumerate(request["volumes"])],
        "distinctDevices": request["distinct_devices"],
        "gpus": {"count": request["gpus"]},
        "nodes": {"prefer": {REGION: request["prefer_locations"]}} if request["prefer_locations"] else None,
    }
    if sliced := request.get("slice", False):
        spec["cpuPolicy"] = "SharedSlice" if "shared" in request else "DedicatedSlice"
        spec["slice"] = {"cores": request["cores"], "memory": request["memory"]}
    new = manifest("ComputeWorkload", "new", spec)
    settings = policy(
        {"basis": "Static"}, placement={"method": "Pack", "targetPercent": round(100 * given["target"])}, resources=[]
    )
    hosts = {host["name"]: list(host_manifests(host, sliced)) for host in given["hosts"]}

    placements = plan_of(hosts.values(), settings, new).placements
    costs = {name: 1 / score - 1 for placement in placements for name, score in placement.scores}
    fitting = {name: result for name, result in expected["hosts"].items() if result}
    assert costs == pytest.approx({name: result["score"] for name, result in fitting.items()}, abs=1e-9, rel=0)
    assert list(costs)[: len(expected["best"])] == expected["best"]
    for name, result in fitting.items():
        [placement] = plan_of(hosts[name], settings, new).placements
        assert [volume.device for volume in placement.allocation.volumes] == result["devices"]
        if "shared" in request:
            joined = placement.allocation.slice.name
            assert (None if joined.startswith("standard-") else joined) == result["slice"]
