"""Starting the operator's tasks again when they fail."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from trimtab.cluster.errors import ApiError, ClusterError

logger = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 10


async def supervise(
    name: str, work: Callable[[], Awaitable[object]], on_failure: Callable[[], object] = lambda: None
) -> None:
    """Run `work` until it returns, with growing pauses between failures. Only a ClusterError ends the operator."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        started = time.monotonic()
        try:
            await work()
            return
        except ClusterError:
            raise
        except ApiError as error:
            logger.warning("%s failed, and starts again: %s", name, error)
        except Exception:
            logger.exception("%s failed, and starts again. Please report this.", name)
        on_failure()
        if time.monotonic() > started + _LONGEST_PAUSE_SECONDS:
            pause = FIRST_PAUSE_SECONDS
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
