"""Describing a VM and its addresses in the terms that are written to its Machine."""

import contextlib
from collections.abc import Sequence
from typing import TypeVar

from nodesmith.api import keys
from nodesmith.api.core import Address, Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError, Forbidden, Transient
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Instance, Stage
from nodesmith.providers.azure import names, ownership
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.plan import LaunchPlan
from nodesmith.providers.azure.replies import DELETING, FAILED, SUCCEEDED, Nic, PublicIp, Resource, Vm
from nodesmith.providers.azure.resources import NICS, PUBLIC_IPS, Target, same
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import AzureSpec
from nodesmith.specs.model import parse_spec

POWER_STATES = ("starting", "running", "stopping", "stopped", "deallocating", "deallocated")

Item = TypeVar("Item", bound=Resource)


def state_of(vm: Vm) -> str:
    """Return the Machine's `vmState`: the operation that is under way, or else the power state."""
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
    stage, state = stage_of(vm, machine), state_of(vm)
    host = vm.properties.os_profile.computer_name or vm.name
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


async def nics_of(scope: Scope, machine: Machine, vm: Vm) -> list[Nic]:
    """Return those of the VM's NICs that are in its own resource group."""
    links = vm.properties.network_profile.network_interfaces
    targets = [Target(NICS, link.id) for link in links]
    nics = []
    for target in targets:
        if _in_group(scope, target) and (nic := await _nic(scope, machine, target)):
            nics.append(nic)
    return nics


async def addresses_of(scope: Scope, machine: Machine, vm: Vm, host: str) -> tuple[Address, ...]:
    """Return all the VM's addresses, with the primary interface's primary address before the others."""
    pairs = [("Hostname", host), ("InternalDNS", host)]
    for link in sorted(vm.properties.network_profile.network_interfaces, key=lambda link: not link.properties.primary):
        if (nic := await _nic(scope, machine, Target(NICS, link.id))) is None:
            continue
        suffix = nic.properties.dns_settings.internal_domain_name_suffix
        pairs.append(("InternalDNS", suffix and f"{host}.{suffix}"))
        configurations = (entry.properties for entry in nic.properties.ip_configurations)
        for configuration in sorted(configurations, key=lambda entry: not entry.primary):
            pairs.append(("InternalIP", configuration.private_ip))
            target = configuration.public_ip and Target(PUBLIC_IPS, configuration.public_ip.id)
            if target and (public := await _read(scope, machine, scope.fleet.public_ips, target, PublicIp)):
                pairs.append(("ExternalIP", public.properties.ip_address))
                pairs.append(("ExternalDNS", public.properties.dns_settings.fqdn))
    return tuple(Address(*pair) for pair in dict.fromkeys(pairs) if pair[1])


async def reread(scope: Scope, machine: Machine) -> None:
    """Read the Machine's VM and all that holds its addresses. The inventories wake the Machine if any has changed."""
    if (vm := await scope.fleet.vms.get(machine.name, machine.name, fresh=True)) is None:
        return
    for link in vm.properties.network_profile.network_interfaces:
        nic = await _refresh(scope, machine, scope.fleet.nics, Target(NICS, link.id), Nic)
        for configuration in nic.properties.ip_configurations if nic else ():
            if public := configuration.properties.public_ip:
                await _refresh(scope, machine, scope.fleet.public_ips, Target(PUBLIC_IPS, public.id), PublicIp)


async def _spec_defaults(scope: Scope, machine: Machine, vm: Vm, nics: Sequence[Nic]) -> Json:
    """Return the defaults that upstream writes back to the spec. They are optional, so errors are ignored."""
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


async def _nic(scope: Scope, machine: Machine, target: Target) -> Nic | None:
    nic = await _read(scope, machine, scope.fleet.nics, target, Nic)
    if nic is None and _in_group(scope, target):
        raise Transient(f"Azure does not show the VM's network interface {target.name.lower()}")
    return nic


async def _read(
    scope: Scope, machine: Machine, inventory: Inventory[str, Item], target: Target, shape: type[Item]
) -> Item | None:
    """Read a NIC or a public address.

    The role may not reach another resource group. So a resource there is only cached, not kept in an inventory, and a
    refusal to read it is tolerated.
    """
    if _in_group(scope, target):
        return await inventory.get(target.name.lower(), machine.name)

    async def load() -> Item | None:
        try:
            return await scope.account.get(target, shape)
        except Forbidden as refusal:
            scope.env.go_without(
                machine, refusal, "a Machine's status leaves out addresses that are in other resource groups"
            )
            return None

    found: Item | None = await scope.elsewhere.get(target, load)
    return found


async def _refresh(
    scope: Scope, machine: Machine, inventory: Inventory[str, Item], target: Target, shape: type[Item]
) -> Item | None:
    if _in_group(scope, target):
        return await inventory.get(target.name.lower(), machine.name, fresh=True)
    before = await _read(scope, machine, inventory, target, shape)
    scope.elsewhere.forget(target)
    if (found := await _read(scope, machine, inventory, target, shape)) != before:
        scope.env.wake(machine.name)
    return found


def _in_group(scope: Scope, target: Target) -> bool:
    return same(target.id, scope.group.one(target.kind, target.name).id)
