"""Runs on a spot instance, and marks its Node when the cloud gives notice."""

import asyncio
import contextlib
import pkgutil

import aiohttp
import msgspec
import structlog

from nodesmith.api import keys
from nodesmith.api.core import NODES, Json
from nodesmith.api.reasons import NodeReason
from nodesmith.clock import Clock
from nodesmith.cloud.notice import Notice, NoticeReader, ReaderFactory
from nodesmith.errors import UserError
from nodesmith.kube.client import Client, connect
from nodesmith.kube.credentials import Credentials
from nodesmith.kube.errors import ApiError
from nodesmith.kube.meta import timestamp
from nodesmith.kube.unanswered import cause_of
from nodesmith.plugin import installed_plugins

log = structlog.get_logger()

POLL_EVERY = 5
RETRY_EVERY = 1
METADATA_TIMEOUT = aiohttp.ClientTimeout(total=4)
LAST_CHANCE = 20  # within a pod's usual 30 s of grace


async def handle_termination(credentials: Credentials, clock: Clock, node_name: str, metadata_url: str) -> None:
    """Poll for a spot notice until cancelled, and mark the Node when one comes.

    After the cancellation it looks once more: on GCP the shutdown itself may be the first sign.
    """
    async with connect(credentials, clock) as client:
        factory = await _reader_for(client, node_name)
        try:
            http = aiohttp.ClientSession(metadata_url, timeout=METADATA_TIMEOUT, raise_for_status=True)
        except ValueError:
            raise UserError(f"--metadata-url: {metadata_url!r} is not a URL such as http://HOST:PORT") from None
        async with http:
            handler = _Handler(client, clock, node_name, factory(http))
            log.info("watching for a spot notice", node=node_name)
            try:
                while True:
                    await clock.sleep(POLL_EVERY if await handler.look() else RETRY_EVERY)
            except asyncio.CancelledError:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(LAST_CHANCE):
                        while not await handler.look():
                            await clock.sleep(RETRY_EVERY)
                raise


async def _reader_for(client: Client, node_name: str) -> ReaderFactory:
    try:
        provider_id = (await client.get(NODES, "", node_name)).spec.provider_id
    except ApiError as error:
        raise UserError(f"cannot read Node {node_name} ({error}): check --node-name and the credentials") from error
    readers = {
        plugin.provider_id_scheme: plugin.notice_reader for plugin in installed_plugins() if plugin.notice_reader
    }
    if (reader := readers.get(provider_id.partition("://")[0])) is None:
        schemes = ", ".join(f"{scheme}://" for scheme in readers)
        raise UserError(f"Node {node_name} has providerID {provider_id!r}: run this only where it begins {schemes}")
    factory: ReaderFactory = pkgutil.resolve_name(reader)
    return factory


class _Handler:
    def __init__(self, client: Client, clock: Clock, node_name: str, reader: NoticeReader) -> None:
        self._client = client
        self._clock = clock
        self._node_name = node_name
        self._reader = reader
        self._notice: Notice | None = None
        self._published: Notice | None = None
        self._complaint = ""

    async def look(self) -> bool:
        """Read the notice and mark the Node. Return whether the Node is up to date. The first deadline stands."""
        if self._notice is None or self._notice.deadline is None:
            try:
                self._notice = await self._reader.read(self._clock.now()) or self._notice
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                self._complain(f"cannot read the instance's metadata: {cause_of(error)}")
        if self._notice is not None and self._notice != self._published:
            try:
                await self._mark(self._notice)
                self._published = self._notice
            except ApiError as error:
                self._complain(f"cannot mark the Node: {error}")
        return self._notice == self._published

    async def _mark(self, notice: Notice) -> None:
        node = msgspec.json.decode(await self._client.request("GET", NODES.path(name=self._node_name)))
        now = timestamp(self._clock.now())
        present: list[Json] = node["status"].get("conditions") or []
        condition = {
            "type": keys.TERMINATING_CONDITION,
            "status": "True",
            "reason": NodeReason.TERMINATION_REQUESTED,
            "message": "The cloud provider has marked this instance for termination",
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        }
        metadata: Json = {"resourceVersion": node["metadata"]["resourceVersion"]}
        if notice.deadline is not None:
            metadata["annotations"] = {keys.TERMINATION_DEADLINE_ANNOTATION: timestamp(notice.deadline)}
        others = [other for other in present if other["type"] != condition["type"]]
        patch = {"metadata": metadata, "status": {"conditions": [*others, condition]}}
        await self._client.request("PATCH", NODES.path(name=self._node_name, subresource="status"), patch)
        log.info("marked the Node as terminating", deadline=notice.deadline and timestamp(notice.deadline))

    def _complain(self, message: str) -> None:
        if message != self._complaint:
            self._complaint = message
            log.warning(message)
