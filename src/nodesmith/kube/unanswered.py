"""Says why an HTTP request got no answer."""

import os
import ssl

import aiohttp


def cause_of(error: Exception) -> str:
    """Return the cause in words that stay the same from one try to the next.

    aiohttp's own text shows Python objects with their addresses, and the proxy's URL with its password.
    """
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({getattr(error.certificate_error, 'verify_message', 'not valid')})"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the proxy {error.host}:{error.port}: {cause_of(error.os_error)}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return cause_of(error.os_error)
    if isinstance(error, aiohttp.ClientResponseError):
        return f"the reply was malformed, or had status {error.status}"
    if isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError | ConnectionResetError):
        return "the connection was closed early"
    if isinstance(error, TimeoutError):
        return "timed out"
    return _of_socket(error) if isinstance(error, OSError) else str(error) or type(error).__name__


def _of_socket(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({getattr(error, 'reason', None) or 'no reason given'})"
    if error.errno and error.errno > 0 and isinstance(error, ConnectionError):
        return os.strerror(error.errno)
    return error.strerror or str(error) or "the connection was closed early"
