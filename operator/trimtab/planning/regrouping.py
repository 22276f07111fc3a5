"""Moves that involve more than the workload that has to move: bringing a group together, and making room."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from trimtab.api.migration import Goal
from trimtab.model.arrays import MEMORY, NOWHERE, Ints
from trimtab.model.rules import Rule
from trimtab.planning.fit import SUMMED
from trimtab.planning.mobility import Obstacle, obstacles
from trimtab.planning.targets import Targets
from trimtab.planning.trial import Step

_MOST_DOMAINS = 32
_MOST_CLEARED_NODES, _MOST_EVICTIONS = 8, 6


def gatherings(targets: Targets, rule: Rule, held: NDArray[np.int8], goal: Goal) -> Iterator[Step]:
    """Steps that each bring all members of a Together rule into one domain and off draining nodes, smallest first.

    `held` is each workload's Obstacle.
    """
    trial = targets.trial
    tied = sorted({other for member in rule.members.tolist() for other in trial.rules.group(member, by_node=False)})
    group = np.array([w for w in (tied if rule.required else rule.members.tolist()) if trial.at[w] != NOWHERE], np.intp)
    if not len(group):
        return
    stuck = (held[group] != 0) | trial.claimed[group]
    domains, sizes = rule.domain[trial.at[group]], trial.workloads.load[group, MEMORY]
    leaving = trial.nodes.draining[trial.at[group]] & (goal == "Drain")
    is_member = np.isin(group, rule.members)
    options = []
    for domain in np.unique(rule.domain[rule.allowed & trial.nodes.scored]).tolist():
        must = (is_member & (domains != domain)) | leaving
        if must.any() and not (must & stuck).any():
            options.append((int(must.sum()), float(sizes[must].sum()), domain, must))
    free = np.bincount(rule.domain, targets.fit.room()[:, SUMMED.start] * trial.nodes.open, len(rule.domain))
    options.sort(key=lambda option: (*option[:2], -free[option[2]]))
    for _, _, domain, must in options[:_MOST_DOMAINS]:
        # Whatever else is tied to a mover has to follow it.
        for by_node in (True, False):
            movers = {other for w in group[must].tolist() for other in trial.rules.group(w, by_node)}
            outside = [w for w in sorted(movers) if trial.at[w] != NOWHERE]
            outside = [w for w in outside if rule.domain[trial.at[w]] != domain or w in group[leaving]]
            if not (held[outside].any() or trial.claimed[outside].any()) and (
                step := _move_into(targets, outside, rule, domain, goal)
            ):
                yield step
                break


def _move_into(targets: Targets, movers: list[int], rule: Rule, domain: int, goal: Goal) -> Step | None:
    trial = targets.trial
    ties = {tie for tie in trial.rules.touching(movers) if tie.type == "Together"}
    bundles = sorted(trial.rules.bundles(movers), key=lambda bundle: -trial.workloads.size[bundle, MEMORY].sum())
    moves: list[tuple[int, int, int]] = []
    for bundle in bundles:
        nodes = targets.ranked(bundle, ignoring=ties)
        if not len(nodes := nodes[rule.domain[nodes] == domain]):
            break
        for workload in bundle:
            moves.append((workload, int(trial.at[workload]), int(nodes[0])))
            trial.arrive(workload, int(nodes[0]))
    for workload, _, target in moves:
        trial.leave(workload, target)
    if len(moves) < len(movers):
        return None
    workloads, sources, destinations = zip(*sorted(moves), strict=True)
    step = Step(workloads, sources, destinations, goal, None if goal == "Drain" else rule.name)
    return None if targets.fit.refusal(step) else step


class RoomMaker:
    """Moves bystanders out of the way of a bundle that fits nowhere. Only those that balancing may move are asked."""

    def __init__(self, targets: Targets, goal: Goal) -> None:
        self._targets, self._trial, self._goal = targets, targets.trial, goal
        willing = np.isin(obstacles(self._trial, "Imbalance"), (Obstacle.NONE, Obstacle.COOLDOWN))
        self._willing = willing & (obstacles(self._trial, goal) == 0)

    def move(self, bundle: Sequence[int], rule: Rule | None = None) -> bool:
        """Apply the bystanders' steps and then the bundle's, on a node where it mends `rule`, or change nothing."""
        trial, fit = self._trial, self._targets.fit
        conflicts = {r for r in trial.rules.touching(bundle) if r.type == "Apart" and r.required}
        eligible = fit.restrictions(bundle, ignoring=conflicts) == 0
        if rule is not None and rule.type != "Apart":
            eligible &= rule.cost_change(trial.at, [w for w in bundle if rule in trial.rules.of[w]]) < 0
        lacking = np.maximum(fit.needs(bundle) - fit.room(), 0)
        nodes = np.flatnonzero(eligible & ~lacking[:, : SUMMED.start].any(axis=1))
        length, best = len(trial.steps), list[Step]()
        for node in nodes[np.argsort(lacking[nodes].max(axis=1), kind="stable")][:_MOST_CLEARED_NODES].tolist():
            cost = rule.cost(trial.at) if rule else 0
            cleared = self._clear(node, bundle, conflicts, rule) and (rule is None or rule.cost(trial.at) < cost)
            steps = trial.rewind(length)
            if cleared and (not best or len(steps) < len(best)):
                best = steps
        trial.restore(length, best)
        return bool(best)

    def _clear(self, node: int, bundle: Sequence[int], conflicts: set[Rule], rule: Rule | None) -> bool:
        trial, fit, name = self._trial, self._targets.fit, rule.name if rule else None
        for _ in range(_MOST_EVICTIONS + 1):
            if not fit.verdicts(bundle)[node]:
                trial.apply(trial.step(bundle, node, self._goal, name))
                return True
            movers = trial.rules.touching(bundle)
            broken = [
                r for r in sorted(conflicts, key=lambda r: r.name) if r.barred(trial.at, trial.also_at, movers[r])[node]
            ]
            for bystanders, avoid in self._bystanders(node, bundle, broken):
                if len(nodes := [n for n in self._targets.ranked(bystanders).tolist() if n not in avoid]):
                    trial.apply(trial.step(bystanders, nodes[0], self._goal, name))
                    break
            else:
                return False
        return False

    def _bystanders(self, node: int, bundle: Sequence[int], broken: list[Rule]) -> Iterator[tuple[list[int], Ints]]:
        """Who could make way, and where they must not go. The smallest that is enough comes first, then the largest."""
        trial, fit = self._trial, self._targets.fit
        avoid = np.flatnonzero(broken[0].domain == broken[0].domain[node]) if broken else np.array([node])
        here = np.flatnonzero(np.isin(trial.at, avoid))
        lacking = (fit.needs(bundle) - fit.room()[node])[0, SUMMED]
        ranked = []
        for group in trial.rules.bundles(here.tolist()):
            frees = fit.needs(group)[0, SUMMED]
            helps = np.isin(group, broken[0].members).any() if broken else frees[lacking > 0].any()
            if not broken and not (lacking > 0).any():  # Then it is an allocator that refuses.
                helps = trial.workloads.allocating[group].any()
            if helps and self._willing[group].all() and not trial.claimed[group].any() and not {*group} & {*bundle}:
                enough = bool((frees >= lacking).all())
                ranked.append((not enough, len(group), frees[0] if enough else -frees[0], group))
        return ((group, avoid) for *_, group in sorted(ranked))
