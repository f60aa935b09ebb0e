"""The injectable clock, and the delays between retries. Nothing else in the controllers reads a clock or sleeps."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import UTC, datetime
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The system's clock. A substitute overrides `now`, `monotonic`, `call_later` and `block`."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    def block(self, seconds: float) -> None:
        """Stop the calling thread, and with it any event loop that it runs."""
        time.sleep(seconds)

    async def sleep(self, seconds: float) -> None:
        await self.wait(asyncio.Event(), seconds)

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        """Return once the event is set. The event is set for the caller when the time is up."""
        timer = self.call_later(seconds, event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()

    @contextlib.asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """Cancel the block and raise TimeoutError once the time is up. 0 is no limit."""
        async with asyncio.timeout(None) as limit:
            timer = self.call_later(seconds, lambda: limit.reschedule(0)) if seconds else None
            try:
                yield
            finally:
                if timer:
                    timer.cancel()


def jittered(seconds: float) -> float:
    """Return a delay up to a quarter longer. It is never shorter, so that a stated delay is still obeyed."""
    return seconds * random.uniform(1, 1.25)


def backoff(failures: int, first: float, longest: float) -> float:
    """Return the delay after so many failures in a row: `first`, doubling up to `longest`, with jitter."""
    return jittered(min(first * 2 ** min(failures - 1, 30), longest))


def retry_after(headers: Mapping[str, str]) -> str:
    """Return a reply's Retry-After header as it was sent, or an empty string. Its name may be in any letter case."""
    return next((value for name, value in headers.items() if name.lower() == "retry-after"), "")


def stated_delay(headers: Mapping[str, str]) -> int | None:
    """Return the seconds that a reply's Retry-After header asks for. A date counts as no header."""
    stated = retry_after(headers)
    return int(stated) if stated.isdecimal() else None


def parse_time(text: str) -> datetime | None:
    """Parse an ISO 8601 time, which is in UTC unless it says otherwise. Return None for any other text."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
