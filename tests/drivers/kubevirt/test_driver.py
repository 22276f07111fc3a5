"""The KubeVirt driver on the real API server and scheduler, with only the RBAC permissions of its manifests."""

import json
import shutil

import pytest

from tests.drivers.kubevirt.builders import HOSTNAME, KVM, among, cpu_labels, node, on_nodes, pod, vmi
from tests.drivers.kubevirt.crds import all_crds, migration_crd
from tests.drivers.kubevirt.fake import Admitted, KubeVirt
from tests.support.builders import migration, policy, rule
from tests.support.harness import wait_for
from tests.support.shared import ROOT
from trimtab.api.driver import DRIVER_LABEL
from trimtab.api.migration import CANCEL_REQUESTED, Migration
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError
from trimtab.drivers.executor import Executor
from trimtab.drivers.kubevirt.api import CORE, KUBEVIRT, METRICS, VMIMS, VMS, Api, path
from trimtab.drivers.kubevirt.mover import KubeVirtMover
from trimtab.drivers.kubevirt.reader import KubeVirtReader
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.sync import MISSES_TO_DELETE, Sync
from trimtab.sandbox.binaries import find_binaries

ACCOUNT = "trimtab-driver-kubevirt"
TAINT = {"key": "gpu", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def installed(box):
    scheduler = find_binaries().api_server.with_name("kube-scheduler")
    if not scheduler.exists():
        pytest.skip("there is no kube-scheduler beside kube-apiserver")
    flags = [f"--kubeconfig={box.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
    process = box.spawn("scheduler", [str(scheduler), *flags])
    box.install_crds(crds := all_crds())
    yield
    process.kill()
    process.wait()
    box.kubectl("delete", "--wait=false", "-f", "-", stdin=crds)


class Site(KubeVirt):
    """The fake KubeVirt, and the driver's loops in this process."""

    def __init__(self, pool, directory):
        super().__init__(pool.api)
        self.pool, self.namespaces = pool, [pool.name]
        shutil.copytree(ROOT / "manifests" / "drivers" / "kubevirt", directory / "base")
        (directory / "kustomization.yaml").write_text(json.dumps({"namespace": pool.name, "resources": ["base"]}))
        pool.kubectl("apply", "-k", str(directory))
        self.kubeconfig = pool.box.service_account_kubeconfig(pool.name, ACCOUNT)
        self.cluster = Admitted(load_configuration(self.kubeconfig, None))
        wait_for(lambda: self.cluster.may("list", "", "nodes", None))
        self.serve()

    def serve(self, *others):
        for other in others:
            role, account = f"--clusterrole={ACCOUNT}-vmis", f"--serviceaccount={self.pool.name}:{ACCOUNT}"
            other.kubectl("create", "rolebinding", ACCOUNT, role, account)
            wait_for(lambda other=other: self.cluster.may("list", "kubevirt.io", VMIMS, other.name))
            self.namespaces.append(other.name)
        api = Api(self.cluster, self.pool.name, self.namespaces)
        self._sync = Sync(self.cluster, self.pool.name, "kubevirt", KubeVirtReader(api))
        self.executor = Executor(self.cluster, self.pool.name, "kubevirt", KubeVirtMover(api), lambda _: True)

    def sync(self):
        return {warning.reason: warning.message for warning in self._sync.step(0)}

    def guest(self, name="vm", on="a", memory=4, **settings):
        return self.boot(vmi(name, on, memory, **{"namespace": self.pool.name} | settings))

    def admit(self, name="move", source="a", target="b"):
        body = migration(name, f"{self.pool.name}.vm", source, target)
        self.api.request("POST", path_of(Migration, self.pool.name), body)
        self.api.merge(f"{path_of(Migration, self.pool.name, name)}/status", {"status": {"phase": "Admitted"}})

    def finish(self, name="move"):
        def ended():
            self.executor.step()
            self.step()
            status = self.pool.get("Migration", name).status
            return status.phase not in ("Admitted", "Running") and (status.phase, status.message)

        return wait_for(ended)

    def where(self, name="vm"):
        return self.vmi(self.pool.name, name)["status"]["nodeName"]


@pytest.fixture
def site(installed, pool, tmp_path):
    site = Site(pool, tmp_path)
    yield site
    site.close()


@pytest.fixture
def moving(site):
    """One VM on a, with an admitted move to b."""
    site.add_nodes(node("a"), node("b"), node("c"))
    site.guest()
    site.sync()
    site.admit()
    return site


@pytest.mark.parametrize(("mode", "barred"), [("ReadWriteOnce", None), ("ReadWriteMany", ["b"])])
def test_the_volume_of_a_firmwares_state_binds_only_if_it_is_shared(site, pool, mode, barred):
    site.add_nodes(node("a", {"rack": "r1"}), node("b"))
    site.guest(efi=True)
    reach = {"required": on_nodes(("rack", "In", "r1"))["nodeAffinity"].popitem()[1]}
    volume = {"capacity": {"storage": "10Mi"}, "accessModes": [mode], "hostPath": {"path": "/state"}}
    volume |= {"claimRef": {"namespace": pool.name, "name": "persistent-state-for-vm"}, "nodeAffinity": reach}
    site.create(CORE, "persistentvolumes", {"metadata": {"name": f"state-{pool.name}"}, "spec": volume})
    site.sync()
    assert pool.workload(f"{pool.name}.vm").spec.to_json().get("nodes", {}).get("except") == barred


def test_inventory_usage_and_what_people_set(site, pool, new_namespace):
    shop, unchosen, name = new_namespace(), new_namespace(), f"{pool.name}.vm"
    site.serve(shop)
    site.add_nodes(node("a", {"rack": "r1"}), node("b"))
    own = site.guest(labels={"app": "web", "kubevirt.io/nodeName": "a", "app.kubernetes.io/instance": "git"})
    site.guest(namespace=shop.name, volumes=[{"name": "disk", "dataVolume": {"name": "disk"}}])
    site.guest(on="b", namespace=unchosen.name)
    reach = {"required": on_nodes(("rack", "In", "r1"))["nodeAffinity"].popitem()[1]}
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": "/disk"}}
    volume |= {"claimRef": {"namespace": shop.name, "name": "disk"}, "nodeAffinity": reach}
    site.create(CORE, "persistentvolumes", {"metadata": {"name": "disk"}, "spec": volume})
    site.measure("a", "2500000000n", "10485760Ki")
    site.measure(own["metadata"]["name"], "250000000n", "1023Mi", pool.name)

    assert site.sync() == {"NoMetrics": "The metrics API has no sample of b."}
    assert {workload.name for workload in pool.list("ComputeWorkload")} == {name, f"{shop.name}.vm"}
    asked = {"requests.trimtab.dev/cpu": 200, "requests.trimtab.dev/memory": (4352 << 20) * 1000, KVM: 1000}
    assert pool.workload(name).spec.resources.counted == asked | {"requests.trimtab.dev/pods": 1000}
    assert set(pool.workload(name).metadata.labels) == {"app", "trimtab.dev/driver", "trimtab.dev/namespace"}
    assert pool.workload(f"{shop.name}.vm").spec.mobility_note == "In Kubernetes, b is out of reach of its volume disk."
    assert pool.node("b").spec.capacity.counted[KVM] == 999_000
    [report] = pool.list("UsageReport")
    assert (report.spec.usage.cpu, report.spec.usage.memory) == (2.5, 10 << 30)
    used = {key: (entry.cpu, entry.memory) for key, entry in report.entries.items()}
    assert used == {name: (0.25, 1 << 30), f"{shop.name}.vm": (None, None)}

    pool.api.merge(path_of(ComputeWorkload, pool.name, name), {"spec": {"rebalance": False}})
    pool.patch("ComputeNode", "a", spec={"state": "Draining"})
    before = pool.versions()
    site.sync()
    assert pool.versions() == before

    def failing(prefix):
        def fault(_, where):
            if where.startswith(prefix):
                raise ApiError(503, "503 unavailable")

        site.cluster.fault = fault

    failing(METRICS)
    assert all("503" in site.sync()["NoMetrics"] for _ in range(MISSES_TO_DELETE))
    failing(path(CORE, "pods"))
    with pytest.raises(PlatformError, match="503"):
        site.sync()
    assert pool.versions() == before

    failing("nothing")
    for namespace in (pool.name, shop.name):
        machine = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine"}
        site.create(KUBEVIRT, VMS, machine | {"metadata": {"name": "vm", "namespace": namespace}})
        site.shut_down(namespace, "vm")
    for _ in range(MISSES_TO_DELETE):
        site.sync()
    [parked] = pool.list("ComputeWorkload")
    assert (parked.name, parked.spec.state, parked.spec.resources.counted) == (name, "Stopped", {})
    assert parked.metadata.labels["trimtab.dev/parked"] == "true"
    assert parked.spec.node_name == "b"  # It would block the drain of a.
    pool.patch("ComputeNode", "a", spec={"state": "Active"})
    pool.apply(policy() | {"spec": {"overrides": {"nodes": [{"names": ["b"], "state": "Draining"}]}}})
    pool.start_operator()
    wait_for(lambda: (site.sync(), (c := pool.node("b").status.condition("Drained")) and c.status == "True")[1])
    pool.patch("ComputeNode", "a", spec={"state": "Draining"})
    site.guest(on="b")
    site.sync()
    spec = pool.workload(name).spec
    assert (spec.state, spec.node_name, spec.mobility, spec.rebalance) == ("Running", "b", "Live", False)
    assert pool.node("a").spec.state == "Draining"


def test_the_driver_bars_just_the_nodes_that_the_scheduler_refuses(site, pool):
    others = {"tainted": {"taints": [TAINT]}, "old": {"cpu": cpu_labels("Haswell", ["Haswell"])}}
    others |= {"lab": {"labels": {"lab": "yes"}}, "shunned": {}, "shunning": {}, "b": {}}
    site.add_nodes(node("a"), *(node(name, **settings) for name, settings in others.items()))
    affinity = on_nodes(("lab", "DoesNotExist")) | among("podAntiAffinity", {"app": "db"})
    site.guest(labels={"app": "web"}, affinity=affinity)
    site.create(CORE, "pods", pod("db", "shunned", {}, pool.name, {"app": "db"}))
    site.create(CORE, "pods", pod("x", "shunning", {}, pool.name, affinity=among("podAntiAffinity", {"app": "web"})))
    site.sync()
    barred = pool.workload(f"{pool.name}.vm").spec.nodes.except_
    assert set(barred) == others.keys() - {"b"}
    for target in [*barred, "b"]:
        body = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstanceMigration"}
        body["spec"] = {"vmiName": "vm", "addedNodeSelector": {HOSTNAME: f"host-{target}"}}
        site.create(KUBEVIRT, VMIMS, body | {"metadata": {"name": target, "namespace": pool.name}})
        wait_for(lambda: site.step() or all(m["status"]["phase"] in ("Failed", "Succeeded") for m in site.vmims()))
        assert site.where() == ("b" if target == "b" else "a")


def test_a_lost_reply_and_a_restart_start_one_move_and_the_vm_can_come_back(moving):
    def lose(method, where):
        if method == "POST" and where.endswith(VMIMS):
            raise ApiError(0, "connection reset")

    moving.cluster.fault = lose
    moving.executor.step()
    moving.serve()
    assert moving.finish()[0] == "Succeeded"
    [vmim] = moving.vmims()
    assert vmim["spec"] == {"vmiName": "vm", "addedNodeSelector": {HOSTNAME: "host-b"}}
    moving.sync()
    moving.admit("back", "b", "a")
    assert (moving.finish("back")[0], moving.where()) == ("Succeeded", "a")


def test_failures_have_their_own_reasons(moving, pool):
    moving.outcome = "Failed"
    phase, message = moving.finish()
    assert (phase, message.endswith("failed: the transfer stalled")) == ("Failed", True)

    # The free capacity is taken after the driver's check, and the VMI still has the last failure's state.
    moving.cluster.before_create = lambda: moving.create(CORE, "pods", pod("big", "b", {"cpu": "15"}, pool.name))
    moving.admit("second")
    assert moving.finish("second")[1].endswith("failed: unschedulable pod timeout")

    moving.admit("third")
    assert moving.finish("third")[1].startswith("In Kubernetes, b is short of cpu")
    forged = {"metadata": {"annotations": {"trimtab.dev/kubevirt-vmi": f"{pool.name}/another"}}}
    pool.api.merge(path_of(ComputeWorkload, pool.name, f"{pool.name}.vm"), forged)
    moving.admit("fourth", target="c")
    assert "trimtab.dev/kubevirt-vmi does not name its VMI" in moving.finish("fourth")[1]
    assert (len(moving.vmims()), moving.where()) == (2, "a")


def test_a_move_waits_for_a_migration_that_slips_in(moving, pool):
    moving.cluster.before_create = lambda: moving.migrate(pool.name, "vm")
    assert "already migrating" in moving.executor.step()[0].message
    moving.serve()
    assert "locked by the migration by-hand" in moving.executor.step()[0].message
    assert (pool.get("Migration", "move").phase, len(moving.vmims())) == ("Admitted", 1)


def test_cancelling_and_a_vm_that_stops(moving, pool):
    moving.outcome = None
    moving.executor.step()
    wait_for(lambda: moving.step() or moving.vmims()[0]["status"]["phase"] == "Running")
    where = path_of(Migration, pool.name, "move")
    request = {"type": CANCEL_REQUESTED, "status": "True", "reason": "Cancel", "message": ""}
    pool.api.merge(where, {"spec": {"cancel": True}})
    pool.api.merge(
        f"{where}/status", {"status": {"conditions": [request | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}
    )
    moving.executor.step()
    moving.executor.step()
    assert pool.get("Migration", "move").phase == "Running"  # until KubeVirt has aborted it
    assert (moving.finish()[0], moving.where(), moving.vmims()) == ("Cancelled", "a", [])

    moving.admit("second")
    moving.executor.step()
    moving.shut_down(pool.name, "vm")
    assert moving.finish("second") == ("Failed", "The VM was stopped or restarted during the move.")
    assert moving.vmims() == []


def test_a_version_that_would_drop_the_target_is_refused(moving, pool, box):
    def install(keeps):
        def probe():
            body = {
                "apiVersion": "kubevirt.io/v1",
                "kind": "VirtualMachineInstanceMigration",
                "metadata": {"name": "x"},
            }
            body["spec"] = {"addedNodeSelector": {"a": "b"}}
            return pool.api.request("POST", path(KUBEVIRT, VMIMS, pool.name), body, [("dryRun", "All")])["spec"]

        box.install_crds(migration_crd(with_target=keeps))
        wait_for(lambda: bool(probe()) == keeps)

    try:
        moving.cluster.before_create = lambda: install(keeps=False)  # Only the strict request can notice.
        phase, message = moving.finish()
        assert (phase, "v1.6.0" in message) == ("Failed", True)
        moving.admit("second")
        assert moving.finish("second") == (phase, message)
        assert "v1.6.0" in moving.sync()["VersionTooOld"]
        assert (pool.workload(f"{pool.name}.vm").mobility, moving.vmims()) == ("Never", [])
    finally:
        install(keeps=True)


def test_one_rule_replaces_the_pairs_that_an_earlier_driver_stored_and_follows_the_vms(site, pool):
    site.add_nodes(node("a"), node("b"))
    site.guest("db", affinity=among("podAntiAffinity", {"app": "web"}))
    site.guest("web1", "b", labels={"app": "web"})
    pair = rule("apart-pair", "Apart", [f"{pool.name}.db", f"{pool.name}.web1"], topologyKey=HOSTNAME)
    pool.apply(pair | {"metadata": pair["metadata"] | {"labels": {DRIVER_LABEL: "kubevirt"}}})
    for _ in range(MISSES_TO_DELETE):
        site.sync()
    site.guest("web2", "b", labels={"app": "web"})
    site.sync()
    [kept] = pool.list("PlacementRule")
    assert kept.spec.away_from.names == (f"{pool.name}.web1", f"{pool.name}.web2")


def test_a_drain_end_to_end(site, pool, new_namespace):
    """By its usage b is the best place for all three. Its requests leave free capacity for one."""
    shop = new_namespace()
    site.serve(shop)
    site.add_nodes(node("a"), node("b"), node("c"), node("d", taints=[TAINT]))
    site.create(CORE, "pods", pod("db", "b", {"memory": "54Gi"}, shop.name))
    apart = {"labels": {"app": "web"}, "affinity": among("podAntiAffinity", {"app": "web"})}
    for body in (site.guest(**apart), site.guest("twin", **apart), site.guest(namespace=shop.name)):
        site.measure(body["metadata"]["name"], "1", "4Gi", body["metadata"]["namespace"])
    for name, memory in {"a": "14Gi", "b": "2Gi", "c": "20Gi", "d": "1Gi"}.items():
        site.measure(name, "3", memory)
    chosen = [f"--vmi-namespace={name}" for name in site.namespaces]
    pool.start_driver("kubevirt", *chosen, "--interval=0.5", "--poll=0.2", kubeconfig=site.kubeconfig)
    wait_for(lambda: len(pool.list("UsageReport")) == 4)
    pool.patch("ComputeNode", "a", spec={"state": "Draining"})
    pool.apply(policy(resources=[]))
    pool.start_operator()

    wait_for(lambda: site.step() or len(pool.migrations("Succeeded")) == 3)
    wait_for(lambda: sorted(w.spec.node_name for w in pool.list("ComputeWorkload")) == ["b", "c", "c"])
    assert {site.where("vm"), site.where("twin")} == {"b", "c"}
    assert [vmim["status"]["phase"] for vmim in site.vmims()] == ["Succeeded"] * 3
    assert pool.migrations("Failed") == []
    wait_for(lambda: pool.get("Driver", "kubevirt").status.condition("Ready").message == "It works.")


def test_all_namespaces_need_wider_permissions_and_no_usage_needs_no_metrics(site, pool, new_namespace):
    shop = new_namespace()
    site.add_nodes(node("a"))
    site.guest(namespace=shop.name)

    def sync(cluster):
        return Sync(cluster, pool.name, "kubevirt", KubeVirtReader(Api(cluster, pool.name, None), False)).step(0)

    with pytest.raises(PlatformError, match=r"cannot list .*virtualmachineinstance.*cluster-rbac\.yaml"):
        sync(site.cluster)
    assert pool.list("ComputeNode") == []
    assert sync(pool.api) == []
    assert [workload.name for workload in pool.list("ComputeWorkload")] == [f"{shop.name}.vm"]
