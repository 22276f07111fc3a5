"""Reading the folder of manifests, so that a part which cannot be read is never taken for one that was removed."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.api.base import API_VERSION, Json, is_name, is_namespace
from trimtab.api.kinds import ALL_KINDS
from trimtab.manifests.documents import SUFFIXES, InputError, read_objects

NAMESPACE = "Namespace"
# A manifest that was saved with `kubectl get -o yaml` has these, and an apply would refuse them.
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


class ObjectKey(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


@dataclass
class Listing:
    """Equal listings mean that nothing has changed."""

    files: dict[Path, tuple[int, ...]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@dataclass
class Contents:
    objects: dict[ObjectKey, tuple[str, Json]] = field(default_factory=dict)  # each with its file and line
    problems: list[str] = field(default_factory=list)


def list_folder(root: Path) -> Listing:
    """Hidden files and folders, such as .git, are skipped. Links are followed."""
    listing, seen = Listing(), set[str]()

    def note(error: OSError) -> None:
        listing.problems.append(f"{error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(root, onerror=note, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            try:
                stat = path.stat()  # of every file, since a broken link may have led to a folder
                if path.suffix.lower() in SUFFIXES and path.is_file():
                    listing.files[path] = stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
            except OSError as error:
                note(error)
    return listing


def read_folder(listing: Listing) -> Contents:
    contents = Contents(problems=list(listing.problems))
    for path, (size, *_) in listing.files.items():
        try:
            if not size:
                raise InputError(f"{path}: is empty, as if it were half written; delete it, or put a comment in it")
            found = list(read_objects([str(path)]))
        except InputError as error:
            contents.problems += error.lines
            continue
        for origin, body in found:
            try:
                key = _key_of(body)
                if key in contents.objects:
                    raise ValueError(f"{key}: is also in {contents.objects[key][0]}; only that one is applied")
            except ValueError as error:
                contents.problems.append(f"{origin}: {error}")
                continue
            metadata = {name: value for name, value in body["metadata"].items() if name not in _SERVER_FIELDS}
            body = {name: value for name, value in body.items() if name != "status"} | {"metadata": metadata}
            contents.objects[key] = origin, body
    return contents


def _key_of(body: Any) -> ObjectKey:
    if not isinstance(body, dict) or not isinstance(kind := body.get("kind"), str):
        raise ValueError("is not a Kubernetes object, since it has no kind")
    if kind != NAMESPACE and kind not in ALL_KINDS:
        raise ValueError(f"kind: {kind!r} is not applied; this folder takes Trimtab's kinds and Namespaces")
    if not isinstance(metadata := body.get("metadata"), dict) or not is_name(metadata.get("name")):
        raise ValueError(f"{kind}: metadata.name: must be a name of lower-case letters, digits, '-' and '.'")
    if not is_namespace(namespace := metadata.get("namespace") or "default"):
        raise ValueError(f"{kind} {metadata['name']}: metadata.namespace: is not the name of a namespace")
    key = ObjectKey(kind, "" if kind == NAMESPACE else namespace, metadata["name"])
    if body.get("apiVersion") != (version := "v1" if kind == NAMESPACE else API_VERSION):
        raise ValueError(f"{key}: apiVersion: must be {version}")
    return key
