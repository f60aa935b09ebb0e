"""Finding a cluster's records in the user's public zones."""

from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Forbidden
from nodesmith.providers.azure.install.client import Client
from nodesmith.providers.azure.install.kinds import PUBLIC_ZONES
from nodesmith.providers.azure.install.names import Names, owners_of, properties_of
from nodesmith.providers.azure.resources import Target, same
from nodesmith.specs.model import text_at

TYPES = ("A", "AAAA", "CNAME")
USUAL = {"api", "*.apps"}


async def public_records(
    client: Client, names: Names, private_zone: Target, zones: Sequence[Target], addresses: Sequence[Json]
) -> list[Target]:
    """Of the private zone's namesakes, those that have our mark or lead to one of our addresses.

    A name alone proves nothing: an internal cluster can share it with another that is public.
    """
    domain = private_zone.name
    inside = await client.listed(private_zone.below("ALL"))
    hosts = sorted((USUAL | {each["name"] for each in inside}) - {"@", "api-int"})
    ours = {
        text_at(each, "properties", *path) for each in addresses for path in (["ipAddress"], ["dnsSettings", "fqdn"])
    }
    found = []
    for zone in zones:
        below = domain[: -len(zone.name)]
        for target in (zone.below(kind, f"{host}.{below}".rstrip(".")) for host in hosts for kind in TYPES):
            if not (record := await client.get(target)):
                continue
            leads_here = (values := _values(record)) and values <= ours
            if names.owns(record) or (leads_here and not owners_of(record)):
                found.append(target)
    return found


async def zones_above(client: Client, domain: str, group: str, base_domain: str) -> list[Target]:
    """Return the public zones that may have the domain's records. `group` and `base_domain` are empty if unknown."""
    labels = domain.split(".")
    parents = [".".join(labels[start:]) for start in range(len(labels) - 1)]
    if not group:
        return [zone for parent in parents for zone in await client.named(PUBLIC_ZONES, parent)]
    zones = [client.group(group).one(PUBLIC_ZONES, parent) for parent in parents]
    found, refusals = [], []
    for zone in zones:
        try:
            found += [zone] if await client.get(zone) else []
        except Forbidden as refusal:  # a role on the zone alone is refused every other name, existing or not
            if same(zone.name, base_domain):
                raise
            refusals.append(refusal)
    if refusals and not found:
        raise refusals[0]
    return found


def _values(record: Json) -> set[str]:
    properties = properties_of(record)
    alias = text_at(properties, "CNAMERecord", "cname")
    return {alias.rstrip(".").lower()} if alias else {each["ipv4Address"] for each in properties.get("ARecords") or ()}
