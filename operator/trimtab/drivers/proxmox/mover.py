"""Moving guests."""

import re
from collections.abc import Iterable, Sequence

from trimtab.api.base import Json
from trimtab.drivers.naming import object_name
from trimtab.drivers.platform import Move, MoveState, NotNowError, RefusedError
from trimtab.drivers.proxmox.api import Api, ProxmoxError
from trimtab.drivers.proxmox.dependencies import HostDependencies, ha_refusal
from trimtab.drivers.proxmox.inspector import Inspector, is_temporary
from trimtab.drivers.proxmox.listing import Guest, Listing, guest_of
from trimtab.drivers.proxmox.marker import Marker
from trimtab.drivers.proxmox.mobility import move_limits
from trimtab.drivers.proxmox.privileges import Privileges
from trimtab.drivers.proxmox.reader import listing_with_quorum, replication_targets
from trimtab.drivers.proxmox.tasks import HA_REQUEST, Task, Tasks

_HA_STOPS_IT = ("request_stop", "stopped", "disabled")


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
            state = self._state(guest)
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
        self._prepared = {move.uid: (guest, self._parameters(guest, state != "stopped", reply, target))}
        live = guest.type == "qemu" and not reply.get("local_disks")
        return str(Marker(earlier[-1].upid if earlier else "", state, live))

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

    def _parameters(self, guest: Guest, running: bool, preconditions: Json, target: str) -> Json:
        """Flags are 1, since Proxmox refuses `True`."""
        flags = {
            "online" if guest.type == "qemu" else "restart": running,
            "with-local-disks": preconditions.get("local_disks"),
            # Without it, a firewalled VM can lose its connections.
            "with-conntrack-state": running and preconditions.get("has-dbus-vmstate") and self._takes_conntrack(target),
        }
        return {"target": target, "bwlimit": self._bandwidth_kib} | {
            flag: 1 for flag, wanted in flags.items() if wanted
        }

    def _takes_conntrack(self, host: str) -> bool:
        try:
            reply = self._api.get("nodes", host, "capabilities", "qemu", "migration")
        except ProxmoxError as error:
            if error.status == 501:  # It is older than the source.
                return False
            raise NotNowError(f"cannot tell whether {host} can keep the VM's connections ({error})") from None
        return isinstance(reply, dict) and bool(reply.get("has-dbus-vmstate"))

    def _state(self, guest: Guest) -> str:
        """As its host has it now: running, stopped, paused and so on. The listing can be ten seconds old."""
        reply = self._api.get("nodes", guest.node, guest.type, guest.vmid, "status", "current")
        state = reply.get("qmpstatus") or reply.get("status") if isinstance(reply, dict) else None
        if not (isinstance(state, str) and re.fullmatch(r"[a-z-]{1,40}", state)):
            raise ProxmoxError("BadReply", f"the status of {guest.workload} cannot be read", 200)
        return "running" if state == "suspended" else state  # A guest may fall asleep by itself.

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
        upid, risk = last.upid if last else None, _cancel_risk(move)
        if last and outcome is None and not task_error:
            return MoveState(None, busy=True, task=upid, cancel_risk=risk)
        guest = listing_with_quorum(self._api)[0].guests.get(move.workload.name)
        if guest is None:
            return MoveState(None, failure="Proxmox does not list it.", gone=True)
        node = object_name(guest.node)
        if task_error and node == move.source:
            raise task_error
        # A lock may outlast a task that was stopped. Where no task is known, it is the only sign of the move.
        over = last is not None and last.type != HA_REQUEST and outcome is not None
        if guest.moved_by_ha or (guest.in_transit and not over):
            return MoveState(node, busy=True, task=upid, cancel_risk=risk)
        before = Marker.of(move.marker).state
        if node == move.source:
            failure = self._tasks.failure(last, outcome) if last and outcome else None
            state = self._lost_state(guest, before) if failure and not guest.managed else None
            return MoveState(node, failure=failure and _with_advice(failure, guest, state), task=upid)
        # Its configuration moves first, and nothing takes that back if it then fails to start or to resume. The task's
        # outcome does not tell: `migration problems` can also follow a move that was completed.
        if not (state := self._lost_state(guest, before)):
            return MoveState(node, task=upid)
        ha_will_start_it = state == "stopped" and guest.managed and guest.hastate != "error"
        if ha_will_start_it or task_error:  # The task may still be starting it.
            return MoveState(node, task=upid, down=True)
        cause = self._tasks.failure(last, outcome) if last and outcome else None
        failure = _with_advice(f"{guest.workload} moved to {node}, but does not run. {cause or ''}", guest, state)
        return MoveState(node, failure=failure, task=upid, down=True)

    def _lost_state(self, guest: Guest, before: str) -> str | None:
        """Its state, if that is worse than before the move."""
        if before == "stopped" or guest.hastate in _HA_STOPS_IT:
            return None
        state = self._state(guest)
        worse = state == "stopped" or (before == "running" and state != "running")
        return state if worse else None

    def cancel(self, move: Move) -> None:
        task = self._last_task(move)
        if task and task.type != HA_REQUEST and self._tasks.outcome(task) is None:
            self._tasks.stop(task)

    def _last_task(self, move: Move) -> Task | None:
        """The task that moves the guest, or else the request to HA."""
        host, guest = _host_named(move.source, self._api.members()), guest_of(move.workload.name)
        tasks = self._tasks.since(Marker.of(move.marker).earlier_task, host, guest[1]) if host and guest else []
        return max(tasks, key=lambda task: (task.type != HA_REQUEST, task), default=None)


def _cancel_risk(move: Move) -> str | None:
    """Proxmox kills a task five seconds after asking it to stop, which can be too soon for it to clean up."""
    if Marker.of(move.marker).live:
        return None
    name = move.workload.name
    harm = f"{name} stopped" if name.startswith("ct-") else f"copies of the disks of {name} on {move.target}"
    return f"Stopping it can leave {harm}."


def _with_advice(failure: str, guest: Guest, state: str | None) -> str:
    tool, sentences = "qm" if guest.type == "qemu" else "pct", [failure.strip()]
    if guest.lock == "migrate":
        sentences.append(f"If it stays locked, run `{tool} unlock {guest.vmid}`.")
    if state and guest.hastate == "error":
        reset = f"`ha-manager set {guest.sid} --state disabled`, and then with `started`"
        sentences.append(f"It is {state}, and HA has given up. Fix the cause, and run {reset}.")
    elif state:
        command = f"{tool} {'start' if state == 'stopped' else 'resume'} {guest.vmid}"
        sentences.append(f"It is {state}. Fix the cause, and run `{command}` on {guest.node}.")
    return " ".join(sentences)


def _host_named(node: str, hosts: Iterable[str]) -> str | None:
    return next((name for name in hosts if object_name(name) == node), None)
