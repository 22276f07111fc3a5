"""Configure etcd, the API server and the controller manager, and bring them up in order."""

import os
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from http.client import HTTPSConnection

from trimtab.sandbox import programs
from trimtab.sandbox.binaries import Binaries, find_etcdctl
from trimtab.sandbox.credentials import Credentials, write_kubeconfig
from trimtab.sandbox.errors import SandboxError
from trimtab.sandbox.processes import Supervisor
from trimtab.sandbox.programs import LOOPBACK, url

_ETCD = "etcd"
_API_SERVER = "kube-apiserver"
_CONTROLLER_MANAGER = "kube-controller-manager"

# Those that make sense without nodes. The last two lift finalizers that would keep a namespace Terminating.
_CONTROLLERS = (
    "garbagecollector",
    "namespace",
    "serviceaccount",
    "serviceaccount-token",
    "clusterrole-aggregation",
    "resourcequota",
    "pv-protection",
    "pvc-protection",
)

_START_TIMEOUT_SECONDS = 90
_PORT_ATTEMPTS = 5
_QUOTED_LOG_LINES = 15


class _PortTakenError(SandboxError):
    """Another process bound the port between our choosing it and the program's binding it."""


class ControlPlane:
    def __init__(
        self, supervisor: Supervisor, binaries: Binaries, credentials: Credentials, keep_history: bool = False
    ) -> None:
        self._supervisor = supervisor
        self._keep_history = keep_history
        self._binaries = binaries
        self._credentials = credentials
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._etcd_port = self._peer_port = 0
        self._api_port = 0
        # Trusting our CA alone means that another server on one of our ports is never taken for ready.
        self._tls = ssl.create_default_context(cafile=credentials.ca_certificate)
        self._tls.load_cert_chain(credentials.api_server.certificate, credentials.api_server.key)

    @property
    def server(self) -> str:
        return url(self._api_port)

    def start(self) -> None:
        _retry_port_race(self._start_etcd_on_free_ports)
        _retry_port_race(self._start_api_server_on_free_port)
        self._start_controller_manager()

    def stop_api_server(self) -> None:
        if process := self._running.pop(_API_SERVER, None):
            process.kill()
            process.wait()

    def start_api_server(self) -> None:
        """Start the API server on the port it had, unless it is running."""
        process = self._running.get(_API_SERVER)
        if process is None or process.poll() is not None:
            # While the port was free, an outgoing connection may have borrowed it for a moment.
            _retry_port_race(self._start_api_server)

    def stop_etcd(self) -> None:
        if process := self._running.pop(_ETCD, None):
            # Not SIGKILL: a lone etcd 3.4.16 answers a write before it logs it, and would use its revision again.
            process.terminate()
            try:
                process.wait(_START_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                raise SandboxError(f"etcd did not stop, and was killed. {self._quote_log(_ETCD)}") from None

    def start_etcd(self) -> None:
        """Start etcd on the ports and the data it had, unless it is running."""
        process = self._running.get(_ETCD)
        if process is None or process.poll() is not None:
            _retry_port_race(self._start_etcd)

    def compact(self, revision: int) -> None:
        credentials = self._credentials
        argv = [
            os.fspath(find_etcdctl(self._binaries.etcd)),
            f"--endpoints={url(self._etcd_port)}",
            f"--cacert={credentials.ca_certificate}",
            f"--cert={credentials.api_server.certificate}",
            f"--key={credentials.api_server.key}",
            "--dial-timeout=30s",
            "--command-timeout=30s",
            "compaction",
            "--",
            str(revision),
        ]
        result = self._supervisor.run(argv, programs.environment(), "")
        if result.returncode != 0:
            raise SandboxError(f"Cannot compact etcd to revision {revision}: {result.stderr.strip()}")

    def check(self) -> None:
        for name, process in list(self._running.items()):
            if process.poll() is not None:
                raise SandboxError(f"{name} {programs.describe_exit(process.returncode)}. {self._quote_log(name)}")

    def _start_etcd_on_free_ports(self) -> None:
        self._etcd_port, self._peer_port = _free_ports(2)
        self._start_etcd()

    def _start_etcd(self) -> None:
        # A member records its peer URL, so an attempt on other ports needs other data.
        data = self._supervisor.directory / f"etcd-{self._peer_port}"
        flags = programs.etcd_flags(data, url(self._etcd_port), url(self._peer_port)) | {
            # The data dies with the sandbox.
            "unsafe-no-fsync": "true",
            # A lone member still waits for an election timeout before it leads.
            "heartbeat-interval": 20,
            "election-timeout": 100,
        }
        # Every local user can reach loopback, and whoever can write to etcd owns the cluster.
        for side in ("", "peer-"):
            flags[f"{side}cert-file"] = self._credentials.etcd.certificate
            flags[f"{side}key-file"] = self._credentials.etcd.key
            flags[f"{side}trusted-ca-file"] = self._credentials.ca_certificate
            flags[f"{side}client-cert-auth"] = "true"
        self._launch(_ETCD, self._binaries.etcd, flags, ready=lambda: self._probe(self._etcd_port, "/health"))

    def _start_api_server_on_free_port(self) -> None:
        (self._api_port,) = _free_ports(1)
        self._start_api_server()

    def _start_api_server(self) -> None:
        credentials = self._credentials
        flags = programs.api_server_flags(
            self._api_port, credentials.api_server, credentials.token_file, credentials.service_account_key
        ) | {
            "etcd-servers": url(self._etcd_port),
            "etcd-cafile": credentials.ca_certificate,
            "etcd-certfile": credentials.api_server.certificate,
            "etcd-keyfile": credentials.api_server.key,
        }
        if self._keep_history:
            # The watch cache begins anew with each start, and refuses a watch from before that.
            flags |= {"watch-cache": "false", "etcd-compaction-interval": "0"}
        self._launch(_API_SERVER, self._binaries.api_server, flags, ready=lambda: self._probe_api("/readyz"))

    def _start_controller_manager(self) -> None:
        credentials = self._credentials
        kubeconfig = write_kubeconfig(
            self._supervisor.directory / "controller-manager.kubeconfig",
            server=self.server,
            ca_certificate=credentials.ca_certificate,
            token=credentials.controller_manager_token,
        )
        flags = programs.controller_manager_flags(kubeconfig, _CONTROLLERS) | {
            "service-account-private-key-file": credentials.service_account_key,
            "root-ca-file": credentials.ca_certificate,
        }
        # It has no port to probe, so wait for the first object that it creates, which also proves the namespace.
        first_object = "/api/v1/namespaces/default/serviceaccounts/default"
        self._launch(
            _CONTROLLER_MANAGER, self._binaries.controller_manager, flags, ready=lambda: self._probe_api(first_object)
        )

    def _launch(
        self, name: str, program: os.PathLike[str], flags: Mapping[str, object], ready: Callable[[], bool]
    ) -> None:
        log = self._supervisor.log_path(name)
        log_start = log.stat().st_size if log.exists() else 0
        argv = programs.command_line(program, flags)
        self._running.pop(name, None)
        process = self._supervisor.spawn(name, argv, programs.environment())
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        try:
            while not ready():
                self.check()  # Report the program that died, not the one that waits for it.
                if process.poll() is not None:
                    port_taken = b"address already in use" in log.read_bytes()[log_start:]
                    error = _PortTakenError if port_taken else SandboxError
                    ending = programs.describe_exit(process.returncode)
                    raise error(f"{name} ({program}) {ending} while starting. {self._quote_log(name)}")
                if time.monotonic() > deadline:
                    raise SandboxError(
                        f"{name} ({program}) is not ready after {_START_TIMEOUT_SECONDS} s. {self._quote_log(name)}"
                    )
                time.sleep(0.05)
        except BaseException:
            process.kill()
            process.wait()
            raise
        self._running[name] = process

    def _probe_api(self, path: str) -> bool:
        return self._probe(self._api_port, path, self._credentials.admin_token)

    def _probe(self, port: int, path: str, token: str | None = None) -> bool:
        return programs.is_healthy(HTTPSConnection(LOOPBACK, port, context=self._tls, timeout=2), path, token)

    def _quote_log(self, name: str) -> str:
        # Quoted rather than pointed to, because the file goes away with the sandbox.
        lines = self._supervisor.log_path(name).read_text(errors="replace").splitlines()[-_QUOTED_LOG_LINES:]
        return "\n  ".join(["Its log ends:", *lines]) if lines else "Its log is empty."


def _retry_port_race(start: Callable[[], None]) -> None:
    for attempt in range(1, _PORT_ATTEMPTS + 1):
        try:
            return start()
        except _PortTakenError:
            if attempt == _PORT_ATTEMPTS:
                raise
    return None


def _free_ports(count: int) -> list[int]:
    with ExitStack() as listeners:  # All are open at once, so that they differ.
        return [listeners.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]
