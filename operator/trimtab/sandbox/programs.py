"""How etcd, the API server and the controller manager are run, by the sandbox and by `trimtab serve` alike."""

import os
import platform
from collections.abc import Iterable, Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from trimtab.sandbox.credentials import KeyPair

LOOPBACK = "127.0.0.1"

Flags = dict[str, object]


def etcd_flags(data: Path, client_url: str, peer_url: str) -> Flags:
    return {
        "name": "trimtab",
        "data-dir": data,
        "listen-client-urls": client_url,
        "advertise-client-urls": client_url,
        "listen-peer-urls": peer_url,
        "initial-advertise-peer-urls": peer_url,
        "initial-cluster": f"trimtab={peer_url}",
        "enable-grpc-gateway": "false",
        "logger": "zap",
    }


def api_server_flags(port: int, serving: KeyPair, token_file: Path, service_account_key: Path) -> Flags:
    return {
        "bind-address": LOOPBACK,
        "secure-port": port,
        # Without these two, the server refuses to start on a machine that has no default route.
        "advertise-address": LOOPBACK,
        "endpoint-reconciler-type": "none",
        "tls-cert-file": serving.certificate,
        "tls-private-key-file": serving.key,
        "anonymous-auth": "false",
        "token-auth-file": token_file,
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": service_account_key,
        "service-account-signing-key-file": service_account_key,
        "service-cluster-ip-range": "10.96.0.0/16",
    }


def controller_manager_flags(kubeconfig: Path, controllers: Iterable[str]) -> Flags:
    return {
        "kubeconfig": kubeconfig,
        "controllers": ",".join(controllers),
        "secure-port": 0,
        # Besides the wait for a lease, an elected manager exits when the API server is away.
        "leader-elect": "false",
        # Deleting a namespace asks about every kind there is, which crawls at the default 20 a second.
        "kube-api-qps": 200,
        "kube-api-burst": 400,
    }


def command_line(program: os.PathLike[str], flags: Mapping[str, object]) -> list[str]:
    return [os.fspath(program), *(f"--{flag}={value}" for flag, value in flags.items())]


def environment() -> dict[str, str]:
    # etcd reads ETCD_* as flags, so the user's could open another port or point it at real data. So does etcdctl.
    result = {name: value for name, value in os.environ.items() if not name.startswith(("ETCD_", "ETCDCTL_"))}
    result.pop("NOTIFY_SOCKET", None)  # etcd would tell systemd that the whole service is ready.
    if platform.machine() in ("aarch64", "arm64"):
        result["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 does not start on Arm without it.
    return result


def url(port: int) -> str:
    return f"https://{LOOPBACK}:{port}"


def is_healthy(connection: HTTPConnection, path: str, token: str | None = None) -> bool:
    # Not urllib, which would send the request to $HTTPS_PROXY.
    with closing(connection):
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
            response.read()
        except (OSError, HTTPException):
            return False
    return response.status == HTTPStatus.OK


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
