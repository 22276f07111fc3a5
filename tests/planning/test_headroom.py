"""Whether a pool survives the loss of a node, and that evenness does not cost it that."""

import pytest

from tests.support.builders import fixed, node, plan_of, policy, routes, rule, several, workload
from tests.support.world import World, message, reason

THREE = [node(name) for name in "abc"]


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        pytest.param([], (), id="empty"),
        pytest.param([fixed(name, 30) for name in "abc"], (), id="mobility is ignored"),
        pytest.param([fixed("a", 40), several("b", 3, "b", 10), several("c", 3, "c", 10)], ("a",), id="room in pieces"),
        pytest.param([several(name, 4, name, 10) for name in "abc"], (), id="spread over the rest"),
        pytest.param([several(name, 9, name, 5) for name in "abc"], tuple("abc"), id="too full"),
        pytest.param([[workload(n, n) for n in "abc"], rule("r", "Apart", "abc")], tuple("abc"), id="a required rule"),
        pytest.param(
            [[workload(n, n) for n in "abc"], rule("r", "Apart", "abc", preferred=True)], (), id="a preference"
        ),
        pytest.param(
            [fixed("a", 40), fixed("b", 40), node("c", state="Cordoned")], ("a", "b"), id="cordoned is no target"
        ),
        pytest.param([fixed("a", 90), node("a", availability="Offline")], (), id="offline is lost already"),
    ],
)
def test_nodes_without_headroom(manifests, expected):
    assert plan_of(THREE, manifests).without_headroom == expected


def test_the_policy_names_them():
    status = World(THREE, fixed("a", 40), several("b", 3, "b", 10), several("c", 3, "c", 10), policy()).tick().policy
    assert (status.status.survives_node_loss, status.status.nodes_without_headroom) == (False, ("a",))
    assert "If a fails" in message(status, "SurvivesNodeLoss")


@pytest.mark.parametrize("method", ["Steady", "Exhaustive"])
def test_evenness_does_not_take_the_only_place_of_a_large_workload(method):
    pool = THREE, fixed("a", 50), fixed("b", 20), workload("w", "b", 20)
    world = World(pool, policy(method=method)).settle()
    assert (world.moves(), reason(world.policy, "Balanced")) == ([], "KeepsHeadroom")
    lost_anyway = workload("picky", "a", 1, nodeSelector={"no": "where"})
    assert routes(plan_of(pool, lost_anyway, policy(method=method))) == [("w", "b", "c")]


def test_overload_may_cost_the_headroom():
    assert routes(
        plan_of(THREE, fixed("a", 50), fixed("b", 20), workload("w", "b", 20), policy(overloadPercent=60))
    ) == [("w", "b", "c")]
