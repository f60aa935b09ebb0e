"""HTTPS to vCenter, for its SOAP and its REST API alike."""

import functools
import ssl
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

import aiohttp

from nodesmith.clock import retry_after, stated_delay
from nodesmith.cloud.egress import EgressRequest
from nodesmith.cloud.errors import Throttled, Transient
from nodesmith.cloud.threads import Threads
from nodesmith.fence import fence_tracing
from nodesmith.providers.vsphere.errors import Untrusted
from nodesmith.providers.vsphere.thumbprint import Thumbprint

CONNECT_TIMEOUT = 10
CONNECTIONS_PER_VCENTER = 32

Body = bytes | AsyncIterable[bytes]


@dataclass(frozen=True)
class Endpoint:
    """All that a login is made from."""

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


class Transport:
    """What all vCenters share. Certificates are checked against the process's trust store."""

    def __init__(self) -> None:
        self.threads = Threads("vsphere", 4)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, limit_per_host=CONNECTIONS_PER_VCENTER),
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
                ssl=Thumbprint(endpoint.thumbprint) if endpoint.thumbprint else not endpoint.insecure and self._tls,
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

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()
