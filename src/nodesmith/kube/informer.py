"""A store that follows the API server, and that shows our own writes at once."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import structlog

from nodesmith.clock import Clock, backoff
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError, Conflict, Expired, NotFound
from nodesmith.kube.meta import Json, Object, Resource, T
from nodesmith.kube.patches import with_finalizer, without_finalizer
from nodesmith.kube.store import Store

log = structlog.get_logger()

CONFLICT_TRIES = 5
SHORTEST_HEALTHY_WATCH = 1.0


def _contradicts(read: Object, known: Object | None, position: int) -> bool:
    """Tell whether a fresh read is impossible, given what the store held, and had followed up to, before it."""
    if known is not None and read.version <= known.version:
        return read.version < known.version or read.uid != known.uid
    return read.version <= position


class Informer(Store[T]):
    """List, then watch. Writes made through it are in the store when they return, so no caller acts twice.

    Of a kind that the server does not serve, it stays empty and unsynced until the kind appears.

    A restore of etcd takes resource versions back, and the server accepts a watch from a version that is yet to come
    without a word. So the informer lists again whenever it lost the server, or a reply contradicts the store.
    """

    def __init__(
        self, client: Client, clock: Clock, resource: Resource[T], namespace: str = "", name: str = "", labels: str = ""
    ) -> None:
        super().__init__()
        self.resource = resource
        self.synced = asyncio.Event()
        self.following = False  # False from a failure until the server next says something
        self.decided_with: list[Informer[Any]] = []  # the other stores by which callers create and delete here
        self._client = client
        self._clock = clock
        self._namespace = namespace
        self._selectors = {"fieldSelector": f"metadata.name={name}"} if name else {}
        self._selectors |= {"labelSelector": labels} if labels else {}
        self._position = 0  # the resource version that the store has followed up to; 0 calls for a list
        self._deleted: set[str] = set()  # UIDs that we deleted, and the watch has not yet reported
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._in_doubt = False  # from losing the server until the next list
        self._list_now = asyncio.Event()

    async def run(self) -> None:
        while True:
            self._list_now.clear()
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._follow())
                await self._list_now.wait()
                following.cancel()

    async def _follow(self) -> None:
        failures, must_list = 0, not self.synced.is_set()
        while True:
            began = self._clock.monotonic()
            try:
                if must_list or self._in_doubt:
                    await self.relist()
                    must_list = False
                await self._watch()
                self._in_doubt |= await self._is_ahead_of_server()
                self.following = True
            except Expired:
                must_list = True
            except NotFound:
                self.following = self._in_doubt = False  # a kind that is not served must not hold up the others
                must_list = True  # the store stays: a proxy says 404 too, and a removed kind's objects went first
            except ApiError as error:
                self.following = False
                # Away from the server, we can miss a restore whose revision then overtakes ours.
                must_list = must_list or self._in_doubt
                if error.status == 0 or error.status >= 500:
                    self._in_doubt = True
                elif error.status == 403:
                    self._in_doubt = False  # a kind that we may not read must not hold up the others either
                if not failures:
                    log.warning("cannot watch; retrying", resource=self.resource.qualified_name, error=str(error))
            if self._clock.monotonic() - began > SHORTEST_HEALTHY_WATCH and not must_list:
                failures = 0
            else:
                failures += 1
                await self._clock.sleep(backoff(failures, 0.2, 30))

    async def relist(self) -> None:
        before = {current.name: current for current in self}
        deleted_before, position_before = set(self._deleted), self._position
        listed: list[T] = []
        position = 0
        async for page in self._client.pages(self.resource, self._namespace, self._selectors):
            listed.extend(filter(None, map(self._decode, page.items)))
            position = int(page.version)
        if position < position_before or any(
            item.uid in deleted_before or _contradicts(item, before.get(item.name), position_before) for item in listed
        ):
            log.warning("etcd seems to have been restored; listed again", resource=self.resource.qualified_name)
        self._deleted = (self._deleted - deleted_before) & {item.uid for item in listed}
        self._position = position
        self._keep_only({item.name for item in listed}, before)
        for item in listed:
            # The list outranks what we knew before it, whatever the versions say, but not what was written meanwhile.
            current = self.get(item.name)
            if current is not None and current is before.get(item.name) and current != item:
                self._replace(item.name, item)
            self._offer(item)
        self._in_doubt = False
        self.following = True
        self.synced.set()

    async def create(self, body: Json) -> T:
        self._require_no_doubt()
        return await self._send("", self._client.create(self.resource, self._namespace, body))

    async def update(self, target: T, change: Callable[[T], Json | None], subresource: str = "") -> T:
        """Apply the merge patch that `change` gives for the latest state of `target`, if it gives one.

        `change` is asked again after a conflict. Raises NotFound if the object is gone or was replaced.
        """
        async with self._locks.setdefault(target.name, asyncio.Lock()):
            latest = self.get(target.name)
            for _ in range(CONFLICT_TRIES):
                if latest is None or latest.uid != target.uid:
                    raise NotFound(404, f"{self.resource.kind} {target.name} is gone")
                if not (patch := change(latest)):
                    return latest
                metadata = {**patch.get("metadata", {}), "resourceVersion": latest.metadata.resource_version}
                patch = {**patch, "metadata": metadata}
                with contextlib.suppress(Conflict):
                    request = self._client.patch(self.resource, self._namespace, target.name, patch, subresource)
                    return await self._send(target.name, request)
                latest = await self.refresh(target.name)
            raise Conflict(409, f"{self.resource.kind} {target.name} keeps changing")

    async def add_finalizer(self, target: T, finalizer: str) -> T:
        """Add the finalizer, unless the object is being deleted: the server takes no new one then."""
        return await self.update(target, lambda latest: None if latest.deleting else with_finalizer(latest, finalizer))

    async def remove_finalizer(self, target: T, finalizer: str) -> T:
        return await self.update(target, lambda latest: without_finalizer(latest, finalizer))

    async def delete(self, target: T) -> None:
        """Delete this very object. One that is already gone, or was replaced, counts as deleted."""
        self._require_no_doubt()
        try:
            left = await self._client.delete(self.resource, target)
        except (NotFound, Conflict):
            left = None
        if left is not None:
            self.absorb(left)
        elif (current := self.get(target.name)) is not None and current.uid == target.uid:
            self._deleted.add(target.uid)
            self._replace(target.name, None)

    async def refresh(self, name: str) -> T | None:
        """Read past the cache."""
        try:
            return await self._send(name, self._client.get(self.resource, self._namespace, name))
        except NotFound:
            return None

    def absorb(self, reply: T) -> T:
        """Take in the server's reply, unless the watch is already past it and may have seen the object go."""
        if reply.version > self._position:
            self._offer(reply)
        return reply

    def _require_no_doubt(self) -> None:
        """Refuse while a restore may have gone unnoticed.

        After one, the caller may have counted objects of the lost state against those of the restored one.
        """
        if stale := [informer.resource.plural for informer in (self, *self.decided_with) if informer._in_doubt]:
            raise ApiError(503, f"the API server was out of reach, so {stale[0]} are being listed again")

    async def _send(self, name: str, request: Awaitable[T]) -> T:
        """Absorb the reply to a request. One that only a restore explains is believed, and brings on a list."""
        known, position = self.get(name), self._position
        reply = await request
        if not _contradicts(reply, known, position):
            return self.absorb(reply)
        self._deleted.discard(reply.uid)
        self._replace(reply.name, reply)
        self._in_doubt = True
        self._list_now.set()
        return reply

    async def _is_ahead_of_server(self) -> bool:
        position = self._position
        return position > int(await self._client.current_version(self.resource, self._namespace, self._selectors))

    async def _watch(self) -> None:
        async for event in self._client.watch(self.resource, self._namespace, self._selectors, str(self._position)):
            self.following = True
            if event.type == "BOOKMARK":  # an empty object of the kind, with nulls where a real one has none
                self._position = msgspec.json.decode(event.object, type=Object).version
                continue
            if (item := self._decode(event.object)) is None:
                continue
            self._position = item.version
            if event.type == "DELETED":
                self._deleted.discard(item.uid)
                current = self.get(item.name)
                if current is not None and (current.uid == item.uid or current.version < item.version):
                    self._replace(item.name, None)
            else:
                self._offer(item)

    def _offer(self, item: T) -> None:
        current = self.get(item.name)
        if item.uid not in self._deleted and (current is None or item.version > current.version):
            self._replace(item.name, item)

    def _keep_only(self, names: set[str], before: dict[str, T]) -> None:
        for current in self:
            untouched = before.get(current.name) is current
            if current.name not in names and (untouched or current.version <= self._position):
                self._replace(current.name, None)

    def _decode(self, raw: msgspec.Raw) -> T | None:
        try:
            return self.resource.decode(raw)
        except msgspec.ValidationError as error:
            name = msgspec.json.decode(raw).get("metadata", {}).get("name")
            log.error("passing over an unreadable object", kind=self.resource.kind, name=name, error=str(error))
            return None
