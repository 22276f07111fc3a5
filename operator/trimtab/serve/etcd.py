"""Choose an etcd that can open the data, and that keeps the writes which it has acknowledged."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from trimtab.sandbox import binaries, programs
from trimtab.serve.errors import ServeError

Series = tuple[int, int]

_OLDEST = (3, 4)
_FIXED_FROM = {(3, 4): 21, (3, 5): 5}  # https://github.com/etcd-io/etcd/issues/14370


@dataclass(frozen=True)
class Etcd:
    path: Path
    series: Series
    patch: int

    def __str__(self) -> str:
        return f"etcd {self.series[0]}.{self.series[1]}.{self.patch} ({self.path})"

    @property
    def warning(self) -> str | None:
        if self.patch >= _FIXED_FROM.get(self.series, 0):
            return None
        return (
            f"{self} can lose its last acknowledged writes in a crash. Put etcd 3.4.21, 3.5.5 or newer on PATH and "
            "start again. On Debian, Proxmox or Ubuntu: apt install etcd-server && systemctl disable --now etcd"
        )

    def can_open(self, data: Series | None) -> bool:
        """etcd upgrades its data by one minor version at a time, and never goes back."""
        return self.series in (data, (data[0], data[1] + 1)) if data else self.series >= _OLDEST


def choose_etcd(data: Series | None) -> Etcd:
    """`data` is the series that last opened the data, if there is any."""
    found = _identify(binaries.installed_etcds())
    if not any(etcd.can_open(data) for etcd in found) and data in (None, _OLDEST):
        found = list(dict.fromkeys(found + _identify([binaries.cached_etcd()])))
    if usable := [etcd for etcd in found if etcd.can_open(data)]:
        # An upgrade cannot be undone, so it needs a reason.
        return min(usable, key=lambda etcd: (etcd.warning is not None, data not in (None, etcd.series)))
    major, minor = data or _OLDEST
    others = ", ".join(map(str, found)) or "none"
    raise ServeError(
        f"the data needs etcd {major}.{minor} or {major}.{minor + 1}, but found {others}: "
        "put one on PATH or in $KUBEBUILDER_ASSETS. The data was not opened"
    )


def _identify(paths: list[Path]) -> list[Etcd]:
    found = []
    for path in paths:
        try:
            output = subprocess.check_output([path, "--version"], env=programs.environment(), timeout=30)
        except (OSError, subprocess.SubprocessError):
            continue
        if match := re.search(rb"etcd Version: (\d+)\.(\d+)\.(\d+)", output):
            found.append(Etcd(path, (int(match[1]), int(match[2])), int(match[3])))
    return found
