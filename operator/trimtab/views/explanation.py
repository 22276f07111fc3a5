"""The parts that the explanations of a workload, a node and a Migration share."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab.api.base import Json
from trimtab.api.reasons import Reason
from trimtab.planning.constraints import ranks, remedy
from trimtab.planning.constraints.fit import Fit
from trimtab.planning.constraints.mobility import notes_on
from trimtab.planning.state import measures
from trimtab.planning.state.purpose import Purpose
from trimtab.planning.state.state import State
from trimtab.views import remedies
from trimtab.views.candidates import Candidate
from trimtab.views.dry_run import DryRun
from trimtab.wording import duration, listed

_LONGEST_WAIT_SECONDS = 2**26  # longer than any setting
_MOST_REMEDIES = 3


class Finding(NamedTuple):
    reason: str
    message: str


@dataclass
class Explanation:
    summary: str
    state: list[Finding] = field(default_factory=list)  # why it is where and as it is
    movement: list[Finding] = field(default_factory=list)  # why it moves, or does not
    remedies: list[str] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    refusing_move: list[Candidate] = field(default_factory=list)  # nodes that would take it new, but not by a move
    node: str | None = None  # the candidate that it is on, or goes to
    details: Json = field(default_factory=dict)

    def add(self, reason: str, message: str) -> None:
        """A finding about movement, with its remedy if it has one."""
        self.movement.append(Finding(reason, message))
        if reason in remedies.FOR_REASON:
            self.remedies.append(remedies.FOR_REASON[reason])

    def add_move(self, move: Json) -> None:
        route = f"from {move['source'] or 'nowhere'} to {move['target'] or 'the best node'} ({move['reason']})"
        if move["name"] is None:
            self.add("Planned", f"A move of {move['workload']} is planned, {route}. {move['message']}.")
            return
        self.add(move["state"], f"Migration {move['name']}, {route}, is {move['phase']}. {move['message']}")
        if move["state"] == "AwaitingApproval":
            self.remedies.append(f"Approve it with `trimtab approve {move['name']}`.")

    def add_blocker(self, state: State, workload: int, purpose: Purpose, subject: str = "It") -> bool:
        """Return whether the workload has one."""
        blocker = _blocker(state, workload, purpose)
        if blocker:
            lock = f" by {state.workloads.records[workload].locked_by}" * (blocker is Reason.LOCKED)
            wait = _seconds_left(state, workload, purpose, blocker)
            notes = notes_on(state, [workload], [blocker]) + (f" That ends in {duration(wait)}." if wait else "")
            if lock or wait or all(finding.reason != blocker.word for finding in self.movement):
                self.movement.append(Finding(blocker.word, f"{subject} {blocker.phrase}{lock}.{notes}"))
            allowance = "allowForBalance" if purpose.optional else "allowForDrain"
            advice = remedy(blocker, allowance=allowance)
            self.remedies.append(advice if subject == "It" else f"For {state.workloads.names[workload]}: {advice}")
        return bool(blocker)

    def add_balance(self, dry_run: DryRun) -> None:
        balance = dry_run.plan.balance
        self.add(balance.reason, f"{measures.figures(dry_run.state())} {balance.message}".strip())
        self.add_dissent(dry_run)

    def add_dissent(self, dry_run: DryRun) -> None:
        if dissent := dry_run.dissent():
            self.add(dissent.reason, f"The operator last said: {dissent.message}")

    def advise_on(self, refusing: Sequence[Candidate]) -> None:
        """For the nodes that came nearest to taking it."""
        nodes = defaultdict[Reason, list[str]](list)
        for candidate in refusing:
            nodes[candidate.reason].append(candidate.node)
        for reason in sorted(nodes, key=ranks().__getitem__, reverse=True)[:_MOST_REMEDIES]:
            self.remedies.append(remedy(reason, nodes=listed(nodes[reason], 3)))


def _blocker(state: State, workload: int, purpose: Purpose) -> Reason:
    return Reason.of(Fit(state, purpose).blockers()[workload])


def _seconds_left(state: State, workload: int, purpose: Purpose, blocker: Reason) -> int | None:
    """Found by asking the planner about later times, so that no timer is reckoned twice."""
    later = copy(state)

    def holds(seconds: int) -> bool:
        later.now = state.now + seconds
        return _blocker(later, workload, purpose) is blocker

    still, over = 0, _LONGEST_WAIT_SECONDS
    if holds(over):
        return None
    while over - still > 1:
        middle = (still + over) // 2
        still, over = (middle, over) if holds(middle) else (still, middle)
    return over
