"""Decide which copy of each Kubernetes program to run."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from trimtab.sandbox import cache

_PACKAGES = {
    "etcd": cache.Package("etcd"),
    "kube-apiserver": cache.Package("kubernetes-server", "1.34"),
    "kube-controller-manager": cache.Package("kubernetes-server", "1.34"),
    "kubectl": cache.Package("kubernetes-client", "1.34"),
}


@dataclass(frozen=True)
class Binaries:
    etcd: Path
    api_server: Path
    controller_manager: Path
    kubectl: Path


def find_binaries(etcd: Path | None = None) -> Binaries:
    """Take each program from $KUBEBUILDER_ASSETS, then PATH, then the cache, which is filled on demand."""
    assets = os.environ.get("KUBEBUILDER_ASSETS", "")
    # One lookup for each program, because envtest's assets have no controller manager.
    found = {name: _which(name, assets) or _which(name) for name in _PACKAGES}
    found["etcd"] = etcd or found["etcd"]
    if found["kube-apiserver"] is None:
        # kubectl supports one minor version either side of the server, and the one on PATH may be any age.
        found["kubectl"] = _which("kubectl", assets)

    cache.ensure_installed({_PACKAGES[name] for name, path in found.items() if path is None})
    paths = {name: path or _PACKAGES[name].prefix / "bin" / name for name, path in found.items()}
    return Binaries(paths["etcd"], paths["kube-apiserver"], paths["kube-controller-manager"], paths["kubectl"])


def find_etcdctl(etcd: Path) -> Path:
    """The one beside etcd, or else the cache's. Only compaction needs it, and envtest's assets have none."""
    if beside := _which("etcdctl", str(etcd.parent)):
        return beside
    return cached_etcd().with_name("etcdctl")


def installed_etcds() -> list[Path]:
    """Every etcd in $KUBEBUILDER_ASSETS, on PATH and in the cache, in that order."""
    folders = [os.environ.get("KUBEBUILDER_ASSETS", ""), *os.get_exec_path()]
    found = [path for folder in folders if (path := _which("etcd", folder))]
    return list(dict.fromkeys([*found, *([cached_etcd()] if _PACKAGES["etcd"].installed else [])]))


def cached_etcd() -> Path:
    cache.ensure_installed({_PACKAGES["etcd"]})
    return _PACKAGES["etcd"].prefix / "bin" / "etcd"


def _which(name: str, search_path: str | None = None) -> Path | None:
    path = shutil.which(name, path=search_path)
    # Links stay unresolved: version managers choose the program by the name they were called with.
    return Path(path).absolute() if path else None
