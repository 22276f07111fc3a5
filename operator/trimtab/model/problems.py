"""What is wrong with an object, given the pool that it is in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trimtab.allocation.demand import demand_problems
from trimtab.api.base import Problem, Resource
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode
from trimtab.api.rule import PlacementRule
from trimtab.api.selectors import Selection
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.api.workload_set import ComputeWorkloadSet
from trimtab.model.membership import Membership
from trimtab.model.pool import Pool
from trimtab.model.samples import absurd_problems, future_problems
from trimtab.wording import either, listed

AMBIGUOUS_NAME = "AmbiguousName"


def problems_of(pool: Pool, resource: Resource, now: float) -> list[Problem]:
    """Everything wrong with an object, in itself and in what it refers to."""
    problems = list(resource.problems())
    if isinstance(resource, ComputeNode | ComputeWorkload) and (usage := resource.spec.usage):
        host = resource if isinstance(resource, ComputeNode) else pool.nodes.get(pool.node_of(resource) or "")
        problems += future_problems("spec.usage.sampleTime", usage.sample_time, now)
        problems += absurd_problems("spec.usage", usage, host)
    if isinstance(resource, ComputeWorkload) and not resource.unreadable:
        problems += demand_problems("spec", resource.spec, pool.policy.placement)
    if isinstance(resource, ComputeNode):
        problems += pool.networks.clashes().get(resource.name, ())
    if isinstance(resource, ComputeWorkload) and (secret := pool.keys.missing.get(resource.name)):
        message = f"the Secret {secret} is missing; restore it, since a lost key cannot be regenerated"
        problems.insert(0, Problem("status.volumeKeys", message, "KeyMissing"))
    if isinstance(resource, ComputeWorkloadSet) and not resource.unreadable:
        problems += demand_problems("spec.template.spec", resource.spec.template.spec, pool.policy.placement)
    if isinstance(resource, RollingMaintenance) and not (resource.started or resource.ended):
        shared, absent = _unclear(resource.spec.nodes.names, pool.rule_index.nodes)
        problems += [Problem("spec.nodes.names", shared, AMBIGUOUS_NAME)] * bool(shared)
        for name in absent[:1]:
            problems.append(Problem("spec.nodes.names", f"there is no {name} in this namespace", "UnknownNode"))
    if isinstance(resource, UsageReport):
        host = pool.nodes.get(resource.name)
        problems += future_problems("spec.sampleTime", resource.spec.sample_time, now)
        problems += absurd_problems("spec.usage", resource.spec.usage, host)
        for number, entry in enumerate(resource.spec.workloads):
            problems += absurd_problems(f"spec.workloads[{number}]", entry, host)
    return problems + [
        Problem(field, f"there is no ComputeNode {node} in this namespace", "UnknownNode")
        for field, node in _node_references(resource)
        if node is not None and node not in pool.nodes
    ]


def name_problems(pool: Pool, rule: PlacementRule) -> list[Problem]:
    """Names in a rule that mean several objects, or none. The rule still applies to the others."""
    ambiguous, unknown = [], []
    for field, selection, objects, reason in (
        ("spec.workloads.names", rule.spec.workloads, pool.rule_index.workloads, "UnknownWorkload"),
        ("spec.awayFrom.names", rule.spec.away_from, pool.rule_index.workloads, "UnknownWorkload"),
        ("spec.nodes.names", rule.spec.nodes, pool.rule_index.nodes, "UnknownNode"),
    ):
        shared, absent = _unclear(selection.names if selection else (), objects)
        if shared:
            message = f"{shared}. The rule leaves those out: write the name of the one that you mean"
            ambiguous.append(Problem(field, message, AMBIGUOUS_NAME))
        if absent:
            more = f", nor {either(absent[1:], 3)}" if absent[1:] else ""
            unknown.append(Problem(field, f"there is no {absent[0]} in this namespace{more}", reason))
    return ambiguous + unknown


def maintenance_warnings(pool: Pool, maintenance: RollingMaintenance) -> list[Problem]:
    """Names in done, skip and leave that have no effect. The maintenance goes on all the same."""
    spec, status, index, found = maintenance.spec, maintenance.status, pool.rule_index, []
    if maintenance.ended:
        return []
    own = {*pool.maintenances.nodes_of(maintenance), *(node.name for node in status.nodes)}
    # A workload may be gone once it has been shut down.
    leave = spec.leave.names if spec.leave and not (status.worked_on or status.nodes_in("Done")) else ()
    for field, names, objects, reason in (
        ("spec.done", [name for name in spec.done if name not in own], index.nodes, "UnknownNode"),
        ("spec.skip", [name for name in spec.skip if name not in own], index.nodes, "UnknownNode"),
        (
            "spec.leave.names",
            [name for name in leave if not pool.reports_listing(name)],
            index.workloads,
            "UnknownWorkload",
        ),
    ):
        shared, absent = _unclear(names, objects)
        found += [Problem(field, shared, AMBIGUOUS_NAME)] * bool(shared)
        found += [Problem(field, f"there is no {name} in this namespace", reason) for name in absent[:3]]
    if others := [name for name in index.nodes.selected(Selection(names=spec.done)) if name not in own]:
        found.append(Problem("spec.done", f"spec.nodes does not include {listed(others)}", "UnknownNode"))
    return found


def override_warnings(pool: Pool) -> list[Problem]:
    return [*_names_in_overrides(pool), *_shadowed_overrides(pool)]


def _shadowed_overrides(pool: Pool) -> list[Problem]:
    """Entries that would give a workload a priority or an approval, if an earlier entry did not match it."""
    names = defaultdict[tuple[str, str], list[str]](list)
    for workload in pool.workloads.values() if pool.overrides.entries[ComputeWorkload.kind][1:] else ():
        if override := workload.override:
            for field in override.shadowed:
                names[field, override.field].append(workload.name)
    return [
        Problem(
            field,
            f"does not apply to {listed(sorted(own), 3)}, since {first} matches first; set it there too",
            "Shadowed",
        )
        for (field, first), own in sorted(names.items())
    ]


def _names_in_overrides(pool: Pool) -> Iterator[Problem]:
    """Those that mean several objects, or none. A driver may yet find the absent ones."""
    for kind, entries in pool.overrides.entries.items():
        for entry in entries:
            shared, absent = _unclear(sorted(entry.names), pool.rule_index.of_kind(kind))
            if shared:
                yield Problem(f"{entry.field}.names", f"{shared}. The entry matches each of them", AMBIGUOUS_NAME)
            if absent:
                message = f"there is no {kind} {absent[0]} in this namespace"
                yield Problem(f"{entry.field}.names", message, "UnknownName")


def _unclear(names: Sequence[str], objects: Membership) -> tuple[str, list[str]]:
    """Words on the names that mean several objects, and the names that mean none."""
    meanings = {name: objects.called(name) for name in names}
    shared = [f"{name} is the display name of {listed(meant)}" for name, meant in meanings.items() if meant[1:]]
    return "; ".join(shared[:3]), [name for name, meant in meanings.items() if not meant]


def _node_references(resource: Resource) -> list[tuple[str, str | None]]:
    if isinstance(resource, ComputeWorkload):
        declared, recorded = resource.spec.node_name, resource.status.node_name
        # Once it has moved on, the node that its spec still names may well be gone.
        current = declared != resource.status.observed_node_name or declared == recorded
        return [
            ("spec.nodeName", declared if current else None),
            ("status.nodeName", None if recorded == declared else recorded),
        ]
    if isinstance(resource, UsageReport):
        return [("metadata.name", resource.name)]
    if isinstance(resource, Migration) and not resource.ended:
        return [("spec.source", resource.spec.source), ("spec.target", resource.spec.target)]
    return []
