"""A namespace on the real API server, and the operator as a process that runs with only its own rights."""

import json
import sys
import time
from itertools import count

from tests.support.builders import flatten, manifest
from tests.support.shared import ROOT
from trimtab.api.base import API_VERSION
from trimtab.api.kinds import ALL_KINDS, KINDS
from trimtab.api.parsing import parse
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration

TRIMTAB = [sys.executable, "-m", "trimtab"]


def wait_for(condition, seconds=45):
    """Poll until `condition` gives something true, and return that.

    Asking takes CPU from the processes that are waited for, so a costly condition or a long wait asks less often.
    """
    began = time.monotonic()
    while True:
        asked = time.thread_time()
        if result := condition():
            return result
        waited, cost = time.monotonic() - began, time.thread_time() - asked
        assert waited < seconds, "the condition did not come true in time"
        time.sleep(min(max(0.05, 20 * cost, waited / 40), 0.25))


class Namespace:
    def __init__(self, box, name):
        self.box, self.name, self.operator = box, name, None
        self.api = Cluster(load_configuration(box.kubeconfig, None))
        self._probes, self._drivers = count(), []
        self._lease = f"/apis/coordination.k8s.io/v1/namespaces/{name}/leases/trimtab"
        self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.api.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "operator"}})
        self.grant(name)

    def grant(self, account_namespace):
        binding = {
            "metadata": {"name": f"operator-of-{account_namespace}"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "trimtab-operator"},
            "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": account_namespace}],
        }
        self.api.request("POST", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.name}/rolebindings", binding)

    def kubeconfig(self):
        return self.box.service_account_kubeconfig(self.name, "operator")

    def start_operator(self, *more_namespaces, kubeconfig=None):
        scopes = [f"--namespace={name}" for name in (self.name, *more_namespaces)]
        argv = [*TRIMTAB, "operator", f"--kubeconfig={kubeconfig or self.kubeconfig()}", *scopes]
        starts = self.log().count("Serving")
        if self.operator and self.operator.poll() is not None and self.leader():
            self.api.merge(self._lease, {"spec": {"holderIdentity": ""}})  # Or it would wait for the dead one's Lease.
        self.operator = self.box.spawn(self.name, argv)
        wait_for(lambda: self.log().count("Serving") > starts or self.operator.poll() is not None)
        assert self.operator.poll() is None, self.log()

    def leader(self):
        """The id of the process that the Lease names."""
        leases = self.api.request("GET", self._lease.removesuffix("/trimtab"))["items"]
        holder = leases[0]["spec"].get("holderIdentity") if leases else None
        return int(holder.split("_")[-2]) if holder else None

    def kill_operator(self):
        self.operator.kill()
        self.operator.wait()

    def driver_kubeconfig(self, platform):
        """Acts as the driver's account, with the rights that its manifests grant."""
        self.kubectl("apply", "-f", str(ROOT / "manifests" / "drivers" / platform / "rbac.yaml"))
        return self.box.service_account_kubeconfig(self.name, f"trimtab-driver-{platform}")

    def start_driver(self, platform, *args, kubeconfig=None):
        """Return its process. All of a pool's drivers write to `log("drivers")`."""
        argv = [*TRIMTAB, "driver", platform, f"--kubeconfig={kubeconfig or self.driver_kubeconfig(platform)}", *args]
        starts = self.log("drivers").count(" serves ")
        self._drivers.append(process := self.box.spawn(f"{self.name}drivers", argv))
        wait_for(lambda: self.log("drivers").count(" serves ") > starts or process.poll() is not None)
        assert process.poll() is None, self.log("drivers")
        return process

    def log(self, part=""):
        path = self.box.log_path(self.name + part)
        return path.read_text() if path.exists() else ""

    def close(self):
        for process in self._drivers:
            process.kill()
            process.wait()
        print(self.log("drivers"))
        assert not any(word in self.log("drivers") for word in ("Traceback", "InternalError"))
        if self.operator:
            self.kill_operator()
            print(self.log())
            assert "Traceback" not in self.log()

    def kubectl(self, *args, **options):
        return self.box.kubectl(f"--namespace={self.name}", *args, **options)

    def apply(self, *manifests, check=True):
        stream = "\n---\n".join(map(json.dumps, flatten(manifests)))
        return self.kubectl("apply", "-f", "-", stdin=f"---\n{stream}", check=check)

    def patch(self, kind, name, **parts):
        """Merge into `spec` or into `status`."""
        subresource = ["--subresource=status"] if "status" in parts else []
        self.kubectl("patch", ALL_KINDS[kind].plural, name, "--type=merge", "-p", json.dumps(parts), *subresource)

    def list(self, kind):
        return [parse(ALL_KINDS[kind], body) for body in self.api.items(ALL_KINDS[kind], self.name)]

    def get(self, kind, name):
        body = self.api.find(self._path(kind, name))
        return body and parse(ALL_KINDS[kind], body)

    def workload(self, name):
        return self.get("ComputeWorkload", name)

    def node(self, name):
        return self.get("ComputeNode", name)

    def migrations(self, *phases):
        return [m for m in self.list("Migration") if not phases or m.status.phase in phases]

    def events(self):
        return self.api.request("GET", f"/api/v1/namespaces/{self.name}/events")["items"]

    def versions(self):
        return {r.key: r.metadata.resource_version for kind in KINDS for r in self.list(kind)}

    def full_pass(self):
        """Return once the operator has searched and decided afresh.

        A report for a node that does not exist changes nothing else, and gets its condition at the end of a search.
        """
        name = f"probe-{next(self._probes)}"
        self.api.request("POST", self._path("UsageReport"), manifest("UsageReport", name, {}))
        wait_for(lambda: self.get("UsageReport", name).status.conditions)
        self.api.request("DELETE", self._path("UsageReport", name))

    def rest(self):
        """Wait until several passes in a row write nothing, and return the versions of all objects."""

        def quiet():
            before = self.versions()
            for _ in range(4):
                self.full_pass()
            return before == self.versions() and before

        return wait_for(quiet)

    def _path(self, kind, name=None):
        return f"/apis/{API_VERSION}/namespaces/{self.name}/{ALL_KINDS[kind].plural}" + (f"/{name}" if name else "")
