"""The handler, between a real API server and a metadata service on loopback."""

import asyncio
import contextlib
import os
import signal
import sys
from collections import Counter
from datetime import datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from nodesmith.api import keys
from nodesmith.api.core import NODES
from nodesmith.errors import UserError
from nodesmith.kube.credentials import load_credentials
from nodesmith.spot_handler import handle_termination
from tests.support.clock import eventually
from tests.support.cluster import condition

DEADLINE = "2031-03-04T05:06:07Z"
PREEMPT = {"EventType": "Preempt", "Resources": ["VM-1"], "NotBefore": "Tue, 04 Mar 2031 05:06:07 GMT"}


class Metadata:
    """All three clouds' services. Each refuses a request without its header."""

    def __init__(self):
        self.polls, self.broken = Counter(), False
        self.termination_time, self.preempted, self.events = None, "FALSE", []
        self.versions = {"2024-07-09", "2020-07-01"}

    async def handle(self, request):
        self.polls[request.path] += 1
        headers = request.headers
        if self.broken:
            return web.Response(status=500)
        match request.method, request.path:
            case "PUT", "/latest/api/token" if "X-aws-ec2-metadata-token-ttl-seconds" in headers:
                return web.Response(text="session")
            case "GET", "/latest/meta-data/spot/termination-time" if (
                headers.get("X-aws-ec2-metadata-token") == "session"
            ):
                return web.Response(text=self.termination_time, status=200 if self.termination_time else 404)
            case "GET", "/computeMetadata/v1/instance/preempted" if headers.get("Metadata-Flavor") == "Google":
                return web.Response(text=self.preempted)
            case "GET", "/metadata/instance/compute/name" if headers.get("Metadata") == "true":
                return web.Response(text="vm-1")
            case "GET", "/metadata/scheduledevents" if headers.get("Metadata") == "true":
                known = request.query["api-version"] in self.versions
                return web.json_response(
                    {"DocumentIncarnation": 1, "Events": self.events}, status=200 if known else 404
                )
        return web.Response(status=401)


@pytest.fixture
async def metadata(admin):
    service, app = Metadata(), web.Application()
    app.router.add_route("*", "/{path:.*}", service.handle)
    async with Server(app) as server:
        service.url = f"http://127.0.0.1:{server.port}"
        yield service
    await admin.delete(NODES)


async def add_node(admin, provider_id):
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    await admin.create(
        NODES, {"metadata": {"name": "spot"}, "spec": {"providerID": provider_id}, "status": {"conditions": [ready]}}
    )


@pytest.fixture
def handler(api_server, admin, metadata, clock):
    @contextlib.asynccontextmanager
    async def running(provider_id):
        await add_node(admin, provider_id)
        task = asyncio.create_task(
            handle_termination(load_credentials(api_server.kubeconfig), clock, "spot", metadata.url)
        )
        try:
            yield
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    return running


async def assert_unmarked_after_polls(admin, metadata, clock):
    before = metadata.polls.total()
    await eventually(lambda: metadata.polls.total() >= before + 6, clock, step=5)
    assert not condition(await admin.get(NODES, "spot"), "Terminating")


async def until_marked(admin, clock, *, with_deadline=True):
    async def check():
        node = await admin.get(NODES, "spot")
        deadline = node["metadata"].get("annotations", {}).get(keys.TERMINATION_DEADLINE_ANNOTATION)
        return condition(node, "Terminating") and (deadline or not with_deadline) and (node, deadline)

    node, deadline = await eventually(check, clock)
    assert [(each["type"], each["status"], each["reason"]) for each in node["status"]["conditions"]] == [
        ("Ready", "True", "KubeletReady"),
        ("Terminating", "True", "TerminationRequested"),
    ]
    return deadline


async def test_aws_outlasts_errors_and_values_that_are_no_time(admin, metadata, clock, handler):
    async with handler("aws:///us-east-1a/i-1"):
        for metadata.broken, metadata.termination_time in ((False, None), (True, None), (False, "not a time")):
            await assert_unmarked_after_polls(admin, metadata, clock)
        metadata.termination_time = DEADLINE
        assert await until_marked(admin, clock) == DEADLINE


@pytest.mark.parametrize("versions", [{"2024-07-09"}, {"2020-07-01"}], ids=min)
async def test_azure_heeds_only_its_own_events_and_advice_sets_no_deadline(admin, metadata, clock, handler, versions):
    metadata.versions = versions
    metadata.events = [PREEMPT | {"Resources": ["vm-10"]}, PREEMPT | {"EventType": "Freeze"}]
    async with handler("azure:///subscriptions/s/vm-1"):
        await assert_unmarked_after_polls(admin, metadata, clock)
        metadata.events.append(PREEMPT | {"EventType": "SpotRebalanceRecommendation"})
        assert await until_marked(admin, clock, with_deadline=False) is None
        metadata.events.append(PREEMPT)
        assert await until_marked(admin, clock) == DEADLINE


async def test_gcp_is_asked_once_more_at_sigterm(api_server, admin, metadata, clock):
    await add_node(admin, "gce://project/zone/spot")
    command = (
        sys.executable,
        "-m",
        "nodesmith",
        "termination-handler",
        "--node-name",
        "spot",
        "--metadata-url",
        metadata.url,
    )
    process = await asyncio.create_subprocess_exec(
        *command, env=os.environ | {"KUBECONFIG": str(api_server.kubeconfig)}
    )
    try:
        await eventually(metadata.polls.total)
    finally:
        metadata.preempted, before = "TRUE", clock.now()
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
    assert (datetime.fromisoformat(await until_marked(admin, clock)) - before).total_seconds() >= 29


@pytest.mark.parametrize(
    ("node", "said"), [("spot", "run this only where it begins aws://"), ("absent", "--node-name")]
)
async def test_a_node_that_cannot_be_served_gives_one_line(api_server, admin, metadata, clock, node, said):
    await add_node(admin, "openstack:///1")
    with pytest.raises(UserError, match=said):
        await handle_termination(load_credentials(api_server.kubeconfig), clock, node, metadata.url)
