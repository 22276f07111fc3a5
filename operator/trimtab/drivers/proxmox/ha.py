"""What Proxmox's HA wants: its rules and groups, its failback, and its own rebalancer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from trimtab.api.base import Json
from trimtab.api.rule import PlacementRule
from trimtab.drivers.naming import distinct_name, object_name
from trimtab.drivers.platform import Found
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.wording import listed


@dataclass(frozen=True)
class _NodeAffinity:
    """A rule of version 9, or a group of version 8."""

    name: str
    priorities: Mapping[str, int]
    strict: bool
    failback: Mapping[str, bool]  # by member
    group: str | None = None


@dataclass(frozen=True)
class HighAvailability:
    """Each field is a reply of the API."""

    resources: Sequence[Json] = ()
    rules: Sequence[Json] = ()
    groups: Sequence[Json] = ()
    options: Json = field(default_factory=dict)

    @cached_property
    def _crs(self) -> Mapping[str, object]:
        crs = self.options.get("crs") or {}
        return crs if isinstance(crs, dict) else dict(part.partition("=")[::2] for part in _split(crs))

    @property
    def rebalances(self) -> bool:
        return _flag(self._crs.get("ha-auto-rebalance")) and self._crs.get("ha") in ("static", "dynamic")

    @property
    def places_on_start(self) -> bool:
        return _flag(self._crs.get("ha-rebalance-on-start"))

    def rebalancer_note(self, guest: Guest) -> str | None:
        """For a guest that Proxmox's own rebalancer moves."""
        if not (
            self.rebalances and guest.managed and _flag(self._settings.get(guest.sid, {}).get("auto-rebalance", 1))
        ):
            return None
        return (
            f"Proxmox's own rebalancer moves it. {_maintenance(guest)} To hand it over, run "
            f"`ha-manager set {guest.sid} --auto-rebalance 0`."
        )

    def failback_limit(self, guest: Guest, listing: Listing) -> tuple[set[str], str] | None:
        """The hosts on which HA would leave a guest, and what to do if that is in the way."""
        affinity = self._affinity_of.get(guest.sid) if guest.managed else None
        if affinity is None or not affinity.failback[guest.sid]:
            return None
        hosts = {name: rank for name, rank in affinity.priorities.items() if name in listing.hosts}
        top = max((rank for name, rank in hosts.items() if listing.hosts[name].available), default=None)
        if top is None:
            return None
        best = {name for name, rank in hosts.items() if rank >= top}
        off = f"groupset {affinity.group} --nofailback 1" if affinity.group else f"set {guest.sid} --failback 0"
        return best, (
            f"HA's failback would return it to {listed(sorted(best))}. {_maintenance(guest)} "
            f"To turn failback off, run `ha-manager {off}`."
        )

    def placement_rules(self, listing: Listing, workloads: Collection[str]) -> Iterator[Found]:
        """Over the `workloads` that exist as objects."""
        guests = {g.sid: name for name, g in listing.guests.items() if name in workloads and g.hastate != "ignored"}

        def rule(name: str, members: Collection[str], fewest: int, **spec: object) -> Iterator[Found]:
            if len(names := sorted(guests[sid] for sid in members if sid in guests)) >= fewest:
                yield Found(PlacementRule, distinct_name(name), {"workloads": {"names": names}, **spec})

        for each in self._node_affinities:
            nodes = {"names": sorted(object_name(name) for name in each.priorities if name in listing.hosts)}
            enforcement = "Required" if each.strict else "Preferred"
            yield from rule(each.name, each.failback, 1, type="OnNodes", nodes=nodes, enforcement=enforcement)
        for entry in self._rules_of("resource-affinity"):
            type_ = "Together" if entry.get("affinity") == "positive" else "Apart"
            members = _split(entry.get("resources"))
            yield from rule(f"ha-rule-{entry['rule']}", members, 2, type=type_, enforcement="Required")

    @cached_property
    def _settings(self) -> Mapping[str, Json]:
        return {entry["sid"]: entry for entry in self.resources}

    @cached_property
    def _node_affinities(self) -> list[_NodeAffinity]:
        found = []
        for rule in self._rules_of("node-affinity"):
            members = _split(rule.get("resources"))
            failback = {sid: _flag(self._settings.get(sid, {}).get("failback", 1)) for sid in members}
            found.append(_NodeAffinity(f"ha-rule-{rule['rule']}", _ranks(rule), _flag(rule.get("strict")), failback))
        for group in self.groups:
            name = group["group"]
            members = [sid for sid, entry in self._settings.items() if entry.get("group") == name]
            failback = dict.fromkeys(members, not _flag(group.get("nofailback")))
            found.append(
                _NodeAffinity(f"ha-group-{name}", _ranks(group), _flag(group.get("restricted")), failback, name)
            )
        return found

    @cached_property
    def _affinity_of(self) -> Mapping[str, _NodeAffinity]:
        return {sid: affinity for affinity in self._node_affinities for sid in affinity.failback}

    def _rules_of(self, type_: str) -> list[Json]:
        return [rule for rule in self.rules if rule.get("type") == type_ and not _flag(rule.get("disable"))]


def _maintenance(guest: Guest) -> str:
    return f"To empty its node, run `ha-manager crm-command node-maintenance enable {guest.node}`."


def _flag(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _split(text: object) -> list[str]:
    return str(text or "").replace(",", " ").split()


def _ranks(entry: Json) -> dict[str, int]:
    """From `a:2,b`."""
    pairs = (part.partition(":") for part in _split(entry.get("nodes")))
    return {name: int(rank) if rank.isdecimal() else 0 for name, _, rank in pairs}
