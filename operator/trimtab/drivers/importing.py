"""The pool that an inventory describes, and a policy that allows its overcommit."""

from trimtab.api.base import Json, is_name
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.policy import POLICY_NAME, SchedulingPolicy
from trimtab.api.quantities import format_bytes
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.platform import Found, Inventory, Stored
from trimtab.model.pool import Pool
from trimtab.model.warnings import highest_overcommit


def pool_of(inventory: Inventory, namespace: str, stored: Stored) -> Pool:
    """Its nodes and workloads. Fields that the driver does not know, such as a node's reserve, are as `stored`."""
    pool = Pool(namespace)
    for found in inventory.found:
        if found.model in (ComputeNode, ComputeWorkload) and is_name(found.name):  # `parse` needs a valid name.
            spec = stored.get(found.model.kind, {}).get(found.name, {}).get("spec", {}) | found.spec
            pool.put(parse(found.model, found.manifest() | {"spec": spec}))
    return pool


def admitting_policy(inventory: Inventory, reclaimable_memory: int | None) -> tuple[Json, str]:
    """The policy, and a sentence about it."""
    found = highest_overcommit(pool_of(inventory, "default", {}).snapshot(now=0))
    spec: Json = {"overcommit": {"memoryPercent": found.limit}}
    if reclaimable_memory is not None:
        spec["overrides"] = {"nodes": [{"selector": {}, "reclaimableMemory": format_bytes(reclaimable_memory)}]}
    finding = (
        f"Memory is overcommitted, up to {found.percent}% on {found.node}"
        if found.limit > 100
        else "Memory is not overcommitted"
    )
    manifest = Found(SchedulingPolicy, POLICY_NAME, spec).manifest()
    return manifest, f"{finding}, so a SchedulingPolicy with overcommit.memoryPercent: {found.limit} is added."
