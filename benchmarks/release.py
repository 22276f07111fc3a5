"""Running a benchmark's function on the last release's code, for comparison."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = "e030f7c"
_ROOT = Path(__file__).resolve().parents[1]


def on_release(module, function, *arguments, path=()):
    """Its result, through JSON. `path` has further folders to import from."""
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", RELEASE, "operator"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        code = f"import json, benchmarks.{module} as b; print(json.dumps(b.{function}(*{arguments!r})))"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([f"{old}/operator", *map(str, path)])}
        return json.loads(subprocess.check_output([sys.executable, "-B", "-c", code], cwd=_ROOT, env=environment))
