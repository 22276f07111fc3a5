"""Install conda-forge packages into the user's cache."""

import asyncio
import fcntl
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trimtab.cluster.local import user_directory
from trimtab.sandbox.errors import SandboxError, needs_extra

_CHANNEL = "conda-forge"
# Written last, so that an interrupted install is never taken for a whole one.
_COMPLETE = ".complete"


@dataclass(frozen=True)
class Package:
    """A package with a prefix of its own, so that a missing etcd does not download all of Kubernetes."""

    name: str
    series: str | None = None

    @property
    def spec(self) -> str:
        return f"{self.name} {self.series}.*" if self.series else self.name

    @property
    def prefix(self) -> Path:
        return cache_directory() / (f"{self.name}-{self.series}" if self.series else self.name)

    @property
    def installed(self) -> bool:
        return (self.prefix / _COMPLETE).exists()


def cache_directory() -> Path:
    return user_directory("XDG_CACHE_HOME", ".cache") / "trimtab" / "sandbox"


def ensure_installed(packages: Collection[Package]) -> None:
    """Install those that are missing. When none is, this touches no network and writes nothing."""
    if all(package.installed for package in packages):
        return
    try:
        with _install_lock():
            # Whoever held the lock may have done the work.
            missing = sorted((package for package in packages if not package.installed), key=lambda p: p.name)
            if missing:
                asyncio.run(_install(missing))
    except SandboxError:
        raise
    except Exception as error:  # rattler's exceptions have no common base.
        raise SandboxError(
            f"Cannot install the Kubernetes programs from {_CHANNEL} into {cache_directory()}: {error}\n"
            "To do without, put etcd, kube-apiserver, kube-controller-manager and kubectl "
            "in $KUBEBUILDER_ASSETS or on PATH."
        ) from error


@contextmanager
def _install_lock() -> Iterator[None]:
    cache_directory().mkdir(parents=True, exist_ok=True)
    # The kernel drops a flock with its holder, so a killed install cannot block the next.
    with (cache_directory() / "install.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say("Waiting for another process to finish installing the Kubernetes programs...")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


async def _install(packages: list[Package]) -> None:
    with needs_extra("py-rattler"):
        import rattler

    _say(f"Installing the Kubernetes programs from {_CHANNEL} into {cache_directory()}. This happens once.")
    downloads = cache_directory() / "downloads"
    shutil.rmtree(downloads, ignore_errors=True)  # What an interrupted install left may be half unpacked.
    show_progress = sys.stderr.isatty()
    gateway = rattler.Gateway(cache_dir=downloads / "index", show_progress=show_progress)
    for number, package in enumerate(packages, start=1):
        _say(f"[{number}/{len(packages)}] {package.spec}")
        records = await rattler.solve(
            [_CHANNEL], [package.spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        shutil.rmtree(package.prefix, ignore_errors=True)
        await rattler.install(records, package.prefix, cache_dir=downloads / "packages", show_progress=show_progress)
        (package.prefix / _COMPLETE).touch()
    shutil.rmtree(downloads, ignore_errors=True)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
