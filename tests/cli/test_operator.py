"""What the operator shows of kopf's log."""

import logging

from trimtab.cli.operator import _WatchErrors


def test_repeated_watch_errors_are_shown_once_and_errors_in_handlers_always():
    errors = _WatchErrors()

    def shown(name, **fields):
        return [errors.filter(logging.makeLogRecord({"name": name, **fields})) for _ in range(2)]

    assert shown("kopf._cogs.clients.watching") == [True, False]
    for name in ("kopf.objects", "kopf.activities.authentication", "trimtab.controller.feed", "asyncio"):
        assert shown(name, exc_info=(ValueError, ValueError(), None)) == [True, True]
