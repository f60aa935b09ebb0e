"""What Azure is sent for each field. The back end also holds every body against Microsoft's models."""

import base64

import pytest

from nodesmith.api import keys
from nodesmith.providers.azure.simulator.store import APPLICATION_GROUPS, SECURITY_GROUPS, SETS, group_id, resource_id
from nodesmith.specs.model import lookup
from tests.providers.azure.backend import GROUP, IMAGE, KEPT_DISK, MARKETPLACE_IMAGE, NETWORK_GROUP, SCRATCH_DISK, SIZE
from tests.providers.azure.driver import USER_DATA
from tests.support.backend import CLUSTER_ID

OWNED = {f"kubernetes.io_cluster.{CLUSTER_ID}": "owned"}
IDENTITY = f"{group_id(GROUP)}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes"
KEY_SET = {"id": resource_id(GROUP, "Microsoft.Compute/diskEncryptionSets", "keys")}
RESERVATION = resource_id(GROUP, "Microsoft.Compute/capacityReservationGroups", "spare")
WHOLE_IMAGE = group_id(GROUP) + IMAGE.removeprefix(f"/resourceGroups/{GROUP}")
BOTH_ON = {"uefiSettings": {"secureBoot": "Enabled", "virtualizedTrustedPlatformModule": "enabled"}}
ULTRA = SCRATCH_DISK | {"managedDisk": {"storageAccountType": "UltraSSD_LRS"}}
OS_DISK, SECURITY = "properties storageProfile osDisk", "properties securityProfile"

# A patch of the spec, and what must stand at these paths of the VM's body.
FIELDS = {
    "size and region in any spelling": (
        {"vmSize": "standard_d4s_V3", "location": "East US", "zone": 2},
        {"properties hardwareProfile vmSize": SIZE, "location": "eastus", "zones": ["2"]},
    ),
    "marketplace image with a plan": (
        {"image": {"resourceID": "", **MARKETPLACE_IMAGE, "type": "MarketplaceWithPlan"}},
        {
            "properties storageProfile imageReference": MARKETPLACE_IMAGE,
            "plan": {"publisher": "redhat", "product": "rh-ocp-worker", "name": "rh-ocp-worker"},
        },
    ),
    "marketplace image without": ({"image": {"resourceID": None, **MARKETPLACE_IMAGE}}, {"plan": None}),
    "whole ids": (
        {"image": {"resourceID": WHOLE_IMAGE}, "managedIdentity": IDENTITY, "capacityReservationGroupID": RESERVATION},
        {
            "properties storageProfile imageReference": {"id": WHOLE_IMAGE},
            "identity": {"type": "UserAssigned", "userAssignedIdentities": {IDENTITY: {}}},
            "properties capacityReservation": {"capacityReservationGroup": {"id": RESERVATION}},
        },
    ),
    "identity by name, and managed diagnostics": (
        {"managedIdentity": "nodes", "diagnostics": {"boot": {"storageAccountType": "AzureManaged"}}},
        {
            "identity userAssignedIdentities": {IDENTITY: {}},
            "properties diagnosticsProfile": {"bootDiagnostics": {"enabled": True}},
        },
    ),
    "own diagnostics": (
        {
            "diagnostics": {
                "boot": {
                    "storageAccountType": "CustomerManaged",
                    "customerManaged": {"storageAccountURI": "https://logs.invalid/"},
                }
            }
        },
        {"properties diagnosticsProfile bootDiagnostics storageUri": "https://logs.invalid/"},
    ),
    "ephemeral OS disk": (
        {"osDisk": {"cachingType": "ReadOnly", "diskSettings": {"ephemeralStorageLocation": "Local"}}},
        {f"{OS_DISK} caching": "ReadOnly", f"{OS_DISK} diffDiskSettings": {"option": "Local"}},
    ),
    "data disk": (
        {
            "dataDisks": [
                KEPT_DISK | {"cachingType": "ReadOnly", "lun": "7", "managedDisk": {"diskEncryptionSet": KEY_SET}}
            ]
        },
        {
            "properties storageProfile dataDisks": [
                {"name": "m1_kept", "lun": 7, "diskSizeGB": 8, "caching": "ReadOnly", "createOption": "Empty"}
                | {"deleteOption": "Detach", "managedDisk": {"diskEncryptionSet": KEY_SET}}
            ],
            "properties additionalCapabilities": None,
        },
    ),
    "ultra disk": ({"dataDisks": [ULTRA]}, {"properties additionalCapabilities": {"ultraSSDEnabled": True}}),
    "ultra off": (
        {"ultraSSDCapability": "Disabled"},
        {"properties additionalCapabilities": {"ultraSSDEnabled": False}},
    ),
    "spot": (
        {"spotVMOptions": {}},
        {"properties priority": "Spot", "properties evictionPolicy": "Delete", "properties billingProfile": None},
    ),
    "spot price": ({"spotVMOptions": {"maxPrice": "50m"}}, {"properties billingProfile": {"maxPrice": 0.05}}),
    "encryption": (
        {"securityProfile": {"encryptionAtHost": True}, "osDisk": {"managedDisk": {"diskEncryptionSet": KEY_SET}}},
        {SECURITY: {"encryptionAtHost": True}, f"{OS_DISK} managedDisk diskEncryptionSet": KEY_SET},
    ),
    "trusted launch": (
        {
            "securityProfile": {
                "settings": {
                    "securityType": "TrustedLaunch",
                    "trustedLaunch": {"uefiSettings": {"secureBoot": "Enabled"}},
                }
            }
        },
        {
            SECURITY: {
                "securityType": "TrustedLaunch",
                "uefiSettings": {"secureBootEnabled": True, "vTpmEnabled": False},
            }
        },
    ),
    "confidential": (
        {
            "securityProfile": {"settings": {"securityType": "ConfidentialVM", "confidentialVM": BOTH_ON}},
            "osDisk": {
                "managedDisk": {
                    "securityProfile": {"securityEncryptionType": "DiskWithVMGuestState", "diskEncryptionSet": KEY_SET}
                }
            },
        },
        {
            SECURITY: {
                "securityType": "ConfidentialVM",
                "uefiSettings": {"secureBootEnabled": True, "vTpmEnabled": True},
            },
            f"{OS_DISK} managedDisk securityProfile": {
                "securityEncryptionType": "DiskWithVMGuestState",
                "diskEncryptionSet": KEY_SET,
            },
        },
    ),
    "SSH key, and no user data": (
        {"sshPublicKey": base64.encodebytes(b"ssh-rsa " + b"A" * 80 + b"\r\n").decode(), "userDataSecret": None},
        {
            "properties osProfile linuxConfiguration ssh publicKeys": [
                {"path": "/home/capi/.ssh/authorized_keys", "keyData": "ssh-rsa " + "A" * 80}
            ],
            "properties osProfile customData": None,
        },
    ),
}


@pytest.mark.parametrize(("patch", "expected"), FIELDS.values(), ids=list(FIELDS))
async def test_fields_reach_the_vm(rig, backend, patch, expected):
    await rig.machine(**patch).create()

    [body] = backend.sent("virtualMachines")
    assert {path: lookup(body, *path.split()) for path in expected} == expected


async def test_an_installers_spec_makes_upstreams_resources(rig, backend):
    await rig.machine().create()

    assert await backend.leftovers() == ["m1", "m1-nic", "m1_OSDisk"]
    [nic], [vm] = backend.sent("networkInterfaces"), backend.sent("virtualMachines")
    [configuration] = nic["properties"]["ipConfigurations"]
    assert configuration["name"] == "pipConfig"
    assert configuration["properties"]["subnet"] == {"id": backend.subnet.id}
    assert vm["tags"] == nic["tags"] == OWNED
    assert vm["properties"]["storageProfile"]["imageReference"] == {"id": WHOLE_IMAGE}
    profile = vm["properties"]["osProfile"]
    assert (profile["adminUsername"], base64.b64decode(profile["customData"])) == ("capi", USER_DATA)
    assert profile["linuxConfiguration"]["ssh"]["publicKeys"][0]["keyData"].startswith("ssh-rsa ")


async def test_windows_logs_on_once_to_run_its_user_data(rig, backend):
    await rig.machine(osDisk={"osType": "Windows"}).create()

    profile = backend.sent("virtualMachines")[0]["properties"]["osProfile"]
    windows = profile["windowsConfiguration"]
    content = {entry["settingName"]: entry["content"] for entry in windows["additionalUnattendContent"]}
    assert f"<Value>{profile['adminPassword']}</Value>" in content["AutoLogon"]
    assert r"-File C:\init.ps1" in content["FirstLogonCommands"]
    assert windows["enableAutomaticUpdates"] is False
    assert "linuxConfiguration" not in profile


async def test_a_dual_stack_nic_joins_pools_rules_and_groups(rig, backend):
    backend.azure.network.add_subnet(NETWORK_GROUP, "vnet", "dual", ipv6=True)
    backend.azure.network.add_balancer(GROUP, "inner", pools=["api", "api-v6"], internal=True)
    firewall = backend.store.add(SECURITY_GROUPS, resource_id(GROUP, SECURITY_GROUPS, "firewall"), {})
    backend.store.add(APPLICATION_GROUPS, resource_id(GROUP, APPLICATION_GROUPS, "web"), {})
    spec = {"subnet": "dual", "internalLoadBalancer": "inner", "natRule": 1, "acceleratedNetworking": True}
    instance = await rig.machine(**spec, securityGroup="firewall", applicationSecurityGroups=["web"]).create()

    nic = backend.sent("networkInterfaces")[0]["properties"]
    lists = ("loadBalancerBackendAddressPools", "loadBalancerInboundNatRules", "applicationSecurityGroups")
    joined = {
        each["name"]: [link["id"].rpartition("/")[2] for key in lists for link in each["properties"][key]]
        for each in nic["ipConfigurations"]
    }
    assert joined == {"pipConfig": ["outbound", "api", "rule-1", "web"], "pipConfig-v6": ["api-v6", "web"]}
    assert (nic["networkSecurityGroup"], nic["enableAcceleratedNetworking"]) == ({"id": firewall.id}, True)
    assert [":" in each.address for each in instance.addresses if each.type == "InternalIP"] == [False, True]


async def test_later_tags_win_and_none_can_claim_a_resource(rig, backend):
    rig.env.platforms["azure"] = {"resourceTags": [{"key": "Team", "value": "a"}, {"key": "site", "value": "x"}]}
    tags = {"team": "b", "cost": 42, "empty": None, "kubernetes.io_cluster.other": "owned"}
    machine = rig.machine(labels={keys.MACHINE_SET_LABEL: "w"}, location="westus", zone=None, publicIP=True)
    machine.body["spec"]["providerSpec"]["value"]["tags"] = tags | dict.fromkeys(OWNED, "shared")
    await machine.create()

    assert len(backend.changes) == 4
    for call in backend.changes:
        assert call.body["tags"] == {"team": "b", "site": "x", "cost": "42", "empty": "", **OWNED}


AVAILABILITY = {
    "no zones": ("workers", {}, f"{CLUSTER_ID}_workers-as"),
    "named after the cluster": (f"{CLUSTER_ID}-w", {}, f"{CLUSTER_ID}-w-as"),
    "long name": ("w" * 63, {}, f"{CLUSTER_ID}_{'w' * 59}-as"),
    "a region with zones": ("workers", {"location": "eastus"}, None),
    "spot": ("workers", {"spotVMOptions": {}}, None),
    "no MachineSet": ("", {}, None),
}


@pytest.mark.parametrize(("machine_set", "patch", "name"), AVAILABILITY.values(), ids=list(AVAILABILITY))
async def test_an_automatic_availability_set(rig, backend, machine_set, patch, name):
    await rig.machine(
        labels={keys.MACHINE_SET_LABEL: machine_set}, **{"location": "westus", "zone": None} | patch
    ).create()

    link = backend.sent("virtualMachines")[0]["properties"].get("availabilitySet")
    assert link == (name and {"id": resource_id(GROUP, SETS, name)})
    domains = {"platformFaultDomainCount": 3, "platformUpdateDomainCount": 5}
    assert [(body["sku"], body["properties"]) for body in backend.sent("availabilitySets")] == (
        [({"name": "Aligned"}, domains)] if name else []
    )
