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

    changed = {}
    for rule in snapshot.rules.all:
        selector = rule.spec.workloads.selector
        if chosen := [
            i for i, (_, labels) in zip(indices, templates, strict=True) if selector and selector.matches(labels)
        ]:
            changed[rule] = replace(rule, members=np.append(rule.members, chosen))
    extended = RuleScopes(tuple(changed.get(rule, rule) for rule in snapshot.rules.all)) if changed else snapshot.rules
    return replace(snapshot, workloads=replace(known, **columns), rules=extended), indices
