"""`trimtab driver simulator`."""

import click

from trimtab.cli.drivers.common import SECONDS, DriverContext, DriverParts, NumberRange, driver_command
from trimtab.drivers.simulator import SimulatedLoad, SimulatedMoves, is_simulated

_PERCENT = NumberRange(0, 100)


@driver_command("simulator", reads=True, moves=True)
@click.option("--seed", default=0, show_default=True, help="The random seed for load, durations and failures.")
@click.option(
    "--drift-percent",
    type=_PERCENT,
    default=30,
    show_default=True,
    help="How far CPU use varies around its usual value. Memory varies a quarter as far.",
)
@click.option(
    "--period",
    type=SECONDS,
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="The time in which the load glides to a new random value.",
)
@click.option(
    "--seconds-per-gib",
    type=NumberRange(0, 3600),
    default=1,
    show_default=True,
    help="The duration of a move, per GiB of the workload's memory, give or take a fifth.",
)
@click.option("--failure-percent", type=_PERCENT, default=5, show_default=True, help="The share of moves that fail.")
def simulator(
    context: DriverContext,
    seed: int,
    drift_percent: float,
    period: float,
    seconds_per_gib: float,
    failure_percent: float,
) -> DriverParts:
    """Generate changing load for a pool's nodes and workloads, and simulate its moves.

    \b
    Examples:
      trimtab driver simulator -n lab
      trimtab driver simulator -n lab --seconds-per-gib 0.1 --failure-percent 0
    """
    return DriverParts(
        SimulatedLoad(context.name, seed, drift_percent, period),
        SimulatedMoves(seed, seconds_per_gib, failure_percent),
        lambda workload: is_simulated(workload, context.name),
    )
