"""Connections that give up on a proxy which never opens the tunnel."""

import asyncio
from typing import Any

import aiohttp

STEPS = 3  # to reach the proxy, to be given the tunnel, and for the handshake within it


class TunnelConnector(aiohttp.TCPConnector):
    """Gives a tunnel as long for each step as the request allows for a connection.

    Neither `sock_connect` nor `sock_read` covers the wait for the reply to CONNECT. aiohttp's `connect` timeout does,
    but it also counts the wait for a free connection, and Azure's SDK cannot set it.
    """

    async def _create_proxy_connection(self, req: Any, traces: Any, timeout: aiohttp.ClientTimeout) -> Any:
        async with asyncio.timeout(timeout.sock_connect and timeout.sock_connect * STEPS):
            return await super()._create_proxy_connection(req, traces, timeout)
