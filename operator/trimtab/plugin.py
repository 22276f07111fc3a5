"""The public interface for a package that adds a driver or an importer. docs/drivers/writing.md describes it."""

from trimtab.api.migration import Progress
from trimtab.api.node import ComputeNode
from trimtab.api.rule import PlacementRule
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.cli.drivers.common import DriverContext, DriverParts, driver_command
from trimtab.cli.importers.common import print_inventory
from trimtab.drivers.config_file import load_config, platform_name
from trimtab.drivers.naming import distinct_name, label_text, object_name
from trimtab.drivers.platform import (
    Found,
    Inventory,
    Move,
    Mover,
    MoveState,
    NotNowError,
    PlatformError,
    Reader,
    RefusedError,
    Stored,
)

__all__ = [
    "ComputeNode",
    "ComputeWorkload",
    "DriverContext",
    "DriverParts",
    "Found",
    "Inventory",
    "Move",
    "MoveState",
    "Mover",
    "NotNowError",
    "PlacementRule",
    "PlatformError",
    "Progress",
    "Reader",
    "RefusedError",
    "Stored",
    "UsageReport",
    "distinct_name",
    "driver_command",
    "label_text",
    "load_config",
    "object_name",
    "platform_name",
    "print_inventory",
]
