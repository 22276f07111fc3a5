"""Proposals from earlier plans. Those that still make sense are kept, so that they keep their names and approvals."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from trimtab.api.migration import Migration
from trimtab.planning.recheck import Objection, StepCheck
from trimtab.planning.trial import Step, Trial


class Standing:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        workloads = trial.workloads
        self.dropped: dict[str, str] = {}
        bundles: dict[str, list[Migration]] = {}
        for migration in trial.snapshot.migrations:
            workload = workloads.index.get(migration.spec.workload)
            if migration.planned and migration.phase == "Proposed" and migration.name not in trial.snapshot.holding:
                key = migration.spec.bundle or migration.name
                if workload is not None:
                    bundles.setdefault(key, []).append(migration)
        self._bundles = _in_order(bundles)

    def replay(self, wanted: Callable[[Migration], bool]) -> list[Step]:
        """Apply the wanted proposals that are still possible, and drop the other wanted ones."""
        trial, steps = self._trial, list[Step]()
        bundles = [bundle for bundle in self._bundles if wanted(bundle[0]) and bundle[0].name not in self.dropped]
        if not bundles:
            return steps
        check = StepCheck(trial)
        with trial.anticipating():
            for bundle in bundles:
                moves = [(member.spec.workload, member.source, member.target) for member in bundle]
                names, rule = [member.name for member in bundle], bundle[0].spec.rule_ref
                outcome = check.resolve(moves, bundle[0].goal, rule.name if rule else None, names)
                if any(name in self.dropped for member in bundle for name in member.spec.after):
                    outcome = Objection("PrerequisiteEnded", "a move that it waits for was dropped")
                if isinstance(outcome, Objection):
                    self.dropped.update(dict.fromkeys(names, outcome.message))
                else:
                    trial.apply(outcome)
                    steps.append(outcome)
        return steps

    def keep(
        self, wanted: Callable[[Migration], bool], worthwhile: Callable[[list[Step]], list[Step]], otherwise: str
    ) -> list[Step]:
        """Replay proposals, and drop those that are not `worthwhile`, until what is left is both possible and that."""
        length = len(self._trial.steps)
        while steps := self.replay(wanted):
            kept = worthwhile(steps)
            if len(kept) == len(steps):
                break
            self.drop([step for step in steps if step not in kept], otherwise)
            self._trial.rewind(length)
        return steps

    def reclaim(self) -> None:
        """Where the trial has newly planned just what it dropped, let that proposal stand. So none can churn."""
        trial, dropped = self._trial, {}
        for bundle in self._bundles:
            if bundle[0].name in self.dropped:
                route = frozenset((member.spec.workload, member.source, member.target) for member in bundle)
                dropped[route, bundle[0].goal] = {member.spec.workload: member.name for member in bundle}
        workloads, nodes = trial.workloads.names, trial.nodes.names
        for position, step in enumerate(trial.steps):
            route = frozenset((workloads[w], nodes[source], nodes[target]) for w, source, target in step.moves())
            if not step.migrations and (names := dropped.get((route, step.goal))):
                trial.steps[position] = replace(step, migrations=tuple(names[workloads[w]] for w in step.workloads))
                for name in names.values():
                    del self.dropped[name]

    def drop(self, steps: Iterable[Step], why: str) -> None:
        self.dropped.update((name, why) for step in steps for name in step.migrations)


def with_prerequisites(wanted: list[Step], steps: list[Step], trial: Trial) -> list[Step]:
    """The wanted proposals, and those among `steps` that make room for them. Both lists are in a safe order."""
    after = {migration.name: migration.spec.after for migration in trial.snapshot.migrations}
    needed, kept = set[str](), []
    for step in reversed(steps):
        if step in wanted or needed.intersection(step.migrations):
            kept.append(step)
            needed.update(name for migration in step.migrations for name in after[migration])
    return kept


def _in_order(bundles: dict[str, list[Migration]]) -> list[list[Migration]]:
    """Each bundle after those that it waits for."""
    key_of = {member.name: key for key, members in bundles.items() for member in members}
    graph = {
        key: sorted({key_of[name] for member in members for name in member.spec.after if name in key_of} - {key})
        for key, members in bundles.items()
    }
    try:
        return [bundles[key] for key in TopologicalSorter(graph).static_order()]
    except CycleError:
        return list(bundles.values())
