"""Real Argo CD installs the chart, and syncs the example repository with its own ApplicationSet."""

import json
import shutil

import pytest
import yaml

from tests.install.cluster.argocd import NAMESPACE, ArgoCD
from tests.install.cluster.images import IMAGE_VALUES
from tests.install.tools import CHART, MANIFESTS, SPARSE_POOL, stream, template
from tests.support.builders import workload

EXAMPLE = MANIFESTS / "gitops" / "example"
SERVER_SIDE = ["ServerSideApply=true"]

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def argo(cluster):
    argo = ArgoCD(cluster)
    shutil.copytree(EXAMPLE, argo.repository, dirs_exist_ok=True)
    shutil.copytree(CHART, argo.repository / "chart")
    (argo.repository / "sparse").mkdir()
    shutil.copy(SPARSE_POOL, argo.repository / "sparse")
    argo.commit()
    argo.start()

    cluster.restricted_namespace("trimtab")
    values = IMAGE_VALUES | {"drivers": [{"platform": "simulator"}]}
    argo.add_application("trimtab", {"path": "chart", "helm": {"valuesObject": values}}, SERVER_SIDE)
    argo.wait_for("trimtab")
    pools = yaml.safe_load((EXAMPLE / "argocd" / "pools.yaml").read_text())
    pools["spec"]["template"]["spec"]["source"]["repoURL"] = argo.url
    cluster.apply(pools, namespace=NAMESPACE)
    yield argo
    argo.stop()
    installed = template(namespace="trimtab", crds={"enabled": True}, **values)
    cluster.kubectl("delete", "-f", "-", stdin=stream(installed))


def stays_synced(argo, name):
    """Return the health of its objects by kind and name."""
    last_sync = argo.wait_for(name)["operationState"]
    argo.refresh(name)
    status = argo.application(name)["status"]
    assert {entry["status"] for entry in status["resources"]} == {"Synced"}
    assert status["operationState"] == last_sync
    return {(entry["kind"], entry["name"]): entry.get("health", {}).get("status") for entry in status["resources"]}


def test_the_chart_is_synced_and_healthy(argo):
    health = stays_synced(argo, "trimtab")
    assert health["Deployment", "trimtab-operator"] == health["Deployment", "trimtab-driver-simulator"] == "Healthy"
    assert ("ValidatingAdmissionPolicy", "trimtab-approver") in health


@pytest.mark.parametrize(("pool", "replicas"), [("staging", 2), ("production", 3)])
def test_the_example_pool_is_synced_and_healthy(cluster, argo, pool, replicas):
    health = stays_synced(argo, f"pool-{pool}")
    # Without Trimtab's checks, these would have no health at all.
    assert health["SchedulingPolicy", "default"] == health["ComputeWorkloadSet", "web"] == "Healthy"
    assert len({body["status"]["nodeName"] for body in cluster.items(pool, "computeworkloads").values()}) == replicas


@pytest.mark.parametrize(("name", "options"), [("server-side", SERVER_SIDE), ("client-side", [])], ids=["ssa", "csa"])
def test_a_pool_that_leaves_every_default_out_is_synced(cluster, argo, name, options):
    cluster.restricted_namespace(name)
    argo.add_application(name, {"path": "sparse"}, options)
    assert stays_synced(argo, name)["ComputeWorkload", "db"] == "Healthy"


def test_a_default_that_an_older_crd_stored_is_taken_out_again(cluster, argo):
    def reserved():
        return cluster.items("staging", "schedulingpolicies")["default"]["spec"]["overrides"]["nodes"][0]["reserved"]

    argo.wait_for("pool-staging")
    patch = [{"op": "add", "path": "/spec/overrides/nodes/0/reserved/memoryPercent", "value": 0}]
    cluster.kubectl("patch", "schedulingpolicy", "default", "-n", "staging", "--type=json", "-p", json.dumps(patch))
    cluster.wait_for(lambda: reserved() == {"cpu": 1, "memory": "4Gi"})
    argo.wait_for("pool-staging")


def test_a_wrong_spec_is_degraded_until_it_is_taken_out_of_git(cluster, argo):
    (folder := argo.repository / "changing").mkdir()
    shutil.copy(SPARSE_POOL, folder)
    (folder / "wrong.yaml").write_text(yaml.safe_dump(workload("wrong", cpu=2, limits={"cpu": 1})))
    argo.commit()
    cluster.restricted_namespace("changing")
    argo.add_application("changing", {"path": "changing"}, SERVER_SIDE)
    argo.refresh("changing")
    [wrong] = [entry for entry in argo.wait_for("changing", "Degraded")["resources"] if entry["name"] == "wrong"]
    assert "spec.limits.cpu" in wrong["health"]["message"]

    (folder / "wrong.yaml").unlink()
    argo.commit()
    argo.refresh("changing")
    argo.wait_for("changing")
    assert set(cluster.items("changing", "computeworkloads")) == {"db", "web-0"}
