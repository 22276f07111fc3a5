"""From JSON to a resource, keeping whatever can be read of a wrong one."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trimtab.api.base import DNS_LABEL_PATTERN, NAME_PATTERN, Json, Problem, Resource
from trimtab.api.selectors import LABEL_KEY_PATTERN
from trimtab.api.spelling import field_suggestion, nearest
from trimtab.api.windows import CLOCK_PATTERN

R = TypeVar("R", bound=Resource)
Path = Sequence[int | str]

_MAX_PROBLEMS = 10
_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "model_type": "must be a mapping",
    "dict_type": "must be a mapping",
    "tuple_type": "must be a list",
    "string_type": "must be a string; put it in quotes",
}
_PATTERN_MESSAGES = {
    NAME_PATTERN: "must be lower-case letters, digits, '-' and '.'",
    DNS_LABEL_PATTERN: "must be a name of lower-case letters, digits and '-', of at most 63 characters",
    LABEL_KEY_PATTERN: "must be the key of a label, such as app or example.com/app",
    CLOCK_PATTERN: "must be a time of day, such as 22:00",
}


def parse(model: type[R], body: Json) -> R:
    """Read an object whose `metadata.name` is valid. Wrong fields are left out, and listed in `unreadable`.

    A wrong object is kept rather than dropped, because a workload of unreadable size still occupies its node.
    """
    fields = {part: body[part] for part in ("metadata", "spec", "status") if part in body}
    problems: list[Problem] = []
    first = True
    while True:
        try:
            resource = model.model_validate(fields, by_name=False, context="wire")
        except ValidationError as error:
            errors = error.errors(include_url=False)
            if any(details["loc"] in (("metadata",), ("metadata", "name")) for details in errors):
                raise  # Nothing can take the place of a name.
            if first:
                problems = _problems(model, errors)
                fields, first = copy.deepcopy(fields), False
            # Backwards, so that dropping a list item does not renumber those still to be dropped.
            for path in dict.fromkeys(_path_to_drop(details) for details in reversed(errors)):
                _drop(fields, path)
            fields["spec"] = copy.deepcopy(model.fallback_spec) | fields.get("spec", {})
        else:
            return resource.replace(unreadable=tuple(problems)) if problems else resource


def _problems(model: type[Resource], errors: list[ErrorDetails]) -> list[Problem]:
    # The status is not the author's, and is rewritten anyway. Each field keeps its first problem, whatever the
    # limit, because `Resource.is_unreadable` has to know of it.
    problems, fields = list[Problem](), set[Path]()
    for details in errors:
        path = details["loc"]
        if path[0] != "status" and (len(problems) < _MAX_PROBLEMS or path[:2] not in fields):
            fields.add(path[:2])
            problems.append(Problem(dotted(path), error_message(details) + _hint(model, details)))
    return problems


def error_message(details: ErrorDetails) -> str:
    """One of pydantic's errors, in words that follow the field's name."""
    if message := _PATTERN_MESSAGES.get(details.get("ctx", {}).get("pattern", "")):
        return message
    plain = details["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    return _MESSAGES.get(details["type"], plain)


def _hint(model: type[Resource], details: ErrorDetails) -> str:
    if details["type"] == "extra_forbidden":
        return field_suggestion(model, details["loc"])
    # Beside cpu and memory any name is a counted resource, so there a misspelt one shows only as missing.
    if details["type"] == "missing" and details["loc"][-1] in ("cpu", "memory"):
        given = details["input"].keys() - {"cpu", "memory"}
        return f"; is {typo} a misspelling of it?" if (typo := nearest(str(details["loc"][-1]), given)) else ""
    return ""


def dotted(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


def _path_to_drop(details: ErrorDetails) -> Path:
    path = tuple(part for part in details["loc"] if part != "[key]")
    return path[:-1] if details["type"] == "missing" else path


def _drop(tree: Any, path: Path) -> None:
    """Remove what is at `path`, or the nearest thing above it."""
    for depth, part in enumerate(path):
        try:
            child = tree[part]
        except (KeyError, IndexError, TypeError):
            tree.clear()
            return
        if depth == len(path) - 1 or not isinstance(child, dict | list):
            del tree[part]
            return
        tree = child
