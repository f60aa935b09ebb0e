"""A VM, in the terms that are written to its Machine."""

import contextlib
from collections.abc import Sequence

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.provider import Instance, Stage
from nodesmith.providers.azure import names, ownership
from nodesmith.providers.azure.addresses import addresses_of, nics_of
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.plan import LaunchPlan
from nodesmith.providers.azure.replies import DELETING, FAILED, SUCCEEDED, Nic, Vm
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import AzureSpec
from nodesmith.specs.model import parse_spec

POWER_STATES = ("starting", "running", "stopping", "stopped", "deallocating", "deallocated")


def state_of(vm: Vm) -> str:
    if vm.state not in (SUCCEEDED, FAILED):
        return vm.state
    if vm.power:
        return vm.power.capitalize() if vm.power in POWER_STATES else "Unknown"
    return FAILED if vm.state == FAILED else ""


def stage_of(vm: Vm, machine: Machine) -> Stage:
    # A plan is stored only where there was no VM. So this one is ours, has never run, and may be replaced.
    if not machine.provisioned and LaunchPlan.of(machine) and not (vm.state == SUCCEEDED or vm.powered):
        return Stage.LAUNCHING
    return Stage.GONE if state_of(vm) == FAILED and machine.status.node_ref is None else Stage.STARTED


async def describe(scope: Scope, machine: Machine, vm: Vm) -> Instance:
    stage, state, host = stage_of(vm, machine), state_of(vm), vm.properties.os_profile.computer_name or vm.name
    addresses, defaults = None, {}
    if stage is Stage.STARTED and not machine.deleting and scope.owns_vm(machine, vm):
        try:
            nics = await nics_of(scope, machine, vm)
            addresses = await addresses_of(scope, machine, vm, host)
        except CloudError:
            if not machine.status.addresses:
                raise
        else:
            defaults = await _spec_defaults(scope, machine, vm, nics)
    zone = ",".join(vm.zones) if vm.zones else vm.view.platform_fault_domain
    labels = {keys.INSTANCE_TYPE_LABEL: vm.properties.hardware_profile.vm_size, keys.REGION_LABEL: vm.location}
    return Instance(
        provider_id=names.provider_id(scope.group, host),
        stage=stage,
        state=state,
        being_deleted=state == DELETING,
        addresses=addresses,
        labels=labels if zone is None else labels | {keys.ZONE_LABEL: str(zone)},
        interruptible=vm.properties.priority in ("Spot", "Low"),
        status={"vmId": vm.id, "vmState": state},
        spec_defaults=defaults,
        cause=str(failure("starting the VM", vm.failure.problem, from_spec=True)) if stage is Stage.GONE else "",
        marked=ownership.is_marked(vm, [scope.env.cluster_id]),
        other_cluster=ownership.other_owner(vm, [scope.env.cluster_id]) or "",
        account=scope.group.subscription.lower(),
    )


async def _spec_defaults(scope: Scope, machine: Machine, vm: Vm, nics: Sequence[Nic]) -> Json:
    """Return what upstream writes back. It is a courtesy, so whatever stands in its way is ignored."""
    found: dict[str, str] = {}
    with contextlib.suppress(CloudError):
        spec, plan = parse_spec(AzureSpec, machine.provider_spec()), LaunchPlan.of(machine)
        if not spec.location:
            found["location"] = vm.location
        if not spec.resource_group:
            found["resourceGroup"] = scope.group.name
        if not spec.network_resource_group:
            found["networkResourceGroup"] = plan.network_group if plan else (await scope.defaults()).group
        if not spec.internal_load_balancer and machine.is_master:
            for nic in nics:
                if balancer := await scope.lookups.internal_balancer(nic):
                    found["internalLoadBalancer"] = balancer
    return {key: value for key, value in found.items() if value}
