"""HTTPS to Resource Manager, through the SDK's pipeline. Nothing here retries or follows a redirect."""

import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec
from azure.core.exceptions import AzureError, ClientAuthenticationError, DecodeError
from azure.core.pipeline.policies import UserAgentPolicy
from azure.core.pipeline.transport import AioHttpTransport
from azure.core.rest import AsyncHttpResponse, HttpRequest
from azure.mgmt.core import AsyncARMPipelineClient
from azure.mgmt.core.policies import AsyncARMChallengeAuthenticationPolicy

from nodesmith.cloud.egress import EgressRequest
from nodesmith.cloud.errors import Transient
from nodesmith.fence import fence_tracing
from nodesmith.providers.azure.cluster import Endpoints
from nodesmith.providers.azure.credentials import Identity
from nodesmith.providers.azure.errors import sign_in_error
from nodesmith.providers.azure.replies import CloudMetadata

CONNECT_TIMEOUT, READ_TIMEOUT = 30, 90
MOST_CONNECTIONS = 32


class Transports:
    """The process's connections. They outlive any one login, so that a rotated Secret breaks no call."""

    def __init__(self) -> None:
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def get(self, *, direct: bool = False) -> AioHttpTransport:
        """Return the HTTP transport.

        `direct` ignores the proxy variables, as the instance's metadata service requires.
        """
        if direct not in self._sessions:
            self._sessions[direct] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=MOST_CONNECTIONS, ssl=ssl.create_default_context()),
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
    """One identity on one cloud. Its token is reused until it nears expiry."""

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
    cause = error.inner_exception or error if isinstance(error, AzureError) else error
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        return Transient(f"{action}: the certificate of {cause.host} is not trusted: add its CA to SSL_CERT_FILE")
    if isinstance(cause, aiohttp.ClientConnectorError):
        return Transient(f"{action}: cannot connect to {cause.host}")
    return Transient(f"{action}: no reply came ({type(cause).__name__})")
