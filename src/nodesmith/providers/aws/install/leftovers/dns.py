"""Finds the cluster's private zone, and its records in zones that are the user's."""

from collections.abc import Iterable
from functools import partial

from nodesmith.api.core import Json
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.install import route53
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.leftovers import Order
from nodesmith.providers.aws.install.route53 import Zone, plain, targets


async def domain_by_vpc(aws: Aws, infra_id: str, vpc_ids: Iterable[str]) -> str:
    """Find the cluster's domain among the zones of its VPCs.

    This is for a cluster that openshift-install made, of which only the infraID is known.
    """
    for vpc_id in sorted(vpc_ids):
        query: Json = {"VPCId": vpc_id, "VPCRegion": aws.region}
        while True:
            page = await aws.call("route53", "ListHostedZonesByVPC", **query)
            for summary in page["HostedZoneSummaries"]:
                zone = Zone(aws, aws.account, {"Id": summary["HostedZoneId"], "Name": summary["Name"]})
                # An infraID begins as its cluster's name does. Other zones may be other accounts', and unreadable.
                is_likely = zone.name.replace(".", "-").startswith(infra_id.rpartition("-")[0])
                if is_likely and ownership.cluster_key(infra_id) in await zone.tags():
                    return zone.name
            if not page.get("NextToken"):
                break
            query["NextToken"] = page["NextToken"]
    return ""


async def leftovers(aws: Aws, infra_id: str, domain: str, balancers: set[str]) -> list[Leftover]:
    """Return the cluster's zones and records.

    Another cluster may have records under the same name. Ours are known by where they lead.
    """
    found: list[Leftover] = []
    addresses, public = set(balancers), []

    def is_ours(record: Json) -> bool:
        return route53.reaches_api_of(record, infra_id) or bool(targets(record) & addresses)

    for zone in await _zones_above(aws, domain):
        if not zone.private:
            public.append(zone)
            continue
        tags, key = await zone.tags(), ownership.cluster_key(infra_id)
        if zone.was_made_for(infra_id) or ownership.has_installer_mark(tags, infra_id):
            records = [record for record in await zone.records(zone.name) if not _is_apex(zone, record)]
            # The ingress operator's balancer may have gone before its records.
            addresses.update(*(targets(record) for record in records if plain(record["Name"]) == f"*.apps.{domain}"))
            title = f"private zone {zone.name} ({zone.id})"
            found.append(
                Leftover(name=title, remove=partial(_delete, zone, records), order=Order.BALANCERS, delete_last=True)
            )
        elif tags.get(key) == ownership.SHARED:
            found += _records(zone, filter(is_ours, await zone.records(domain)))
            untag = partial(zone.untag, key)
            title = f"shared zone {zone.name} ({zone.id})"
            found.append(Leftover(name=title, remove=untag, order=Order.BALANCERS, verb="untag", delete_last=True))
    for zone in public:
        found += _records(zone, filter(is_ours, await zone.records(domain)))
    return found


async def _zones_above(aws: Aws, domain: str) -> list[Zone]:
    labels = domain.split(".") if domain else []
    zones = []
    for name in (".".join(labels[start:]) for start in range(len(labels))):
        zones += await route53.zones_named(aws, name)
        if aws.zone_account is not aws.account:
            zones += [zone for zone in await route53.zones_named(aws, name, aws.zone_account) if zone.private]
    return list({zone.id: zone for zone in zones}.values())


def _is_apex(zone: Zone, record: Json) -> bool:
    return record["Type"] in ("NS", "SOA") and plain(record["Name"]) == zone.name


def _records(zone: Zone, records: Iterable[Json]) -> list[Leftover]:
    if not (to_delete := list(records)):
        return []
    title = f"records {', '.join(sorted({plain(record['Name']) for record in to_delete}))} in the zone {zone.id}"
    return [Leftover(name=title, remove=partial(zone.change, "DELETE", to_delete), order=Order.ATTACHED)]


async def _delete(zone: Zone, records: list[Json]) -> None:
    await zone.change("DELETE", records)
    await zone.delete()
