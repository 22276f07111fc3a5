"""The chart's pods, from the Dockerfile's image, under a real kubelet and the `restricted` standard."""

import json

import pytest

from tests.install.cluster.images import IMAGE_VALUES
from tests.install.cluster.node import TIMEOUT_SECONDS
from tests.install.tools import CHART, MANIFESTS, helm
from tests.support.builders import policy, workload

HOME, POOL = "by-helm", "lab"
OPERATOR = "deployment/trimtab-operator"

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def release(cluster):
    cluster.restricted_namespace(HOME)
    cluster.restricted_namespace(POOL)
    driver = {"platform": "simulator", "namespace": POOL, "args": ["--drift-percent=0", "--failure-percent=0"]}
    options = ["-n", HOME, "--wait", f"--timeout={TIMEOUT_SECONDS}s"]
    values = IMAGE_VALUES | {"drivers": [driver]}
    helm("install", "trimtab", CHART, *options, values=values, kubeconfig=cluster.kubeconfig)
    cluster.kubectl("apply", "--server-side", "-n", POOL, "-f", MANIFESTS / "examples" / "uneven-pool")
    yield
    helm("uninstall", "trimtab", *options, kubeconfig=cluster.kubeconfig)
    cluster.kubectl("delete", "-k", MANIFESTS / "crds")


def leader(cluster):
    """The name of the pod that holds the pool's Lease."""
    lease = cluster.items(POOL, "leases").get("trimtab")
    return lease and lease["spec"].get("holderIdentity", "").partition("_")[0]


def node_of(cluster, name):
    return cluster.items(POOL, "computeworkloads")[name]["status"].get("nodeName")


def test_the_pods_complete_a_migration(cluster, release):
    def succeeded():
        return [m for m in cluster.items(POOL, "migrations").values() if m["status"].get("phase") == "Succeeded"]

    cluster.apply(policy(mode="Auto"), namespace=POOL)
    move = cluster.wait_for(succeeded)[0]
    assert (move["spec"]["reason"] != "Manual", move["status"]["execution"]["driver"]) == (True, "simulator")
    cluster.wait_for(lambda: node_of(cluster, move["spec"]["workload"]) == move["spec"]["target"])

    pods = [*cluster.items(HOME, "pods").values(), *cluster.items(POOL, "pods").values()]
    states = [
        (status["ready"], status["restartCount"]) for pod in pods for status in pod["status"]["containerStatuses"]
    ]
    assert states == [(True, 0)] * 3
    for pod in pods:
        log = cluster.kubectl("logs", "-n", pod["metadata"]["namespace"], pod["metadata"]["name"]).stdout
        levels = {json.loads(line)["level"].lower() for line in log.splitlines()}
        assert "info" in levels, log
        assert levels <= {"info", "warning"}, log


def test_the_commands_work_in_a_pod_without_root(cluster, release):
    def inside(*argv):
        return cluster.kubectl("exec", "-n", HOME, OPERATOR, "--", *argv).stdout

    assert inside("id", "-u") == "65532\n"
    [pool] = json.loads(inside("trimtab", "status", "-n", POOL, "-o", "json"))["pools"]
    assert pool["namespace"] == POOL


def test_a_new_pod_leads_the_pool_after_a_rolling_restart(cluster, release):
    old_pods = set(cluster.items(HOME, "pods"))
    assert cluster.wait_for(lambda: leader(cluster)) in old_pods
    cluster.kubectl("rollout", "restart", "-n", HOME, OPERATOR)
    cluster.kubectl("rollout", "status", "-n", HOME, OPERATOR, f"--timeout={TIMEOUT_SECONDS}s")
    cluster.wait_for(lambda: old_pods.isdisjoint(cluster.items(HOME, "pods")))
    cluster.apply(workload("late", memory=1), namespace=POOL)
    cluster.wait_for(lambda: node_of(cluster, "late"))
    assert leader(cluster) in cluster.items(HOME, "pods")
