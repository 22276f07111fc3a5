"""The data folder: its layout, its locks, and the checks that keep a damaged one from starting empty."""

import fcntl
import json
import logging
import os
import shlex
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from pydantic import Field

from trimtab.api.base import Model
from trimtab.cluster import local
from trimtab.sandbox.files import temporary_path, unused_path, write_private
from trimtab.serve.errors import ServeError

logger = logging.getLogger(__name__)

LAYOUT = 1
LATEST_BACKUP = "latest.json"
_MIB = 1 << 20
# etcd sets aside 64 MiB for each file of its log, and keeps the next one ready.
_FREE_MIB, _FIRST_FREE_MIB = 96, 192
_PROBE_SECONDS = 1  # Other commands hold the folder's lock for a moment, to see whether it is served.
_LEFTOVER_SECONDS = 30


class State(Model):
    layout: int = LAYOUT
    port: int | None = Field(None, ge=1, le=65535)
    etcd_series: tuple[int, int] | None = None  # of the newest etcd that has opened the data
    cluster_uid: str | None = None  # of the namespace kube-system; unset until the first start is complete


class DataFolder:
    def __init__(self, path: Path, backups: str | None = None) -> None:
        self.path = path.resolve()
        self.etcd, self.pki, self.run = self.path / "etcd", self.path / "pki", self.path / "run"
        self.backups, self.kubectl = Path(backups or self.path / "backups"), self.path / "bin" / "kubectl"
        self.kubeconfig, self._state_file = self.path / local.KUBECONFIG, self.path / "state.json"
        self.state = State()
        self.children_lock = -1

    def open(self, allowed: Collection[Path] = ()) -> None:
        """Take the folder for the life of this process. `allowed` are the user's own files, which may be in it."""
        if self.path.exists() and not self.path.is_dir():
            raise ServeError(f"{self.path} is a file, but --data-dir takes a folder")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _lock(self.path, _PROBE_SECONDS) is None:
            raise ServeError(f"another `trimtab serve` runs on {self.path}: stop it, or give another --data-dir")
        self.inspect(allowed)
        self.path.chmod(0o700)
        self.check_space()
        if not self._state_file.exists():
            self.record()
        for folder in (self.run, self.kubectl.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        # The children inherit this lock, so it is free only once the last of an earlier `serve` has ended.
        if (lock := _lock(self.run, _PROBE_SECONDS)) is None:
            logger.info("Waiting for the processes of an earlier `trimtab serve` to end.")
            lock = _lock(self.run, _LEFTOVER_SECONDS)
        if lock is None:
            raise ServeError(
                f"a process of an earlier `trimtab serve` still uses {self.path} after {_LEFTOVER_SECONDS} s: "
                f"find it with `fuser -v {shlex.quote(str(self.run))}`, and end it"
            )
        self.children_lock = lock

    def inspect(self, allowed: Collection[Path] = ()) -> None:
        """Read the state, or make sure that the folder is free to use. It changes nothing."""
        if self._state_file.exists():
            self.state = self._read_state()
            return
        harmless = {self.path / "lost+found", temporary_path(self._state_file)}
        for path in allowed:
            harmless.update([path.parent.resolve() / path.name], path.resolve().parents)
        harmless -= {self.etcd, self.pki}
        if others := sorted(entry.name for entry in self.path.glob("*") if entry not in harmless):
            if (self.etcd / "member").is_dir() and self.pki.is_dir():
                raise self.damaged(f"{self._state_file} is missing")
            raise ServeError(
                f"{self.path} is not a Trimtab data folder, and is not empty (it contains {others[0]}): "
                "give a new or empty folder as --data-dir"
            )

    def check_outside(self, manifests: Path) -> None:
        """Backups look like manifests. Applied, they would undo changes and bring back deleted objects."""
        root = manifests.resolve()
        for what, path in (("data folder", self.path), ("backup folder", self.backups.resolve())):
            if path.is_relative_to(root) and not any(part.startswith(".") for part in path.relative_to(root).parts):
                raise ServeError(
                    f"manifests: {root} contains the {what} {path}, whose files would be applied as manifests: "
                    "give the manifests a folder of their own"
                )

    def record(self, **changes: object) -> None:
        state = self.state.replace(**changes)
        write_private(self._state_file, state.model_dump_json().encode() + b"\n")
        self.state = state

    @property
    def is_new(self) -> bool:
        return self.state.cluster_uid is None

    def prepare_etcd(self) -> None:
        if self.is_new:
            # A first start was cut short. There was no kubeconfig yet, so nobody has stored anything.
            shutil.rmtree(self.etcd, ignore_errors=True)
            return
        # Without its files, etcd would begin a new, empty cluster.
        for pattern in ("member/snap/db", "member/wal/*.wal"):
            if not any(file.stat().st_size for file in self.etcd.glob(pattern)):
                raise self.damaged(f"{self.etcd / pattern} is missing or empty")

    def check_space(self) -> None:
        needed = _FIRST_FREE_MIB if self.is_new else _FREE_MIB
        # What etcd had set aside when it was killed, it uses again.
        reserved = sum(file.stat().st_blocks * 512 for file in self.etcd.glob("member/wal/*.tmp"))
        if (free := shutil.disk_usage(self.path).free // _MIB) + reserved // _MIB < needed:
            raise ServeError(
                f"the disk of {self.path} is full: {free} MiB are free, and etcd needs {needed - reserved // _MIB}. "
                f"Free some space, but delete nothing in {self.etcd}"
            )

    def damaged(self, finding: str) -> ServeError:
        # `mv` would put it inside an earlier damaged folder, and that one's old backup would be restored.
        path, aside = shlex.quote(str(self.path)), unused_path(Path(f"{self.path}.damaged"))
        backup = self.backups / LATEST_BACKUP
        if backup.is_relative_to(self.path):
            backup = aside / backup.relative_to(self.path)
        return ServeError(
            f"the data folder is damaged: {finding}\n"
            "Nothing was deleted. If this is a service, stop it, or it would fill the new folder first.\n"
            "Then put back a copy of the whole folder, or restore a backup into a new one:\n"
            f"  mv {path} {shlex.quote(str(aside))}\n"
            f"  trimtab serve --data-dir {path}    # without --config, until the restore is done\n"
            f"  trimtab restore --kubeconfig {shlex.quote(str(self.kubeconfig))} -f {shlex.quote(str(backup))}"
        )

    def _read_state(self) -> State:
        try:
            stored = json.loads(self._state_file.read_bytes())
            if stored["layout"] > LAYOUT:
                raise ServeError(
                    f"{self.path} has layout {stored['layout']}, from a newer Trimtab, and this one reads layout "
                    f"{LAYOUT}: upgrade Trimtab, or restore a backup into a new folder"
                )
            state = State.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise self.damaged(f"{self._state_file} cannot be read") from None
        if state.cluster_uid is None and self.kubeconfig.exists():
            raise self.damaged(f"{self._state_file} is older than the rest of the folder")
        return state


def _lock(folder: Path, seconds: float) -> int | None:
    """The kernel drops the lock with its last holder, so neither a crash nor a reboot leaves a stale one."""
    descriptor, deadline = os.open(folder, os.O_RDONLY | os.O_DIRECTORY), time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                return None
            time.sleep(0.05)
        else:
            return descriptor
