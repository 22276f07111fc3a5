"""A cluster's inventory from a saved listing."""

from trimtab.drivers.platform import Inventory
from trimtab.drivers.proxmox import failover
from trimtab.drivers.proxmox.inventory import ClusterState, describe
from trimtab.drivers.proxmox.listing import read_listing


def from_saved_listing(reply: object, proxlb_tags: bool = True) -> Inventory:
    state = ClusterState(read_listing(reply), proxlb_tags=proxlb_tags)
    inventory = describe(state, {}, None)
    inventory.warnings += failover.warnings(state.ha, state.listing, inventory, {})
    inventory.warn(
        "SavedListing",
        "A saved listing does not show local disks, passthrough devices or HA rules, so Proxmox may refuse or undo a "
        "move that is advised. Importing with --address takes those into account.",
    )
    return inventory
