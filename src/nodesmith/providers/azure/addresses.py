"""A VM's network interfaces and addresses."""

from typing import TypeVar

from nodesmith.api.core import Address
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import Forbidden, Transient
from nodesmith.cloud.inventory import Inventory
from nodesmith.providers.azure.replies import Nic, PublicIp, Resource, Vm
from nodesmith.providers.azure.resources import NICS, PUBLIC_IPS, Target, same
from nodesmith.providers.azure.scope import Scope

Item = TypeVar("Item", bound=Resource)


async def nics_of(scope: Scope, machine: Machine, vm: Vm) -> list[Nic]:
    """Return those in the VM's own resource group."""
    links = vm.properties.network_profile.network_interfaces
    targets = [Target(NICS, link.id) for link in links]
    return [nic for each in targets if _in_group(scope, each) and (nic := await _nic(scope, machine, each))]


async def addresses_of(scope: Scope, machine: Machine, vm: Vm, host: str) -> tuple[Address, ...]:
    """Return every one, with the primary interface's primary address before the others."""
    pairs = [("Hostname", host), ("InternalDNS", host)]
    for link in sorted(vm.properties.network_profile.network_interfaces, key=lambda each: not each.properties.primary):
        if (nic := await _nic(scope, machine, Target(NICS, link.id))) is None:
            continue
        suffix = nic.properties.dns_settings.internal_domain_name_suffix
        pairs.append(("InternalDNS", suffix and f"{host}.{suffix}"))
        configurations = (each.properties for each in nic.properties.ip_configurations)
        for configuration in sorted(configurations, key=lambda each: not each.primary):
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
        for each in nic.properties.ip_configurations if nic else ():
            if public := each.properties.public_ip:
                await _refresh(scope, machine, scope.fleet.public_ips, Target(PUBLIC_IPS, public.id), PublicIp)


async def _nic(scope: Scope, machine: Machine, target: Target) -> Nic | None:
    nic = await _read(scope, machine, scope.fleet.nics, target, Nic)
    if nic is None and _in_group(scope, target):
        raise Transient(f"Azure does not show the VM's network interface {target.name.lower()}")
    return nic


async def _read(
    scope: Scope, machine: Machine, inventory: Inventory[str, Item], target: Target, shape: type[Item]
) -> Item | None:
    """Read a network resource.

    The role may not reach another group, so what is there is only remembered, and may be refused.
    """
    if _in_group(scope, target):
        return await inventory.get(target.name.lower(), machine.name)

    async def load() -> Item | None:
        try:
            return await scope.account.get(target, shape)
        except Forbidden as refusal:
            scope.env.go_without(machine, refusal, "a Machine does not list its addresses in other resource groups")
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
