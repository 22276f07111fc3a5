"""A driver's own configuration file, and the names by which a platform knows nodes and workloads."""

from collections import Counter
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from trimtab.api.base import Json, Name
from trimtab.api.driver import PLATFORM_NAME_ANNOTATION
from trimtab.api.parsing import dotted, error_message
from trimtab.api.workload import ComputeWorkload
from trimtab.drivers.platform import PlatformError
from trimtab.manifests.documents import InputError, read_documents

M = TypeVar("M", bound=BaseModel)


def _distinct(hosts: dict[str, str]) -> dict[str, str]:
    for host, times in Counter(hosts.values()).items():
        if times > 1:
            raise ValueError(f"{host!r} is given for more than one node")
    return hosts


Text = Annotated[str, StringConstraints(min_length=1)]
Hosts = Annotated[dict[Name, Text], AfterValidator(_distinct)]  # by the name of the ComputeNode


def platform_name(workload: ComputeWorkload) -> str:
    """What the platform calls a workload."""
    return workload.metadata.annotations.get(PLATFORM_NAME_ANNOTATION) or workload.name


def load_config(model: type[M], path: Path | None, overrides: Json | None = None) -> M:
    """Raises PlatformError, which names the file and each wrong field."""
    try:
        documents = [document for _, document in read_documents([str(path)])] if path else []
    except InputError as error:
        raise PlatformError("BadConfiguration", str(error)) from error
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise PlatformError("BadConfiguration", f"{path}: must contain one mapping")
    try:
        return model.model_validate((documents[0] if documents else {}) | (overrides or {}), by_name=False)
    except ValidationError as error:
        lines = (f"{path or 'options'}: {_problem(details)}" for details in error.errors())
        # The cause quotes the input, which may contain a password.
        raise PlatformError("BadConfiguration", "\n".join(lines)) from None


def _problem(details: ErrorDetails) -> str:
    return ": ".join(filter(None, [dotted(details["loc"]).removesuffix(".[key]"), error_message(details)]))
