"""Required rules that a failover would break, since HA knows only its own."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from trimtab.api.base import Resource, value_at
from trimtab.api.driver import DriverMessage
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.rule import PlacementRule, RuleSpec
from trimtab.api.selectors import Selection
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.naming import object_name
from trimtab.drivers.ownership import driver_of
from trimtab.drivers.platform import Inventory, Stored
from trimtab.drivers.proxmox.ha import HighAvailability
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.model.membership import Membership
from trimtab.wording import listed

_MOST_EXPLAINED = 10  # A Driver's status shows twenty warnings.
_NO_SUCH_RULE = "HA has no rule of this kind. Limit the guests' hosts in HA, or let Trimtab repair it afterwards."


def warnings(ha: HighAvailability, listing: Listing, inventory: Inventory, stored: Stored) -> Iterator[DriverMessage]:
    """About the rules that people wrote, and those that the inventory has from tags."""
    own = {found.name for found in ha.placement_rules(listing, listing.guests)}
    bodies = {name: body for name, body in stored.get(PlacementRule.kind, {}).items() if driver_of(body) is None}
    bodies |= {found.name: found.manifest() for found in inventory.found if found.model is PlacementRule}
    rules = [parse(PlacementRule, body) for name, body in sorted(bodies.items()) if name not in own]
    rules = [rule for rule in rules if rule.spec.enforcement == "Required" and not rule.problems()]
    if not rules or not any(guest.managed for guest in listing.guests.values()):
        return
    nodes, workloads = (_Objects(model, inventory, stored) for model in (ComputeNode, ComputeWorkload))
    broken = []
    for rule in rules:
        spec, chosen = rule.spec, nodes.select(rule.spec.nodes or Selection())
        members = [listing.guests[name] for name in sorted(workloads.select(spec.workloads) & listing.guests.keys())]
        domains = {
            host: nodes.labels[object_name(host)].get(spec.topology_key) if spec.topology_key else host
            for host in listing.hosts
            if spec.nodes is None or (object_name(host) in chosen) == (spec.type == "OnNodes")
        }
        check = _Check(ha, listing, rule.name, spec, members, {h: d for h, d in domains.items() if d is not None})
        if guests := [guest for guest in members if guest.managed and not check.holds_for(guest)]:
            broken.append((check, guests))
    for check, guests in broken[:_MOST_EXPLAINED]:
        yield DriverMessage(
            reason="RuleNotInHa",
            message=f"A failover of {listed(guest.workload for guest in guests)} would ignore the Required rule "
            f"{check.name}{check.advice(guests)}",
        )
    if rest := [check.name for check, _ in broken[_MOST_EXPLAINED:]]:
        yield DriverMessage(reason="RuleNotInHa", message=f"A failover would also ignore {listed(rest, 20)}.")


class _Objects:
    """Those of one kind, with the labels that they will have once the inventory is stored."""

    def __init__(self, model: type[Resource], inventory: Inventory, stored: Stored) -> None:
        bodies = stored.get(model.kind, {})
        self.labels = {name: dict(value_at(body, ("metadata", "labels")) or {}) for name, body in bodies.items()}
        for found in inventory.found:
            if found.model is model:
                self.labels.setdefault(found.name, {}).update(found.labels)
        self._membership = Membership()
        for name, labels in self.labels.items():
            self._membership.set_labels(name, labels)

    def select(self, selection: Selection) -> set[str]:
        self._membership.set_selection("", selection)
        return set(self._membership.members(""))


@dataclass(frozen=True)
class _Check:
    """One rule against HA's."""

    ha: HighAvailability
    listing: Listing
    name: str
    spec: RuleSpec
    members: Sequence[Guest]
    domains: Mapping[str, str]  # of the hosts that the rule allows

    def holds_for(self, guest: Guest) -> bool:
        """Whether it holds wherever HA puts this guest."""
        if not self.ha.allowed_hosts(guest.sid, self.listing) <= self.domains.keys():
            return False
        reach, others = self._reach(guest), (other for other in self.members if other is not guest)
        if self.spec.type == "Together":
            partners = self.ha.together_with(guest.sid)
            return all(len(reach) == 1 or (other.managed and other.sid in partners) for other in others)
        if self.spec.type == "Apart":
            apart = set() if self.spec.topology_key else self.ha.apart_from(guest.sid)
            near = (other for other in others if not (other.managed and other.sid in apart))
            meetings = (other for other in near if reach & self._reach(other))
            return len(list(islice(meetings, self.spec.max_per_domain))) < self.spec.max_per_domain
        return True

    def _reach(self, guest: Guest) -> set[str]:
        hosts = self.ha.allowed_hosts(guest.sid, self.listing) if guest.managed else self.domains
        return {self.domains[host] for host in hosts if host in self.domains}

    def advice(self, guests: Sequence[Guest]) -> str:
        """The rest of the sentence, and what to do."""
        if self.ha.has_rules is None:
            return ", unless HA has the same rule. A saved listing does not show that: import with --address."
        remedy = self._relate() if self.spec.nodes is None else self._confine(guests)
        return f", since HA has none with that effect. {remedy}"

    @property
    def _ha_name(self) -> str:
        return f"trimtab-{self.name.replace('.', '-')}"

    def _confine(self, guests: Sequence[Guest]) -> str:
        if not self.domains:
            return "The rule allows none of the hosts: correct its nodes."
        hosts, name = ",".join(sorted(self.domains)), self._ha_name
        others = {each.name: each.kind for g in guests if (each := self.ha.affinity_of(g.sid)) and each.name != name}
        if others:  # A guest can be in only one, and that may have further members.
            named = listed(f"{kind} {other}" for other, kind in sorted(others.items()))
            strict = "strict" if self.ha.has_rules else "restricted"
            return f"Change the HA {named} to be {strict}, and to allow no host but {hosts}."
        earlier = next((each for each in self.ha.node_affinities if each.name == name), None)
        if self.ha.has_rules:
            sids = {guest.sid for guest in guests}.union(earlier.members if earlier else ())
            return _run(self._rule("node-affinity", sids, "--nodes", hosts, "--strict", "1"))
        group = ["groupset" if earlier else "groupadd", name, "--nodes", hosts, "--restricted", "1"]
        return _run(group, *(["set", guest.sid, "--group", name] for guest in guests))

    def _relate(self) -> str:
        apart = self.spec.type == "Apart"
        if self.spec.topology_key or self.spec.max_per_domain > 1 or (apart and len(self.members) > len(self.domains)):
            return _NO_SUCH_RULE
        if not self.ha.has_rules:
            return "HA has such rules from Proxmox VE 9."
        outside = [guest for guest in self.members if not guest.managed]
        joins = [
            ["set" if guest.hastate else "add", guest.sid, "--state", "started" if guest.running else "stopped"]
            for guest in outside
        ]
        sids = [guest.sid for guest in self.members]
        rule = self._rule("resource-affinity", sids, "--affinity", "negative" if apart else "positive")
        note = f"HA's rules take only HA guests, so {listed(g.workload for g in outside)} must join. " * bool(outside)
        return note + _run(*joins, rule)

    def _rule(self, type_: str, sids: Collection[str], *options: str) -> list[str]:
        verb = "set" if any(rule["rule"] == self._ha_name for rule in self.ha.rules) else "add"
        return ["rules", verb, type_, self._ha_name, "--resources", ",".join(sorted(sids)), *options]


def _run(*commands: Sequence[str]) -> str:
    texts = [f"`ha-manager {shlex.join(words)}`" for words in commands]
    return f"Run {listed(texts, len(texts))}."
