"""What a token may do. Proxmox answers one that lacks a privilege with less, and not with an error."""

from collections.abc import Mapping
from typing import Any

from trimtab.drivers.platform import PlatformError

_NEEDED = (("Sys.Audit", "/"), ("Sys.Audit", "/nodes"), ("VM.Audit", "/vms"))


class Privileges:
    def __init__(self, reply: Any) -> None:
        """For each path, the privileges there, each with whether it is passed on to the paths below."""
        if not isinstance(reply, dict) or not all(isinstance(granted, dict) for granted in reply.values()):
            raise PlatformError("BadReply", "/access/permissions is not a mapping of paths")
        self._paths: Mapping[str, Mapping[str, object]] = reply

    def has(self, privilege: str, path: str) -> bool:
        if path in self._paths:
            return privilege in self._paths[path]
        return self.has_below(privilege, path.rpartition("/")[0] or "/")

    def has_below(self, privilege: str, path: str) -> bool:
        while path not in self._paths and path != "/":
            path = path.rpartition("/")[0] or "/"
        return bool(self._paths.get(path, {}).get(privilege))

    def hidden_guests(self) -> list[str]:
        """The paths of guests whose own entry replaces what they would inherit."""
        return sorted(path for path in self._paths if path.startswith("/vms/") and not self.has("VM.Audit", path))

    def require_audit(self) -> None:
        """Without these, hosts would seem to have free capacity that hidden guests use."""
        missing = [
            f"{privilege} on {path}"
            for privilege, path in _NEEDED
            if not (self.has if path == "/" else self.has_below)(privilege, path)
        ]
        if missing:
            raise PlatformError(
                "MissingPrivileges",
                f"the token lacks {', '.join(missing)}: give the role PVEAuditor on / both to it and to its user",
            )
