"""Which objects a person means by a name. Commands, rules and overrides all ask here."""

from collections.abc import Sequence
from typing import TypeVar

from trimtab.api.base import Resource
from trimtab.api.driver import DISPLAY_NAME_ANNOTATION

R = TypeVar("R", bound=Resource)


def display_name(resource: Resource) -> str | None:
    return resource.metadata.annotations.get(DISPLAY_NAME_ANNOTATION)


def folded_names(resource: Resource) -> set[str]:
    """A name can mean this object only if its `casefold` is one of these."""
    return {name.casefold() for name in (resource.name, display_name(resource)) if name}


def called(name: str, among: Sequence[R]) -> list[R]:
    """An object's own name goes before a display name, which need not be unique. Case counts only to tell two apart."""
    return (
        [each for each in among if each.name == name]
        or [each for each in among if display_name(each) == name]
        or [each for each in among if name.casefold() in folded_names(each)]
    )
