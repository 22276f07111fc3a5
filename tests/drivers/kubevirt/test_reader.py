"""What the KubeVirt driver makes of a cluster. Its requests and its moves are left to test_driver.py."""

import pytest

from tests.drivers.kubevirt.builders import HOSTNAME, KVM, among, cpu_labels, launcher, node, on_nodes, pod, vmi
from tests.support.builders import plan_of, policy, resource, routes
from trimtab.api.base import is_name
from trimtab.drivers.kubevirt.admission import check
from trimtab.drivers.kubevirt.objects import Node, Vmi, workload_name
from trimtab.drivers.kubevirt.pods import read_pod, requests_of
from trimtab.drivers.kubevirt.reader import describe
from trimtab.drivers.kubevirt.view import View
from trimtab.drivers.platform import Move, NotNowError, RefusedError

MEMORY = "requests.trimtab.dev/memory"
WEB = {"app": "web"}
TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


def view(nodes, vmis, pods=(), vmims=(), launchers=None):
    pods = [*(map(launcher, vmis) if launchers is None else launchers), *pods]
    return View(
        "pool",
        True,
        {each.name: each for each in map(Node, nodes)},
        {each.workload: each for each in map(Vmi, vmis)},
        vmims,
        [read_pod(body, {"vms": {}, "other": {"team": "x"}}) for body in pods],
        {},
    )


def specs(seen):
    found = describe(seen).found
    assert [problem for each in found for problem in resource(each.manifest()).problems()] == []
    return {each.name: each.spec for each in found}


def barred(seen, name="vms.vm"):
    return specs(seen)[name].get("nodes", {}).get("except", [])


def drained(seen, name):
    bodies = [found.manifest() for found in describe(seen).found]
    next(body for body in bodies if body["metadata"]["name"] == name)["spec"]["state"] = "Draining"
    return routes(plan_of(bodies, policy()))


def move(seen, name, source="a", target="b"):
    workload = next(resource(found.manifest()) for found in describe(seen).found if found.name == name)
    return Move(f"move-{name}", name, workload, source, target)


def test_names_are_distinct_across_namespaces():
    pairs = [("a-b", "c"), ("a", "b-c"), ("a", "b.c"), ("n" * 63, "v" * 253), ("n" * 63, "v" * 252 + "w")]
    names = {workload_name(*pair) for pair in pairs}
    assert (len(names), all(map(is_name, names))) == (5, True)


@pytest.mark.parametrize(
    ("domain", "status", "size"),
    [
        ({"cpu": {"sockets": 2, "threads": 2}, "memory": {"guest": "1Gi"}}, {}, (4, 1 << 30)),
        ({"resources": {"requests": {"cpu": "1500m", "memory": "1500m"}}}, {}, (2, 2)),
        ({"resources": {"limits": {"memory": "1G"}}}, {}, (1, 10**9)),
        (
            {"cpu": {"sockets": 8}, "memory": {"guest": "8Gi"}},
            {"currentCPUTopology": {"sockets": 3, "cores": 2}, "memory": {"guestCurrent": "2Gi"}},
            (6, 2 << 30),
        ),
    ],
)
def test_size(domain, status, size):
    guest = Vmi({"spec": {"domain": domain}, "status": status})
    assert (guest.vcpus(), guest.memory()) == size


def test_requests_count_sidecars_init_containers_overhead_and_resizes():
    def container(name, cpu, **more):
        return {"name": name, "resources": {"requests": {"cpu": cpu}}} | more

    spec = {
        "initContainers": [container("side", "1", restartPolicy="Always"), container("init", "4")],
        "containers": [container("main", "2")],
        "overhead": {"cpu": "100m"},
    }
    assert requests_of({"spec": spec}) == {"cpu": 5100, "pods": 1000}
    assert requests_of({"spec": spec, "status": {"containerStatuses": [container("main", "6")]}})["cpu"] == 7100
    assert requests_of({"spec": spec | {"resources": {"requests": {"cpu": "9"}}}})["cpu"] == 9100


def test_a_node_offers_what_other_pods_leave():
    nodes = [node("a", allocatable={"memory": "52Gi", "hugepages-1Gi": "10Gi"})]
    spec = specs(view(nodes, [vmi("vm", "a")], [pod("db", "a", {"cpu": "2", "memory": "12Gi"}, "other")]))["a"]
    counted = {MEMORY: "40Gi", "requests.trimtab.dev/cpu": "13", "requests.trimtab.dev/pods": "109", KVM: "1k"}
    assert spec["capacity"] == {"cpu": "16", "memory": "64Gi"} | counted
    assert spec["reserved"] == {"cpu": "1", "memory": "2Gi"}


@pytest.mark.parametrize(
    ("other", "availability"),
    [
        (node("b", unschedulable=True, taints=[TAINT | {"key": "node.kubernetes.io/unschedulable"}]), "Maintenance"),
        (node("b", ready="Unknown"), "Offline"),
        (node("b", {"kubevirt.io/schedulable": "false"}), "Offline"),
    ],
)
def test_a_closed_node_changes_no_workload(other, availability):
    found = specs(view([node("a"), other], [vmi("vm", "a")]))
    assert found["b"]["availability"] == availability
    assert found["vms.vm"] == specs(view([node("a"), node("b")], [vmi("vm", "a")]))["vms.vm"]


@pytest.mark.parametrize(
    ("target", "settings", "fits"),
    [
        (node("b", taints=[TAINT]), {}, False),
        (node("b", taints=[TAINT | {"effect": "PreferNoSchedule"}]), {}, True),
        (node("b", taints=[TAINT]), {"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        (node("b", taints=[TAINT]), {"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        (node("b", taints=[TAINT]), {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, False),
        (node("b"), {"nodeSelector": {HOSTNAME: "host-a"}}, False),
        (node("b", {HOSTNAME: "host-a"}), {}, False),
        (node("b", {"n": "5"}), {"affinity": on_nodes(("n", "Lt", "5"), ("n", "Gt", "4"))}, True),
        (node("b", {"n": "x"}), {"affinity": on_nodes(("n", "Gt", "4"), ("n", "NotIn", "x"))}, False),
        (node("b", cpu=cpu_labels("Haswell", ["Haswell"])), {}, False),
        (node("b", cpu=cpu_labels("Icelake", ["Skylake", "Icelake"])), {}, True),
        (node("b", cpu=cpu_labels("Icelake", ["Skylake"])), {"cpu": {"model": "host-passthrough"}}, False),
        (node("b", cpu=cpu_labels(features=[])), {}, False),
        (node("b", cpu=cpu_labels(features=[])), {"cpu": {"model": "Skylake"}}, True),
        (node("b", cpu=cpu_labels(vendor="AMD")), {"cpu": {"model": "Skylake"}}, False),
        (node("b"), {"cpu": {"model": "Skylake", "features": [{"name": "avx"}]}}, False),
    ],
)
def test_targets(target, settings, fits):
    assert ("b" not in barred(view([node("a"), target], [vmi("vm", "a", **settings)]))) == fits


def test_a_vm_that_has_moved_keeps_its_first_cpu_model_but_not_its_last_target():
    guest = vmi("vm", "new")
    moved = launcher(guest)
    moved["spec"]["nodeSelector"] |= {HOSTNAME: "host-new", "cpu-model-migration.node.kubevirt.io/Skylake": "true"}
    nodes = [node("old"), node("new", cpu=cpu_labels("Icelake", ["Skylake", "Icelake"]))]
    assert (barred(view(nodes, [guest])), barred(view(nodes, [guest], launchers=[moved]))) == (["old"], [])


@pytest.mark.parametrize(
    ("affinity", "neighbour", "expected"),
    [
        (among("podAntiAffinity", {"app": "db"}), {}, ["b"]),
        (among("podAntiAffinity", {"app": "db"}), {"namespace": "other"}, []),
        (among("podAntiAffinity", {"app": "db"}, namespaceSelector={}), {"namespace": "other"}, ["b"]),
        ({}, {"affinity": among("podAntiAffinity", WEB)}, ["b"]),
        (among("podAffinity", {"app": "db"}), {}, ["c"]),
        # Its own source pod still runs when the target pod is scheduled.
        (among("podAntiAffinity", WEB, "zone"), {}, ["c"]),
        (among("podAffinity", WEB, "zone"), {}, ["b"]),
    ],
)
def test_affinity_between_pods(affinity, neighbour, expected):
    nodes = [node("a", {"zone": "1"}), node("b", {"zone": "2"}), node("c", {"zone": "1"})]
    guest = vmi("vm", "a", labels=WEB, affinity=affinity)
    assert barred(view(nodes, [guest], [pod("db", "b", labels={"app": "db"}, **neighbour)])) == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"status": {"conditions": [{"type": "LiveMigratable", "status": "False", "reason": "Disks"}]}}, "(Disks)"),
        ({"status": {"conditions": []}}, "LiveMigratable"),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}, "topologySpreadConstraints"),
        ({"schedulerName": "stork"}, "stork"),
        ({"resourceClaims": [{"name": "gpu"}]}, "resourceClaims"),
    ],
)
def test_what_cannot_be_expressed_blocks_and_says_so(settings, words):
    seen = view([node("a"), node("b")], [vmi("vm", "a", **settings)])
    assert words in specs(seen)["vms.vm"]["mobilityNote"]
    assert drained(seen, "a") == []
    with pytest.raises(RefusedError, match=words):
        check(seen, move(seen, "vms.vm"), [])


def test_others_migrations_lock_a_vm_and_use_capacity_and_the_pools_own_do_neither():
    guest = vmi("vm", "a")
    second = launcher(guest | {"status": {"nodeName": "b"}}, "second")

    def during(labels):
        vmim = {"metadata": {"name": "m", "namespace": "vms", "labels": labels}, "spec": {"vmiName": "vm"}}
        found = specs(view([node("a"), node("b")], [guest], [second], [vmim]))
        return found["vms.vm"].get("lockedBy"), found["b"]["capacity"][MEMORY]

    assert during({}) == ("the migration m", f"{62 * 1024 - 4352}Mi")
    assert during({"trimtab.dev/pool": "pool"}) == (None, "62Gi")


def test_a_listing_without_pods_is_not_free_capacity():
    node_, workload = sorted(describe(view([node("a")], [vmi("vm", "a")], launchers=[])).found, key=lambda f: f.name)
    assert (node_.spec["capacity"][MEMORY], node_.unsure) == ("0", {"capacity"})
    assert (workload.spec["lockedBy"], "resources" in workload.unsure) == ("a missing launcher pod", True)


def test_an_unreadable_vmi_stops_nothing_else_and_still_uses_capacity():
    inventory = describe(view([node("a")], [vmi("odd", "a", 0), vmi("vm", "a")]))
    assert [found.name for found in inventory.found] == ["vms.vm", "a"]
    assert inventory.kept == {("ComputeWorkload", "vms.odd")}
    assert "vms/odd (spec.domain.memory.guest" in inventory.warnings[0].message
    assert inventory.found[1].spec["capacity"][MEMORY] == f"{62 * 1024 - 256}Mi"


def test_the_sum_of_requests_limits_moves_to_one_node():
    """The guests' 8 GiB would fit. With their launchers' overhead, only one does."""
    seen = view([node("a"), node("b")], [vmi("x", "a"), vmi("y", "a")], [pod("db", "b", {"memory": "54Gi"})])
    assert len(drained(seen, "a")) == 1
    check(seen, move(seen, "vms.y"), [])
    with pytest.raises(RefusedError, match="b is short of memory: the launcher pod requests 4352Mi, and 3840Mi is"):
        check(seen, move(seen, "vms.y"), [move(seen, "vms.x")])


def test_a_move_waits_for_the_source_pod_of_the_move_before():
    left = launcher(vmi("x", "b", 60))
    seen = view([node("a"), node("b"), node("c")], [vmi("x", "c", 60), vmi("y", "a")], [left])
    with pytest.raises(NotNowError, match="until a pod has left"):
        check(seen, move(seen, "vms.y"), [])


def test_vms_with_anti_affinity_are_not_sent_to_one_node():
    guests = [vmi(name, "a", labels=WEB, affinity=among("podAntiAffinity", WEB)) for name in "xy"]
    seen = view([node("a"), node("b")], guests)
    assert len(drained(seen, "a")) == 1
    with pytest.raises(RefusedError, match="anti-affinity"):
        check(seen, move(seen, "vms.y"), [move(seen, "vms.x")])


def test_one_sided_anti_affinity_does_not_separate_the_vms_that_it_selects():
    webs = [vmi(f"w{number:03}", "b", labels=WEB) for number in range(101)]
    found = specs(view([node("a"), node("b")], [vmi("db", "a", affinity=among("podAntiAffinity", WEB)), *webs]))
    [rule] = (spec for spec in found.values() if "type" in spec)
    assert (rule["workloads"], len(rule["awayFrom"]["names"])) == ({"names": ["vms.db"]}, 101)
    assert found["vms.db"]["mobility"] == "Live"


@pytest.mark.parametrize("mutual", [False, True])
def test_two_kinds_of_vm_that_must_not_meet_get_one_rule_and_a_node_each(mutual):
    avoids_db = {"affinity": among("podAntiAffinity", {"app": "db"})} if mutual else {}
    guests = [vmi(f"db{n}", "a", labels={"app": "db"}, affinity=among("podAntiAffinity", WEB)) for n in "12"]
    guests += [vmi(f"web{n}", "a", labels=WEB, **avoids_db) for n in "12"]
    seen = view([node("a"), node("b"), node("c")], guests)
    assert sum("type" in spec for spec in specs(seen).values()) == 1
    targets = [target for _, _, target in sorted(drained(seen, "a"))]
    assert targets in (list("bbcc"), list("ccbb"))


def test_a_node_with_overcommitted_guests_can_be_drained():
    guests = [vmi(name, "a", 40) for name in "xy"]
    launchers = [launcher(vmi(name, "a", 20)) for name in "xy"]
    seen = view([node("a"), node("b"), node("c")], guests, launchers=launchers)
    assert sorted(target for _, _, target in drained(seen, "a")) == ["b", "c"]
