"""Every search that skips candidates returns what looking at all of them would."""

import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support.builders import NOW, node, policy, pool_of, rule, workload
from trimtab import Stats, UsageModel
from trimtab.model.imbalance_after import ImbalanceAfter
from trimtab.model.table import Table
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.constraints.rules import rules_of
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.placement.placer import Placer
from trimtab.planning.search import headroom
from trimtab.planning.search.best_move import DIGITS, MoveSearch
from trimtab.planning.search.groups import MigrationGroups
from trimtab.planning.search.lasting import LastingGain
from trimtab.planning.search.objective import Objective
from trimtab.planning.state.state import State

SEEDS = pytest.mark.parametrize("seed", range(30))


def random_pool(rng, nodes, workloads, fill=1):
    names = [f"n{number:02}" for number in range(nodes)]
    manifests = [node(name, rng.choice([16, 24]), fill * rng.choice([64, 96, 256])) for name in names]
    homes = {f"w{number:03}": rng.choice(names) for number in range(workloads)}
    for name, home in homes.items():
        memory = rng.choice([1, 2, 4, 8, 16])
        manifests.append(workload(name, home, memory, used=(rng.choice([0.1, 0.5, 2]), memory)))
    for number in range(rng.randint(0, workloads // 4)):
        type_, members = rng.choice(["Apart", "Together", "OnNodes", "OffNodes"]), rng.sample(list(homes), 3)
        if type_ == "Together" and rng.random() < 0.7:
            members = [name for name, home in homes.items() if home == homes[members[0]]][:2]
        hosts = rng.sample(names, rng.randint(1, nodes)) if type_.endswith("Nodes") else None
        manifests.append(rule(f"r{number}", type_, members, hosts, preferred=rng.random() < 0.2))
    return manifests


def state_of(*manifests):
    pool = pool_of(*manifests, policy())
    return State(pool.snapshot(NOW), pool.policy, NOW)


def groups_of(state):
    return MigrationGroups(fit_for(state, Evenness.purpose(state.policy)), state.nodes.open)


@SEEDS
def test_the_best_moves(seed, monkeypatch):
    rng, model = random.Random(seed), UsageModel(("Dynamic", "Static")[seed % 2])
    sizes = [(rng.randint(8, 64), rng.randint(32, 512)) for _ in range(rng.choice([1, 2, 30]))]
    for number in range(rng.choice([2, 5, 40])):
        cores, memory = rng.choice(sizes)
        model.add_node(f"n{number}", Stats(None, cores, None, memory << 30))
    for number in range(300):  # Few sizes make many ties.
        cpu, memory = rng.choice([0, 0.1, 2, rng.random(), None]), rng.choice([1, 2, 16]) << 30
        model.add_workload(f"w{number}", Stats(cpu, rng.choice([0, 2, 2]), memory, memory), rng.choice(model.nodes()))
    pruned = [model.score_migrations(limit=limit) for limit in (1, 7, 400)]
    monkeypatch.setattr(
        ImbalanceAfter, "bounds", lambda self, rows, fine: np.zeros(len(self.exactly(np.arange(300)[rows])))
    )
    assert [model.score_migrations(limit=limit) for limit in (1, 7, 400)] == pruned


@SEEDS
def test_steadys_next_move(seed, monkeypatch):
    monkeypatch.setattr("trimtab.planning.search.best_move._BATCH", 1)
    state = state_of(random_pool(random.Random(seed), 8, 60))
    groups, nodes = groups_of(state), state.nodes.open
    search, everyone = MoveSearch(groups, Objective(state, nodes, [0, 1]), nodes), np.arange(len(groups))
    gains = search.gains(everyone, search.targets)
    scores = np.where(
        groups.targets(everyone) & (gains >= 1e-10), np.round(gains / search.cost[:, None], DIGITS), -np.inf
    )
    choice = search.best(np.ones(len(groups), bool), 1e-10)
    assert (choice.score if choice else -np.inf) == pytest.approx(scores.max(), abs=1e-12)
    assert choice is None or scores[choice.group, choice.target] == pytest.approx(scores.max(), abs=1e-12)


@SEEDS
def test_steadys_next_move_with_a_bonus_and_a_check(seed, monkeypatch):
    monkeypatch.setattr("trimtab.planning.search.best_move._BATCH", 1)
    rng, state = np.random.default_rng(seed), state_of(random_pool(random.Random(seed), 8, 60))
    groups, nodes = groups_of(state), state.nodes.open
    search, everyone = MoveSearch(groups, Objective(state, nodes, [0, 1]), nodes), np.arange(len(groups))
    gains, among = search.gains(everyone, search.targets), rng.random(len(groups)) < 0.8
    bonus, passes = rng.random(len(groups)) * np.abs(gains).max(), rng.random(gains.shape) < 0.3
    possible = groups.targets(everyone) & among[:, None] & passes
    scores = np.where(possible, (gains + bonus[:, None]) / search.cost[:, None], -np.inf)
    choice = search.best(among, -np.inf, bonus, [lambda batch: passes[batch]])
    assert (choice.group, choice.target) == np.unravel_index(scores.argmax(), scores.shape)


def test_the_usual_load_passes_over_only_groups_without_a_move():
    passed_over, with_a_move = 0, 0
    for seed in range(30):
        state = state_of(random_pool(random.Random(seed), 8, 60))
        smooth = state.workloads.trend[:, :2]
        history = smooth[:, :, None] * np.random.default_rng(seed).uniform(0.5, 1.5, state.workloads.history.shape)
        state.workloads = replace(state.workloads, smooth=smooth, history=history)
        groups = groups_of(state)
        hopeful, check = LastingGain(groups, state.nodes.open, lambda search: search.cost / 100).checks()
        has_a_move = check(np.arange(len(groups))).any(axis=1)
        assert hopeful[has_a_move].all(), seed
        passed_over, with_a_move = passed_over + (~hopeful).sum(), with_a_move + has_a_move.sum()
    assert min(passed_over, with_a_move) > 100


@SEEDS
def test_a_rules_tally_follows_moves_and_their_undoing(seed, monkeypatch):
    monkeypatch.setattr("trimtab.planning.state.tally._MANY", seed % 2 * 100)
    rng = random.Random(seed)
    state = state_of(random_pool(rng, 6, 30), rule("all", "Apart", {}, maxPerDomain=3))

    def costs():
        return [
            (each.cost(state), each.cost_change(state, each.members[:1]).tolist()) for each in rules_of(state).every.all
        ]

    before = costs()
    with state.savepoint():
        for mover in rng.sample(range(30), 10):
            node = rng.randrange(6)
            expected = (
                rules_of(state).every.cost(state, [mover]) + rules_of(state).every.cost_change(state, [mover])[node]
            )
            state.apply(state.step([mover], node, Evenness.purpose(state.policy)))
            assert rules_of(state).every.cost(state, [mover]) == expected
        for each in rules_of(state).every.all:
            assert state.tally(each.scope).placed == state.tally_of(each.scope, each.members).placed
    assert costs() == before


def test_headroom():
    answers = []
    for seed in range(40):
        rng = random.Random(seed)
        state = state_of(random_pool(rng, rng.choice([3, 6, 12]), 30, rng.choice([0.5, 1, 4])))
        quick = headroom.nodes_without_headroom(state)
        for index, name in enumerate(state.nodes.names):
            with state.savepoint():
                answers.append(bool(headroom.restart(state, np.arange(len(state.nodes)) == index)))
            assert (name in quick) == answers[-1], (seed, name)
    assert 0.1 < np.mean(answers) < 0.9


@SEEDS
def test_workloads_that_are_alike_are_refused_alike(seed, monkeypatch):
    rng = random.Random(seed)
    wishes = [{}, {}, {"nodeSelector": {"x": "y"}}, {"state": "Stopped"}, {"cpuPolicy": "Pinned"}]
    manifests = [node("a", labels={"x": "y"}), node("b"), rule("r", "Apart", ["w0", "w1", "w2", "w3"])]
    manifests += [workload(f"w{n}", memory=rng.choice([8, 30]), **rng.choice(wishes)) for n in range(25)]
    quick = list(Placer(state_of(manifests)).place_pending())
    monkeypatch.setattr(Placer, "_signature", lambda self, workload: workload)
    assert list(Placer(state_of(manifests)).place_pending()) == quick


@SEEDS
def test_a_table_keeps_its_order(seed):
    rng, table, expected = random.Random(seed), Table(np.dtype([("value", "f8")])), {}
    for _ in range(20):
        for _ in range(rng.choice([1, 3, 60])):
            name, value = str(rng.randrange(80)), rng.random()
            if rng.random() < 0.4:
                table.remove(name)
                expected.pop(name, None)
            else:
                table.put(name, name, (value,))
                expected[name] = value
        records, rows = table.copy()
        assert list(zip(records, rows["value"], strict=True)) == sorted(expected.items())
        assert dict(table.order().index) == {name: position for position, name in enumerate(sorted(expected))}
