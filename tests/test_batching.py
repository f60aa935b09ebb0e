"""The event loop pauses between batches only while requests queue for the API server."""

import asyncio
import ssl

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodesmith.kube.client import CONCURRENT_REQUESTS, connect
from nodesmith.kube.credentials import Access
from nodesmith.operator.batching import PASSES, PERIOD, batch_while_saturated
from tests.support.clock import StillClock


class NotingClock(StillClock):
    def __init__(self):
        super().__init__()
        self.pauses = []

    def block(self, seconds):
        self.pauses.append(seconds)
        self.advance(seconds)


@pytest.mark.parametrize(
    ("requests", "seconds_a_pass", "pause"),
    [
        pytest.param(CONCURRENT_REQUESTS - 1, 0, None, id="no queue"),
        pytest.param(CONCURRENT_REQUESTS + 1, 0, PERIOD, id="a queue"),
        pytest.param(CONCURRENT_REQUESTS + 1, PERIOD / PASSES / 4, PERIOD * 3 / 4, id="the batch's own time counts"),
        pytest.param(CONCURRENT_REQUESTS + 1, PERIOD, None, id="a starved process"),
    ],
)
async def test_the_loop_pauses_only_while_requests_queue(requests, seconds_a_pass, pause):
    clock, answer = NotingClock(), asyncio.Event()

    async def hold(_request):
        await answer.wait()
        return web.json_response({})

    async def run_batches():
        for _ in range(3 * PASSES):
            clock.advance(seconds_a_pass)
            await asyncio.sleep(0)

    async with RawTestServer(hold, host="127.0.0.1") as server:
        access = Access(str(server.make_url("")), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), None)
        async with connect(lambda: access, clock) as client, asyncio.TaskGroup() as tasks:
            batching = tasks.create_task(batch_while_saturated(client, clock))
            sent = [tasks.create_task(client.request("GET", "/")) for _ in range(requests)]
            await run_batches()
            during = list(clock.pauses)
            answer.set()
            await asyncio.wait(sent)
            clock.pauses.clear()
            await run_batches()
            batching.cancel()

    assert during == pytest.approx([pause, pause] if pause else [], abs=PERIOD / PASSES)
    assert clock.pauses == []
