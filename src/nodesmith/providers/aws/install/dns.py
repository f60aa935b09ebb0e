"""The private zone, and the records that lead to the API's balancers."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.install import firewall, names, route53
from nodesmith.providers.aws.install.balancers import balancer_part
from nodesmith.providers.aws.install.context import BuildContext, Step, part
from nodesmith.providers.aws.install.route53 import Zone

NO_ALIASES = "us-gov-"  # regions whose balancers get a CNAME


class Dns:
    def __init__(self, works: BuildContext) -> None:
        self._works = works
        self._domain = works.config.domain
        self._private: Zone | None = None

    def parts(self) -> list[InfraResource]:
        zone = self._shared_zone() if self._works.config.settings.hosted_zone else self._own_zone()
        made = [zone, self._records("private", ["api", "api-int"], self._private_zone, names.INTERNAL, zone.name)]
        if self._works.config.external:
            # After the private ones: openshift-install finds a public record only by its private twin.
            made.append(self._records("public", ["api"], self._public_zone, names.EXTERNAL, made[-1].name))
        return made

    def _own_zone(self) -> InfraResource:
        works, infra_id = self._works, self._works.cluster.infra_id
        node_group = firewall.group_part(works, names.NODE)

        async def look() -> Presence | Step:
            for zone in await route53.zones_named(works.aws, self._domain):
                if zone.private and zone.was_made_for(infra_id):
                    self._private = zone
                    # The ingress operator finds the zone by this name.
                    tags = works.tags(works.name(names.INTERNAL))
                    return Presence.READY if works.is_ours(await zone.tags()) else partial(zone.tag, tags)
            return Presence.ABSENT

        async def create() -> None:
            await works.aws.call(
                "route53",
                "CreateHostedZone",
                Name=self._domain,
                # A reference is spent even after its zone is deleted, so it names this installation.
                CallerReference=names.zone_reference(infra_id) + works.found[node_group]["GroupId"],
                VPC={"VPCRegion": works.aws.region, "VPCId": works.vpc_id},
                HostedZoneConfig={"PrivateZone": True, "Comment": f"Cluster {infra_id}"},
            )

        return part(f"private zone {self._domain}", look, create, [node_group])

    def _shared_zone(self) -> InfraResource:
        works, zone_id = self._works, self._works.config.settings.hosted_zone
        key = ownership.cluster_key(works.cluster.infra_id)

        async def look() -> Presence | Step:
            if not (found := await route53.zone_by_id(works.aws, zone_id)):
                raise InvalidConfiguration("platform.aws.hostedZone has gone")
            zone = self._private = found[0]
            return Presence.READY if key in await zone.tags() else partial(zone.tag, {key: ownership.SHARED})

        return part(f"tag {key} on the zone {zone_id}", look, needs=[firewall.group_part(works, names.NODE)])

    async def _private_zone(self) -> Zone:
        assert self._private
        return self._private

    async def _public_zone(self) -> Zone:
        if not (zones := await route53.public_zones(self._works.aws, self._works.config.base_domain)):
            raise InvalidConfiguration("the public zone of baseDomain has gone")
        return zones[0]

    def _records(
        self, kind: str, hosts: Sequence[str], zone_of: Callable[[], Awaitable[Zone]], balancer: str, after: str
    ) -> InfraResource:
        works, balancer = self._works, balancer_part(self._works, balancer)
        wanted = [f"{host}.{self._domain}" for host in hosts]

        async def look() -> Presence | Step:
            zone, address = await zone_of(), works.found[balancer]["DNSName"].lower()
            records = [each for each in await zone.records(self._domain) if route53.plain(each["Name"]) in wanted]
            records = [each for each in records if each["Type"] in ("A", "CNAME")]
            if foreign := [each for each in records if not route53.reaches_api_of(each, works.cluster.infra_id)]:
                raise InvalidConfiguration(f"{route53.plain(foreign[0]['Name'])} exists, and is not this cluster's")
            if len([each for each in records if address in route53.targets(each)]) == len(wanted):
                return Presence.READY
            # CREATE fails if another cluster has taken the name meanwhile.
            return partial(point, zone, "UPSERT" if records else "CREATE")

        async def point(zone: Zone, action: str) -> None:
            found = works.found[balancer]
            alias = {"HostedZoneId": found["CanonicalHostedZoneId"], "DNSName": found["DNSName"]}
            value = (
                {"Type": "CNAME", "TTL": 10, "ResourceRecords": [{"Value": found["DNSName"]}]}
                if works.aws.region.startswith(NO_ALIASES)
                else {"Type": "A", "AliasTarget": alias | {"EvaluateTargetHealth": False}}
            )
            await zone.change(action, [{"Name": f"{name}.", **value} for name in wanted])

        return part(f"{kind} records {', '.join(wanted)}", look, needs=[balancer, after])
