"""Every goal, the most urgent first. No move worsens a goal that is listed before its own.

The layers above name a goal only to treat it specially, such as to withdraw an admitted move when its drain is lifted.
"""

from trimtab.api.migration import GoalName
from trimtab.api.policy import PolicySpec
from trimtab.planning.goals.base import Goal
from trimtab.planning.goals.consolidation import Consolidation
from trimtab.planning.goals.drain import Drain
from trimtab.planning.goals.evenness import Evenness
from trimtab.planning.goals.overcommit import Overcommit
from trimtab.planning.goals.overload import Overload
from trimtab.planning.goals.preferred_rules import PreferredRules
from trimtab.planning.goals.refill import Refill
from trimtab.planning.goals.required_rules import RequiredRules
from trimtab.planning.goals.returning import Return
from trimtab.planning.state.purpose import MANUAL, Purpose

GOALS: list[type[Goal]] = [
    Drain,
    RequiredRules,
    Return,
    Refill,
    Overload,
    Overcommit,
    PreferredRules,
    Evenness,
    Consolidation,
]


def goal_named(name: GoalName) -> type[Goal]:
    return next(goal for goal in GOALS if goal.name == name)


def purpose_of(name: GoalName, policy: PolicySpec) -> Purpose:
    return MANUAL if name == MANUAL.goal else goal_named(name).purpose(policy)


def urgency(name: GoalName) -> int:
    """0 for the most urgent, which is a person's move."""
    return [MANUAL.goal, *(goal.name for goal in GOALS)].index(name)
