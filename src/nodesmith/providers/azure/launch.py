"""The steps from a plan to a running VM: its public address, its NIC, its availability set, and the VM itself.

Every step is a PUT by name, so repeating one makes nothing new. The state of an operation is read from its resource,
so there is nothing to remember across a restart.
"""

import contextlib
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TypeVar

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import NAME_FIELD, CloudError, InvalidConfiguration, MissingInput, Transient
from nodesmith.cloud.inputs import read_user_data
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Waiting
from nodesmith.providers.azure import disks, names, ownership, request
from nodesmith.providers.azure.deletions import Deletions
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.plan import LaunchPlan
from nodesmith.providers.azure.replies import DELETING, FAILED, SUCCEEDED, Nic, Problem, PublicIp, Resource, Vm
from nodesmith.providers.azure.request import RequestInputs, nic_request, public_ip_request, vm_request
from nodesmith.providers.azure.resources import DISKS, VMS, Target
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import AzureSpec
from nodesmith.specs.model import parse_spec

Item = TypeVar("Item", bound=Resource)

FIRST_PAUSE, LONGEST_PAUSE = 30, 600  # between a failed operation and the next try
DISK_RECHECK = 5
# Stack Hub knows no If-None-Match, and refuses to change an existing VM's custom data instead.
ALREADY_EXISTS = {"PreconditionFailed", "PropertyChangeNotAllowed"}
# An identity that was made along with the Machine takes a while to reach Compute.
IDENTITY_UNKNOWN, IDENTITY_LAG = "FailedIdentityOperation", timedelta(minutes=5)


@dataclass
class LaunchCache:
    """Saves calls during one Machine's launch. It may be lost at any moment."""

    vacant: bool = False  # a direct read found no VM, and all that was asked for since is its side resources
    sent: dict[Target, tuple[Json, str | None]] = field(default_factory=dict)  # each PUT's body and operation
    deletions: Deletions = field(default_factory=Deletions)  # of the last attempt's disks


async def prepare(scope: Scope, machine: Machine, spec: AzureSpec, plan: LaunchPlan) -> tuple[RequestInputs, bytes]:
    """Return the requests' inputs and the user data. Change nothing, and raise whatever would stop the launch."""
    if (existing := await scope.fleet.vms.peek(machine.name, machine.name)) is not None:
        _require_own_vm(scope, machine, existing)
    all_tags = ownership.machine_tags(scope.env.cluster_id, scope.settings.tags, spec.tags)
    await scope.lookups.require_group()
    inputs = RequestInputs(
        name=machine.name,
        cluster=scope.cluster,
        group=scope.group,
        spec=spec,
        plan=plan,
        wiring=await scope.lookups.wiring(spec, plan.network_group),
        tags=all_tags,
        stack_hub=scope.settings.stack_hub,
    )
    secret = spec.user_data_secret.name
    return inputs, await read_user_data(scope.env, machine, secret) if secret else b""


class Launch:
    """Takes the next step of one Machine's launch, judging by what exists in Azure."""

    def __init__(self, scope: Scope, machine: Machine, cache: LaunchCache) -> None:
        self._scope = scope
        self._fleet = scope.fleet
        self._machine = machine
        self._name = machine.name
        self._cache = cache
        self._attempt = record.attempt if (record := machine.record()) else 0

    async def step(self) -> Waiting:
        if (vm := await self._fleet.vms.peek(self._name, self._name)) is not None:
            _require_own_vm(self._scope, self._machine, vm)
            return await self._follow(vm)
        if (plan := LaunchPlan.of(self._machine)) is None:
            raise Transient("the plan in status.providerStatus is damaged: delete the Machine")
        spec = parse_spec(AzureSpec, self._machine.provider_spec())
        inputs, user_data = await prepare(self._scope, self._machine, spec, plan)
        if wait := await self._connect(inputs):
            self._cache.vacant = True
            return wait
        with contextlib.suppress(disks.Unreadable):  # then it is for Azure to say that a name is taken
            if wait := await self._clear_disks(inputs):
                return wait
        self._cache.deletions = Deletions()  # the next VM's disks have the same names
        return await self._create(inputs, user_data)

    async def _connect(self, inputs: RequestInputs) -> Waiting | None:
        """Create the public address and the NIC. Return None once they are ready."""
        ips, nics = self._fleet.public_ips, self._fleet.nics
        if inputs.spec.public_ip and not await self._ensure(ips, inputs.public_ip, PublicIp, public_ip_request(inputs)):
            return Waiting(
                WaitReason.LAUNCHING, f"waiting for the public address {inputs.public_ip.name}", preparing=True
            )
        if not await self._ensure(nics, inputs.nic, Nic, nic_request(inputs)):
            return Waiting(WaitReason.LAUNCHING, f"waiting for the network interface {inputs.nic.name}", preparing=True)
        return None

    async def _ensure(self, inventory: Inventory[str, Item], target: Target, shape: type[Item], body: Json) -> bool:
        """Create or update a resource as needed, and return whether it is ready."""
        found = await inventory.peek(target.name.lower(), self._name)
        sent, operation = self._cache.sent.get(target, (None, None))
        if found:
            _require_mark(self._scope, self._machine, found)
            if found.busy:
                return False
            if found.state == FAILED and sent:
                del self._cache.sent[target]
                raise await self._why_failed(target, operation)
            if found.state == SUCCEEDED and (sent == body or found.user):
                return True
        try:
            found, operation = await self._scope.account.put(target, body, shape)
        except MissingInput:
            self._scope.lookups.forget()
            raise
        self._cache.sent[target] = body, operation
        inventory.put(target.name.lower(), self._name, found)
        return found.state == SUCCEEDED

    async def _why_failed(self, target: Target, operation: str | None) -> CloudError:
        problem = await self._scope.account.outcome(target.kind, operation) if operation else Problem()
        error = failure(f"creating {target.name}", problem, from_spec=False)
        return replace(error, retry_after=FIRST_PAUSE)

    async def _clear_disks(self, inputs: RequestInputs) -> Waiting | None:
        """Delete the disks that an earlier attempt left.

        A VM that never started can leave empty disks, whose names the next one needs.
        """
        suffixes = [disk.name_suffix for disk in inputs.spec.data_disks if not disk.disposable]
        if self._attempt or inputs.stack_hub:
            suffixes = [names.OS_DISK_SUFFIX, *(disk.name_suffix for disk in inputs.spec.data_disks)]
        wait = None
        for target in (inputs.group.one(DISKS, names.disk(self._name, suffix)) for suffix in suffixes):
            if (disk := await disks.read(self._scope, self._machine, target)) is None or disk.user:
                continue
            _refuse_foreign(self._scope, self._machine, disk)
            if not disks.made_by_launch(disk, self._machine, stack_hub=inputs.stack_hub):
                raise InvalidConfiguration(
                    f"the disk {disk.name} exists already: delete it, or rename the Machine", field=NAME_FIELD
                )
            await self._cache.deletions.pursue(self._scope.account, target, under_way=disk.state == DELETING)
            message = "deleting the disks of the VM that did not start"
            wait = Waiting(WaitReason.LAUNCHING, message, DISK_RECHECK, preparing=True)
        return wait

    async def _create(self, inputs: RequestInputs, user_data: bytes) -> Waiting:
        scope, plan = self._scope, inputs.plan
        if plan.automatic_set:
            offer = await scope.catalogue.offer(plan.region)
            await scope.sets.ensure(plan.automatic_set, plan.region, offer.fault_domains, inputs.tags)
        profile = request.os_profile(self._name, inputs.spec, user_data)
        condition = {} if inputs.stack_hub else {"If-None-Match": "*"}
        try:
            await scope.account.put(inputs.vm, vm_request(inputs, profile), Vm, condition, request.secrets_in(profile))
        except CloudError as error:
            if error.absent:
                self._notice_loss(inputs, error)
            if error.code == IDENTITY_UNKNOWN and self._is_new():
                raise error.recast(MissingInput) from None
            if error.code not in ALREADY_EXISTS:
                raise
        self._fleet.vms.expect(self._name, self._name, lambda vm: vm is not None)
        return Waiting(WaitReason.LAUNCHING, "Azure is creating the VM")

    def _is_new(self) -> bool:
        born = self._machine.metadata.creation_timestamp
        return born is not None and self._scope.env.clock.now() - born < IDENTITY_LAG

    def _notice_loss(self, inputs: RequestInputs, refusal: CloudError) -> None:
        """Raise MissingInput if the refusal names our NIC or availability set.

        The spec is not to blame for the loss of what we made. Another Machine's deletion can take the set.
        """
        for name in filter(None, (inputs.nic.name, inputs.plan.automatic_set)):
            if f"/{name}".lower() in str(refusal).lower():
                self._cache.sent.clear()
                self._scope.sets.forget(name)
                raise MissingInput(f"{name} has disappeared, and will be created again")

    async def _follow(self, vm: Vm) -> Waiting:
        """Wait for a VM that exists. If it failed for a cause that may pass, delete it when the next try is due."""
        if vm.state == DELETING:
            return Waiting(WaitReason.LAUNCHING, "deleting the VM that did not start, to try again")
        if vm.state != FAILED or vm.powered:
            return Waiting(WaitReason.LAUNCHING, "Azure is creating the VM")
        # The failed VM is the record of its own cause and time, so it stays until the next try is due.
        status = vm.failure
        error = failure("starting the VM", status.problem, from_spec=True)
        if isinstance(error, InvalidConfiguration):
            raise replace(error, ends_attempt=True)
        age = (self._scope.env.clock.now() - status.time).total_seconds() if status.time else LONGEST_PAUSE
        pause = min(FIRST_PAUSE << min(self._attempt, 10), LONGEST_PAUSE)  # it doubles with each attempt
        if age < pause:
            raise replace(error, retry_after=pause - age)
        latest = await self._fleet.vms.get(self._name, self._name, fresh=True)
        if latest != vm:
            return Waiting(WaitReason.LAUNCHING, "the VM has changed since it failed", recheck=0)
        await self._scope.account.delete(self._scope.group.one(VMS, self._name))
        self._fleet.vms.expect(self._name, self._name, lambda now: now != vm)
        raise replace(error, ends_attempt=True)


def _require_own_vm(scope: Scope, machine: Machine, vm: Vm) -> None:
    if not scope.owns_vm(machine, vm):
        _require_mark(scope, machine, vm)


def _require_mark(scope: Scope, machine: Machine, resource: Resource) -> None:
    _refuse_foreign(scope, machine, resource)
    if not scope.is_marked(machine, resource):
        raise InvalidConfiguration(
            f"{resource.name} in the resource group {scope.group.name} lacks this cluster's tag: "
            "delete it, or rename the Machine",
            field=NAME_FIELD,
        )


def _refuse_foreign(scope: Scope, machine: Machine, resource: Resource) -> None:
    if owner := scope.other_owner(machine, resource):
        raise InvalidConfiguration(
            f"{resource.name} in the resource group {scope.group.name} belongs to the cluster {owner}", field=NAME_FIELD
        )
