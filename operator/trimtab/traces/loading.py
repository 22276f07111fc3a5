"""From files to the trace of one pool."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trimtab.api.policy import ResourceName
from trimtab.model.pool import Pool
from trimtab.simulation.trace import Trace
from trimtab.traces.cpu_units import in_cores
from trimtab.traces.files import read_text
from trimtab.traces.matching import coverage_warnings, match
from trimtab.traces.prometheus import read_reply
from trimtab.traces.reading import Reading, Remarks, TraceError
from trimtab.traces.resampling import Series, resample
from trimtab.traces.samples import Samples
from trimtab.traces.table import read_table

_JSON = re.compile(r"\s*(\{|\[\s*[][{])")
_REPLY_BELOW = re.compile(r'^[ \t]*(\[\s*)?\{\s*"(status|data|resultType|result|metric)"\s*:', re.MULTILINE)
_SEARCHED_CHARACTERS = 10_000


def read_samples(paths: Sequence[str], memory_paths: Sequence[str], reading: Reading) -> list[Samples]:
    """Among `paths`, values that name no resource are CPU. Of the files in `memory_paths`, only memory is read."""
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
    columns = [each for each in read_table(label, text, resource, reading) if resource in ("cpu", each.resource)]
    if not columns:
        raise TraceError(f"{label}: the header has no column memory")
    return columns


def trace_for(
    pool: Pool,
    files: Sequence[Samples],
    reading: Reading,
    step: float | None = None,
    max_gap: float | None = None,
    with_memory: bool = True,
) -> tuple[Trace, Remarks]:
    """The trace under the names of the pool's workloads. Without memory, it still shows when a workload is stopped."""
    if not with_memory and all(file.resource == "memory" for file in files):
        raise TraceError("the trace has no CPU, and its memory is not to be used")
    matched, warnings = match({name for file in files for name in file.names}, pool.workloads)
    remarks = Remarks([*dict.fromkeys(warning for file in files for warning in file.warnings), *warnings])
    cores = {spelling: _cores(pool, name) for spelling, name in matched.items()}
    files = [in_cores(file, cores, reading, remarks) if file.resource == "cpu" else file for file in files]
    if not with_memory:
        files = [f if f.resource == "cpu" else replace(f, values=np.where(f.values == 0, 0, np.nan)) for f in files]
    names = {name: column for column, name in enumerate(sorted(set(matched.values())))}
    columns = {spelling: names[name] for spelling, name in matched.items()}
    cpu, memory = (Series([f for f in files if f.resource == each], columns, reading) for each in ("cpu", "memory"))
    trace = resample(list(names), cpu, memory, step, max_gap)
    if not with_memory:
        trace.memory[trace.cpu != 0] = np.nan
    remarks.warnings += coverage_warnings(trace, pool.workloads, with_memory)
    return trace, remarks


def _cores(pool: Pool, name: str) -> float:
    """What a share is of. A workload without a limit has all the cores of its node."""
    workload = pool.workloads[name]
    node = pool.nodes.get(pool.node_of(workload) or "")
    return workload.spec.resources.cpu or (node.spec.capacity.cpu if node else np.nan)
