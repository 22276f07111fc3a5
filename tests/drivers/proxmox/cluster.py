"""How a Proxmox cluster behaves, as far as a driver can see. Nothing happens until a test makes it happen."""

from dataclasses import dataclass, field
from itertools import count

from tests.drivers.proxmox.ha_manager import HaManager
from tests.drivers.proxmox.host_api import NEW_CPU, HostApi
from tests.drivers.proxmox.rrd import Records
from tests.support.builders import NOW

GIB = 1 << 30
USER = "trimtab@pve!driver"
AUDIT = {"Sys.Audit", "VM.Audit", "Datastore.Audit", "Pool.Audit", "SDN.Audit"}


class ProxmoxRefusalError(Exception):
    def __init__(self, status, reason, errors=None):
        self.status, self.reason, self.errors = status, reason, errors


@dataclass
class Host:
    cores: int = 16
    memory: int = 64
    status: str = "online"
    maintenance: bool = False
    expired: bool = False  # offline for over five minutes
    cache: float = 0  # GiB
    merged: float = 0  # the share of the guests' memory that KSM saves
    measuring: bool = True
    uptime: int = 1000
    model: str = "Xeon"
    flags: str = NEW_CPU
    bridges: tuple = ("vmbr0",)
    pending_bridges: tuple = ()
    vnets: tuple = ()
    storages: dict = field(default_factory=dict)  # further fields of its storage rows, by storage
    row: dict = field(default_factory=dict)  # further fields of its row


@dataclass
class Guest:
    node: str
    memory: float = 8
    used: float | None = None
    cores: int = 2
    cores_used: float = 0.1
    type: str = "qemu"
    status: str = "running"
    lock: str | None = None
    hastate: str | None = None
    disks: list = field(default_factory=lambda: ["shared:disk-0"])
    disk_size: int = 8  # GiB each
    snapshots: tuple = ()
    cdrom: str | None = None
    devices: list = field(default_factory=list)
    mapped: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    pending: dict = field(default_factory=dict)  # changes that wait for its next start
    row: dict = field(default_factory=dict)  # further fields of its row
    ha: dict = field(default_factory=dict)  # further fields of its HA resource
    maintenance_node: str | None = None

    @property
    def bytes_used(self):
        return int((self.memory if self.used is None else self.used) * GIB) * (self.status != "stopped")


@dataclass
class Task:
    upid: str
    node: str
    type: str
    vmid: int
    user: str
    target: str
    doomed: str | None = None
    outcome: str | None = None
    log: list = field(default_factory=list)
    stop_asked: bool = False


class Cluster(HostApi, HaManager):
    def __init__(self, version, hosts, guests):
        self.version, self.hosts, self.guests = version, hosts, guests
        self.storages = {"shared": ("nfs", 1, None), "local": ("dir", 0, None)}  # plugin, shared, only on
        self.privileges = AUDIT | {"VM.Migrate", "Sys.Modify"}
        self.rules, self.groups, self.options, self.replicas = [], [], {}, {}
        self.no_access = set()  # paths on which the token has the role NoAccess
        self.minority = set()  # hosts without quorum
        self.unlisted = set()  # ids of rows that the listing leaves out
        self.tasks, self.ha_queue, self.posts = [], [], []
        self.records = Records(NOW)
        self.dbus_vmstate = {}  # by host: False if it lacks the helper, None if it is too old to say
        self._numbers = count(1)

    @property
    def nine(self):
        return self.version.startswith("9")

    # What tests make happen.

    def moving(self, vmid):
        return next((t for t in self.tasks if t.vmid == vmid and t.outcome is None), None)

    def ha_round(self):
        """HA starts what was queued, with its own options, and drops requests for hosts that are not available."""
        queue, self.ha_queue = self.ha_queue, []
        for vmid, target in queue:
            if self.hosts[target].status == "online" and not self.hosts[target].maintenance:
                for each in (vmid, *self._partners(vmid, "positive")):
                    self.guests[each].hastate = "migrate"
                    self._begin(each, target, "root@pam")
        for vmid, guest in self.guests.items():
            if guest.hastate == "migrate" and not self.moving(vmid):
                guest.hastate = "started"

    def finish(self, vmid, outcome="OK", moved=None, error=None, keep_lock=False, status=None):
        task, guest = self.moving(vmid), self.guests[vmid]
        if task.doomed:
            outcome, moved, error = "migration aborted", False, task.doomed
        if outcome.startswith(("OK", "WARNINGS")) if moved is None else moved:
            self.replicas[vmid] = [guest.node if n == task.target else n for n in self.replicas.get(vmid, ())]
            guest.node = task.target
        guest.lock, guest.status = guest.lock if keep_lock else None, status or guest.status
        task.log = ["progress"] * 80 + [f"2026-03-02 12:00:00 ERROR: {error}"] * bool(error) + [f"TASK {outcome}"]
        task.outcome = outcome

    # The API. `asked` is the host that was spoken to.

    def get_version(self, asked):
        return {"version": f"{self.version}.1", "release": self.version, "repoid": "0123abcd"}

    def get_access_permissions(self, asked):
        granted = dict.fromkeys(self.privileges, 1)
        paths = ("/", "/access", "/nodes", "/pool", "/sdn", "/storage", "/vms")
        return {path: granted for path in paths if granted and path not in self.no_access}

    def get_cluster_status(self, asked):
        nodes = [
            {"id": f"node/{name}", "name": name, "type": "node", "online": int(self._status(asked, name) == "online")}
            for name in self.hosts
        ]
        cluster = {"id": "cluster", "name": "lab", "type": "cluster", "quorate": int(asked not in self.minority)}
        return [cluster, *nodes] if len(nodes) > 1 else nodes

    def get_cluster_resources(self, asked):
        rows = [self._host_row(asked, name, host) | host.row for name, host in self.hosts.items()]
        if "VM.Audit" in self.privileges:
            rows += [self._guest_row(vmid, guest) for vmid, guest in self.guests.items() if not self.is_hidden(vmid)]
        for name, (plugin, shared, only) in self.storages.items() if "Datastore.Audit" in self.privileges else ():
            storage = {
                "type": "storage",
                "storage": name,
                "plugintype": plugin,
                "shared": shared,
                "status": "available",
                "disk": 100 * GIB,
                "maxdisk": 4000 * GIB,
            }
            rows += [
                storage | {"id": f"storage/{node}/{name}", "node": node} | host.storages.get(name, {})
                for node, host in self.hosts.items()
                if node in (only or self.hosts)
            ]
        rows += [{"id": "network/a/zone/local", "type": "network", "node": "a"}] * self.nine
        return [row for row in rows if row["id"] not in self.unlisted]

    def get_cluster_options(self, asked):
        return self.options

    def get_cluster_replication(self, asked):
        return [
            {"id": f"{vmid}-{number}", "guest": vmid, "target": target, "type": "local"}
            for vmid, targets in self.replicas.items()
            for number, target in enumerate(targets)
        ]

    def get_cluster_ha_resources(self, asked):
        return [{"sid": self._sid(vmid)} | guest.ha for vmid, guest in self.guests.items() if guest.hastate]

    def get_cluster_ha_rules(self, asked):
        return self.rules

    def get_cluster_ha_groups(self, asked):
        if self.nine:
            raise ProxmoxRefusalError(500, "cannot index groups: ha groups have been migrated to rules")
        return self.groups

    def get_nodes_qemu_config(self, asked, node, vmid, current="0"):
        guest = self._guest(node, vmid, unlocked=False)
        drives = {f"scsi{number}": f"{volume},size={guest.disk_size}G" for number, volume in enumerate(guest.disks)}
        drives["ide2"] = f"{guest.cdrom or 'none'},media=cdrom"
        return {"digest": "0"} | drives | guest.config | ({} if current == "1" else guest.pending)

    def get_nodes_lxc_config(self, asked, node, vmid):
        guest = self._guest(node, vmid, unlocked=False)
        config = {"digest": "0", "rootfs": f"{guest.disks[0]},size={guest.disk_size}G"} | guest.config | guest.pending
        return config | ({"parent": guest.snapshots[-1]} if guest.snapshots else {})

    def get_nodes_lxc_status_current(self, asked, node, vmid):
        status = self._guest(node, vmid, unlocked=False).status
        return {"vmid": vmid, "status": "stopped" if status == "stopped" else "running"}

    def get_nodes_qemu_status_current(self, asked, node, vmid):
        return self.get_nodes_lxc_status_current(asked, node, vmid) | {"qmpstatus": self.guests[vmid].status}

    def get_nodes_capabilities_qemu_migration(self, asked, node):
        if (capable := self.dbus_vmstate.get(node, True)) is None:
            raise ProxmoxRefusalError(501, f"Method 'GET /nodes/{node}/capabilities/qemu/migration' not implemented")
        return {"has-dbus-vmstate": capable}

    def get_nodes_qemu_migrate(self, asked, node, vmid):
        guest, rejections = self._guest(node, vmid), {}
        for host in self.hosts.keys() - {node}:
            missing, apart = self._missing_storage(guest, host), self._apart_from(vmid, host)
            rejections[host] = {"unavailable_storages": missing} if missing else {}
            rejections[host] |= {"blocking-ha-resources": apart} if apart else {}
        along = {"dependent-ha-resources": [self._sid(each) for each in self._partners(vmid, "positive")]}
        return (along | {"has-dbus-vmstate": self.dbus_vmstate.get(node, True)} if self.nine else {}) | {
            "running": int(guest.status != "stopped"),
            "allowed_nodes": [host for host, why in rejections.items() if not why],
            "not_allowed_nodes": rejections,
            "local_disks": self.local_volumes(guest),
            "local_resources": guest.devices,
            "mapped-resources": list(guest.mapped),
            "mapped-resource-info": guest.mapped,
        }

    def get_nodes_lxc_migrate(self, asked, node, vmid):
        self._guest(node, vmid)
        apart = {host: {"blocking-ha-resources": self._apart_from(vmid, host)} for host in self.hosts}
        along = [self._sid(each) for each in self._partners(vmid, "positive")]
        return {"running": 1, "not-allowed-nodes": apart, "dependent-ha-resources": along}

    def post_nodes_qemu_migrate(self, asked, node, vmid, target, **options):
        self.posts.append((vmid, target, options))
        if node in self.minority:
            raise ProxmoxRefusalError(500, "cluster not ready - no quorum?")
        if target == node:
            raise ProxmoxRefusalError(400, "Parameter verification failed.", {"target": "target is local node."})
        guest = self._guest(node, vmid, unlocked=self.guests[vmid].type == "qemu")
        running = guest.status != "stopped"
        if guest.type == "qemu":
            if running and not options.get("online"):
                raise ProxmoxRefusalError(500, "can't migrate running VM without --online")
            if missing := self._missing_storage(guest, target):
                raise ProxmoxRefusalError(500, f"storage '{missing[0]}' is not available on node '{target}'")
            if running and target not in (self.replicas.get(vmid) or [target]):
                raise ProxmoxRefusalError(500, f"cannot live-migrate a replicated VM to '{target}'")
        if guest.hastate not in (None, "ignored"):
            task = self._task("hamigrate", vmid, target, USER)
            task.outcome = "exit code 255" if self._apart_from(vmid, target) else "OK"
            self.ha_queue += [(vmid, target)] * (task.outcome == "OK")
            return task.upid
        locked, task = guest.lock, self._begin(vmid, target, USER)
        if guest.type == "lxc":
            task.doomed = "locked, or running" if locked or (running and not options.get("restart")) else None
        elif guest.devices or (running and self._local_disks(guest) and not options.get("with-local-disks")):
            task.doomed = "can't migrate local disks or devices"
        task.doomed = task.doomed or self.late_refusal(vmid, target)
        return task.upid

    post_nodes_lxc_migrate = post_nodes_qemu_migrate

    def get_nodes_qemu_rrddata(self, asked, node, vmid, timeframe, cf="AVERAGE"):
        if vmid not in self.guests:
            raise ProxmoxRefusalError(500, f"RRD error: opening '/var/lib/rrdcached/db/{vmid}': No such file")
        return self.records.rows(vmid, self.guests[vmid], timeframe, self.nine)

    get_nodes_lxc_rrddata = get_nodes_qemu_rrddata

    def get_nodes_tasks(self, asked, node, vmid=None, source="archive", limit=50):
        tasks = [t for t in self.tasks if t.node == node and vmid in (None, t.vmid) and (t.outcome or source == "all")]
        return [self._task_row(task) for task in reversed(tasks)][:limit]

    def get_nodes_tasks_status(self, asked, node, upid):
        task = self._find(node, upid)
        return self._task_row(task) | (
            {"status": "stopped", "exitstatus": task.outcome} if task.outcome else {"status": "running"}
        )

    def get_nodes_tasks_log(self, asked, node, upid, limit=50):
        return [{"n": number, "t": text} for number, text in enumerate(self._find(node, upid).log[:limit], 1)]

    def delete_nodes_tasks(self, asked, node, upid):
        task = self._find(node, upid)
        if task.user != USER and "Sys.Modify" not in self.privileges:
            raise ProxmoxRefusalError(403, f"Permission check failed (/nodes/{node}, Sys.Modify)")
        task.stop_asked = True

    def _status(self, asked, name):
        return "offline" if (asked in self.minority) != (name in self.minority) else self.hosts[name].status

    def _host_row(self, asked, name, host):
        row = {"id": f"node/{name}", "type": "node", "node": name, "status": self._status(asked, name)}
        row |= {"hastate": "maintenance"} if host.maintenance else {}
        if host.expired or "Sys.Audit" not in self.privileges:
            return row
        row |= {"maxcpu": host.cores, "maxmem": host.memory * GIB}
        if row["status"] != "online":
            return row
        host.uptime += 10 * host.measuring
        guests = [guest for guest in self.guests.values() if guest.node == name and guest.status != "stopped"]
        memory = sum(guest.bytes_used for guest in guests) * (1 - host.merged) + host.cache * GIB
        return row | {"cpu": sum(g.cores_used for g in guests) / host.cores, "mem": int(memory), "uptime": host.uptime}

    def _guest_row(self, vmid, guest):
        row = {"id": f"{guest.type}/{vmid}", "type": guest.type, "vmid": vmid, "node": guest.node}
        if self.hosts[guest.node].expired or guest.status == "unknown":
            return row | {"status": "unknown"}
        row |= {"status": guest.status, "name": f"guest{vmid}", "template": 0, "maxcpu": guest.cores}
        row |= {"maxmem": int(guest.memory * GIB), "mem": guest.bytes_used}
        row["cpu"] = guest.cores_used / guest.cores * (guest.status != "stopped")
        in_cgroup = GIB // 16 if "hugepages" in guest.config else guest.bytes_used
        row |= {"memhost": in_cgroup * (guest.type == "qemu")} if self.nine else {}
        return row | {key: getattr(guest, key) for key in ("lock", "hastate") if getattr(guest, key)} | guest.row

    def _guest(self, node, vmid, unlocked=True):
        guest = self.guests.get(vmid)
        if guest is None or guest.node != node:
            raise ProxmoxRefusalError(500, f"Configuration file 'nodes/{node}/{vmid}.conf' does not exist")
        if unlocked and guest.lock:
            raise ProxmoxRefusalError(500, f"VM is locked ({guest.lock})")
        return guest

    def _sid(self, vmid):
        return f"{'vm' if self.guests[vmid].type == 'qemu' else 'ct'}:{vmid}"

    def _partners(self, vmid, affinity):
        rules = (rule for rule in self.rules if (rule["type"], rule.get("affinity")) == ("resource-affinity", affinity))
        groups = (rule["resources"].split(",") for rule in rules)
        return [int(sid[3:]) for sids in groups if self._sid(vmid) in sids for sid in sids if sid != self._sid(vmid)]

    def _apart_from(self, vmid, host):
        others = (each for each in self._partners(vmid, "negative") if self.guests[each].node == host)
        apart = [{"sid": self._sid(each), "cause": "resource-affinity"} for each in others]
        return apart + [{"sid": self._sid(vmid), "cause": "node-affinity"}] * self.is_barred(vmid, host)

    def _local_disks(self, guest):
        return [volume for volume in guest.disks if volume[0] == "/" or not self.storages[volume.partition(":")[0]][1]]

    def _missing_storage(self, guest, host):
        names = {volume.partition(":")[0] for volume in guest.disks if volume[0] != "/"}
        return sorted(name for name in names if host not in (self.storages[name][2] or self.hosts))

    def _begin(self, vmid, target, user):
        self.guests[vmid].lock = "migrate"
        return self._task("qmigrate" if self.guests[vmid].type == "qemu" else "vzmigrate", vmid, target, user)

    def _task(self, type_, vmid, target, user):
        node, number = self.guests[vmid].node, next(self._numbers)
        # All begin in the same second, and process ids wrap around.
        upid = f"UPID:{node}:{9999 - number:08X}:{0xFFFFFFFE + number:08X}:69A57BC0:{type_}:{vmid}:{user}:"
        self.tasks.append(Task(upid, node, type_, vmid, user, target))
        return self.tasks[-1]

    def _find(self, node, upid):
        for task in self.tasks:
            if (task.node, task.upid) == (node, upid):
                return task
        raise ProxmoxRefusalError(400, "Parameter verification failed.", {"upid": "no such task"})

    def _task_row(self, task):
        return {"upid": task.upid, "node": task.node, "type": task.type, "id": str(task.vmid), "user": task.user}
