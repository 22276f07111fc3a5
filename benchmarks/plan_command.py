"""`trimtab plan`: its time on a large pool, beside PyYAML's C loader, and its peak memory for many new workloads."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import yaml

from benchmarks.measuring import report, timed
from benchmarks.pools import as_manifests, large_pool, manifest

ROUNDS = 3
PARSE = "import sys, yaml; list(yaml.load_all(open(sys.argv[1]), yaml.CSafeLoader))"


def compare_with_parsing():
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.dump_all(as_manifests(large_pool(1000, 20_000)), file, yaml.CSafeDumper)
        file.flush()

        def run(*arguments):
            return timed(
                lambda: subprocess.run([sys.executable, *arguments, file.name], check=True, capture_output=True)
            )

        ours, theirs = zip(
            *((run("-m", "trimtab", "plan", "-f"), run("-c", PARSE)) for _ in range(ROUNDS)), strict=True
        )
    report("trimtab plan, 1,000 x 20,000", ours, "parsing alone", theirs, "2 at most", faster=False)


def write_new_workloads(file, nodes=500, workloads=10_000):
    """Every workload fits on every node, so there are as many scores as there can be."""
    for number in range(nodes):
        capacity = {"cpu": 64 + 32 * (number % 3), "memory": f"{512 + 256 * (number % 2)}Gi"}
        print(json.dumps(manifest("ComputeNode", f"node{number:04}", {"capacity": capacity})), file=file)
    for number in range(workloads):
        resources = {"cpu": 1 + number % 2, "memory": f"{2 << number % 3}Gi"}
        print(json.dumps(manifest("ComputeWorkload", f"vm{number:06}", {"resources": resources})), file=file)
    file.flush()


def measure_memory():
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        write_new_workloads(file)
        for flags in ("-o json", "-o yaml", "-o json --max-scores 5", "-o table"):
            command, started = (
                [sys.executable, "-m", "trimtab", "plan", "-f", file.name, *flags.split()],
                time.monotonic(),
            )
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                size = sum(map(len, iter(partial(process.stdout.read, 1 << 20), b"")))
                _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, f"{flags} failed"
            print(
                f"trimtab plan {flags}, 10,000 new workloads on 500 nodes: peak {usage.ru_maxrss / 1024:.0f} MiB"
                f" (target under 1,024), {time.monotonic() - started:.0f} s, "
                f"{usage.ru_utime + usage.ru_stime:.0f} CPU-s, {size / 2**20:.0f} MiB printed",
                flush=True,
            )


if __name__ == "__main__":
    measure_memory()  # First, because a child's peak counts from this process's size when it was started.
    compare_with_parsing()
