"""`trimtab report`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from trimtab.api.base import Json
from trimtab.api.instants import format_instant
from trimtab.cli.common import printing, sources
from trimtab.cli.common.options import now_option, output_option, pool_options
from trimtab.cli.common.suggestions import for_same_pool
from trimtab.cli.common.terminal import Failure
from trimtab.cli.common.traces import input_files, load_trace, trace_options
from trimtab.cli.pages.writing import page_writer
from trimtab.cli.report.output import draw
from trimtab.cli.report.sections import sections_of
from trimtab.cli.simulate.policies import policies_to_compare
from trimtab.cli.simulate.run import compare
from trimtab.model.pace import Pace
from trimtab.model.pool import Pool
from trimtab.views.report import pool as view
from trimtab.views.report.history import History

# A replay plans at each step and whenever its samples get old. A small pool costs as much as one of 100 workloads.
_MOST_WORKLOAD_PLANS, _LEAST_WORKLOADS = 420_000, 100


@click.command(context_settings={"show_default": True, "allow_extra_args": True})
@pool_options
@trace_options(required=False)
@output_option
@click.option(
    "--html",
    "--report",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Also write the report to this file, as one HTML page with charts. It needs the `report` extra.",
)
@click.option(
    "--full", is_flag=True, help="List every node, workload and move. Without this, tables end after 20 rows."
)
@click.option(
    "--replay/--no-replay",
    default=None,
    help="Replay the trace under the pool's policy. Default: only where that is quick, as for a week of 200 "
    "workloads in steps of five minutes.",
)
@now_option
def report(**options: Any) -> None:
    """Report on one pool's load, headroom, spare nodes, oversized workloads and trend, and on what rebalancing gains.

    It changes nothing. Peaks need a trace of recorded usage (-t), and suggested sizes and the trend need a week of it.
    `trimtab import proxmox` can save a trace. For files whose samples have gone stale, give --now.

    \b
    Examples:
      trimtab report
      trimtab report -f pool.yaml -t week.csv --html report.html
      trimtab report -n prod -t cpu.json --memory-trace memory.json -o json
    """
    if extra := click.get_current_context().args:
        raise click.UsageError(f"{extra[0]!r} needs its own -f or -t. -f also takes a folder.")
    if options["replay"] and not (options["traces"] or options["memory_traces"]):
        raise click.UsageError("--replay needs a trace: give one with -t.")
    inputs, now = input_files(options, "paths", "traces", "memory_traces"), sources.moment_of(options["now"])
    write_page = page_writer("--html", options["html"], inputs, "trimtab.cli.report.page")
    source = options["paths"], options["kubeconfig"], options["context"], options["namespace"]
    pool = sources.one_pool(*source, now)
    if not pool.nodes:
        raise Failure(f"the pool {pool.namespace} has no ComputeNode: check {'-f and ' * bool(options['paths'])}-n")
    history, trace = _history(pool, options) if options["traces"] or options["memory_traces"] else (None, None)
    result = view.report(pool, now, history)
    data = result.data | {"trace": trace}
    sections = sections_of(data)
    if options["output"] == "table":
        shown = [replace(each, notes=for_same_pool(each.notes, *source)) for each in sections]
        printing.show(draw(data, shown, options["full"]))
    else:
        printing.print_data({"answers": {each.key: each.answer for each in sections}} | data, options["output"])
    write_page(result, data, sections)


def _history(pool: Pool, options: dict[str, Any]) -> tuple[History, Json]:
    trace, remarks = load_trace(pool, options)
    plans = max(len(trace.times), (trace.times[-1] - trace.times[0]) / pool.policy.usage.max_age_seconds)
    quick = plans * max(len(pool.workloads), _LEAST_WORKLOADS) <= _MOST_WORKLOAD_PLANS
    replay = quick if options["replay"] is None else options["replay"]
    policies = policies_to_compare(pool, (), ()) if replay else {}
    comparison = compare(pool, policies, trace, Pace(), pool.policy.rebalancing.overload_percent, remarks)
    outcomes = [run.outcome for run in comparison.runs]
    return History(trace, outcomes[0], outcomes[1] if replay else None), {
        "startTime": format_instant(comparison.start),
        "endTime": format_instant(comparison.end),
        "stepSeconds": comparison.step,
        "warnings": list(comparison.warnings),
        "assumptions": list(comparison.assumptions),
    }
