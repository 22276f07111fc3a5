"""Whom a rule applies to: groupBy, display names, and selections that match nothing."""

import pytest

from tests.support.builders import (
    called,
    fixed,
    node,
    plan_of,
    policy,
    resource,
    routes,
    rule,
    several,
    workload,
    workload_set,
)
from tests.support.explanations import why
from tests.support.shared import SHARED
from tests.support.world import World, message, reason
from trimtab.controller.events import transitions
from trimtab.reconcile.event_filter import needs_decision

A, B, C = map(node, "abc")
SHOP, BLOG = {"app": "shop"}, {"app": "blog"}
RULES_ONLY = policy(resources=[])
CASES = SHARED / "cases" / "policy"


def by_app(type_, workloads=None, **spec):
    return rule("r", type_, workloads or {}, groupBy="app", **spec)


def stored(*manifests):
    return World(manifests, RULES_ONLY).settle().objects["PlacementRule", "r"]


def test_each_value_is_kept_apart_on_its_own():
    guests = several("shop", 2, "a", labels=SHOP), several("blog", 2, "a", labels=BLOG), several("plain", 3, "a")
    world = World(A, B, guests, by_app("Apart"), RULES_ONLY).settle()
    assert [name[:-1] for name in world.on("b")] == ["blog", "shop"]
    assert {move.spec.rule_ref.name for move in world.history.values()} == {"r"}
    assert sorted(move.status.expected.summary.partition(":")[0] for move in world.history.values()) == [
        "Repairs rule r for app=blog",
        "Repairs rule r for app=shop",
    ]
    status = world.objects["PlacementRule", "r"].status
    assert (status.members, status.violations) == (4, 0)
    world.apply(workload("plain1", "a", labels=SHOP))
    assert "cannot be satisfied: for app=shop, it has 3 members" in message(world.tick().objects["PlacementRule", "r"])


def test_each_value_is_kept_together_on_its_own():
    guests = [workload(f"{app}-{on}", on, 24, labels={"app": app}) for app in ("blog", "shop") for on in "ab"]
    world = World(A, B, C, guests, by_app("Together"), RULES_ONLY).settle()
    assert world.where("shop-a") == world.where("shop-b") != world.where("blog-a") == world.where("blog-b")


def test_with_away_from_only_the_same_value_counts():
    standby, primary = {"role": "standby"}, {"role": "primary"}
    guests = [workload("shop", "a", labels=SHOP | primary), workload("blog", "b", labels=BLOG | primary)]
    guests += [workload("none", "b", labels=primary), several("standby", 2, labels=SHOP | standby)]
    plan = plan_of(A, B, guests, by_app("Apart", standby, awayFrom={"selector": {"matchLabels": primary}}))
    assert [each.node for each in plan.placements] == ["b", "b"]


@pytest.mark.parametrize(("replicas", "expected"), [(2, "Scaled"), (3, "InsufficientCapacity")])
@pytest.mark.parametrize("key", ["app", "trimtab.dev/set"])
def test_a_set_may_be_the_first_with_its_value(key, replicas, expected):
    sets = [workload_set(app, replicas, workload("like", labels={"app": app})) for app in ("blog", "shop")]
    world = World(A, B, sets, rule("r", "Apart", {}, groupBy=key)).settle()
    assert [reason(each) for each in world.of_kind("ComputeWorkloadSet")] == [expected] * 2
    assert len(world.on("a")) == len(world.on("b")) == 2 * (expected == "Scaled")


def test_messages_name_the_value():
    guests = several("shop", 2, "a", labels=SHOP, mobility="Never"), workload("blog", "a", labels=BLOG)
    pool = A, B, guests, by_app("Apart")
    assert message(stored(pool)).startswith(
        "Rule r is broken for app=shop: 1 member has to move. shop2 breaks rule r for app=shop, and cannot move."
    )
    assert "3 members in 2 groups by app: shop1 (app=shop, on a)" in why("r", pool)["summary"]
    [blocked] = plan_of(A, guests[1], workload("new", labels=BLOG), by_app("Apart")).blocked
    assert "would break a required rule (r for app=blog)" in blocked.message


@pytest.mark.parametrize(
    ("name", "moved"),
    [("vm-1", ["vm-1"]), ("My DB", ["vm-1"]), ("my db", ["vm-1"]), ("VM-1", []), ("Web", ["vm-3"]), ("WEB", [])],
)
def test_a_name_means_what_it_means_to_a_command(name, moved):
    shown = {"vm-1": "My DB", "vm-2": "vm-1", "vm-3": "Web", "vm-4": "web"}
    guests = [called(workload(own, "a"), text) for own, text in shown.items()]
    plan = plan_of(A, B, called(C, "Big one"), guests, rule("r", "OnNodes", [name], ["Big one"]), RULES_ONLY)
    assert routes(plan) == [(each, "a", "c") for each in moved]


def test_a_rule_follows_a_change_of_display_name():
    before, after = workload("vm-1", "a"), called(workload("vm-1", "a"), "ci")
    world = World(A, B, before, fixed("a", 4), rule("r", "Apart", ["fixed-a"], awayFrom={"names": ["ci"]}), RULES_ONLY)
    assert "spec.awayFrom.names: there is no ci" in message(world.settle().objects["PlacementRule", "r"])
    assert needs_decision(world.pool, resource(before), resource(after))
    world.apply(after)
    assert world.settle().moves() == [("vm-1", "a", "b")]


def test_an_ambiguous_name_is_left_out_and_fails_the_check(trimtab):
    pool = [A, B, [called(each, "pg") for each in several("vm", 2, "a")], rule("r", "OnNodes", ["pg"], ["b"])]
    cause = "spec.workloads.names: pg is the display name of vm1 and vm2."
    assert (reason(stored(pool)), cause in message(stored(pool))) == ("AmbiguousName", True)
    result = trimtab.run("plan", "-f", "-", "--check", stdin=pool)
    assert (result.exit_code, cause in result.stderr, "matches no" in result.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("body", "words", "field"),
    [
        (rule("r", "OnNodes", BLOG, ["a"]), "matches no workload", "workloads"),
        (rule("r", "Apart", {}, groupBy="ap"), "matches no workload with the label ap", "workloads"),
        (rule("r", "OffNodes", SHOP, {"rack": "typo"}), "matches no node", "nodes"),
        (rule("r", "Apart", SHOP, awayFrom={}), "has no workload to keep away from", "awayFrom"),
    ],
)
def test_a_rule_that_matches_nothing_warns_and_fails_no_deployment(trimtab, body, words, field):
    pool = [A, workload("w", "a", labels=SHOP), body]
    found, text = stored(pool), f"Rule r {words}. Check spec.{field}."
    assert (found.status.condition("Ready").status, reason(found), message(found)) == ("True", "MatchesNothing", text)
    assert list(transitions(None, found)) == [(True, "MatchesNothing", text)]
    assert f"default/r {words}: check spec.{field}" in trimtab.run("plan", "-f", "-", stdin=pool).stderr
    assert text in trimtab.run("status", "-f", "-", stdin=pool).stdout


@pytest.mark.skipif(not CASES.is_dir(), reason="../shared/cases is absent")
def test_rules_over_five_hosts(trimtab):
    names = "five-hosts", "rule-by-display-name", "rule-matching-nothing"
    result = trimtab.run("plan", "--check", *(f"--filename={CASES / name}.yaml" for name in names))
    assert (result.exit_code, result.stdout.count("Rule pg-apart"), "pg-apart" in result.stderr) == (0, 1, False)
    assert "oracle-licence matches no workload" in result.stderr
