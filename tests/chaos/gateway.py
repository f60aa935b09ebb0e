"""A proxy between the controllers and the real API server. Each process has a path of its own on it."""

import asyncio
import contextlib
import functools
import json

import aiohttp
from aiohttp import web

from nodesmith.kube.credentials import Access
from nodesmith.kube.errors import ApiError
from nodesmith.sandbox.serving import drop_reply

REASONS = {410: "Expired", 429: "TooManyRequests", 500: "InternalError", 503: "ServiceUnavailable"}


def _status(code):
    return {"kind": "Status", "status": "Failure", "code": code, "reason": REASONS[code], "message": "injected"}


class Gateway:
    def __init__(self, access, dice):
        self._access, self._dice = access, dice
        self.down = False
        self.isolated = set()  # processes that cannot reach it
        self.refusing = None  # the status that half of the requests get
        self.after_write = None  # called with the process, method and path before the reply; True loses that reply
        self.judge = None  # the `Deletions` that sees each write
        self.written = []  # the path and body of each write that took effect, Leases apart
        self.leader = None  # the last process to have written a Lease
        self.awaited = set()  # pairs of a plural and a word that no list or watch of it has passed on yet
        self.in_flight = 0
        self._flowing = {}  # by plural: cleared while its events are held back
        self._watches = {}  # the process of each handler
        self._watched = set()  # the process and path of each watch since its list
        self._expired = set()

    def credentials_of(self, process):
        return lambda: Access(f"{self._url}/{process}", self._access.tls, self._access.authorization)

    def flow_of(self, plural):
        if plural not in self._flowing:
            self._flowing[plural] = asyncio.Event()
            self._flowing[plural].set()
        return self._flowing[plural]

    @property
    def is_clear(self):
        """Tell whether requests get through, so that none is waiting to be sent again."""
        return not (self.refusing or self.down or self.isolated)

    def cut_watches(self, process=None):
        for handler, owner in list(self._watches.items()):
            if process in (None, owner):
                handler.cancel()

    def expire_watches(self):
        """As after a compaction: no watch can be resumed without a new list."""
        self._expired |= self._watched
        self.cut_watches()

    @contextlib.asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(
            web.Server(self._handle, access_log=None, handler_cancellation=True), shutdown_timeout=0.1
        )
        connector = aiohttp.TCPConnector(ssl=self._access.tls, limit=0)
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as self._http:
            await runner.setup()
            try:
                await web.TCPSite(runner, "127.0.0.1", 0).start()
                self._url = f"http://127.0.0.1:{runner.addresses[0][1]}"
                yield self
            finally:
                self.cut_watches()
                await runner.cleanup()

    async def _handle(self, request):
        _, process, path = request.path.split("/", 2)
        if self.down or process in self.isolated:
            return _dropped(request)
        if self.refusing and self._dice.random() < 0.5:
            return web.json_response(_status(self.refusing), status=self.refusing, headers={"Retry-After": "1"})
        try:
            if "watch" in request.query:
                return await self._watch(request, process, path)
            self.in_flight += 1
            # The server finishes what it has begun, even if the caller has gone.
            return await asyncio.shield(self._relay(request, process, path))
        except (aiohttp.ClientError, ConnectionError):
            return _dropped(request)

    def _forward(self, request, path, body=None):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type", "Accept")}
        url = f"{self._access.server}/{path}"
        return self._http.request(request.method, url, params=request.query, headers=headers, data=body)

    async def _send(self, request, path, body):
        async with self._forward(request, path, body or None) as reply:
            headers = {name: reply.headers[name] for name in ("Content-Type", "Retry-After") if name in reply.headers}
            return web.Response(status=reply.status, body=await reply.read(), headers=headers)

    async def _relay(self, request, process, path):
        try:
            body = await request.read()
            send = functools.partial(self._send, request, path, body)
            if request.method == "DELETE" and "/machines/" in path:
                send = functools.partial(self.judge.judge_deletion, path.rpartition("/")[2], send)
            reply = await send()
        except (aiohttp.ClientError, ApiError, ConnectionError, RuntimeError):
            return _dropped(request)
        finally:
            self.in_flight -= 1
        ok = reply.status < 400
        if ok and request.method == "GET" and "limit" in request.query:
            self._expired.discard((process, path))
            self._note_passed(path, reply.body)
        elif ok and request.method != "GET" and "/leases" in path:
            self.leader = process
        elif ok and request.method != "GET" and not path.endswith("reviews"):
            self.written.append((path, body.decode()))
            if self.after_write(process, request.method, path):
                return _dropped(request)
        return reply

    def _note_passed(self, path, content):
        self.awaited -= {each for each in self.awaited if path.endswith(f"/{each[0]}") and each[1].encode() in content}

    async def _watch(self, request, process, path):
        if (process, path) in self._expired:
            return web.Response(text=json.dumps({"type": "ERROR", "object": _status(410)}) + "\n")
        self._watched.add((process, path))
        self._watches[handler := asyncio.current_task()] = process
        try:
            async with self._forward(request, path) as reply:
                stream = web.StreamResponse(status=reply.status)
                await stream.prepare(request)
                async for chunk in reply.content.iter_any():
                    await self.flow_of(path.rpartition("/")[2]).wait()
                    await stream.write(chunk)
                    self._note_passed(path, chunk)
                return stream
        finally:
            del self._watches[handler]


def _dropped(request):
    drop_reply(request)
    return web.Response()
