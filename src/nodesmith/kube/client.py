"""Requests to the API server."""

import asyncio
import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import aiohttp
import msgspec

from nodesmith.clock import Clock, jittered, stated_delay
from nodesmith.errors import UserError
from nodesmith.fence import check_fence
from nodesmith.kube.certificate import served_certificate
from nodesmith.kube.connections import first_answer, new_session
from nodesmith.kube.credentials import Access, Credentials
from nodesmith.kube.errors import ApiError, api_error
from nodesmith.kube.execution import PROTOCOL, Output, read_output
from nodesmith.kube.meta import Json, Object, Resource, T
from nodesmith.kube.unanswered import cause_of
from nodesmith.pace import give_way

CONCURRENT_REQUESTS = 32
PAGE_SIZE = 500
THROTTLED_TRIES = 10
REREAD_CREDENTIALS = timedelta(minutes=1)
CONNECT_SECONDS = (1, 1, 2, 8)  # for each try: the next connection may well be led to another server
REQUEST_SECONDS = 70  # the server gives up at 60 s
EXECUTE_SECONDS = 25
WATCH_SECONDS = 120  # short, since only a watch's end reveals a server that hangs while its host answers
UNANSWERED = (aiohttp.ClientError, ConnectionAbortedError, TimeoutError, msgspec.DecodeError)
APPLY_QUERY = {"fieldManager": "nodesmith", "force": "true"}


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


@dataclass(frozen=True)
class Page:
    """One page of a list. Its items stay undecoded, so that one bad object cannot spoil the rest."""

    items: list[msgspec.Raw]
    version: str


class WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Client(ABC):
    """Reads and writes an API server's objects, and raises only `ApiError`.

    `HttpClient` reaches a real server, and `nodesmith plan` has a client whose server is a copy in memory.
    """

    @abstractmethod
    async def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        *,
        urgent: bool = False,
    ) -> bytes:
        """Send one request, and return the body of the reply.

        An `urgent` request does not queue behind the others. It is repeated while it has no answer, so it must be safe
        to repeat.
        """

    @abstractmethod
    def watch(
        self, resource: Resource[T], namespace: str, selectors: Mapping[str, str], version: str
    ) -> AsyncIterator[WatchEvent]:
        """Yield the changes and bookmarks after `version`, until the server ends the watch."""

    @abstractmethod
    async def server_certificate(self) -> bytes:
        """Return the certificate that the server presents."""

    @abstractmethod
    async def server_time(self, path: str) -> datetime:
        """Read the path, and return the server's time as it answered, rounded down to a second."""

    async def execute(self, path: str, container: str, command: Sequence[str]) -> Output:
        """Run a short command through a pod's `exec` path. No shell reads it."""
        raise ApiError(405, f"this client runs no command, as by {path}")

    async def get(self, resource: Resource[T], namespace: str, name: str) -> T:
        return resource.decode(await self.request("GET", resource.path(namespace, name)))

    async def list(self, resource: Resource[T], namespace: str = "", **selectors: str) -> list[T]:
        return [
            resource.decode(item) async for page in self.pages(resource, namespace, selectors) for item in page.items
        ]

    async def create(self, resource: Resource[T], namespace: str, body: Json) -> T:
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        return resource.decode(await self.request("POST", resource.path(namespace), body))

    async def patch(self, resource: Resource[T], namespace: str, name: str, patch: Json, subresource: str = "") -> T:
        """Send a JSON merge patch. One that holds `metadata.resourceVersion` applies only to that version."""
        return resource.decode(await self.request("PATCH", resource.path(namespace, name, subresource), patch))

    async def apply(self, resource: Resource[T], namespace: str, body: Json) -> T:
        """Create or overwrite the object by server-side apply. Unlike `create`, a role can limit this to one name."""
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        path = resource.path(namespace, body["metadata"]["name"])
        return resource.decode(await self.request("PATCH", path, body, APPLY_QUERY))

    async def delete(self, resource: Resource[T], target: Object) -> T | None:
        """Delete this very object and no namesake. Returns it if something holds it back."""
        options = {"preconditions": {"uid": target.uid}}
        reply = await self.request("DELETE", resource.path(target.namespace, target.name), options)
        # For most kinds, the reply to a finished deletion is a Status.
        return resource.decode(reply) if msgspec.json.decode(reply, type=Object).deleting else None

    async def pages(self, resource: Resource[T], namespace: str, selectors: Mapping[str, str]) -> AsyncIterator[Page]:
        query = {**selectors, "limit": str(PAGE_SIZE)}
        while True:
            page = msgspec.json.decode(await self.request("GET", resource.path(namespace), query=query), type=_List)
            yield Page(page.items or [], page.metadata.resource_version)
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    async def current_version(self, resource: Resource[T], namespace: str, selectors: Mapping[str, str]) -> str:
        """Return the resource version that a list would have now."""
        reply = await self.request("GET", resource.path(namespace), query={**selectors, "limit": "1"})
        return msgspec.json.decode(reply, type=_List).metadata.resource_version


class HttpClient(Client):
    """Sends requests to a real API server.

    It retries what certainly had no effect: a connection that was never made, a 429, and a 401 with fresh credentials.
    """

    read_only = False

    def __init__(self, http: aiohttp.ClientSession, credentials: Credentials, access: Access, clock: Clock) -> None:
        self._http = http
        self.urgent_http = http  # with a pool of its own, so that each copy of a request gets a new connection
        self._credentials = credentials
        self._clock = clock
        self._slots = asyncio.Semaphore(CONCURRENT_REQUESTS)
        self._queued = asyncio.Event()
        self._renewing = asyncio.Lock()
        self._adopt(access)

    @property
    def sandbox(self) -> dict[str, str] | None:
        return self._access.sandbox

    @property
    def saturated(self) -> bool:
        """Whether a new request would have to wait for its turn."""
        return self._slots.locked()

    async def until_saturated(self) -> None:
        while not self.saturated:
            self._queued.clear()
            await self._queued.wait()

    async def server_certificate(self) -> bytes:
        return await served_certificate(await self._current_access(None))

    async def server_time(self, path: str) -> datetime:
        response, _ = await self._send("GET", path, None, None, self._http)
        try:
            return parsedate_to_datetime(response.headers.get("Date", "")).replace(tzinfo=UTC)  # always in GMT
        except ValueError:
            raise ApiError(502, "the reply has no Date header, so the server's time is unknown") from None

    async def watch(
        self, resource: Resource[T], namespace: str, selectors: Mapping[str, str], version: str
    ) -> AsyncIterator[WatchEvent]:
        seconds = str(int(jittered(WATCH_SECONDS)))
        query = {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": version, "timeoutSeconds": seconds}
        path = resource.path(namespace)
        response, _ = await self._send("GET", path, None, {**selectors, **query}, self._http, watching=True)
        try:
            async with response:
                async for line in response.content:
                    event = msgspec.json.decode(line, type=WatchEvent)
                    if event.type == "ERROR":
                        raise api_error(bytes(event.object))
                    yield event
        except UNANSWERED as cause:
            raise _no_answer(self._access, cause) from cause

    async def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        *,
        urgent: bool = False,
    ) -> bytes:
        if urgent:
            _, reply = await first_answer(lambda: self._send(method, path, body, query, self.urgent_http))
            return reply
        if self.saturated:
            self._queued.set()
        async with self._slots:
            await give_way()
            _, reply = await self._send(method, path, body, query, self._http)
            return reply

    async def execute(self, path: str, container: str, command: Sequence[str]) -> Output:
        if self.read_only:
            return await super().execute(path, container, command)
        access = await self._current_access(None)
        query = {"container": container, "command": list(command), "stdout": "true", "stderr": "true"}
        headers = {"Accept": "*/*"}  # the server refuses the session's, which asks for JSON
        if access.authorization:
            headers["Authorization"] = access.authorization
        try:
            check_fence()
            async with (
                asyncio.timeout(EXECUTE_SECONDS),
                self._http.ws_connect(
                    access.server + path,
                    protocols=[PROTOCOL],
                    params=query,
                    headers=headers,
                    ssl=access.tls,
                    server_hostname=access.server_name,
                    proxy=access.proxy,
                ) as socket,
            ):
                return await read_output(socket)
        except aiohttp.WSServerHandshakeError as refusal:  # aiohttp drops the body
            raise api_error(b"", refusal.status) from refusal
        except UNANSWERED as cause:
            raise _no_answer(access, cause) from cause

    async def _send(
        self,
        method: str,
        path: str,
        body: Json | None,
        query: Mapping[str, str] | None,
        http: aiohttp.ClientSession,
        *,
        watching: bool = False,
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Return the response and its body. The body of a watch is left for the caller to read and to close."""
        if self.read_only and method != "GET":
            raise ApiError(405, f"this client only reads, and does not send {method} {path}")
        content_type = _content_type(method, query)
        refused: Access | None = None
        connect_seconds = list(CONNECT_SECONDS)
        tries = 0
        while True:
            tries += 1
            access = await self._current_access(refused)
            headers = {"Content-Type": content_type}
            if access.authorization:
                headers["Authorization"] = access.authorization
            try:
                check_fence()
                response = await http.request(
                    method,
                    access.server + path,
                    params=query,
                    data=None if body is None else msgspec.json.encode(body),
                    headers=headers,
                    ssl=access.tls,
                    server_hostname=access.server_name,
                    proxy=access.proxy,
                    timeout=_timeout(connect_seconds[0], watching=watching),
                )
                reply = b"" if watching and response.ok else await response.read()
                if response.ok:
                    return response, reply
                error = api_error(reply, response.status)
            except UNANSWERED as cause:
                if isinstance(cause, aiohttp.ConnectionTimeoutError) and len(connect_seconds) > 1:
                    del connect_seconds[0]
                    continue
                raise _no_answer(access, cause) from cause
            if error.status == 401 and refused is None:
                refused = access
            elif error.status == 429 and "DisruptionBudget" not in error.causes and tries < THROTTLED_TRIES:
                delay = stated_delay(response.headers)
                await self._clock.sleep(jittered(1 if delay is None else delay))
            else:
                raise error

    async def _current_access(self, refused: Access | None) -> Access:
        if self._access is not refused and self._clock.now() < self._renew_at:
            return self._access
        async with self._renewing:
            if self._access is refused or self._clock.now() >= self._renew_at:
                try:
                    self._adopt(await asyncio.to_thread(self._credentials))
                except UserError as error:
                    raise ApiError(401, str(error)) from None
            return self._access

    def _adopt(self, access: Access) -> None:
        now = self._clock.now()
        self._access = access
        self._renew_at = now + (REREAD_CREDENTIALS if access.expiry is None else (access.expiry - now) * 0.8)


def _no_answer(access: Access, cause: Exception) -> ApiError:
    return ApiError(0, f"no answer from {access.server}: {cause_of(cause)}")


@functools.cache
def _timeout(connect_seconds: float, *, watching: bool) -> aiohttp.ClientTimeout:
    if watching:
        return aiohttp.ClientTimeout(total=None, sock_connect=connect_seconds, sock_read=WATCH_SECONDS * 1.5)
    return aiohttp.ClientTimeout(total=REQUEST_SECONDS, sock_connect=connect_seconds)


def _content_type(method: str, query: Mapping[str, str] | None) -> str:
    if method != "PATCH":
        return "application/json"
    return "application/apply-patch+yaml" if query == APPLY_QUERY else "application/merge-patch+json"


@contextlib.asynccontextmanager
async def connect(credentials: Credentials, clock: Clock, *, read_only: bool = False) -> AsyncIterator[HttpClient]:
    access = await asyncio.to_thread(credentials)
    async with new_session() as http, new_session() as urgent_http:
        client = HttpClient(http, credentials, access, clock)
        client.urgent_http = urgent_http
        client.read_only = read_only
        yield client
