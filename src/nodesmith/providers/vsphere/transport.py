"""Connections to vCenter: HTTPS, certificate checks and sessions, for its SOAP and its REST API alike."""

import asyncio
import contextlib
import functools
import hashlib
import ssl
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import aiohttp

from nodesmith.clock import Clock, retry_after, stated_delay
from nodesmith.cloud.egress import EgressRequest
from nodesmith.cloud.errors import CloudError, Throttled, Transient, Unauthorized
from nodesmith.cloud.threads import Threads
from nodesmith.fence import fence_tracing
from nodesmith.providers.vsphere.errors import LoggedOut, Untrusted
from nodesmith.tls import client_context
from nodesmith.tunnels import TunnelConnector

CONNECT_TIMEOUT = 10
CONNECTIONS_PER_VCENTER = 32

Body = bytes | AsyncIterable[bytes]

Result = TypeVar("Result")

# By default, five failed logins within three minutes lock the account. SOAP and REST each try once in this time.
REFUSAL_LIFETIME = 120.0


@dataclass(frozen=True)
class Endpoint:
    """A server's address, and the credentials to log in with."""

    server: str
    port: int
    insecure: bool
    username: str
    password: str = field(repr=False)
    kind: str = "vCenter"  # what messages call the server
    thumbprint: str = ""  # if given, the certificate must have it, and need not be in the trust store


class Reply(NamedTuple):
    status: int
    body: bytes
    cookies: str  # as a Cookie header gives them back


class Thumbprint(aiohttp.Fingerprint):
    """Trusts an ESXi host by the thumbprint that vCenter gives for it.

    It accepts only the certificate with this digest, before anything is sent. aiohttp's own class refuses SHA-1, which
    is what vCenter gives. Forging a match would take a second preimage.
    """

    def __init__(self, text: str) -> None:
        self._digest = text.replace(":", "").lower()

    def check(self, transport: asyncio.Transport) -> None:
        certificate = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        if self._digest not in (hashlib.new(name, certificate).hexdigest() for name in ("sha1", "sha256")):
            host, port, *_ = transport.get_extra_info("peername")
            raise aiohttp.ServerFingerprintMismatch(self._digest.encode(), b"", host, port)


class Transport:
    """The HTTPS client that all vCenters share. Certificates are checked against the process's trust store."""

    def __init__(self) -> None:
        self.threads = Threads("vsphere", 4)
        self._http = aiohttp.ClientSession(
            connector=TunnelConnector(limit=0, limit_per_host=CONNECTIONS_PER_VCENTER),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "nodesmith"},
            trust_env=True,
            request_class=EgressRequest,
            trace_configs=fence_tracing(),
        )

    async def send(
        self, endpoint: Endpoint, method: str, path: str, headers: Mapping[str, str], body: Body, timeout: float
    ) -> Reply:
        """Send a request. Raises Transient if no answer comes, and Throttled if the answer is to slow down."""
        server, peer = endpoint.server, f"{endpoint.kind} {endpoint.server}"
        try:
            async with self._http.request(
                method,
                f"https://{server}:{endpoint.port}{path}",
                headers=headers,
                data=body or None,
                ssl=self._certificate_check(endpoint),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=timeout),
            ) as response:
                content = await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            reason = getattr(error.certificate_error, "verify_message", "it is not valid")
            advice = "add its CA to the trust store of this process"
            raise Untrusted(f"the certificate of {peer} is not trusted ({reason}): {advice}") from None
        except aiohttp.ServerFingerprintMismatch:
            advice = "reconnect the host in vCenter, or exempt it from any proxy that intercepts TLS"
            raise Transient(f"the certificate of {peer} is not the one that vCenter knows: {advice}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
            raise Transient(f"no answer from {peer}: {cause}") from None
        if response.status == HTTPStatus.TOO_MANY_REQUESTS or (retry_after(response.headers) and not response.ok):
            raise Throttled(f"{peer} is overloaded", retry_after=stated_delay(response.headers))
        cookies = "; ".join(f"{name}={cookie.coded_value}" for name, cookie in response.cookies.items())
        return Reply(response.status, content, cookies)

    async def close(self) -> None:
        await self._http.close()
        self.threads.close()

    def _certificate_check(self, endpoint: Endpoint) -> Thumbprint | ssl.SSLContext | bool:
        if endpoint.thumbprint:
            return Thumbprint(endpoint.thumbprint)
        return False if endpoint.insecure else self._tls

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return client_context()


class Session(NamedTuple):
    endpoint: Endpoint
    token: str


class Login:
    """Keeps one session for as long as vCenter honours it, and then logs in again.

    It never asks whether a session is valid, which takes a privilege of its own: a refused call tells.
    """

    def __init__(
        self,
        clock: Clock,
        endpoint: Callable[[], Awaitable[Endpoint]],
        log_in: Callable[[Endpoint], Awaitable[str]],
        log_out: Callable[[Session], Awaitable[object]],
    ) -> None:
        self._clock = clock
        self._endpoint = endpoint
        self._log_in = log_in
        self._log_out = log_out
        self._session: Session | None = None
        self._renewal: asyncio.Task[Session | CloudError] | None = None
        self._refusal: tuple[Endpoint, float, Unauthorized] | None = None

    async def use(self, call: Callable[[Session], Awaitable[Result]]) -> Result:
        """Make a call in the current session.

        A call that finds its session ended has done nothing, and is made once more in a new one.
        """
        session = await self._current(None)
        try:
            return await call(session)
        except LoggedOut:
            return await call(await self._current(session))

    async def open(self) -> None:
        """Log in, unless there is a session for the credentials of this moment."""
        await self._current(None)

    async def close(self) -> None:
        if self._renewal:
            await asyncio.wait([self._renewal])
        await self._end()

    async def _current(self, ended: Session | None) -> Session:
        endpoint = await self._endpoint()
        if self._session and self._session is not ended and self._session.endpoint == endpoint:
            return self._session
        if self._refusal:
            refused_endpoint, until, error = self._refusal
            if refused_endpoint == endpoint and self._clock.monotonic() < until:
                raise replace(error)  # a copy, so that its traceback does not grow with every refusal
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew(endpoint))
        # Shielded, or a stop could leave a session open that nobody knows of.
        if isinstance(outcome := await asyncio.shield(self._renewal), CloudError):
            raise outcome
        return outcome

    async def _renew(self, endpoint: Endpoint) -> Session | CloudError:
        await self._end()
        try:
            self._session = Session(endpoint, await self._log_in(endpoint))
        except CloudError as error:
            if isinstance(error, Unauthorized):
                self._refusal = (endpoint, self._clock.monotonic() + REFUSAL_LIFETIME, error)
            return error
        return self._session

    async def _end(self) -> None:
        session, self._session = self._session, None
        if session:
            with contextlib.suppress(CloudError):  # it has ended already, or will for being idle
                await self._log_out(session)
