"""Repairing broken rules with the fewest moves: a greedy repair, and then a bounded search for a shorter one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from trimtab.api.migration import Goal
from trimtab.model.arrays import MEMORY, Mask
from trimtab.model.rules import Rule
from trimtab.planning.fit import Fit
from trimtab.planning.mobility import BRIEF, Obstacle, obstacles
from trimtab.planning.packing import pack
from trimtab.planning.regrouping import RoomMaker, gatherings
from trimtab.planning.targets import Targets
from trimtab.planning.trial import Step, Trial, count_moves

# Steps tried for one knot of rules, after its greedy repair. A count, so that equal input gives an equal plan.
TRIES = 300
_MOST_MOVERS, _MOST_TARGETS = 8, 4  # choices weighed at each step
_MOST_ROOMS_MADE = 20


def total_cost(trial: Trial, workloads: Sequence[int], required: bool) -> int:
    return sum(rule.cost(trial.at) for rule in trial.rules.touching(workloads) if rule.required == required)


def mending(trial: Trial, steps: list[Step], required: bool) -> list[Step]:
    """Those of some steps on the trial without which the rules would be broken further."""
    useful = []
    for step in steps:
        with_it = total_cost(trial, step.workloads, required)
        with trial.without([step]):
            useful += [step] if total_cost(trial, step.workloads, required) > with_it else []
    return useful


def repair(trial: Trial, goal: Goal, budget: int | None = None, among: Mask | None = None) -> None:
    """Apply steps that mend the required rules (goal Rule) or the preferred ones, moving only `among` these nodes."""
    required = goal == "Rule"
    broken = [rule for rule in trial.rules.all if rule.required == required and rule.cost(trial.at)]
    if not broken:
        return
    repairer = _Repairer(trial, goal, among)
    if required:
        repairer.evacuate([rule for rule in broken if rule.about_nodes])
    for knot in _knots([rule for rule in broken if rule.cost(trial.at)]):
        moved = repairer.untie(knot, len(trial.workloads) if budget is None else budget)
        budget = None if budget is None else budget - moved
    if required:
        repairer.make_room(broken)


def _knots(rules: list[Rule]) -> list[list[Rule]]:
    """Rules that share members are repaired together, since one move may mend several."""
    knot_of: dict[int, list[Rule]] = {}
    knots: dict[int, list[Rule]] = {}
    for rule in rules:
        joined = {id(knot): knot for member in rule.members.tolist() if (knot := knot_of.get(member))}
        knot = [other for key in joined for other in knots.pop(key)] + [rule]
        knots[id(knot)] = knot
        knot_of.update((member, knot) for other in knot for member in other.members.tolist())
    return sorted((sorted(knot, key=lambda rule: rule.name) for knot in knots.values()), key=lambda knot: knot[0].name)


class _Repairer:
    def __init__(self, trial: Trial, goal: Goal, among: Mask | None) -> None:
        self._trial, self._goal, self._required = trial, goal, goal == "Rule"
        self._targets, self._held = Targets(Fit(trial, goal), among), obstacles(trial, goal)
        if among is not None:
            self._held[~np.append(among, False)[trial.at] & (self._held == 0)] = (
                Obstacle.MOVING
            )  # as good as: it has to wait

    def evacuate(self, rules: list[Rule]) -> None:
        """Every member on a wrong node has to leave it, which makes these rules a packing problem, like a drain."""
        trial, length = self._trial, len(self._trial.steps)
        movers = {tuple(bundle): rule.name for rule in reversed(rules) for bundle in self._movers(rule)}
        pack(trial, sorted(movers), self._goal)
        trial.steps[length:] = [replace(step, rule=movers[step.workloads]) for step in trial.steps[length:]]

    def untie(self, knot: list[Rule], budget: int) -> int:
        """Apply the best repair found: the least left broken, and then the fewest moves. Return their number."""
        trial, length = self._trial, len(self._trial.steps)
        fewest = max(rule.violations(trial.at) for rule in knot)
        best, best_steps = (sum(rule.cost(trial.at) for rule in knot), 0), list[Step]()
        stack, tries, descended = [self._branches(knot, budget)], TRIES, False
        while stack and tries > 0 and best > (0, fewest):
            tries -= descended
            if (open_rules := next(stack[-1], None)) is None:
                stack.pop()
                descended = True
                continue
            moved = count_moves(trial.steps[length:])
            if (outcome := (sum(rule.cost(trial.at) for rule in knot), moved)) < best:
                best, best_steps = outcome, trial.steps[length:]
            if best[0] or moved + max((rule.violations(trial.at) for rule in knot), default=0) < best[1]:
                stack.append(self._branches(open_rules, budget - moved))
        trial.restore(length, best_steps)
        return best[1]

    def make_room(self, rules: list[Rule]) -> None:
        trial, room_maker, tries = self._trial, None, _MOST_ROOMS_MADE
        for rule in rules:
            if rule.type == "Together" and self._must_wait(rule):
                continue
            for bundle in self._movers(rule):
                if tries > 0 and np.isin(bundle, rule.violators(trial.at)).any() and not trial.claimed[bundle].any():
                    room_maker, tries = room_maker or RoomMaker(self._targets, self._goal), tries - 1
                    room_maker.move(bundle, rule)

    def _branches(self, rules: list[Rule], budget: int) -> Iterator[list[Rule]]:
        """Apply each way to mend the first broken rule in turn, and lastly leave it. Yield the rules still open."""
        trial = self._trial
        rules = [rule for rule in rules if rule.cost(trial.at)]
        if not rules:
            return
        for step in self._options(rules[0], budget):
            trial.apply(step)
            yield rules
            trial.revert(step)
        if rules[1:]:
            yield rules[1:]

    def _options(self, rule: Rule, budget: int) -> list[Step]:
        """Steps that lower a rule's cost, those that mend most with each move first."""
        trial, steps = self._trial, list[Step]()
        if rule.type == "Together":
            if self._must_wait(rule):
                return []
            steps += islice(gatherings(self._targets, rule, self._held, self._goal), _MOST_TARGETS)
        if rule.type != "Together" or not rule.required:
            for options in islice(filter(None, (self._moves_of(b, rule) for b in self._movers(rule))), _MOST_MOVERS):
                steps += options
        if rule.about_nodes and not steps:
            steps += self._group_moves(rule)
        scored = []
        for step in (step for step in steps if len(step.workloads) <= budget):
            before = total_cost(trial, step.workloads, self._required), total_cost(trial, step.workloads, False)
            trial.apply(step)
            change = total_cost(trial, step.workloads, self._required) - before[0]
            preferences = total_cost(trial, step.workloads, False) - before[1]
            trial.revert(step)
            if change < 0:
                strained = self._targets.strains(step)
                scored.append(((change / len(step.workloads), len(step.workloads), strained, preferences), step))
        return [step for _, step in sorted(scored, key=lambda option: option[0])]

    def _movers(self, rule: Rule) -> list[list[int]]:
        """The bundles that could move for a rule: those in most rules first, and then the cheapest."""
        trial = self._trial
        bundles = {
            tuple(other for other in trial.rules.group(workload, by_node=True) if trial.at[other] == trial.at[workload])
            for workload in rule.violators(trial.at).tolist()
        }
        free = [list(b) for b in sorted(bundles) if not (self._held[b,].any() or trial.claimed[b,].any())]
        return sorted(
            free, key=lambda b: (len(b), -len(trial.rules.touching(b)), trial.workloads.load[b, MEMORY].sum())
        )

    def _moves_of(self, bundle: list[int], rule: Rule) -> list[Step]:
        trial, nodes = self._trial, self._targets.ranked(bundle)
        changes = rule.cost_change(trial.at, [w for w in bundle if rule in trial.rules.of[w]])[nodes]
        if not self._required:
            changes = np.where(changes < 0, self._targets.fit.rule_costs(bundle, required=False)[nodes], 0)
            nodes, changes = nodes[order := np.argsort(changes, kind="stable")], changes[order]
        return [trial.step(bundle, node, self._goal, rule.name) for node in nodes[changes < 0][:_MOST_TARGETS].tolist()]

    def _group_moves(self, rule: Rule) -> Iterator[Step]:
        """A member that is tied to a rack can reach the rule's nodes only if its whole group changes racks."""
        trial = self._trial
        for tie in trial.rules.touching(rule.violators(trial.at).tolist()):
            if tie.required and tie.type == "Together" and not tie.by_node:
                for step in islice(gatherings(self._targets, tie, self._held, self._goal), _MOST_TARGETS):
                    yield replace(step, rule=rule.name)

    def _must_wait(self, rule: Rule) -> bool:
        """A group whose move failed half-way waits for the straggler, rather than sending the others back."""
        return bool(np.isin(self._held[rule.members], BRIEF).any())
