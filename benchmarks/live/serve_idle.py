"""What `trimtab serve` takes of a machine while its pool needs no move: memory, CPU, and the data folder's size.

The simulator reports every guest's usage. At that rate etcd's log takes hours to reach its final size,
so the run ends with a burst of other writes.
"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.live.bench import cpu_seconds, until
from tests.serve.harness import Serve
from tests.support.builders import migration, node, policy, workload

MIB = 2**20
WARM_UP_SECONDS = 60
PURGE_SECONDS = 31  # etcd deletes old log files every 30.


def pool(hosts, guests):
    yield policy(
        holdSeconds=60, migrations={"maxConcurrent": 50, "maxConcurrentPerSource": 10, "maxConcurrentPerTarget": 10}
    )
    yield from (node(f"host{number}", 64, 512) for number in range(hosts))
    yield from (workload(f"vm{number}", f"host{number % hosts}", 8, 4, used=(1, 8)) for number in range(guests))


def churn(serve, hosts, guests, count):
    """Each round moves the guests to the next host."""
    for first in range(0, count, guests):
        for number in range(first, min(first + guests, count)):
            target = f"host{(number % guests + number // guests + 1) % hosts}"
            serve.create(migration(f"move{number}", f"vm{number % guests}", target=target, approved=True))
        until(lambda: set(phases(serve)) <= {"Succeeded", "Failed", "Cancelled"}, pause=2)
    print(f"{phases(serve).count('Succeeded')} Migrations succeeded")
    # The pool is at rest only once its samples show the moves, and the statuses have followed.
    until(lambda: not is_settling(serve), pause=5)


def is_settling(serve):
    conditions = serve.items("SchedulingPolicy")["default"]["status"].get("conditions", ())
    return any(condition["reason"] == "Settling" for condition in conditions)


def phases(serve):
    return [body["status"].get("phase") for body in serve.items("Migration").values()]


def folder_mebibytes(path):
    return sum(file.lstat().st_blocks * 512 for file in path.rglob("*")) / MIB


def measure(serve, minutes):
    processes = {name: psutil.Process(pid) for name, pid in ({"serve": serve.process.pid} | serve.children()).items()}
    first = {name: cpu_seconds(process) for name, process in processes.items()}
    began, before, peak = time.monotonic(), sum(first.values()), 0
    print("minute  RSS MiB  PSS MiB  cores  folder MiB  database MiB")
    for minute in range(1, minutes + 1):
        while time.monotonic() < began + 60 * minute:
            peak = max(peak, sum(process.memory_info().rss for process in processes.values()))
            time.sleep(1)
        memory = {name: process.memory_full_info() for name, process in processes.items()}
        rss, pss = (sum(getattr(each, kind) for each in memory.values()) / MIB for kind in ("rss", "pss"))
        used, database = sum(map(cpu_seconds, processes.values())), serve.data / "etcd/member/snap/db"
        sizes = f"{folder_mebibytes(serve.data):10.1f}  {database.stat().st_size / MIB:12.1f}"
        print(f"{minute:6}  {rss:7.0f}  {pss:7.0f}  {(used - before) / 60:5.3f}  {sizes}", flush=True)
        before = used
    seconds = time.monotonic() - began
    for name, process in processes.items():
        cores = (cpu_seconds(process) - first[name]) / seconds
        print(f"{name:24} RSS {memory[name].rss / MIB:4.0f}  PSS {memory[name].pss / MIB:4.0f}  {cores:.3f} cores")
    cores = (before - sum(first.values())) / seconds
    print(f"In all: {peak / MIB:.0f} MiB of RSS at most (target 700), {cores:.3f} cores (target 0.1)")


def fill_log(serve):
    path, log = "/api/v1/namespaces/default/configmaps", serve.data / "etcd/member/wal"
    serve.api.request("POST", path, {"metadata": {"name": "filler"}})
    for step in range(1, 6):
        for number in range(3200):
            serve.api.merge(f"{path}/filler", {"data": {"text": f"{number:32768}"}})
        time.sleep(PURGE_SECONDS)
        print(f"After {100 * step} MiB of writes, etcd's log takes {folder_mebibytes(log):.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("hosts", 10), ("guests", 300), ("minutes", 20), ("migrations", 0), ("interval", 30.0)):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    given = parser.parse_args()
    args = [f"--interval={given.interval}", "--seconds-per-gib=0.01", "--failure-percent=0"]
    with (
        tempfile.TemporaryDirectory() as root,
        Serve(Path(root), drivers=[{"platform": "simulator", "args": args}]) as serve,
    ):
        serve.write("pool.yaml", pool(given.hosts, given.guests))
        assert "ERROR" not in serve.start().log(), serve.log()
        until(lambda: len(serve.items("UsageReport")) == given.hosts, pause=1)
        churn(serve, given.hosts, given.guests, given.migrations)
        time.sleep(WARM_UP_SECONDS)
        measure(serve, given.minutes)
        fill_log(serve)
        serve.stop()


if __name__ == "__main__":
    main()
