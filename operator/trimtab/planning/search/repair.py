"""Repairing broken rules with the least disturbance: a greedy repair, and then a bounded search for a better one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from trimtab.model.arrays import MEMORY, Ints, Mask
from trimtab.planning.constraints.base import Group
from trimtab.planning.constraints.mobility import BRIEF
from trimtab.planning.constraints.rules import RuleSet
from trimtab.planning.constraints.rules.base import Rule
from trimtab.planning.search.gathering import Gathering
from trimtab.planning.search.greedy import best_first
from trimtab.planning.search.packing import pack
from trimtab.planning.search.priorities import Ranks, disturbance, moved_by
from trimtab.planning.search.rearranging import Rearranger
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Step, count_moves
from trimtab.planning.state.state import State

# Steps tried for one component of rules, after its greedy repair. A count, so that equal input gives an equal plan.
TRIES = 300
_MOST_MOVERS, _MOST_TARGETS = 8, 4  # choices weighed at each step
_MANY = 32  # violators, from which a rule gets only a greedy repair
_MOST_SOLVED = 20  # repairs for which one plan moves bystanders. The next plan goes on.


def repairing(state: State, steps: Sequence[Step], rules: RuleSet) -> list[Step]:
    """Those of some applied steps without which these rules would be broken further."""
    useful = []
    for step in steps:
        with_it = rules.cost(state, step.workloads)
        with state.without([step]):
            useful += [step] if rules.cost(state, step.workloads) > with_it else []
    return useful


class Repair:
    def __init__(self, targets: Targets, rules: RuleSet, sources: Mask | None = None) -> None:
        """Of either the required rules or the preferred ones. With `sources`, only workloads on those nodes move."""
        self._targets, self._state, self._rules, self._all = targets, targets.state, rules, targets.fit.rules
        blockers = targets.fit.blockers()
        elsewhere = np.zeros(len(blockers), bool) if sources is None else ~self._state.on(sources)
        self._blocked: Mask = (blockers != 0) | elsewhere
        self._waiting: Mask = np.isin(blockers, BRIEF) | elsewhere & (blockers == 0)

    def run(self, budget: float) -> None:
        """Apply steps of `budget` moves at most."""
        state = self._state
        with state.savepoint() as plan:
            for rule in self._broken():
                if self._is_large(rule) and not (rule.required and (rule.ties or not rule.relates)):
                    self._sweep(rule, budget - count_moves(plan.steps))
            budget -= count_moves(plan.steps)
            small = (rule for rule in self._broken() if (rule.ties and rule.required) or not self._is_large(rule))
            for component in RuleSet(small).components:
                budget -= self._search(component, budget) if budget > 0 else 0
            plan.commit()

    def evacuate(self) -> None:
        """Every member on a wrong node has to leave it, which makes such rules a packing problem, like a drain."""
        rules = [rule for rule in self._broken() if not rule.relates]
        bundles = {tuple(bundle): rule.name for rule in reversed(rules) for bundle in self._movers(rule)}
        with self._state.savepoint() as plan:
            pack(self._targets, sorted(bundles), others=True)
            names, name = {w: name for bundle, name in bundles.items() for w in bundle}, None
            steps = [  # A bystander's move takes the rule of the move that follows it.
                replace(step, rule=(name := next(filter(None, map(names.get, step.workloads)), name)))
                for step in reversed(plan.steps)
            ]
            plan.rename(steps[::-1])
            plan.commit()

    def move_bystanders(self) -> None:
        """For the violations that are left, because no node takes the members as it is."""
        state, rules = self._state, [rule for rule in self._broken() if rule.relates]
        rules = [rule for rule in rules if not (rule.ties and self._must_wait(rule))]
        if not rules:
            return
        # First whole groups, and then single bundles, which repair at least a part.
        groups = ((rule, None) for rule in rules if rule.ties)
        singles = (
            (rule, bundle) for rule in rules if rule.cost(state) for bundle in self._movers(rule)[:_MOST_TARGETS]
        )
        rearranger = Rearranger(self._targets, others=True)
        for rule, bundle in islice(chain(groups, singles), _MOST_SOLVED):
            if bundle is None:
                steps = self._gathering(rule).solved(rearranger)
            elif state.claimed[bundle,].any() or not rule.cost(state):
                continue
            else:
                elsewhere = rule.domain != rule.domain[state.at[bundle[0]]]
                steps = rearranger.move([bundle], where=self._lowers(rule, bundle) if rule.ties else elsewhere)
            with state.savepoint() as attempt:
                cost = rule.cost(state)
                state.apply(*(replace(step, rule=rule.name) for step in steps))
                if rule.cost(state) < cost:
                    attempt.commit()

    def _broken(self) -> list[Rule]:
        return [rule for rule in self._rules.all if rule.cost(self._state)]

    def _is_large(self, rule: Rule) -> bool:
        return len(rule.members) > _MANY and len(rule.violators(self._state)) > _MANY

    def _sweep(self, rule: Rule, budget: float) -> None:
        with self._state.savepoint() as plan:
            whole = next(self._gathering(rule).greedily(budget), None) if rule.ties else None
            if whole:
                self._state.apply(whole)
            else:
                best_first(self._targets, self._movers(rule), partial(self._nodes_for, rule), budget)
            plan.rename([replace(step, rule=rule.name) for step in plan.steps])
            plan.commit()

    def _search(self, component: list[Rule], budget: float) -> int:
        """Apply the best repair found: the least left broken, and then the least disturbance. Return its moves."""
        state = self._state
        violators = (w for rule in component for w in rule.violators(state).tolist())
        lowest = sorted(violators, key=state.workloads.importance.item)[:1]

        def at_least(moved: list[int]) -> Ranks:
            """The disturbance of any whole repair that begins with these moves."""
            return disturbance(state, moved + lowest * max(rule.violations(state) for rule in component))

        ideal = 0, at_least([])
        best, best_steps = (sum(rule.cost(state) for rule in component), disturbance(state, ())), list[Step]()
        stack, tries, descended = [self._branches(component, budget)], TRIES, False
        with state.savepoint() as attempt:
            while stack and tries > 0 and best > ideal:
                tries -= descended
                if (open_rules := next(stack[-1], None)) is None:
                    stack.pop()
                    descended = True
                    continue
                moved = moved_by(attempt.steps)
                if (outcome := (sum(rule.cost(state) for rule in component), disturbance(state, moved))) < best:
                    best, best_steps = outcome, attempt.steps
                if best[0] or at_least(moved) < best[1]:
                    stack.append(self._branches(open_rules, budget - len(moved)))
        state.apply(*best_steps)
        return count_moves(best_steps)

    def _branches(self, rules: list[Rule], budget: float) -> Iterator[list[Rule]]:
        """Apply each way to repair the first broken rule in turn, and lastly leave it. Yield the rules still open."""
        rules = [rule for rule in rules if rule.cost(self._state)]
        for step in self._options(rules[0], budget) if rules else ():
            self._state.apply(step)
            yield rules
            self._state.revert(step)
        if rules[1:]:
            yield rules[1:]

    def _options(self, rule: Rule, budget: float) -> list[Step]:
        """Steps that lower a rule's cost: of the least important first, and then by what each move repairs."""
        state, steps = self._state, list[Step]()
        if rule.ties:
            if self._must_wait(rule):
                return []
            steps += islice(self._gathering(rule).greedily(budget), _MOST_TARGETS)
        if not (rule.ties and rule.required):
            choices = (
                (bundle, self._nodes_for(rule, bundle)[:_MOST_TARGETS].tolist()) for bundle in self._movers(rule)
            )
            for bundle, nodes in islice((choice for choice in choices if choice[1]), _MOST_MOVERS):
                steps += [self._targets.step(bundle, node) for node in nodes]
        if not (rule.relates or steps):  # A member that is tied to a rack may need its whole group to change racks.
            for tie in (tie for tie in self._all.ties.touching(rule.violators(state).tolist()) if not tie.by_node):
                steps += islice(self._gathering(tie).greedily(budget), _MOST_TARGETS)
        scored = []
        for step in (step for step in steps if len(step.workloads) <= budget):
            costs = partial(self._costs, step.workloads)
            with state.savepoint():
                before = costs()
                state.apply(step)
                change, preferences = costs() - before
            if change < 0:
                order = (
                    disturbance(state, step.workloads)[0],
                    change / len(step.workloads),
                    len(step.workloads),
                    self._targets.is_last_resort(step),
                    preferences,
                )
                scored.append((order, replace(step, rule=rule.name)))
        return [step for _, step in sorted(scored, key=lambda option: option[0])]

    def _costs(self, workloads: Group) -> Ints:
        return np.array([rules.cost(self._state, workloads) for rules in (self._rules, self._all.preferred)])

    def _movers(self, rule: Rule) -> list[Group]:
        """The bundles that could move for a rule: by least disturbance, then in most rules, and then the cheapest."""
        state, violators = self._state, rule.violators(self._state).tolist()
        ties = [self._all.bundles] if rule.required else [self._all.bundles, self._all.preferred_bundles]
        bundles = {tuple(bundle) for each in ties for bundle in each.around(violators, state.at)}
        fixed, memory = self._blocked | state.claimed, state.workloads.load[:, MEMORY]
        free: list[Group] = [bundle for bundle in bundles if not any(map(fixed.item, bundle))]
        free.sort(key=lambda b: (disturbance(state, b), -len(self._all.every.touching(b)), sum(map(memory.item, b)), b))
        last = rule.last_to_move(state, fixed)
        return sorted(free, key=lambda bundle: any(workload in last for workload in bundle))

    def _nodes_for(self, rule: Rule, bundle: Group) -> Ints:
        """Where a bundle lowers the rule's cost, best first."""
        state = self._state
        if any(map(state.claimed.item, bundle)) or not (lowers := self._lowers(rule, bundle)).any():
            return np.zeros(0, np.intp)
        nodes = self._targets.ranked(bundle, lowers)
        if rule.required:
            return nodes
        changes = self._rules.cost_change(state, bundle, nodes)
        return nodes[np.argsort(changes, kind="stable")[: np.count_nonzero(changes < 0)]]

    def _lowers(self, rule: Rule, bundle: Group) -> Mask:
        return rule.cost_change(self._state, self._rules.touching(bundle)[rule]) < 0

    def _gathering(self, rule: Rule) -> Gathering:
        return Gathering(self._targets, rule, self._blocked | self._state.claimed)

    def _must_wait(self, rule: Rule) -> bool:
        """A group whose move failed half-way waits for the straggler, rather than sending the others back."""
        return bool(self._waiting[rule.members].any())
