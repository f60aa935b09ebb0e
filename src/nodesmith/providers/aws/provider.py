"""Implements the Provider protocol on EC2."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import structlog

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.audit import Quota, Verdict
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import CloudError, MissingInput, NoInstance
from nodesmith.cloud.images import each_image
from nodesmith.cloud.orphans import ResourceLister
from nodesmith.cloud.provider import TERMINATING, Access, Capacity, Environment, Instance, Stage, Waiting
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.audit import Audit, quotas
from nodesmith.providers.aws.balancers import network_balancers
from nodesmith.providers.aws.capacity import capacity
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.errors import about
from nodesmith.providers.aws.formats import listed
from nodesmith.providers.aws.hosts import may_have_host, unrecorded_host
from nodesmith.providers.aws.inspection import inspect
from nodesmith.providers.aws.instance import Ec2Instance, published
from nodesmith.providers.aws.launch import launch, user_data_of
from nodesmith.providers.aws.location import Location
from nodesmith.providers.aws.lookups import AVAILABLE
from nodesmith.providers.aws.orphans import HostLister, InstanceLister
from nodesmith.providers.aws.plan import LaunchPlan, make_plan
from nodesmith.providers.aws.retag import retag
from nodesmith.providers.aws.scope import Scope, Scopes
from nodesmith.providers.aws.spec import AwsSpec, ImageChoice, LoadBalancer, Tag
from nodesmith.providers.aws.waits import READ_LAG
from nodesmith.specs.catalogue import wanted_type
from nodesmith.specs.model import parse_spec, valid_entries_at

log = structlog.get_logger()

LEAVE_LIMIT = timedelta(minutes=10)
HEALTH_LAG = timedelta(minutes=2)  # for which a load balancer may still call a dead target healthy
HEALTH_RECHECK = 10.0


class AwsProvider:
    """Finds, launches, maintains and terminates the EC2 instances of Machines.

    Each method works through the `Scope` of the Machine's Secret, region and cluster.
    """

    read_lag = READ_LAG

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._scopes = Scopes(env)

    async def locate(self, machine: Machine) -> dict[str, str]:
        return (await Location.of(machine, self._env)).stored()

    async def access(self, machine: Machine) -> Access:
        scope = await self._scope(machine)
        if await self._is_nowhere(scope, machine):
            return Access("", "aws")  # it shares no credentials, so that its plan gets to name the mistake
        return Access(await self._scopes.account_id(scope.location), f"aws:{scope.location.secret.name}")

    async def find(self, machine: Machine) -> Instance | None:
        scope = await self._scope(machine)
        claim = scope.claim(machine)
        if await self._is_nowhere(scope, machine) or not (instances := await scope.fleet.instances(claim)):
            return None
        instance = instances[0]
        # An instance loses its addresses as it ends, and no look-up may stand in a deletion's way.
        domains = None
        if instance.alive and not machine.deleting:
            try:
                domains = await scope.domains.of(instance.vpc_id)
            except CloudError:  # `maintain` reports it
                domains = None if machine.status.addresses else []
        found = published(instance, scope.location.region, domains)
        return replace(
            found,
            status=found.status | unrecorded_host(machine, instance),
            marked=claim.is_marked(instance),
            other_cluster=min(ownership.owners(instance.tags) - {claim.this_cluster}, default=""),
        )

    async def reread(self, machine: Machine) -> None:
        scope = await self._scope(machine)
        await scope.fleet.reread(scope.claim(machine))

    async def plan(self, machine: Machine) -> Json:
        spec, scope = parse_spec(AwsSpec, machine.provider_spec()), await self._scope(machine)
        if fault := await self._scopes.region_fault(scope.location, machine):
            raise fault
        plan = await make_plan(spec, scope.lookups)
        if (stored := LaunchPlan.of(machine)) and stored.resolves_like(plan):
            plan = stored  # its launch keeps its parameters and its token
        await user_data_of(self._env, machine, spec)  # if it is missing, wait here, with no launch in doubt
        return plan.stored()

    async def launch(self, machine: Machine) -> Waiting:
        return await launch(self._env, await self._scope(machine), machine)

    async def maintain(self, machine: Machine) -> Waiting | None:
        scope = await self._scope(machine)
        instances = await _own_instances(scope, machine)
        if machine.deleting or not instances or not instances[0].alive:
            return None
        instance = instances[0]
        balancers = valid_entries_at(LoadBalancer, machine.provider_spec(), "loadBalancers")
        joins = [scope.balancers.join(balancer, instance) for balancer in balancers if instance.state == "running"]
        await together([self._restore_tags(scope, machine, instance), *joins])
        await scope.domains.of(instance.vpc_id)
        return None

    async def retag(self, machine: Machine, keys: Collection[str]) -> Waiting | None:
        scope = await self._scope(machine)
        if not (instances := await _own_instances(scope, machine)):
            raise NoInstance
        if instances[0].alive:
            await retag(self._env, scope, machine, instances[0], self._wanted_tags(scope, machine), keys)
        return None

    async def newest_image(self, machine: Machine) -> str:
        ami, scope = parse_spec(ImageChoice, machine.provider_spec()).ami, await self._scope(machine)
        scope.lookups.forget_image(ami)
        image = await scope.lookups.image(ami)
        if image.state != AVAILABLE:
            raise MissingInput(f"no matching image is available: {image.id} is {image.state}")
        return image.id

    async def images_of(self, machines: Sequence[Machine]) -> Mapping[str, str]:
        async def image_of(machine: Machine) -> str:
            instances = await _own_instances(await self._scope(machine), machine)
            return instances[0].image_id if instances else ""

        return await each_image(machines, image_of)

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        scope = await self._scope(machine)
        if instance and instance.stage is not Stage.GONE:
            instances = await _own_instances(scope, machine)
            await together(self._end(scope, machine, own) for own in instances if own.alive)
            return TERMINATING
        if may_have_host(machine) and not await self._is_nowhere(scope, machine):
            await scope.hosts.release(machine, vouched=bool(instance and instance.marked))
        return await self._drop_dead_targets(scope, machine)

    async def capacity(self, machine: Machine) -> Capacity:
        wanted, scope = wanted_type(machine, "instanceType"), await self._scope(machine)
        if fault := await self._scopes.region_fault(scope.location, machine):
            raise fault
        return await capacity(scope, machine.provider_spec(), wanted)

    async def inspect(self, machine: Machine) -> list[CloudError]:
        return await inspect(await self._scope(machine), parse_spec(AwsSpec, machine.provider_spec()))

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        return await Audit(self._env, await self._scope(machine), machine).verdicts(permissions)

    async def quotas(self, machine: Machine) -> list[Quota]:
        return await quotas(await self._scope(machine), parse_spec(AwsSpec, machine.provider_spec()))

    async def resource_listers(self, machine: Machine) -> list[ResourceLister]:
        scope = await self._scope(machine)
        place = scope.account, scope.location.region, self._env.cluster_id
        return [InstanceLister(*place), HostLister(*place)]

    async def console(self, machine: Machine) -> str:
        scope = await self._scope(machine)
        if not (instances := await _own_instances(scope, machine)):
            raise NoInstance
        return await _console_output(scope.account, instances[0].id)

    async def close(self) -> None:
        await self._scopes.close()

    async def _scope(self, machine: Machine) -> Scope:
        return self._scopes.at(await Location.of(machine, self._env))

    async def _is_nowhere(self, scope: Scope, machine: Machine) -> bool:
        """Say whether nothing can have been made for the Machine, because its region is a mistake."""
        untouched = not machine.provisioned and LaunchPlan.of(machine) is None
        return untouched and await self._scopes.region_fault(scope.location, machine) is not None

    def _wanted_tags(self, scope: Scope, machine: Machine) -> dict[str, str]:
        from_spec = valid_entries_at(Tag, machine.provider_spec(), "tags")
        wanted = ownership.machine_tags(
            machine.name, scope.location.cluster, from_spec, ClusterSettings.read(self._env)
        )
        if scope.location.cluster != self._env.cluster_id:  # that cluster's teardown would terminate the instance
            del wanted[ownership.cluster_key(scope.location.cluster)]
        return wanted

    async def _restore_tags(self, scope: Scope, machine: Machine, instance: Ec2Instance) -> None:
        wanted = self._wanted_tags(scope, machine)
        if missing := {key: value for key, value in wanted.items() if instance.tags.get(key) != value}:
            await scope.account.call("ec2", "CreateTags", Resources=[instance.id], Tags=listed(missing))
            scope.fleet.expect_change(scope.claim(machine), instance, lambda now: missing.items() <= now.tags.items())

    async def _end(self, scope: Scope, machine: Machine, instance: Ec2Instance) -> None:
        """Take the instance out of its network load balancers, and terminate it."""
        for name in _network_balancers_of(machine):
            with self._leaving(machine, name):
                await scope.balancers.leave(name, instance)
        await scope.terminator.terminate(instance.id)
        scope.fleet.expect_change(scope.claim(machine), instance, lambda now: now.gone)

    async def _drop_dead_targets(self, scope: Scope, machine: Machine) -> Waiting | None:
        """Remove the targets that are left if somebody else terminated the instance."""
        ips = [address.address for address in machine.status.addresses if address.type == "InternalIP"]
        waiting = None
        for name in _network_balancers_of(machine) if ips else ():
            with self._leaving(machine, name):
                if not await scope.balancers.drop_dead(name, ips) and self._deleting_for(machine) < HEALTH_LAG:
                    message = f"waiting for the load balancer {name} to notice that the instance is gone"
                    waiting = Waiting(WaitReason.TERMINATING, message, HEALTH_RECHECK)
        return waiting

    @contextlib.contextmanager
    def _leaving(self, machine: Machine, balancer: str) -> Iterator[None]:
        """Let a load balancer's errors hold up a deletion only for a time."""
        try:
            yield
        except CloudError as error:
            # A dead target costs less than an instance that is billed for ever.
            if self._deleting_for(machine) < LEAVE_LIMIT:
                raise about(f"load balancer {balancer}", error) from None
            log.warning(
                "terminating without leaving a load balancer", machine=machine.name, balancer=balancer, error=str(error)
            )

    def _deleting_for(self, machine: Machine) -> timedelta:
        now = self._env.clock.now()
        return now - (machine.metadata.deletion_timestamp or now)


def _network_balancers_of(machine: Machine) -> list[str]:
    """Return the network load balancers that the spec names, or named at the launch."""
    plan = LaunchPlan.of(machine)
    in_spec = network_balancers(valid_entries_at(LoadBalancer, machine.provider_spec(), "loadBalancers"))
    return list(dict.fromkeys(in_spec + (plan.network_balancers if plan else [])))


async def _own_instances(scope: Scope, machine: Machine) -> list[Ec2Instance]:
    """Return the instances that may be changed for the Machine. Each of several needs evidence of its own."""
    claim = scope.claim(machine)
    return [instance for instance in await scope.fleet.instances(claim) if claim.is_proven(instance)]


async def _console_output(account: Account, instance_id: str) -> str:
    """Return an instance's console log."""
    try:
        reply = await account.call("ec2", "GetConsoleOutput", InstanceId=instance_id, Latest=True)
    except CloudError as error:
        if error.code != "UnsupportedOperation":
            raise
        # Only Nitro types have the latest output. The others have what was buffered at the last start or stop.
        reply = await account.call("ec2", "GetConsoleOutput", InstanceId=instance_id)
    return str(reply.get("Output") or "")
