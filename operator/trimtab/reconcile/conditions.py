"""Conditions, kept as Flux and `kubectl wait` expect them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from trimtab.api.base import Condition, Problem, Resource, Status

S = TypeVar("S", bound=Status)

MAX_MESSAGE = 2000


class Fact(NamedTuple):
    """A condition before it has its times."""

    type: str
    status: bool
    reason: str
    message: str


def with_facts(status: S, resource: Resource, facts: Iterable[Fact], now: float) -> S:
    """`status` with exactly these conditions. A transition time changes only with the condition's status."""
    generation, conditions = resource.metadata.generation, []
    for fact in sorted(facts):
        old = status.condition(fact.type)
        unchanged = old is not None and old.status == str(fact.status)
        message = fact.message[:MAX_MESSAGE]
        if (
            old
            and unchanged
            and (old.reason, old.message, old.observed_generation) == (fact.reason, message, generation)
        ):
            conditions.append(old)  # Nearly all are, and it is then quick to see that the status is the same.
            continue
        conditions.append(
            Condition(
                type=fact.type,
                status="True" if fact.status else "False",
                reason=fact.reason,
                message=message,
                observed_generation=generation,
                last_transition_time=old.last_transition_time if old and unchanged else int(now),
            )
        )
    return status.replace(observed_generation=generation, conditions=tuple(conditions))


def problem_facts(problems: Sequence[Problem]) -> list[Fact]:
    """Not Ready, naming each field. It is also Stalled unless the problem can clear without a person."""
    reason, message = problems[0].reason, "; ".join(map(str, problems))
    stalled = [Fact("Stalled", True, reason, message)] if reason in ("InvalidSpec", "KeyMissing") else []
    return [Fact("Ready", False, reason, message), *stalled]


def overridden(resource: Resource) -> list[Fact]:
    """Present only while the policy overrides a field, since the object's spec does not show that."""
    if resource.override is None:
        return []
    message = f"{resource.override.field} of the SchedulingPolicy sets {resource.override.summary}."
    if shadowed := resource.override.shadowed:
        message += f" Only the first entry that matches counts, so not {' or '.join(shadowed)}."
    return [Fact("Overridden", True, "ByPolicy", message)]
