"""The DNS domains that a VPC gives its instances. A kubelet may name its Node, and ask for certificates, in them."""

import structlog

from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError
from nodesmith.providers.aws.account import Account

log = structlog.get_logger()

LIFETIME = 1800.0
NO_OPTIONS = "default"  # the id that a VPC without an option set reports


class Domains:
    def __init__(self, clock: Clock, account: Account) -> None:
        self._account = account
        self._current: Cache[str, list[str]] = Cache(clock, LIFETIME)
        self._last_read: dict[str, list[str]] = {}

    async def of(self, vpc_id: str) -> list[str]:
        """Return the domains of a VPC's DHCP options. An option set that names no domain gives one empty domain."""
        return await self._current.get(vpc_id, lambda: self._refresh(vpc_id)) if vpc_id else []

    async def _refresh(self, vpc_id: str) -> list[str]:
        try:
            self._last_read[vpc_id] = await self._read(vpc_id)
        except CloudError as error:
            if vpc_id not in self._last_read:
                raise
            # Options hardly ever change, so this is no reason to put an error on every Machine of the VPC.
            log.warning("keeping the last known DHCP domains", vpc=vpc_id, error=str(error))
        return self._last_read[vpc_id]

    async def _read(self, vpc_id: str) -> list[str]:
        vpcs = await self._account.collect("DescribeVpcs", "Vpcs", VpcIds=[vpc_id])
        ids = [vpc["DhcpOptionsId"] for vpc in vpcs if vpc.get("DhcpOptionsId", NO_OPTIONS) != NO_OPTIONS]
        if not ids:
            return []
        option_sets = await self._account.collect("DescribeDhcpOptions", "DhcpOptions", DhcpOptionsIds=ids)
        return [
            domain
            for option_set in option_sets
            for option in option_set.get("DhcpConfigurations", ())
            if option["Key"] == "domain-name"
            for value in option["Values"]
            for domain in value["Value"].split()
        ] or [""]
