"""What a token may do. Proxmox answers one that lacks a privilege with less, and not with an error."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trimtab.api.base import Json
from trimtab.drivers.platform import PlatformError
from trimtab.wording import counted, listed

_NEEDED = (("Sys.Audit", "/"), ("Sys.Audit", "/nodes"), ("VM.Audit", "/vms"))
_WANTED = (
    ("Datastore.Audit", "/storage", "storage"),
    ("Pool.Audit", "/pool", "pools"),
    ("SDN.Audit", "/sdn", "bridges"),
)
# Proxmox always looks at these paths, and at each that has an ACL. It leaves out those where the token may do nothing.
_ALWAYS_LISTED = ("/access", "/nodes", "/storage", "/vms")


class Privileges:
    def __init__(self, reply: Any, acl: Sequence[Json] = ()) -> None:
        """For each path, the privileges there, each with whether it is passed on to the paths below."""
        if not isinstance(reply, dict) or not all(isinstance(granted, dict) for granted in reply.values()):
            raise PlatformError("BadReply", "/access/permissions is not a mapping of paths")
        closed = {*_ALWAYS_LISTED, *(str(entry["path"]) for entry in acl)} - reply.keys()
        self._paths: Mapping[str, Mapping[str, object]] = {path: {} for path in closed} | reply
        # On a pool, NoAccess overrides whatever its guests are given otherwise.
        denied = closed & {str(entry["path"]) for entry in acl if entry.get("roleid") == "NoAccess"}
        self._denied_pools = [path for path in denied if f"{path}/".startswith("/pool/")]

    def has(self, privilege: str, path: str) -> bool:
        if path in self._paths:
            return privilege in self._paths[path]
        return self.has_below(privilege, path.rpartition("/")[0] or "/")

    def has_below(self, privilege: str, path: str) -> bool:
        while path not in self._paths and path != "/":
            path = path.rpartition("/")[0] or "/"
        return bool(self._paths.get(path, {}).get(privilege))

    def hidden_guests(self) -> list[str]:
        """The paths of guests whose own entry replaces what they would inherit, and of pools under NoAccess."""
        guests = [path for path in self._paths if path.startswith("/vms/") and not self.has("VM.Audit", path)]
        return sorted(guests + self._denied_pools)

    def warnings(self, fixed_guests: int) -> Iterable[str]:
        """`fixed_guests` is the number of those that the token may not migrate."""
        if fixed_guests:
            yield (
                f"The token lacks VM.Migrate on /vms for {counted(fixed_guests, 'guest')}. They cannot be moved, and "
                "advice on VMs takes no account of local disks and devices."
            )
        if hidden := self.hidden_guests():
            yield (
                f"The token lacks VM.Audit on {listed(hidden)}, so those guests' CPU and memory are not counted. "
                "Give it PVEAuditor there, in place of any NoAccess."
            )
        for privilege, path, loss in _WANTED:
            if not self.has_below(privilege, path):
                yield f"The token lacks {privilege} on {path}, and so sees no {loss}."
        if not self.has("Sys.Audit", "/access"):
            yield "The token lacks Sys.Audit on /access, and so cannot tell whether NoAccess hides guests."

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
