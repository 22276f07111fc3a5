"""The usage that the fake Proxmox has recorded of its guests."""

GIB = 1 << 30
DAY = 86400
STOPPED = "stopped"
# Seconds for each row, and how many rows.
OLD = {"day": (1800, 70), "week": (10800, 70), "month": (43200, 70), "year": (7 * DAY, 70)}
NEW = {"day": (60, 1440), "week": (1800, 336), "month": (1800, 1440), "year": (21600, 1440)}


class Records:
    """`usage[vmid](time)` gives cores and GiB, STOPPED, or None where nothing was recorded. A guest that is left out
    has always used what it uses now."""

    def __init__(self, now):
        self.now, self.usage = now, {}
        self.reported_share = 1  # what a VM says that it uses, of what it takes of its host
        self.upgraded = None  # when version 9 came; the rows before are those of version 8

    def rows(self, vmid, guest, timeframe, nine):
        if not nine:
            return self._rows(vmid, guest, OLD[timeframe], False)
        new = self._rows(vmid, guest, NEW[timeframe], True)
        if self.upgraded:
            # The old file is read up to the row in which it ends, and that row is empty.
            old = self._rows(vmid, guest, OLD[timeframe], False)
            kept = [row for row in old if row["time"] <= self.upgraded]
            new = [*kept, {"time": old[len(kept)]["time"]}, *(row for row in new if row["time"] > self.upgraded)]
        return new[:-1] if len(new[-1]) == 1 else new

    def _rows(self, vmid, guest, layout, nine):
        """A row is dated at the end of the time that it covers."""
        step, count = layout
        present = STOPPED if guest.status == "stopped" else (guest.cores_used, guest.bytes_used / GIB)
        usage, end = self.usage.get(vmid, lambda _: present), int(self.now // step * step)
        return [
            {"time": start + step} | self._fields(guest, usage(start), nine)
            for start in range(end - step * count, end, step)
        ]

    def _fields(self, guest, used, nine):
        if used is None:
            return {}
        sizes = {"maxcpu": guest.cores, "maxmem": guest.memory * GIB, "maxdisk": 8 * GIB, "disk": 0}
        if used == STOPPED:
            return sizes
        cores, memory, vm = used[0], float(used[1] * GIB), guest.type == "qemu"
        fields = {"cpu": cores / guest.cores, "mem": memory * (self.reported_share if vm else 1), "netin": 1.5}
        return sizes | fields | ({"memhost": memory} if nine and vm else {})
