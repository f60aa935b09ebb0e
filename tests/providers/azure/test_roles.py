"""The provider under a role: ours, OpenShift's, and each with something taken away."""

import copy
import json

import pytest

from nodesmith.api import keys
from nodesmith.cloud.audit import Answer, Quota
from nodesmith.cloud.errors import Forbidden, NoCapacity, Unauthorized
from nodesmith.providers.azure.audit import Permission, verdict_on
from nodesmith.providers.azure.permissions import READ_PERMISSIONS, TABLE
from nodesmith.providers.azure.simulator.rbac import Grant
from nodesmith.providers.azure.simulator.store import (
    APPLICATION_GROUPS,
    SECURITY_GROUPS,
    Refusal,
    group_id,
    resource_id,
)
from tests.providers.azure.backend import GROUP, MARKETPLACE_IMAGE, NETWORK_GROUP, SCRATCH_DISK
from tests.support.backend import ROLES

BOTH_GROUPS = [group_id(GROUP), group_id(NETWORK_GROUP)]  # where OpenShift assigns its role
JOIN_SUBNET = "Microsoft.Network/virtualNetworks/subnets/join/action"
KEY = resource_id("keys", "Microsoft.Compute/diskEncryptionSets", "secret")
EVERY_OPTION = {
    "publicIP": True,
    "natRule": 0,
    "securityGroup": "firewall",
    "applicationSecurityGroups": ["web"],
    "managedIdentity": "nodes",
    "osDisk": {"managedDisk": {"diskEncryptionSet": {"id": KEY}}},
    "capacityReservationGroupID": resource_id(GROUP, "Microsoft.Compute/capacityReservationGroups", "held"),
}


def add_security_groups(backend):
    for kind, name in ((SECURITY_GROUPS, "firewall"), (APPLICATION_GROUPS, "web")):
        backend.store.add(kind, resource_id(GROUP, kind, name), {})


async def answers(rig, machine):
    verdicts = await rig.provider.try_permissions(machine.object, TABLE.permissions())
    assert verdicts.keys() == TABLE.permissions()
    return {action: verdict.answer for action, verdict in verdicts.items()}


@pytest.mark.parametrize("role", ROLES)
async def test_machines_come_and_go_under_each_role_on_just_two_groups(rig, backend, role):
    backend.role, backend.azure.rbac.scopes = set(backend.roles[role]), BOTH_GROUPS
    backend.azure.network.add_balancer(GROUP, "internal", pools=["api"], internal=True)
    master = rig.machine(
        "master", {keys.ROLE_LABEL: "master"}, internalLoadBalancer="internal", managedIdentity="nodes"
    )
    owner = {"apiVersion": "machine.openshift.io/v1", "kind": "ControlPlaneMachineSet", "name": "cluster", "uid": "1"}
    master.patch({"metadata": {"ownerReferences": [owner | {"controller": True}]}})
    in_a_set = {"location": "westus", "zone": None, "publicIP": True, "dataDisks": [SCRATCH_DISK]}
    machines = [master, rig.machine("alone"), rig.machine("worker", {keys.MACHINE_SET_LABEL: "pool"}, **in_a_set)]
    for machine in machines:
        await machine.create()
        assert await rig.provider.maintain(machine.object) is None

    backend.store.failures["PUT virtualMachines"] = Refusal(409, "ZonalAllocationFailed", "There is no room.")
    failed = rig.machine("failed")
    with pytest.raises(NoCapacity, match="ZonalAllocationFailed"):
        await failed.create()
    for machine in (*machines, failed):
        await machine.delete()
    assert await backend.leftovers() == []
    lacking = set() if role == "least" else {"Microsoft.Compute/disks/read"}
    assert set(backend.refused) == {permission for permission, _ in rig.env.gone_without} == lacking


async def test_a_refusal_names_the_action_that_is_lacking_on_a_linked_resource(rig, backend):
    add_security_groups(backend)
    machine = rig.machine(**EVERY_OPTION)
    for action in (JOIN_SUBNET, "Microsoft.Compute/virtualMachines/write", "Microsoft.Compute/diskEncryptionSets/read"):
        backend.role = set(backend.roles["least"] - {action})
        with pytest.raises(Forbidden, match=f"the role lacks {action}") as refusal:
            await machine.create()
        assert refusal.value.permission == action
    backend.role = set(backend.roles["least"])
    await machine.create()


async def test_a_group_outside_the_role_is_forbidden_whether_or_not_it_exists(rig, backend):
    backend.azure.rbac.scopes = [group_id(GROUP)]
    for group in (NETWORK_GROUP, "no-such-group"):
        with pytest.raises(Forbidden, match="subnets/read"):
            await rig.machine(networkResourceGroup=group).plan()


async def test_bad_credentials_are_not_a_missing_permission(rig):
    rig.set_credentials(azure_client_secret="wrong")
    with pytest.raises(Unauthorized) as refusal:
        await answers(rig, rig.machine())
    assert not isinstance(refusal.value, Forbidden)


async def test_live_checks_that_openshifts_role_forbids_do_not_hide_the_others(rig, backend):
    backend.role = set(backend.roles["openshift-newest"])
    machine = rig.machine(subnet="gone", image={"resourceID": None, **MARKETPLACE_IMAGE})
    image, subnet, network = await rig.provider.inspect(machine.object)
    assert image.permission == "Microsoft.Compute/locations/publishers/artifacttypes/offers/skus/versions/read"
    assert "gone does not exist" in str(subnet)
    assert network.permission == "Microsoft.Network/virtualNetworks/read"


async def test_the_audit_never_grants_what_the_role_lacks_and_changes_nothing(rig, backend):
    machine, before = rig.machine(**EVERY_OPTION), copy.deepcopy([each.body for each in backend.store.all()])
    whole = await answers(rig, machine)
    # A diagnostics account is known only by its URL.
    assert {action for action in whole if whole[action] is not Answer.GRANTED} == {
        "Microsoft.Storage/storageAccounts/listKeys/action"
    }
    for action in TABLE.permissions():
        backend.role = set(backend.roles["least"] - {action})
        [verdict] = (await rig.provider.try_permissions(machine.object, [action])).values()
        assert verdict.answer is (Answer.REFUSED if whole[action] is Answer.GRANTED else Answer.UNCHECKED), action
    assert [each.body for each in backend.store.all()] == before
    assert not backend.changes


async def test_the_audit_asks_at_each_scope_and_falls_back_on_reads(rig, backend):
    backend.azure.rbac.scopes = [group_id(GROUP)]
    found = await answers(rig, rig.machine())
    assert found["Microsoft.Compute/virtualMachines/write"] is Answer.GRANTED
    assert found["Microsoft.Network/virtualNetworks/subnets/read"] is Answer.REFUSED
    assert found[JOIN_SUBNET] is Answer.UNCHECKED

    backend.role, backend.azure.rbac.scopes = set(backend.roles["openshift-4.17"]), BOTH_GROUPS
    found = await answers(rig, rig.machine())
    assert found["Microsoft.Compute/virtualMachines/read"] is Answer.GRANTED
    assert found["Microsoft.Compute/virtualMachines/write"] is Answer.UNCHECKED
    assert found["Microsoft.Compute/disks/read"] is found[READ_PERMISSIONS] is Answer.REFUSED


async def test_the_audit_reads_every_page_of_roles_with_their_wildcards_and_exclusions(rig, backend):
    backend.azure.rbac.assigned = lambda _client: [
        Grant("", ["*/READ"]),
        Grant("", ["microsoft.network/*"], ["Microsoft.Network/*/Delete", "*/subnets/join/action"]),
        Grant(group_id(GROUP), ["Microsoft.Compute/virtualMachines/*", "*/join/action"], ["*/delete"]),
        Grant(group_id(GROUP), ["Microsoft.Network/networkInterfaces/delete", "Microsoft.Compute/disks"]),
    ]
    expected = {
        "Microsoft.Compute/disks/read": Answer.GRANTED,
        "Microsoft.Compute/virtualMachines/write": Answer.GRANTED,
        "Microsoft.Network/networkInterfaces/delete": Answer.GRANTED,
        "Microsoft.Compute/disks/delete": Answer.REFUSED,
        "Microsoft.Compute/virtualMachines/delete": Answer.REFUSED,
        "Microsoft.Network/publicIPAddresses/delete": Answer.REFUSED,
        JOIN_SUBNET: Answer.REFUSED,  # it is in the other group
    }
    found = await answers(rig, rig.machine())
    assert {action: found[action] for action in expected} == expected


async def test_a_side_resource_that_may_not_be_read_or_deleted_holds_its_machine(rig, backend):
    kinds = ("Network/networkInterfaces", "Network/publicIPAddresses", "Compute/availabilitySets")
    machine = rig.machine("worker", {keys.MACHINE_SET_LABEL: "pool"}, location="westus", zone=None, publicIP=True)
    await machine.create()
    for action in (f"Microsoft.{kind}/{verb}" for kind in kinds for verb in ("read", "delete")):
        backend.role = set(backend.roles["least"] - {action})
        with pytest.raises(Forbidden, match=f"the role lacks {action}"):
            await machine.delete()
    backend.role = set(backend.roles["least"])
    await machine.delete()
    assert await backend.leftovers() == []


@pytest.mark.parametrize(
    ("held", "answer"),
    [
        ([[Permission(actions=("microsoft.network/*",))]], Answer.GRANTED),
        ([[Permission(actions=("*",), not_actions=("*/action",))]], Answer.REFUSED),
        ([[Permission(actions=("*",), not_actions=("*/action",)), Permission(actions=("*",))]], Answer.GRANTED),
        ([[Permission(actions=("*",), condition="@Resource[name] StringEquals 'a'")]], Answer.UNCHECKED),
        ([[Permission(actions=("*",))], None], Answer.UNCHECKED),
        ([[], None], Answer.REFUSED),
        ([], Answer.UNCHECKED),
    ],
)
def test_roles_add_up_at_each_scope(held, answer):
    assert verdict_on(JOIN_SUBNET, held, "the subnet").answer is answer


async def test_a_vm_counts_against_its_family_and_its_region_or_against_the_spot_quota(rig, backend):
    backend.azure.compute.limits = {"cores": 10, "standardDSv3Family": 8, "virtualMachines": 5}
    await (machine := rig.machine()).create()
    assert await rig.provider.quotas(machine.object) == [
        Quota(name="cores", place="eastus", limit=10, used=4, each=4),
        Quota(name="virtualMachines", place="eastus", limit=5, used=1, each=1),
        Quota(name="standardDSv3Family", place="eastus", limit=8, used=4, each=4),
    ]
    spot = await rig.provider.quotas(rig.machine(spotVMOptions={}).object)
    assert {each.name: each.used for each in spot} == {"lowPriorityCores": 0, "virtualMachines": 1}
    backend.azure.rbac.scopes = BOTH_GROUPS
    with pytest.raises(Forbidden, match="usages/read"):
        await rig.provider.quotas(machine.object)


def test_the_printed_role_is_a_definition_with_every_action():
    assert set(json.loads(TABLE.role())["Actions"]) == TABLE.permissions()
    assert TABLE.permissions() < set(json.loads(TABLE.role(installer=True))["Actions"])


def test_a_feature_is_used_only_by_the_specs_that_name_it(backend):
    def used(spec):
        return {need.feature.name for need in TABLE.needs_of(installer=False) if need.feature.used_by(spec)}

    plain = backend.plain_spec("")
    assert used(plain | EVERY_OPTION) - used(plain) == {
        *("public addresses", "NAT rules", "security groups", "application security groups"),
        *("managed identities", "encryption sets", "capacity reservations"),
    }
    assert "machines" in used({"dataDisks": 7, "image": [], "osDisk": "large"})
