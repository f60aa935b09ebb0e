"""Making parts: in parallel where their needs allow, and never twice."""

import asyncio
import graphlib
import itertools
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from nodesmith.clock import Clock, backoff
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput, Throttled, Transient
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.errors import InfrastructureError
from nodesmith.install.progress import Progress, busy

AT_ONCE = 12
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10.0
READ_TRIES = 6

Result = TypeVar("Result")


def in_order(parts: Sequence[InfraResource]) -> list[InfraResource]:
    """Each after all of these that it needs."""
    by_name = {part.name: part for part in parts}
    assert len(by_name) == len(parts), "two parts share a name"
    order = graphlib.TopologicalSorter({part.name: part.needs for part in parts}).static_order()
    return [by_name[name] for name in order if name in by_name]


async def patiently(clock: Clock, read: Callable[[], Awaitable[Result]]) -> Result:
    """For work that changes nothing: a passing fault is tried again."""
    for tries in itertools.count(1):
        try:
            return await read()
        except (Throttled, Transient) as error:
            if tries == READ_TRIES or isinstance(error, MissingInput):
                raise
            await clock.sleep(error.retry_after or backoff(tries, 1, LONGEST_PAUSE))
    raise AssertionError


async def survey(parts: Sequence[InfraResource], clock: Clock) -> dict[str, Presence]:
    """What is there, changing nothing. A part cannot be there before what it needs."""
    found: dict[str, Presence] = {}
    for part in in_order(parts):
        possible = all(found[need] is not Presence.ABSENT for need in part.needs)
        found[part.name] = await patiently(clock, part.find) if possible else Presence.ABSENT
    return found


class Assembly:
    def __init__(self, clock: Clock, progress: Progress, *, read_lag: float, timeout: float, resumed: bool) -> None:
        """`resumed`: an earlier run may have just made something that reads do not show yet."""
        self._clock = clock
        self._progress = progress
        self._read_lag = read_lag
        self._deadline = clock.monotonic() + timeout
        self._inherited = self._last_made = clock.monotonic() if resumed else -math.inf
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._failures: list[str] = []
        self._new: set[str] = set()  # the parts that a survey would have called absent

    async def make(self, parts: Sequence[InfraResource]) -> None:
        """After a failure nothing new is begun, and calls that are in flight end first."""
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            for part in in_order(parts):
                tasks[part.name] = group.create_task(self._after([tasks[need] for need in part.needs], part))
        if self._failures:
            raise InfrastructureError(
                "the infrastructure is not finished; put this right, and run the same command again", self._failures
            )

    async def _after(self, needs: Sequence[asyncio.Task[None]], part: InfraResource) -> None:
        if needs:
            await asyncio.wait(needs)
        with busy(self._progress, part.name, "looking"):
            try:
                await self._converge(part)
            except CloudError as error:
                self._failures.append(f"{part.name}: {error.reason}: {error}")

    async def _converge(self, part: InfraResource) -> None:
        acted_at, made, pauses = self._inherited, False, 0
        while not self._failures:
            delay, state = None, "waiting for the cloud"
            try:
                async with self._turns:
                    presence = await part.find()
                    if presence is Presence.READY:
                        self._tell(part, made=made)
                        return
                    if presence is Presence.ABSENT and self._is_recent(acted_at):
                        state = "waiting for the cloud's reads to catch up"
                    elif presence is not Presence.BUSY and not self._failures:
                        self._progress.doing(part.name, "creating")
                        if self._is_new(part, presence):
                            self._new.add(part.name)
                        before, acted_at, first, made = acted_at, math.inf, not made, True
                        try:
                            await part.make()
                        except CloudError as error:
                            acted_at = self._note_change() if error.may_have_acted else before
                            raise
                        acted_at = self._note_change()
                        if first:
                            continue
            except CloudError as error:
                if not self._is_passing(error):
                    raise
                delay, state = error.retry_after, f"{error.reason}: {error}"
            if self._clock.monotonic() > self._deadline:
                raise Transient(f"not ready within the time allowed ({state})")
            self._progress.doing(part.name, state)
            pauses += 1
            await self._clock.sleep(delay or backoff(pauses, FIRST_PAUSE, LONGEST_PAUSE))

    def _is_new(self, part: InfraResource, presence: Presence) -> bool:
        return presence is Presence.ABSENT or not (part.exists_alone or self._new.isdisjoint(part.needs))

    def _tell(self, part: InfraResource, *, made: bool) -> None:
        if part.name in self._new:
            self._progress.say(f"created {part.name}")
        elif made:  # which may have had nothing to do
            self._progress.say(f"{part.name} is in order")
        else:
            self._progress.detail(f"found {part.name}")

    def _note_change(self) -> float:
        self._last_made = self._clock.monotonic()
        return self._last_made

    def _is_recent(self, moment: float) -> bool:
        return self._clock.monotonic() - moment < self._read_lag

    def _is_passing(self, error: CloudError) -> bool:
        if isinstance(error, InvalidConfiguration | MissingInput):
            return self._is_recent(self._last_made)
        return isinstance(error, Throttled | Transient)
