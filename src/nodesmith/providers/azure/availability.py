"""Automatic availability sets. The first Machine of a MachineSet makes one, and the last removes it."""

from collections.abc import Mapping

from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.replies import AvailabilitySet
from nodesmith.providers.azure.resources import AVAILABILITY_SETS, Group

LIFETIME = 300.0
UPDATE_DOMAINS = 5


class AvailabilitySets:
    """Creates, reads and deletes one resource group's availability sets, and caches which exist."""

    def __init__(self, clock: Clock, account: Account, group: Group) -> None:
        self._account = account
        self._group = group
        self._present = Cache[str, None](clock, LIFETIME)

    async def ensure(self, name: str, region: str, fault_domains: int, set_tags: Mapping[str, str]) -> None:
        target = self._group.one(AVAILABILITY_SETS, name)
        domains = {
            "platformFaultDomainCount": fault_domains,
            "platformUpdateDomainCount": UPDATE_DOMAINS if fault_domains > 1 else 1,
        }
        body = {"location": region, "tags": set_tags, "sku": {"name": "Aligned"}, "properties": domains}

        async def make() -> None:
            if await self.read(name) is None:
                await self._account.put(target, body, AvailabilitySet)

        await self._present.get(name, make)

    def forget(self, name: str) -> None:
        self._present.forget(name)

    async def read(self, name: str) -> AvailabilitySet | None:
        return await self._account.get(self._group.one(AVAILABILITY_SETS, name), AvailabilitySet)

    async def listing(self) -> list[AvailabilitySet]:
        return await self._account.collect(self._group.all(AVAILABILITY_SETS), AvailabilitySet)

    async def delete(self, name: str) -> None:
        await self._account.delete(self._group.one(AVAILABILITY_SETS, name))
        self.forget(name)
