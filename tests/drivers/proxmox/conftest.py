from tests.drivers.proxmox.fixtures import pve, server, version  # noqa: F401
