"""The policies that `trimtab simulate` compares: the pool's own, its variations, and those in files."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import get_origin

from trimtab.api.base import Json, Metadata, Model
from trimtab.api.parsing import parse
from trimtab.api.policy import POLICY_NAME, PolicySpec, SchedulingPolicy
from trimtab.api.spelling import nearest
from trimtab.cli.common.sources import from_files
from trimtab.cli.common.terminal import Failure, warn
from trimtab.manifests.documents import SUFFIXES
from trimtab.model.pool import Pool

NOTHING, CURRENT = "nothing", "current"
MAX_POLICIES = 32


def policies_to_compare(pool: Pool, paths: Sequence[str], variations: Sequence[str]) -> dict[str, SchedulingPolicy]:
    """By the names under which they are shown."""
    own = pool.policy_resource or SchedulingPolicy(metadata=Metadata(name=POLICY_NAME))
    if problems := own.problems():
        raise Failure(*(f"SchedulingPolicy {own.name}: {problem}" for problem in problems))
    policies = {CURRENT: own} | dict(_varied(own, variations))
    for name, origin, policy in _from_files(paths):
        name = origin if name in (NOTHING, *policies) else name
        if policy.spec.overrides != own.spec.overrides:
            warn(f"{origin}: its overrides differ from those of the pool's policy, and replace them")
        policies[name] = policy
    _check_count(len(policies))
    return policies


def _check_count(count: int) -> None:
    if count > MAX_POLICIES:
        raise Failure(f"{count:,} policies exceed the limit of {MAX_POLICIES}; give fewer files or --vary values")


def _from_files(paths: Sequence[str]) -> Iterator[tuple[str, str, SchedulingPolicy]]:
    """A policy is called by its own name, or by its file's if that is `default`, as a cluster requires."""
    for path in dict.fromkeys(paths):
        # Each file of a folder is read alone, as all their policies may have that one name.
        in_folder = sorted(f for f in Path(path).glob("[!.]*") if f.suffix.lower() in SUFFIXES)
        found = False
        for file in map(str, in_folder) if in_folder else [path]:
            manifests = from_files([file], "default")
            for (namespace, kind, name), origin in manifests.origins.items():
                if isinstance(given := manifests.pools[namespace].get((kind, name)), SchedulingPolicy):
                    policy, found = given.replace(metadata=Metadata(name=POLICY_NAME)), True
                    if problems := policy.problems():
                        raise Failure(*(f"{origin}: {kind} {name}: {problem}" for problem in problems))
                    stem = "stdin" if file == "-" else Path(file).stem
                    yield stem if name == POLICY_NAME else name, origin, policy
        if not found:
            raise Failure(f"{path}: contains no SchedulingPolicy")


def _varied(own: SchedulingPolicy, variations: Sequence[str]) -> Iterator[tuple[str, SchedulingPolicy]]:
    """Every combination of the values."""
    axes = [_axis(variation) for variation in variations]
    if len({axis[0][1] for axis in axes}) < len(axes):
        raise Failure("--vary: a field is given twice; list its values once, as in thresholdPercent=10,30")
    _check_count(1 + math.prod(map(len, axes)))
    for combination in product(*axes) if axes else ():
        name, spec = " ".join(label for label, _, _ in combination), own.spec.to_json()
        for _, field, value in combination:
            section, key = field.split(".")
            spec.setdefault(section, {})[key] = value
        policy = parse(SchedulingPolicy, {"metadata": {"name": POLICY_NAME}, "spec": spec})
        if problems := policy.problems():
            raise Failure(*(f"--vary {name}: {problem}" for problem in problems))
        yield name, policy


def _axis(variation: str) -> list[tuple[str, str, object]]:
    """The label, the field and the value of each choice."""
    given, _, values = variation.partition("=")
    if not values:
        raise Failure(f"--vary {variation}: must be a field and its values, as in thresholdPercent=10,30")
    fields, name = _fields(), given.removeprefix("spec.")
    matches = [field for field in fields if name in (field, field.partition(".")[2])]
    if not matches:
        spellings = fields if "." in name else [field.partition(".")[2] for field in fields]
        raise Failure(f"--vary {given}: a policy has no such field; did you mean {nearest(name, spellings, cutoff=0)}?")
    if len(matches) > 1:
        raise Failure(f"--vary {given}: may be {' or '.join(matches)}")
    [field] = matches
    if field == "rebalancing.mode":
        raise Failure(f"--vary {given}: every policy is replayed in Auto mode")
    texts = dict.fromkeys(text.strip() for text in values.split(","))
    return [(f"{given}={text}", field, _value(text, fields[field])) for text in texts]


def _fields() -> dict[str, bool]:
    """Each setting as section.name, and whether it is a list."""
    return {
        f"{section.alias}.{field.alias}": get_origin(field.annotation) is tuple
        for section in PolicySpec.model_fields.values()
        if isinstance(section.default, Model)
        for field in type(section.default).model_fields.values()
    }


def _value(text: str, is_list: bool) -> object:
    if is_list:
        return [item for item in text.split("+") if item]
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def settings_of(policy: SchedulingPolicy) -> Json:
    """What differs from the defaults, apart from the mode, which a replay ignores."""
    spec = policy.spec.to_json()
    spec.get("rebalancing", {}).pop("mode", None)
    return {section: values for section, values in spec.items() if values}
