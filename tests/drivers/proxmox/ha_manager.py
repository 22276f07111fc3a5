"""What the fake's HA does around a host's maintenance. A part of `Cluster`."""


class HaManager:
    def begin_maintenance(self, host, target):
        """HA moves its running guests away, and notes where they came from."""
        self.hosts[host].maintenance = True
        for guest in self.guests.values():
            if (guest.node, guest.hastate) == (host, "started"):
                guest.node, guest.maintenance_node = target, host

    def send_back(self, vmid):
        """HA forgets the host as the move begins. A guest that it does not send back keeps the note for good."""
        guest = self.guests[vmid]
        self._begin(vmid, guest.maintenance_node, "root@pam")
        guest.hastate, guest.maintenance_node = "migrate", None

    def get_cluster_ha_status_manager_status(self, asked):
        services = {}
        for vmid, guest in self.guests.items():
            if guest.hastate not in (None, "ignored"):
                task = self.moving(vmid)
                service = {"node": guest.node, "state": guest.hastate, "target": task and task.target}
                service["maintenance_node"] = guest.maintenance_node
                services[self._sid(vmid)] = {key: value for key, value in service.items() if value}
        return {"manager_status": {"service_status": services} if services else {}, "quorum": {"quorate": "1"}}
