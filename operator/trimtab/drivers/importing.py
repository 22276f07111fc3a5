"""A policy that allows an imported pool's current overcommit."""

import math
from collections import Counter

from trimtab.api.base import Json
from trimtab.api.node import ComputeNode
from trimtab.api.policy import POLICY_NAME, SchedulingPolicy
from trimtab.api.quantities import format_bytes, parse_bytes
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.platform import Found, Inventory

_STEP_PERCENT = 5


def admitting_policy(inventory: Inventory, reclaimable_memory: int | None) -> tuple[Json, str]:
    """The policy, and a sentence about it."""
    sizes = Counter[str]()
    for found in inventory.found:
        if found.model is ComputeWorkload and found.spec.get("state", "Running") == "Running":
            sizes[found.spec.get("nodeName", "")] += _memory(found, "resources")
    nodes = (
        found for found in inventory.found if found.model is ComputeNode and found.spec.get("availability") != "Offline"
    )
    shares = {node.name: 100 * sizes[node.name] / size for node in nodes if (size := _memory(node, "capacity"))}
    fullest, found_percent = max(shares.items(), key=lambda entry: entry[1], default=("", 0))
    limit = min(max(100, _STEP_PERCENT * math.ceil(found_percent / _STEP_PERCENT)), 100_000)
    spec: Json = {"overcommit": {"memoryPercent": limit}}
    if reclaimable_memory is not None:
        spec["overrides"] = {"nodes": [{"selector": {}, "reclaimableMemory": format_bytes(reclaimable_memory)}]}
    finding = (
        f"Memory is overcommitted, up to {math.ceil(found_percent)}% on {fullest}"
        if limit > 100
        else "Memory is not overcommitted"
    )
    manifest = Found(SchedulingPolicy, POLICY_NAME, spec).manifest()
    return manifest, f"{finding}, so a SchedulingPolicy with overcommit.memoryPercent: {limit} is added."


def _memory(found: Found, field: str) -> int:
    return parse_bytes(found.spec.get(field, {}).get("memory", 0))
