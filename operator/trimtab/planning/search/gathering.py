"""Bringing a whole group into one domain, in one step."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from trimtab.model.arrays import MEMORY, NOWHERE, Mask, sum_by_node
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.search.priorities import disturbance, moved_by
from trimtab.planning.search.rearranging import MOST_MOVERS, Rearranger
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Step

_MOST_DOMAINS, _MOST_SOLVED = 32, 8  # domains that are tried greedily, and with the solver


class Gathering:
    def __init__(self, targets: Targets, rule: Rule, fixed: Mask, leaving: Mask | None = None) -> None:
        """The `fixed` workloads cannot move. Those that are `leaving` have to, even if they are in the domain."""
        self._targets, self._state, self._rule = targets, targets.state, rule
        self._fixed, self._leaving = fixed, np.zeros_like(fixed) if leaving is None else leaving

    def greedily(self, budget: float = np.inf) -> Iterator[Step]:
        """A step for each domain that takes the group as it is, those with the least disturbance first."""
        for where, variants in islice(self._options(budget, must_fit=True), _MOST_DOMAINS):
            yield from islice(filter(None, (self._move_into(bundles, where) for bundles in variants)), 1)

    def solved(self, rearranger: Rearranger) -> list[Step]:
        """The least disturbance that the solver finds, that of the bystanders included."""
        state, best, least = self._state, list[Step](), disturbance(self._state, ())
        for where, variants in islice(self._options(np.inf, must_fit=False), _MOST_SOLVED):
            for bundles in (bundles for bundles in variants if len(bundles) <= MOST_MOVERS):
                if not best or (*disturbance(state, chain(*bundles)), 0) < least:  # A bystander would be one more.
                    steps = rearranger.move(bundles, where=where, as_one=True)
                    if steps and ((found := disturbance(state, moved_by(steps))) < least or not best):
                        best, least = steps, found
        return best

    def _options(self, budget: float, must_fit: bool) -> Iterator[tuple[Mask, list[list[Group]]]]:
        """The nodes of each domain, with the bundles that would have to go there."""
        state, rule, fit = self._state, self._rule, self._targets.fit
        group = np.array(fit.rules.ties.group(rule.members.item(0))) if rule.required else rule.members
        group = group[state.at[group] != NOWHERE]
        domains, leaving, member = rule.domain[state.at[group]], self._leaving[group], np.isin(group, rule.members)
        needs = fit.limits.needs(group, group) * fit.limits.adds_up
        amounts = np.column_stack([np.ones(len(group)), self._fixed[group], state.workloads.load[group, MEMORY], needs])
        staying = sum_by_node(domains[member & ~leaving], amounts[member & ~leaving], len(rule.domain))
        moves, fixed, copied, *wanted = (amounts[member | leaving].sum(axis=0) - staying).T
        usable = rule.allowed & self._targets.among
        free = sum_by_node(rule.domain[usable], fit.limits.free()[usable], len(rule.domain))
        lack = (np.maximum(np.transpose(wanted) - free, 0) / np.maximum(np.transpose(wanted), 1)).sum(axis=1)
        viable = np.isin(np.arange(len(moves)), rule.domain[usable]) & (moves > 0) & (moves <= budget) & (fixed == 0)
        viable &= lack == 0 if must_fit else moves <= MOST_MOVERS
        free_memory = np.bincount(rule.domain, fit.limits.free_memory() * usable, len(moves))
        importance = state.workloads.importance[group]
        levels = (importance[:, None] == np.unique(importance)).astype(float)
        staying = sum_by_node(domains[member & ~leaving], levels[member & ~leaving], len(rule.domain))
        order = np.lexsort((-free_memory, copied, lack, *(levels[member | leaving].sum(axis=0) - staying).T))
        for domain in order[viable[order]].tolist():
            yield rule.domain == domain, self._variants(group[member & (domains != domain) | leaving].tolist(), domain)

    def _variants(self, movers: list[int], domain: int) -> list[list[Group]]:
        """With what has to share their nodes, and then with all that is tied to them in any way."""
        state, rules, variants = self._state, self._targets.fit.rules, list[list[Group]]()
        for ties in (rules.bundles, rules.ties):
            tied = np.array([w for head in sorted({ties.group(w)[0] for w in movers}) for w in ties.group(head)])
            tied = tied[
                (state.at[tied] != NOWHERE) & ((self._rule.domain[state.at[tied]] != domain) | self._leaving[tied])
            ]
            bundles: list[Group] = list(state.largest_first(rules.bundles.split(tied.tolist())))
            if not self._fixed[tied].any() and bundles not in variants:
                variants.append(bundles)
        return variants

    def _move_into(self, bundles: list[Group], where: Mask) -> Step | None:
        state, moves = self._state, list[tuple[int, int, int]]()
        with state.savepoint():
            for bundle in bundles:
                if not len(nodes := self._targets.ranked(bundle, where, splitting=True)):
                    return None
                for workload in bundle:
                    moves.append((workload, state.at.item(workload), nodes.item(0)))
                    state.arrive(workload, nodes.item(0))
        step = Step.of(moves, self._targets.purpose)
        return None if self._targets.fit.check(step) else step
