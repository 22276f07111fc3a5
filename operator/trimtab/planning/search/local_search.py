"""Evening a pool out: a greedy plan, which is then taken apart and rebuilt a few moves at a time.

Rebuilding is the look-ahead. It finds the moves that together beat the best single move and its successors, and trades
a move for a cheaper one that does as well. Its random choices have a fixed seed, and do not depend on names.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from trimtab.model.arrays import CPU, Floats, Ints, Mask
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.search.best_move import DIGITS, Choice, MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.lasting import LastingGain
from trimtab.planning.search.ordering import in_safe_order
from trimtab.planning.search.quality import CHARGE, NEARLY, REST_SHARE, PlanScorer
from trimtab.planning.search.swaps import best_swap
from trimtab.planning.state.purpose import Step, count_moves

# Effort is counted in searches, so that equal input gives an equal plan. This is one round's, up to _SMALL_POOL groups.
_EFFORT_PER_STEP, _MOST_EFFORT, _SMALL_POOL = 8, 250, 1000
_SWAP_EFFORT = 8  # Pairing costs as much as this many searches.
_MOST_ROUNDS = 6
_ROUND_GAIN = 0.05  # Another round follows one that changed the spread by this share of the threshold.
_MOST_REMOVED = 8  # steps that one rebuild takes out of the plan
_NOISE = 0.06  # at most, as a share of the unevenness that is left for each move
# How often the next step to remove shares a node with the others, the first one is banned, and a swap is tried.
_NEAR_ODDS, _BAN_ODDS, _SWAP_ODDS = 0.7, 0.3, 0.04
_MOST_SUBSTITUTES = 3  # less important steps in the place of one


class LocalSearch:
    def __init__(self, fit: Fit, scorer: PlanScorer, budget: int, barred: Mask) -> None:
        """For steps of `budget` moves at most. The `barred` workloads stay."""
        self._state, self._scorer, self._budget = fit.state, scorer, budget
        self._groups = groups = MigrationGroups(fit, scorer.among)
        self._search = search = MoveSearch(groups, scorer.objective, scorer.among)
        self._movable = groups.total(barred) == 0
        self._group_of = dict(zip(groups.leader.tolist(), range(len(groups)), strict=True))
        self._effort, self._random = 0, np.random.default_rng(0)
        self._noise = self._random.gumbel(size=2 * len(groups))
        self._by_load = np.lexsort(search.load.T).argsort()

        def least_gain(search: MoveSearch) -> Floats:
            return scorer.least_gain(search.load[:, CPU], search.copied, search.whole)

        self._least_gain = least_gain(search)
        self._lasting = LastingGain(groups, scorer.among, least_gain) if fit.state.workloads.has_varied else None

    def run(self) -> None:
        """Apply the steps."""
        with self._state.savepoint() as self._plan:
            self._build(self._movable)
            self._improve()
            if self._plan.steps:  # One that is stuck short of rest may end with a move that just pays its charge.
                self._least_gain = self._least_gain * CHARGE
                self._build(self._movable, 1)
            self._spare_important()
            self._plan.commit()

    def _improve(self) -> None:
        self._quality = self._scorer.quality(self._plan.steps, self._budget)
        effort = min(_EFFORT_PER_STEP * len(self._plan.steps), _MOST_EFFORT)
        for _ in range(_MOST_ROUNDS):
            self._effort, before = effort * _SMALL_POOL // max(len(self._groups), _SMALL_POOL), self._quality
            while self._effort > 0 and self._plan.steps:
                self._rebuild(self._some_steps())
            gain = (math.exp(before.spread) - math.exp(self._quality.spread)) / math.sqrt(self._scorer.among.sum())
            if abs(gain) < _ROUND_GAIN * self._scorer.threshold:
                break

    def _some_steps(self) -> list[Step]:
        """Mostly those that share nodes, since the others do not depend on each other."""
        left, chosen, nodes = self._plan.steps, list[Step](), set[int]()
        for _ in range(1 + self._random.integers(min(_MOST_REMOVED, len(left)))):
            near = [step for step in left if step.sources[0] in nodes or step.targets[0] in nodes]
            among = near if near and self._random.random() < _NEAR_ODDS else left
            chosen.append(step := among[self._random.integers(len(among))])
            left.remove(step)
            nodes.update(step.sources, step.targets)
        return chosen

    def _rebuild(self, removed: list[Step]) -> None:
        """Keep the plan with other steps in the place of these, if that is better."""
        self._effort -= 1
        state, objective, quality = self._state, self._scorer.objective, self._quality
        value = objective.value()
        with state.savepoint():
            state.revert(*removed)
            # Without the ban and the noise, the greedy search would only find the same steps again.
            others, first = self._movable.copy(), self._random.integers(len(self._groups))
            others[self._groups_of(removed[:1])] = self._random.random() >= _BAN_ODDS
            bonus = self._noise[first + self._by_load] * _NOISE * 0.1 ** self._random.random() * value / quality.moves
            if quality.spent and not quality.at_rest:
                bonus -= self._search.copied * (2 * value * quality.price / (quality.copied + 1))
            if len(removed) > 1 and self._random.random() < _SWAP_ODDS:
                self._swap(others)
            self._build(others, len(removed), bonus)
            # Compare plans only once the greedy search is done, or the empty one would win for copying nothing.
            self._build(self._movable)
            steps, quality = self._plan.steps, self._scorer.quality(self._plan.steps, self._budget)
        if quality < self._quality and self._adopt(steps):
            self._quality = quality

    def _spare_important(self) -> None:
        """Put less important workloads in the place of others, the most important first, where they do the job."""
        state, scorer, importance, tried = self._state, self._scorer, self._groups.importance, set[int]()
        while True:
            planned = dict(zip(self._groups_of(self._plan.steps), self._plan.steps, strict=True))
            if not (left := [group for group in planned if importance[group] and group not in tried]):
                return
            tried.add(group := max(left, key=importance.item))
            value, was_past = scorer.objective.value(), scorer.past_threshold()
            with state.savepoint():
                state.revert(planned[group])
                enough = value + (1 - NEARLY) * (scorer.objective.value() - value)
                self._build(self._movable & (importance < importance[group]), _MOST_SUBSTITUTES)
                steps = self._plan.steps
                will_do = not scorer.past_threshold() or (was_past and scorer.objective.value() <= enough)
            if will_do and len(steps) >= len(planned):
                self._adopt(steps)

    def _adopt(self, steps: list[Step]) -> bool:
        """Make these the plan, if there is an order in which each fits. Those that gain most by themselves go first."""
        before, groups = self._plan.rollback(), np.array(self._groups_of(steps), np.intp)
        gains = self._search.gains(groups, np.array([step.targets[0] for step in steps], np.intp)).diagonal()
        steps = [steps[n] for n in np.argsort(-gains.round(DIGITS), kind="stable")]
        safe = len(ordered := in_safe_order(self._state, steps)) == len(steps)
        self._state.apply(*(ordered if safe else before))
        return safe

    def _groups_of(self, steps: Sequence[Step]) -> list[int]:
        return [self._group_of[step.workloads[0]] for step in steps]

    def _build(self, movable: Mask, most_steps: float = math.inf, bonus: Floats | float = 0) -> None:
        state, groups = self._state, self._groups
        last = len(state.steps) + most_steps
        while len(state.steps) < last and (left := self._left()) and (uneven := self._scorer.still_uneven()):
            self._effort -= 1
            if choice := self._best(movable & (groups.count <= left), uneven, bonus):
                state.apply(groups.step(choice.group, choice.target))
            elif not self._swap(movable):
                break

    def _best(self, among: Mask, uneven: list[int], bonus: Floats | float) -> Choice | None:
        search, rest, checks = self._search, self._scorer.threshold * REST_SHARE, list[Callable[[Ints], Mask]]()

        def downhill(batch: Ints) -> Mask:
            """Moves between nodes that are already close would add to the plan, and not to the result."""
            utilisation = self._state.utilisation()[:, uneven]
            drop = utilisation[self._groups.source[batch], None] - utilisation[search.targets]
            return np.asarray((drop > rest).any(axis=2))

        if self._lasting:
            viable, check = self._lasting.checks()
            among, checks = among & viable, [check]
        return search.best(among, self._least_gain, bonus, [*checks, downhill] if rest else checks)

    def _swap(self, movable: Mask) -> bool:
        """Two moves for a small gain are worth it only while the pool is still past its threshold."""
        if (left := self._left()) < 2 or not self._scorer.past_threshold():
            return False
        self._effort -= _SWAP_EFFORT
        pair = best_swap(self._search, movable & (self._groups.count <= left // 2), self._least_gain)
        if pair is None or (self._lasting and not self._lasting.favour(pair, self._groups_of(pair))):
            return False
        self._state.apply(*pair)
        return True

    def _left(self) -> int:
        return self._budget - count_moves(self._plan.steps)
