"""Memory that a node's sample has and its workloads' samples lack, as when guests report only what they use inside."""

from dataclasses import dataclass

import numpy as np

from trimtab.model.arrays import MEMORY, Floats, Ints, Mask, sum_by_node
from trimtab.model.snapshot import Workloads

# A hypervisor itself needs a few percent. More than this share of a node is reported, and judged cautiously.
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class HiddenMemory:
    """Each is (nodes,), and says where a notable amount was found."""

    in_workloads: Mask  # it is counted as theirs
    in_node: Mask  # it is more than they can hold, and stays


def attribute(workloads: Workloads, used: Floats, capacity: Floats, sampled: tuple[Ints, Ints]) -> HiddenMemory:
    """Add what the workloads' samples do not explain to those samples, in place and up to their sizes.

    `used` is each node's memory without its reserve and known cache, or NaN. `sampled` pairs workloads with the nodes
    whose samples include them. Each workload gets the same share of what it could still hold.
    """
    members, nodes = sampled
    size, load = workloads.size[:, MEMORY] * workloads.running, workloads.load[:, MEMORY]
    unused = np.maximum(size - load, 0)
    explained, holdable = sum_by_node(nodes, np.column_stack([load, unused])[members], len(used)).T
    rest = np.fmax(used - explained, 0)
    hidden = np.minimum(rest, holdable)
    notable = hidden > _NOTABLE_SHARE * capacity

    def of_workloads(by_node: Floats) -> Floats:
        values = np.zeros(len(size))
        np.maximum.at(values, members, np.append(by_node, 0)[nodes])
        return values

    if hidden.any():
        share = of_workloads(hidden / np.maximum(holdable, 1))
        # Nothing says which of them holds it, so on another node each needs space for as much as it could.
        workloads.doubt[:] = np.maximum(
            np.minimum(unused, of_workloads(hidden * notable)) - np.floor(share * unused), 0
        )
        for amounts in (load, workloads.trend[:, MEMORY]):
            amounts += np.floor(share * np.maximum(size - amounts, 0))
    return HiddenMemory(notable, rest - hidden > _NOTABLE_SHARE * capacity)
