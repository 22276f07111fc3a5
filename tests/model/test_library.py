"""The public API, beyond what the vectors cover."""

import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trimtab
from trimtab import Candidate, Stats, UsageModel

GIB = 1 << 30


def host(cpu=0, memory=0):
    return Stats(cpu=cpu, max_cpu=16, memory=memory * GIB, max_memory=64 * GIB)


def guest(cpu=1, memory=4, max_cpu=2):
    return Stats(cpu=cpu, max_cpu=max_cpu, memory=memory * GIB, max_memory=8 * GIB)


@pytest.fixture
def model():
    model = UsageModel()
    model.add_node("b", host())
    model.add_node("a", host(4, 16))
    model.add_workload("vm", guest(), node="a")
    return model


def test_the_public_surface():
    assert trimtab.__all__ == ["Candidate", "Stats", "UsageModel"]


def test_membership_and_removal(model):
    assert (model.nodes(), "a" in model, "vm" in model) == (["a", "b"], True, False)
    model.remove_node("absent")
    model.remove_workload("absent")
    model.remove_node("a")
    model.add_node("a", host())
    model.add_workload("vm", guest(), node="b")
    assert [(move.source, move.target) for move in model.score_migrations()] == [("b", "a")]


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (lambda m: m.add_node("a", host()), "duplicate-node"),
        (lambda m: m.add_workload("vm", guest(), "b"), "duplicate-resource"),
        (lambda m: m.add_workload("x", guest(), "c"), "unknown-node"),
        (lambda m: m.add_workload("x", guest(), "a", target="c"), "unknown-node"),
        (lambda m: m.score_migrations([Candidate("vm", ["vm"], ["c"])]), "unknown-node"),
        (lambda m: m.score_migrations(method="Best"), "invalid-method"),
        (lambda m: Stats(cpu=float("nan")), "invalid-stats"),
        (lambda m: Stats(max_memory=-1), "invalid-stats"),
    ],
)
def test_a_refusal_changes_nothing(model, action, reason):
    before = model.score_migrations()
    with pytest.raises(ValueError, match=r"\w") as refusal:
        action(model)
    assert (refusal.value.reason, model.score_migrations()) == (reason, before)


def test_an_empty_model_has_empty_answers():
    model = UsageModel()
    assert (model.score_nodes(guest()), model.imbalance(), model.score_migrations()) == ([], 0, [])
    assert model.score_migrations([], method="Topsis") == []


def test_rounding_noise_is_not_a_score():
    model = UsageModel()
    for name in "abc":
        model.add_node(name, Stats(cpu=0.258, max_cpu=24, memory=GIB, max_memory=96 * GIB))
    assert model.score_nodes(Stats(max_cpu=2, max_memory=4 * GIB)) == [("a", 0), ("b", 0), ("c", 0)]


def test_a_node_without_capacity_is_left_out(model):
    before = model.score_nodes(guest()), model.imbalance(), model.score_migrations()
    model.add_node("aa", Stats(max_cpu=4))
    assert (model.score_nodes(guest()), model.imbalance(), model.score_migrations()) == before


def test_a_moving_workload_takes_room_on_its_target(model):
    model.add_workload("moving", guest(2, 6), node="a", target="b")
    assert (model.node_stats("a"), model.node_stats("b")) == (host(4, 16), host(2, 6))


def test_the_source_is_no_target(model):
    assert [move.target for move in model.score_migrations([Candidate("vm", ["vm"], ["a", "b"])])] == ["b"]


WORKLOADS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 8), st.integers(1, 32)), min_size=1, max_size=8)


def static_model(workloads):
    model = UsageModel("Static")
    for name, cores in zip("abc", (8, 16, 48), strict=True):
        model.add_node(name, Stats(max_cpu=cores, max_memory=4 * cores * GIB))
    for number, (node, cores, memory) in enumerate(workloads):
        model.add_workload(str(number), Stats(max_cpu=cores, max_memory=memory * GIB), node)
    return model


@given(WORKLOADS)
def test_a_predicted_imbalance_is_the_one_that_the_move_gives(workloads):
    """CPU sizes of 0 included, which Proxmox mispredicts."""
    moves = static_model(workloads).score_migrations(limit=100)
    assert len(moves) == 2 * len(workloads)
    assert all(one.imbalance <= other.imbalance + 1e-8 for one, other in pairwise(moves))
    for move in moves:
        after = [(move.target, *w[1:]) if str(number) == move.workload else w for number, w in enumerate(workloads)]
        assert static_model(after).imbalance() == pytest.approx(move.imbalance, abs=1e-12)


def test_the_best_moves_of_a_large_pool_are_the_head_of_the_whole_list():
    model = UsageModel("Static")
    for number in range(60):
        model.add_node(f"n{number:02}", host())
    for number in range(1200):
        model.add_workload(f"w{number:04}", guest(max_cpu=1 + number % 3), f"n{number * number % 60:02}")
    for method in ("Exhaustive", "Topsis"):
        assert model.score_migrations(limit=7, method=method) == model.score_migrations(None, 3000, method)[:7]


def lines_run(action):
    lines = []
    sys.settrace(lambda *_: lambda *_: lines.append(1))
    try:
        action()
    finally:
        sys.settrace(None)
    return len(lines)


def test_updating_one_workload_takes_the_same_steps_in_any_pool():
    def steps(size):
        model = static_model([("a", 1, 1)] * size)
        return lines_run(lambda: (model.remove_workload("0"), model.add_workload("0", guest(), "a")))

    assert steps(10) == steps(2000) > 0
