"""Bring the processes up in order, keep them up, and take them down in order."""

import logging
import os
import random
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import NoReturn

from trimtab.cluster import local
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError
from trimtab.sandbox import SandboxError, programs
from trimtab.sandbox.binaries import find_binaries
from trimtab.sandbox.credentials import write_kubeconfig
from trimtab.sandbox.files import link
from trimtab.sandbox.programs import LOOPBACK
from trimtab.serve import bootstrap, systemd
from trimtab.serve.applier import Applier
from trimtab.serve.backups import Backups
from trimtab.serve.child import Backoff, Child, stop
from trimtab.serve.commands import ETCD_SOCKET, Commands
from trimtab.serve.config import Config, DriverEntry
from trimtab.serve.errors import ProblemLog, ServeError
from trimtab.serve.etcd import choose_etcd
from trimtab.serve.folder import DataFolder
from trimtab.serve.pki import Pki

logger = logging.getLogger(__name__)

_TICK_SECONDS, _JOB_SECONDS, _CHECK_SECONDS = 0.25, 1, 5
_START_SECONDS = 180
_GRACE_SECONDS = 10
_PORTS = range(20000, 32768)  # below those that Linux lends to outgoing connections


class _Stop(BaseException):
    """A signal asks for a shutdown."""


class _RestartError(Exception):
    """Everything must start again, and that is expected to help."""


class Supervisor:
    def __init__(self, folder: DataFolder, config: Config, base: Path) -> None:
        """The folder is open."""
        self._folder, self._config, self._base = folder, config, base
        self._pki = Pki(folder.pki)
        self._applier = Applier(Path(config.manifests)) if config.manifests else None
        self._etcd: Child | None = None
        self._api_server: Child | None = None
        self._operator: Child | None = None
        self._drivers: dict[Child, DriverEntry] = {}
        self._clients: list[Child] = []  # the controller manager, the operator and the drivers
        self._cluster: Cluster | None = None  # for the periodic jobs, while the API server is up
        self._has_started = self._is_stopping = self._check_error_logged = False

    def run(self) -> None:
        """Until SIGTERM or SIGINT. Raises ServeError or OSError if the first start fails. Later ones are retried."""
        try:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._on_signal)
            self._run_forever()
        except _Stop:
            logger.info("Stopping.")
        finally:
            self._is_stopping = True
            self._stop_all()

    def _on_signal(self, *_: object) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            raise _Stop

    def _sleep(self, seconds: float) -> None:
        if self._is_stopping:  # Python drops an exception that a signal raises inside a destructor.
            raise _Stop
        time.sleep(seconds)

    def _run_forever(self) -> NoReturn:
        backoff = Backoff()
        while True:
            began, pause = time.monotonic(), 0
            try:
                self._watch(self._start_all())
            except _RestartError as reason:
                logger.warning("%s, so all processes are restarted.", reason)
            except (ServeError, SandboxError, OSError) as error:
                if not self._has_started:
                    raise
                pause = backoff.after(time.monotonic() - began)
                logger.error("%s\nRetrying in %d s.", error, pause)
            self._stop_all()
            self._sleep(max(pause, began + 1 - time.monotonic()))

    def _start_all(self) -> Cluster:
        folder = self._folder
        folder.check_space()
        folder.prepare_etcd()
        self._pki.prepare(folder.is_new)
        etcd = choose_etcd(None if folder.is_new else folder.state.etcd_series)
        if etcd.warning:
            logger.warning("%s", etcd.warning)
        binaries = find_binaries(etcd.path)
        link(folder.kubectl, binaries.kubectl)
        port = self._choose_port()
        folder.record(etcd_series=etcd.series, port=port)
        commands = Commands(folder, binaries, self._base)

        self._etcd, self._api_server = commands.etcd(), commands.api_server(self._pki, port)
        self._etcd.start()
        self._wait_for(self._etcd, lambda: programs.is_healthy(_EtcdConnection(folder.run), "/health"))
        self._start_api_server(self._api_server)
        cluster = self._bootstrap(self._api_server, port)

        self._operator = commands.operator(self._config.operator.args)
        self._drivers = {commands.driver(entry): entry for entry in self._config.drivers}
        self._clients = [commands.controller_manager(), self._operator, *self._drivers]
        bootstrap.release_dead_leases(cluster)
        for child in self._clients:
            child.start()
        self._cluster = cluster
        if not self._has_started:
            self._has_started = True
            self._start_periodic_jobs()
            systemd.notify_ready()
        logger.info("Serving %s with %s. The kubeconfig is %s.", programs.url(port), etcd, folder.kubeconfig)
        return cluster

    def _choose_port(self) -> int:
        known = self._folder.state.port
        for port in filter(None, [known, *random.sample(_PORTS, 100)]):
            with suppress(OSError), socket.create_server((LOOPBACK, port)):
                if known not in (None, port):
                    logger.warning(
                        "Port %d is taken, so the API server moves to %d. Copy the kubeconfig again.", known, port
                    )
                return port
        raise ServeError(f"cannot listen on {LOOPBACK}: check that the loopback interface is up")

    def _start_api_server(self, child: Child) -> None:
        port, token = self._folder.state.port, self._pki.token()
        tls = ssl.create_default_context(cafile=self._pki.ca.certificate)
        child.start()
        self._wait_for(
            child,
            lambda: programs.is_healthy(HTTPSConnection(LOOPBACK, port, context=tls, timeout=2), "/readyz", token),
        )

    def _bootstrap(self, api_server: Child, port: int) -> Cluster:
        folder = self._folder

        def kubeconfig(path: Path) -> Path:
            server, authority, token = programs.url(port), self._pki.ca.certificate, self._pki.token()
            return write_kubeconfig(path, server=server, ca_certificate=authority, token=token, name="trimtab")

        cluster = Cluster(load_configuration(kubeconfig(folder.run / "kubeconfig"), None))

        def prepare() -> bool:
            if (uid := bootstrap.cluster_uid(cluster)) is None:
                return False
            if folder.state.cluster_uid not in (None, uid):
                raise folder.damaged(f"{folder.etcd} has lost its objects, or belongs to another cluster")
            folder.record(cluster_uid=uid)
            bootstrap.apply_crds(cluster)
            for name in {"default", *(entry.namespace for entry in self._config.drivers)}:
                bootstrap.ensure_namespace(cluster, name)
            return True

        self._wait_for(api_server, prepare)
        self._wait_for(api_server, lambda: bootstrap.crds_are_served(cluster))
        self._wait_for(api_server, lambda: self._apply_first(cluster))
        kubeconfig(folder.kubeconfig)
        return cluster

    def _apply_first(self, cluster: Cluster) -> bool:
        """The operator must not act on a policy that was changed while `serve` was off."""
        if self._applier is None or self._has_started:
            return True
        self._applier.step(cluster, time.monotonic())
        return self._applier.has_read

    def _wait_for(self, child: Child, is_ready: Callable[[], bool]) -> None:
        deadline, last_error = time.monotonic() + _START_SECONDS, ""
        while True:
            for each in filter(None, [self._etcd, child]):
                if (status := each.status()) is not None:
                    raise self._failure(each, status)
            try:
                if is_ready():
                    return
            except ApiError as error:
                if not error.in_doubt:
                    raise ServeError(f"the API server refuses Trimtab's CRDs or namespaces: {error}") from error
                last_error = f" ({error})"
            # etcd skips each write for as long as its log is behind its database, and does not say so.
            if sum("etcdserver: request timed out" in line for line in child.tail) >= 3 and not self._folder.is_new:
                raise self._folder.damaged("etcd stores no writes. Unless the disk is overloaded, its log is cut short")
            if time.monotonic() > deadline:
                raise ServeError(f"{child.name} is not ready after {_START_SECONDS} s{last_error}: see its log above")
            self._sleep(0.1)

    def _failure(self, child: Child, status: int) -> Exception:
        """Why a process of the control plane ended while it was starting."""
        ending = f"{child.name} {programs.describe_exit(status)} while starting"
        lost_its_port = child is self._api_server and any("address already in use" in line for line in child.tail)
        if child.was_killed or lost_its_port:
            return _RestartError(ending)
        self._folder.check_space()
        if child is self._etcd and not self._folder.is_new:
            return self._folder.damaged(f"{ending}; its log above says why")
        return ServeError(f"{ending}; its log above says why")

    def _watch(self, cluster: Cluster) -> NoReturn:
        assert self._etcd
        assert self._api_server
        checked = time.monotonic()
        while True:
            self._sleep(_TICK_SECONDS)
            # An etcd that has lost writes gives out their versions again, which would mislead every cache.
            if (status := self._etcd.status()) is not None:
                raise _RestartError(f"etcd {programs.describe_exit(status)}")
            for child in (self._api_server, *self._clients):
                if (status := child.status()) is not None:
                    self._restart(child, programs.describe_exit(status), cluster)
            if time.monotonic() > checked + _CHECK_SECONDS:
                checked = time.monotonic()
                self._check()

    def _restart(self, child: Child, ending: str, cluster: Cluster) -> None:
        if child.restart_time is None:
            pause = child.schedule_restart()
            logger.warning("%s %s, and is started again%s.", child.name, ending, f" in {pause} s" if pause else "")
            if child in self._drivers and not child.was_killed:
                bootstrap.report_exit(cluster, self._drivers[child], ending, child.tail)
        elif time.monotonic() < child.restart_time:
            return
        elif child is self._api_server:
            self._start_api_server(child)
            logger.info("%s is ready again.", child.name)
        else:
            if child is self._operator:
                bootstrap.release_dead_leases(cluster)
            child.start()

    def _check(self) -> None:
        try:
            self._folder.check_space()
            # The restart also renews the certificate that the API server makes for itself, and keeps in memory.
            if self._pki.renewal_is_due():
                self._pki.prepare(is_new=False)
                raise _RestartError("The certificates were renewed")
        except (ServeError, OSError) as error:
            if not self._check_error_logged:
                logger.error("%s", error)
            self._check_error_logged = True
        else:
            self._check_error_logged = False

    def _stop_all(self) -> None:
        self._cluster = None
        # The API server stores nothing, so it is killed. If etcd is down it goes first, or its clients would hang.
        api_server = list(filter(None, [self._api_server]))
        if self._etcd and self._etcd.status() is not None:
            stop(api_server, 0)
        stop(self._clients, _GRACE_SECONDS)
        stop(api_server, 0)
        stop(filter(None, [self._etcd]), _GRACE_SECONDS)

    def _start_periodic_jobs(self) -> None:
        try:
            local.register(self._folder.path)
        except OSError as error:
            logger.warning("Other commands need --kubeconfig, since %s: %s.", error.filename, error.strerror)
        backups = Backups(self._folder.backups, self._config.backups, self._folder.state.cluster_uid or "", time.time())
        self._repeat("backups", lambda cluster: backups.step(cluster, time.time()))
        if applier := self._applier:
            self._repeat("manifests", lambda cluster: applier.step(cluster, time.monotonic()))

    def _repeat(self, name: str, job: Callable[[Cluster], None]) -> None:
        """On a thread, so that a slow job delays neither a restart nor the shutdown."""

        def loop() -> None:
            problems = ProblemLog(logger)
            while True:
                time.sleep(_JOB_SECONDS)
                try:
                    if cluster := self._cluster:
                        job(cluster)
                        problems.show([])
                except Exception as error:
                    problems.show([f"The {name} job failed, and will be retried: {error}"])

        threading.Thread(target=loop, name=name, daemon=True).start()


class _EtcdConnection(HTTPConnection):
    def __init__(self, directory: Path) -> None:
        super().__init__("localhost")
        self._directory = directory

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(2)
        folder = os.open(self._directory, os.O_PATH)  # The socket's whole path may be too long to connect to.
        try:
            self.sock.connect(f"/proc/self/fd/{folder}/{ETCD_SOCKET}")
        finally:
            os.close(folder)
