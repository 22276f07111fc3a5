"""The sandbox as its users see it."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trimtab.sandbox.binaries import Binaries, find_binaries
from trimtab.sandbox.control_plane import ControlPlane
from trimtab.sandbox.credentials import Credentials, create_credentials, write_kubeconfig
from trimtab.sandbox.errors import SandboxError
from trimtab.sandbox.processes import Supervisor
from trimtab.sandbox.programs import LOOPBACK


@dataclass(frozen=True)
class _Parts:
    supervisor: Supervisor
    binaries: Binaries
    credentials: Credentials
    control_plane: ControlPlane


class Sandbox:
    """etcd, kube-apiserver and kube-controller-manager on loopback, with fresh credentials.

    Its processes and its directory go away on `stop()`, or when this Python process ends in any way.
    Failures raise SandboxError. It is tested only on Linux, and differs from a real cluster in these ways:

    - There are no nodes and no scheduler, so Pods never run, and Deployments make none.
    - The garbage collector looks for new kinds every 30 s, so objects of a new CRD can outlive their owners that long.
    - Deleting a namespace takes at least 5 s.
    - With etcd 3.4.16, streaming lists are refused. The controller manager logs that, and falls back to list and watch.
    """

    def __init__(self, *, keep_history: bool = False) -> None:
        """With `keep_history`, a watch can begin at any resourceVersion since the last `compact()`, across restarts."""
        self._keep_history = keep_history
        # Kept after a stop, so that a caller can still ask where things were.
        self._parts: _Parts | None = None
        self._is_running = False

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def start(self) -> Self:
        """Return once the control plane is at work and the `default` namespace exists."""
        if self._is_running:
            raise SandboxError("The sandbox is already running.")
        supervisor = Supervisor()
        try:
            # Credentials come first, so that a missing `cryptography` is reported before a long download.
            credentials = create_credentials(supervisor.directory / "pki", LOOPBACK)
            binaries = find_binaries()
            control_plane = ControlPlane(supervisor, binaries, credentials, self._keep_history)
            control_plane.start()
            self._parts = _Parts(supervisor, binaries, credentials, control_plane)
            self._write_kubeconfig(self.kubeconfig, credentials.admin_token, "default")
            self._link_kubectl()
        except BaseException:
            supervisor.close()
            raise
        self._is_running = True
        return self

    def stop(self) -> None:
        """Kill every process and remove the directory. Does nothing if the sandbox is not running."""
        if self._is_running:
            self._is_running = False
            self._started.supervisor.close()

    @property
    def directory(self) -> Path:
        return self._started.supervisor.directory

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig."""
        return self.directory / "kubeconfig"

    @property
    def kubectl_path(self) -> Path:
        return self._started.binaries.kubectl

    @property
    def server(self) -> str:
        """The API server's URL."""
        return self._started.control_plane.server

    def kubectl(self, *args: str, stdin: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run kubectl as the administrator, or as someone else if `args` contain `--kubeconfig`."""
        # The user's kuberc could change what a command means, for instance by making `delete` interactive.
        env = self._environment() | {"KUBECACHEDIR": str(self.directory / "kubectl-cache"), "KUBERC": "off"}
        result = self._running.supervisor.run([str(self.kubectl_path), *args], env, stdin or "")
        if check and result.returncode != 0:
            raise SandboxError(f"`kubectl {shlex.join(args)}` failed: {result.stderr.strip()}")
        return result

    def install_crds(self, manifests: str) -> None:
        """Apply CRDs, and wait until their kinds can be used."""
        self.kubectl("apply", "--server-side", "-f", "-", stdin=manifests)
        self.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", "-", stdin=manifests)

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """Return a kubeconfig that acts as an existing service account, in its namespace."""
        # The default of one hour would lock out an operator that is left running.
        token = self.kubectl("create", "token", name, f"--namespace={namespace}", "--duration=8760h").stdout.strip()
        return self._write_kubeconfig(self.directory / f"{namespace}_{name}.kubeconfig", token, namespace)

    def spawn(self, name: str, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        """Start a process that ends with the sandbox, with the administrator's KUBECONFIG and a log of that name."""
        return self._running.supervisor.spawn(name, argv, self._environment())

    def log_path(self, name: str) -> Path:
        return self._started.supervisor.log_path(name)

    def stop_api_server(self) -> None:
        """Kill the API server, as a crash would. `check()` does not count this as a death."""
        self._running.control_plane.stop_api_server()

    def start_api_server(self) -> None:
        """Bring the API server back with the same port, data and credentials, and wait until it is ready."""
        self._running.control_plane.start_api_server()

    def stop_etcd(self) -> None:
        """Shut etcd down under the API server. `check()` does not count this as a death."""
        self._running.control_plane.stop_etcd()

    def start_etcd(self) -> None:
        """Bring etcd back with the same ports and data. The API server may take some seconds to find it again."""
        self._running.control_plane.start_etcd()

    def compact(self, resource_version: int) -> None:
        """Make etcd forget the history before a resourceVersion."""
        self._running.control_plane.compact(resource_version)

    def check(self) -> None:
        """Raise SandboxError if a control-plane process has died."""
        self._running.control_plane.check()

    def shell_hint(self) -> str:
        """Return lines that point a POSIX shell at the sandbox."""
        return (
            f"export KUBECONFIG={shlex.quote(str(self.kubeconfig))}\n"
            f'export PATH={shlex.quote(str(self._kubectl_directory))}:"$PATH"'
        )

    @property
    def _started(self) -> _Parts:
        if self._parts is None:
            raise SandboxError("The sandbox has not been started.")
        return self._parts

    @property
    def _running(self) -> _Parts:
        if not self._is_running:
            raise SandboxError("The sandbox is not running.")
        return self._started

    @property
    def _kubectl_directory(self) -> Path:
        return self.directory / "bin"

    def _link_kubectl(self) -> None:
        # kubectl's own directory on PATH would shadow the user's programs with whatever else it holds.
        self._kubectl_directory.mkdir()
        (self._kubectl_directory / "kubectl").symlink_to(self.kubectl_path)

    def _write_kubeconfig(self, path: Path, token: str, namespace: str) -> Path:
        ca_certificate = self._started.credentials.ca_certificate
        return write_kubeconfig(
            path, server=self.server, ca_certificate=ca_certificate, token=token, namespace=namespace
        )

    def _environment(self) -> dict[str, str]:
        # Inside a pod, clients prefer the cluster that KUBERNETES_SERVICE_* names to any kubeconfig.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_SERVICE_")}
        return inherited | {"KUBECONFIG": str(self.kubeconfig)}
