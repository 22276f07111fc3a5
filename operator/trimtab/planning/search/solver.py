"""Choosing moves with HiGHS, as an integer program. It knows only sums, so its answers have to be checked.

Moves run in waves. Those of one wave run at the same time, so only earlier waves free anything for them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import TypeAlias

import numpy as np

from trimtab.model.arrays import Floats, Ints, Mask
from trimtab.planning.constraints.base import Quota

Row: TypeAlias = tuple[Floats, float]  # a factor for each choice, and the most that the chosen may add up to

_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "mip_allow_restart": False,  # A restart would begin the count of branches again.
    # The count of branches bounds neither the sub-searches of these nor trial branches. They took 3/4 of the time.
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
    "mip_pool_soft_limit": 100,
    "mip_abs_gap": 0.5,  # less than one move
    "mip_rel_gap": 0.0,
}


@dataclass(frozen=True)
class Choices:
    """Each array has an entry for each move that could be made."""

    group: Ints
    source: Ints
    target: Ints
    wave: Ints
    cost: Floats


@dataclass(frozen=True)
class Answer:
    chosen: Ints | None  # None if it found nothing
    impossible: bool  # it has shown that there is nothing to find


def solve(choices: Choices, required: Mask, rows: Sequence[Row], effort: int) -> Answer:
    """The cheapest choices with at most one for each group, and one for each that is `required`.

    `effort` counts branches and not seconds, so that equal input gives an equal plan.
    """
    own = np.arange(len(required))[:, None] == choices.group
    if not len(choices.group) or (required & ~own.any(axis=1)).any():
        return Answer(None, True)
    matrix = np.vstack([own, *(factors for factors, _ in rows)], dtype=float)
    lower = np.concatenate([required, np.full(len(rows), -np.inf)])
    upper = np.concatenate([np.ones(len(required)), [most for _, most in rows]])
    places = np.flatnonzero(matrix)
    return _run(*(each.tobytes() for each in (choices.cost, lower, upper, places, matrix.flat[places])), effort)


def within(quotas: Iterable[Quota], choices: Choices, at_once: bool = False) -> Iterator[Row]:
    """Rows that keep each wave within the quotas, whose amounts are by group. `at_once` asks only about the end."""
    for quota in quotas:
        amounts, source, target = (
            quota.amounts[choices.group],
            quota.domain[choices.source],
            quota.domain[choices.target],
        )
        crossing = (source != target) & (amounts > 0)
        for domain in np.unique(target[crossing]).tolist():
            arriving, free = crossing & (target == domain), quota.free[domain]
            if quota.amounts[np.unique(choices.group[arriving])].sum() <= free:
                continue
            for wave in np.unique(choices.wave[arriving]).tolist():
                leaving = crossing & (source == domain) & (at_once | (choices.wave < wave))
                # A domain may stay past its quota, unless something arrives. Each arrival is charged for the excess.
                charged = amounts + max(-free, 0) * (not at_once)
                factors = charged * (arriving & (choices.wave <= wave)) - amounts * leaving
                yield factors / (scale := amounts.max()), max(free, 0) / scale


@lru_cache(maxsize=64)  # A blocked drain asks the same in plan after plan.
def _run(costs: bytes, lower: bytes, upper: bytes, places: bytes, values: bytes, effort: int) -> Answer:
    highspy = import_module("highspy")  # Most plans never need it, and loading it takes longer than they do.
    cost, least = np.frombuffer(costs), np.frombuffer(lower)
    rows, columns = np.divmod(np.frombuffer(places, np.intp), count := len(cost))
    highs, every = highspy.Highs(), np.arange(count)
    for name, value in (_OPTIONS | {"mip_max_nodes": effort}).items():
        highs.setOptionValue(name, value)
    highs.addVars(count, np.zeros(count), np.ones(count))
    highs.changeColsCost(count, every, cost)
    highs.changeColsIntegrality(count, every, np.full(count, highspy.HighsVarType.kInteger.value, np.uint8))
    starts = np.searchsorted(rows, np.arange(len(least)))
    highs.addRows(len(least), least, np.frombuffer(upper), len(rows), starts, columns, np.frombuffer(values))
    highs.run()
    if not (solution := highs.getSolution()).value_valid:
        return Answer(None, highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible)
    return Answer(np.flatnonzero(np.array(solution.col_value) > 0.5), False)
