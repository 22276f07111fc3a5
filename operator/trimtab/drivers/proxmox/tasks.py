"""Proxmox's tasks that move a guest."""

import re
from dataclasses import dataclass

from trimtab.drivers.proxmox.api import Api, ProxmoxError

# It only queues a request with HA, and ends before anything moves.
HA_REQUEST = "hamigrate"

_UPID = re.compile(r"UPID:([^:]+):([0-9A-F]+):([0-9A-F]+):([0-9A-F]+):(qmigrate|vzmigrate|hamigrate):.*", re.IGNORECASE)
_MOST_TASKS, _MOST_LINES = 500, 5000


@dataclass(frozen=True, order=True)
class Task:
    """Tasks of one host are ordered by when they began."""

    began: tuple[int, int, int]
    upid: str
    host: str
    type: str

    @classmethod
    def of(cls, upid: object) -> "Task | None":
        if not (match := _UPID.fullmatch(str(upid))):
            return None
        return cls((int(match[4], 16), int(match[3], 16), int(match[2], 16)), match[0], match[1], match[5])


class Tasks:
    def __init__(self, api: Api) -> None:
        self._api = api

    def since(self, upid: str, host: str, vmid: int) -> list[Task]:
        """Those that began after the task `upid`, oldest first. Proxmox leaves running ones out unless asked."""
        rows, after = self._api.get("nodes", host, "tasks", source="all", vmid=vmid, limit=_MOST_TASKS), Task.of(upid)
        if not isinstance(rows, list):
            raise ProxmoxError("BadReply", f"the tasks of {host} are not a list")
        tasks = {Task.of(row.get("upid")) for row in rows if isinstance(row, dict)}
        return sorted(task for task in tasks if task and (after is None or task > after))

    def outcome(self, task: Task) -> str | None:
        """None while it runs."""
        reply = self._api.get("nodes", task.host, "tasks", task.upid, "status")
        stopped = isinstance(reply, dict) and reply.get("status") == "stopped"
        return str(reply.get("exitstatus") or "unknown error") if stopped else None

    def failure(self, task: Task, outcome: str) -> str | None:
        if outcome == "OK" or outcome.startswith("WARNINGS"):
            return None
        try:
            lines = self._api.get("nodes", task.host, "tasks", task.upid, "log", limit=_MOST_LINES)
        except ProxmoxError:
            lines = []
        texts = (str(line.get("t")) for line in lines or () if isinstance(line, dict))
        errors = [text.partition("ERROR: ")[2] for text in texts if "ERROR: " in text and not text.startswith("TASK")]
        return f"Proxmox: {'; '.join([outcome, *errors[:3]])} ({task.upid})"

    def stop(self, task: Task) -> None:
        try:
            self._api.change("delete", "nodes", task.host, "tasks", task.upid)
        except ProxmoxError as error:
            if error.status != 403:
                raise
            message = f"to stop a move that HA makes, the token needs Sys.Modify on /nodes/{task.host}"
            raise ProxmoxError(error.reason, message, error.status) from None
