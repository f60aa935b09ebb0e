"""Reads the certificate that the API server shows."""

import aiohttp
from aiohttp.connector import Connection

from nodesmith.fence import check_fence
from nodesmith.kube.credentials import Access
from nodesmith.kube.errors import ApiError
from nodesmith.kube.unanswered import cause_of

TIMEOUT = aiohttp.ClientTimeout(total=30)


async def served_certificate(access: Access) -> bytes:
    """Return the server's certificate in DER, or nothing if it has no TLS.

    The request goes the way of all others, proxy included.
    """
    certificate = b""

    class Response(aiohttp.ClientResponse):
        """aiohttp gives the connection up as soon as a short reply has come, so it is read before that."""

        async def start(self, connection: Connection) -> aiohttp.ClientResponse:
            nonlocal certificate
            if connection.transport and (tls := connection.transport.get_extra_info("ssl_object")):
                certificate = tls.getpeercert(binary_form=True) or b""
            return await super().start(connection)

    try:
        check_fence()
        async with aiohttp.ClientSession(response_class=Response, timeout=TIMEOUT) as http:
            await http.get(
                f"{access.server}/version",
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                allow_redirects=False,
            )
    except (aiohttp.ClientError, ConnectionAbortedError, TimeoutError) as cause:
        raise ApiError(0, f"no answer from {access.server}: {cause_of(cause)}") from cause
    return certificate
