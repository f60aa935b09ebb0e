"""Background work for many Machines at once, which no reconcile waits on."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import structlog

from nodesmith.clock import backoff
from nodesmith.cloud.batch import GATHER_SECONDS, chunks
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.inventory import INTEREST_LIMIT
from nodesmith.cloud.provider import Environment

log = structlog.get_logger()

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

REPEAT_EVERY = 600.0
FIRST_RETRY = 2.0
BATCH_SIZE = 1000  # VMware advises at most 2,000 objects to a tagging call


@dataclass
class _Answer(Generic[Value]):
    value: Value | CloudError
    failures: int
    retry_at: float | None


class BackgroundBatch(Generic[Key, Value]):
    """Runs one kind of work for all keys together, in one task, and keeps the latest answers.

    A key is worked on when it is new, after a failure, and again every `REPEAT_EVERY` seconds. `work` answers for each
    key, with a value or with an error that is that key's alone. A new answer wakes the Machines that asked.
    """

    def __init__(
        self, env: Environment, work: Callable[[Sequence[Key]], Awaitable[Mapping[Key, Value | CloudError]]]
    ) -> None:
        self._env = env
        self._clock = env.clock
        self._work = work
        self._asked: dict[str, tuple[Key, float]] = {}  # each Machine's latest question
        self._answers: dict[Key, _Answer[Value]] = {}
        self._nudge = asyncio.Event()
        self._running = False

    def ask(self, machine_name: str, key: Key) -> Value | CloudError | None:
        """Return the latest answer, or None until there is one."""
        self._asked[machine_name] = (key, self._clock.monotonic())
        if answer := self._answers.get(key):
            return answer.value
        self._nudge.set()
        if not self._running:
            self._running = True
            self._env.spawn(self._run())
        return None

    def drop(self, machine_name: str) -> None:
        self._asked.pop(machine_name, None)

    async def _run(self) -> None:
        repeat_at = self._clock.monotonic() + REPEAT_EVERY
        while self._asked:
            await self._clock.sleep(GATHER_SECONDS)
            self._nudge.clear()
            now = self._clock.monotonic()
            due = [key for key in self._keep_asked(now) if now >= repeat_at or self._is_due(key, now)]
            if now >= repeat_at:
                repeat_at = now + REPEAT_EVERY
            for keys in chunks(due, BATCH_SIZE):
                self._settle(await self._attempt(keys))
            retries = [answer.retry_at for answer in self._answers.values() if answer.retry_at]
            next_round = min([repeat_at, *retries])
            await self._clock.wait(self._nudge, next_round - self._clock.monotonic())
        self._answers.clear()
        self._running = False

    def _keep_asked(self, now: float) -> list[Key]:
        """Forget the keys that no Machine has asked about lately, and return the rest."""
        self._asked = {name: asked for name, asked in self._asked.items() if now - asked[1] < INTEREST_LIMIT}
        keys = dict.fromkeys(key for key, _ in self._asked.values())
        self._answers = {key: answer for key, answer in self._answers.items() if key in keys}
        return list(keys)

    def _is_due(self, key: Key, now: float) -> bool:
        answer = self._answers.get(key)
        return answer is None or (answer.retry_at is not None and answer.retry_at <= now)

    async def _attempt(self, keys: Sequence[Key]) -> Mapping[Key, Value | CloudError]:
        try:
            return await self._work(keys)
        except CloudError as error:
            return dict.fromkeys(keys, error)
        except Exception:
            log.exception("a background task on vCenter failed; retrying")
            return dict.fromkeys(keys, Transient("nodesmith had an internal error; its log has the details"))

    def _settle(self, values: Mapping[Key, Value | CloudError]) -> None:
        """Store the answers, schedule retries, and wake the Machines whose answer has changed."""
        now, changed = self._clock.monotonic(), set()
        pauses: dict[int, float] = {}  # keys that fail together are tried again together
        for key, value in values.items():
            old = self._answers.get(key)
            answer = _Answer[Value](value, 0, None)
            if isinstance(value, CloudError):
                answer.failures = old.failures + 1 if old else 1
                pause = pauses.setdefault(answer.failures, backoff(answer.failures, FIRST_RETRY, REPEAT_EVERY))
                # A key that has long been failing is left to the rounds that all keys share.
                if pause < REPEAT_EVERY:
                    answer.retry_at = now + max(pause, value.retry_after or 0)
            self._answers[key] = answer
            if old is None or str(old.value) != str(value):
                changed.add(key)
        for machine_name, (key, _) in self._asked.items():
            if key in changed:
                self._env.wake(machine_name)
