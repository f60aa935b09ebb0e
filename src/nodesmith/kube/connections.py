"""Connections that notice a server that has vanished.

A master that loses power sends no RST, and the Service or balancer before it goes on choosing it for a while.
"""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import aiohttp

from nodesmith.tunnels import TunnelConnector

Answer = TypeVar("Answer")

LINE_BUFFER = 4 * 2**20  # a watch event is one line, and an object may be 3 MiB
SILENCE = 10  # seconds without an acknowledgement, after which the kernel ends a connection
# A quiet watch is probed after 5 s. Each system has only some of these options.
TCP_OPTIONS = {
    "TCP_KEEPIDLE": 5,
    "TCP_KEEPALIVE": 5,  # macOS's name for the same
    "TCP_KEEPINTVL": 1,
    "TCP_KEEPCNT": SILENCE - 5,
    "TCP_USER_TIMEOUT": SILENCE * 1000,
}
REPEAT_AFTER = 1
MOST_COPIES = 6


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # No limit, since watches must never wait for a connection.
        connector=TunnelConnector(limit=0, socket_factory=_probed_socket),
        headers={"User-Agent": "nodesmith", "Accept": "application/json"},
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=LINE_BUFFER,
    )


def _probed_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in TCP_OPTIONS.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


async def first_answer(send: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
    """Send a request again each second that it has no answer. Earlier copies go on, as the server may just be slow."""
    copies: list[asyncio.Task[Answer]] = []
    try:
        while not any(copy.done() for copy in copies):
            copies.append(asyncio.create_task(send()))
            patience = REPEAT_AFTER if len(copies) < MOST_COPIES else None
            await asyncio.wait(copies, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        ended = [copy for copy in copies if copy.done()]
        answered = [copy for copy in ended if copy.exception() is None]
        return (answered or ended)[0].result()
    finally:
        for copy in copies:
            copy.cancel()
        await asyncio.gather(*copies, return_exceptions=True)
