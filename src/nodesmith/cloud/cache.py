"""Remembering look-ups: subnets, images, types, logins."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from nodesmith.clock import Clock

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Cache(Generic[Key, Value]):
    """Keeps each value for a fixed time after it was loaded. Concurrent misses share one call; errors are not kept."""

    def __init__(self, clock: Clock, lifetime: float) -> None:
        self._clock = clock
        self._lifetime = lifetime
        self._values: dict[Key, tuple[float, Value]] = {}
        self._loading: dict[Key, asyncio.Future[Value]] = {}
        self._waiters: Counter[asyncio.Future[Value]] = Counter()

    async def get(self, key: Key, load: Callable[[], Awaitable[Value]]) -> Value:
        if (entry := self._values.get(key)) and entry[0] > self._clock.monotonic():
            return entry[1]
        if key not in self._loading:
            self._loading[key] = asyncio.ensure_future(self._load(key, load))
        loading = self._loading[key]
        self._waiters[loading] += 1
        try:
            return await asyncio.shield(loading)
        finally:
            self._waiters[loading] -= 1
            if not self._waiters[loading]:  # only the last to give up ends the call
                del self._waiters[loading]
                if self._loading.get(key) is loading:
                    del self._loading[key]
                loading.cancel()

    def put(self, key: Key, value: Value) -> None:
        now = self._clock.monotonic()
        self._values.pop(key, None)
        # Entries stand in order of expiry.
        while self._values:
            oldest = next(iter(self._values))
            expiry, _ = self._values[oldest]
            if expiry > now:
                break
            del self._values[oldest]
        self._values[key] = (now + self._lifetime, value)

    def forget(self, key: Key) -> None:
        self._values.pop(key, None)

    def clear(self) -> None:
        self._values.clear()

    async def _load(self, key: Key, load: Callable[[], Awaitable[Value]]) -> Value:
        try:
            value = await load()
            self.put(key, value)
            return value
        finally:
            if self._loading.get(key) is asyncio.current_task():
                del self._loading[key]
