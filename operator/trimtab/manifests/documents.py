"""YAML and JSON documents from files, folders and standard input, typed as kubectl types them."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

MAX_FILE_BYTES = 512 << 20
MAX_DEPTH = 100
# Aliases may repeat parts of a file, but not blow it up: each may add this many values on average.
_VALUES_PER_BYTE = 20
_MAX_ALIASED_VALUES = 5_000_000
SUFFIXES = (".yaml", ".yml", ".json")

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TRUE = {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
_FALSE = {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
_KEYWORDS: dict[str, object] = (
    dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False) | dict.fromkeys(["", "~", "null", "Null", "NULL"])
)
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_JSON_START = re.compile(r"\s*(?=[{\[])")
_JSON_ESCAPE = re.compile(r"(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\.")
_BYTE_ORDER_MARKS = re.compile("^\ufeff+", re.MULTILINE)
# What is hard to see, or easy to paste by mistake.
_CAUSES = (
    (r"^ *\t", "indent with spaces, not tabs"),
    ("\u00a0", "there is a no-break space on this line or just before it"),
    (r"^```", "remove the Markdown fence"),
    (r"^\s*/[/*]", "a comment begins with #"),
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"\{\{", "is this an unrendered template?"),
)


class InputError(Exception):
    """Input that cannot be used. Each of `lines` names a file, and where it can, an object and a field."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


def read_documents(paths: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Each document that is not empty, with its file and line. `-` is standard input."""
    return _read(paths, lambda document: [] if document is None else [document])


def read_objects(paths: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """The same, with the items of a list in place of the list."""
    return _read(paths, _items)


def _read(paths: Iterable[str], split: Callable[[Any], Iterable[Any]]) -> Iterator[tuple[str, Any]]:
    for label, data in _files(paths):
        # PyYAML's own decoding knows neither UTF-32 nor UTF-16 without a byte-order mark.
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            cause = f"not text in UTF-8 or UTF-16, at the byte 0x{error.object[error.start]:02x}; save it as UTF-8"
            raise InputError(f"{label}:{line}: {cause}") from error
        # `cat` leaves byte-order marks between files, and DOS tools end a file with Ctrl-Z or padding.
        for lines_before, part in _yaml_streams(_BYTE_ORDER_MARKS.sub("", text).rstrip("\0\x1a")):
            yield from _Builder(label, lines_before, part).documents(split)


def _yaml_streams(text: str) -> list[tuple[int, str]]:
    """The parts to parse, each with the number of lines before it.

    YAML is one part. JSON is YAML too, except for values in a row, as jq writes them, and escaped surrogate pairs.
    """
    parts, lines, start, end = [], 0, 0, 0
    with suppress(ValueError, RecursionError):
        while space := _JSON_START.match(text, end):
            lines, start = lines + text.count("\n", start, space.end()), space.end()
            _, end = json.JSONDecoder().raw_decode(text, start)
            parts.append(
                (lines, _JSON_ESCAPE.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text[start:end]))
            )
    return [(0, text)] if text[end:].strip() else parts


def _files(paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for given in dict.fromkeys(paths):
        if given == "-":
            yield "<stdin>", _check_size("<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
            continue
        files = [Path(given)]
        try:
            if files[0].is_dir():
                found = (file for file in Path(given).rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file())
                files = sorted(f for f in found if not any(p.startswith(".") for p in f.relative_to(given).parts))
                if not files:
                    raise InputError(f"{given}: contains no .yaml, .yml or .json file")
            for file in files:
                with file.open("rb") as stream:
                    yield str(file), _check_size(str(file), stream.read(MAX_FILE_BYTES + 1))
        except OSError as error:
            raise InputError(f"{error.filename or given}: {error.strerror}") from error


def _check_size(label: str, data: bytes) -> bytes:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{label}: is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data


def _items(document: Any) -> Iterator[Any]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        document = document["items"]
    if isinstance(document, list):
        for item in document:
            yield from _items(item)
    elif document is not None:
        yield document


def _scalar(text: str) -> object:
    """An unquoted value as kubectl reads it. Unlike PyYAML, it leaves dates and `22:00` as text."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] in "0123456789+-.":
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            return int(digits, 8 if re.match(r"[-+]?0[0-7]", digits) else 0)
        if _FLOAT.fullmatch(digits):
            return float(digits)
    return text


class _Builder:
    """Builds values from the parser's events, which lets it bound nesting and aliases, and see repeated keys."""

    def __init__(self, label: str, lines_before: int, text: str) -> None:
        self._label, self._first_line, self._parser = label, lines_before + 1, _Loader(text)
        self._text = text
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each with its number of values, and of levels
        self._values, self._max_values = 0, min(100_000 + _VALUES_PER_BYTE * len(text), len(text) + _MAX_ALIASED_VALUES)
        self._deepest = 0
        self._marks: dict[int, Any] = {}  # where the mappings that may be objects begin, by their id

    def documents(self, split: Callable[[Any], Iterable[Any]]) -> Iterator[tuple[str, Any]]:
        try:
            while (event := self._parser.get_event()) is not None:
                if type(event) is yaml.DocumentStartEvent:
                    first, self._marks = self._parser.get_event(), {}
                    for item in split(self._value(first, 0)):
                        yield self._origin(self._marks.get(id(item), first.start_mark)), item
        except yaml.MarkedYAMLError as error:
            cause = f"{error.problem} {error.context or ''}".strip() + self._likely_cause(error.problem_mark)
            raise InputError(f"{self._origin(error.problem_mark)}: not valid YAML: {cause}") from error
        except yaml.reader.ReaderError as error:
            line = self._first_line + self._text.partition(chr(error.character))[0].count("\n")
            cause = f"it has the control character U+{error.character:04X}"
            raise InputError(f"{self._label}:{line}: not text: {cause}") from error

    def _likely_cause(self, mark: Any) -> str:
        """The parser may stumble only a line or two after the fault."""
        lines = self._text.split("\n", mark.line + 1)[max(mark.line - 2, 0) : mark.line + 1] if mark else []
        causes = (cause for line in reversed(lines) for pattern, cause in _CAUSES if re.search(pattern, line[:1000]))
        return next((f"; {cause}" for cause in causes), "")

    def _origin(self, mark: Any) -> str:
        return f"{self._label}:{mark.line + self._first_line}" if mark else self._label

    def _error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self._origin(event.start_mark)}: {message}")

    def _value(self, event: Any, depth: int) -> Any:
        kind, before, deepest = type(event), self._values, self._deepest
        self._values += 1
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor:
            self._deepest = depth
        if kind is yaml.ScalarEvent:
            value = event.value if event.style or event.tag == "tag:yaml.org,2002:str" else _scalar(event.value)
        elif kind is yaml.MappingStartEvent:
            self._check_depth(event, depth + 1)
            value = self._mapping(depth + 1)
            if "kind" in value:
                self._marks[id(value)] = event.start_mark
        else:
            self._check_depth(event, depth + 1)
            value = []
            while type(item := self._parser.get_event()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before, self._deepest - depth
            self._deepest = max(self._deepest, deepest)
        return value

    def _check_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, f"is nested deeper than the limit of {MAX_DEPTH} levels")
        self._deepest = max(self._deepest, depth)

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias *{event.anchor} has no anchor before it")
        value, size, levels = self._anchors[event.anchor]
        self._check_depth(event, depth + levels)
        self._values += size
        if self._values > self._max_values:
            raise self._error(event, f"aliases expand it to more than {self._max_values} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        """Keys that are null are left out, as the API server leaves them out."""
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while type(event := self._parser.get_event()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent or event.anchor:
                key = self._value(event, depth)
                if isinstance(key, dict | list):
                    raise self._error(event, "a key must be a string; is this an unrendered template?")
                key = str(key)
            else:
                key = event.value
            value = self._value(self._parser.get_event(), depth)
            if key == "<<":
                for parent in value if isinstance(value, list) else [value]:
                    if not isinstance(parent, dict):
                        raise self._error(event, "<< merges mappings only")
                    inherited = parent | inherited
            elif key in own:
                raise self._error(event, f"the key {key!r} is given twice")
            else:
                own[key] = value
        return {key: value for key, value in (inherited | own).items() if value is not None}
