"""A maintenance up to when it is followed: the dry run, the confirmation, and its start or change."""

from collections.abc import Sequence

import click

from trimtab.api.base import Json
from trimtab.api.maintenance import UNAVAILABLE, RollingMaintenance
from trimtab.cli.common.acting import can_ask, confirm, exit_with
from trimtab.cli.common.connection import Connection, pool_of
from trimtab.cli.common.sources import chosen_pool, from_files
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.common.waits import warn_of_waits
from trimtab.cli.maintain.output import remedies, show_state, show_tour, state_json
from trimtab.cli.maintain.request import Request, leaving
from trimtab.cli.maintain.watch import MaintenanceWatch
from trimtab.cli.maintain.work import check_program
from trimtab.manifests.gitops import ownership_warning
from trimtab.model.pool import Pool
from trimtab.model.warnings import pool_warnings
from trimtab.views.lookup import labeller
from trimtab.wording import counted, listed

_UNCHANGED = "Dry run: nothing was changed."


def dry_run_on_files(paths: Sequence[str], namespace: str | None, request: Request, now: float, data: Json) -> None:
    manifests = from_files(paths, namespace or "default")
    pool = chosen_pool(manifests, namespace)
    problems = manifests.problems(now)
    for warning in (*manifests.warnings(), *pool_warnings(pool, pool.snapshot(now), stored=False)):
        warn(warning)
    try:
        _dry_run(pool, request, now, data)
    finally:  # As the operator would, it plans with the rest.
        if problems:
            raise Failure(*problems)


def _dry_run(pool: Pool, request: Request, now: float, data: Json) -> None:
    if started := pool.maintenances.started:
        show_state(started, labeller(pool), data)
        raise exit_with(_UNCHANGED, int(started.status.phase in ("Blocked", "Stopped")))
    same = next((each for each in _open(pool) if not request.differences(pool, each)), None)
    tour = show_tour(pool, request.added_to(pool, same) if same else request.new(pool, now), now, data)
    warn_of_waits(pool, tour.moves, "maintenance")
    if tour.blockers:
        click.echo(remedies(tour.blockers), err=True)
    raise exit_with(_UNCHANGED, int(bool(tour.blockers)))


def _open(pool: Pool) -> list[RollingMaintenance]:
    """The current one first."""
    found = (each for each in pool.maintenances.all.values() if not each.ended)
    return sorted(found, key=lambda each: (each is not pool.maintenances.current, each.name))


class Maintain:
    def __init__(self, connection: Connection, request: Request, now: float, data: Json) -> None:
        """`data` is filled with the outcome."""
        self._connection, self._request, self._now, self._data = connection, request, now, data
        self._stored = connection.read(connection.namespace)[connection.namespace]
        self._pool = pool_of(connection.namespace, self._stored)

    def dry_run(self) -> None:
        _dry_run(self._pool, self._request, self._now, self._data)

    def run(self, command: Sequence[str], yes: bool, wait: bool, timeout: float) -> None:
        pool, found = self._pool, self._meant()
        wanted = self._request.added_to(pool, found) if found else self._request.new(pool, self._now)
        if command:
            check_program(command, pool.rule_index.nodes.selected(wanted.spec.nodes))
        if found:
            show_state(found, labeller(pool), self._data)
            self._warn_of_owner(found, "done", *["paused"] * found.spec.paused)
        if not wanted.started:
            wanted = self._without_blockers(wanted, yes)
        elif not wanted.spec.approved:
            warn("Going on approves all its moves, also in a blackout and for workloads with approval Required.")
        user = wanted.spec.approved_by if wanted.spec.approved else self._connection.user
        wanted = wanted.replace(spec=wanted.spec.replace(approved=True, approved_by=user, paused=False))
        if not yes and (command or not found or wanted.spec != found.spec):
            confirm("Go on with it?" if found else "Start the maintenance?")
        if found:
            # Any change clears MovesFailing, and has the operator look again before its status is believed.
            if found.status.phase in ("Stopped", "Blocked", "Paused") and wanted.spec == found.spec:
                found = self._store(found, found.replace(spec=found.spec.replace(paused=True)))
            self._store(found, wanted)
        else:
            self._connection.create(wanted)
            click.echo(f"Created the RollingMaintenance {wanted.name}.")
        self._data |= state_json(wanted)
        if wait:
            MaintenanceWatch(self._connection, pool, wanted, command, timeout, self._data).run()
        else:
            click.echo("Run this again without --no-wait to follow it.")

    def steer(self, pause: bool, cancel: bool, dry_run: bool) -> None:
        """--pause, --cancel or --skip."""
        if (found := self._meant() if self._request.has_nodes else next(iter(_open(self._pool)), None)) is None:
            raise exit_with(f"No maintenance is open in the namespace {self._pool.namespace}.")
        wanted = self._request.added_to(self._pool, found)
        wanted = wanted.replace(spec=wanted.spec.replace(paused=pause or found.spec.paused, cancel=cancel))
        self._warn_of_owner(found, "cancel" if cancel else "paused" if pause else "skip")
        self._data |= state_json(found)
        outcome = "cancelled" if cancel else "paused" if pause else f"going on without {listed(wanted.spec.skip)}"
        if dry_run:
            click.echo(f"The RollingMaintenance {found.name} would be {outcome}. {_UNCHANGED}")
            return
        self._store(found, wanted)
        click.echo(f"The RollingMaintenance {found.name} is {outcome}.")
        if cancel and (nodes := found.status.nodes_in(*UNAVAILABLE)):
            warn(f"Workloads may move to {listed(nodes)} again. Cordon a node that is still being worked on.")

    def _meant(self) -> RollingMaintenance | None:
        """The open maintenance to pick up."""
        differences = [(each, self._request.differences(self._pool, each)) for each in _open(self._pool)]
        if not differences:
            return None
        found, different = min(differences, key=lambda pair: bool(pair[1]))
        if different:
            raise Failure(
                f"the RollingMaintenance {found.name} has not ended, and has {', and '.join(different)}. "
                f"Ask for the same to pick it up, or end it: {self._connection.command('maintain', '--cancel')}"
            )
        return found

    def _without_blockers(self, wanted: RollingMaintenance, yes: bool) -> RollingMaintenance:
        """Show the tour, and again after its blockers are left."""
        while (tour := show_tour(self._pool, wanted, self._now, self._data)).blockers:
            names = list(dict.fromkeys(each.workload for each in tour.blockers))
            question = f"Leave {counted(len(names), 'workload')} in place, to shut down yourself?"
            if yes or not can_ask() or not click.confirm(question, err=True):
                raise exit_with(f"Nothing was changed. {remedies(tour.blockers)}")
            wanted = leaving(wanted, names)
        if not tour.can_begin and wanted.key not in self._stored:
            raise exit_with("Nothing was changed: each of these nodes is Offline or skipped.")
        warn_of_waits(self._pool, tour.moves, "maintenance")
        return wanted

    def _warn_of_owner(self, maintenance: RollingMaintenance, *fields: str) -> None:
        for warning in filter(None, (ownership_warning(self._stored[maintenance.key], field) for field in fields)):
            warn(warning)

    def _store(self, found: RollingMaintenance, wanted: RollingMaintenance) -> RollingMaintenance:
        old, new = found.spec.to_json(), wanted.spec.to_json()
        patch = {field: new.get(field) for field in old | new if old.get(field) != new.get(field)}
        if patch and not self._connection.change(found, patch):
            raise Failure(f"the RollingMaintenance {found.name} was deleted or replaced meanwhile")
        return wanted
