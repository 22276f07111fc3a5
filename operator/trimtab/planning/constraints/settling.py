"""What fits only at the lower reading of samples that may show a recent move takes no capacity until they settle."""

from collections.abc import Iterator

from trimtab.api.reasons import Reason
from trimtab.model.arrays import MEMORY
from trimtab.model.totals import Column
from trimtab.planning.constraints.base import Constraint, Limit
from trimtab.planning.constraints.load import load_ceilings


class Settling(Constraint):
    """`Capacity` and `Load` leave out what may be counted twice. These are their limits with it."""

    remedies = {Reason.SETTLING: "Wait for the policy's usage.settleSeconds to pass."}

    def concerns(self) -> bool:
        return False

    def limits(self) -> Iterator[Limit]:
        nodes = self.state.nodes
        if nodes.overcount.any() and not self.purpose.can_wait:
            yield Limit(Reason.SETTLING, MEMORY, nodes.capacity[:, MEMORY], Column.CAUTIOUS_MEMORY)
            for resource, ceiling, column in load_ceilings(self.state, self.purpose):
                yield Limit(Reason.SETTLING, resource, ceiling, column)
