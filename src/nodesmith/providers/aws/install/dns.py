"""Creates the private zone, and the records that lead to the API's balancers."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.install import firewall, names, route53
from nodesmith.providers.aws.install.balancers import balancer_title
from nodesmith.providers.aws.install.context import BuildContext, Step, infra_resource
from nodesmith.providers.aws.install.route53 import Zone

NO_ALIASES = "us-gov-"  # regions whose balancers get a CNAME


class Dns:
    """Builds the DNS resources of a cluster.

    It remembers the private zone once that is found, for the records in it.
    """

    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._domain = context.config.domain
        self._private: Zone | None = None

    def resources(self) -> list[InfraResource]:
        zone = self._shared_zone() if self._context.config.settings.hosted_zone else self._own_zone()
        made = [zone, self._records("private", ["api", "api-int"], self._private_zone, names.INTERNAL, zone.name)]
        if self._context.config.external:
            # These come last: openshift-install finds a public record only by the private one of the same name.
            made.append(self._records("public", ["api"], self._public_zone, names.EXTERNAL, made[-1].name))
        return made

    def _own_zone(self) -> InfraResource:
        context, infra_id = self._context, self._context.cluster.infra_id
        node_group = firewall.group_title(context, names.NODE)

        async def look() -> Presence | Step:
            for zone in await route53.zones_named(context.aws, self._domain):
                if zone.private and zone.was_made_for(infra_id):
                    self._private = zone
                    # The ingress operator finds the zone by this name.
                    tags = context.tags(context.name(names.INTERNAL))
                    return Presence.READY if context.is_ours(await zone.tags()) else partial(zone.tag, tags)
            return Presence.ABSENT

        async def create() -> None:
            await context.aws.call(
                "route53",
                "CreateHostedZone",
                Name=self._domain,
                # A reference is spent even after its zone is deleted, so it names this installation.
                CallerReference=names.zone_reference(infra_id) + context.found[node_group]["GroupId"],
                VPC={"VPCRegion": context.aws.region, "VPCId": context.vpc_id},
                HostedZoneConfig={"PrivateZone": True, "Comment": f"Cluster {infra_id}"},
            )

        return infra_resource(f"private zone {self._domain}", look, create, [node_group])

    def _shared_zone(self) -> InfraResource:
        context, zone_id = self._context, self._context.config.settings.hosted_zone
        key = ownership.cluster_key(context.cluster.infra_id)

        async def look() -> Presence | Step:
            if not (found := await route53.zone_by_id(context.aws, zone_id)):
                raise InvalidConfiguration("platform.aws.hostedZone has gone")
            zone = self._private = found[0]
            return Presence.READY if key in await zone.tags() else partial(zone.tag, {key: ownership.SHARED})

        return infra_resource(
            f"tag {key} on the zone {zone_id}", look, needs=[firewall.group_title(context, names.NODE)]
        )

    async def _private_zone(self) -> Zone:
        assert self._private
        return self._private

    async def _public_zone(self) -> Zone:
        if not (zones := await route53.public_zones(self._context.aws, self._context.config.base_domain)):
            raise InvalidConfiguration("the public zone of baseDomain has gone")
        return zones[0]

    def _records(
        self, kind: str, hosts: Sequence[str], zone_of: Callable[[], Awaitable[Zone]], balancer: str, after: str
    ) -> InfraResource:
        context, balancer = self._context, balancer_title(self._context, balancer)
        wanted = [f"{host}.{self._domain}" for host in hosts]

        async def look() -> Presence | Step:
            zone, address = await zone_of(), context.found[balancer]["DNSName"].lower()
            records = [record for record in await zone.records(self._domain) if route53.plain(record["Name"]) in wanted]
            records = [record for record in records if record["Type"] in ("A", "CNAME")]
            if foreign := [
                record for record in records if not route53.reaches_api_of(record, context.cluster.infra_id)
            ]:
                raise InvalidConfiguration(f"{route53.plain(foreign[0]['Name'])} exists, and is not this cluster's")
            if len([record for record in records if address in route53.targets(record)]) == len(wanted):
                return Presence.READY
            # CREATE fails if another cluster has taken the name meanwhile.
            return partial(point, zone, "UPSERT" if records else "CREATE")

        async def point(zone: Zone, action: str) -> None:
            found = context.found[balancer]
            alias = {"HostedZoneId": found["CanonicalHostedZoneId"], "DNSName": found["DNSName"]}
            value = (
                {"Type": "CNAME", "TTL": 10, "ResourceRecords": [{"Value": found["DNSName"]}]}
                if context.aws.region.startswith(NO_ALIASES)
                else {"Type": "A", "AliasTarget": alias | {"EvaluateTargetHealth": False}}
            )
            await zone.change(action, [{"Name": f"{name}.", **value} for name in wanted])

        return infra_resource(f"{kind} records {', '.join(wanted)}", look, needs=[balancer, after])
