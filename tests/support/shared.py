"""Data that is kept beside the project. Tests that need it are skipped where it is absent."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BACKEND_DATA = SHARED / "backends" / "data"  # Proxmox's and KubeVirt's schemas, and recorded replies
NEEDS_BACKEND_DATA = pytest.mark.skipif(not BACKEND_DATA.is_dir(), reason="../shared/backends/data is absent")


def vectors(name):
    """The cases of one vector file, as pytest parameters."""
    path = SHARED / "vectors" / f"{name}.jsonl"
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"../shared/vectors/{name}.jsonl is absent"))]
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, path.read_text().splitlines())]
