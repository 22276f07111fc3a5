"""Install on the real API server, and run what was installed with the RBAC permissions that were installed.

test_image.py does so for the namespaced kustomization.
"""

import shutil
import socket

import pytest
import yaml

from tests.install.end_to_end import HURRY, QUICK, apply, may, places_and_drains
from tests.install.tools import CHART, MANIFESTS, PLATFORMS, helm, kustomize, named, pod_spec
from tests.support.builders import node, workload
from tests.support.harness import wait_for
from trimtab.cluster.errors import ApiError

BUILT_IN = [name for name in PLATFORMS if name != "plugin"]  # test_plugin.py runs one of those.


def test_kustomize_for_the_cluster(box, new_pool, pod):
    pool, operator = new_pool(), kustomize("cluster")
    apply(box, operator + kustomize("drivers/simulator", namespace=pool.name, patches=[HURRY]))
    wanted = named(operator, "Deployment", "trimtab-operator")["spec"]["replicas"]
    replicas = [pod("trimtab-system", "trimtab-operator") for _ in range(wanted)]
    places_and_drains(pool, *replicas, pod(pool.name, "trimtab-driver-simulator"))
    assert not may(replicas[0], "list", "", "secrets", pool.name)

    # The namespace does refuse a pod that falls short.
    lax = pod_spec(named(operator, "Deployment", "trimtab-operator")) | {"securityContext": {}}
    with pytest.raises(ApiError, match="violates PodSecurity"):
        pool.api.request("POST", "/api/v1/namespaces/trimtab-system/pods", {"metadata": {"name": "lax"}, "spec": lax})


def test_the_chart_for_some_namespaces_with_every_driver(box, new_pool, pod):
    home, pool, other = new_pool(), new_pool(), new_pool()
    # Bound but not listening: the platforms' address is ours, and refuses.
    with socket.socket() as platform:
        platform.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{platform.getsockname()[1]}"
        authority = yaml.safe_load(box.kubeconfig.read_text())["clusters"][0]["cluster"]["certificate-authority"]
        keys = (
            f"--from-literal=addresses={address}",
            "--from-literal=token=a@pve!b=c",
            f"--from-file=ca.pem={authority}",
        )
        other.kubectl("create", "secret", "generic", "access", *keys)
        settings = {
            "simulator": {"namespace": pool.name, "args": QUICK},
            "exec": {"config": {"move": {"command": ["true"]}}},
            "prometheus": {"config": {"url": f"http://{address}"}, "secretName": "access"},
            "proxmox": {"secretName": "access"},
            "kubevirt": {},
        }
        values = {
            "namespaces": [pool.name, other.name],
            "crds": {"enabled": False},
            "userRoles": {"enabled": False},
            "drivers": [{"platform": name, "namespace": other.name} | settings[name] for name in BUILT_IN],
        }
        helm("install", "lab", CHART, "-n", home.name, values=values, kubeconfig=box.kubeconfig)
        operator = pod(home.name, "lab-trimtab-operator")
        other.apply(node("a"))
        drivers = {n: pod(other.name, f"lab-trimtab-driver-{n}").start() for n in BUILT_IN if n != "simulator"}
        places_and_drains(pool, operator, pod(pool.name, "lab-trimtab-driver-simulator"))
        assert other.node("a").status.conditions
        assert not may(operator, "list", "trimtab.dev", "computenodes", home.name)
        for name, driver in drivers.items():
            driver.wait_for_probes()
            wait_for(lambda name=name: (found := other.get("Driver", name)) and found.status.conditions)


def test_the_chart_takes_over_upgrades_the_crds_and_leaves_them(box, new_pool, pod, tmp_path):
    """It starts from an installation by hand, and ends with a cluster as the other tests expect it."""
    pool, older = new_pool(), tmp_path / "older"
    box.kubectl("apply", "-f", str(MANIFESTS / "rbac.yaml"))
    shutil.copytree(CHART, older)
    crd = older / "generated/crds/computenodes.yaml"
    crd.write_text(crd.read_text().replace("- cnode\n", "- oldname\n"))

    def release(*args, **options):
        helm(*args, "-n", pool.name, kubeconfig=box.kubeconfig, **options)

    def short_names():
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/computenodes.trimtab.dev"
        return pool.api.request("GET", path)["spec"]["names"]["shortNames"]

    release("install", "trimtab", older, "--take-ownership", "--force-conflicts")
    assert short_names() == ["oldname"]
    release("upgrade", "trimtab", CHART)
    assert short_names() == ["cnode"]
    operator = pod(pool.name, "trimtab-operator")
    assert may(operator, "list", "trimtab.dev", "computenodes", None)

    pool.apply(node("a"), workload("w"))
    before = pool.versions()
    release("uninstall", "trimtab")
    assert pool.kubectl("get", "deployments,services,pdb", "-o", "name").stdout == ""
    assert box.kubectl("get", "clusterrole", "trimtab-operator", "--ignore-not-found").stdout == ""
    assert box.kubectl("get", "crds", "-o", "jsonpath={..metadata.deletionTimestamp}").stdout == ""
    assert pool.versions() == before
    box.kubectl("apply", "--server-side", "-k", str(MANIFESTS / "roles"))
