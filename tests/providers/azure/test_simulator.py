"""The simulator must satisfy Microsoft's own clients, and the check against their models must be able to fail."""

import asyncio

import pytest
from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.mgmt.compute import models as vm_models
from azure.mgmt.network import models as network_models

from nodesmith.providers.azure.simulator.store import Refusal
from tests.providers.azure import sdk
from tests.providers.azure.backend import GROUP, REGION, SIZE
from tests.providers.azure.schema import faults_in


@pytest.fixture
async def clients(backend):
    async def hurry(_action):
        asyncio.get_running_loop().call_later(0.02, backend.store.clock.advance, 5)

    backend.traffic.after_change = hurry
    async with sdk.clients(backend.azure.url, backend.azure.ca_file, backend.credentials()) as both:
        yield both


async def finished(starting):
    return await (await starting).result()


async def make_vm(backend, compute, network, name, **options):
    m, n = vm_models, network_models
    address = n.PublicIPAddress(
        location=REGION, sku=n.PublicIPAddressSku(name="Standard"), public_ip_allocation_method="Static"
    )
    address = await finished(network.public_ip_addresses.begin_create_or_update(GROUP, f"{name}-ip", address))
    configuration = n.NetworkInterfaceIPConfiguration(
        name="one", subnet=n.Subnet(id=backend.subnet.id), public_ip_address=n.PublicIPAddress(id=address.id)
    )
    nic = n.NetworkInterface(location=REGION, ip_configurations=[configuration])
    nic = await finished(network.network_interfaces.begin_create_or_update(GROUP, f"{name}-nic", nic))
    vm = m.VirtualMachine(
        location=REGION,
        hardware_profile=m.HardwareProfile(vm_size=SIZE),
        os_profile=m.OSProfile(computer_name=name, admin_username="capi", admin_password="Unused-1"),
        network_profile=m.NetworkProfile(network_interfaces=[m.NetworkInterfaceReference(id=nic.id)]),
        storage_profile=m.StorageProfile(
            image_reference=m.ImageReference(id=backend.image.id),
            os_disk=m.OSDisk(name=f"{name}_OSDisk", create_option="FromImage"),
        ),
    )
    return await finished(compute.virtual_machines.begin_create_or_update(GROUP, name, vm, **options))


async def test_the_full_sdks_create_list_and_delete(backend, clients):
    compute, network = clients
    backend.azure.manager.page_size = 1
    for name in ("a", "b"):
        assert (await make_vm(backend, compute, network, name)).provisioning_state == "Succeeded"

    assert [vm.name for vm in await sdk.listed(compute.virtual_machines.list(GROUP))] == ["a", "b"]
    views = [vm.instance_view for vm in await sdk.listed(compute.virtual_machines.list_all(status_only="true"))]
    assert [view.statuses[1].code for view in views] == ["PowerState/running"] * 2
    assert all(nic.virtual_machine.id for nic in await sdk.listed(network.network_interfaces.list(GROUP)))
    backend.azure.manager.page_size = 50
    assert SIZE in [sku.name for sku in await sdk.listed(compute.resource_skus.list(filter=f"location eq '{REGION}'"))]

    in_order = [
        (compute.virtual_machines, "a", None),
        (compute.disks, "a_OSDisk", "OperationNotAllowed"),
        (network.network_interfaces, "a-nic", "NicInUse"),
        (network.public_ip_addresses, "a-ip", "PublicIPAddressCannotBeDeleted"),
    ]
    for operations, name, code in in_order[1:]:
        with pytest.raises(HttpResponseError, match=code):
            await operations.begin_delete(GROUP, name)
    for operations, name, _ in in_order:
        await finished(operations.begin_delete(GROUP, name))
        with pytest.raises(ResourceNotFoundError):
            await operations.get(GROUP, name)
    assert await backend.leftovers() == ["b", "b-ip", "b-nic", "b_OSDisk"]


async def test_the_full_sdks_meet_a_failed_operation_and_a_failed_condition(backend, clients):
    backend.store.failures["PUT virtualMachines"] = Refusal(200, "AllocationFailed", "Allocation failed.")
    with pytest.raises(HttpResponseError, match="AllocationFailed"):
        await make_vm(backend, *clients, "a")
    with pytest.raises(HttpResponseError, match="PreconditionFailed"):
        await make_vm(backend, *clients, "a", match_condition=MatchConditions.IfMissing)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"properties": {"hardwareProfile": {"vmsize": SIZE}}}, "vmsize: unknown"),
        ({"properties": {"priority": "spot"}}, "priority: 'spot' is not"),
        ({"properties": {"provisioningState": "Succeeded"}}, "provisioningState: read-only"),
        ({"properties": {"storageProfile": {"osDisk": {}}}}, "createOption: required"),
        ({"zones": [1]}, "zones[0]: 1 is not"),
    ],
)
def test_the_check_against_the_models_finds_mistakes(body, fault):
    [found] = faults_in({"location": REGION, **body}, vm_models.VirtualMachine, "vm", writing=True)
    assert fault in found
