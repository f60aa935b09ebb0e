"""The private zone, and the API's records. The two DNS services spell the same fields differently."""

from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource
from nodesmith.providers.azure.install.context import ONLY_IF_NEW, BuildContext
from nodesmith.providers.azure.install.kinds import PRIVATE_ZONES, PUBLIC_ZONES
from nodesmith.providers.azure.install.network import INTERNAL_FRONTEND
from nodesmith.providers.azure.ownership import OWNED
from nodesmith.providers.azure.resources import Target

TTL = 300
LINKS = "virtualNetworkLinks"


def public_zone(site: BuildContext) -> Target:
    return site.client.group(site.settings.base_domain_resource_group_name).one(PUBLIC_ZONES, site.config.base_domain)


def dns_parts(site: BuildContext) -> list[InfraResource]:
    zone, balancer, address = (
        site.group.one(PRIVATE_ZONES, site.config.domain),
        site.internal_balancer,
        site.public_address,
    )
    everywhere, mark = {"location": "global", "tags": site.tags}, {"metadata": {site.names.tag: OWNED}}
    link = {"properties": {"virtualNetwork": {"id": site.network.id}, "registrationEnabled": False}}

    def private() -> Json:
        frontends = site.found[balancer]["properties"]["frontendIPConfigurations"]
        [ours] = [each["properties"] for each in frontends if each["name"] == INTERNAL_FRONTEND]
        return {"properties": mark | {"ttl": TTL, "aRecords": [{"ipv4Address": ours["privateIPAddress"]}]}}

    def public() -> Json:
        host = site.found[address]["properties"]["dnsSettings"]["fqdn"]
        return {"properties": mark | {"TTL": TTL, "CNAMERecord": {"cname": host}}}

    parts = [
        site.part(zone, lambda: everywhere),
        site.part(
            zone.below(LINKS, site.names.of("network-link")), lambda: everywhere | link, [zone, *site.unless_supplied()]
        ),
        *(site.part(zone.below("A", name), private, [zone, balancer]) for name in ("api", "api-int")),
    ]
    if site.config.external:  # after the private zone, through which a destroy finds it
        record = public_zone(site).below("CNAME", f"api.{site.config.name}")
        parts.append(site.part(record, public, [zone, address], headers=ONLY_IF_NEW))
    return parts
