"""`trimtab import host`, on this machine and on the files of a larger one."""

import os
import sys

import pytest
import yaml

from tests.support.builders import pinned, plan_of, resource
from trimtab.drivers.host import describe_host
from trimtab.drivers.naming import object_name


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /sys")
def test_this_machine(trimtab):
    text = trimtab.run("import", "host", "--name", "n").stdout
    spec = resource(yaml.safe_load(text)).spec
    assert spec.capacity.cpu == os.sysconf("SC_NPROCESSORS_ONLN")
    assert 0 <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") - spec.capacity.memory < 1 << 20
    assert spec.reserved_memory == spec.capacity.memory // 5
    assert (
        trimtab.plan(f"{text}---\n{yaml.safe_dump(pinned('w', 1, '1Mi'))}")["pools"][0]["placements"][0]["node"] == "n"
    )


def test_threads_an_offline_cpu_and_a_gap_in_the_numa_numbers(tmp_path):
    files = {"proc/meminfo": "MemTotal:  16777999 kB\n", "sys/devices/system/cpu/online": "0-4,6-7\n"}
    for cpu in range(8):
        files[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % 4},{cpu % 4 + 4}\n"
    for number, cpus in ((0, "0-1,4-5"), (2, "2-3,6-7")):
        files[f"sys/devices/system/node/node{number}/cpulist"] = f"{cpus}\n"
        files[f"sys/devices/system/node/node{number}/meminfo"] = f"Node {number} MemTotal: 8388608 kB\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    manifest = describe_host(object_name("Big_Box.example."), "aarch64", tmp_path)
    assert manifest["metadata"] == {"name": "big-box.example", "labels": {"kubernetes.io/arch": "arm64"}}
    assert manifest["spec"]["capacity"]["cpu"] == 7
    assert manifest["spec"]["topology"] == {
        "cpus": "0-4,6-7",
        "threadsPerCore": 2,
        "siblings": [{"cpus": "0,2-4,6-7", "stride": 4}],
        "numa": [{"cpus": "0-1,4", "memory": "8Gi"}, {"cpus": "", "memory": "0"}, {"cpus": "2-3,6-7", "memory": "8Gi"}],
    }
    assert plan_of(manifest, pinned("w", 4)).placements[0].allocation.numa_node == 2
