"""Showing a driver's errors and warnings in kubectl: in its Driver object, and as Events."""

import logging
import traceback
from collections.abc import Sequence

from trimtab.api.base import API_VERSION
from trimtab.api.driver import Driver, DriverMessage
from trimtab.api.parsing import parse
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.errors import ApiError
from trimtab.cluster.events import event_about
from trimtab.drivers.platform import PlatformError
from trimtab.reconcile.conditions import MAX_MESSAGE, Fact, with_facts
from trimtab.wording import counted, plain

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 20
# The object is read again this often, in case it was deleted or another copy of the driver has written it.
_RECHECK_SECONDS = 60


def as_driver_message(error: BaseException) -> DriverMessage:
    if isinstance(error, PlatformError):
        return DriverMessage(reason=error.reason, message=str(error))
    if isinstance(error, ApiError):
        reason = "Forbidden" if error.status in (401, 403) else "ApiServerError"
        return DriverMessage(reason=reason, message=f"The API server: {error}")
    # Only the kind of an unforeseen error is shown, since its text could quote a credential.
    places = [f" in {frame.f_code.co_qualname}, line {line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    place = places[-1] if places else ""
    return DriverMessage(reason="InternalError", message=f"{type(error).__name__}{place}. Please report this.")


class Health:
    def __init__(self, cluster: Cluster, namespace: str, name: str, platform: str) -> None:
        self._cluster, self._namespace, self._name, self._platform = cluster, namespace, name, platform
        self._logged: set[DriverMessage] = set()
        self._shown: object = None
        self._shown_until = self._quiet_until = 0.0
        self._failure: int | None = None

    def show(self, error: DriverMessage | None, warnings: Sequence[DriverMessage], now: float) -> None:
        notices = {*warnings, *filter(None, [error])}
        for notice in sorted(notices - self._logged, key=_order):
            level = logging.ERROR if notice is error else logging.WARNING
            logger.log(level, "%s: %s", notice.reason, plain(notice.message))
        self._logged = notices
        if now >= self._quiet_until and ((error, notices) != self._shown or now >= self._shown_until):
            try:
                self._write(error, sorted(set(warnings), key=_order), now)
                self._shown, self._shown_until = (error, notices), now + _RECHECK_SECONDS
            except ApiError as failure:
                if failure.status not in (409, self._failure):
                    logger.warning("The Driver %s was not written: %s", self._name, failure)
                self._failure = failure.status
                self._quiet_until = now + failure.retry_after if failure.retry_after else 0
            else:
                self._failure = None

    def _write(self, error: DriverMessage | None, warnings: list[DriverMessage], now: float) -> None:
        driver, reasons = self._stored(), ", ".join(dict.fromkeys(warning.reason for warning in warnings))
        message = f"It works, with {counted(len(warnings), 'warning')}: {reasons}." if warnings else "It works."
        ready = Fact("Ready", False, error.reason, error.message) if error else Fact("Ready", True, "Working", message)
        shown = tuple(w.replace(message=w.message[:MAX_MESSAGE]) for w in warnings[:_MOST_WARNINGS])
        status = with_facts(driver.status.replace(warnings=shown), driver, [ready], now)
        if status == driver.status:
            return
        written = parse(Driver, self._cluster.replace_status(driver.replace(status=status)))
        known = {w.reason for w in driver.status.warnings} | {c.reason for c in driver.status.conditions}
        for notice in {n.reason: n for n in (*shown, *filter(None, [error])) if n.reason not in known}.values():
            self._cluster.request("POST", *event_about(written, True, notice.reason, notice.message, now))

    def _stored(self) -> Driver:
        if stored := self._cluster.find(path_of(Driver, self._namespace, self._name)):
            return parse(Driver, stored)
        body = {"apiVersion": API_VERSION, "kind": Driver.kind, "metadata": {"name": self._name}}
        body["spec"] = {"platform": self._platform}
        return parse(Driver, self._cluster.request("POST", path_of(Driver, self._namespace), body))


def _order(notice: DriverMessage) -> tuple[str, str]:
    return notice.reason, notice.message
