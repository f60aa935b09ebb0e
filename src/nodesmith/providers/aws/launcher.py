"""Sends RunInstances from the event loop. It is the one call that each Machine makes for itself.

botocore still encodes and signs the request, and parses a refusal. Its client and its HTTP stack, in a thread, would
take several times the CPU.
"""

import functools
import ssl
from pathlib import Path
from xml.etree.ElementTree import ParseError

import aiohttp
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials
from botocore.exceptions import ClientError
from botocore.handlers import base64_encode_user_data
from botocore.parsers import EC2QueryParser, ResponseParserError
from botocore.serialize import EC2Serializer

from nodesmith.api.core import Json
from nodesmith.cloud.egress import current_egress
from nodesmith.cloud.errors import Transient
from nodesmith.cloud.proxy import ProxyServer, parse_server
from nodesmith.fence import fence_tracing
from nodesmith.providers.aws.errors import call_error
from nodesmith.providers.aws.replies import read_instances, read_reply
from nodesmith.providers.aws.sdk import CONFIG, Ec2Endpoint, encode_form
from nodesmith.tls import client_context
from nodesmith.tunnels import TunnelConnector

ACTION = "RunInstances"


class Launcher:
    """Holds the HTTP session that the launches of all accounts share."""

    def __init__(self) -> None:
        self._http = aiohttp.ClientSession(
            connector=TunnelConnector(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONFIG.connect_timeout, sock_read=CONFIG.read_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=fence_tracing(),
        )

    async def run_instances(self, endpoint: Ec2Endpoint, keys: ReadOnlyCredentials, parameters: Json) -> Json:
        """Make the call once. Raises only CloudError."""
        status, headers, body = await self._post(endpoint, _signed(endpoint, keys, parameters))
        try:
            if status >= 300:
                refusal = EC2QueryParser().parse({"status_code": status, "headers": headers, "body": body}, None)
                raise ClientError(refusal, ACTION)
            return read_reply(ACTION, body, read_instances)
        except (ClientError, ResponseParserError, ParseError) as error:
            raise call_error(ACTION, error, (keys.access_key, keys.secret_key, keys.token)) from None

    async def close(self) -> None:
        await self._http.close()

    async def _post(self, endpoint: Ec2Endpoint, request: AWSRequest) -> tuple[int, dict[str, str], bytes]:
        if self._http.closed:
            raise Transient("the controllers have stopped")
        proxy, secure = _proxy_for(endpoint), endpoint.url.startswith("https:")
        login = proxy.headers if proxy else {}
        headers = {**dict(request.headers.items()), "User-Agent": endpoint.user_agent}
        try:
            trusted = Path(current_egress().ca_file(endpoint.ca_file))
            async with self._http.post(
                endpoint.url,
                data=request.data,
                headers=headers if secure else headers | login,  # with no tunnel, the proxy reads the request itself
                ssl=_tls(trusted, trusted.stat().st_mtime_ns),
                proxy=proxy.url if proxy else None,
                proxy_headers=login,
                allow_redirects=False,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Transient(f"{ACTION}: no reply from {endpoint.url} ({type(error).__name__})") from None
        return response.status, dict(response.headers), body


def _signed(endpoint: Ec2Endpoint, keys: ReadOnlyCredentials, parameters: Json) -> AWSRequest:
    parameters = dict(parameters)
    base64_encode_user_data(parameters)
    form = EC2Serializer().serialize_to_request(parameters, endpoint.model.operation_model(ACTION))
    encode_form(form)
    request = AWSRequest("POST", endpoint.url, form["headers"], form["body"])
    SigV4Auth(keys, endpoint.model.signing_name, endpoint.region).add_auth(request)
    return request


def _proxy_for(endpoint: Ec2Endpoint) -> ProxyServer | None:
    if proxies := current_egress().proxies:
        return proxies.server_for(endpoint.url)
    if not endpoint.proxy:
        return None
    if (server := parse_server(endpoint.proxy)) is None:
        raise Transient(f"{ACTION}: the process's proxy variable is not the URL of an HTTP or HTTPS proxy")
    return server


@functools.lru_cache(maxsize=8)
def _tls(ca_file: Path, _modified: int) -> ssl.SSLContext:
    """Return the same context until the file changes, since aiohttp pools connections by it."""
    return client_context(str(ca_file))
