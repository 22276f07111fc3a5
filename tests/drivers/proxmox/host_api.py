"""What the fake Proxmox says about single hosts, and what its migration tasks find out only once they run."""

import re

GIB = 1 << 30
OLD_CPU = "fpu sse2 pni ssse3 sse4_1 sse4_2 popcnt aes vmx"
NEW_CPU = f"{OLD_CPU} avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"


class HostApi:
    def get_nodes_status(self, asked, node):
        host = self.hosts[node]
        return {"cpuinfo": {"model": host.model, "flags": host.flags, "cpus": host.cores}, "uptime": host.uptime}

    def get_nodes_network(self, asked, node, type=None):
        """Bridges are hidden without SDN.Audit. SDN's are listed only when asked for, and pending ones always."""
        host = self.hosts[node]
        bridges = [{"iface": name, "type": "bridge", "active": 1} for name in host.bridges]
        bridges += [{"iface": name, "type": "bridge"} for name in host.pending_bridges]
        bridges += [{"iface": name, "type": "vnet", "active": "1"} for name in host.vnets if type == "any_bridge"]
        return bridges * ("SDN.Audit" in self.privileges) + [{"iface": "eno1", "type": "eth", "active": 1}] * (not type)

    def get_nodes_rrddata(self, asked, node, timeframe, cf="AVERAGE"):
        host = self.hosts[node]
        row = {"memtotal": host.memory * GIB} | ({"arcsize": host.cache * GIB + 0.5} if self.nine else {})
        return [{"time": 60 * minute} | row for minute in range(59)] + [{"time": 60 * 59}]

    def get_access_acl(self, asked):
        entry = {"type": "user", "ugid": "trimtab@pve", "propagate": 1}
        return [entry | {"path": "/", "roleid": "PVEAuditor"}] + [
            entry | {"path": path, "roleid": "NoAccess"} for path in sorted(self.no_access)
        ]

    def is_hidden(self, vmid):
        return bool({"/vms", f"/vms/{vmid}", f"/pool/{self.guests[vmid].row.get('pool')}"} & self.no_access)

    def is_barred(self, vmid, host):
        """By a strict rule of node affinity."""
        return self.nine and any(
            (host in re.findall(r"(?:^|,)([^:,]+)", rule["nodes"])) == (rule.get("affinity") == "negative")
            for rule in self.rules
            if rule["type"] == "node-affinity"
            and rule.get("strict")
            and not (rule.get("disable") or rule.get("errors"))
            if self._sid(vmid) in rule["resources"].split(",")
        )

    def local_volumes(self, guest):
        """The `local_disks` of a VM's preconditions."""
        snapshots = {"referenced_in_snapshot": dict.fromkeys(guest.snapshots, 1)} if guest.snapshots else {}
        common = {"is_unused": 0, "is_attached": 1, "is_vmstate": 0, "shared": 0, "replicate": 1}
        volumes = [
            common | snapshots | {"volid": volume, "size": guest.disk_size * GIB, "cdrom": 0}
            for volume in self._local_disks(guest)
        ]
        return volumes + [common | {"volid": guest.cdrom, "cdrom": 1}] * bool(guest.cdrom)

    def late_refusal(self, vmid, target):
        """Why the task of a move that was accepted would fail."""
        guest, host = self.guests[vmid], self.hosts[target]
        source, live = self.hosts[guest.node], guest.type == "qemu" and guest.status != "stopped"
        if guest.cdrom and not re.search(r"vm-\d+-cloudinit", guest.cdrom):
            return "local cdrom image"
        for volume in self._local_disks(guest):
            if volume.startswith("/"):
                return "local file/device"
            plugin = self.storages[volume.partition(":")[0]][0]
            if re.search(r"base(vol)?-\d+-.*/", volume):
                return f"can't migrate '{volume}' as it's a clone"
            if guest.snapshots and live and target not in self.replicas.get(vmid, ()):
                return "online storage migration not possible if non-replicated snapshot exists"
            if guest.snapshots and plugin != "zfspool" and not volume.endswith(".qcow2"):
                return "non-migratable snapshot exists"
        for volume in guest.disks:
            if host.storages.get(volume.partition(":")[0], {}).get("status") == "unknown":
                return "storage is not online"
        for bridge in re.findall(r"bridge=([^,]+)", ",".join(map(str, guest.config.values()))):
            if guest.status != "stopped" and bridge not in (*host.bridges, *host.vnets):
                return f"bridge '{bridge}' does not exist"
        if live and guest.config.get("cpu") == "host" and {*source.flags.split()} - {*host.flags.split()}:
            return "resume failed"
        return None
