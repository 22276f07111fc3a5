"""Build the Dockerfile with no engine and no image registry, on a Debian base that is made once and cached."""

import subprocess
from pathlib import Path

from tests.support.shared import ROOT
from trimtab.sandbox import cache

CACHE = cache.Package("test-cluster").prefix
PAUSE_ARCHIVE = CACHE / "pause.tar"
BASE, PAUSE, TRIMTAB = "localhost/base:bookworm", "localhost/pause:test", "localhost/trimtab:test"
IMAGE_VALUES = {"image": dict(zip(("repository", "tag"), TRIMTAB.split(":"), strict=True))}

_PYTHON = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates"
_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


def run(*argv, check=True):
    """In a mount namespace of its own, so that an interruption leaves no mount behind."""
    result = subprocess.run(["unshare", "--mount", *argv], capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def buildah(*args, **options):
    store = ["--root", CACHE / "store", "--runroot", CACHE / "run", "--storage-driver=overlay"]
    return run("buildah", *store, *args, **options)


def build_images(folder):
    """Leave trimtab.tar in `folder`, and PAUSE_ARCHIVE in the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    if buildah("inspect", "--type=image", BASE, check=False).returncode != 0:
        make_base(folder / "base.tar")
    if not PAUSE_ARCHIVE.exists():
        make_pause(CACHE / "partial.tar")
    # pip has to trust what this machine trusts. The mount is not kept in the image.
    trust = f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro"
    target = f"--tag=docker-archive:{folder}/trimtab.tar:{TRIMTAB}"
    buildah("build", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}", trust, target, ROOT)


def make_base(archive):
    run("mmdebstrap", "--mode=root", "--variant=apt", f"--include={_PYTHON}", "bookworm", archive)
    container = buildah("from", "scratch").stdout.strip()
    buildah("add", container, archive, "/")
    buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--rm", container, BASE)


def make_pause(archive):
    """The container that only keeps a pod's namespaces open."""
    archive.unlink(missing_ok=True)
    container = buildah("from", "--pull-never", BASE).stdout.strip()
    buildah("config", '--entrypoint=["sleep", "infinity"]', container)
    buildah("commit", "--rm", container, f"docker-archive:{archive}:{PAUSE}")
    archive.replace(PAUSE_ARCHIVE)
