"""A VM, in the terms that are written to its Machine."""

import contextlib
from collections.abc import Sequence

from nodesmith.api import keys
from nodesmith.api.core import Address, Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.provider import Instance, Stage
from nodesmith.cloud.spec import parse_spec
from nodesmith.providers.azure import names, tags
from nodesmith.providers.azure.errors import failure
from nodesmith.providers.azure.plan import Plan
from nodesmith.providers.azure.replies import FAILED, SUCCEEDED, Nic, PublicIp, Vm
from nodesmith.providers.azure.resources import NICS, PUBLIC_IPS, name_in, same
from nodesmith.providers.azure.site import Site
from nodesmith.providers.azure.spec import AzureSpec

POWER_STATES = ("starting", "running", "stopping", "stopped", "deallocating", "deallocated")


def state_of(vm: Vm) -> str:
    if vm.state not in (SUCCEEDED, FAILED):
        return vm.state
    if vm.power:
        return vm.power.capitalize() if vm.power in POWER_STATES else "Unknown"
    return FAILED if vm.state == FAILED else ""


def stage_of(vm: Vm, machine: Machine) -> Stage:
    # A plan is stored only where there was no VM. So this one is ours, has never run, and may be replaced.
    if not machine.provisioned and Plan.of(machine) and not (vm.state == SUCCEEDED or vm.powered):
        return Stage.LAUNCHING
    return Stage.GONE if state_of(vm) == FAILED and machine.status.node_ref is None else Stage.STARTED


async def describe(site: Site, machine: Machine, vm: Vm) -> Instance:
    stage, state, host = stage_of(vm, machine), state_of(vm), vm.properties.os_profile.computer_name or vm.name
    addresses, defaults = None, {}
    if stage is Stage.STARTED and not machine.deleting and site.owns_vm(machine, vm):
        try:
            nics = await nics_of(site, machine, vm)
            addresses = await _addresses(site, machine, host, nics)
        except CloudError:
            if not machine.status.addresses:
                raise
        else:
            defaults = await _spec_defaults(site, machine, vm, nics)
    zone = ",".join(vm.zones) if vm.zones else vm.view.platform_fault_domain
    labels = {keys.INSTANCE_TYPE_LABEL: vm.properties.hardware_profile.vm_size, keys.REGION_LABEL: vm.location}
    return Instance(
        provider_id=names.provider_id(site.group, host),
        stage=stage,
        state=state,
        addresses=addresses,
        labels=labels if zone is None else labels | {keys.ZONE_LABEL: str(zone)},
        interruptible=vm.properties.priority in ("Spot", "Low"),
        status={"vmId": vm.id, "vmState": state},
        spec_defaults=defaults,
        cause=str(failure("starting the VM", vm.failure.problem, from_spec=True)) if stage is Stage.GONE else "",
        marked=tags.is_marked(vm, [site.env.cluster_id]),
        other_cluster=tags.other_owner(vm, [site.env.cluster_id]) or "",
        account=site.group.subscription.lower(),
    )


async def nics_of(site: Site, machine: Machine, vm: Vm) -> list[Nic]:
    """Those in the VM's own resource group."""
    found = []
    for link in vm.properties.network_profile.network_interfaces:
        if same(link.id, site.group.one(NICS, name := name_in(link.id).lower()).id):
            if (nic := await site.fleet.nics.get(name, machine.name)) is None:
                raise Transient(f"Azure does not show the VM's network interface {name}")
            found.append(nic)
    return found


async def _addresses(site: Site, machine: Machine, host: str, nics: Sequence[Nic]) -> tuple[Address, ...]:
    pairs = [("Hostname", host), ("InternalDNS", host)]
    for nic in nics:
        suffix = nic.properties.dns_settings.internal_domain_name_suffix
        pairs.append(("InternalDNS", suffix and f"{host}.{suffix}"))
        for configuration in nic.properties.ip_configurations:
            pairs.append(("InternalIP", configuration.properties.private_ip))
            link = configuration.properties.public_ip
            if link and (public := await _public_ip(site, machine, link.id)):
                pairs.append(("ExternalIP", public.properties.ip_address))
                pairs.append(("ExternalDNS", public.properties.dns_settings.fqdn))
    return tuple(Address(*pair) for pair in dict.fromkeys(pairs) if pair[1])


async def _public_ip(site: Site, machine: Machine, resource_id: str) -> PublicIp | None:
    name = name_in(resource_id).lower()
    in_group = same(resource_id, site.group.one(PUBLIC_IPS, name).id)
    return await site.fleet.public_ips.get(name, machine.name) if in_group else None


async def _spec_defaults(site: Site, machine: Machine, vm: Vm, nics: Sequence[Nic]) -> Json:
    """What upstream writes back. It is a courtesy, so whatever stands in its way is ignored."""
    found: dict[str, str] = {}
    with contextlib.suppress(CloudError):
        spec, plan = parse_spec(AzureSpec, machine.provider_spec()), Plan.of(machine)
        if not spec.location:
            found["location"] = vm.location
        if not spec.resource_group:
            found["resourceGroup"] = site.group.name
        if not spec.network_resource_group:
            found["networkResourceGroup"] = plan.network_group if plan else (await site.defaults()).group
        if not spec.internal_load_balancer and machine.is_master:
            for nic in nics:
                if balancer := await site.lookups.internal_balancer(nic):
                    found["internalLoadBalancer"] = balancer
    return {key: value for key, value in found.items() if value}
