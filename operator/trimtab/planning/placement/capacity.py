"""How many more copies of a workload fit on each node, and what runs out first."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trimtab.api.reasons import Reason
from trimtab.model.arrays import Floats
from trimtab.planning.constraints.fit import Fit


@dataclass(frozen=True)
class Capacity:
    copies: Floats  # (nodes,) infinite where nothing bounds them
    limited_by: list[str | None]  # a resource, a rule, or the reason why the node takes none

    def of(self, node: int) -> int | None:
        return None if np.isinf(self.copies[node]) else int(self.copies[node])

    @property
    def total(self) -> int | None:
        return None if np.isinf(self.copies).any() else int(self.copies.sum())

    @property
    def mostly_limited_by(self) -> str | None:
        """Nodes that could take some speak first: that others are cordoned says little."""
        causes = zip(self.limited_by, self.copies > 0, strict=True)
        tally = Counter((bool(takes_some), cause) for cause, takes_some in causes if cause)
        best = max(sorted(tally), key=lambda key: (key[0], tally[key]), default=None)
        return best[1] if best and self.total is not None else None


def capacity_for(fit: Fit, workload: int, at_most: Floats | None = None, lot: int = 0) -> Capacity:
    """For copies of a pending workload, placed by one request. The nodes' numbers can all be had together."""
    copies, bounds = fit.copies([workload], np.arange(len(fit.closed)), at_most, lot)
    first = np.array([bound <= copies for bound, _ in bounds]).argmax(axis=0).tolist()
    causes = zip(fit.restrictions([workload]).tolist(), first, np.isinf(copies), strict=True)
    return Capacity(
        copies, [Reason.of(no).word if no else None if endless else bounds[n][1] for no, n, endless in causes]
    )
