"""The cluster's pools, as they would be with files applied."""

import json
from collections.abc import Sequence

from trimtab.api.base import Json
from trimtab.api.instants import format_instant
from trimtab.api.kinds import KINDS
from trimtab.api.parsing import parse
from trimtab.cli.common.connection import Connection, pool_of
from trimtab.cli.common.sources import from_files
from trimtab.cli.common.terminal import warn
from trimtab.drivers.ownership import SET_ANNOTATION, driver_of, patch_for
from trimtab.drivers.platform import Found
from trimtab.manifests.loading import Manifests
from trimtab.manifests.overlay import applied, merged
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.views.what_if import Load, loads
from trimtab.wording import listed

_MOST_WARNINGS = 20


def read_with_files(
    connection: Connection, paths: Sequence[str], everywhere: bool, now: float
) -> tuple[Manifests, dict[str, dict[str, Load]]]:
    """The pools that the files concern, and the load of their nodes without the files."""
    stored = connection.read(None) if everywhere else {}

    def transform(manifest: Json) -> Json:
        namespace, key = manifest["metadata"]["namespace"], (manifest["kind"], manifest["metadata"]["name"])
        if namespace not in stored:
            stored.update(connection.read(namespace))
        live = stored[namespace].get(key)
        result = applied(manifest, live, format_instant(now))
        return _after_driver(key[0], result, live) if live else result

    manifests = from_files(paths, connection.namespace, transform)
    if not stored and not everywhere:
        stored.update(connection.read(connection.namespace))
    faults = []
    for namespace, bodies in stored.items():
        pool = manifests.pools.setdefault(namespace, Pool(namespace))
        others = [key for key in bodies if (namespace, *key) not in manifests.origins]
        for key in others:
            pool.put(parse(KINDS[key[0]], bodies[key]))
        faults += [
            f"in the cluster, {key[0]} {namespace}/{key[1]}: {problem}"
            for key in others
            if (resource := pool.get(key))
            for problem in problems_of(pool, resource, now)
        ]
    for fault in faults[:_MOST_WARNINGS]:
        warn(fault)
    if len(faults) > _MOST_WARNINGS:
        warn(f"...and {len(faults) - _MOST_WARNINGS} more")
    return manifests, {name: loads(pool_of(name, bodies), now) for name, bodies in stored.items() if paths}


def _after_driver(kind: str, result: Json, live: Json) -> Json:
    """As the object's driver would leave it, on finding the same on its platform as the last time."""
    try:
        spec = json.loads(live["metadata"]["annotations"][SET_ANNOTATION])["spec"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return result
    name, driver = live["metadata"]["name"], driver_of(live)
    if not driver or not isinstance(spec, dict):
        return result
    patch = patch_for(Found(KINDS[kind], name, spec), result, driver).get("spec", {})
    # It also fills in what is missing or at its default, which needs no warning.
    if undone := [f"spec.{field}" for field in patch if field in result.get("spec", {})]:
        warn(f"{kind} {name}: the driver {driver} would revert {listed(undone)}, so the plan uses the driver's value")
    return dict(merged(result, {"spec": patch}))
