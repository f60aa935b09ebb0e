"""An event loop on which waiting takes no time: when every task is idle, its clock jumps to the next timer."""

import asyncio
import selectors
from datetime import datetime, timedelta

from nodesmith.clock import Clock


class _Skipper(selectors.SelectSelector):
    """A selector that counts the time that it is asked to wait, and returns at once."""

    elapsed = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self.elapsed += timeout or 0
        return []


class WarpedLoop(asyncio.SelectorEventLoop):
    """An event loop that skips its waits. No socket works on it, and a call that blocks takes no time either."""

    def __init__(self) -> None:
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self) -> float:
        return self._skipper.elapsed


class WarpedClock(Clock):
    """Tells the time by the running `WarpedLoop`."""

    def __init__(self, start: datetime) -> None:
        self._start = start

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.monotonic())

    def monotonic(self) -> float:
        return asyncio.get_running_loop().time()
