"""Keeps a leader whose Lease is in doubt from sending anything.

Cancelling its tasks is not enough. When a frozen process resumes, tasks and threads that were ready run before any
timer does. So each request is checked just before its bytes are written, after every wait for a turn or a connection.
"""

import contextvars
import functools
import socket
import ssl
from datetime import timedelta
from http.client import HTTPConnection
from typing import Any

import aiohttp

from nodesmith.clock import Clock


class Term:
    """A leader's right to act, for so many seconds from its creation or last extension. Once over, it stays over."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._ends = (clock.monotonic() + seconds, clock.now() + timedelta(seconds=seconds))
        self._over = False

    def left(self) -> float:
        """Return the seconds left, by whichever of the wall and monotonic clocks says less.

        The monotonic one stands still while the host is suspended.
        """
        monotonic, wall = self._ends
        left = min(monotonic - self._clock.monotonic(), (wall - self._clock.now()).total_seconds())
        if left <= 0:
            self.end()
        return 0 if self._over else left

    def extend(self, to: "Term") -> None:
        if self.left():
            self._ends = to._ends

    def end(self) -> None:
        self._over = True


_TERMS = contextvars.ContextVar[tuple[Term, ...]]("terms", default=())


def fenced_by(term: Term) -> contextvars.Context:
    """Return a context for a task that may send only while the term lasts.

    The tasks and threads that it starts inherit the fence. The webhooks beside it do not.
    """
    _fence_blocking_clients()
    context = contextvars.copy_context()
    context.run(_TERMS.set, (*_TERMS.get(), term))
    return context


def check_fence() -> None:
    """Raise if the caller's term is over. Every HTTP client takes the error for a broken connection."""
    if not all(term.left() for term in _TERMS.get()):
        raise ConnectionAbortedError("not sent, since this process no longer leads")


def fence_tracing() -> list[aiohttp.TraceConfig]:
    """Return the `trace_configs` that fence an aiohttp session which reaches a cloud.

    Despite their names, these hooks fire before the write.
    """

    async def check(*_: object) -> None:
        check_fence()

    tracing = aiohttp.TraceConfig()
    tracing.on_request_headers_sent.append(check)
    tracing.on_request_chunk_sent.append(check)
    return [tracing]


@functools.cache
def _fence_blocking_clients() -> None:
    """Fence botocore and requests, by patching http.client, through which both write.

    Their own hooks run before they connect, which is too early.
    """
    unfenced = HTTPConnection.send

    def send(connection: HTTPConnection, data: Any) -> None:
        if _TERMS.get() and isinstance(data, bytes):
            if connection.sock is None:
                connection.connect()
            # TLS within a proxy's TLS is not a socket, and cannot be written to without blocking.
            if isinstance(connection.sock, socket.socket) and not (data := _send_at_once(connection.sock, data)):
                return
        check_fence()
        unfenced(connection, data)

    HTTPConnection.send = send  # type: ignore[method-assign, assignment]


def _send_at_once(sock: socket.socket, data: bytes) -> bytes:
    """Check the fence, write without blocking, and return the bytes that did not fit.

    A blocking write first waits for the GIL, which is where a freeze tends to find it.
    """
    timeout = sock.gettimeout()
    sock.setblocking(False)
    try:
        check_fence()
        return data[sock.send(data) :]
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return data
    finally:
        sock.settimeout(timeout)
