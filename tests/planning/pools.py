"""Seeded pools. `generate` mixes every feature, on nodes so small that the constraints decide."""

import random

from tests.support.builders import NOW, migration, node, policy, rule, with_counted, workload, workload_set

ARCH = "kubernetes.io/arch"
BANDWIDTH = "example.com/bandwidth"
MOBILITIES = ["Never", "Never", "Restart", "DiskCopy", "RestartAndDiskCopy"]
DISRUPTIONS = [[], [], ["Restart"], ["DiskCopy"], ["Restart", "DiskCopy"]]


class Dice(random.Random):
    def maybe(self, chance, value):
        return value if self.random() < chance else None

    def some(self, items, least, most):
        return self.sample(items, min(self.randint(least, most), len(items)))


def present(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


def generate(seed):
    dice = Dice(seed)
    names = [f"n{number}" for number in range(dice.randint(3, 6))]
    mixed = dice.random() < 0.3
    nodes = {name: _node(dice, name, mixed) for name in names}
    fill, workloads = dice.choice([0.3, 0.5, 0.7, 0.7, 0.85, 1]), []
    for name, host in nodes.items():
        guests, wanted = [], _gib(host["spec"]["capacity"]) * fill * dice.uniform(0.2, 1.3)
        while sum(_gib(guest["spec"]["resources"]) for guest in guests) + 4 < wanted and len(guests) < 5:
            guests.append(_workload(dice, f"w{len(workloads) + len(guests)}", names, host))
        workloads += guests
        if dice.random() < 0.25:
            used = sum(_gib(guest["spec"]["resources"]) for guest in guests) + dice.randint(0, 8)
            sample = dice.randint(1, 7), min(used, _gib(host["spec"]["capacity"])), dice.choice([NOW - 10, NOW - 900])
            host["spec"]["usage"] = node(name, used=sample)["spec"]["usage"]
    moves = [_move(dice, body, names) for body in dice.some(workloads, 0, 2) if dice.random() < 0.3]
    workloads += [_workload(dice, f"new{number}", names) for number in range(dice.choice([0, 0, 1, 2, 3]))]
    rules = [_rule(dice, f"r{number}", names, workloads) for number in range(dice.randint(0, 4)) if workloads]
    if dice.random() < 0.4:  # A bundle is rarely asked to move unless its node is drained.
        leaving = [name for name, host in nodes.items() if host["spec"].get("state") == "Draining"] or names
        members = [body["metadata"]["name"] for body in workloads if body["spec"].get("nodeName") == leaving[0]]
        rules.append(members[1:] and rule("bundle", "Together", members[:2], topologyKey=dice.maybe(0.3, "rack")))
    strategy = dice.choice(["Auto", "Global", "Drained", "Each", "Fill"])
    replicas = dice.maybe(0.25, workload_set("set", dice.randint(1, 3), _workload(dice, "template", names), strategy))
    settings = _policy(dice, names, workloads, consolidates=dice.random() < (0.6 if fill <= 0.5 else 0.05))
    rules += [_rule_by_side(dice, f"s{number}", workloads) for number in range(dice.choice([0, 1, 2])) if workloads]
    _rank(Dice(f"ranks {seed}"), [*workloads, *([replicas["spec"]["template"]] if replicas else [])])
    return list(filter(None, [settings, *nodes.values(), *workloads, *rules, *moves, replicas]))


def _rank(dice, bodies):
    for body in bodies if dice.random() < 0.5 else ():
        ranks = {"priority": dice.maybe(0.6, dice.choice([-5, 10, 10, 99])), "approval": dice.maybe(0.2, "Required")}
        body["spec"] |= present(ranks)


def _gib(amounts):
    return int(amounts["memory"].removesuffix("Gi"))


def _node(dice, name, mixed):
    cpu, paired, model = dice.choice([4, 8, 8, 16]), dice.random() < 0.2, dice.choice(["a100", "a100", "t4"])
    labels = {
        "rack": dice.maybe(0.85, dice.choice(["left", "middle", "right"])),
        "disk": dice.maybe(0.6, "ssd"),
        ARCH: dice.maybe(0.8, dice.choice(["amd64", "arm64"]) if mixed else "amd64"),
    }
    gpus = [
        {"address": f"0000:4{number}:00.0", "model": model, "iommuGroup": number // 2 if paired else number}
        for number in range(dice.randint(1, 3))
    ]
    halves = [{"cpus": f"0-{cpu // 2 - 1}"}, {"cpus": f"{cpu // 2}-{cpu - 1}"}]
    body = node(
        name,
        cpu,
        dice.choice([32, 48, 64]),
        labels=present(labels),
        state=dice.maybe(0.22, dice.choice(["Draining", "Draining", "Draining", "Cordoned"])),
        availability=dice.maybe(0.05, dice.choice(["Offline", "Maintenance"])),
        reserved=dice.maybe(0.2, {"cpu": 1, "memory": "4Gi"}),
        topology=present({"numa": dice.maybe(0.4, halves), "reservedCpus": dice.maybe(0.2, "0")}) or None,
        gpus=dice.maybe(0.5, gpus),
    )
    return with_counted(body, dice.randint(2, 4), BANDWIDTH) if dice.random() < 0.7 else body


def _workload(dice, name, nodes, host=None):
    """Nothing keeps a running workload within what its node has, so some run without an allocation."""
    on, pins = host and host["metadata"]["name"], dice.random() < 0.15
    memory, cpu = (
        dice.choice([2, 4, 6, 8, 12, 16, 20]),
        dice.choice([0.5, 1, 1.5, 2, 3] if pins else [1, 1, 2, 2, 4, 6]),
    )
    sample = cpu * dice.choice([0.05, 0.25, 0.75]), memory * dice.choice([0.5, 1, 1])
    gpus = present({"count": dice.choice([1, 1, 2]), "models": dice.maybe(0.3, ["a100"])})
    gpus = dice.maybe(0.2 if not host or "gpus" in host["spec"] else 0.01, gpus)
    choices = [
        {"only": dice.some(nodes, 2, 3)},
        {"except": dice.some(nodes, 1, 2)},
        {"require": {"rack": ["left", "right"]}},
        {"prefer": {"disk": ["ssd"]}},
        {"allowCordoned": True},
    ]
    body = workload(
        name,
        on,
        memory,
        cpu,
        used=dice.choice([sample, sample, sample, sample, None, (*sample, NOW - 900)]) if host else None,
        labels={"app": dice.choice(["web", "db", "mail", "ci", "dns"])},
        cpuPolicy="Pinned" if pins else None,
        gpus=gpus,
        state=host and dice.maybe(0.08, "Stopped"),
        lockedBy=host and dice.maybe(0.06, "backup"),
        mobility=dice.maybe(0.15, dice.choice(MOBILITIES)) or (gpus and dice.maybe(0.8, "Live")),
        rebalance=dice.maybe(0.06, False),
        nodeSelector=dice.maybe(0.08, {"disk": "ssd"}),
        nodes=dice.maybe(0.15, dice.choice(choices)),
    )
    asks = dice.random() < (0.2 if not host or BANDWIDTH in host["spec"]["capacity"] else 0.01)
    return with_counted(body, dice.randint(1, 2), BANDWIDTH) if asks else body


def _move(dice, body, nodes):
    name, spec = body["metadata"]["name"], body["spec"]
    if "gpus" in spec or "cpuPolicy" in spec:
        return None
    target = dice.choice([other for other in nodes if other != spec["nodeName"]])
    move = migration(f"move-{name}", name, spec["nodeName"], target, "Running")
    if BANDWIDTH in spec["resources"]:
        move["status"]["allocation"] = {"nodeName": target, "resources": spec["resources"]}
    return move


def _rule(dice, name, nodes, workloads):
    kind = dice.choice(["Apart", "Apart", "Together", "Together", "OnNodes", "OffNodes"])
    anchor = dice.choice(workloads)
    neighbours = [body for body in workloads if body["spec"].get("nodeName") == anchor["spec"].get("nodeName")]
    among = neighbours if kind == "Together" and dice.random() < 0.5 else workloads
    members = dice.maybe(0.2, anchor["metadata"]["labels"]) or [b["metadata"]["name"] for b in dice.some(among, 2, 3)]
    preferred = dice.random() < 0.3
    if kind in ("OnNodes", "OffNodes"):
        return rule(name, kind, members, dice.maybe(0.3, {"disk": "ssd"}) or dice.some(nodes, 1, 2), preferred)
    most = dice.maybe(0.2, 2) if kind == "Apart" else None
    return rule(name, kind, members, None, preferred, topologyKey=dice.maybe(0.35, "rack"), maxPerDomain=most)


def _rule_by_side(dice, name, workloads):
    """With awayFrom, groupBy or both. The two sides may overlap, and a selector may take in a set's replicas."""

    def selection():
        names = {"names": [body["metadata"]["name"] for body in dice.some(workloads, 1, 4)]}
        return dice.maybe(0.4, {"selector": {"matchLabels": dice.choice(workloads)["metadata"]["labels"]}}) or names

    kind = dice.choice(["Apart", "Apart", "Apart", "Together"])
    away = dice.maybe(0.75, selection()) if kind == "Apart" else None
    group_by = dice.maybe(0.25, "app") if away else "app"
    body = rule(name, kind, [], None, dice.random() < 0.25, topologyKey=dice.maybe(0.35, "rack"), groupBy=group_by)
    everything = dice.maybe(0.6 if group_by else 0.03, {"selector": {}})
    return body | {"spec": body["spec"] | present({"workloads": everything or selection(), "awayFrom": away})}


def _policy(dice, nodes, workloads, consolidates):
    memory_percent = dice.choice([100, 100, 100, 90, 130])
    body = policy(
        usage={"basis": dice.choice(["Dynamic", "Dynamic", "Static"])},
        overcommit=present(
            {
                "memoryPercent": memory_percent,
                "drainMemoryPercent": dice.maybe(0.2, memory_percent + 25),
                "cpuPercent": dice.maybe(0.3, dice.choice([100, 200, 300])),
                "countStopped": dice.maybe(0.2, True),
            }
        ),
        placement={"method": dice.choice(["Topsis", "Topsis", "Topsis", "MostIdle", "Pack"])},
        migrations={"allowForDrain": dice.choice(DISRUPTIONS), "allowForBalance": dice.choice(DISRUPTIONS)},
        method=dice.choice(["Steady", "Steady", "Exhaustive", "Topsis"]),
        thresholdPercent=dice.choice([5, 20]),
        floorPercent=dice.choice([0, 40]),
        overloadPercent=dice.choice([70, 90]),
        maxMoves=dice.choice([2, 10]),
    )
    node_changes = [{"state": "Draining"}, {"state": "Active"}, {"reserved": {"cpu": 1, "memory": "8Gi"}}]
    workload_changes = [{"mobility": "Never"}, {"mobility": "Live"}, {"rebalance": False}]
    overrides = {
        "nodes": [{"names": dice.some(nodes, 1, 2)} | change for change in dice.some(node_changes, 0, 2)],
        "workloads": [
            {"selector": {"matchLabels": dice.choice(workloads)["metadata"]["labels"]}} | change
            for change in dice.some(workload_changes, 0, 2)
            if workloads
        ],
    }
    consolidation = {"enabled": True, "belowPercent": 50, "upToPercent": 85, "keepHeadroom": dice.random() < 0.3}
    body["spec"] |= present(
        {"overrides": dice.maybe(0.3, overrides), "consolidation": consolidation if consolidates else None}
    )
    return body


def tight(dice, capacities, total, sizes=(7, 63)):
    """Workloads of `total` GiB in all, strewn over nodes of these `capacities`, as {name: (node, GiB)}."""
    while True:
        free, placed, left = dict(capacities), {}, total
        while left >= sizes[0]:
            size = min(dice.randint(*sizes), left)
            if not (fitting := [name for name in free if free[name] >= size]):
                break
            host = dice.choice(fitting)
            placed[f"w{len(placed)}"] = host, size
            free[host] -= size
            left -= size
        else:
            return placed


def kept_apart(dice, placed, count):
    """Groups of two or three workloads, each on a node of its own."""
    groups = ({placed[name][0]: name for name in dice.some(list(placed), 2, 3)} for _ in range(count))
    return [list(group.values()) for group in groups if len(group) > 1]


def manifests_of(capacities, placed, draining=(), apart=(), together=(), fixed=()):
    """The pool of `tight`, with balancing off."""
    return [
        policy(resources=[]),
        *(node(name, 64, size, state="Draining" if name in draining else None) for name, size in capacities.items()),
        *(workload(name, *at, cpu=1, mobility="Never" if name in fixed else None) for name, at in placed.items()),
        *(rule(f"apart{number}", "Apart", group) for number, group in enumerate(apart)),
        *(rule(f"together{number}", "Together", group) for number, group in enumerate(together)),
    ]
