"""Giving up on a cloud that does not answer, and saying what became of a question."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from nodesmith.clock import Clock
from nodesmith.cloud.errors import CloudError, Forbidden
from nodesmith.doctor.words import Words, ours, say

PATIENCE = 60  # seconds, for one step of one set

Result = TypeVar("Result")


async def within(clock: Clock, seconds: float, work: Coroutine[Any, Any, Result]) -> Result:
    """Await the work, with a limit like `asyncio.timeout` on the injected clock."""
    async with asyncio.timeout(None) as limit:
        timer = clock.call_later(seconds, lambda: limit.reschedule(0))
        try:
            return await work
        finally:
            timer.cancel()


def cause_of(error: Exception) -> Words:
    """Describe an error. The public form has the kind of error, and none of its message."""
    if isinstance(error, TimeoutError):
        return say("no answer in {} s", PATIENCE)
    if isinstance(error, CloudError):
        kind = "Forbidden" if isinstance(error, Forbidden) else error.reason
        return Words(str(error), say("{}: {}", ours(kind), error).public)
    return say("{}: {}", ours(type(error).__name__), error)
