"""The constraints' reasons, with the remedies that `trimtab why` prints."""

from collections.abc import Iterator

from trimtab.api.reasons import Reason
from trimtab.planning.constraints import ranks, remedy
from trimtab.planning.constraints.mobility import Mobility

from .markdown import prose, table

SOURCE = "api/reasons.py and the constraints' remedies"
_HEADINGS = ("Reason", "Meaning", "What to do")
_OF_THE_WORKLOAD = (Reason.KEYS, Reason.VOLUME_FIXED)  # They rule out nodes, but say nothing about them.


def blocks() -> Iterator[str]:
    yield "# Reasons"
    yield (
        "This page lists why a node does not take a workload, and why a workload does not move. `trimtab why NAME` "
        "gives the same advice, with the names and figures of your pool. All other reasons are in "
        "[Conditions](conditions.md)."
    )
    yield "## No node fits"
    yield (
        "Trimtab checks each node in the order of this table, and rejects the node for the first reason that applies. "
        "A workload's `status.placement.rejected` counts the nodes for each reason. The reason of the nodes that came "
        "nearest appears on a pending workload's `Ready` condition, on `Allocated` for a resize, on `Movable` for a "
        "move that is needed, and on a Migration or set that waits."
    )
    rows = [
        _row(reason, "The workload" if reason in _OF_THE_WORKLOAD else "The node", remedy(reason, nodes="the node"))
        for reason in ranks()
        if reason not in Mobility.remedies
    ]
    rows += [
        _row(Reason.SAME_NODE, "The workload's target", "Choose another target."),
        _row(Reason.NO_NODES, "The workload", "Add a node."),
    ]
    yield table(_HEADINGS, rows)
    yield (
        f"`{Reason.PREFERENCE.word}` and `{Reason.OVERLOAD.word}` stop only balancing moves. If a driver has set the "
        "workload's `spec.nodes`, its `spec.mobilityNote` says why. To allow more memory for drains alone, raise "
        "`overcommit.drainMemoryPercent`."
    )
    yield "## A workload does not move"
    yield "A workload's `Movable` condition is false with one of these blockers, or with one of the reasons above."
    allowance = "allowForDrain or allowForBalance"
    rows = [_row(each, "The workload", text.format(allowance=allowance)) for each, text in Mobility.remedies.items()]
    yield table(_HEADINGS, rows)
    yield (
        "`trimtab migrate` moves a workload in spite of a cooldown. If you move a workload by hand on the platform, "
        "and no driver reads that platform, change the workload's `spec.nodeName` afterwards."
    )


def _row(reason: Reason, subject: str, advice: str) -> list[str]:
    return [f"`{reason.word}`", prose(f"{subject} {reason.phrase}."), prose(advice)]
