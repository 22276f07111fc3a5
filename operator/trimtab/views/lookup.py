"""Finding the object that a person means: by name, by kind/name, or by the name that its platform shows."""

import difflib
from collections.abc import Callable, Sequence

from trimtab.api.base import GROUP, Resource
from trimtab.api.kinds import KINDS
from trimtab.api.spelling import nearest
from trimtab.model.names import called, display_name
from trimtab.model.pool import Pool
from trimtab.wording import either, listed, plain

Labeller = Callable[[str], str]

_EVERYDAY = {
    "ComputeWorkload": "workload",
    "ComputeNode": "node",
    "Migration": "migration",
    "PlacementRule": "rule",
    "RollingMaintenance": "maintenance",
}
EXPLAINED = tuple(_EVERYDAY)
_SPELLINGS = {
    **{word: kind for kind, model in KINDS.items() for word in (kind.lower(), model.plural, model.short_name)},
    **{word + plural: kind for kind, word in _EVERYDAY.items() for plural in ("", "s")},
}


class NotFoundError(Exception):
    """No object, or more than one, goes by a name. The message says what to type instead."""


class AmbiguousError(NotFoundError):
    """More than one does."""


def kind_called(word: str) -> str | None:
    """The kind for any of kubectl's spellings of it, or for `node` and `workload`."""
    return _SPELLINGS.get(word.lower().removesuffix(f".{GROUP}"))


def labelled(name: str, shown: str | None) -> str:
    return f"{name} ({shown})" if shown and shown != name else name


def labeller(pool: Pool) -> Labeller:
    """For the terminal: a workload's name with its display name beside it, as in `vm-114 (mail)`."""
    shown = {name: display_name(workload) for name, workload in pool.workloads.items()}
    return lambda name: plain(labelled(name, shown.get(name)))


def of_kind(pool: Pool, kind: str) -> list[Resource]:
    tables = (pool.workloads, pool.nodes, pool.migrations, pool.sets, pool.rules, pool.maintenances.all)
    return [resource for objects in (*tables, pool.reports) for resource in objects.values() if resource.kind == kind]


def find(pools: Sequence[Pool], text: str, kinds: Sequence[str] = EXPLAINED) -> Resource:
    word, slash, rest = text.partition("/")
    kind = kind_called(word) if slash else None
    if kind and kind not in kinds:
        raise NotFoundError(f"{text} is a {kind}; name a {_either(kinds)}")
    name, chosen = (rest, [kind]) if kind else (text, kinds)
    everything = [resource for pool in pools for each in kinds for resource in of_kind(pool, each)]
    matches = called(name, [resource for resource in everything if resource.kind in chosen])
    # Rules often share a workload's name, and maintenances a node's.
    matches = [r for r in matches if r.kind not in ("PlacementRule", "RollingMaintenance")] or matches
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise AmbiguousError(f"{text} is ambiguous; name one of {listed(_spelt(matches, len(pools) > 1), 10)}")
    if slash and not kind:
        meant = nearest(word, (spelling for spelling, each in _SPELLINGS.items() if each in kinds), cutoff=0)
        raise NotFoundError(f"{word!r} is not a kind; did you mean {meant}/{rest}?")
    where = f"namespace {pools[0].namespace}" if len(pools) == 1 else "the input"
    if similar := _spelt(_similar(name, everything), len(pools) > 1):
        advice = f"did you mean {' or '.join(similar[:3])}?"
    else:
        advice = "`trimtab status` shows the pool" if everything else "there is no pool, so check -n, --context or -f"
    raise NotFoundError(f"there is no {_either(chosen)} {name!r} in {where}; {advice}")


def _similar(name: str, resources: Sequence[Resource]) -> list[Resource]:
    known = {label.casefold(): r for r in resources for label in (display_name(r), r.name) if label}
    close = difflib.get_close_matches(name.casefold(), known, 3)
    begun = sorted(label for label in known if name and label.startswith(name.casefold()))
    return [known[label] for label in (*close, *begun[:3])]


def _spelt(resources: Sequence[Resource], with_namespace: bool) -> list[str]:
    return list(
        dict.fromkeys(
            f"{_EVERYDAY.get(r.kind, r.short_name)}/{r.name}"
            + (f" -n {r.metadata.namespace}" if with_namespace else "")
            + (f" ({shown})" if (shown := display_name(r)) else "")
            for r in resources
        )
    )


def _either(kinds: Sequence[str]) -> str:
    return either(_EVERYDAY.get(kind, kind) for kind in kinds)
