"""Creating the private zone and the API's records, and finding a cluster's records in the user's public zones.

Azure's public and private DNS services spell the same fields differently.
"""

from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Forbidden
from nodesmith.install.builder import InfraResource
from nodesmith.providers.azure.install.client import Client
from nodesmith.providers.azure.install.context import ONLY_IF_NEW, BuildContext
from nodesmith.providers.azure.install.kinds import PRIVATE_ZONES, PUBLIC_ZONES
from nodesmith.providers.azure.install.names import Names, owners_of, properties_of
from nodesmith.providers.azure.install.network import INTERNAL_FRONTEND
from nodesmith.providers.azure.ownership import OWNED
from nodesmith.providers.azure.resources import Target, same
from nodesmith.specs.model import text_at

TTL = 300
LINKS = "virtualNetworkLinks"

RECORD_TYPES = ("A", "AAAA", "CNAME")
USUAL_HOSTS = {"api", "*.apps"}


def public_zone(context: BuildContext) -> Target:
    return context.client.group(context.settings.base_domain_resource_group_name).one(
        PUBLIC_ZONES, context.config.base_domain
    )


def dns_resources(context: BuildContext) -> list[InfraResource]:
    zone = context.group.one(PRIVATE_ZONES, context.config.domain)
    balancer, address = context.internal_balancer, context.public_address
    everywhere, mark = {"location": "global", "tags": context.tags}, {"metadata": {context.names.tag: OWNED}}
    link = {"properties": {"virtualNetwork": {"id": context.network.id}, "registrationEnabled": False}}

    def private() -> Json:
        frontends = context.found[balancer]["properties"]["frontendIPConfigurations"]
        [ours] = [frontend["properties"] for frontend in frontends if frontend["name"] == INTERNAL_FRONTEND]
        return {"properties": mark | {"ttl": TTL, "aRecords": [{"ipv4Address": ours["privateIPAddress"]}]}}

    def public() -> Json:
        host = context.found[address]["properties"]["dnsSettings"]["fqdn"]
        return {"properties": mark | {"TTL": TTL, "CNAMERecord": {"cname": host}}}

    resources = [
        context.resource(zone, lambda: everywhere),
        context.resource(
            zone.below(LINKS, context.names.of("network-link")),
            lambda: everywhere | link,
            [zone, *context.network_to_make()],
        ),
        *(context.resource(zone.below("A", name), private, [zone, balancer]) for name in ("api", "api-int")),
    ]
    if context.config.external:  # after the private zone, through which a destroy finds it
        record = public_zone(context).below("CNAME", f"api.{context.config.name}")
        resources.append(context.resource(record, public, [zone, address], headers=ONLY_IF_NEW))
    return resources


async def public_records(
    client: Client, names: Names, private_zone: Target, zones: Sequence[Target], addresses: Sequence[Json]
) -> list[Target]:
    """Return the public records named like the private zone's that have our mark or lead to one of our addresses.

    A name alone proves nothing: an internal cluster can share it with another that is public.
    """
    domain = private_zone.name
    inside = await client.listed(private_zone.below("ALL"))
    hosts = sorted((USUAL_HOSTS | {record["name"] for record in inside}) - {"@", "api-int"})
    ours = {
        text_at(address, "properties", *path)
        for address in addresses
        for path in (["ipAddress"], ["dnsSettings", "fqdn"])
    }
    found = []
    for zone in zones:
        below = domain[: -len(zone.name)]
        for target in (zone.below(kind, f"{host}.{below}".rstrip(".")) for host in hosts for kind in RECORD_TYPES):
            if not (record := await client.get(target)):
                continue
            values = _values(record)
            leads_here = bool(values) and values <= ours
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
            if await client.get(zone):
                found.append(zone)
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
    if alias:
        return {alias.rstrip(".").lower()}
    return {entry["ipv4Address"] for entry in properties.get("ARecords") or ()}
