"""Finds what is left of a cluster on AWS."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from nodesmith.cloud.batch import together
from nodesmith.install.cluster import bootstrap_name
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.sweeper import Leftover, Sweeper, Target
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import exactly, tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.config import REGION_FLAG, Endpoint
from nodesmith.providers.aws.install.leftovers import Order, dns, ec2, iam, or_unseen, tagged
from nodesmith.providers.aws.install.leftovers.ec2 import Instances
from nodesmith.providers.aws.location import REGION_OF_ZONE
from nodesmith.specs.model import lookup, text_at, valid_entries_at
from nodesmith.standalone import StandaloneEnvironment


class AwsSweeper(Sweeper):
    """Lists the leftovers of a cluster, or of its bootstrap machine, for destroy to remove."""

    def __init__(self, target: Target, env: StandaloneEnvironment) -> None:
        super().__init__(target, env)
        if not REGION_OF_ZONE.fullmatch(region := target.need(REGION_FLAG)):
            raise ConfigurationError(f"{region!r} is not the name of a region, such as us-east-1")
        details, config = target.details, target.config
        endpoints = [endpoint.model_dump() for endpoint in valid_entries_at(Endpoint, details, "serviceEndpoints")]
        endpoints = endpoints or (config.settings.endpoints if config else [])
        role = text_at(details, "hostedZoneRole") or (config.settings.hosted_zone_role if config else "")
        self._aws = Aws(env, region, endpoints, role)
        self._instances = Instances(self._aws)
        self._domain = text_at(details, "clusterDomain") or (config.domain if config else "")

    async def cluster_leftovers(self) -> Sequence[Leftover]:
        aws, infra_id = self._aws, self.target.infra_id
        await aws.sign_in()
        in_ec2 = await ec2.TaggedResources.find(aws, infra_id, self._cluster_id(), self._instances)
        balancing = await tagged.Balancing.find(aws, infra_id)
        others = [
            or_unseen("DNS records", Order.ATTACHED, self._records(in_ec2, balancing)),
            tagged.storage(aws, infra_id, balancing.other_arns, in_ec2.ids),
            iam.leftovers(aws, infra_id, self._cluster_id(), self.target.config),
        ]
        network = tuple(leftover.name for leftover in in_ec2.network())
        standing = [_keeping_network(leftover, network) for leftover in (*in_ec2.leftovers(), *balancing.leftovers)]
        return [*standing, *chain.from_iterable(await together(others))]

    async def bootstrap_leftovers(self) -> Sequence[Leftover]:
        infra_id = self.target.infra_id
        await self._aws.sign_in()
        listings = [self._bootstrap_machine(), self._ssh_rule(), tagged.bootstrap_bucket(self._aws, infra_id)]
        return list(chain.from_iterable(await together(listings)))

    async def close(self) -> None:
        self._aws.close()

    async def _records(self, in_ec2: ec2.TaggedResources, balancing: tagged.Balancing) -> list[Leftover]:
        aws, infra_id = self._aws, self.target.infra_id
        domain = self._domain or in_ec2.domain or await dns.domain_by_vpc(aws, infra_id, in_ec2.vpc_ids)
        return await dns.leftovers(aws, infra_id, domain, balancing.addresses)

    def _cluster_id(self) -> str:
        listed = lookup(self.target.details, "identifier")
        ids = (text_at(identifier, names.CLUSTER_ID_KEY) for identifier in (listed if isinstance(listed, list) else ()))
        return next(filter(None, ids), "")

    async def _bootstrap_machine(self) -> list[Leftover]:
        infra_id = self.target.infra_id
        owned = ownership.owned_filter(infra_id)
        found = await self._aws.describe("Instances", owned, exactly("tag:Name", bootstrap_name(infra_id)))
        return list((await self._instances.leftovers(found)).values())

    async def _ssh_rule(self) -> list[Leftover]:
        infra_id, found = self.target.infra_id, []
        name = f"{infra_id}-{names.CONTROL_PLANE}"
        for group in await self._aws.describe("SecurityGroups", exactly("tag:Name", name)):
            rules = [
                {key: rule[key] for key in ("IpProtocol", "FromPort", "ToPort")} | {"IpRanges": [source]}
                for rule in group["IpPermissions"]
                for source in rule.get("IpRanges", ())
                if rule.get("FromPort") == 22 and source.get("Description") == names.SSH_RULE
            ]
            if rules and ownership.has_installer_mark(tags_of(group), infra_id):
                revoke = partial(ec2.revoke, self._aws, group["GroupId"], "Ingress", rules)
                found.append(
                    Leftover(name=f"SSH rule of {name} ({group['GroupId']})", remove=revoke, order=Order.RULES)
                )
        return found


def _keeping_network(leftover: Leftover, network: Sequence[str]) -> Leftover:
    """Make an instance, a balancer or a subnet that stays keep the whole network, or it would be cut off."""
    is_marked = bool(leftover.keep or leftover.locked)
    return replace(leftover, needs=(*leftover.needs, *network)) if is_marked and not leftover.ids else leftover
