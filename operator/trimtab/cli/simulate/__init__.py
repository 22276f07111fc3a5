"""`trimtab simulate`."""

from pathlib import Path
from typing import Any

import click

from trimtab.api.quantities import parse_bytes
from trimtab.cli.common import sources
from trimtab.cli.common.options import Duration, output_option, pool_options
from trimtab.cli.common.terminal import Failure
from trimtab.cli.common.traces import input_files, load_trace, trace_options
from trimtab.cli.pages.writing import page_writer
from trimtab.cli.simulate import run
from trimtab.cli.simulate.output import print_comparison
from trimtab.cli.simulate.policies import policies_to_compare
from trimtab.cluster.clock import current_time
from trimtab.model.pace import Pace


class _Rate(click.ParamType[int]):
    name = "rate"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            rate = parse_bytes(str(value).removesuffix("/s"))
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if rate < 1 << 20:
            self.fail(f"{value!r} is below 1Mi a second; give it a unit, as in 512Mi", param, ctx)
        return rate


@click.command(context_settings={"show_default": True, "allow_extra_args": True})
@pool_options
@trace_options(required=True)
@click.option(
    "-p",
    "--policy",
    "policies",
    multiple=True,
    metavar="PATH",
    help="Also try each SchedulingPolicy in this file or folder. It replaces the pool's whole policy, overrides "
    "included. Repeatable.",
)
@click.option(
    "--vary",
    multiple=True,
    metavar="FIELD=A,B",
    help="Also try the pool's policy with each of these values. Repeat it for every combination, up to 32 policies"
    " in all. Write placement.method for a name that is in two sections, and resources=cpu,cpu+memory for "
    "lists.",
)
@output_option
@click.option(
    "--report",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Also write the comparison to this file, as one HTML page with charts. It needs the `report` extra.",
)
@click.option(
    "--overload-percent",
    type=click.IntRange(1, 1000),
    default=90,
    metavar="N",
    help="Count a node as overloaded above this use of CPU or memory, whatever a policy's overloadPercent.",
)
@click.option("--move-rate", type=_Rate(), default="512Mi", help="The memory that a move copies per second.")
@click.option(
    "--move-overhead", type=Duration(), default="10s", help="The time that a move takes besides copying memory."
)
def simulate(**options: Any) -> None:
    """Replay recorded usage under several policies, and compare them with doing nothing.

    A trace is a CSV of time,workload,cpu,memory, an export from Grafana, or the reply to a Prometheus range query.
    `trimtab import proxmox` can save one. The operator's own planner decides, as in Auto mode, and workloads start
    on the nodes that they are on now. Nothing is changed.

    The row `nothing` makes no moves, and `current` is the pool's own policy. For each policy, the table gives the
    moves, the memory that they copied, the node-minutes of overload, the mean of the largest gap between two nodes, and
    the moves back to a node that the workload left within six hours.

    \b
    Examples:
      trimtab simulate -f pool/ -t week.csv -p careful.yaml --report report.html
      trimtab simulate -f pool/ -t week.csv.gz --vary thresholdPercent=10,30 -o json
      trimtab simulate -n prod -t cpu.json --memory-trace memory.json --label name
    """
    if extra := click.get_current_context().args:  # A shell's `*` gives extra arguments, and their option is unknown.
        raise click.UsageError(f"{extra[0]!r} needs its own -f, -t or -p. -f and -p also take a folder.")
    inputs = input_files(options, "paths", "traces", "memory_traces", "policies")
    write_report = page_writer("--report", options["report"], inputs, "trimtab.cli.simulate.page")
    pool = sources.one_pool(
        options["paths"], options["kubeconfig"], options["context"], options["namespace"], current_time()
    )
    if not pool.nodes or not pool.workloads:
        raise Failure(f"the pool {pool.namespace} needs both nodes and workloads")
    policies = policies_to_compare(pool, options["policies"], options["vary"])
    trace, remarks = load_trace(pool, options)
    pace = Pace(options["move_rate"], options["move_overhead"])
    comparison = run.compare(pool, policies, trace, pace, options["overload_percent"], remarks)
    print_comparison(comparison, options["output"])
    write_report(comparison)
