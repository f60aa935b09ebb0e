"""Running providers with no cluster around them."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import structlog

from nodesmith.api.core import Json
from nodesmith.api.ipam import Assignment, Pool
from nodesmith.api.machine import Machine
from nodesmith.clock import Clock
from nodesmith.cloud.errors import Forbidden
from nodesmith.cloud.provider import Provider
from nodesmith.plugin import Plugin

log = structlog.get_logger()


class StandaloneEnvironment:
    """Implements `cloud.provider.Environment` from what its owner puts in it."""

    def __init__(self, clock: Clock, cluster_id: str) -> None:
        self.clock = clock
        self.cluster_id = cluster_id
        self.platform_statuses: dict[str, Json] = {}
        self.secrets: dict[tuple[str, str], Mapping[str, bytes]] = {}  # by namespace and name
        self.private_secrets: dict[tuple[str, str], Mapping[str, bytes]] = {}  # the same, but never passed on
        self.config_maps: dict[tuple[str, str], Mapping[str, str]] = {}
        self.gone_without: dict[str, Forbidden] = {}  # by its consequence
        self._tasks: list[asyncio.Task[None]] = []
        self._providers: dict[str, Provider] = {}

    def platform_status(self, platform: str) -> Json:
        return self.platform_statuses.get(platform) or {}

    async def secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        return self.private_secrets.get((namespace, name)) or self.secrets.get((namespace, name))

    async def config_map(self, namespace: str, name: str) -> Mapping[str, str] | None:
        return self.config_maps.get((namespace, name))

    async def render_user_data(self, machine: Machine, template: bytes) -> bytes:
        return template

    async def claim_addresses(self, machine: Machine, pools: Mapping[str, Pool]) -> Mapping[str, Assignment]:
        return {}

    async def release_addresses(self, machine: Machine) -> None:
        pass

    def vouches_for(self, machine: Machine, provider_id: str) -> bool:
        return False

    def go_without(self, machine: Machine, refusal: Forbidden, consequence: str) -> None:
        if consequence not in self.gone_without:
            self.gone_without[consequence] = refusal
            log.warning(consequence, cause=str(refusal))

    def wake(self, machine_name: str) -> None:
        pass

    def on_machine_gone(self, forget: Callable[[str], None]) -> None:
        pass

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    def provider(self, plugin: Plugin) -> Provider:
        if plugin.name not in self._providers:
            self._providers[plugin.name] = plugin.load()(self)
        return self._providers[plugin.name]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(provider.close() for provider in self._providers.values()), return_exceptions=True)
