"""One view of a fleet, so that calls grow with pages and not with Machines."""

import asyncio
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import structlog

from nodesmith.clock import backoff, jittered
from nodesmith.cloud.batch import GATHER_SECONDS, Gathering, chunks
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.provider import Environment

log = structlog.get_logger()

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

LIST_EVERY, LIST_AT_LEAST_EVERY = 120.0, 480.0  # with jitter, the second is upstream's ten minutes at most
LISTED_A_SECOND = 20  # between the two, a larger fleet is listed less often, so that resting costs no more
BRISKEST, SLOWEST = 1.0, 15.0  # seconds between polls of what is in flight; they lengthen with its age
FLIGHT_LIMIT = 900.0  # an expected change that has not come by then is left to the listing
TRUST_LIMIT = 900.0  # how long settled items are served while the cloud cannot be read
INTEREST_LIMIT = 1800.0  # a Machine asks at every resync, so one that has not for this long is gone


class Source(Protocol[Key, Item]):
    """One account and region of a cloud. Items are compared with ==, so they hold nothing that drifts."""

    page_size: int  # keys that one call of a listing covers
    read_size: int  # keys that one direct read covers

    async def list_all(self) -> Mapping[Key, Item]:
        """List the cluster's items, through every page."""

    async def read(self, keys: Sequence[Key]) -> Mapping[Key, Item]:
        """Ask directly, for at most `read_size` keys. A key that is left out is absent."""

    def in_flight(self, item: Item) -> bool:
        """Say whether the item is about to change by itself."""


@dataclass
class _Flight(Generic[Item]):
    """A change that is expected. Its item is polled until `arrived` holds."""

    since: float
    arrived: Callable[[Item | None], bool]


class Inventory(Generic[Key, Item]):
    """Lists slowly at rest, polls briskly what is in flight, and wakes the Machines whose items changed.

    One task makes all the calls, so an older answer never overwrites a newer one.
    """

    def __init__(
        self, env: Environment, source: Source[Key, Item], *, parallel_reads: int = 1, page_pause: float = 0
    ) -> None:
        """`page_pause` gives the seconds between polls for each page of the fleet, where pages are small and dear."""
        self._parallel_reads = parallel_reads
        self._page_pause = page_pause
        self._env = env
        self._clock = env.clock
        self._source = source
        self._items: dict[Key, Item] = {}
        self._interest: dict[Key, dict[str, float]] = {}  # which Machines asked, and when
        self._flights: dict[Key, _Flight[Item]] = {}
        self._questions: dict[Key | None, asyncio.Future[Exception | None]] = {}  # None asks only for a round
        self._nudge = asyncio.Event()
        self._gathering = Gathering(env.clock)
        self._running = False
        self._failures = 0
        self._listed_at = self._polled_at = self._list_due = self._resume_at = self._sweep_due = -math.inf
        self._gone: set[str] = set()  # Machines deleted since the last round
        env.on_machine_gone(self._note_gone)

    async def get(self, key: Key, machine_name: str, *, fresh: bool = False) -> Item | None:
        """Return the item, whose changes will wake the Machine. None comes from a direct read made after this call."""
        self._note_interest(key, machine_name)
        self._start()
        if fresh or key not in self._items or self._outdated(key):
            await self._ask(key)
        return self._followed(key, machine_name)

    async def peek(self, key: Key, machine_name: str) -> Item | None:
        """Return the item as `get` does, but from the last listing, so None proves nothing."""
        self._note_interest(key, machine_name)
        self._start()
        if self._outdated(key):
            await self._ask(None)
        return self._followed(key, machine_name)

    def last_seen(self, key: Key) -> Item | None:
        """Return what the latest `get` gave, or something newer. It never calls the cloud."""
        return self._items.get(key)

    def put(self, key: Key, machine_name: str, item: Item) -> None:
        """Take an item from the reply to a change, which saves reading it."""
        self._note_interest(key, machine_name)
        self._items[key] = item
        self._start()
        if self._source.in_flight(item):
            self.expect(key, machine_name, lambda found: found is not None)

    def _note_interest(self, key: Key, machine_name: str) -> None:
        self._interest.setdefault(key, {})[machine_name] = self._clock.monotonic()
        self._gone.discard(machine_name)  # a new Machine may have its name

    def _note_gone(self, machine_name: str) -> None:
        if self._running:
            self._gone.add(machine_name)

    async def _ask(self, key: Key | None) -> None:
        if key not in self._questions:
            self._questions[key] = asyncio.get_running_loop().create_future()
            self._nudge.set()
        if error := await asyncio.shield(self._questions[key]):
            raise error

    def _followed(self, key: Key, machine_name: str) -> Item | None:
        item = self._items.get(key)
        if item is not None and key not in self._flights and self._source.in_flight(item):
            self.expect(key, machine_name, lambda _: True)
        return item

    def expect(self, key: Key, machine_name: str, arrived: Callable[[Item | None], bool]) -> None:
        """Follow a change that was asked for: poll briskly until `arrived` holds and the item is not in flight."""
        now = self._clock.monotonic()
        self._note_interest(key, machine_name)
        if not self._flights:
            self._polled_at = now
        since = self._flights[key].since if key in self._flights else now
        self._flights[key] = _Flight(since, arrived)
        self._start()
        self._nudge.set()

    def _outdated(self, key: Key) -> bool:
        """Say whether the cloud must be asked before this item is served.

        A Machine that waits on an unreadable cloud must meet the error, so that it can report it.
        """
        waiting = self._failures > 0 and key in self._flights
        return waiting or self._clock.monotonic() - self._listed_at > TRUST_LIMIT

    def _start(self) -> None:
        if not self._running:
            self._running = True
            self._env.spawn(self._run())

    async def _run(self) -> None:
        while self._interest or self._questions:
            self._nudge.clear()
            pause = max(min(self._list_due, self._poll_due()), self._resume_at) - self._clock.monotonic()
            if pause > 0 and not self._questions:
                await self._clock.wait(self._nudge, pause)
                continue
            await (self._gathering.wait() if self._questions else self._clock.sleep(GATHER_SECONDS))
            questions, self._questions = self._questions, {}
            error = await self._try_round([key for key in questions if key is not None])
            for question in questions.values():
                question.set_result(error)
        self._items.clear()
        self._flights.clear()
        self._list_due = -math.inf
        self._running = False

    def _poll_due(self) -> float:
        if not self._flights:
            return math.inf
        youngest = self._polled_at - max(flight.since for flight in self._flights.values())
        return self._polled_at + min(max(youngest / 5, BRISKEST, self._page_pause * self._pages()), SLOWEST)

    async def _try_round(self, asked: list[Key]) -> Exception | None:
        try:
            await self._round(asked)
        except Exception as error:
            self._failures += 1
            pause = backoff(self._failures, BRISKEST, LIST_EVERY)
            if isinstance(error, CloudError) and error.retry_after:
                pause = max(pause, error.retry_after)
            self._resume_at = self._clock.monotonic() + pause
            if self._failures == 1:
                log.warning("cannot read the fleet", error=str(error), exc_info=not isinstance(error, CloudError))
            return error
        else:
            self._failures, self._resume_at = 0, -math.inf
            return None
        finally:
            self._expire()

    async def _round(self, asked: list[Key]) -> None:
        now = self._clock.monotonic()
        polled = list(self._flights) if now >= self._poll_due() else []
        if polled:
            self._polled_at = now
        to_read = dict.fromkeys([*asked, *polled])
        if now >= self._list_due or self._listing_is_cheaper(len(polled)):
            try:
                to_read = await self._list(asked, now)
            except Transient:
                # In a zone's outage a cloud may fail listings and still answer direct reads.
                if not to_read:
                    raise
                self._list_due = now + jittered(SLOWEST)
        for wave in chunks(list(chunks(list(to_read), self._source.read_size)), self._parallel_reads):
            replies = await asyncio.gather(*map(self._source.read, wave), return_exceptions=True)
            for keys, found in zip(wave, replies, strict=True):
                if isinstance(found, BaseException):
                    raise found
                for key in keys:
                    self._observe(key, found.get(key))

    async def _list(self, asked: list[Key], now: float) -> dict[Key, None]:
        """List the fleet, and return what is left to read directly: a listing that omits something proves nothing."""
        known = set(self._items)  # what is put meanwhile may be newer than the listing
        listed = await self._source.list_all()
        pause = min(max(len(listed) / LISTED_A_SECOND, LIST_EVERY), LIST_AT_LEAST_EVERY)
        self._listed_at, self._list_due = now, now + jittered(pause)
        omitted = known - listed.keys()
        for key in omitted - self._interest.keys():
            del self._items[key]
        for key, item in listed.items():
            self._observe(key, item)
        return dict.fromkeys(key for key in (*asked, *(omitted & self._interest.keys())) if key not in listed)

    def _pages(self) -> int:
        return max(math.ceil(len(self._items) / self._source.page_size), 1)

    def _listing_is_cheaper(self, keys: int) -> bool:
        return math.ceil(keys / self._source.read_size) > self._pages()

    def _observe(self, key: Key, item: Item | None) -> None:
        changed = self._items.get(key) != item
        if item is None:
            self._items.pop(key, None)
        else:
            self._items[key] = item
        flight = self._flights.get(key)
        if flight and flight.arrived(item) and (item is None or not self._source.in_flight(item)):
            del self._flights[key]
        if changed:
            for machine_name in self._interest.get(key, ()):
                self._env.wake(machine_name)

    def _expire(self) -> None:
        now = self._clock.monotonic()
        for key in [key for key, flight in self._flights.items() if now - flight.since > FLIGHT_LIMIT]:
            del self._flights[key]
        if now >= self._sweep_due:  # not at every round, as it takes a pass over the fleet
            self._sweep_due = now + SLOWEST
            for key in [key for key, asked in self._interest.items() if now - max(asked.values()) > INTEREST_LIMIT]:
                del self._interest[key]
        if self._gone:
            self._forget_gone()

    def _forget_gone(self) -> None:
        """Drop the items that only deleted Machines asked about."""
        gone, self._gone = self._gone, set()
        for key in [key for key, asked in self._interest.items() if asked.keys() <= gone]:
            del self._interest[key]
            self._items.pop(key, None)
            self._flights.pop(key, None)
