"""Reading the manifests."""

from pathlib import Path

import yaml

from trimtab.api.base import Json

MANIFESTS = Path(__file__).resolve().parents[2] / "manifests"


def documents(path: Path) -> list[Json]:
    return list(yaml.safe_load_all(path.read_text(encoding="utf-8")))
