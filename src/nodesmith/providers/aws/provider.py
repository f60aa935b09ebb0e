"""The Provider protocol, on EC2."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import timedelta

import structlog

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.audit import Quota, Verdict
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import CloudError, NoInstance
from nodesmith.cloud.orphans import ResourceLister
from nodesmith.cloud.provider import Access, Capacity, Environment, Instance, Stage, Waiting
from nodesmith.providers.aws import ownership, tags
from nodesmith.providers.aws.audit import Audit
from nodesmith.providers.aws.balancers import network_balancers
from nodesmith.providers.aws.capacity import capacity
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.console import console_output
from nodesmith.providers.aws.errors import about
from nodesmith.providers.aws.hosts import may_have_host, unrecorded_host
from nodesmith.providers.aws.inspection import inspect
from nodesmith.providers.aws.instance import Ec2Instance, published
from nodesmith.providers.aws.launch import launch, user_data_of
from nodesmith.providers.aws.location import Location
from nodesmith.providers.aws.orphans import HostLister, InstanceLister
from nodesmith.providers.aws.patience import READ_LAG
from nodesmith.providers.aws.plan import LaunchPlan, make_plan
from nodesmith.providers.aws.quotas import quotas
from nodesmith.providers.aws.scope import Scope, Scopes
from nodesmith.providers.aws.spec import AwsSpec, LoadBalancer, Tag
from nodesmith.specs.catalogue import wanted_type
from nodesmith.specs.model import parse_spec, valid_entries_at

log = structlog.get_logger()

LEAVE_LIMIT = timedelta(minutes=10)


class AwsProvider:
    read_lag = READ_LAG

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._sites = Scopes(env)

    async def locate(self, machine: Machine) -> dict[str, str]:
        return (await Location.of(machine, self._env)).stored()

    async def access(self, machine: Machine) -> Access:
        site = await self._site(machine)
        if await self._is_nowhere(site, machine):
            return Access("", "aws")  # it shares no credentials, so that its plan gets to name the mistake
        return Access(await self._sites.account_id(site.location), f"aws:{site.location.secret.name}")

    async def find(self, machine: Machine) -> Instance | None:
        site = await self._site(machine)
        claim = site.claim(machine)
        if await self._is_nowhere(site, machine) or not (instances := await site.fleet.instances(claim)):
            return None
        instance = instances[0]
        # An instance loses its addresses as it ends, and no look-up may stand in a deletion's way.
        domains = None
        if instance.alive and not machine.deleting:
            try:
                domains = await site.domains.of(instance.vpc_id)
            except CloudError:  # `maintain` reports it
                domains = None if machine.status.addresses else []
        found = published(instance, site.location.region, domains)
        return replace(
            found,
            status=found.status | unrecorded_host(machine, instance),
            marked=claim.is_marked(instance),
            other_cluster=min(ownership.owners(instance.tags) - {claim.this_cluster}, default=""),
        )

    async def reread(self, machine: Machine) -> None:
        site = await self._site(machine)
        await site.fleet.reread(site.claim(machine))

    async def plan(self, machine: Machine) -> Json:
        spec, site = parse_spec(AwsSpec, machine.provider_spec()), await self._site(machine)
        if fault := await self._sites.region_fault(site.location, machine):
            raise fault
        plan = await make_plan(spec, site.lookups)
        await user_data_of(self._env, machine, spec)  # if it is missing, wait here, with no launch in doubt
        return plan.stored()

    async def launch(self, machine: Machine) -> Waiting:
        return await launch(self._env, await self._site(machine), machine)

    async def maintain(self, machine: Machine) -> Waiting | None:
        site = await self._site(machine)
        instances = await _own_instances(site, machine)
        if machine.deleting or not instances or not (instance := instances[0]).alive:
            return None
        balancers = valid_entries_at(LoadBalancer, machine.provider_spec(), "loadBalancers")
        joins = [site.balancers.join(balancer, instance) for balancer in balancers if instance.state == "running"]
        await together([self._restore_tags(site, machine, instance), *joins])
        await site.domains.of(instance.vpc_id)
        return None

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        site = await self._site(machine)
        if instance and instance.stage is not Stage.GONE:
            instances = await _own_instances(site, machine)
            await together(self._end(site, machine, each) for each in instances if each.alive)
            return Waiting(WaitReason.TERMINATING, "waiting for EC2 to terminate the instance")
        if may_have_host(machine) and not await self._is_nowhere(site, machine):
            await site.hosts.release(machine, vouched=bool(instance and instance.marked))
        return None

    async def capacity(self, machine: Machine) -> Capacity:
        wanted, site = wanted_type(machine, "instanceType"), await self._site(machine)
        if fault := await self._sites.region_fault(site.location, machine):
            raise fault
        return await capacity(site, machine.provider_spec(), wanted)

    async def inspect(self, machine: Machine) -> list[CloudError]:
        return await inspect(await self._site(machine), parse_spec(AwsSpec, machine.provider_spec()))

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        return await Audit(self._env, await self._site(machine), machine).verdicts(permissions)

    async def quotas(self, machine: Machine) -> list[Quota]:
        return await quotas(await self._site(machine), parse_spec(AwsSpec, machine.provider_spec()))

    async def resource_listers(self, machine: Machine) -> list[ResourceLister]:
        site = await self._site(machine)
        place = site.account, site.location.region, self._env.cluster_id
        return [InstanceLister(*place), HostLister(*place)]

    async def console(self, machine: Machine) -> str:
        site = await self._site(machine)
        if not (instances := await _own_instances(site, machine)):
            raise NoInstance
        return await console_output(site.account, instances[0].id)

    async def close(self) -> None:
        self._sites.close()

    async def _site(self, machine: Machine) -> Scope:
        return self._sites.at(await Location.of(machine, self._env))

    async def _is_nowhere(self, site: Scope, machine: Machine) -> bool:
        """Whether nothing can have been made for the Machine, because its region is a mistake."""
        untouched = not machine.provisioned and LaunchPlan.of(machine) is None
        return untouched and await self._sites.region_fault(site.location, machine) is not None

    async def _restore_tags(self, site: Scope, machine: Machine, instance: Ec2Instance) -> None:
        from_spec = valid_entries_at(Tag, machine.provider_spec(), "tags")
        wanted = ownership.machine_tags(machine.name, site.location.cluster, from_spec, ClusterSettings.read(self._env))
        if site.location.cluster != self._env.cluster_id:  # that cluster's teardown would terminate the instance
            del wanted[ownership.cluster_key(site.location.cluster)]
        if missing := {key: value for key, value in wanted.items() if instance.tags.get(key) != value}:
            await site.account.call("ec2", "CreateTags", Resources=[instance.id], Tags=tags.listed(missing))
            site.fleet.expect_change(site.claim(machine), instance, lambda now: missing.items() <= now.tags.items())

    async def _end(self, site: Scope, machine: Machine, instance: Ec2Instance) -> None:
        plan = LaunchPlan.of(machine)
        in_spec = network_balancers(valid_entries_at(LoadBalancer, machine.provider_spec(), "loadBalancers"))
        for name in dict.fromkeys(in_spec + (plan.network_balancers if plan else [])):
            try:
                await site.balancers.leave(name, instance)
            except CloudError as error:
                # A dead target costs less than an instance that is billed for ever.
                if self._env.clock.now() - (machine.metadata.deletion_timestamp or self._env.clock.now()) < LEAVE_LIMIT:
                    raise about(f"load balancer {name}", error) from None
                log.warning(
                    "terminating without leaving a load balancer", machine=machine.name, balancer=name, error=str(error)
                )
        await site.terminator.terminate(instance.id)
        site.fleet.expect_change(site.claim(machine), instance, lambda now: now.gone)


async def _own_instances(site: Scope, machine: Machine) -> list[Ec2Instance]:
    """Each of several needs evidence of its own."""
    claim = site.claim(machine)
    return [instance for instance in await site.fleet.instances(claim) if claim.is_proven(instance)]
