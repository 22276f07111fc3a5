"""The commands that messages suggest. Copied without the user's flags, they would reach another pool."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trimtab.cli.common.options import pool_flags

_COMMAND = re.compile(r"`(trimtab (?:(why|status|plan|capacity)|approve|cancel|migrate)\b[^`]*)`")


def for_same_pool(
    data: Any, paths: Sequence[str], kubeconfig: Path | None, context: str | None, namespace: str | None
) -> Any:
    """Add the flags to each command in a message, or in all messages of some data. Only those that read take -f."""
    for_acting = pool_flags(kubeconfig, context, namespace)
    files = [word for path in paths for word in ("-f", path)]
    for_reading = [*files, *pool_flags(None, None, namespace)] if files else for_acting

    def with_flags(command: re.Match[str]) -> str:
        return f"`{command[1]} {shlex.join(for_reading if command[2] else for_acting)}".rstrip() + "`"

    def rewritten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: rewritten(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(rewritten, value))
        return _COMMAND.sub(with_flags, value) if isinstance(value, str) else value

    return rewritten(data)
