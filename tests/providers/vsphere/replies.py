"""A server for the replies that vcsim never gives."""

import contextlib
import ssl

import trustme
from aiohttp import web

from nodesmith.providers.vsphere.transport import Endpoint, Transport
from tests.providers.vsphere.proxy import soap_reply
from tests.support.proxy import Reply

PASSWORD = "correct-horse"
CONTENT = (
    '<returnval><propertyCollector type="PropertyCollector">collector</propertyCollector>'
    "<about><instanceUuid>vcenter-1</instanceUuid></about>"
    '<sessionManager type="SessionManager">manager</sessionManager></returnval>'
)


@contextlib.asynccontextmanager
async def client(kind, clock, reply):
    """Of a server that lets anybody log in, and gives everything else this reply, or what this function makes."""

    async def handle(request):
        body = await request.text()
        answers = {
            "RetrieveServiceContent" in body: soap_reply("RetrieveServiceContent", CONTENT),
            "<Login" in body: soap_reply("Login", "<returnval><userName>user</userName></returnval>"),
            request.path.endswith("/session"): Reply.of_json(200, {"value": "token"}),
        }
        answer = answers.get(True) or (reply(request, body) if callable(reply) else reply)
        return web.Response(status=answer.status, body=answer.body, headers=answer.headers)

    async def endpoint():
        return Endpoint("127.0.0.1", runner.addresses[0][1], insecure=True, username="user", password=PASSWORD)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    async with contextlib.AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        stack.push_async_callback((transport := Transport()).close)
        yield kind(clock, transport, endpoint)
