"""Driver: the health that a driver process reports. The operator neither reads nor writes it."""

from pydantic import Field

from trimtab.api.base import GROUP, Column, Model, Resource, Status, condition_column

# On each object that a driver manages, with the name of that driver.
DRIVER_LABEL = f"{GROUP}/driver"
# What people call a workload whose object is named after an id.
DISPLAY_NAME_ANNOTATION = f"{GROUP}/display-name"
# What a platform calls an object, where that cannot be the object's name.
PLATFORM_NAME_ANNOTATION = f"{GROUP}/platform-name"


class DriverMessage(Model):
    reason: str
    """The kind of warning, as a stable CamelCase word."""
    message: str
    """What is wrong, and what to do."""


class DriverSpec(Model):
    platform: str = Field("", max_length=63)
    """The platform that the driver connects to, such as proxmox."""


class DriverStatus(Status):
    warnings: tuple[DriverMessage, ...] = ()
    """Problems that need attention, but do not stop the driver."""


class Driver(Resource):
    """The health of one driver. The driver creates it, and it has no settings."""

    kind = "Driver"
    plural = "drivers"
    short_name = "drv"
    columns = (
        Column("Platform", ".spec.platform"),
        condition_column("Ready", "Ready"),
        condition_column("Status", "Ready", "reason"),
        condition_column("Message", "Ready", "message"),
    )
    reconciled = False

    spec: DriverSpec = DriverSpec()
    """Which driver this is."""
    status: DriverStatus = DriverStatus()
    """Whether it works."""
