"""Proposals from earlier plans. Those that still make sense are kept, so that they keep their names and approvals."""

from collections.abc import Callable, Iterable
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
                names = [member.name for member in bundle]
                outcome = check.resolve(moves, bundle[0].spec.reason, names)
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

    def drop(self, steps: Iterable[Step], why: str) -> None:
        self.dropped.update((name, why) for step in steps for name in step.migrations)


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
