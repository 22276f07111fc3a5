"""Cases of our own for Ubicloud's scoring, worked out from docs/concepts/placement.md, in the form of the vectors.

A host has 20 cores, 100 GiB and a disk of 1,000 GiB, and a request takes a tenth of each. The target is 0.55.
"""

import pytest

GIB = 1 << 30


def host(name, cores=0, memory=0, free=(1000,), **more):
    """`cores` and `memory` are those in use, and `free` is what is left of each disk. The disks add up to 1,000 GiB."""
    size = 1000 // len(free) * GIB
    devices = [{"name": f"d{number}", "size": size, "free": left * GIB} for number, left in enumerate(free)]
    amounts = {"cores": 20, "cores_used": cores, "memory": 100 * GIB, "memory_used": memory * GIB, "devices": devices}
    return {"name": name, "gpus": 0, "gpus_used": 0, "starting": 0, "location": "north"} | amounts | more


def shared_slice(name, cpu_used, cores=2):
    return {"name": name, "cores": cores, "cpu_used": cpu_used, "memory": 10 * GIB, "memory_used": 2 * GIB}


def cost(score, devices=("d0",), slice=None):
    return {"score": score, "devices": list(devices), "slice": slice}


def case(name, *hosts, volumes=(100,), target=0.55, **more):
    """Each of `hosts` is a host and its cost, or None if the request does not fit. The best comes first."""
    request = {"cores": 2, "memory": 10 * GIB, "volumes": [size * GIB for size in volumes]}
    request |= {"distinct_devices": False, "gpus": 0, "prefer_locations": []} | more
    given = {"target": target, "request": request, "hosts": [host for host, _ in reversed(hosts)]}
    best = [host["name"] for host, result in hosts[:1] if result]
    expected = {"hosts": {host["name"]: result for host, result in hosts}, "best": best}
    return pytest.param({"input": given, "expected": expected}, id=name)


EMPTY = 0.55 - 0.1  # the cost of an empty host

PACKING = [
    case(
        "hosts fill toward the target, and passing it costs 1",
        (host("half", 8, 40, [600]), cost(0.55 - 0.5)),
        (host("empty"), cost(EMPTY)),
        (host("over", 12, 60, [400]), cost(1 + 0.7 - 0.55)),
    ),
    case(
        "a higher target",
        (host("fuller", 12, 60, [400]), cost(0.8 - 0.7)),
        (host("half", 8, 40, [600]), cost(0.8 - 0.5)),
        target=0.8,
    ),
    case(
        "uneven use costs its range",
        (host("even", 4, 20, [800]), cost(0.55 - 0.3)),
        (host("uneven", 10, 10, [1000]), cost(0.55 - (0.6 + 0.2 + 0.1) / 3 + (0.6 - 0.1))),
    ),
    case(
        "the last of everything fits, and no more",
        (host("just", 18, 90, [100]), cost(1 + 1 - 0.55)),
        (host("cores", cores=19), None),
        (host("memory", memory=91), None),
        (host("disk", free=[99]), None),
    ),
    case(
        "penalties for starting workloads, unwanted GPUs and another location",
        (host("plain"), cost(EMPTY)),
        (host("starting", starting=3), cost(EMPTY + 3 * 0.5)),
        (host("gpus", gpus=2), cost(EMPTY + 5)),
        (host("far", location="south"), cost(EMPTY + 10)),
        prefer_locations=["north"],
    ),
    case(
        "GPUs count when one is asked for",
        (host("some", gpus=4, gpus_used=1), cost(0.55 - (0.1 + 0.1 + 0.1 + 0.5) / 4 + (0.5 - 0.1))),
        (host("taken", gpus=2, gpus_used=2), None),
        (host("none"), None),
        gpus=1,
    ),
    # 150 takes most of d1, 60 then fits only d0, and 40 fits d1 again. Storage ends at 1 - (700 - 250) / 1000.
    case(
        "the largest volume goes first, to the fullest disk that takes it",
        (host("a", free=[500, 200]), cost(0.55 - (0.1 + 0.1 + 0.55) / 3 + (0.55 - 0.1), ["d0", "d1", "d1"])),
        volumes=[60, 150, 40],
    ),
    case("a volume is not split over disks", (host("a", free=[90, 90]), None)),
    case(
        "volumes on distinct disks",
        (host("two", free=[500, 400]), cost(0.55 - (0.1 + 0.1 + 0.2) / 3 + (0.2 - 0.1), ["d0", "d1"])),
        (host("one"), None),
        volumes=[30, 70],
        distinct_devices=True,
    ),
    # Cores at 0.5 and memory at 0.1 count as one figure of 0.3, beside storage at 0.1.
    case("a slice merges cores and memory", (host("a", cores=8), cost(0.55 - 0.2 + (0.3 - 0.1))), slice=True),
    case(
        "a shared slice is joined where it is least used, and a new one costs 0.5",
        # Joining counts as exactly the target, beside storage at 0.45.
        (
            host("join", 4, 20, [650], slices=[shared_slice("busy", 2), shared_slice("calm", 1)]),
            cost(0.55 - 0.5 + (0.55 - 0.45), slice="calm"),
        ),
        (host("larger", 4, 20, [800], slices=[shared_slice("larger", 1, cores=4)]), cost(0.55 - 0.3 + 0.5)),
        (host("full", 2, 10, [900], slices=[shared_slice("full", 3.5)]), cost(0.55 - 0.2 + 0.5)),
        slice=True,
        shared={"cpu": 1, "memory": 2 * GIB},
    ),
]
