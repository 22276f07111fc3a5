"""The resources of one namespace, and the ledger that is kept in step with them."""

from collections import Counter, defaultdict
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
from trimtab.api.workload import ComputeWorkload, Home, WorkloadSpec
from trimtab.api.workload_set import ComputeWorkloadSet
from trimtab.model import drains, translation
from trimtab.model.arrays import NANOCORES
from trimtab.model.bulk_deletion import BulkDeletion
from trimtab.model.ledger import Ledger
from trimtab.model.maintenance import Maintenances
from trimtab.model.membership import RuleIndex, link
from trimtab.model.migrations import MigrationIndex
from trimtab.model.names import display_name
from trimtab.model.networks import Networks
from trimtab.model.overrides import Overrides
from trimtab.model.readings import next_expiry, take_snapshot
from trimtab.model.samples import from_future, plausible
from trimtab.model.snapshot import ReplicaSet, Snapshot

Key = tuple[str, str]  # kind and name

HOUR = 3600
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
        # Volume keys are in Secrets, of which only the controller knows. None means that it has not looked yet.
        self.may_make_keys: bool | None = True
        self.missing_keys: dict[str, str] = {}  # the Secret to name in the message, by workload
        self.with_keys: set[str] = set()  # the workloads, and as kind/name the sets, that have or need a key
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
        self._outdated_nodes: set[str] = set()
        self._outdated_workloads: set[str] = set()
        self._resampled: set[str] = set()  # reports whose workloads have new samples
        self._cached: tuple[object, float, float, Snapshot] | None = None  # what it is of, from and until when
        self._future_samples: set[Key] = set()  # objects whose sample becomes usable later
        self._listed_in: defaultdict[str, set[str]] = defaultdict(set)
        self._declaring: defaultdict[str, set[str]] = defaultdict(set)  # workloads, by their spec.nodeName
        self.networks = Networks()
        self._owned_by: defaultdict[str, set[str]] = defaultdict(set)  # workloads, by the name of their set
        self._migrations_of: defaultdict[str, set[str]] = defaultdict(set)
        self._balancing_times: dict[str, tuple[float, ...]] = {}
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
            self._balancing_times.pop(old.name, None)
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

    def reports_listing(self, workload: str) -> list[UsageReport]:
        return [self.reports[name] for name in sorted(self._listed_in.get(workload, ()))]

    def load_history(self, node: str) -> LoadHistory | None:
        """Of the workloads on a node, as of the last `update_ledger`."""
        return self._ledger.history_of(node)

    def migrations_of(self, workload: str) -> list[Migration]:
        return [self.migrations[name] for name in sorted(self._migrations_of.get(workload, ()))]

    def set_keys(self, may_make: bool, missing: dict[str, str]) -> None:
        self.touched.update(name for name, _ in missing.items() ^ self.missing_keys.items())
        self.may_make_keys, self.missing_keys = may_make, missing

    def reset_keys(self) -> None:
        """Until the Secrets have been read, go by each workload's stored condition KeyMissing."""
        self.may_make_keys, self.missing_keys = None, {}
        for workload in filter(None, map(self.workloads.get, self.with_keys)):
            if (stalled := workload.status.condition("Stalled")) and stalled.reason == "KeyMissing":
                self.missing_keys[workload.name] = " or ".join(key.secret_name for key in workload.status.volume_keys)

    def replicas_named(self, workload_set: str) -> list[ComputeWorkload]:
        """The workloads of any set of that name, by their numbers."""
        names = sorted(self._owned_by.get(workload_set, ()), key=lambda name: (len(name), name))
        return [self.workloads[name] for name in names]

    def state_of(self, node: str | None) -> NodeState | None:
        """The state in force: a node's own, unless a RollingMaintenance or its platform's has it. None for no node."""
        if (resource := self.nodes.get(node or "")) is None:
            return None
        own = resource.spec.state
        otherwise = "Draining" if drains.drains_for_platform(resource, self.policy) else own
        return own if own == "Draining" else self.maintenances.closed.get(resource.name, otherwise)

    def left_on(self, node: str) -> list[str]:
        """The workloads that its spec.leave keeps there now. A RollingMaintenance goes by its own list alone."""
        applies = self.state_of(node) == "Draining" and node not in self.maintenances.closed
        chosen = self.rule_index.workloads.members(drains.leave_key(node)) if applies else ()
        return [name for name in chosen if self.node_of(self.workloads[name]) == node]

    def taking_back(self, now: float) -> set[str]:
        """The nodes that want the workloads of their last drain back now. A RollingMaintenance goes first."""
        nodes = () if self.maintenances.current else self.nodes.values()
        return {node.name for node in nodes if drains.takes_back(node, now) and self.state_of(node.name) != "Draining"}

    def returning(self, now: float) -> dict[str, Home]:
        """The workloads that a maintenance or those nodes want back, or that made way for them."""
        if not (nodes := self.taking_back(now)):
            return {name: home for name, home in self.maintenances.returning().items() if home.node in self.nodes}
        return {
            name: home
            for name, home in sorted(self.maintenances.homes.items())
            if home.drained_node in nodes and home.node in self.nodes
            if drains.is_of_last_drain(home, self.nodes[home.drained_node])
        }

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

    def snapshot(self, now: float) -> Snapshot:
        policy = self.policy
        self.update_ledger(now)
        self.bulk_deletion.under_way(now)  # So that it ends on a standby too.
        live = tuple(self._at_worst(m) for _, m in sorted(self.open_migrations.items()) if not m.ended)
        snapshot = self._arrays(policy, now)
        left = [name for node in self.nodes.values() if node.spec.leave for name in self.left_on(node.name)]
        left += self.maintenances.left_by(self.maintenances.started)
        index = snapshot.workloads.index
        return replace(
            snapshot,
            rules=self.rule_index.compile(snapshot),
            sets=self._replica_sets(snapshot),
            addressed=bool(self.networks),
            may_make_keys=bool(self.may_make_keys),
            migrations=live,
            with_reservation=frozenset(migration.name for migration in live if self.has_reservation(migration)),
            started_this_hour=self._started_since(now - HOUR),
            approved=frozenset(migration.name for migration in live if self.is_approved(migration)),
            maintenance=self.maintenances.stage(snapshot),
            left=frozenset(index[name] for name in left),
            homes={index[name]: snapshot.nodes.index[home.node] for name, home in self.returning(now).items()},
        )

    def _at_worst(self, migration: Migration) -> Migration:
        """Once its reservation is gone, only the phase can show that it may be under way."""
        return migration if self.has_reservation(migration) else self.admitting.get(migration.key, migration)

    def _arrays(self, policy: PolicySpec, now: float) -> Snapshot:
        def state() -> object:
            return self._ledger.nodes.version, self._ledger.workloads.version, policy.usage, policy.overcommit

        if self._cached is None or self._cached[0] != state() or not self._cached[1] <= now < self._cached[2]:
            snapshot = take_snapshot(self._ledger, now, policy.overcommit.count_stopped)
            self._cached = state(), now, next_expiry(self._ledger, now), snapshot
        return self._cached[3]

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
            self._note_keys(f"{resource.kind}/{name}", resource.spec.template.spec if new else None)
        elif isinstance(resource, PlacementRule):
            self.rule_index.set_rule(name, resource if new else None)
        elif isinstance(resource, ComputeWorkload):
            self.rule_index.workloads.set_object(name, new)
            self.maintenances.note_home(name, resource if new else None)
            self._note_keys(name, resource.spec if new else None, bool(new and resource.status.volume_keys))
            for state, present in ((old, False), (new, True)):
                if isinstance(state, ComputeWorkload) and state.spec.node_name:
                    link(self._declaring, state.spec.node_name, name, present)
                if isinstance(state, ComputeWorkload) and (owner := state.owner):
                    link(self._owned_by, owner.name, name, present)
            self._outdated_workloads.add(name)
            self.touched.add(name)
        elif isinstance(resource, ComputeNode):
            self.rule_index.nodes.set_object(name, new)
            before, leave = (each.spec.leave if isinstance(each, ComputeNode) else None for each in (old, new))
            if leave != before:
                self.rule_index.workloads.set_selection(drains.leave_key(name), leave)
            # `trimtab restore` creates a node first, and gives it its status afterwards.
            if resource.status.load_history and not (isinstance(old, ComputeNode) and old.status.load_history):
                self._ledger.restore_history(resource.status.load_history)
            addressed = bool(self.networks)
            if self.networks.set(name, resource if new else None):
                self._outdated_nodes.update(self.networks.names())
            if addressed != bool(self.networks):
                self._outdated_workloads.update(self.workloads)
            self._outdated_nodes.add(name)
            if _workload_inputs(old) != _workload_inputs(new):
                concerned = {w.name for w in self._ledger.workloads_touching(name)}.union(self._declaring.get(name, ()))
                self.touched |= concerned
                self._outdated_workloads |= concerned
        elif isinstance(resource, RollingMaintenance):
            for node in self.maintenances.changed(resource, present=new is not None):
                self._outdated_nodes.add(node)
                self.touched.update(workload.name for workload in self._ledger.workloads_touching(node))
        elif isinstance(resource, UsageReport):
            self._report_changed(name, *(r.entries.keys() if isinstance(r, UsageReport) else () for r in (old, new)))
        elif isinstance(resource, Migration):
            self.migration_index.change(*(m if isinstance(m, Migration) else None for m in (old, new)))
            workload = resource.spec.workload
            self.touched.add(workload)
            link(self._migrations_of, workload, name, new is not None)
            if (moved := self.workloads.get(workload)) and moved.spec.node_name != moved.status.observed_node_name:
                self._outdated_workloads.add(workload)  # Its node depends on whether the move awaits confirmation.
        elif isinstance(resource, SchedulingPolicy) and _settings(old) != _settings(new):
            self._renew_overrides()
            self._outdated_nodes.update(node.name for node in self.nodes.values() if node.spec.drain_requested)
            self.touched.update(self.workloads)
            self._outdated_workloads.update(w.name for w in self.workloads.values() if w.spec.cpu_policy != "Shared")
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

    def _note_keys(self, name: str, spec: WorkloadSpec | None, has_key: bool = False) -> None:
        needs_key = has_key or (spec is not None and any(volume.encrypted for volume in spec.volumes))
        (self.with_keys.add if needs_key else self.with_keys.discard)(name)

    def _report_changed(self, node: str, before: Iterable[str], after: Iterable[str]) -> None:
        listed = set(after)
        self._outdated_nodes.add(node)
        self._resampled.add(node)
        for name in listed.symmetric_difference(before):
            link(self._listed_in, name, node, name in listed)
            self._outdated_workloads.add(name)
            self.touched.add(name)
        # A report also shows that a workload has moved: by leaving it out, or by listing one from elsewhere.
        here = {w.name for w in self._ledger.workloads_touching(node) if w.node == node and w.target is None}
        self.touched.update(here ^ listed)

    def update_ledger(self, now: float, most: int | None = None) -> bool:
        """Bring the ledger up to date, for at `most` that many workloads. Return whether it is done."""
        self._ledger.usage, self._ledger.hold_seconds = self.policy.usage, self.policy.rebalancing.hold_seconds
        for key in [key for key in self._future_samples if not self._has_future_sample(self.get(key), now)]:
            self._future_samples.discard(key)
            self._changed(self.get(key), self.get(key))
        placement = self.policy.placement
        self._take_samples(now)
        for _ in range(min(len(self._outdated_workloads), most or len(self._outdated_workloads))):
            if workload := self.workloads.get(name := self._outdated_workloads.pop()):
                self._note_future_sample(workload, now)
                host = self.nodes.get((node := self.node_of(workload)) or "")
                self._ledger.put_workload(
                    *translation.workload_record(
                        workload, node, host, self.reports_listing(name), placement, bool(self.networks), now
                    )
                )
                if workload.last_move.balancing_times:
                    self._balancing_times[name] = workload.last_move.balancing_times
                else:  # The write that added one may have been refused.
                    self._balancing_times.pop(name, None)
        if self._outdated_workloads:
            return False
        # Nodes come second: smoothing their samples needs to know of the workloads' moves.
        for name in self._outdated_nodes:
            report = self.reports.get(name)
            self._note_future_sample(report, now)
            if host := self.nodes.get(name):
                self._note_future_sample(host, now)
                state, has_turn = self.state_of(name) or host.spec.state, name in self.maintenances.closed
                self._ledger.put_node(
                    translation.node_record(host, state, has_turn, report, name in self.networks.clashes(), now)
                )
        self._outdated_nodes.clear()
        return True

    def _take_samples(self, now: float) -> None:
        """Most reports bring nothing but new samples, which go into the ledger all at once."""
        names, nodes, rows = list[str](), list[str](), list[tuple[float | None, ...]]()
        for report in filter(None, map(self.reports.get, self._resampled)):
            host, time = self.nodes.get(report.name), report.spec.sample_time
            if host is None or time is None or not translation.is_usable(report, now):
                self._outdated_workloads.update(report.entries)
                continue
            cpu, memory = host.spec.cpu_capacity, host.spec.capacity.memory
            # One that is outdated anyway may be listed elsewhere too.
            entries = [entry for entry in report.entries.values() if entry.name not in self._outdated_workloads]
            names += [entry.name for entry in entries]
            nodes += [report.name] * len(entries)
            rows += [(entry.cpu, entry.memory, cpu, memory, time) for entry in entries]
        self._resampled.clear()
        if rows:
            table = np.array(rows, float)
            times = np.where(plausible(table[:, :2], table[:, 2:4]), table[:, 4], np.nan)
            taken = self._ledger.put_samples(names, nodes, np.round(table[:, :2] * (NANOCORES, 1)), times)
            self._outdated_workloads.update(names[index] for index in np.flatnonzero(~taken).tolist())

    def _has_future_sample(self, resource: Resource | None, now: float) -> bool:
        if isinstance(resource, ComputeNode | ComputeWorkload):
            return resource.spec.usage is not None and from_future(resource.spec.usage.sample_time, now)
        return isinstance(resource, UsageReport) and from_future(resource.spec.sample_time, now)

    def _note_future_sample(self, resource: Resource | None, now: float) -> None:
        if resource is not None and self._has_future_sample(resource, now):
            self._future_samples.add(resource.key)

    def _started_since(self, since: float) -> int:
        """Count balancing moves. The policy's list lacks the newest, and a pool may have no policy at all."""
        self._balancing_times = {name: times for name, times in self._balancing_times.items() if max(times) > since}
        moves = {(name, time) for name, times in self._balancing_times.items() for time in times}
        if self.policy_resource:
            moves.update((move.workload, move.time) for move in self.policy_resource.status.balancing_moves)
        by_workload = Counter(name for name, time in moves if time > since)
        by_migration = Counter(
            m.spec.workload
            for m in self.migration_index.since(since)
            if m.balancing and (m.status.admission_time or m.status.observed_start_time or 0) > since
        )
        return (by_workload | by_migration).total()


def _settings(policy: Resource | None) -> object:
    return (policy.spec, policy.unreadable) if isinstance(policy, SchedulingPolicy) else None


def _workload_inputs(node: Resource | None) -> object:
    """The fields of a node that its workloads' records depend on."""
    return (
        (node.spec.availability, node.spec.state, node.spec.drain_requested, node.spec.capacity, node.spec.network)
        if isinstance(node, ComputeNode)
        else None
    )
