"""Selecting objects by name and by Kubernetes label selector."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from trimtab.api.base import NAME_PATTERN, Model, cel

AnyName = Annotated[str, StringConstraints(min_length=1, max_length=253)]
LabelText = Annotated[str, StringConstraints(max_length=317)]
LABEL_KEY_PATTERN = rf"^({NAME_PATTERN[1:-1]}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$"
LabelKey = Annotated[str, StringConstraints(max_length=317, pattern=LABEL_KEY_PATTERN)]

_VALUES_RULE = "values must be given for In and NotIn, and left out for Exists and DoesNotExist"


class Requirement(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(
            ("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)", _VALUES_RULE)
        )
    )

    key: LabelText
    """A label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""
    values: tuple[LabelText, ...] = Field((), max_length=10_000)
    """The label values, for In and NotIn."""

    @model_validator(mode="after")
    def _check_values(self) -> "Requirement":
        if (self.operator in ("In", "NotIn")) != bool(self.values):
            raise ValueError(_VALUES_RULE)
        return self

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class LabelSelector(Model):
    match_labels: dict[str, str] = Field({}, max_length=64)
    """Labels that must all be present with these values."""
    match_expressions: tuple[Requirement, ...] = Field((), max_length=64)
    """Requirements that must all be met."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(r.matches(labels) for r in self.match_expressions)


class Selection(Model):
    names: tuple[AnyName, ...] = Field((), max_length=10_000)
    """Objects by name or display name. They are selected in addition to those that the selector matches."""
    selector: LabelSelector | None = None
    """Objects by label. An omitted selector matches nothing, and an empty one matches everything."""
