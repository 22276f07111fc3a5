"""The resources of one namespace, and the ledger that is kept in step with them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from trimtab.allocation.demand import demand_problems
from trimtab.api.base import Resource
from trimtab.api.kinds import KINDS
from trimtab.api.maintenance import RollingMaintenance
from trimtab.api.migration import Migration
from trimtab.api.node import ComputeNode, LoadHistory, NodeState
from trimtab.api.policy import POLICY_NAME, PolicySpec, SchedulingPolicy
from trimtab.api.rule import PlacementRule
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.api.workload_set import ComputeWorkloadSet
from trimtab.model.bulk_deletion import BulkDeletion
from trimtab.model.drains import Drains, drains_for_platform
from trimtab.model.hourly_moves import HourlyMoves
from trimtab.model.ledger import Ledger
from trimtab.model.ledger_sync import LedgerSync
from trimtab.model.maintenance import Maintenances
from trimtab.model.membership import RuleIndex, link
from trimtab.model.migrations import MigrationIndex
from trimtab.model.names import display_name
from trimtab.model.networks import Networks
from trimtab.model.overrides import Overrides
from trimtab.model.snapshot import ReplicaSet, Snapshot
from trimtab.model.volume_keys import VolumeKeys

Key = tuple[str, str]  # kind and name

_DEFAULTS = PolicySpec()


class Pool:
    """Changing one object marks only what depends on it. `snapshot` then brings those rows up to date.

    Nodes and workloads are stored with the policy's overrides applied.
    """

    def __init__(self, namespace: str, resources: Iterable[Resource] = ()) -> None:
        self.namespace = namespace
        self._objects: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.nodes: dict[str, ComputeNode] = self._objects[ComputeNode.kind]
        self.workloads: dict[str, ComputeWorkload] = self._objects[ComputeWorkload.kind]
        self.sets: dict[str, ComputeWorkloadSet] = self._objects[ComputeWorkloadSet.kind]
        self.rules: dict[str, PlacementRule] = self._objects[PlacementRule.kind]
        self.reports: dict[str, UsageReport] = self._objects[UsageReport.kind]
        self.migrations: dict[str, Migration] = self._objects[Migration.kind]
        self.migration_index = MigrationIndex()
        self.open_migrations = self.migration_index.open
        # The last state of Migrations that were deleted before their end was recorded, by uid.
        self.deleted_migrations: dict[str, Migration] = {}
        self.deleted_sets: set[tuple[str, str]] = set()  # name and uid, until their replicas are gone
        # Objects with a write of ours that the API server has not confirmed. Nothing more is decided about them.
        self.unconfirmed: set[Key] = set()
        # Migrations as an unconfirmed write admits them. It may still be stored after the workload is deleted.
        self.admitting: dict[Key, Migration] = {}
        # Workloads whose status may be out of date. Whoever writes statuses empties it.
        self.touched: set[str] = set()
        self.bulk_deletion = BulkDeletion(self._objects)

        self._ledger, self.rule_index = Ledger(), RuleIndex()
        self.overrides = Overrides()
        self.maintenances = Maintenances(self._objects[RollingMaintenance.kind], self.rule_index)
        self.keys = VolumeKeys(self.workloads, self.touched)
        self._sync = LedgerSync(self._ledger)
        self._listed_in: defaultdict[str, set[str]] = defaultdict(set)
        self._declaring: defaultdict[str, set[str]] = defaultdict(set)  # workloads, by their spec.nodeName
        self.networks = Networks()
        self._owned_by: defaultdict[str, set[str]] = defaultdict(set)  # workloads, by the name of their set
        self._migrations_of: defaultdict[str, set[str]] = defaultdict(set)
        self._hourly_moves = HourlyMoves(self.migration_index)
        for resource in resources:
            self.put(resource)

    def __len__(self) -> int:
        return sum(map(len, self._objects.values()))

    def get(self, key: Key) -> Resource | None:
        return self._objects[key[0]].get(key[1])

    def put(self, resource: Resource) -> None:
        old, resource = self.get(resource.key), self.overrides.applied_to(resource, self._namesakes(resource))
        if old and old.metadata.uid != resource.metadata.uid and old.metadata.uid:
            self.remove(resource.key)
            old = None
        self._objects[resource.kind][resource.name] = resource
        if old is None:
            self.bulk_deletion.note_created(resource)
        elif resource.metadata.deletion_timestamp and not old.metadata.deletion_timestamp:
            self.bulk_deletion.note(old)
        self._changed(old, resource)

    def remove(self, key: Key, last_state: Resource | None = None) -> None:
        """Forget an object. `last_state` is how it was when deleted, if that is known for sure."""
        if old := self._objects[key[0]].pop(key[1], None):
            self.bulk_deletion.note(old)
        if isinstance(last_state, Migration) and last_state.spec.workload in self.workloads:
            self.deleted_migrations[last_state.metadata.uid] = last_state
            self.touched.add(last_state.spec.workload)
        if isinstance(last_state, ComputeWorkloadSet) and last_state.metadata.deletion_timestamp is None:
            self.deleted_sets.add((last_state.name, last_state.metadata.uid))
        if isinstance(old, ComputeWorkload):
            self._ledger.remove_workload(old.name)
            self.deleted_migrations = {u: m for u, m in self.deleted_migrations.items() if m.spec.workload != old.name}
        elif isinstance(old, ComputeNode):
            self._ledger.remove_node(old.name)
        self._changed(old, None)

    def forget_deletions(self) -> None:
        """Drop what is known of deleted objects, as a restart would."""
        self.deleted_migrations.clear()
        self.deleted_sets.clear()

    @property
    def policy_resource(self) -> SchedulingPolicy | None:
        return self._objects[SchedulingPolicy.kind].get(POLICY_NAME)

    @property
    def policy(self) -> PolicySpec:
        """The settings in force. A policy that is partly unreadable still places, but pauses all planned moves."""
        resource = self.policy_resource
        if resource is None:
            return _DEFAULTS
        if resource.unreadable:
            return resource.spec.replace(rebalancing=resource.spec.rebalancing.replace(mode="Paused"))
        return resource.spec

    @property
    def drains(self) -> Drains:
        return Drains(self)

    def reports_listing(self, workload: str) -> list[UsageReport]:
        return [self.reports[name] for name in sorted(self._listed_in.get(workload, ()))]

    def load_history(self, node: str) -> LoadHistory | None:
        """Of the workloads on a node, as of the last `update_ledger`."""
        return self._ledger.history_of(node)

    def migrations_of(self, workload: str) -> list[Migration]:
        return [self.migrations[name] for name in sorted(self._migrations_of.get(workload, ()))]

    def replicas_named(self, workload_set: str) -> list[ComputeWorkload]:
        """The workloads of any set of that name, by their numbers."""
        names = sorted(self._owned_by.get(workload_set, ()), key=lambda name: (len(name), name))
        return [self.workloads[name] for name in names]

    def state_of(self, node: str | None) -> NodeState | None:
        """The state in force: a node's own, unless a RollingMaintenance or its platform's has it. None for no node."""
        if (resource := self.nodes.get(node or "")) is None:
            return None
        own = resource.spec.state
        otherwise = "Draining" if drains_for_platform(resource, self.policy) else own
        return own if own == "Draining" else self.maintenances.closed.get(resource.name, otherwise)

    def is_approved(self, migration: Migration) -> bool:
        return migration.spec.approved or self.maintenances.approves(migration)

    def node_of(self, workload: ComputeWorkload) -> str | None:
        """Where a workload is, counting a change of `spec.nodeName` that its status does not show yet.

        A name that no node has is not followed, so that a typo cannot free the capacity that the workload occupies.
        """
        declared = workload.spec.node_name
        changed = declared in self.nodes and declared != workload.status.observed_node_name
        followed = changed and not any(map(self.awaits_confirmation, self.migrations_of(workload.name)))
        return declared if followed else workload.node_name

    def awaits_confirmation(self, migration: Migration) -> bool:
        """Whether spec.nodeName has changed to the target of a move that a driver still runs.

        A platform may list a workload there before it has started it, so the move keeps its slot and both nodes.
        """
        if migration.phase != "Running" or migration.status.execution is None or not self.has_reservation(migration):
            return False
        workload = self.workloads[migration.spec.workload]
        return workload.spec.node_name == migration.target != workload.status.observed_node_name

    def has_reservation(self, migration: Migration) -> bool:
        workload = self.workloads.get(migration.spec.workload)
        reservation = workload.last_move.hold if workload else None
        if reservation is None or reservation.migration_name != migration.name:
            return False
        # Under another uid it is a new request, unless it came back from a backup with its status.
        return reservation.migration_uid == migration.metadata.uid or migration.status.admission_time is not None

    def update_ledger(self, now: float, most: int | None = None) -> bool:
        """Bring the ledger up to date, for at `most` that many workloads. Return whether it is done."""
        for resource in self._sync.no_longer_from_future(self, now):
            self._changed(resource, resource)
        return self._sync.update(self, now, most)

    def snapshot(self, now: float) -> Snapshot:
        self.update_ledger(now)
        self.bulk_deletion.under_way(now)  # So that it ends on a standby too.
        live = tuple(self._at_worst(m) for _, m in sorted(self.open_migrations.items()) if not m.ended)
        snapshot = self._sync.arrays(self.policy, now)
        left = [name for node in self.nodes.values() if node.spec.leave for name in self.drains.left_on(node.name)]
        left += self.maintenances.left_by(self.maintenances.started)
        index = snapshot.workloads.index
        return replace(
            snapshot,
            rules=self.rule_index.compile(snapshot),
            sets=self._replica_sets(snapshot),
            addressed=bool(self.networks),
            may_make_keys=bool(self.keys.may_make),
            migrations=live,
            with_reservation=frozenset(migration.name for migration in live if self.has_reservation(migration)),
            started_this_hour=self._hourly_moves.count(self.policy_resource, now),
            approved=frozenset(migration.name for migration in live if self.is_approved(migration)),
            maintenance=self.maintenances.stage(snapshot),
            left=frozenset(index[name] for name in left),
            homes={index[name]: snapshot.nodes.index[home.node] for name, home in self.drains.returning(now).items()},
        )

    def _at_worst(self, migration: Migration) -> Migration:
        """Once its reservation is gone, only the phase can show that it may be under way."""
        return migration if self.has_reservation(migration) else self.admitting.get(migration.key, migration)

    def _replica_sets(self, snapshot: Snapshot) -> tuple[ReplicaSet, ...]:
        groups = []
        for each in sorted(self.sets.values(), key=lambda each: (each.metadata.creation_timestamp or 0, each.name)):
            if not (each.problems() or demand_problems("", each.spec.template.spec, self.policy.placement)):
                # A manifest has no uid, and is then taken for the set that its replicas name.
                own = [w for w in self.replicas_named(each.name) if w.owner and each.metadata.uid in ("", w.owner.uid)]
                members = np.array([snapshot.workloads.index[workload.name] for workload in own], np.intp)
                groups.append(ReplicaSet(each.name, each.spec, members))
        return tuple(groups)

    def _changed(self, old: Resource | None, new: Resource | None) -> None:
        resource = new or old
        if resource is None:
            return
        self.admitting.pop(resource.key, None)
        name = resource.name
        if isinstance(resource, ComputeWorkloadSet):
            self.keys.note_user(f"{resource.kind}/{name}", resource.spec.template.spec if new else None)
        elif isinstance(resource, PlacementRule):
            self.rule_index.set_rule(name, resource if new else None)
        elif isinstance(resource, ComputeWorkload):
            self.rule_index.workloads.set_object(name, new)
            self.maintenances.note_home(name, resource if new else None)
            self._hourly_moves.note_workload(name, resource if new else None)
            self.keys.note_user(name, resource.spec if new else None, bool(new and resource.status.volume_keys))
            for state, present in ((old, False), (new, True)):
                if isinstance(state, ComputeWorkload) and state.spec.node_name:
                    link(self._declaring, state.spec.node_name, name, present)
                if isinstance(state, ComputeWorkload) and (owner := state.owner):
                    link(self._owned_by, owner.name, name, present)
            self._sync.outdated_workloads.add(name)
            self.touched.add(name)
        elif isinstance(resource, ComputeNode):
            self.rule_index.nodes.set_object(name, new)
            self.drains.note_node(name, old, new)
            # `trimtab restore` creates a node first, and gives it its status afterwards.
            if resource.status.load_history and not (isinstance(old, ComputeNode) and old.status.load_history):
                self._ledger.restore_history(resource.status.load_history)
            addressed = bool(self.networks)
            if self.networks.set(name, resource if new else None):
                self._sync.outdated_nodes.update(self.networks.names())
            if addressed != bool(self.networks):
                self._sync.outdated_workloads.update(self.workloads)
            self._sync.outdated_nodes.add(name)
            if _workload_inputs(old) != _workload_inputs(new):
                concerned = {w.name for w in self._ledger.workloads_touching(name)}.union(self._declaring.get(name, ()))
                self.touched |= concerned
                self._sync.outdated_workloads |= concerned
        elif isinstance(resource, RollingMaintenance):
            for node in self.maintenances.changed(resource, present=new is not None):
                self._sync.outdated_nodes.add(node)
                self.touched.update(workload.name for workload in self._ledger.workloads_touching(node))
        elif isinstance(resource, UsageReport):
            self._report_changed(name, *(r.entries.keys() if isinstance(r, UsageReport) else () for r in (old, new)))
        elif isinstance(resource, Migration):
            self.migration_index.change(*(m if isinstance(m, Migration) else None for m in (old, new)))
            workload = resource.spec.workload
            self.touched.add(workload)
            link(self._migrations_of, workload, name, new is not None)
            if (moved := self.workloads.get(workload)) and moved.spec.node_name != moved.status.observed_node_name:
                self._sync.outdated_workloads.add(workload)  # Its node depends on whether the move awaits confirmation.
        elif isinstance(resource, SchedulingPolicy) and _settings(old) != _settings(new):
            self._renew_overrides()
            self._sync.outdated_nodes.update(node.name for node in self.nodes.values() if node.spec.drain_requested)
            self.touched.update(self.workloads)
            self._sync.outdated_workloads.update(
                w.name for w in self.workloads.values() if w.spec.cpu_policy != "Shared"
            )
        if old is None or new is None or display_name(old) != display_name(new):
            self._override_again([other for each in (old, new) if each is not None for other in self._namesakes(each)])

    def _renew_overrides(self) -> None:
        before, self.overrides = self.overrides, Overrides(self.policy_resource)
        for kind, entries in self.overrides.entries.items():
            if entries != before.entries[kind]:
                self._override_again(list(self._objects[kind].values()))

    def _override_again(self, resources: list[Resource]) -> None:
        for resource in resources:
            if self.overrides.applied_to(resource, self._namesakes(resource)).override != resource.override:
                self.put(resource)

    def _namesakes(self, resource: Resource) -> list[Resource]:
        """The others that one of its names in the overrides could mean."""
        alike = (self.rule_index.of_kind(resource.kind).named_like(n) for n in self.overrides.names_like(resource))
        return [other for others in alike for other in others if other.name != resource.name]

    def _report_changed(self, node: str, before: Iterable[str], after: Iterable[str]) -> None:
        listed = set(after)
        self._sync.outdated_nodes.add(node)
        self._sync.resampled.add(node)
        for name in listed.symmetric_difference(before):
            link(self._listed_in, name, node, name in listed)
            self._sync.outdated_workloads.add(name)
            self.touched.add(name)
        # A report also shows that a workload has moved: by leaving it out, or by listing one from elsewhere.
        here = {w.name for w in self._ledger.workloads_touching(node) if w.node == node and w.target is None}
        self.touched.update(here ^ listed)


def _settings(policy: Resource | None) -> object:
    return (policy.spec, policy.unreadable) if isinstance(policy, SchedulingPolicy) else None


def _workload_inputs(node: Resource | None) -> object:
    """The fields of a node that its workloads' records depend on."""
    return (
        (node.spec.availability, node.spec.state, node.spec.drain_requested, node.spec.capacity, node.spec.network)
        if isinstance(node, ComputeNode)
        else None
    )
