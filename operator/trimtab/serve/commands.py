"""The command line of each process, tuned for a small machine that does other work too."""

import json
import re
import signal
import sys
from pathlib import Path

from trimtab.sandbox import programs
from trimtab.sandbox.binaries import Binaries
from trimtab.sandbox.files import write_private
from trimtab.serve.child import Child
from trimtab.serve.config import DriverEntry
from trimtab.serve.folder import DataFolder
from trimtab.serve.pki import Pki

# etcd listens on sockets in the private folder, so it needs neither ports nor certificates. It wants their names in
# the form host:port. They are relative, since a socket's whole path can have only 107 bytes.
ETCD_SOCKET, _PEER_SOCKET = "etcd:0", "etcd-peer:0"

_API_GROUPS = (
    "v1",
    "apiextensions.k8s.io/v1",
    "apiregistration.k8s.io/v1",
    "authentication.k8s.io/v1",
    "authorization.k8s.io/v1",
    "coordination.k8s.io/v1",
    "rbac.authorization.k8s.io/v1",
    # The API server is never ready without these two.
    "discovery.k8s.io/v1",
    "networking.k8s.io/v1",
)
# They are about pods and nodes, or watch API groups that are off.
_UNUSED_ADMISSION = (
    "CertificateApproval CertificateSigning CertificateSubjectRestriction DefaultIngressClass DefaultStorageClass "
    "DefaultTolerationSeconds LimitRanger MutatingAdmissionWebhook PersistentVolumeClaimResize PodSecurity Priority "
    "ResourceQuota RuntimeClass ServiceAccount StorageObjectInUseProtection TaintNodesByCondition "
    "ValidatingAdmissionPolicy ValidatingAdmissionWebhook"
)
# A share of the live heap, and no GOMEMLIMIT: a pool that outgrew a fixed limit would keep the collector running.
_GO_TUNING = {"GOGC": "50"}
_KLOG_NOISE = re.compile(
    r'^[IW]\d{4} |^\{"level":"(info|warn)"'
    "|Found stale data, removed previous endpoints|Failed to ensure lease exists"  # at every start, and harmless
    "|failed to create typed patch"  # for a wrong manifest, which is reported with its file
)
_ETCD_NOISE = re.compile(r'^\{"level":"(info|warn)"|"caller":"grpclog/|^WARNING: .* grpc: ')


class Commands:
    def __init__(self, folder: DataFolder, binaries: Binaries, base: Path) -> None:
        """`base` is what relative paths in the operator's and the drivers' options start from."""
        self._folder, self._binaries, self._base = folder, binaries, base

    def etcd(self) -> Child:
        for name in (ETCD_SOCKET, _PEER_SOCKET):  # A killed etcd leaves them, and the next could not listen.
            (self._folder.run / name).unlink(missing_ok=True)
        flags = programs.etcd_flags(self._folder.etcd, f"unix://{ETCD_SOCKET}", f"unix://{_PEER_SOCKET}") | {
            # By default, 100,000 writes stay in memory, and their log files on disk.
            "snapshot-count": 1000,
            "max-wals": 2,
            "max-snapshots": 2,
        }
        child = self._go("etcd", self._binaries.etcd, flags, _ETCD_NOISE)
        child.orphan_signal = signal.SIGTERM  # An old etcd keeps its last writes only if it ends in order.
        return child

    def api_server(self, pki: Pki, port: int) -> Child:
        flags = programs.api_server_flags(port, pki.serving, pki.token_file, pki.service_account_key) | {
            "etcd-servers": f"unix://{ETCD_SOCKET}",
            "runtime-config": ",".join(["api/all=false", *(f"{group}=true" for group in _API_GROUPS)]),
            "disable-admission-plugins": ",".join(_UNUSED_ADMISSION.split()),
            "enable-priority-and-fairness": "false",
            "profiling": "false",
            "watch-cache": "false",
            # These two keep the database from growing.
            "etcd-compaction-interval": "5m",
            "event-ttl": "1h",
        }
        return self._go("kube-apiserver", self._binaries.api_server, flags, _KLOG_NOISE)

    def controller_manager(self) -> Child:
        flags = programs.controller_manager_flags(self._folder.kubeconfig, ("garbagecollector", "namespace"))
        return self._go("kube-controller-manager", self._binaries.controller_manager, flags, _KLOG_NOISE)

    def operator(self, arguments: tuple[str, ...]) -> Child:
        return self._trimtab("operator", ["operator", *arguments], self._folder.children_lock)

    def driver(self, entry: DriverEntry) -> Child:
        config_file = self._folder.run / f"driver.{entry.namespace}.{entry.driver_name}.json"
        if entry.config is not None:
            write_private(config_file, json.dumps(entry.config).encode())
        # No lock: a driver may start commands that are meant to outlive it.
        arguments = ["driver", entry.platform, *entry.arguments(config_file)]
        return self._trimtab(f"driver {entry.namespace}/{entry.driver_name}", arguments, None)

    def _go(self, name: str, program: Path, flags: programs.Flags, hidden: re.Pattern[str]) -> Child:
        argv, environment = programs.command_line(program, flags), _GO_TUNING | programs.environment()
        return Child(name, argv, environment, self._folder.run, self._folder.children_lock, hidden)

    def _trimtab(self, name: str, arguments: list[str], lock: int | None) -> Child:
        # -P keeps Python files beside the config file from being imported.
        argv = [sys.executable, "-P", "-m", "trimtab", *arguments, f"--kubeconfig={self._folder.kubeconfig}"]
        return Child(name, argv, programs.environment(), self._base, lock)
