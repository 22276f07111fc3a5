"""Keeping a pool's objects in sync with what a Reader finds."""

import logging
from collections import Counter
from dataclasses import replace

from trimtab.api.base import Json, Resource, is_name
from trimtab.api.driver import DRIVER_LABEL, DriverMessage
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.policy import POLICY_NAME, SchedulingPolicy
from trimtab.api.usage_report import UsageReport
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.errors import ApiError
from trimtab.drivers.importing import pool_of
from trimtab.drivers.ownership import driver_of, first_manifest, patch_for
from trimtab.drivers.platform import Found, Inventory, Reader, Stored
from trimtab.model.warnings import overcommit_warning
from trimtab.wording import listed

logger = logging.getLogger(__name__)

# An object is deleted once so many complete readings in a row lack it.
MISSES_TO_DELETE = 3


class Sync:
    def __init__(self, cluster: Cluster, namespace: str, driver: str, reader: Reader, with_usage: bool = True) -> None:
        self._cluster, self._namespace, self._driver, self._reader = cluster, namespace, driver, reader
        self._keeps, self._with_usage = reader.keeps, with_usage
        self._manager = f"trimtab-driver-{driver}"
        self._as_manager = [("fieldManager", self._manager)]
        self._misses = Counter[tuple[str, str]]()

    def step(self, now: float) -> list[DriverMessage]:
        """Return the warnings. The pool is listed before the platform is read, and a write is refused if its object
        has changed since, so a slow copy of the driver cannot write old data over new."""
        stored = {model.kind: self._list(model) for model in (*self._keeps, *self._reader.consults)}
        try:
            inventory = self._reader.read(stored, now)
        except BaseException:
            self._misses.clear()
            raise
        if not self._with_usage:  # Its earlier reports are then deleted, and so make way for another driver's.
            inventory = replace(
                inventory,
                found=[found for found in inventory.found if found.model is not UsageReport],
                kept={key for key in inventory.kept if key[0] != UsageReport.kind},
            )
        refused, foreign = list[str](), list[str]()
        # Workloads come first: a node that is there before them would look empty.
        order = {ComputeWorkload: 0, UsageReport: 2}
        for found in sorted(inventory.found, key=lambda found: order.get(found.model, 1)):
            if found.model not in self._keeps:
                continue
            present = stored[found.model.kind].get(found.name)
            if present and driver_of(present) not in (None, self._driver):
                foreign.append(f"{found.model.kind} {found.name} ({driver_of(present)})")
                continue
            if not is_name(found.name):
                refused.append(f"{found.model.kind} {found.name!r}: is not a valid object name")
                continue
            try:
                self._write(found, present)
            except ApiError as error:
                if error.status == 409 or (present and error.status == 404):
                    continue  # Somebody else was first. The next reading starts afresh.
                # An apply that does not match the schema's types is answered with 500.
                if error.status not in (400, 413, 422) and "failed to create typed patch" not in str(error):
                    raise
                refused.append(f"{found.model.kind} {found.name}: {error}")
        if foreign:
            inventory.warn(
                "KeptByAnother", f"Another driver manages {listed(foreign)}, so this one makes no changes there."
            )
        if refused:
            inventory.warn("ObjectRefused", f"The API server refuses {listed(refused, 3)}.")
        self._prune(inventory, stored)
        if ComputeWorkload in self._keeps:
            self._check_overcommit(inventory, stored, now)
        return inventory.warnings

    def _check_overcommit(self, inventory: Inventory, stored: Stored, now: float) -> None:
        """How far memory may be overcommitted is the administrator's decision, so no driver writes the policy."""
        try:
            policy = self._cluster.find(path_of(SchedulingPolicy, self._namespace, POLICY_NAME))
        except ApiError as error:
            if error.status == 403:  # The permission is optional, and `status` gives the same warning.
                return
            raise
        pool = pool_of(inventory, self._namespace, stored)
        if policy:
            pool.put(parse(SchedulingPolicy, policy))
        if warning := overcommit_warning(pool, pool.snapshot(now)):
            inventory.warn(warning.reason, str(warning))

    def _list(self, model: type[Resource]) -> dict[str, Json]:
        pages = self._cluster.pages(model, self._namespace, metadata_only=model is UsageReport)
        return {body["metadata"]["name"]: body for page in pages for body in page["items"] or ()}

    def _write(self, found: Found, present: Json | None) -> None:
        path = path_of(found.model, self._namespace, found.name)
        if found.model is UsageReport:
            self._report(path, found, present)
        elif present is None:
            # Applied rather than created, or the driver would own the defaults too, such as `state: Active`.
            self._cluster.apply(path, first_manifest(found, self._driver), self._manager)
            logger.info("%s %s is new.", found.model.kind, found.name)
        elif patch_for(found, present, self._driver):
            self._update(path, found, present)

    def _report(self, path: str, found: Found, present: Json | None) -> None:
        """A report is replaced whole. An apply would keep the workloads that an earlier writer listed."""
        labels = {**found.labels, DRIVER_LABEL: self._driver}
        if present is None:
            manifest = replace(found, labels=labels).manifest()
            self._cluster.request("POST", path_of(UsageReport, self._namespace), manifest, self._as_manager)
            return
        metadata = present["metadata"]
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": metadata["resourceVersion"]},
            {"op": "add", "path": "/metadata/labels", "value": (metadata.get("labels") or {}) | labels},
            {"op": "add", "path": "/spec", "value": found.spec},
        ]
        self._cluster.request("PATCH", path, patch, self._as_manager, "application/json-patch+json")

    def _update(self, path: str, found: Found, listed_as: Json) -> None:
        """The operator writes statuses all the time. Only a change of the spec outdates the reading."""
        present = self._cluster.request("GET", path)
        same = all(present["metadata"][key] == listed_as["metadata"][key] for key in ("uid", "generation"))
        if same and (patch := patch_for(found, present, self._driver)):
            patch.setdefault("metadata", {})["resourceVersion"] = present["metadata"]["resourceVersion"]
            self._cluster.merge(path, patch, self._manager)

    def _prune(self, inventory: Inventory, stored: Stored) -> None:
        there, misses = {found.key for found in inventory.found} | inventory.kept, Counter[tuple[str, str]]()
        own = {
            m: [name for name, body in stored[m.kind].items() if driver_of(body) == self._driver] for m in self._keeps
        }
        # One last workload may well be gone. Several at once, with none left, is what a broken reply looks like.
        lacking = [
            model
            for model, fewest in ((ComputeWorkload, 2 if there else 1), (ComputeNode, 1))
            if len(own.get(model, ())) >= fewest and all(kind != model.kind for kind, _ in there)
        ]
        if lacking:
            what = "workload" if lacking[0] is ComputeWorkload else "node"
            command = f"kubectl delete {lacking[0].short_name} -l {DRIVER_LABEL}={self._driver}"
            inventory.warn(
                "EmptyReply", f"The platform lists no {what}, so nothing is deleted. If that is true, run `{command}`."
            )
        elif there and inventory.complete:
            for model, names in own.items():
                for name in (name for name in names if (model.kind, name) not in there):
                    misses[model.kind, name] = self._misses[model.kind, name] + 1
                    if misses[model.kind, name] >= MISSES_TO_DELETE:
                        self._delete(model, stored[model.kind][name]["metadata"])
        self._misses = misses

    def _delete(self, model: type[Resource], metadata: Json) -> None:
        path = path_of(model, self._namespace, metadata["name"])
        try:
            self._cluster.request("DELETE", path, {"preconditions": {"uid": metadata["uid"]}})
            logger.info("%s %s is gone.", model.kind, metadata["name"])
        except ApiError as error:
            if error.status not in (404, 409):
                raise
