"""HTTP on a free loopback port."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from nodesmith.sandbox.certificates import ServingFiles
from nodesmith.sandbox.processes import LOOPBACK

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@contextlib.asynccontextmanager
async def serve(handler: Handler, tls: ssl.SSLContext | None = None) -> AsyncIterator[str]:
    """Serve the handler, and yield its URL, which has no final slash."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
        yield f"{'https' if tls else 'http'}://{LOOPBACK}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def server_context(files: ServingFiles) -> ssl.SSLContext:
    """Return the `tls` for `serve`. Clients must trust `files.ca`."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(files.certificate, files.key)
    return context


def drop_reply(request: web.BaseRequest) -> None:
    """Cut the connection, so that whatever the handler returns reaches nobody."""
    if request.transport:
        request.transport.abort()
