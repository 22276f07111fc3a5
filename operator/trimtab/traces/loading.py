"""From files to the trace of one pool."""

import re
from collections.abc import Sequence

from trimtab.simulation.trace import Trace
from trimtab.traces.files import read_text
from trimtab.traces.matching import Workloads, coverage_warnings, match
from trimtab.traces.prometheus import read_reply
from trimtab.traces.reading import Reading, ResourceName, TraceError
from trimtab.traces.resampling import Series, resample
from trimtab.traces.samples import Samples
from trimtab.traces.table import read_table

_JSON = re.compile(r"\s*(\{|\[\s*[][{])")
_REPLY_BELOW = re.compile(r'^[ \t]*(\[\s*)?\{\s*"(status|data|resultType|result|metric)"\s*:', re.MULTILINE)
_SEARCHED_CHARACTERS = 10_000


def read_samples(paths: Sequence[str], memory_paths: Sequence[str], reading: Reading) -> list[Samples]:
    """A reply among `paths` is CPU. Of the files in `memory_paths`, only memory is read."""
    return [
        *(samples for path in dict.fromkeys(paths) for samples in _read(path, "cpu", reading)),
        *(samples for path in dict.fromkeys(memory_paths) for samples in _read(path, "memory", reading)),
    ]


def _read(path: str, resource: ResourceName, reading: Reading) -> list[Samples]:
    label, text = read_text(path)
    if not text or text.isspace():
        raise TraceError(f"{label}: is empty")
    if _JSON.match(text):
        return [read_reply(label, text, resource, reading)]
    if reply := _REPLY_BELOW.search(text, 0, _SEARCHED_CHARACTERS):
        line = text.count("\n", 0, reply.start()) + 1
        what = "the Markdown fence" if "```" in text[: reply.start()] else "the text before it, as JSON has no comments"
        raise TraceError(f"{label}:{line}: a Prometheus reply begins here; remove {what}")
    columns = [each for each in read_table(label, text, reading) if resource in ("cpu", each.resource)]
    if not columns:
        raise TraceError(f"{label}: the header has no column memory")
    return columns


def trace_for(
    workloads: Workloads,
    files: Sequence[Samples],
    reading: Reading,
    step: float | None = None,
    max_gap: float | None = None,
    with_memory: bool = True,
) -> tuple[Trace, list[str]]:
    """The trace under the names of the pool's workloads, and warnings."""
    files = [file for file in files if with_memory or file.resource == "cpu"]
    if not files:
        raise TraceError("the trace has no CPU, and its memory is not to be used")
    matched, warnings = match({name for file in files for name in file.names}, workloads)
    names = {name: column for column, name in enumerate(sorted(set(matched.values())))}
    columns = {spelling: names[name] for spelling, name in matched.items()}
    cpu, memory = (Series([f for f in files if f.resource == each], columns, reading) for each in ("cpu", "memory"))
    trace = resample(list(names), cpu, memory, step, max_gap)
    return trace, [*warnings, *coverage_warnings(trace, workloads, with_memory)]
