"""What is written to a Machine, whose VM counts as its own, and what it costs to know."""

import asyncio

import pytest

from nodesmith.api import keys
from nodesmith.cloud.errors import Transient, Unauthorized
from nodesmith.cloud.provider import Stage
from nodesmith.providers.azure.instance import state_of
from nodesmith.providers.azure.replies import InstanceView, Status, Vm, VmProperties
from nodesmith.providers.azure.simulator.network import DNS_SUFFIX
from nodesmith.providers.azure.simulator.store import NICS, OTHER_SUBSCRIPTION, SUBSCRIPTION, VMS, Refusal, resource_id
from tests.providers.azure.backend import GROUP, NETWORK_GROUP, REGION, SIZE
from tests.support.backend import CLUSTER_ID

DENIED = Refusal(403, "AuthorizationFailed", "The client does not have authorization to perform the action.")


async def test_a_vm_is_described_as_upstream_describes_it(rig):
    instance = await rig.machine(publicIP=True, spotVMOptions={}).create()

    path = "providers/Microsoft.Compute/virtualMachines/m1"
    assert instance.provider_id == f"azure:///subscriptions/{SUBSCRIPTION}/resourceGroups/cluster-rg/{path}"
    assert instance.status == {"vmId": resource_id(GROUP, VMS, "m1"), "vmState": "Running"}
    assert instance.labels == {keys.INSTANCE_TYPE_LABEL: SIZE, keys.REGION_LABEL: REGION, keys.ZONE_LABEL: "1"}
    assert (instance.interruptible, instance.spec_defaults) == (True, {})
    assert [(each.type, each.address) for each in instance.addresses] == [
        ("Hostname", "m1"),
        ("InternalDNS", "m1"),
        ("InternalDNS", f"m1.{DNS_SUFFIX}"),
        ("InternalIP", "127.16.0.1"),
        ("ExternalIP", "127.32.0.1"),
        ("ExternalDNS", f"{CLUSTER_ID}-m1.{REGION}.cloudapp.invalid"),
    ]


@pytest.mark.parametrize(
    ("provisioning", "power", "state"),
    [
        ("Creating", "starting", "Creating"),
        ("Updating", "running", "Updating"),
        ("Succeeded", "deallocated", "Deallocated"),
        ("Succeeded", "hibernated", "Unknown"),
        ("Succeeded", None, ""),
        ("Failed", "running", "Running"),
        ("Failed", None, "Failed"),
    ],
)
def test_the_state(provisioning, power, state):
    view = InstanceView(statuses=(Status(code=f"PowerState/{power}"),) if power else ())
    assert state_of(Vm(properties=VmProperties(provisioning_state=provisioning, instance_view=view))) == state


async def test_without_zones_the_fault_domain_is_the_zone(rig):
    spec = {"labels": {keys.MACHINE_SET_LABEL: "w"}, "location": "westus", "zone": None}
    assert [(await rig.machine(name, **spec).create()).labels[keys.ZONE_LABEL] for name in "ab"] == ["0", "1"]


async def test_what_the_secret_and_the_cluster_supply_is_written_back(rig, backend):
    backend.azure.network.add_subnet(GROUP, "vnet", "workers")
    rig.set_credentials(azure_resourcegroup=None)
    rig.env.platforms["azure"] = {"resourceGroupName": GROUP}

    instance = await rig.machine(location=None, resourceGroup="", networkResourceGroup=None).create()
    assert instance.spec_defaults == {"location": REGION, "resourceGroup": GROUP, "networkResourceGroup": GROUP}


@pytest.mark.parametrize(("role", "defaults"), [("master", {"internalLoadBalancer": "inner"}), ("worker", {})])
async def test_a_master_is_told_its_internal_balancer(rig, backend, role, defaults):
    inner = backend.azure.network.add_balancer(GROUP, "inner", pools=["api"], internal=True)
    backend.add_vm("m1", pools=[each.properties["backendAddressPools"][0]["id"] for each in (backend.balancer, inner)])

    assert (await rig.machine(labels={keys.ROLE_LABEL: role}).find()).spec_defaults == defaults


OURS, THEIRS = {f"kubernetes.io_cluster.{CLUSTER_ID}": "owned"}, {"kubernetes.io_cluster.prod": "owned"}
CLUSTER_API = "sigs.k8s.io_cluster-api-provider-azure_cluster_"
# The VM's tags, the Machine's label, whether its Node joined; then its mark, the other cluster, and if it is adopted.
NAMESAKES = {
    "this cluster's": (OURS, "mislabelled", False, (True, "", True)),
    "a master that openshift-install made": ({CLUSTER_API + CLUSTER_ID: "owned"}, CLUSTER_ID, False, (True, "", True)),
    "another cluster's master": ({f"{CLUSTER_API}prod": "owned"}, CLUSTER_ID, False, (False, "prod", False)),
    "an untagged master, whose Node is here": ({}, CLUSTER_ID, True, (False, "", True)),
    "somebody's untagged VM": ({}, CLUSTER_ID, False, (False, "", False)),
    "another cluster's": (THEIRS, CLUSTER_ID, False, (False, "prod", False)),
    "a label and a status reach no other cluster": (THEIRS, "prod", False, (False, "prod", False)),
    "a mistyped cluster id disowns no Node": (THEIRS, "prod", True, (False, "prod", True)),
    "another cluster's, in the place of a Node's lost VM": (THEIRS, CLUSTER_ID, True, None),
}


@pytest.mark.parametrize(("tags", "label", "joined", "expected"), NAMESAKES.values(), ids=list(NAMESAKES))
async def test_whose_a_namesake_is(rig, backend, tags, label, joined, expected):
    backend.add_vm("m1").body["tags"] = tags
    machine = rig.machine(labels={keys.CLUSTER_LABEL: label})
    machine.patch({"status": {"addresses": [{"type": "Hostname", "address": "m1"}]}})
    if joined:
        machine.join()

    found = await machine.find()
    assert (found and (found.marked, found.other_cluster, machine.owns(found))) == expected


async def test_the_account_is_the_secrets_subscription_and_costs_no_call(rig, backend):
    machine = rig.machine()
    assert (await machine.create()).account == SUBSCRIPTION
    rig.set_credentials(**await backend.other_account_credentials())
    calls = backend.traffic.total()

    assert (await rig.provider.access(machine.object)).account == OTHER_SUBSCRIPTION
    assert backend.traffic.total() == calls
    assert (await rig.machine("m2").create()).account == OTHER_SUBSCRIPTION


async def test_a_provider_id_outranks_the_spec_and_the_secret(rig, backend):
    backend.add_vm("m1")
    machine = rig.machine()
    await machine.advance()
    machine.edit(resourceGroup=NETWORK_GROUP, vmSize=[])
    rig.set_credentials(azure_subscription_id="another", azure_resourcegroup=None)
    await rig.restart()

    assert (await machine.find()).stage is Stage.STARTED


async def test_unreadable_nics_keep_the_last_addresses_and_never_publish_none(rig, backend):
    known, new = rig.machine("known"), rig.machine("new")
    await known.create()
    backend.add_vm("new")
    backend.azure.refusals["LIST networkInterfaces"] = DENIED
    await rig.restart()

    assert (await known.find()).addresses is None
    with pytest.raises(Unauthorized):
        await new.find()


@pytest.mark.parametrize("survey", ["allowed", "denied", "crowded"])
async def test_power_states_are_followed_at_a_cost_that_goes_by_our_own_pages(rig, backend, survey):
    backend.azure.manager.page_size = 50 if survey == "allowed" else 4
    if survey == "denied":
        backend.azure.refusals["SURVEY virtualMachines"] = DENIED
    for index in range(40 if survey == "crowded" else 0):
        backend.add_vm(f"stranger-{index}", "neighbour", group="A-crowded-group")
    vms = [backend.add_vm(name) for name in "abc"]
    machines = [rig.machine(name) for name in "abc"]
    assert {instance.state for instance in await asyncio.gather(*(each.find() for each in machines))} == {"Running"}

    backend.traffic.reads.clear()
    backend.azure.compute.set_power(vms[2], "stopped")

    async def stopped():
        return (await machines[2].find()).state == "Stopped"

    await machines[2].until(stopped, tick=30)
    reads = backend.traffic.reads
    assert "c" in rig.env.woken
    assert reads["GET virtualMachines"] <= (0 if survey == "allowed" else reads["LIST virtualMachines"])
    assert reads["SURVEY virtualMachines"] <= 3 * reads["LIST virtualMachines"]


async def test_a_power_state_that_the_subscriptions_listing_leaves_out_is_read_directly(rig, backend):
    def omit(call, answer):
        for vm in answer.body["value"] if call.action == "SURVEY virtualMachines" else ():
            vm["properties"]["instanceView"] = {"statuses": vm["properties"]["instanceView"]["statuses"][:1]}

    backend.azure.observe = omit
    for name in "abc":
        backend.add_vm(name)
    assert (await rig.machine("a").find()).state == "Running"
    assert backend.traffic.reads["SURVEY virtualMachines"] == 1


async def test_a_failed_nic_is_written_back_as_it_is_and_not_hammered(rig, backend):
    backend.add_vm("m1", pools=[pool := backend.balancer.properties["backendAddressPools"][0]["id"]])
    backend.resource(NICS, "m1-nic").properties["provisioningState"] = "Failed"
    backend.store.failures["PUT networkInterfaces"] = Refusal(200, "InternalServerError", "An error occurred.")
    machine = rig.machine()
    for _ in range(3):
        with pytest.raises(Transient, match="m1-nic is Failed"):
            await rig.provider.maintain(machine.object)
    assert len(backend.changes) == 1

    backend.store.failures.clear()
    rig.clock.advance(601)
    assert await rig.provider.maintain(machine.object) is None
    nic = backend.resource(NICS, "m1-nic")
    assert nic.state == "Succeeded"
    assert nic.properties["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] == [{"id": pool}]


async def test_a_reread_finds_every_new_address_and_the_primary_stays_first(rig, backend):
    machine = rig.machine()
    [primary] = [each.address for each in (await machine.create()).addresses if each.type == "InternalIP"]
    vm, nic = backend.resource(VMS, "m1"), backend.resource(NICS, "m1-nic")
    added = {"name": "egress", "properties": {"subnet": {"id": backend.subnet.id}, "primary": False}}
    other = backend.azure.network.put_nic(
        resource_id("network-rg", NICS, "storage"), {"location": "eastus", "properties": {"ipConfigurations": [added]}}
    )
    vm.properties["networkProfile"]["networkInterfaces"].insert(0, {"id": other.id})
    nic.properties["ipConfigurations"].insert(0, {"name": "egress", "properties": {"privateIPAddress": "127.0.0.77"}})
    rig.env.woken.clear()

    await rig.provider.reread(machine.object)
    assert "m1" in rig.env.woken
    listed = [each.address for each in (await machine.find()).addresses if each.type == "InternalIP"]
    assert listed == [primary, "127.0.0.77", other.properties["ipConfigurations"][0]["properties"]["privateIPAddress"]]
