"""Where the kubernetes client writes a kubeconfig's embedded keys, since Python's TLS reads only files."""

import atexit
import os
import secrets
import shutil
from pathlib import Path

# The client makes it only if it has keys to write, so a pod needs no writable folder.
FOLDER = Path(os.environ.get("TMPDIR") or "/tmp", f"trimtab-{secrets.token_hex(8)}")


@atexit.register
def remove() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
