"""The address ranges of a pool's nodes, and where two nodes claim the same."""

from trimtab.api.base import Problem
from trimtab.api.inventory import overlaps
from trimtab.api.node import ComputeNode


class Networks:
    def __init__(self) -> None:
        self._nodes: dict[str, ComputeNode] = {}
        self._clashes: dict[str, list[Problem]] | None = None

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def names(self) -> list[str]:
        return list(self._nodes)

    def set(self, name: str, node: ComputeNode | None) -> bool:
        """Return whether that changed any range."""
        old = self._nodes.pop(name, None)
        if node is not None and node.spec.network is not None:
            self._nodes[name] = node
        changed = (old and old.spec.network) != (node and node.spec.network)
        self._clashes = None if changed else self._clashes
        return changed

    def clashes(self) -> dict[str, list[Problem]]:
        """By node. Of two that overlap, the younger is at fault, so that a new node cannot disable an old one."""
        if self._clashes is None:
            ranges = [
                (network, (node.metadata.creation_timestamp or 0, name, field))
                for name, node in sorted(self._nodes.items())
                for field, network in (node.spec.network.ranges.items() if node.spec.network else ())
                if network
            ]
            self._clashes = {}
            for (_, older, theirs), (_, younger, field) in map(sorted, overlaps(ranges)):
                if older != younger:
                    self._clashes.setdefault(younger, []).append(Problem(field, f"overlaps {theirs} of {older}"))
        return self._clashes
