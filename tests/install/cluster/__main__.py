"""Build the image, and run this folder's tests in a node's namespaces. Arguments are passed on to pytest."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.install.cluster import FOLDER_VARIABLE, programs
from tests.install.cluster.images import build_images
from tests.support.harness import wait_for
from trimtab.sandbox.binaries import find_binaries

HERE = Path(__file__).parent
CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids", "systemd")
UNSHARE = ["unshare", "--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--fork", "--kill-child"]


def check_machine():
    packages = (HERE / "packages.txt").read_text().split()
    commands = ("buildah", "containerd", "/usr/lib/cni/bridge", "git", "ip", "mmdebstrap", "runc")
    if missing := [name for name in commands if not shutil.which(name)]:
        sys.exit(f"Not found: {', '.join(missing)}. Run: apt-get install --no-install-recommends {' '.join(packages)}")
    if os.geteuid() != 0:
        sys.exit("A kubelet needs root. Run this as root.")
    if not all((CGROUPS / name / "tasks").exists() for name in CONTROLLERS):
        sys.exit("The test node needs cgroup v1. Use a machine that is booted with systemd.unified_cgroup_hierarchy=0.")


@contextmanager
def own_cgroups():
    """They are below this process's, so whatever limits it limits the pods too. Yields a function that enters them."""
    groups = []
    try:
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, names, path = line.replace("name=", "").split(":", 2)
            if names.split(",")[0] in CONTROLLERS:
                group = CGROUPS / names / path.lstrip("/") / f"trimtab-node-{os.getpid()}"
                group.mkdir()
                groups.append(group)
                for setting in ("cpuset.cpus", "cpuset.mems") if names == "cpuset" else ():
                    (group / setting).write_text((group.parent / setting).read_text())
        yield lambda: [(group / "cgroup.procs").write_text("0") for group in groups]
    finally:
        wait_for(lambda: all(map(removed, groups)))


def removed(group):
    """A cgroup is busy until the kernel has ended its last process."""
    with suppress(OSError):
        for folder, _, _ in os.walk(group, topdown=False):
            Path(folder).rmdir()
    return not group.exists()


def main():
    check_machine()
    find_binaries()  # The node has no network, so everything is downloaded first.
    programs()
    folder, start = Path(tempfile.mkdtemp(prefix="trimtab-node-")), time.monotonic()
    print(f"Building the image. The node's files and logs are in {folder}, and are kept after a failure.", flush=True)
    build_images(folder)
    print(f"Built in {time.monotonic() - start:.0f} s.", flush=True)
    pytest = [sys.executable, "-m", "pytest", "--verbose", HERE, *sys.argv[1:]]
    with own_cgroups() as enter:
        argv = [*UNSHARE, "--mount-proc", "bash", HERE / "isolate.sh", folder, *pytest]
        status = subprocess.run(argv, env=os.environ | {FOLDER_VARIABLE: str(folder)}, preexec_fn=enter).returncode
    if status == 0:
        shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main())
