"""docs/reference/reasons.md and conditions.md list every reason that the code can write, and no other.

Reasons reach a condition by many ways, so this takes every CamelCase string in the source for one, unless it is known
to be something else. A new word thus fails until it is in the manual or in a list here.
"""

import ast
import re
from typing import get_args

from tests.support.manual import DOCS
from tests.support.shared import ROOT
from trimtab.api.kinds import ALL_KINDS
from trimtab.api.migration import CANCEL_REQUESTED, RECORDED, TIMED_OUT, Phase

SOURCE = ROOT / "operator" / "trimtab"
PACKAGES = ("allocation", "model", "planning", "reconcile", "views", "drivers")
# These word the answers of commands, and write no condition.
FOR_COMMANDS = ("changes", "explain", "explain_workload", "explanation", "dry_run", "overview", "node_loads")
FOR_COMMANDS += ("take_out", "what_if")

CONDITIONS = (
    "Allocated Balanced Consistent Degraded Drained FreeToSwitchOff Halted Measured Movable Overridden Ready Stalled"
)
CONDITIONS += " SurvivesNodeLoss WithinLimits True False"
FIELD_VALUES = """
    Apart Auto Consolidation DiskCopy DoesNotExist Drain Dynamic Each Exhaustive Exists Fill Global Guests Host
    Imbalance In Live Manual MostIdle Never NotIn OffNodes OnNodes Online Overcommit Overload Pack Pinned Preferred
    Proposed Recommend Refill Required Return Restart RestartAndDiskCopy Rule Shared SharedSlice Static Steady
    Person Together Topsis
"""
OF_PLATFORMS = """
    Always Authorization Basic Bearer DoNotSchedule Equal Gt LiveMigratable Lt Pod PreferNoSchedule Released Strict
    Accept NoAccess OVSBridge ReadWriteMany Unknown VirtualMachineInstanceMigration
"""
INTERNAL = "Definition Demand Fit Fits GPUs Goal Marker Quality Mi Preference Purpose Reason Savepoint SetAside Totals"
INTERNAL += " Pool Step"
ONLY_THE_MESSAGE_IS_SHOWN = "NoHistory PrerequisiteEnded Shadowed UnknownName"
OTHER_WORDS = " ".join([CONDITIONS, FIELD_VALUES, OF_PLATFORMS, INTERNAL, ONLY_THE_MESSAGE_IS_SHOWN, *ALL_KINDS])


def written():
    words = {CANCEL_REQUESTED, RECORDED, TIMED_OUT, *get_args(Phase)}
    for path in [
        SOURCE / "api" / "reasons.py",
        *(path for package in PACKAGES for path in (SOURCE / package).rglob("*.py")),
    ]:
        if path.stem not in FOR_COMMANDS:
            constants = (node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant))
            words |= {c for c in constants if isinstance(c, str) and re.fullmatch(r"[A-Z]+[a-z][A-Za-z]*", c)}
    return words - set(OTHER_WORDS.split())


def test_the_manual_lists_exactly_the_reasons():
    pages = "".join((DOCS / "reference" / name).read_text() for name in ("reasons.md", "conditions.md"))
    at_the_start_of_entries = re.findall(r"^[|-] (`\w+`(?:, `\w+`)*)", pages, re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(at_the_start_of_entries))) == written()
