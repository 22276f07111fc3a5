"""What keeps the operator's work small in a large pool."""

import pytest

from tests.support.builders import NOW, migration, node, policy, report, resource, several, workload
from tests.support.world import World, message
from trimtab.reconcile.event_filter import needs_decision


def test_only_news_that_could_change_a_decision_is_telling():
    world = World(node("a"), workload("w", "a"), report("a", (1, 4), NOW, w=(1, 4)), migration("m", "w")).tick()

    def telling(key, part=None, **changes):
        before = world.objects[key]
        return needs_decision(world.pool, before, before.replace(**{part: getattr(before, part).replace(**changes)}))

    guest, host = ("ComputeWorkload", "w"), ("ComputeNode", "a")
    assert not telling(guest, "status", placement=None, conditions=())
    assert not telling(host, "status", cpu_percent=99)
    assert not needs_decision(world.pool, world.objects["UsageReport", "a"], resource(report("a", (9, 9), NOW + 30)))
    assert telling(guest, "status", node_name="b")
    assert telling(guest, "metadata", labels={"a": "b"})
    assert telling(host, "metadata", generation=2)
    assert telling(("Migration", "m"), "status", message="Anything")
    assert needs_decision(world.pool, world.objects[guest], None)


def test_the_nodes_that_drifted_most_get_their_figures_first_and_the_rest_in_time():
    names = [f"n{number:02}" for number in range(60)]
    world = World(
        [node(name) for name in names], [report(name, (0, 0), NOW) for name in names], policy(resources=[])
    ).tick()
    world.apply([report(name, (round(0.16 * (5 + number), 2), 0), NOW + 1) for number, name in enumerate(names)])
    world.tick()
    assert [name for name in names if not world.node(name).status.cpu_percent] == names[:10]
    assert all(world.tick(10).node(name).status.cpu_percent for name in names[:1] + names[9:10])


@pytest.mark.parametrize("count", [3, 450])
def test_workloads_that_fit_nowhere_all_learn_why_and_hold_up_no_other(count):
    world = World(node("a"), several("large", count, memory=99), workload("small")).tick()
    assert world.where("small") == "a"
    world.apply(node("b", state="Cordoned"))
    waiting = [w for w in world.tick().of_kind("ComputeWorkload") if w.node_name is None]
    assert [message(w).partition(" (")[0] for w in waiting] == [
        "0/2 nodes are available: 1 is cordoned, 1 lacks memory"
    ] * count
