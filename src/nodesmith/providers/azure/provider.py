"""The Provider protocol, on Azure virtual machines."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.audit import Quota, Verdict
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, NoInstance, Transient, Unauthorized, WrongAccount
from nodesmith.cloud.images import each_image
from nodesmith.cloud.orphans import ResourceLister
from nodesmith.cloud.provider import Access, Capacity, Environment, Instance, Stage, Waiting
from nodesmith.providers.azure import audit
from nodesmith.providers.azure.catalogue import Size, capacity_of
from nodesmith.providers.azure.console import serial_log
from nodesmith.providers.azure.credentials import SUBSCRIPTION, SecretValues
from nodesmith.providers.azure.deletions import Deletions
from nodesmith.providers.azure.images import latest_version
from nodesmith.providers.azure.inspection import inspect
from nodesmith.providers.azure.instance import describe, nics_of, reread
from nodesmith.providers.azure.launch import Launch, LaunchCache, prepare
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.orphans import AddressLister, DiskLister, NicLister, VmLister
from nodesmith.providers.azure.plan import LaunchPlan, make_plan, region_of
from nodesmith.providers.azure.replies import FAILED, Nic, Vm
from nodesmith.providers.azure.resources import NICS, Target
from nodesmith.providers.azure.retag import retag
from nodesmith.providers.azure.scope import Location, Scope, Scopes
from nodesmith.providers.azure.spec import AzureSpec, ImageChoice
from nodesmith.providers.azure.termination import Termination
from nodesmith.specs.catalogue import wanted_type
from nodesmith.specs.model import parse_spec, text_at

REPAIR_EVERY = 600.0


class AzureProvider:
    """Finds, launches and terminates the VMs of Machines on Azure."""

    read_lag = 30.0

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._scopes = Scopes(env)
        self._launches: dict[str, LaunchCache] = defaultdict(LaunchCache)  # by the Machine's UID
        self._deletions: dict[str, Deletions] = defaultdict(Deletions)  # likewise
        self._repaired = Cache[str, None](env.clock, REPAIR_EVERY)

    async def locate(self, machine: Machine) -> dict[str, str]:
        place, record = (await Location.of(machine, self._env)).stored(), machine.record()
        # No name depends on the region, but a NIC cannot move: the controller must see the change, and clear up first.
        specified = canonical_region(text_at(machine.provider_spec(), "location") or "")
        region = (record.location.get("region") if record else None) or specified
        return place | {"region": region} if region else place

    async def access(self, machine: Machine) -> Access:
        secret = (await Location.of(machine, self._env)).secret
        values = await SecretValues.read(self._env, secret)
        return Access(values.identifier(SUBSCRIPTION).lower(), "/".join(secret))

    async def find(self, machine: Machine) -> Instance | None:
        scope = await self._scopes.of(machine)
        try:
            return await self._find(scope, machine)
        except Unauthorized as error:
            opened, expected = (await self.access(machine)).account, scope.group.subscription.lower()
            if opened == expected:
                raise
            message = f"the credentials open the account {opened}, but this Machine is in the account {expected}"
            raise WrongAccount(message, code=error.code) from None

    async def _find(self, scope: Scope, machine: Machine) -> Instance | None:
        if machine.provisioned or machine.deleting:
            self._launches.pop(machine.uid, None)
        elif (cache := self._launches.get(machine.uid)) and cache.vacant:
            cache.vacant = False
            if await scope.fleet.vms.peek(machine.name, machine.name) is None:
                return None
        if (vm := await _vm_of_name(scope, machine)) is None or _stands_in_the_way(scope, machine, vm):
            return None
        instance = await describe(scope, machine, vm)
        if instance.stage is not Stage.LAUNCHING:
            self._launches.pop(machine.uid, None)
        return instance

    async def reread(self, machine: Machine) -> None:
        await reread(await self._scopes.of(machine), machine)

    async def plan(self, machine: Machine) -> Json:
        spec, scope = parse_spec(AzureSpec, machine.provider_spec()), await self._scopes.of(machine)
        plan = await make_plan(scope, machine, spec)
        await prepare(scope, machine, spec, plan)  # whatever is missing is waited for here, with no launch in doubt
        return plan.stored()

    async def launch(self, machine: Machine) -> Waiting:
        return await Launch(await self._scopes.of(machine), machine, self._launches[machine.uid]).step()

    async def maintain(self, machine: Machine) -> Waiting | None:
        scope = await self._scopes.of(machine)
        if (vm := await _own_vm(scope, machine)) is None:
            return None
        for nic in await nics_of(scope, machine, vm):
            if nic.state == FAILED:
                await self._repaired.get(nic.id, functools.partial(_rewrite, scope, machine, nic))
                if (await scope.fleet.nics.peek(nic.name.lower(), machine.name) or nic).state == FAILED:
                    raise Transient(f"the network interface {nic.name} is Failed: see its activity log")
        return None

    async def retag(self, machine: Machine, keys: Collection[str]) -> Waiting | None:
        scope = await self._scopes.of(machine)
        vm = await scope.fleet.vms.get(machine.name, machine.name, fresh=True)
        if vm is None or not scope.owns_vm(machine, vm):
            raise NoInstance
        await retag(scope, machine, vm, keys)
        return None

    async def newest_image(self, machine: Machine) -> str:
        spec, scope = parse_spec(ImageChoice, machine.provider_spec()), await self._scopes.of(machine)
        region = region_of(spec.location, await scope.defaults())
        return await latest_version(scope.account, scope.group, region, spec.image)

    async def images_of(self, machines: Sequence[Machine]) -> Mapping[str, str]:
        async def image_of(machine: Machine) -> str:
            vm = await _own_vm(await self._scopes.of(machine), machine)
            return vm.properties.storage_profile.image_reference.exact_version if vm else ""

        return await each_image(machines, image_of)

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        termination = Termination(await self._scopes.of(machine), machine, self._deletions[machine.uid])
        if (wait := await termination.step(vm_exists=instance is not None)) is None:
            self._deletions.pop(machine.uid, None)
        return wait

    async def capacity(self, machine: Machine) -> Capacity:
        return capacity_of(machine.provider_spec(), *await self._region_and_size(machine))

    async def _region_and_size(self, machine: Machine) -> tuple[str, Size]:
        wanted, scope = wanted_type(machine, "vmSize"), await self._scopes.of(machine)
        region = region_of(text_at(machine.provider_spec(), "location"), await scope.defaults())
        return region, (await scope.catalogue.offer(region)).size(wanted)

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        return await audit.try_permissions(await self._scopes.of(machine), machine.provider_spec(), permissions)

    async def quotas(self, machine: Machine) -> list[Quota]:
        region, size = await self._region_and_size(machine)
        return await audit.quotas(await self._scopes.of(machine), machine.provider_spec(), region, size)

    async def inspect(self, machine: Machine) -> list[CloudError]:
        return await inspect(await self._scopes.of(machine), parse_spec(AzureSpec, machine.provider_spec()))

    async def resource_listers(self, machine: Machine) -> list[ResourceLister]:
        scope = await self._scopes.of(machine)
        place = scope.account, scope.group, self._env.cluster_id
        return [VmLister(*place), NicLister(*place), AddressLister(*place), DiskLister(*place)]

    async def console(self, machine: Machine) -> str:
        scope = await self._scopes.of(machine)
        if (vm := await _vm_of_name(scope, machine)) is None or scope.other_owner(machine, vm):
            raise NoInstance
        return await serial_log(scope, machine.name)

    async def close(self) -> None:
        await self._scopes.close()


async def _vm_of_name(scope: Scope, machine: Machine) -> Vm | None:
    """Return the VM of the Machine's name. Only a direct read is trusted to show that it is somebody else's."""
    vm = await scope.fleet.vm(machine.name)
    if vm and not scope.owns_vm(machine, vm):
        return await scope.fleet.vms.get(machine.name, machine.name, fresh=True)
    return vm


async def _own_vm(scope: Scope, machine: Machine) -> Vm | None:
    vm = await _vm_of_name(scope, machine)
    return vm if vm and scope.owns_vm(machine, vm) else None


def _stands_in_the_way(scope: Scope, machine: Machine, vm: Vm) -> bool:
    """Say whether somebody else's VM has taken the name since the Machine's own was lost, or its launch began.

    The Machine then has no VM, and may have side resources to delete.
    """
    launching = LaunchPlan.of(machine) is not None and not machine.provisioned
    return not scope.owns_vm(machine, vm) and (launching or scope.has_joined(machine))


async def _rewrite(scope: Scope, machine: Machine, nic: Nic) -> None:
    """Retry a NIC that has failed.

    Writing a failed NIC back unchanged makes Azure try again, and keeps the pools that Services put it in.
    """
    target = Target(NICS, nic.id)
    if body := await scope.account.get(target, Json):
        condition = {"If-Match": body["etag"]} if "etag" in body else {}
        written, _ = await scope.account.put(target, body, Nic, condition)
        scope.fleet.nics.put(nic.name.lower(), machine.name, written)
