"""Calling Google's REST APIs as one identity: tokens, rate limits, paging and errors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Generic, TypeVar

import aiohttp
import msgspec

from nodesmith.api.core import Json
from nodesmith.clock import stated_delay
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.egress import EgressRequest
from nodesmith.cloud.errors import CloudError, Transient, redacted
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.cloud.threads import Threads
from nodesmith.fence import fence_tracing
from nodesmith.providers.gcp.cluster import Service, base_url
from nodesmith.providers.gcp.credentials import Identity
from nodesmith.providers.gcp.errors import refusal
from nodesmith.tunnels import TunnelConnector

Reply = TypeVar("Reply")

PAGE_SIZE = 500  # the most that Compute Engine allows
TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
LONGEST_TOKEN = 12 * 3600.0
RENEWAL_MARGIN = 300.0


class Resource(msgspec.Struct, frozen=True, rename="camel"):
    """The base of the models of Google's replies, which name only the fields that we read.

    Google leaves out fields that are empty.
    """


class _Page(Resource, Generic[Reply], frozen=True):
    items: list[Reply] = []
    next_page_token: str = ""


@dataclass(frozen=True)
class Call:
    """One request to a Google API."""

    action: str  # as Google's reference names it, such as instances.get
    path: str  # below the API's root, and made of names that were checked
    method: str = "GET"
    body: Json | None = field(default=None, repr=False)
    query: Mapping[str, str] = field(default_factory=dict)
    service: Service = Service.COMPUTE
    private: Iterable[str] = field(default=(), repr=False)  # parts of the body that a refusal must not quote
    content: bytes | None = field(default=None, repr=False)  # an upload, in place of `body`


@dataclass(frozen=True)
class _Token:
    value: str = field(repr=False)
    renew_at: float


class Transport:
    """The HTTP session and the threads that all accounts share."""

    def __init__(self) -> None:
        # Google compresses its replies only for an agent that names gzip.
        self.http = aiohttp.ClientSession(
            connector=TunnelConnector(),
            timeout=TIMEOUT,
            trust_env=True,
            headers={"User-Agent": "nodesmith (gzip)"},
            request_class=EgressRequest,
            trace_configs=fence_tracing(),
        )
        self.threads = Threads("gcp", 4)

    async def close(self) -> None:
        self.threads.close()
        await self.http.close()


class Account:
    """Makes calls to Google with the credentials in one Secret.

    Each call uses the Secret and the endpoints as they are at that moment. Every failure is raised as a CloudError.
    """

    def __init__(
        self, env: Environment, transport: Transport, secret: SecretRef, identity: Identity | None = None
    ) -> None:
        """An `identity` takes the Secret's place."""
        self._identity = identity
        self._env = env
        self._transport = transport
        self._secret = secret
        self._tokens: Cache[Identity, _Token] = Cache(env.clock, LONGEST_TOKEN)
        # Quotas are kept for groups of methods, so refused launches do not slow reads down.
        self._limiters: dict[str, RateLimiter] = defaultdict(lambda: RateLimiter(env.clock))

    async def call(self, call: Call, reply: type[Reply]) -> Reply:
        async with self._limiters[call.action].call("gcp", call.action):
            body = await self._send(call)
        try:
            return msgspec.json.decode(body, type=reply)
        except msgspec.DecodeError:
            raise Transient(f"{call.action}: the reply is not in Google's format") from None

    async def read(self, call: Call, reply: type[Reply]) -> Reply | None:
        """Read a resource. Return None if Google says that there is no such thing."""
        try:
            return await self.call(call, reply)
        except CloudError as error:
            if not error.absent:
                raise
            return None

    async def collect(self, call: Call, item: type[Reply]) -> list[Reply]:
        """Return the items of every page of one of Compute Engine's listings."""
        first = replace(call, query={**call.query, "maxResults": str(PAGE_SIZE)})
        pages = await self.pages(first, _Page[item], lambda page: page.next_page_token)  # type: ignore[valid-type]
        return [found for page in pages for found in page.items]

    async def pages(self, call: Call, page: type[Reply], next_token: Callable[[Reply], str | None]) -> list[Reply]:
        """Return every page of a listing. All of Google's APIs page alike, but each has its own shape of page."""
        pages = [await self.call(call, page)]
        while token := next_token(pages[-1]):
            pages.append(await self.call(replace(call, query={**call.query, "pageToken": token}), page))
        return pages

    async def _send(self, call: Call) -> bytes:
        identity = self._identity or await Identity.read(self._env, self._secret)
        token = await self._token(identity)
        headers = {"Authorization": f"Bearer {token.value}"}
        if identity.quota_project:
            headers["X-Goog-User-Project"] = identity.quota_project
        base = base_url(self._env, call.service, identity.universe)
        try:
            async with self._transport.http.request(
                call.method,
                f"{base}/{call.path}",
                params={**call.query, "prettyPrint": "false"},
                json=call.body,
                data=call.content,
                headers=headers,
                allow_redirects=False,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Transient(f"{call.action}: no reply from {base} ({type(error).__name__})") from None
        if response.status == HTTPStatus.OK:
            return body
        if response.status == HTTPStatus.NO_CONTENT:
            return b"{}"
        if response.status == HTTPStatus.UNAUTHORIZED:
            self._tokens.forget(identity)
        refused = refusal(call.action, response.status, body)
        # Refusals have had their white space collapsed.
        private = [token.value, *(" ".join(text.split()) for text in call.private)]
        raise replace(refused, problem=redacted(refused.problem, private), retry_after=stated_delay(response.headers))

    async def _token(self, identity: Identity) -> _Token:
        clock = self._env.clock

        async def log_in() -> _Token:
            asked_at = clock.monotonic()
            value, lifetime = await self._transport.threads.run(identity.log_in)
            return _Token(value, asked_at + lifetime - min(RENEWAL_MARGIN, lifetime / 2))

        token = await self._tokens.get(identity, log_in)
        if token.renew_at <= clock.monotonic():
            self._tokens.forget(identity)
            token = await self._tokens.get(identity, log_in)
        return token
