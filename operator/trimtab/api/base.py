"""What all resources share: metadata, conditions, and the description of a kind."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from trimtab.api.instants import Instant, parse_instant

GROUP = "trimtab.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

# On an object that came back from a backup: its uid there, and when it was first created.
RESTORED_ANNOTATION = f"{GROUP}/restored-from"
CREATED_ANNOTATION = f"{GROUP}/first-created"

Json = dict[str, Any]

NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
DNS_LABEL_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
_NAME = re.compile(NAME_PATTERN)
_DNS_LABEL = re.compile(DNS_LABEL_PATTERN)
_LABEL_PART = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
Name = Annotated[str, StringConstraints(min_length=1, max_length=253, pattern=NAME_PATTERN)]
Label = Annotated[str, StringConstraints(pattern=DNS_LABEL_PATTERN)]
UserName = Annotated[str, StringConstraints(max_length=1024)]
Flag = Annotated[bool, Strict()]
# The API server takes `5.0` for an integer, but not `"5"` or `true`.
WHOLE = BeforeValidator(lambda value: int(value) if isinstance(value, float) and value.is_integer() else value)
Count = Annotated[int, Field(strict=True, ge=0, le=1_000_000), WHOLE]
PositiveCount = Annotated[int, Field(strict=True, ge=1, le=1_000_000), WHOLE]
Percent = Annotated[int, Field(strict=True, ge=0, le=100), WHOLE]
PercentOrMore = Annotated[int, Field(strict=True, ge=1, le=100_000), WHOLE]
Seconds = Annotated[int, Field(strict=True, ge=0, le=366 * 86400), WHOLE]
PositiveSeconds = Annotated[int, Field(strict=True, ge=1, le=366 * 86400), WHOLE]


def keyed_by(key: str) -> Json:
    """Schema extensions for a list whose items have a unique `key`."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


# Whoever writes such a value owns all of it. Kubernetes then tracks one field and not each part, which makes a
# workload's status about a sixth cheaper for the API server to write.
ATOMIC = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})


def cel(*rules: tuple[str, str]) -> Json:
    """Schema extensions for CEL rules, each given as its expression and its message."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules]}


@cache
def _field_names(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(model.model_fields)


class Model(BaseModel):
    # The docstring under a field is its description in `kubectl explain`.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    def model_post_init(self, _: object, /) -> None:
        # pydantic notes which fields were given. Nothing asks, and for a large pool those sets add up.
        self.model_fields_set.clear()

    def replace(self, **changes: object) -> Self:
        """A changed copy, without the cached properties that `model_copy` keeps."""
        model = self.model_copy(update=changes)
        for name in vars(model).keys() - _field_names(type(self)):
            del vars(model)[name]
        return model

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_defaults=True)


@dataclass(frozen=True)
class Problem:
    """Something wrong with one field of an object."""

    field: str
    message: str
    reason: str = "InvalidSpec"

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


@dataclass(frozen=True)
class Override:
    """The entry of the policy's overrides that is in force for an object."""

    field: str
    values: Mapping[str, Any]  # by attribute name
    summary: str
    own_spec: Any  # as it is stored
    shadowed: tuple[str, ...] = ()  # safeguards that later entries would set, and this one leaves out


def is_name(name: object) -> bool:
    return isinstance(name, str) and len(name) <= 253 and bool(_NAME.fullmatch(name))


def is_namespace(name: object) -> bool:
    return isinstance(name, str) and bool(_DNS_LABEL.fullmatch(name))


def value_at(tree: Any, path: Iterable[str]) -> Any:
    """None if there is nothing at that path."""
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def label_problems(field: str, labels: Mapping[str, object]) -> list[Problem]:
    """A problem for each key or string value that the API server would refuse in a label."""
    problems = []
    for key, value in labels.items():
        prefix, slash, name = key.rpartition("/")
        valid_value = not isinstance(value, str) or not value or _LABEL_PART.fullmatch(value)
        if not _LABEL_PART.fullmatch(name) or (slash and not is_name(prefix)) or not valid_value:
            problems.append(
                Problem(f"{field}.{key[:100]}", "keys and values are up to 63 letters, digits, '-', '_' and '.'")
            )
    return problems


class OwnerReference(Model):
    model_config = ConfigDict(extra="ignore")

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False


class Metadata(Model):
    model_config = ConfigDict(extra="ignore")

    name: str
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    generation: int = 1
    creation_timestamp: Instant | None = None
    deletion_timestamp: Instant | None = None
    owner_references: tuple[OwnerReference, ...] = ()
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _use_original_creation_time(self) -> Self:
        """Age decides address clashes, who is placed first, and which moves concern a workload. A restore keeps it."""
        if self.creation_timestamp is not None and CREATED_ANNOTATION in self.annotations:
            with suppress(ValueError):
                first = parse_instant(self.annotations[CREATED_ANNOTATION])
                object.__setattr__(self, "creation_timestamp", min(first, self.creation_timestamp))
        return self


class Condition(Model):
    """One aspect of the object's state."""

    model_config = ATOMIC

    type: str
    """The type of the condition, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition is true."""
    reason: str
    """Why, as a stable CamelCase word."""
    message: str
    """The details, as a human-readable message."""
    observed_generation: int | None = None
    """The generation of the object that this condition describes."""
    last_transition_time: Instant
    """When the status last changed."""


class Status(Model):
    observed_generation: int = -1
    """The generation of the object that this status describes."""
    conditions: tuple[Condition, ...] = Field((), json_schema_extra=keyed_by("type"))
    """The latest observations of the object's state."""

    def to_json(self) -> Json:
        """Flux would take a status that has something in it, but no generation and no condition, for healthy."""
        fields = super().to_json()
        return {"observedGeneration": self.observed_generation} | fields if fields and not self.conditions else fields

    def condition(self, type_: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type_), None)


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


def condition_column(name: str, type_: str, field: str = "status", wide: bool = False) -> Column:
    return Column(name, f'.status.conditions[?(@.type=="{type_}")].{field}', wide=wide)


class Resource(Model):
    """A custom resource. The class variables describe its CRD."""

    kind: ClassVar[str]
    plural: ClassVar[str]
    short_name: ClassVar[str]
    columns: ClassVar[tuple[Column, ...]]
    selectable_fields: ClassVar[tuple[str, ...]] = ()
    scalable: ClassVar[bool] = False
    # False for a kind whose status is written only on trouble: Flux must not wait for it.
    reconciled: ClassVar[bool] = True
    # Replaces the required parts of a spec that cannot be read, so that the rest of the object still counts.
    fallback_spec: ClassVar[Json] = {}

    metadata: Metadata
    status: Status
    unreadable: tuple[Problem, ...] = Field((), exclude=True)
    override: Override | None = Field(None, exclude=True)  # If set, it is already applied to `spec`.

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.metadata.name

    def without_override(self) -> Self:
        return self.replace(spec=self.override.own_spec, override=None) if self.override else self

    def problems(self) -> tuple[Problem, ...]:
        """Everything wrong with this object that shows without looking at other objects."""
        return self.unreadable or tuple(self.contradictions())

    def contradictions(self) -> list[Problem]:
        """Problems between fields that are each valid alone."""
        return []

    def is_unreadable(self, *prefixes: str) -> bool:
        """Whether a field at or under one of `prefixes`, or one above it, could not be read."""
        return any(
            problem.field.startswith(prefix) or prefix.startswith(problem.field + ".")
            for problem in self.unreadable
            for prefix in prefixes
        )
