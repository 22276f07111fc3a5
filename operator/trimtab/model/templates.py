"""A snapshot with a pending workload added for each template, so that the planner can be asked about copies of it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from trimtab.api.base import Metadata
from trimtab.api.policy import PolicySpec
from trimtab.api.workload import ComputeWorkload, WorkloadSpec
from trimtab.model.ledger import Ledger
from trimtab.model.readings import take_snapshot
from trimtab.model.rules import RuleScopes
from trimtab.model.snapshot import Snapshot, Workloads
from trimtab.model.translation import workload_record


def with_templates(
    snapshot: Snapshot,
    templates: Sequence[tuple[WorkloadSpec, Mapping[str, str]]],
    policy: PolicySpec,
) -> tuple[Snapshot, range]:
    """The snapshot with these specs and labels as its last workloads, and their indices."""
    ledger, known = Ledger(), snapshot.workloads
    ledger.usage = policy.usage
    for number, (spec, _) in enumerate(templates):
        workload = ComputeWorkload(metadata=Metadata(name=f"template {number:06}"), spec=spec)
        ledger.put_workload(*workload_record(workload, None, None, (), policy.placement, snapshot.addressed, 0))
    added = take_snapshot(ledger, 0, policy.overcommit.count_stopped).workloads
    records = known.records.followed_by(added.records)
    columns: dict[str, Any] = {"names": records.names, "records": records}
    for field in fields(Workloads):
        if isinstance(column := getattr(known, field.name), np.ndarray):
            columns[field.name] = np.concatenate([column, getattr(added, field.name)])
    indices = range(len(known), len(known) + len(added))
    rules = _joined(snapshot.rules, dict(zip(indices, (labels for _, labels in templates), strict=True)))
    return replace(snapshot, workloads=replace(known, **columns), rules=rules), indices


def _joined(scopes: RuleScopes, templates: Mapping[int, Mapping[str, str]]) -> RuleScopes:
    """With each template in the rules that select its labels. It may be the first with its value of a groupBy."""
    joining = [
        (rule, labels.get(rule.spec.group_by or ""), side, template)
        for rule in scopes.all
        if rule.value is None
        for side, selection in (("members", rule.spec.workloads), ("away", rule.spec.away_from))
        if selection and selection.selector
        for template, labels in templates.items()
        if selection.selector.matches(labels) and rule.spec.group_by in (None, *labels)
    ]
    if not joining:
        return scopes
    found = {(scope.name, scope.value): scope for scope in scopes.all}
    for rule, value, side, template in joining:
        scope = found.get((rule.name, value)) or replace(rule, value=value)
        grown: dict[str, Any] = {side: np.append(getattr(scope, side), template)}
        found[rule.name, value] = replace(scope, **grown)
    return RuleScopes(tuple(sorted(found.values(), key=lambda scope: (scope.name, scope.label or ""))))
