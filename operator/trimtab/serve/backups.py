"""Rotating backups, in the form that `trimtab restore` reads."""

import json
import logging
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from trimtab.api.base import Json
from trimtab.api.kinds import ALL_KINDS, KINDS
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import KEY_LABEL
from trimtab.cluster.client import Cluster
from trimtab.cluster.leases import ENDLESS_SECONDS
from trimtab.sandbox.files import replacing, temporary_path
from trimtab.serve.bootstrap import pool_leases
from trimtab.serve.config import BackupSettings
from trimtab.serve.errors import ProblemLog
from trimtab.serve.folder import LATEST_BACKUP

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 60  # also the wait after a start, in which the drivers fill the pools


class Backups:
    def __init__(self, directory: Path, settings: BackupSettings, cluster_uid: str, now: float) -> None:
        self._directory, self._settings, self._log = directory, settings, ProblemLog(logger)
        # In the names, so that a new data folder never rotates away the backups of the one that it replaces.
        self._cluster = cluster_uid[:8]
        self._pause = min(settings.interval_seconds, _RETRY_SECONDS)
        self._tried = now

    def step(self, cluster: Cluster, now: float) -> None:
        """`now` is by the wall clock. Raises ApiError if the API server is unreachable."""
        if abs(now - self._tried) < self._pause:
            return
        self._tried = now
        try:
            # The files say when one is due, so restarts bring it neither sooner nor later.
            if any(abs(now - file.stat().st_mtime) < self._settings.interval_seconds for file in self._files()):
                return
            if pool := _half_restored(cluster):
                self._log.show([f"No backup is written, since the restore of the pool {pool} is unfinished. Rerun it."])
                return
            if any(cluster.count(model, None) != 0 for model in KINDS.values() if model is not UsageReport):
                self._write(cluster, now)
            self._log.show([])
        except OSError as error:
            self._log.show([f"No backup was written to {self._directory}: {error.strerror}. The older ones are kept."])

    def _files(self) -> list[Path]:
        return sorted(self._directory.glob(f"trimtab-*Z-{self._cluster}.json"))

    def _write(self, cluster: Cluster, now: float) -> None:
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        older = self._files()
        path = self._directory / f"trimtab-{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%SZ}-{self._cluster}.json"
        count, temporary = 0, temporary_path(self._directory / self._cluster)
        with replacing(path, temporary) as stream:
            # One List, so that a copy which was cut short cannot pass for a smaller backup.
            stream.write(b'{"apiVersion": "v1", "kind": "List", "items": [\n')
            for count, body in enumerate(_objects(cluster), start=1):
                stream.write(b",\n" * (count > 1) + json.dumps(body, separators=(",", ":")).encode())
            stream.write(b"\n]}\n")
            stream.flush()
            # A copy, since an SMB share or a FAT disk has no links. If it fails, the whole backup is tried again.
            with temporary.open("rb") as whole, replacing(self._directory / LATEST_BACKUP) as latest:
                shutil.copyfileobj(whole, latest)
        for file in [file for file in reversed(older) if file != path][self._settings.keep - 1 :]:
            file.unlink()
        logger.info("Backed up %d objects to %s.", count, path)


def _half_restored(cluster: Cluster) -> str | None:
    paused = (lease for lease in pool_leases(cluster) if lease["spec"].get("leaseDurationSeconds") == ENDLESS_SECONDS)
    return next((lease["metadata"]["namespace"] for lease in paused), None)


def _objects(cluster: Cluster) -> Iterator[Json]:
    """Workloads come before Migrations, as the restore expects, and keys last, so that none is named but absent."""
    for model in ALL_KINDS.values():
        for page in cluster.pages(model, None):
            yield from page["items"]
    for page in cluster.pages_at("/api/v1/secrets", metadata_only=False, query=[("labelSelector", KEY_LABEL)]):
        yield from ({"apiVersion": "v1", "kind": "Secret"} | secret for secret in page["items"])
