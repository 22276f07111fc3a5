"""What importers share."""

import click

from trimtab.cli.common.printing import print_manifests
from trimtab.cli.common.terminal import warn
from trimtab.drivers.importing import admitting_policy
from trimtab.drivers.ownership import imported_manifest
from trimtab.drivers.platform import Inventory

policy_option = click.option(
    "--policy/--no-policy",
    default=True,
    help="Whether to add a policy that allows the fullest host's memory overcommit, rounded up to 5%. Default: yes.",
)


def print_inventory(inventory: Inventory, *, policy: bool = True, reclaimable_memory: int | None = None) -> None:
    """Print manifests, led by a SchedulingPolicy that admits the overcommit found. Warnings go to standard error.

    `reclaimable_memory` goes into the policy: the bytes of cache that each node gives back on demand.
    """
    manifests = [imported_manifest(found) for found in inventory.found]
    for warning in inventory.warnings:
        warn(warning.message)
    if policy:
        manifest, finding = admitting_policy(inventory, reclaimable_memory)
        manifests.insert(0, manifest)
        warn(finding, "Note")
    print_manifests(manifests)
