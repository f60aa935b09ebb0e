"""Runs a reconciler for keys: never twice at once for one key, and again later when it asks or fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

import structlog

from nodesmith.clock import Clock, Timer, backoff, jittered
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.meta import Object, T
from nodesmith.kube.store import Store
from nodesmith.metrics import Counter, Sampled
from nodesmith.pace import give_way

log = structlog.get_logger()

DEPTH = Sampled("nodesmith_queue_depth", "Objects that wait for a worker.", ("queue",))
RETRYING = Sampled("nodesmith_queue_retrying", "Objects whose last reconcile failed.", ("queue",))
STALLED = Sampled("nodesmith_queue_stalled_seconds", "How long no worker has been free or has finished.", ("queue",))
RECONCILES = Counter("nodesmith_reconciles_total", "Finished reconciles.", ("queue", "outcome"))


@dataclass(frozen=True)
class Recheck:
    """Nothing is wrong: look again after so many seconds, unless woken sooner."""

    seconds: float


@dataclass(frozen=True)
class Retry:
    """Something failed: try again at growing intervals, and no sooner than the other side asked."""

    at_least: float = 0


Outcome = Recheck | Retry | None

Trigger = Callable[[T | None, T | None], bool]
"""Says whether a change from an old to a new state matters. None stands for absence."""


def changed(inputs: Callable[[T], object]) -> Trigger[T]:
    """Return a trigger for an object that appears, that goes, or whose `inputs` change."""
    return lambda old, new: old is None or new is None or inputs(old) != inputs(new)


def updated(inputs: Callable[[T], object] | None = None, *, only: Callable[[T], bool] | None = None) -> Trigger[T]:
    """Return a trigger for an object that appears or whose `inputs` change, but not for one that goes.

    Without `inputs`, any change counts. With `only`, the new state must also pass that test.
    """

    def matters(old: T | None, new: T | None) -> bool:
        if new is None or (only is not None and not only(new)):
            return False
        return old is None or inputs is None or inputs(old) != inputs(new)

    return matters


def _own_name(subject: Object) -> Iterable[str]:
    return (subject.name,)


class WorkQueue:
    """Calls `reconcile` for each key that is added, on a fixed number of workers.

    A key that is added many times before its turn is reconciled once. An exception counts as `Retry`.
    """

    def __init__(
        self,
        name: str,
        reconcile: Callable[[str], Awaitable[Outcome]],
        clock: Clock,
        *,
        workers: int,
        first_retry: float = 1,
        longest_retry: float = 120,
    ) -> None:
        self._name = name
        self._reconcile = reconcile
        self._clock = clock
        self._workers = workers
        self._retry_bounds = (first_retry, longest_retry)
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._wanted: set[str] = set()
        self._active: set[str] = set()
        self._timers: dict[str, tuple[float, Timer]] = {}
        self._failures: dict[str, int] = {}
        self._last_began = 0.0

    def watch(
        self,
        store: Store[T],
        *,
        keys: Callable[[T], Iterable[str]] = _own_name,
        when: Trigger[T] | None = None,
        after: Callable[[], float] | None = None,
    ) -> None:
        """Reconcile whenever an object of the store changes, and once for each that is there already.

        `keys` says what to reconcile for an object. It is asked about the old state and the new, since the object may
        have moved from one key to another. `when` picks the changes that matter. `after` gives the seconds to wait, so
        that many changes share one reconcile. An object that a restore took back counts as one that has just appeared.
        """

        def wake(old: T | None, new: T | None) -> None:
            if when is not None and not when(None if store.rewinding else old, new):
                return
            for state in filter(None, (old, new)):
                for key in keys(state):
                    if after is None:
                        self.add(key)
                    else:
                        self.add_after(key, after())

        store.on_change(wake)

    def add(self, key: str) -> None:
        if scheduled := self._timers.pop(key, None):
            scheduled[1].cancel()
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._ready.put_nowait(key)

    def add_after(self, key: str, seconds: float) -> None:
        """Add the key after so many seconds. Of several times asked for, the earliest holds."""
        due = self._clock.monotonic() + seconds
        scheduled = self._timers.get(key)
        if key in self._wanted or (scheduled and scheduled[0] <= due):
            return
        if scheduled:
            scheduled[1].cancel()
        self._timers[key] = (due, self._clock.call_later(seconds, lambda: self.add(key)))

    def retry_now(self) -> None:
        """Cut every backoff short, because its cause may have been repaired."""
        for key in self._failures:
            self.add(key)

    def is_active(self, key: str) -> bool:
        return key in self._active

    def is_pending(self, key: str) -> bool:
        """Say whether the key is being reconciled, or waits only for a worker."""
        return key in self._active or key in self._wanted

    def is_retrying(self, key: str) -> bool:
        return key in self._failures

    async def run(self) -> None:
        labels = (self._name,)
        DEPTH.offer(lambda: [(labels, self._ready.qsize())])
        RETRYING.offer(lambda: [(labels, len(self._failures))])
        STALLED.offer(lambda: [(labels, self._stalled_for())])
        RECONCILES.add(self._name, "Crash", amount=0)  # or `increase` would miss the first
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._workers):
                    workers.create_task(self._work())
        finally:
            for _, timer in self._timers.values():
                timer.cancel()

    def _stalled_for(self) -> float:
        return self._clock.monotonic() - self._last_began if len(self._active) == self._workers else 0

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            await give_way()
            self._wanted.remove(key)
            self._active.add(key)
            self._last_began = self._clock.monotonic()
            self._schedule(key, await self._attempt(key))
            self._active.remove(key)
            if key in self._wanted:
                self._ready.put_nowait(key)
            await asyncio.sleep(0)  # a long run of reconciles that never wait must not starve the Lease

    async def _attempt(self, key: str) -> Outcome:
        outcome: Outcome = Retry()
        try:
            outcome = await self._reconcile(key)
        except NotFound:
            pass  # deleted under us; the retry finds nothing to do
        except ApiError as error:
            log.warning("request failed; retrying", controller=self._name, name=key, error=str(error))
        except Exception:
            log.exception("reconcile failed; retrying", controller=self._name, name=key)
            RECONCILES.add(self._name, "Crash")
            return outcome
        RECONCILES.add(self._name, "Retry" if isinstance(outcome, Retry) else "Success")
        return outcome

    def _schedule(self, key: str, outcome: Outcome) -> None:
        if isinstance(outcome, Retry):
            self._failures[key] = self._failures.get(key, 0) + 1
            self.add_after(key, max(backoff(self._failures[key], *self._retry_bounds), jittered(outcome.at_least)))
            return
        self._failures.pop(key, None)
        if outcome is not None:
            self.add_after(key, outcome.seconds)
