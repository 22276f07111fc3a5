"""Whether the policy's windows and blackouts let a move start by itself now. One that is approved does not ask."""

from datetime import UTC, datetime

from trimtab.api.migration import BALANCING, GoalName
from trimtab.api.policy import RebalancingPolicy
from trimtab.api.windows import Window, first_opening
from trimtab.planning.results import Rejection

REASONS = OUTSIDE_WINDOW, BLACKOUT = "OutsideWindow", "Blackout"


def next_start(policy: RebalancingPolicy, goal: GoalName, now: float) -> float | None:
    """When a move for this goal may next start by itself: `now`, later, or never."""
    if policy.mode != "Auto" or goal == "Manual":
        return now
    return first_opening(_windows(policy, goal), policy.blackouts, now)


def delay(policy: RebalancingPolicy, goal: GoalName, now: float) -> Rejection | None:
    if (start := next_start(policy, goal, now)) == now:
        return None
    for number, blackout in enumerate(policy.blackouts):
        if blackout.is_open(now):
            name = blackout.name or f"in rebalancing.blackouts[{number}]"
            until = _until(start, blackout)
            return Rejection(BLACKOUT, f"the blackout {name} is in effect, so moves need approval {until}")
    moves = "balancing moves" + ", except for overload," * bool(policy.overload_ignores_windows)
    until = _until(start, policy.windows[0])
    return Rejection(OUTSIDE_WINDOW, f"none of rebalancing.windows is open, so {moves} need approval {until}")


def is_outside_windows(policy: RebalancingPolicy, goal: GoalName, now: float) -> bool:
    windows = _windows(policy, goal) if policy.mode == "Auto" else ()
    return bool(windows) and not any(window.is_open(now) for window in windows)


def _windows(policy: RebalancingPolicy, goal: GoalName) -> tuple[Window, ...]:
    exempt = goal not in BALANCING or (goal == "Overload" and policy.overload_ignores_windows)
    return () if exempt else policy.windows


def _until(time: float | None, period: Window) -> str:
    if time is None:
        return "until the policy is changed"
    return f"until {datetime.fromtimestamp(time, period.zone() or UTC):%Y-%m-%d %H:%M %Z}"
