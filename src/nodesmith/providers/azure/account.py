"""Calling Resource Manager with one Secret, through the SDK's pipeline. Nothing here retries or follows a redirect."""

import functools
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import msgspec
from azure.core.exceptions import AzureError, ClientAuthenticationError, DecodeError
from azure.core.pipeline.policies import UserAgentPolicy
from azure.core.pipeline.transport import AioHttpTransport
from azure.core.rest import AsyncHttpResponse, HttpRequest
from azure.mgmt.core import AsyncARMPipelineClient
from azure.mgmt.core.policies import AsyncARMChallengeAuthenticationPolicy

from nodesmith.api.core import Json
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.egress import EgressRequest
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.fence import fence_tracing
from nodesmith.providers.azure.cluster import ClusterSettings, Endpoints
from nodesmith.providers.azure.credentials import Identity, SecretValues
from nodesmith.providers.azure.errors import refusal, sign_in_error
from nodesmith.providers.azure.replies import CloudMetadata, Operation, Page, Problem
from nodesmith.providers.azure.resources import VMS, Kind, Target
from nodesmith.tls import client_context
from nodesmith.tunnels import TunnelConnector

CONNECT_TIMEOUT, READ_TIMEOUT = 30, 90
MOST_CONNECTIONS = 32

Shape = TypeVar("Shape")

LOGIN_LIFETIME = 86400.0
VERBS = {"GET": "reading", "PUT": "writing", "DELETE": "deleting", "POST": "asking", "PATCH": "changing"}


class Transports:
    """Holds the process's HTTP sessions.

    They outlive any one login, so that a rotated Secret breaks no call.
    """

    def __init__(self) -> None:
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def get(self, *, direct: bool = False) -> AioHttpTransport:
        """Return the HTTP transport.

        `direct` ignores the proxy variables, as the instance's metadata service requires.
        """
        if direct not in self._sessions:
            self._sessions[direct] = aiohttp.ClientSession(
                connector=TunnelConnector(limit=MOST_CONNECTIONS, ssl=client_context()),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,  # the SDK does that
                trust_env=not direct,
                request_class=aiohttp.ClientRequest if direct else EgressRequest,
                trace_configs=fence_tracing(),
            )
        return AioHttpTransport(
            session=self._sessions[direct],
            session_owner=False,
            connection_timeout=CONNECT_TIMEOUT,
            read_timeout=READ_TIMEOUT,
        )

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


class Connection:
    """Sends requests as one identity to one cloud, reusing its token until that nears expiry."""

    def __init__(self, transports: Transports, endpoints: Endpoints, identity: Identity) -> None:
        self.endpoints = endpoints
        self.identity = identity
        credential = identity.credential(endpoints.authority, transports.get(direct=identity.managed))
        policies = [
            UserAgentPolicy(base_user_agent="nodesmith"),
            AsyncARMChallengeAuthenticationPolicy(credential, f"{endpoints.audience.rstrip('/')}/.default"),
        ]
        self._client: AsyncARMPipelineClient[HttpRequest, Any] = AsyncARMPipelineClient(
            endpoints.arm, policies=policies, transport=transports.get()
        )

    async def send(
        self, action: str, method: str, path: str, body: object, headers: Mapping[str, str]
    ) -> AsyncHttpResponse:
        """Send a request, and return the reply whatever its status. `path` is quoted, and includes the query."""
        request = HttpRequest(method, self.endpoints.arm + path, json=body, headers=dict(headers))
        try:
            response: AsyncHttpResponse = await self._client.send_request(request)
        except (ClientAuthenticationError, DecodeError) as error:
            raise sign_in_error(error, self.identity.secret) from None
        except (AzureError, aiohttp.ClientError, TimeoutError) as error:
            raise unanswered(action, error) from None
        return response


async def discover(transports: Transports, endpoints: Endpoints) -> Endpoints:
    """Ask a Stack Hub where to sign in."""
    action = f"reading {endpoints.arm}/metadata/endpoints"
    try:
        response = await transports.get().send(
            HttpRequest("GET", f"{endpoints.arm}/metadata/endpoints?api-version=1.0")
        )
        found = msgspec.json.decode(response.content, type=CloudMetadata).authentication
    except (AzureError, aiohttp.ClientError, TimeoutError) as error:
        raise unanswered(action, error) from None
    except msgspec.DecodeError:
        raise Transient(f"{action}: the reply (HTTP {response.status_code}) does not say where to sign in") from None
    return endpoints.completed(found.login_endpoint, found.audiences[0])


def unanswered(action: str, error: Exception) -> Transient:
    """Return the error for a call that got no reply. The libraries' own words hold ports and addresses that vary."""
    cause: BaseException = error
    if isinstance(error, AzureError) and error.inner_exception:
        cause = error.inner_exception
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        return Transient(f"{action}: the certificate of {cause.host} is not trusted: add its CA to SSL_CERT_FILE")
    if isinstance(cause, aiohttp.ClientConnectorError):
        return Transient(f"{action}: cannot connect to {cause.host}")
    return Transient(f"{action}: no reply came ({type(cause).__name__})")


class Accepted(NamedTuple):
    operation: str  # its URL; empty if the work is done


class Account:
    """Makes every call to Resource Manager for one Secret, within the rate limits.

    Each call uses the Secret and the endpoints of that moment. Only CloudError is raised.
    """

    def __init__(
        self,
        env: Environment,
        transports: Transports,
        secret: SecretRef,
        *,
        strict: bool = False,
        identity: Identity | None = None,
    ) -> None:
        """Set up the account without calling Azure.

        With `strict`, any request that Azure finds invalid is InvalidConfiguration, and not only that for a VM.
        An `identity` takes the Secret's place.
        """
        self._identity = identity
        self._env = env
        self._strict = strict
        self._transports = transports
        self._secret = secret
        self._connections = Cache[tuple[Endpoints, Identity], Connection](env.clock, LOGIN_LIFETIME)
        # Azure keeps buckets by method and by kind, so refused creations do not slow reads or deletions down.
        self._limiters: dict[tuple[str, Kind], RateLimiter] = defaultdict(lambda: RateLimiter(env.clock))

    async def get(self, target: Target, shape: type[Shape], query: Mapping[str, str] = {}) -> Shape | None:
        """Read a resource. Return None only if Azure says that it does not exist."""
        try:
            return _decoded(await self._call("GET", target.kind, self._path(target, query)), shape)
        except CloudError as error:
            if error.absent:
                return None
            raise

    async def pages(
        self, target: Target, shape: type[Shape], query: Mapping[str, str] = {}
    ) -> AsyncGenerator[list[Shape]]:
        """Yield a collection's pages. A collection whose resource group does not exist has none."""
        page_shape: type[Page[Shape]] = Page[shape]  # type: ignore[valid-type]
        page = await self.get(target, page_shape, query)
        while page:
            yield page.value
            if not page.next_link:
                return
            page = _decoded(await self._call("GET", target.kind, _local(page.next_link)), page_shape)

    async def collect(self, target: Target, shape: type[Shape], query: Mapping[str, str] = {}) -> list[Shape]:
        return [item async for page in self.pages(target, shape, query) for item in page]

    async def put(
        self,
        target: Target,
        body: Json,
        shape: type[Shape],
        headers: Mapping[str, str] = {},
        secrets: Sequence[str] = (),
    ) -> tuple[Shape, str | None]:
        """Create or replace a resource. Return it as accepted, and the URL of the operation that goes on making it."""
        response = await self._call("PUT", target.kind, self._path(target), body, headers, secrets)
        return _decoded(response, shape), response.headers.get("Azure-AsyncOperation")

    async def write(self, method: str, target: Target, body: Json, headers: Mapping[str, str] = {}) -> str | None:
        """Make a change whose reply may be empty. Return the URL of the operation, if there is one."""
        response = await self._call(method, target.kind, self._path(target), body, headers)
        # Storage gives only a Location. With any other status, that header names the resource itself.
        result = response.headers.get("Location") if response.status_code == HTTPStatus.ACCEPTED else None
        return response.headers.get("Azure-AsyncOperation") or result

    async def post(
        self, action: Target, shape: type[Shape], query: Mapping[str, str] = {}, body: Json | None = None
    ) -> Shape:
        return _decoded(await self._call("POST", action.kind, self._path(action, query), body), shape)

    async def delete(self, target: Target) -> Accepted | None:
        """Ask for a deletion, and return once Azure has accepted it. Return None if there was nothing to delete."""
        try:
            response = await self._call("DELETE", target.kind, self._path(target))
        except CloudError as error:
            if error.absent:
                return None
            raise
        if response.status_code == HTTPStatus.NO_CONTENT:
            return None
        return Accepted(response.headers.get("Azure-AsyncOperation") or response.headers.get("Location", ""))

    async def operation(self, kind: Kind, url: str) -> Operation:
        """Read an operation's state. A URL from a Location header answers by its HTTP status alone."""
        response = await self._call("GET", kind, _local(url))
        if response.content:
            return _decoded(response, Operation)
        return Operation(status="InProgress" if response.status_code == HTTPStatus.ACCEPTED else "")

    async def outcome(self, kind: Kind, operation: str) -> Problem:
        """Say why an operation failed."""
        return (await self.operation(kind, operation)).error or Problem()

    def _path(self, target: Target, query: Mapping[str, str] = {}) -> str:
        version = target.kind.stack_hub_version if ClusterSettings.read(self._env).stack_hub else target.kind.version
        return f"{quote(target.id)}?{urlencode({'api-version': version, **query}, quote_via=quote)}"

    async def _call(
        self,
        method: str,
        kind: Kind,
        path: str,
        body: Json | None = None,
        headers: Mapping[str, str] = {},
        secrets: Sequence[str] = (),
    ) -> AsyncHttpResponse:
        action = f"{VERBS[method]} {kind.collection}"
        async with self._limiters[method, kind].call("azure", f"{method} {kind.collection}"):
            key = (
                ClusterSettings.read(self._env).endpoints(),
                self._identity or Identity.of(await SecretValues.read(self._env, self._secret)),
            )
            connection = await self._connections.get(key, functools.partial(self._connect, *key))
            response = await connection.send(action, method, path, body, headers)
            if (status := response.status_code) < 300:
                return response
            if status == 401:
                self._connections.forget(key)  # its token would be offered until it expired
            from_spec = self._strict or (method, kind) == ("PUT", VMS)
            raise refusal(action, status, response.headers, response.content, from_spec=from_spec, secrets=secrets)

    async def _connect(self, endpoints: Endpoints, identity: Identity) -> Connection:
        if endpoints.stack_hub:
            endpoints = await discover(self._transports, endpoints)
        return Connection(self._transports, endpoints, identity)


def _local(url: str) -> str:
    """Turn a reply's link into a path, to be followed at our own endpoint.

    The link's host is ignored: it may be the endpoint behind an override, or anyone's.
    """
    parts = urlsplit(url)
    return f"/{parts.path.lstrip('/')}?{parts.query}"


def _decoded(response: AsyncHttpResponse, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:
        raise Transient(f"Azure's reply could not be read: {error}") from None
