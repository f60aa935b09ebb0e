"""Events, each said once. Sending is best effort and never delays a reconcile: conditions are the lasting record."""

import asyncio
import contextlib
import math
from collections import OrderedDict
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import structlog

from nodesmith.clock import Clock
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.meta import Json, Object, Resource, T, timestamp
from nodesmith.text import shortened

log = structlog.get_logger()

EVENTS = Resource("v1", "Event", "events", Object)
REPEAT_AFTER = 600  # seconds for which a repeat is only counted
REMIND_AFTER = 1800  # for trouble that only an Event can tell: the API server keeps one for an hour
REMEMBERED = 4096
BACKLOG = 4096
BACKLOG_FOR_NORMAL = 1024  # the rest is kept for warnings
MAX_MESSAGE_LENGTH = 1024
SENDERS = 4
ROUTINE_BURST, ROUTINE_GAP = 100, 2  # so many routine Events at once, and then one in so many seconds


@dataclass
class _Series:
    namespace: str
    body: Json
    count: int = 0
    sent_at: float | None = None
    name: str = ""


class Events(Protocol):
    """Where a controller's Events go."""

    def routine(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None: ...

    def normal(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None: ...

    def warning(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None: ...

    async def run(self) -> None: ...


class DiscardedEvents:
    """Neither sends nor logs Events. It is for commands that change nothing."""

    def normal(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None:
        pass

    routine = warning = normal

    async def run(self) -> None:
        pass


class Recorder:
    """Records Events, and logs each as the line for what happened."""

    def __init__(self, client: Client, clock: Clock, component: str) -> None:
        self._client = client
        self._clock = clock
        self._component = component
        self._series: OrderedDict[tuple[str, str, str], _Series] = OrderedDict()
        self._outbox: asyncio.Queue[_Series] = asyncio.Queue()
        self._routine_paid_until = -math.inf

    def routine(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None:
        """Record a Normal Event that every object gets in its turn. In a flood it is only logged."""
        now = self._clock.monotonic()
        paid_until = max(self._routine_paid_until, now) + ROUTINE_GAP
        if paid_until > now + ROUTINE_BURST * ROUTINE_GAP:
            log.info(shortened(message, MAX_MESSAGE_LENGTH), kind=resource.kind, name=about.name, reason=reason)
        else:
            self._routine_paid_until = paid_until
            self.normal(resource, about, reason, message)

    def normal(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None:
        if series := self._due(resource, about, "Normal", reason, message):
            log.info(series.body["message"], kind=resource.kind, name=about.name, reason=reason)
            if self._outbox.qsize() < BACKLOG_FOR_NORMAL:
                self._outbox.put_nowait(series)

    def warning(self, resource: Resource[T], about: T, reason: StrEnum, message: str) -> None:
        if series := self._due(resource, about, "Warning", reason, message):
            log.warning(series.body["message"], kind=resource.kind, name=about.name, reason=reason)
            if self._outbox.qsize() < BACKLOG:
                self._outbox.put_nowait(series)

    async def run(self) -> None:
        await asyncio.gather(*(self._send_forever() for _ in range(SENDERS)))

    def _due(self, resource: Resource[T], about: T, kind: str, reason: StrEnum, message: str) -> _Series | None:
        message = shortened(message, MAX_MESSAGE_LENGTH)
        key = (about.uid, reason, message)
        if (series := self._series.get(key)) is None:
            subject = {"apiVersion": resource.api_version, "kind": resource.kind, "name": about.name, "uid": about.uid}
            body = {
                "metadata": {"generateName": f"{about.name[:200].rstrip('.-')}-"},
                "involvedObject": {**subject, "namespace": about.namespace},
                "type": kind,
                "reason": reason,
                "message": message,
                "source": {"component": self._component},
                "firstTimestamp": timestamp(self._clock.now()),
            }
            series = self._series[key] = _Series(about.namespace or "default", body)
            if len(self._series) > REMEMBERED:
                self._series.popitem(last=False)
        self._series.move_to_end(key)
        series.count += 1
        now = self._clock.monotonic()
        if series.sent_at is not None and now - series.sent_at < REPEAT_AFTER:
            return None
        series.sent_at = now
        return series

    async def _send_forever(self) -> None:
        while True:
            series = await self._outbox.get()
            try:
                await self._send(series)
            except ApiError as error:
                if not error.in_terminating_namespace:
                    log.warning("cannot record an Event", reason=series.body["reason"], error=str(error))

    async def _send(self, series: _Series) -> None:
        latest = {"count": series.count, "lastTimestamp": timestamp(self._clock.now())}
        if series.name:
            with contextlib.suppress(NotFound):  # Events expire
                await self._client.patch(EVENTS, series.namespace, series.name, latest)
                return
        series.name = (await self._client.create(EVENTS, series.namespace, series.body | latest)).name
