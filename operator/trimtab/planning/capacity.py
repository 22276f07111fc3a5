"""How many more copies of a workload fit on each node, and what runs out first."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trimtab.api.workload_set import MAX_REPLICAS
from trimtab.model.arrays import Floats, count_by_node
from trimtab.model.rules import Rule
from trimtab.planning.fit import LIMITS, SUMMED, Fit
from trimtab.planning.refusals import REFUSALS, Refusal

_RESOURCES = {Refusal.MEMORY: "memory", Refusal.MEMORY_IN_USE: "memory", Refusal.CPU: "cpu", Refusal.CORES: "cpu"}


@dataclass(frozen=True)
class Capacity:
    copies: Floats  # (nodes,) infinite where nothing bounds them
    limited_by: list[str | None]  # a resource, a rule, or the reason why the node takes none

    def of(self, node: int) -> int | None:
        return None if np.isinf(self.copies[node]) else int(self.copies[node])

    @property
    def total(self) -> int | None:
        return None if np.isinf(self.copies).any() else int(self.copies.sum())

    @property
    def mostly_limited_by(self) -> str | None:
        """Nodes that could take some speak first: that others are cordoned says little."""
        causes = zip(self.limited_by, self.copies > 0, strict=True)
        tally = Counter((bool(has_room), cause) for cause, has_room in causes if cause)
        best = max(sorted(tally), key=lambda key: (key[0], tally[key]), default=None)
        return best[1] if best and self.total is not None else None


def capacity_for(fit: Fit, workload: int, at_most: Floats | None = None, each: int = 0) -> Capacity:
    """For copies of a pending workload, placed by one request. The nodes' numbers can all be had together.

    `at_most` is a set's own limit for each node, and `each` how many it wants on a node if it wants any there.
    """
    trial, verdicts, needs = fit.trial, fit.verdicts([workload]), fit.needs([workload])[0, SUMMED]
    by_limit = np.floor(fit.room()[:, SUMMED] / np.where(needs > 0, needs, 1))
    by_limit[:, needs <= 0] = np.inf
    copies = np.where(verdicts == 0, by_limit.min(axis=1), 0)
    first = np.where(verdicts == 0, LIMITS[SUMMED][by_limit.argmin(axis=1)], verdicts).tolist()
    causes: list[str | None] = [_RESOURCES.get(REFUSALS[code], REFUSALS[code].reason) for code in first]

    if (demand := trial.workloads.records[workload].demand) is not None:
        for node in np.flatnonzero((verdicts == 0) | (verdicts >= Refusal.PINNED_CPUS)).tolist():
            most = int(min(copies[node], MAX_REPLICAS)) + 1
            room = trial.grants.stock(node).room(trial.grants.request(demand, node, most=most))
            if room is not None and room.copies <= copies[node]:
                copies[node], causes[node] = room.copies, room.resource
    if at_most is not None:
        for node in np.flatnonzero(at_most < copies).tolist():
            copies[node], causes[node] = at_most[node], "nodeLimit"
    for rule in domain_rules(fit, workload, required=True):
        allowed = within_rule(rule, copies, fit, each)
        for node in np.flatnonzero(allowed < copies).tolist():
            causes[node] = f"rule {rule.name}"
        copies = allowed
    return Capacity(copies, [None if np.isinf(number) else cause for number, cause in zip(copies, causes, strict=True)])


def domain_rules(fit: Fit, workload: int, required: bool) -> list[Rule]:
    """A workload's Apart and Together rules, the narrowest first."""
    rules = [
        rule for rule in fit.trial.rules.touching([workload]) if rule.required == required and not rule.about_nodes
    ]
    return sorted(rules, key=lambda rule: (rule.type == "Together", not rule.by_node))


def within_rule(rule: Rule, copies: Floats, fit: Fit, each: int = 0) -> Floats:
    """`copies`, cut down so that all of them together keep a rule."""
    trial = fit.trial
    present = rule.counts(trial.at[rule.members])
    if not copies.any():
        return copies
    if rule.type == "Together":  # All go to one domain: the one with most members, or else the roomiest.
        room = np.bincount(rule.domain, copies, len(copies))
        return np.where(rule.domain == np.lexsort((-room, -present * (room > 0)))[0], copies, 0)
    # What a domain has left is shared among its nodes as evenly as their room allows, or in whole lots of `each`.
    left = np.maximum(rule.most - present - rule.counts(trial.also_at[rule.members]), 0)
    allowed, waiting = np.zeros_like(copies), np.bincount(rule.domain[copies > 0], minlength=len(copies))
    here = count_by_node(trial.at[rule.members], len(copies))
    for node in (np.lexsort((-copies, -here)) if each else np.argsort(copies, kind="stable")).tolist():
        if copies[node]:
            domain = rule.domain[node]
            allowed[node] = (
                min(copies[node], left[domain], each) if each else min(copies[node], left[domain] // waiting[domain])
            )
            left[domain] -= allowed[node]
            waiting[domain] -= 1
    return allowed
