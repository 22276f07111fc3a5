"""Moving guests."""

from collections.abc import Iterable, Sequence

from trimtab.api.base import Json
from trimtab.drivers.naming import object_name
from trimtab.drivers.platform import Move, MoveState, NotNowError, RefusedError
from trimtab.drivers.proxmox.api import Api, ProxmoxError
from trimtab.drivers.proxmox.dependencies import HostDependencies, ha_refusal
from trimtab.drivers.proxmox.inspector import Inspector, is_temporary
from trimtab.drivers.proxmox.listing import Guest, Listing, guest_of
from trimtab.drivers.proxmox.mobility import move_limits
from trimtab.drivers.proxmox.privileges import Privileges
from trimtab.drivers.proxmox.reader import listing_with_quorum, replication_targets
from trimtab.drivers.proxmox.tasks import HA_REQUEST, Task, Tasks


class ProxmoxMover:
    def __init__(self, api: Api, inspector: Inspector, bandwidth_kib: int | None = None) -> None:
        self._api, self._inspector, self._tasks, self._bandwidth_kib = api, inspector, Tasks(api), bandwidth_kib
        self._prepared: dict[str, tuple[Guest, Json]] = {}  # the last request only, by its move

    def locate(self, move: Move) -> str | None:
        guest = listing_with_quorum(self._api)[0].guests.get(move.workload.name)
        return object_name(guest.node) if guest and not guest.in_transit else None

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        name, listing = move.workload.name, listing_with_quorum(self._api)[0]
        guest, target = listing.guests.get(name), _host_named(move.target, listing.hosts)
        if guest is None or not guest.described or object_name(guest.node) != move.source:
            raise NotNowError(f"Proxmox does not list {name} on {move.source}")
        if guest.locked_by:
            raise NotNowError(f"{name} is locked by {guest.locked_by}")
        if target is None or not listing.hosts[target].available:  # HA would drop the request silently.
            raise NotNowError(f"{move.target} is offline or in maintenance")
        if not Privileges(self._api.get("access", "permissions")).has("VM.Migrate", f"/vms/{guest.vmid}"):
            raise NotNowError(f"the token lacks VM.Migrate on /vms/{guest.vmid}")
        try:
            dependencies, reply = self._inspector.inspect(guest, listing)
        except ProxmoxError as error:
            raise (NotNowError(error) if is_temporary(error) else error) from None
        self._check_dependencies(move, guest, dependencies, target, listing)
        if refusal := ha_refusal(guest, reply, target):
            raise RefusedError(refusal)
        partners = {sid.replace(":", "-") for sid in reply.get("dependent-ha-resources") or ()}
        if leader := next((other for other in running if other.workload.name in partners), None):
            raise NotNowError(f"HA takes {name} along with {leader.workload.name}")
        earlier = self._tasks.since("", guest.node, guest.vmid)
        if earlier and self._tasks.outcome(earlier[-1]) is None:
            raise NotNowError(f"Proxmox is already moving {name}")
        self._prepared = {move.uid: (guest, self._parameters(guest, bool(reply.get("local_disks")), target))}
        return earlier[-1].upid if earlier else ""

    def _check_dependencies(
        self, move: Move, guest: Guest, dependencies: HostDependencies, target: str, listing: Listing
    ) -> None:
        """The guest may have been changed since the move was planned."""
        replicas = replication_targets(self._api).get(guest.vmid, ())
        limits = move_limits(guest, dependencies, replicas, listing, self._inspector.hosts.inspect(guest.node, target))
        # The spec is as stored, so it shows what the driver knew, whatever the policy's overrides make of it. Live,
        # which the driver never writes, and a Never that was planned all the same, are a person's override.
        unforeseen_copy = limits.mobility.endswith("DiskCopy") and move.workload.spec.mobility in (None, "Restart")
        elsewhere = limits.hosts is not None and target not in limits.hosts
        if limits.mobility == "Never" or elsewhere or unforeseen_copy:
            raise RefusedError(f"{guest.workload} cannot move to {target} as planned. {' '.join(limits.notes)}")

    def _parameters(self, guest: Guest, local_disks: bool, target: str) -> Json:
        """Flags are 1, since Proxmox refuses `True`."""
        flags = {"online" if guest.type == "qemu" else "restart": 1} if guest.running else {}
        flags |= {"with-local-disks": 1} if local_disks else {}
        return {"target": target, "bwlimit": self._bandwidth_kib} | flags

    def start(self, move: Move) -> None:
        guest, parameters = self._prepared.pop(move.uid)
        try:
            self._api.change("post", "nodes", guest.node, guest.type, guest.vmid, "migrate", **parameters)
        except ProxmoxError as error:
            if not error.sent or error.status in (401, 403) or is_temporary(error):
                raise NotNowError(error) from None
            if error.status in (400, 500, 501):
                raise RefusedError(f"Proxmox refuses: {error}") from None
            raise

    def follow(self, move: Move) -> MoveState:
        last, outcome, task_error = None, None, None
        try:
            if last := self._last_task(move):
                outcome = self._tasks.outcome(last)
        except ProxmoxError as error:  # The source may be lost, and the guest safely elsewhere.
            task_error = error
        upid = last.upid if last else None
        if last and outcome is None and not task_error:
            return MoveState(None, busy=True, task=upid)
        guest = listing_with_quorum(self._api)[0].guests.get(move.workload.name)
        if guest is None:
            return MoveState(None, failure="Proxmox does not list it.", gone=True)
        node = object_name(guest.node)
        if task_error and node == move.source:
            raise task_error
        # A lock may outlast a task that was stopped. Where no task is known, it is the only sign of the move.
        over = last is not None and last.type != HA_REQUEST and outcome is not None
        if guest.moved_by_ha or (guest.in_transit and not over):
            return MoveState(node, busy=True, task=upid)
        # `migration problems` can follow a move that was completed.
        failure = self._tasks.failure(last, outcome) if last and outcome and node == move.source else None
        if failure and guest.lock == "migrate":
            failure += f" If it stays locked, run `{'qm' if guest.type == 'qemu' else 'pct'} unlock {guest.vmid}`."
        return MoveState(node, failure=failure, task=upid)

    def cancel(self, move: Move) -> None:
        task = self._last_task(move)
        if task and task.type != HA_REQUEST and self._tasks.outcome(task) is None:
            self._tasks.stop(task)

    def _last_task(self, move: Move) -> Task | None:
        """The task that moves the guest, or else the request to HA."""
        host, guest = _host_named(move.source, self._api.members()), guest_of(move.workload.name)
        tasks = self._tasks.since(move.marker, host, guest[1]) if host and guest else []
        return max(tasks, key=lambda task: (task.type != HA_REQUEST, task), default=None)


def _host_named(node: str, hosts: Iterable[str]) -> str | None:
    return next((name for name in hosts if object_name(name) == node), None)
