"""Helm and kustomize, as a user runs them on this repository."""

import json
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tests.support.programs import program
from tests.support.shared import ROOT

MANIFESTS = ROOT / "manifests"
CHART = MANIFESTS / "chart"
PLATFORMS = sorted(path.name for path in (MANIFESTS / "drivers").iterdir())
SPARSE_POOL = Path(__file__).with_name("sparse-pool.yaml")
EVERY_DRIVER = [
    {"platform": "exec", "config": {"move": {"command": ["true"]}}},
    {"platform": "kubevirt"},
    {"platform": "prometheus", "config": {"url": "http://prometheus"}, "secretName": "access"},
    {"platform": "proxmox", "secretName": "access"},
    {"platform": "simulator"},
]


def helm(*args, values=None, kubeconfig=os.devnull, check=True):
    """It sees no cluster but the given one, and none of the user's plugins or settings."""
    argv = [program("kubernetes-helm", "helm", "4.2"), *args, *(["--values=-"] if values else [])]
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "KUBECONFIG": str(kubeconfig)}
        result = subprocess.run(argv, input=json.dumps(values), env=environment, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def template(release="trimtab", namespace="trimtab-system", **values):
    """Without the CRDs unless they are asked for, since they are most of the work."""
    values = {"crds": {"enabled": False}} | values
    return documents(helm("template", release, CHART, f"--namespace={namespace}", values=values).stdout)


def kustomize(*folders, **settings):
    """Build a user's kustomization of some folders of manifests/."""
    with tempfile.TemporaryDirectory() as directory:
        own = Path(directory).resolve()
        resources = [os.path.relpath(MANIFESTS / folder, own) for folder in folders]
        (own / "kustomization.yaml").write_text(json.dumps({"resources": resources} | settings))
        argv = [program("kustomize", series="5.8"), "build", own]
        result = subprocess.run(argv, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return documents(result.stdout)


@cache
def everything_by_kustomize():
    return kustomize("cluster", "roles") + kustomize(*(f"drivers/{name}" for name in PLATFORMS), namespace="lab")


def documents(text):
    return [body for body in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if body]


def stream(bodies):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": bodies})


def of_kind(bodies, *kinds):
    return [body for body in bodies if body["kind"] in kinds]


def named(bodies, kind, name):
    [body] = [body for body in of_kind(bodies, kind) if body["metadata"]["name"] == name]
    return body


def pod_spec(deployment):
    return deployment["spec"]["template"]["spec"]
