"""An ordinary cluster on the fake: 56 guests, 127% overcommit, HA, Ceph, ZFS and containers."""

import json
from pathlib import Path

from tests.drivers.proxmox.cluster import GIB, Cluster, Guest, Host

LISTING = Path(__file__).with_suffix(".json")


def five_hosts(version):
    pve = Cluster(version, {}, {})
    rows = json.loads(LISTING.read_text())
    for row in (row for row in rows if row["type"] in ("qemu", "lxc") and not row["template"]):
        pve.guests[row["vmid"]] = Guest(
            row["node"],
            row["maxmem"] / GIB,
            row["mem"] / GIB,
            row["maxcpu"],
            row["cpu"] * row["maxcpu"],
            row["type"],
            row["status"],
            hastate=row.get("hastate"),
            disks=["ceph:disk-0"],
            row={"name": row["name"], "tags": row.get("tags", "")},
        )
    pve.storages = {r["storage"]: (r["plugintype"], r["shared"], None) for r in rows if r["type"] == "storage"}
    for row in (row for row in rows if row["type"] == "node"):
        of_guests = sum(guest.bytes_used for guest in pve.guests.values() if guest.node == row["node"])
        pve.hosts[row["node"]] = Host(row["maxcpu"], row["maxmem"] // GIB, cache=(row["mem"] - of_guests) / GIB)
    return pve
