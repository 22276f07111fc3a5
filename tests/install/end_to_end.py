"""What an installed operator and simulator must get done together."""

import json

from tests.install.tools import stream
from tests.support.builders import node, policy, workload
from tests.support.harness import wait_for
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration

QUICK = ["--interval=0.3", "--poll=0.1", "--seconds-per-gib=0.05", "--failure-percent=0"]
HURRY = {
    "target": {"name": "trimtab-driver-simulator", "kind": "Deployment"},
    "patch": json.dumps([{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": a} for a in QUICK]),
}
LEASE = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/trimtab"


def apply(box, bodies):
    assert box.kubectl("apply", "--server-side", "-f", "-", stdin=stream(bodies)).stderr == ""


def places_and_drains(pool, *pods):
    """The first pod is an operator."""
    for pod in pods:
        if not pod.process:
            pod.start()
    pool.apply(node("a"), node("b", state="Cordoned"), workload("w"), policy(mode="Auto", resources=[]))
    for pod in pods:
        pod.wait_for_probes()
    wait_for(lambda: pool.workload("w").status.node_name == "a")
    pool.apply(node("a", state="Draining"), node("b"))
    wait_for(lambda: pool.migrations("Succeeded") and pool.workload("w").status.node_name == "b")
    assert pool.api.request("GET", LEASE.format(pool.name))["spec"]["holderIdentity"]
    assert "trimtab_" in pods[0].get("/metrics")
    for pod in pods:
        pod.process.terminate()
    for pod in pods:
        assert pod.process.wait(30) == 0
        assert [json.loads(line) for line in pod.log().splitlines()]
        assert "forbidden" not in pod.log().lower()


def may(pod, verb, group, resource, namespace):
    return Cluster(load_configuration(pod.kubeconfig, None)).may(verb, group, resource, namespace)
