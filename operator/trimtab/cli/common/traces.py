"""The options that name traces and say how to read them, and the reading."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from trimtab.cli.common.options import Duration, F
from trimtab.cli.common.terminal import Failure, warn
from trimtab.model.pool import Pool
from trimtab.simulation.trace import Trace
from trimtab.traces.loading import read_samples, trace_for
from trimtab.traces.reading import Reading, Remarks, TraceError


def _zone(ctx: click.Context, param: click.Parameter, name: str) -> "tzinfo":
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise click.BadParameter(f"{name!r} is not an IANA zone, such as Europe/Berlin") from error


def trace_options(required: bool) -> Callable[[F], F]:
    options = [
        click.option(
            "-t",
            "--trace",
            "traces",
            multiple=True,
            required=required,
            metavar="PATH",
            help="A CSV file or Prometheus reply, plain or gzipped, or - for standard input. Repeatable.",
        ),
        click.option(
            "--memory-trace",
            "memory_traces",
            multiple=True,
            metavar="PATH",
            help="A trace that has only memory, such as a second query's reply. Repeatable.",
        ),
        click.option(
            "--cpu-unit",
            type=click.Choice(["cores", "share", "percent"]),
            help="CPU is in cores, or a share (up to 1) or percent of a workload's size. Default: as the file shows.",
        ),
        click.option(
            "--memory",
            type=click.Choice(["used", "size"]),
            default="used",
            help="Count memory as the trace has it, or at each workload's size, for guests that never release memory.",
        ),
        click.option(
            "--step",
            type=Duration(least=1),
            help="The length of a step. Longer steps are quicker, but hide peaks. Default: the median time between "
            "samples.",
        ),
        click.option(
            "--max-gap",
            "--hold",
            type=Duration(),
            help="How long a sample fills a gap in the trace. Default: three times the median time between samples.",
        ),
        click.option("--label", metavar="NAME", help="The label or column that names the workload."),
        click.option(
            "--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, where 1.234 is ambiguous."
        ),
        click.option(
            "--dates",
            type=click.Choice(["day-first", "month-first", "seconds", "spreadsheet"]),
            help="How to read 01/02/2026 or 46082.5, if the file is ambiguous.",
        ),
        click.option(
            "--time-zone", default="UTC", callback=_zone, metavar="ZONE", help="The zone of times that have none."
        ),
        click.option(
            "--duplicates",
            type=click.Choice(["first", "last", "max", "sum"]),
            help="How to combine samples that have the same workload and time.",
        ),
    ]

    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def input_files(options: Mapping[str, Any], *keys: str) -> list[str]:
    inputs = [path for key in keys for path in options[key]]
    if inputs.count("-") > 1:
        raise Failure("standard input can be read only once: give - for one file")
    return inputs


def load_trace(pool: Pool, options: Mapping[str, Any]) -> tuple[Trace, Remarks]:
    reading = Reading(*(options[key] for key in ("decimal", "dates", "time_zone", "label", "duplicates", "cpu_unit")))
    step, with_memory = options["step"], options["memory"] == "used"
    try:
        files = read_samples(options["traces"], options["memory_traces"], reading)
        trace, remarks = trace_for(pool, files, reading, step, options["max_gap"], with_memory)
    except TraceError as error:
        raise Failure(error) from error
    if step is not None and len(trace.times) == 1:
        raise Failure("--step: must be shorter than the trace")
    for warning in remarks.warnings:
        warn(warning)
    return trace, remarks
