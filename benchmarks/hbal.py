"""Ganeti's hbal: from PATH, or from Debian's packages."""

import os
import shutil

from tests.support.debian import unpacked

_PACKAGES = ("ganeti-htools-3.0", "ganeti-htools-3.1", "libpcre3", "libcurl3-gnutls", "libcurl3t64-gnutls")


def fetch_hbal():
    """Put it on PATH, and return whether that worked."""
    if not shutil.which("hbal") and (root := unpacked("hbal", lambda exists: filter(exists, _PACKAGES))):
        for variable, folders in (("PATH", "usr/lib/ganeti/*/usr/bin"), ("LD_LIBRARY_PATH", "**/*-linux-gnu")):
            os.environ[variable] = os.pathsep.join(filter(None, [*map(str, root.glob(folders)), os.getenv(variable)]))
    return bool(shutil.which("hbal"))
