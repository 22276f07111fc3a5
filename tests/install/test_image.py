"""The Dockerfile's steps and entry point, without an engine. This machine's Python replaces the base image."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.install.end_to_end import HURRY, apply, may, places_and_drains
from tests.install.tools import kustomize
from tests.support.shared import ROOT

TEXT = re.sub(r"^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
STEPS = [line.split(" ", 1) for line in TEXT.splitlines() if line]
UID, GID = map(int, dict(STEPS)["USER"].split(":"))
AS_USER = {"user": UID, "group": GID, "extra_groups": []} if os.geteuid() == 0 else {}


def base_python():
    """One that the image's user can run. Root's own may be in its home."""
    for python in (os.path.realpath(sys.executable), "/usr/local/bin/python3", "/usr/bin/python3"):
        try:
            if subprocess.run([python, "-c", "import tomllib, venv"], cwd="/", **AS_USER).returncode == 0:
                return python
        except OSError:
            continue
    return pytest.skip(f"the uid {UID} can run no Python 3.11 or newer here")


def build(scratch):
    """Return the last stage's folder and environment. Each stage is a folder, and absolute paths are put under it."""
    tools, context = scratch / "tools", scratch / "context"
    tools.mkdir()
    (tools / "python").symlink_to(base_python())
    (tools / "pip").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m pip "$@"\n')
    (tools / "pip").chmod(0o755)
    everything, *admitted, caches = (ROOT / ".dockerignore").read_text().split()
    assert (everything, caches) == ("*", "**/__pycache__")
    for name in admitted:
        copy(ROOT / name.removeprefix("!"), context / name.removeprefix("!"))

    root, environment = scratch / "root", {"PATH": f"{tools}:{os.defpath}"}
    for instruction, rest in STEPS:
        words = rest.split()
        rooted = re.sub(r"(?<=[ =])/", f"{root}/", f" {rest}").strip()
        if instruction == "FROM":  # Every stage is built in one place, since a venv knows its own path.
            if root.exists():
                root.rename(scratch / "build")
            root.mkdir()
            folder = root
        elif instruction == "WORKDIR":
            (folder := Path(rooted)).mkdir()
        elif instruction == "COPY" and words[0] == "--from=build":
            (root / words[2][1:]).parent.mkdir(parents=True, exist_ok=True)
            (scratch / "build" / words[1][1:]).rename(root / words[2][1:])
        elif instruction == "COPY":
            for source in words[:-1]:
                copy(context / source, folder / words[-1] / (source if words[-1].endswith("/") else ""))
        elif instruction == "RUN":
            # Compiling all of the Kubernetes client would double this test's time.
            variables = os.environ | environment | {"PIP_COMPILE": "0"}
            result = subprocess.run(rooted, shell=True, cwd=folder, env=variables, capture_output=True, umask=0o022)
            assert result.returncode == 0, result.stderr.decode()
        elif instruction == "ENV":
            environment |= dict(word.split("=") for word in rooted.replace("$PATH", environment["PATH"]).split())
        else:
            assert instruction in ("ARG", "USER", "EXPOSE", "ENTRYPOINT", "CMD")
    for gone in (scratch / "build", context):
        shutil.rmtree(gone)
    return root, environment


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


@pytest.fixture
def scratch():
    """Unlike pytest's folders, one that another user can enter."""
    with tempfile.TemporaryDirectory(prefix="trimtab-image-") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


def test_the_entry_point_runs_a_namespaced_install_without_root(box, new_pool, pod, scratch):
    assert 0 not in (UID, GID)
    root, environment = build(scratch)
    pool = new_pool()
    apply(box, kustomize("namespaced", "drivers/simulator", namespace=pool.name, patches=[HURRY]))
    operator = pod(pool.name, "trimtab-operator")
    assert json.loads(dict(STEPS)["CMD"]) == ["operator", f"--listen=:{dict(STEPS)['EXPOSE']}"]

    # What the kubelet would mount, for the user alone to read.
    config = yaml.safe_load(operator.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    cluster["certificate-authority"] = shutil.copy(cluster["certificate-authority"], str(scratch / "ca.crt"))
    (scratch / "kubeconfig").touch(0o600)
    (scratch / "kubeconfig").write_text(yaml.safe_dump(config))
    for name in ("ca.crt", "kubeconfig") if AS_USER else ():
        os.chown(scratch / name, UID, GID)

    environment |= {"KUBECONFIG": str(scratch / "kubeconfig"), "HOME": str(root)}
    with box.log_path(operator.name).open("w") as log:
        argv = [*json.loads(dict(STEPS)["ENTRYPOINT"]), *operator.args]
        operator.process = subprocess.Popen(argv, cwd=root, env=environment, stdout=log, stderr=log, **AS_USER)
    places_and_drains(pool, operator, pod(pool.name, "trimtab-driver-simulator"))
    assert not may(operator, "list", "trimtab.dev", "computenodes", "default")
