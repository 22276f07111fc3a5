"""`trimtab driver simulator`."""

import click

from trimtab.cli.drivers.common import SECONDS, DriverContext, DriverParts, NumberRange, driver_command
from trimtab.drivers.simulator import SimulatedLoad, SimulatedMoves, is_simulated

_PERCENT = NumberRange(0, 100)


@driver_command("simulator", reads=True, moves=True)
@click.option("--seed", default=0, show_default=True, help="Another gives other load, durations and failures.")
@click.option(
    "--drift-percent", type=_PERCENT, default=30, show_default=True, help="How far CPU use strays from the usual."
)
@click.option(
    "--period", type=SECONDS, default=600, show_default=True, metavar="SECONDS", help="In which load takes a new turn."
)
@click.option(
    "--seconds-per-gib",
    type=NumberRange(0, 3600),
    default=1,
    show_default=True,
    help="How long a move takes, by the workload's memory size.",
)
@click.option("--failure-percent", type=_PERCENT, default=5, show_default=True, help="The share of moves that fail.")
def simulator(
    given: DriverContext,
    seed: int,
    drift_percent: float,
    period: float,
    seconds_per_gib: float,
    failure_percent: float,
) -> DriverParts:
    """Make up drifting load for a pool's nodes and workloads, and pretend to carry out its moves.

    \b
    Examples:
      trimtab driver simulator -n lab
      trimtab driver simulator -n lab --seconds-per-gib 0.1 --failure-percent 0
    """
    return DriverParts(
        SimulatedLoad(given.name, seed, drift_percent, period),
        SimulatedMoves(seed, seconds_per_gib, failure_percent),
        lambda workload: is_simulated(workload, given.name),
    )
