"""How many more copies of a workload fit on each node, and what runs out first."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trimtab.api.workload_set import MAX_REPLICAS
from trimtab.model.arrays import Floats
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


def capacity_for(fit: Fit, workload: int) -> Capacity:
    """For copies of a pending workload, placed by one request. The nodes' numbers can all be had together."""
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
    rules = [rule for rule in trial.rules.touching([workload]) if rule.required and not rule.about_nodes]
    for rule in sorted(rules, key=lambda rule: (rule.type == "Together", not rule.by_node)):
        allowed = _apart(rule, copies, fit) if rule.type == "Apart" else _together(rule, copies, fit)
        for node in np.flatnonzero(allowed < copies).tolist():
            causes[node] = f"rule {rule.name}"
        copies = allowed
    return Capacity(copies, [None if np.isinf(number) else cause for number, cause in zip(copies, causes, strict=True)])


def _apart(rule: Rule, copies: Floats, fit: Fit) -> Floats:
    """Share what each domain has left among its nodes, as evenly as their room allows."""
    trial = fit.trial
    left = np.maximum(rule.most - rule.counts(trial.at[rule.members]) - rule.counts(trial.also_at[rule.members]), 0)
    allowed, waiting = np.zeros_like(copies), np.bincount(rule.domain[copies > 0], minlength=len(copies))
    for node in np.argsort(copies, kind="stable").tolist():
        if copies[node]:
            domain = rule.domain[node]
            allowed[node] = min(copies[node], left[domain] // waiting[domain])
            left[domain] -= allowed[node]
            waiting[domain] -= 1
    return allowed


def _together(rule: Rule, copies: Floats, fit: Fit) -> Floats:
    """All copies go to one domain: the roomiest of those that the rule leaves open."""
    if not copies.any():
        return copies
    return np.where(rule.domain == np.bincount(rule.domain, copies).argmax(), copies, 0)
