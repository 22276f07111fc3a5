"""Required rules that a failover would break, since HA knows only its own."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from trimtab.api.base import Metadata, Resource, Status, value_at
from trimtab.api.driver import DriverMessage
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.rule import PlacementRule, RuleSpec
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.naming import object_name
from trimtab.drivers.ownership import driver_of
from trimtab.drivers.platform import Inventory, Stored
from trimtab.drivers.proxmox.ha import HighAvailability
from trimtab.drivers.proxmox.listing import Guest, Listing
from trimtab.model.membership import Membership, RuleIndex
from trimtab.model.rules import rule_title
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
    index, broken = RuleIndex(), []
    _fill(index.nodes, ComputeNode, inventory, stored)
    _fill(index.workloads, ComputeWorkload, inventory, stored)
    for rule in rules:
        index.set_rule(rule.name, rule)
        spec, chosen = rule.spec, index.nodes.members(rule.name)
        every = {
            host: index.nodes.labels(object_name(host)).get(spec.topology_key) if spec.topology_key else host
            for host in listing.hosts
            if spec.nodes is None or (object_name(host) in chosen) == (spec.type == "OnNodes")
        }
        domains = {host: domain for host, domain in every.items() if domain is not None}
        for value, sides in index.groups(rule.name).items():
            members, away = ({n: listing.guests[n] for n in side if n in listing.guests} for side in sides)
            check = _Check(ha, listing, rule.name, spec, value, members, away, domains)
            if guests := [guest for guest in check.guests if guest.managed and not check.holds_for(guest)]:
                broken.append((check, guests))
    for check, guests in broken[:_MOST_EXPLAINED]:
        yield DriverMessage(
            reason="RuleNotInHa",
            message=f"A failover of {listed(guest.workload for guest in guests)} would ignore the Required rule "
            f"{check.title}{check.advice(guests)}",
        )
    if rest := [check.title for check, _ in broken[_MOST_EXPLAINED:]]:
        yield DriverMessage(reason="RuleNotInHa", message=f"A failover would also ignore {listed(rest, 20)}.")


def _fill(objects: Membership, model: type[Resource], inventory: Inventory, stored: Stored) -> None:
    """With those of one kind, as they will be labelled and called once the inventory is stored."""
    known = {name: body["metadata"] for name, body in stored.get(model.kind, {}).items()}
    found = {each.name: each.manifest()["metadata"] for each in inventory.found if each.model is model}
    for name in known.keys() | found.keys():
        labels, annotations = (
            (value_at(known, (name, part)) or {}) | (value_at(found, (name, part)) or {})
            for part in ("labels", "annotations")
        )
        metadata = Metadata(name=name, labels=labels, annotations=annotations)
        objects.set_object(name, Resource(metadata=metadata, status=Status()))


@dataclass(frozen=True)
class _Check:
    """One rule against HA's."""

    ha: HighAvailability
    listing: Listing
    name: str
    spec: RuleSpec
    value: str | None  # of its groupBy
    members: Mapping[str, Guest]
    away: Mapping[str, Guest]
    domains: Mapping[str, str]  # of the hosts that the rule allows

    @property
    def title(self) -> str:
        return rule_title(self.name, self.spec, self.value)

    @property
    def guests(self) -> list[Guest]:
        return list({**self.members, **self.away}.values())

    def holds_for(self, guest: Guest) -> bool:
        """Whether it holds wherever HA puts this guest."""
        is_member = guest.workload in self.members
        if is_member and not self.ha.allowed_hosts(guest.sid, self.listing) <= self.domains.keys():
            return False
        related = dict(self.members) if guest.workload in self.away or not self.spec.away_from else {}
        related |= self.away if is_member else {}
        reach, others = self._reach(guest), (other for other in related.values() if other is not guest)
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
        return "-".join(filter(None, ["trimtab", self.name, self.value])).replace(".", "-")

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
        apart, guests = self.spec.type == "Apart", self.guests
        if self.spec.topology_key or self.spec.max_per_domain > 1 or (apart and len(guests) > len(self.domains)):
            return _NO_SUCH_RULE
        if self.spec.away_from and len(guests) > 2:  # HA's rule would also keep those of one side apart.
            return _NO_SUCH_RULE
        if not self.ha.has_rules:
            return "HA has such rules from Proxmox VE 9."
        outside = [guest for guest in guests if not guest.managed]
        joins = [
            ["set" if guest.hastate else "add", guest.sid, "--state", "started" if guest.running else "stopped"]
            for guest in outside
        ]
        sids = [guest.sid for guest in guests]
        rule = self._rule("resource-affinity", sids, "--affinity", "negative" if apart else "positive")
        note = f"HA's rules take only HA guests, so {listed(g.workload for g in outside)} must join. " * bool(outside)
        return note + _run(*joins, rule)

    def _rule(self, type_: str, sids: Collection[str], *options: str) -> list[str]:
        verb = "set" if any(rule["rule"] == self._ha_name for rule in self.ha.rules) else "add"
        return ["rules", verb, type_, self._ha_name, "--resources", ",".join(sorted(sids)), *options]


def _run(*commands: Sequence[str]) -> str:
    texts = [f"`ha-manager {shlex.join(words)}`" for words in commands]
    return f"Run {listed(texts, len(texts))}."
