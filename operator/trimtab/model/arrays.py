"""The shapes and units of the model's arrays."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

# The columns of an amount. A load has a third: the part of its CPU that was measured, rather than counted by size.
CPU, MEMORY, MEASURED_CPU = 0, 1, 2
MEASURED = [MEASURED_CPU, MEMORY]  # the pair that can overload a node
COLUMNS = {"cpu": CPU, "memory": MEMORY}

# Amounts are whole nanocores and bytes held in floats. Their sums are exact, and so the same in any order.
NANOCORES = 10**9
TO_CORES = np.array([NANOCORES, 1])  # Dividing an amount by it gives cores and bytes.

NOWHERE = -1

# Results closer than this are equal, and their tie is broken by name.
TOLERANCE = 1e-9


def sum_by_node(nodes: Ints, amounts: Floats, count: int) -> Floats:
    """Add up rows of `amounts` for each of `count` nodes, leaving out those that are `NOWHERE`."""
    shifted, sums = nodes + 1, np.empty((count, amounts.shape[1]))
    for column, amount in enumerate(amounts.T):
        sums[:, column] = np.bincount(shifted, amount, count + 1)[1:]
    return sums


def count_by_node(nodes: Ints, count: int) -> Ints:
    """How often each of `count` nodes occurs, leaving out `NOWHERE`."""
    return np.bincount(nodes + 1, minlength=count + 1)[1:]


def rank(values: Floats, limit: int | None = None) -> Ints:
    """The indices of the lowest `limit` values, lowest first. Values within `TOLERANCE` keep their order."""
    indices = np.arange(len(values))
    if limit is not None and 0 < limit < len(values):
        indices = np.flatnonzero(values <= np.partition(values, limit - 1)[limit - 1] + TOLERANCE)
    indices = indices[np.argsort(values[indices], kind="stable")]
    tiers = np.cumsum(np.diff(values[indices], prepend=values[indices[:1]]) > TOLERANCE)
    return indices[np.lexsort((indices, tiers))][:limit]
