"""The data folders of this user's `trimtab serve`, so that other commands can find one that runs.

Each has a link in the user's state folder. A `serve` holds a lock on its data folder for as long as it lives.
"""

import fcntl
import hashlib
import os
from pathlib import Path

from trimtab.cluster.errors import ClusterError

KUBECONFIG = "kubeconfig"


def user_directory(variable: str, default: str) -> Path:
    configured = Path(os.environ.get(variable, ""))
    # The XDG specification says to ignore a relative path.
    return configured if configured.is_absolute() else Path.home() / default


def state_directory() -> Path:
    return user_directory("XDG_STATE_HOME", ".local/state") / "trimtab"


def register(folder: Path) -> None:
    links = state_directory() / "serve"
    links.mkdir(mode=0o700, parents=True, exist_ok=True)
    for link in links.iterdir():
        if not os.path.exists(link):  # noqa: PTH110 (Path.exists raises where it may not look.)
            link.unlink(missing_ok=True)
    own = links / hashlib.sha256(bytes(folder)).hexdigest()[:16]
    if not own.is_symlink():
        own.symlink_to(folder)


def kubeconfig() -> Path | None:
    """That of the one `serve` that runs. To pick one of several could move the wrong guests."""
    running = sorted({link.resolve() for link in state_directory().glob("serve/*") if is_served(link)})
    if len(running) > 1:
        choices = " or ".join(str(folder / KUBECONFIG) for folder in running)
        raise ClusterError(f"`trimtab serve` runs on {len(running)} data folders: pass --kubeconfig {choices}")
    return running[0] / KUBECONFIG if running else None


def is_served(folder: Path) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
