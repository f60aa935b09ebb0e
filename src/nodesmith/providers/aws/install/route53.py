"""Reads and changes hosted zones. Listings start at a name, and stop where other people's entries begin."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.cloud.batch import chunks
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.formats import listed, tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.client import Aws


def plain(name: str) -> str:
    """Return a name as people write it. Route 53 ends names with a dot, and writes * in octal."""
    return name.lower().removesuffix(".").replace("\\052", "*")


def is_within(name: str, domain: str) -> bool:
    return f".{plain(name)}".endswith(f".{domain}")


def targets(record: Json) -> set[str]:
    values = [entry["Value"] for entry in record.get("ResourceRecords", ())]
    if alias := record.get("AliasTarget"):
        values.append(alias["DNSName"])
    return {plain(value).removeprefix("dualstack.") for value in values}


def reaches_api_of(record: Json, infra_id: str) -> bool:
    """Say whether the record leads to one of the cluster's API balancers.

    A balancer's address begins with its name and a hash, and so tells whose it is even once it has gone.
    """
    return any(re.match(rf"{re.escape(infra_id)}-(int|ext)-[0-9a-f]+\.", target) for target in targets(record))


@dataclass(frozen=True)
class Zone:
    """Reads and changes one hosted zone, through the account that holds it."""

    aws: Aws
    account: Account
    described: Json

    @property
    def id(self) -> str:
        return str(self.described["Id"]).rpartition("/")[2]

    @property
    def name(self) -> str:
        return plain(self.described["Name"])

    @property
    def private(self) -> bool:
        return bool(self.described.get("Config", {}).get("PrivateZone"))

    def was_made_for(self, infra_id: str) -> bool:
        return str(self.described.get("CallerReference")).startswith(names.zone_reference(infra_id))

    async def tags(self) -> dict[str, str]:
        reply = await self._call("ListTagsForResource", ResourceType="hostedzone", ResourceId=self.id)
        return tags_of(reply.get("ResourceTagSet", {}))

    async def tag(self, tags: Mapping[str, str]) -> None:
        for entries in reversed(list(chunks(listed(tags), 10))):  # the most that one call takes; the owner's come last
            await self.aws.call(
                "route53",
                "ChangeTagsForResource",
                self.account,
                ResourceType="hostedzone",
                ResourceId=self.id,
                AddTags=entries,
            )

    async def untag(self, key: str) -> None:
        await self._call("ChangeTagsForResource", ResourceType="hostedzone", ResourceId=self.id, RemoveTagKeys=[key])

    async def records(self, domain: str) -> list[Json]:
        """Return the records at and below a name. Route 53 sorts by reversed labels, so they stand together."""
        found: list[Json] = []
        start: Json = {"StartRecordName": domain}
        while True:
            page = await self._call("ListResourceRecordSets", HostedZoneId=self.id, **start)
            records = page.get("ResourceRecordSets", [])
            found += [record for record in records if is_within(record["Name"], domain)]
            if not page.get("IsTruncated") or not is_within(page["NextRecordName"], domain):
                return found
            start = {key.replace("Next", "Start"): page[key] for key in page if key.startswith("NextRecord")}

    async def change(self, action: str, records: Sequence[Json]) -> None:
        for batch in chunks(records, 100):  # a call may hold 1,000 values
            changes = [{"Action": action, "ResourceRecordSet": record} for record in batch]
            await self.aws.call(
                "route53",
                "ChangeResourceRecordSets",
                self.account,
                HostedZoneId=self.id,
                ChangeBatch={"Changes": changes},
            )

    async def delete(self) -> None:
        await self._call("DeleteHostedZone", Id=self.id)

    async def _call(self, action: str, /, **parameters: object) -> Json:
        return await self.aws.if_present("route53", action, self.account, **parameters)


async def zones_named(aws: Aws, name: str, account: Account | None = None) -> list[Zone]:
    found: list[Zone] = []
    start = {"DNSName": name}
    while True:
        page = await aws.call("route53", "ListHostedZonesByName", account, **start)
        found += [
            Zone(aws, account or aws.account, described)
            for described in page["HostedZones"]
            if plain(described["Name"]) == name
        ]
        if not page.get("IsTruncated") or plain(page["NextDNSName"]) != name:
            return found
        start = {"DNSName": page["NextDNSName"], "HostedZoneId": page["NextHostedZoneId"]}


async def zone_by_id(aws: Aws, zone_id: str) -> tuple[Zone, list[str]] | None:
    """Return the user's private zone, and the ids of the VPCs that it serves."""
    if not (reply := await aws.if_present("route53", "GetHostedZone", aws.zone_account, Id=zone_id)):
        return None
    return Zone(aws, aws.zone_account, reply["HostedZone"]), [vpc["VPCId"] for vpc in reply.get("VPCs", ())]


async def public_zones(aws: Aws, name: str) -> list[Zone]:
    return [zone for zone in await zones_named(aws, name) if not zone.private]
