"""KubeVirt's controller and the metrics API, on the real API server. The real kube-scheduler places the target pods."""

import time
from contextlib import suppress

from tests.drivers.kubevirt.builders import HOSTNAME, REQUIRED, launcher
from trimtab.api.instants import format_instant
from trimtab.cluster.client import Cluster
from trimtab.cluster.errors import ApiError
from trimtab.drivers.kubevirt.api import CORE, KUBEVIRT, METRICS, VMIMS, VMIS, path

FINALIZER = "kubevirt.io/migrationJobFinalize"
NOW = {"gracePeriodSeconds": 0}  # No kubelet would confirm a pod's end.


def unfinished(vmim):
    return vmim.get("status", {}).get("phase") not in ("Succeeded", "Failed")


class Admitted(Cluster):
    """A client whose migrations pass KubeVirt's webhook first. `fault(method, path)` may raise in place of a reply."""

    before_create = fault = staticmethod(lambda *_: None)

    def request(self, method, where, body=None, *args, **options):
        if method == "POST" and where.endswith(VMIMS):
            self.before_create()
            others = super().request("GET", where)["items"]
            if any(unfinished(m) and m["spec"]["vmiName"] == body["spec"]["vmiName"] for m in others):
                raise ApiError(400, "400 admission webhook denied the request: in-flight migration detected.")
        reply = super().request(method, where, body, *args, **options)
        self.fault(method, where)
        return reply


class KubeVirt:
    def __init__(self, api):
        self.api, self.outcome, self._made = api, "Succeeded", []  # or Failed, or None to stay Running

    def create(self, group, plural, body):
        metadata = {key: value for key, value in body["metadata"].items() if key != "uid"}
        self._made.append(path(group, plural, metadata.get("namespace"), metadata["name"]))
        if (group, plural) == (CORE, "pods"):
            body = body | {"spec": body["spec"] | {"serviceAccountName": "operator"}}  # Every test namespace has it.
        return self.api.request("POST", path(group, plural, metadata.get("namespace")), body | {"metadata": metadata})

    def add_nodes(self, *nodes):
        for body in nodes:
            name = self.create(CORE, "nodes", body)["metadata"]["name"]
            # A new node is tainted as not ready, until a controller that the sandbox lacks sees otherwise.
            self.api.merge(path(CORE, "nodes", name=name), {"spec": {"taints": body["spec"].get("taints")}})

    def boot(self, guest):
        stored = self.create(KUBEVIRT, VMIS, guest)
        return self.create(CORE, "pods", launcher(stored))

    def shut_down(self, namespace, name):
        stored = self.vmi(namespace, name)
        self.api.request("DELETE", path(KUBEVIRT, VMIS, namespace, name))
        for body in self._pods(stored):
            self.api.request("DELETE", path(CORE, "pods", namespace, body["metadata"]["name"]), NOW)

    def measure(self, name, cpu, memory, namespace=None):
        """A node, or with a namespace a launcher pod."""
        usage, metadata = {"cpu": cpu, "memory": memory}, {"name": name}
        body = {"apiVersion": "metrics.k8s.io/v1beta1", "timestamp": format_instant(int(time.time()))}
        if namespace is None:
            return self.create(METRICS, "nodes", body | {"kind": "NodeMetrics", "metadata": metadata, "usage": usage})
        metadata |= {"namespace": namespace, "labels": {"kubevirt.io": "virt-launcher"}}
        containers = [{"name": "compute", "usage": usage}, {"name": "log", "usage": {"cpu": "0", "memory": "1Mi"}}]
        return self.create(
            METRICS, "pods", body | {"kind": "PodMetrics", "metadata": metadata, "containers": containers}
        )

    def vmi(self, namespace, name):
        return self.api.request("GET", path(KUBEVIRT, VMIS, namespace, name))

    def vmims(self):
        return self.api.request("GET", path(KUBEVIRT, VMIMS))["items"]

    def migrate(self, namespace, name):
        """As virtctl would."""
        body = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstanceMigration", "spec": {"vmiName": name}}
        return self.create(KUBEVIRT, VMIMS, body | {"metadata": {"name": "by-hand", "namespace": namespace}})

    def step(self):
        """Take each migration one phase on."""
        for vmim in self.vmims():
            where = path(KUBEVIRT, VMIMS, vmim["metadata"]["namespace"], vmim["metadata"]["name"])
            if not unfinished(vmim):
                if vmim["metadata"].get("finalizers"):
                    self.api.merge(where, {"metadata": {"finalizers": None}})
            elif "status" not in vmim:
                self.api.merge(where, {"metadata": {"finalizers": [FINALIZER]}})
                self.api.merge(f"{where}/status", {"status": {"phase": "Pending"}})
            elif phase := self._advance(vmim, self.vmi(vmim["metadata"]["namespace"], vmim["spec"]["vmiName"])):
                self.api.merge(f"{where}/status", {"status": {"phase": phase}})

    def close(self):
        for vmim in self.vmims():
            self._made.append(where := path(KUBEVIRT, VMIMS, vmim["metadata"]["namespace"], vmim["metadata"]["name"]))
            self.api.merge(where, {"metadata": {"finalizers": None}})
        for where in reversed(self._made):
            with suppress(ApiError):
                self.api.request("DELETE", where, NOW)

    def _advance(self, vmim, guest):
        uid, phase, namespace = vmim["metadata"]["uid"], vmim["status"]["phase"], guest["metadata"]["namespace"]
        pods = [body for body in self._pods(guest) if body["status"]["phase"] != "Succeeded"]
        source = next(body for body in pods if body["spec"].get("nodeName") == guest["status"]["nodeName"])
        target = next((body for body in pods if body is not source), None)

        def report(**status):
            self.api.merge(path(KUBEVIRT, VMIS, namespace, guest["metadata"]["name"]), {"status": status})

        def end(body):
            where = path(CORE, "pods", namespace, body["metadata"]["name"])
            self.api.merge(f"{where}/status", {"status": {"phase": "Succeeded"}})  # Finished pods linger.

        if phase == "Pending":
            self.create(CORE, "pods", self._target_pod(vmim, guest, source))
            return "Scheduling"
        if phase == "Scheduling":
            if any(c.get("reason") == "Unschedulable" for c in target["status"].get("conditions", ())):
                about = {"namespace": namespace, "uid": uid}
                event = {"type": "Warning", "message": "unschedulable pod timeout", "involvedObject": about}
                self.create(CORE, "events", event | {"metadata": {"name": uid, "namespace": namespace}})
                end(target)
                return "Failed"
            if not target["spec"].get("nodeName"):
                return None
            report(migrationState=None)
            report(migrationState={"migrationUid": uid, "startTimestamp": format_instant(int(time.time()))})
            return "Running"
        outcome = "Failed" if "deletionTimestamp" in vmim["metadata"] else self.outcome
        if outcome == "Succeeded":
            report(nodeName=target["spec"]["nodeName"], migrationState={"completed": True})
            end(source)
        elif outcome:
            report(migrationState={"completed": True, "failed": True, "failureReason": "the transfer stalled"})
            end(target)
        return outcome

    def _target_pod(self, vmim, guest, source):
        body = launcher(guest, vmim["metadata"]["uid"][:8])
        body["metadata"]["labels"]["kubevirt.io/migrationJobUID"] = vmim["metadata"]["uid"]
        spec, labels = body["spec"], self.api.request("GET", path(CORE, "nodes", name=guest["status"]["nodeName"]))
        cpu = {k: v for k, v in source["spec"]["nodeSelector"].items() if k.startswith("cpu-")} or {
            key.replace(old, new): value
            for key, value in labels["metadata"]["labels"].items()
            for old, new in (("host-model-cpu", "cpu-model-migration"), ("host-model-required-features", "cpu-feature"))
            if key.startswith(old)
        }
        spec["nodeName"] = None
        spec["nodeSelector"] = vmim["spec"].get("addedNodeSelector", {}) | spec["nodeSelector"] | cpu
        own = {"matchLabels": {"kubevirt.io/created-by": guest["metadata"]["uid"]}}
        terms = spec.setdefault("affinity", {}).setdefault("podAntiAffinity", {}).setdefault(REQUIRED, [])
        terms.append({"labelSelector": own, "topologyKey": HOSTNAME})
        return body

    def _pods(self, guest):
        query = [("labelSelector", f"kubevirt.io/created-by={guest['metadata']['uid']}")]
        return self.api.request("GET", path(CORE, "pods", guest["metadata"]["namespace"]), query=query)["items"]
