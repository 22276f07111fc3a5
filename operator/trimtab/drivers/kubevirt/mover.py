"""One VirtualMachineInstanceMigration for each move."""

import json
from collections.abc import Sequence
from contextlib import suppress

from trimtab.api.base import GROUP, Json, is_name
from trimtab.api.names import generated_name
from trimtab.cluster.errors import ApiError
from trimtab.drivers.kubevirt.admission import check
from trimtab.drivers.kubevirt.api import CORE, KUBEVIRT, TOO_OLD, VMIMS, VMIS, Api, path, platform_error
from trimtab.drivers.kubevirt.objects import POOL_LABEL, VMI_ANNOTATION, Vmi, condition, finished, workload_name
from trimtab.drivers.kubevirt.pods import HOSTNAME
from trimtab.drivers.kubevirt.view import read_view
from trimtab.drivers.platform import Move, MoveState, NotNowError, PlatformError, RefusedError


class KubeVirtMover:
    def __init__(self, api: Api) -> None:
        self._api = api
        # Moves whose request is known to have existed. Without this, a deleted one only takes longer to end.
        self._seen: set[str] = set()

    def locate(self, move: Move) -> str | None:
        vmi = self._vmi(*self._identity(move))
        return vmi.node if vmi else None

    def prepare(self, move: Move, running: Sequence[Move]) -> str:
        self._seen &= {other.uid for other in running}
        namespace, name = self._identity(move)
        if (vmi := self._vmi(namespace, name)) is None or vmi.node is None:
            raise RefusedError(f"The VMI {namespace}/{name} is not running.")
        # Asked before the whole cluster is listed, since a move may wait for this for long.
        vmims = self._api.items(path(KUBEVIRT, VMIMS, namespace))
        if lock := vmi.lock([vmim for vmim in vmims if vmim["spec"].get("vmiName") == name and not finished(vmim)]):
            raise NotNowError(f"{move.workload.name} is locked by {lock}")
        view = read_view(self._api)
        check(view, move, running)
        hostname = view.nodes[move.target].labels[HOSTNAME]
        return json.dumps({"namespace": namespace, "name": name, "uid": vmi.uid, "hostname": hostname})

    def start(self, move: Move) -> None:
        marker = self._marker(move)
        body = {
            "apiVersion": "kubevirt.io/v1",
            "kind": "VirtualMachineInstanceMigration",
            # No owner: deleting the Migration would cancel the move.
            "metadata": {
                "name": _request_name(move),
                "labels": {POOL_LABEL: self._api.pool},
                "annotations": {f"{GROUP}/migration": move.name},
            },
            "spec": {"vmiName": marker["name"], "addedNodeSelector": {HOSTNAME: marker["hostname"]}},
        }
        where = path(KUBEVIRT, VMIMS, marker["namespace"])
        try:
            # Unless it is strict, a version without addedNodeSelector drops it, and sends the VM anywhere.
            self._api.cluster.request("POST", where, body, [("fieldValidation", "Strict")])
        except ApiError as error:
            if error.in_doubt:
                raise platform_error(error, where) from error
            if error.status == 401 or (error.status == 403 and "cannot create" in str(error)):
                raise NotNowError(str(platform_error(error, where)).rstrip(".")) from error
            # KubeVirt's webhook refuses a repeated request before the API server can say that it exists.
            if self._api.get(self._request_path(move)) is None:
                if "in-flight migration" in str(error):
                    raise NotNowError(f"KubeVirt is already migrating {move.workload.name}") from error
                too_old = 'unknown field "spec.addedNodeSelector"' in str(error)
                raise RefusedError(TOO_OLD if too_old else f"KubeVirt refuses the migration: {error}") from error
        self._seen.add(move.uid)

    def follow(self, move: Move) -> MoveState:
        marker = self._marker(move)
        vmim, vmi = self._api.get(self._request_path(move)), self._vmi(marker["namespace"], marker["name"])
        if vmim:
            self._seen.add(move.uid)
        task = f"{marker['namespace']}/{_request_name(move)}" if move.uid in self._seen else None
        if vmi is None or vmi.node is None or vmi.uid != marker["uid"]:
            if vmim and not finished(vmim):
                self.cancel(move)  # It goes by name, and must not catch the VM's next instance.
            node = (vmi and vmi.node) or move.source
            return MoveState(node, failure="The VM was stopped or restarted during the move.", task=task)
        if (vmim and not finished(vmim)) or (vmi.migrating and vmi.node == move.source):
            return MoveState(vmi.node, busy=True, task=task)
        if vmim is None:
            return MoveState(vmi.node, failure=task and f"KubeVirt's migration {task} was deleted.", task=task)
        failed = vmim["status"]["phase"] == "Failed"
        failure = f"KubeVirt's migration {task} failed: {self._why(vmim, vmi)}" if failed else None
        return MoveState(vmi.node, failure=failure, task=task)

    def cancel(self, move: Move) -> None:
        where = self._request_path(move)
        try:
            self._api.cluster.request("DELETE", where)
        except ApiError as error:
            if error.status != 404:
                raise platform_error(error, where) from error

    def _why(self, vmim: Json, vmi: Vmi) -> str:
        uid, state = vmim["metadata"]["uid"], vmi.status.get("migrationState") or {}
        # The VMI's state outlives its migration, and may be that of an earlier one.
        for each in (vmim["status"].get("migrationState") or {}, state if state.get("migrationUid") == uid else {}):
            if each.get("failureReason"):
                return each["failureReason"]
        if condition(vmim, "migrationRejectedByResourceQuota").get("status") == "True":
            return "the namespace's ResourceQuota does not allow a second launcher pod."
        with suppress(PlatformError):  # The RBAC permission to read Events is optional.
            where = path(CORE, "events", vmi.namespace)
            events = self._api.items(where, fieldSelector=f"involvedObject.uid={uid},type=Warning")
            if messages := dict.fromkeys(event["message"] for event in events if event.get("message")):
                return "; ".join(messages)
        return "it gives no reason."

    def _identity(self, move: Move) -> tuple[str, str]:
        """An edited annotation must not steer a move to another VMI."""
        namespace, _, name = move.workload.metadata.annotations.get(VMI_ANNOTATION, "").partition("/")
        if not self._is_of(move, namespace, name):
            raise RefusedError(
                f"ComputeWorkload {move.workload.name}: metadata.annotations.{VMI_ANNOTATION} does not name its VMI "
                "in a namespace that this driver serves."
            )
        return namespace, name

    def _marker(self, move: Move) -> dict[str, str]:
        with suppress(ValueError, TypeError, KeyError):
            given = json.loads(move.marker)
            marker = {key: str(given[key]) for key in ("namespace", "name", "uid", "hostname")}
            if self._is_of(move, marker["namespace"], marker["name"]):
                return marker
        raise PlatformError(
            "UnknownMove", "status.execution.marker names no VMI in a namespace that the driver serves."
        )

    def _is_of(self, move: Move, namespace: str, name: str) -> bool:
        valid = is_name(namespace) and is_name(name) and "." not in namespace
        return valid and self._api.serves(namespace) and workload_name(namespace, name) == move.workload.name

    def _vmi(self, namespace: str, name: str) -> Vmi | None:
        body = self._api.get(path(KUBEVIRT, VMIS, namespace, name))
        return Vmi(body) if body else None

    def _request_path(self, move: Move) -> str:
        return path(KUBEVIRT, VMIMS, self._marker(move)["namespace"], _request_name(move))


def _request_name(move: Move) -> str:
    """The same in any process, so that a move can be found again and never be requested twice."""
    return generated_name(f"trimtab-{move.name}", move.uid)
