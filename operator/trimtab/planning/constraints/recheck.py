"""Whether moves that were planned or asked for earlier can be made now."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

from trimtab.api.reasons import Reason
from trimtab.planning.constraints.fit import Fit, fit_for
from trimtab.planning.results import Rejection
from trimtab.planning.state.purpose import Purpose, Step
from trimtab.planning.state.state import State


class StepCheck:
    def __init__(self, state: State) -> None:
        self._state, self._fit, self._blockers = state, cache(partial(fit_for, state)), cache(Fit.blockers)

    def resolve(
        self,
        moves: Iterable[tuple[str, str | None, str | None]],
        purpose: Purpose,
        rule: str | None = None,
        migrations: Sequence[str] = (),
    ) -> Step | Rejection:
        """The step for these workloads, sources and targets, or the rejection.

        A lock is waited for, so that a nightly backup does not cost a proposal its approval.
        """
        state, rows = self._state, dict[int, tuple[int, int]]()
        for name, source, target in moves:
            workload = state.workloads.index.get(name)
            node, destination = state.nodes.index.get(source or ""), state.nodes.index.get(target or "")
            if workload is None or node is None or destination is None:
                return Rejection("NotFound", f"{name} or one of its nodes does not exist")
            blocker = Reason.of(self._blockers(self._fit(purpose))[workload])
            if state.at[workload] != state.workloads.node[workload] or workload in rows:
                blocker = Reason.MOVING
            if blocker and blocker is not Reason.LOCKED:
                return Rejection(blocker.word, f"{name} {blocker.phrase}")
            if state.at[workload] != node:
                return Rejection("Superseded", f"{name} is no longer on {source}")
            if purpose.optional and not state.nodes.known[node]:
                return Rejection(Reason.UNSIZED.word, f"the load of {source} is unknown")
            rows[workload] = node, destination
        sources, targets = zip(*rows.values(), strict=True)
        step = Step(tuple(rows), sources, targets, purpose, rule, tuple(migrations))
        reason = self._fit(purpose).check(step)
        return Rejection(reason.word, f"the target {reason.phrase}") if reason else step
