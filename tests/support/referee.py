"""Checks of a pool that share no code with the planner: plain loops over the resources."""

from collections import Counter, defaultdict


def chosen(selection, objects):
    selector = selection.selector
    return [
        o.name
        for o in objects
        if o.name in selection.names or (selector and selector.match_labels.items() <= o.metadata.labels.items())
    ]


def groups(rule, workloads):
    """The members, and the workloads of awayFrom, for each value of its groupBy."""
    spec, key = rule.spec, rule.spec.group_by
    values = sorted({w.metadata.labels[key] for w in workloads if key in w.metadata.labels}) if key else [None]
    for value in values:
        among = [w for w in workloads if w.metadata.labels.get(key) == value]
        yield chosen(spec.workloads, among), chosen(spec.away_from, among) if spec.away_from else []


def breaches(rule, nodes, workloads, places):
    """How badly a rule is broken, where `places` gives each workload's nodes: two while it moves."""
    return sum(group_breaches(rule, nodes, *group, places) for group in groups(rule, workloads))


def group_breaches(rule, nodes, members, away, places):
    spec, labels = rule.spec, {node.name: node.metadata.labels for node in nodes}
    members = [name for name in members if places.get(name)]
    if spec.nodes is not None:
        named = chosen(spec.nodes, nodes)
        return sum((node in named) != (spec.type == "OnNodes") for name in members for node in set(places[name]))

    def domain(node):
        return labels[node].get(spec.topology_key, node)

    if spec.away_from:
        pairs = {frozenset([member, other]) for member in members for other in away if other != member}
        return sum(len(set.intersection(*({*map(domain, places.get(n, ()))} for n in pair))) for pair in pairs)
    if spec.type == "Together":
        return len(members) - max(Counter(domain(places[name][-1]) for name in members).values(), default=0)
    counts = Counter(d for name in members for d in {domain(node) for node in places[name]})
    return sum(max(count - spec.max_per_domain, 0) for count in counts.values())


def overfill(nodes, workloads, places, percent=100):
    """Bytes of running workloads' sizes beyond each node's limit."""
    booked = defaultdict(int)
    for workload in workloads:
        for node in set(places.get(workload.name, ())):
            record = workload.status.allocation  # It stands for the size while a resize cannot be met.
            booked[node] += ((record and record.resources) or workload.spec.resources).memory * (
                workload.spec.state == "Running"
            )
    limits = {n.name: (n.spec.capacity.memory - n.spec.reserved.memory) * percent / 100 for n in nodes}
    return {name: max(booked[name] - limit, 0) for name, limit in limits.items()}


class Referee:
    """Watches a World write by write: no node gets fuller past its limit, and no limit on moves is exceeded."""

    def __init__(self, world):
        self._phases = {}
        world.checks.append(self)
        world.before_writes.append(self._remember)

    def _remember(self, world):
        self._before = self._measure(world)

    def __call__(self, world):
        (fills, broken), (old_fills, old_broken) = self._measure(world), self._before
        # Following a move that somebody else made is no decision of the operator's.
        written = world.writes[-1].resource
        if (
            written.kind != "ComputeWorkload"
            or world.overwritten is None
            or world.overwritten.status.observed_node_name == written.status.observed_node_name
        ):
            assert all(fills[name] <= old_fills[name] for name in fills), "a node is overfilled"
            assert all(broken[name] <= old_broken[name] for name in broken), "a required rule is broken"
        limits, under_way = world.pool.policy.migrations, world.migrations("Admitted", "Running")
        assert len(under_way) <= limits.max_concurrent
        assert max(Counter(m.source for m in under_way).values(), default=0) <= limits.max_concurrent_per_source
        assert max(Counter(m.target for m in under_way).values(), default=0) <= limits.max_concurrent_per_target
        uids = {w.metadata.uid for w in world.of_kind("ComputeWorkload")}
        assert all(
            world.workload(m.spec.workload).last_move.hold
            for m in under_way
            if m.status.admission_time and m.workload_uid in uids
        )
        assert len({m.spec.workload for m in under_way}) == len(under_way), "two moves of one workload are under way"
        live = Counter(m.spec.workload for m in world.migrations() if not m.ended and m.planned)
        assert max(live.values(), default=0) <= 1
        for uid, migration in world.history.items():
            assert self._phases.get(uid, migration.phase) == migration.phase, "an ended phase changed"
            if migration.ended:
                self._phases[uid] = migration.phase

    def _measure(self, world):
        nodes, workloads = world.of_kind("ComputeNode"), world.of_kind("ComputeWorkload")
        names = {node.name for node in nodes}
        places = {
            w.name: [node for node in (w.node_name, w.last_move.hold and w.last_move.hold.target) if node in names]
            for w in workloads
        }
        overcommit = world.pool.policy.overcommit
        rules = [
            r for r in world.of_kind("PlacementRule") if r.spec.enforcement == "Required" and r.spec.type != "Together"
        ]
        return (
            overfill(nodes, workloads, places, overcommit.drain_memory_percent or overcommit.memory_percent),
            {rule.name: breaches(rule, nodes, workloads, places) for rule in rules},
        )
