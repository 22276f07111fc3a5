"""Writing a trace as CSV. The file is replaced whole or not at all."""

import gzip
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.api.instants import format_instant
from trimtab.simulation.trace import Trace
from trimtab.traces.reading import WARNING_PREFIX, TraceError


def save_trace(path: Path, trace: Trace, warnings: Sequence[str]) -> None:
    """A name that ends in .gz is compressed. The warnings are comments, which `read_samples` gives back."""
    target = path.resolve()
    partial = target.with_name(f".trimtab-{os.getpid()}.partial")
    data = "".join(_lines(trace, warnings)).encode(errors="replace")
    try:
        with partial.open("xb") as stream:
            stream.write(gzip.compress(data, compresslevel=3) if path.suffix == ".gz" else data)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    except OSError as error:
        raise TraceError(f"{path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def _lines(trace: Trace, warnings: Sequence[str]) -> Iterator[str]:
    yield from (f"{WARNING_PREFIX}{' '.join(warning.split())}\n" for warning in warnings)
    yield "time,workload,cpu (cores),memory (bytes)\n"
    for time, cpu, memory in zip(map(format_instant, trace.times.tolist()), trace.cpu, trace.memory, strict=True):
        # Four decimals, because 1.234 could be a thousand and more.
        rows = zip(trace.workloads, cpu.tolist(), memory.tolist(), strict=True)
        yield "".join(f"{time},{name},{cores:.4f},{used:.0f}\n" for name, cores, used in rows)
