"""What is refused, what is admitted though it cannot work, and what only warns."""

import pytest

from nodesmith.api import keys
from nodesmith.api.autoscaling import MIN_SIZE
from tests.admission.samples import ERROR, SPECS, UNWORKABLE, WARNING, machine, machine_set, reviewer, said, spec
from tests.support.cluster import patched

RESERVATION, HOST = "cr-" + "a" * 17, "h-12345678"
DISK = {"nameSuffix": "data", "diskSizeGB": 4, "lun": 0, "deletionPolicy": "Delete"}
BOOT = {"boot": True, "autoDelete": True, "image": "rhcos"}
TPM = {"virtualizedTrustedPlatformModule": "Enabled"}
HOST_PATH, SETTINGS = "placement.host.dedicatedHost", "securityProfile.settings"
ENCRYPTION = "osDisk.managedDisk.securityProfile.securityEncryptionType"


def host(affinity, **dedicated):
    return {"placement": {"tenancy": "host", "host": {"affinity": affinity, "dedicatedHost": dedicated or None}}}


def confidential(encryption, uefi, **profile):
    settings = {"securityType": "ConfidentialVM", "confidentialVM": {"uefiSettings": uefi}}
    disk = {"managedDisk": {"securityProfile": {"securityEncryptionType": encryption}}}
    return {"securityProfile": {"settings": settings, **profile}, "osDisk": disk}


def ebs(**fields):
    return {"blockDevices": [{"ebs": fields}]}


def boot(kind, **fields):
    return {"diagnostics": {"boot": {"storageAccountType": kind, **fields}}}


# A change to the cloud's sample, and the one thing that is then said. None: nothing is.
CASES = {
    "aws": [
        ({"ami": None}, ERROR, "ami.id"),
        ({"ami": {"arn": "arn"}}, WARNING, "ami.arn"),
        ({"placement": None}, ERROR, "placement.region"),
        ({"instanceType": "m6i.XLARGE"}, WARNING, "instanceType"),
        ({"instanceType": ["a"]}, ERROR, "instanceType"),
        ({"deviceIndex": "0"}, ERROR, "deviceIndex"),
        ({"publicIp": "true"}, ERROR, "publicIp"),
        ({"securityGroups": {"id": "sg-1"}}, ERROR, "securityGroups"),
        ({"securityGroups": None}, UNWORKABLE, "securityGroups"),
        ({"subnet": None}, WARNING, "subnet"),
        ({"iamInstanceProfile": None}, WARNING, "iamInstanceProfile"),
        ({"apiVersion": "awsproviderconfig.openshift.io/v1"}, None, None),
        ({"apiVersion": "machine.openshift.io/v2"}, WARNING, "apiVersion"),
        ({"tags": [{"name": "a"}, {"name": "a"}]}, WARNING, "tags"),
        ({"tags": [{"name": "aws:team"}]}, UNWORKABLE, "tags[0].name"),
        ({"networkInterfaceType": "efa"}, ERROR, "networkInterfaceType"),
        (
            {"metadataServiceOptions": {"httpPutResponseHopLimit": 65}},
            ERROR,
            "metadataServiceOptions.httpPutResponseHopLimit",
        ),
        ({"metadataServiceOptions": {"authentication": "No"}}, ERROR, "metadataServiceOptions.authentication"),
        ({"cpuOptions": {}}, ERROR, "cpuOptions"),
        ({"cpuOptions": {"confidentialCompute": ""}}, ERROR, "cpuOptions.confidentialCompute"),
        (ebs(volumeType="gp3", throughputMib=2000), None, None),
        (ebs(volumeType="gp3", throughputMib=0), ERROR, "blockDevices[0].ebs.throughputMib"),
        (ebs(volumeType="gp2", throughputMib=125), ERROR, "blockDevices[0].ebs.throughputMib"),
        ({"blockDevices": [{"ebs": {}}, {"ebs": {}}]}, UNWORKABLE, "blockDevices"),
        ({"placementGroupPartition": 7, "placementGroupName": "g"}, None, None),
        ({"placementGroupPartition": 0, "placementGroupName": "g"}, ERROR, "placementGroupPartition"),
        ({"placementGroupPartition": 1}, ERROR, "placementGroupPartition"),
        ({"capacityReservationId": "cr-1"}, ERROR, "capacityReservationId"),
        ({"capacityReservationId": RESERVATION, "spotMarketOptions": {}}, ERROR, "capacityReservationId"),
        ({"capacityReservationId": RESERVATION, "marketType": "CapacityBlock"}, None, None),
        ({"marketType": "CapacityBlock"}, ERROR, "marketType"),
        ({"marketType": "OnDemand", "spotMarketOptions": {}}, ERROR, "marketType"),
        ({"placement": {"tenancy": "own"}}, ERROR, "placement.tenancy"),
        ({"placement": {"host": {"affinity": "AnyAvailable"}}}, ERROR, "placement.host"),
        (host("AnyAvailable"), None, None),
        (host(None), ERROR, "placement.host.affinity"),
        (host("DedicatedHost"), ERROR, f"{HOST_PATH}.id"),
        (host("DedicatedHost", id=HOST), None, None),
        (host("DedicatedHost", id="h-1"), ERROR, f"{HOST_PATH}.id"),
        (host("DedicatedHost", id=HOST, dynamicHostAllocation={}), ERROR, f"{HOST_PATH}.dynamicHostAllocation"),
        (host("DedicatedHost", allocationStrategy="Dynamic"), None, None),
        (host("DedicatedHost", allocationStrategy="Dynamic", id=HOST), ERROR, f"{HOST_PATH}.id"),
        (host("AnyAvailable", allocationStrategy="Dynamic"), ERROR, "placement.host.affinity"),
        (
            host("DedicatedHost", allocationStrategy="Dynamic", dynamicHostAllocation={"tags": []}),
            ERROR,
            f"{HOST_PATH}.dynamicHostAllocation.tags",
        ),
    ],
    "azure": [
        ({"vmSize": None}, WARNING, "vmSize"),
        ({"vnet": "v"}, ERROR, "subnet"),
        ({"subnet": "s"}, ERROR, "vnet"),
        ({"image": {"resourceID": None, "offer": "o"}}, ERROR, "image"),
        ({"image": {"resourceID": "/r", "type": "ID"}}, ERROR, "image.resourceID"),
        ({"osDisk": {"diskSizeGB": 0}}, ERROR, "osDisk.diskSizeGB"),
        ({"osDisk": {"diskSizeGB": 32768}}, ERROR, "osDisk.diskSizeGB"),
        ({"osDisk": {"osType": "Plan9"}}, UNWORKABLE, "osDisk.osType"),
        ({"osDisk": {"cachingType": "readonly"}}, ERROR, "osDisk.cachingType"),
        ({"osDisk": {"diskSettings": {"ephemeralStorageLocation": "Local"}}}, ERROR, "osDisk.cachingType"),
        ({"ultraSSDCapability": "On"}, ERROR, "ultraSSDCapability"),
        ({"capacityReservationGroupID": "/subscriptions/s/resourceGroups/g"}, None, None),
        ({"capacityReservationGroupID": "group"}, ERROR, "capacityReservationGroupID"),
        ({"spotVMOptions": {"maxPrice": "cheap"}}, ERROR, "spotVMOptions.maxPrice"),
        ({"dataDisks": [DISK, DISK | {"nameSuffix": "b", "lun": 63}]}, None, None),
        ({"dataDisks": [DISK, DISK | {"nameSuffix": "b"}]}, ERROR, "dataDisks[1].lun"),
        ({"dataDisks": [DISK, DISK | {"lun": 1}]}, ERROR, "dataDisks[1].nameSuffix"),
        ({"dataDisks": [DISK | {"nameSuffix": "a" * 74}]}, ERROR, "dataDisks[0].nameSuffix"),
        ({"dataDisks": [DISK | {"nameSuffix": "-a"}]}, ERROR, "dataDisks[0].nameSuffix"),
        ({"dataDisks": [DISK | {"diskSizeGB": 3}]}, ERROR, "dataDisks[0].diskSizeGB"),
        ({"dataDisks": [DISK | {"deletionPolicy": "Keep"}]}, ERROR, "dataDisks[0].deletionPolicy"),
        (
            {"dataDisks": [DISK | {"cachingType": "ReadOnly", "managedDisk": {"storageAccountType": "UltraSSD_LRS"}}]},
            ERROR,
            "dataDisks[0]",
        ),
        (boot("AzureManaged"), None, None),
        (boot("AzureManaged", customerManaged={}), ERROR, "diagnostics.boot.customerManaged"),
        (boot("CustomerManaged"), ERROR, "diagnostics.boot"),
        (confidential("VMGuestStateOnly", TPM), None, None),
        (confidential(None, TPM), ERROR, ENCRYPTION),
        (confidential("VMGuestStateOnly", {}), ERROR, SETTINGS),
        (confidential("DiskWithVMGuestState", TPM), ERROR, f"{SETTINGS}.confidentialVM.uefiSettings.secureBoot"),
        (
            confidential("DiskWithVMGuestState", TPM | {"secureBoot": "Enabled"}, encryptionAtHost=True),
            ERROR,
            "securityProfile.encryptionAtHost",
        ),
        (confidential("VMGuestStateOnly", TPM) | {"securityProfile": None}, ERROR, ENCRYPTION),
        ({"securityProfile": {"settings": {"securityType": "TrustedLaunch"}}}, ERROR, SETTINGS),
        ({"securityProfile": {"settings": {"trustedLaunch": {"uefiSettings": TPM}}}}, ERROR, SETTINGS),
    ],
    "gcp": [
        ({"region": None}, ERROR, "region"),
        ({"zone": "us-west1-a"}, ERROR, "region"),
        ({"zone": None}, ERROR, "zone"),
        ({"machineType": "N1-Standard-4"}, WARNING, "machineType"),
        ({"userDataSecret": {}}, ERROR, "userDataSecret.name"),
        ({"networkInterfaces": [{"network": "n"}]}, ERROR, "networkInterfaces[0].subnetwork"),
        ({"disks": [BOOT | {"sizeGb": 15}]}, ERROR, "disks[0].sizeGb"),
        ({"disks": [BOOT | {"type": "pd-extreme"}]}, ERROR, "disks[0].type"),
        ({"disks": [{"image": "rhcos"}]}, UNWORKABLE, "disks"),
        ({"serviceAccounts": None}, WARNING, "serviceAccounts"),
        ({"serviceAccounts": [{"email": "e"}]}, ERROR, "serviceAccounts[0].scopes"),
        ({"serviceAccounts": SPECS["gcp"]["serviceAccounts"] * 2}, ERROR, "serviceAccounts"),
        ({"provisioningModel": "Standard"}, ERROR, "provisioningModel"),
        ({"provisioningModel": "Spot", "preemptible": True}, ERROR, "provisioningModel"),
        ({"provisioningModel": "Spot", "restartPolicy": "Always"}, UNWORKABLE, "restartPolicy"),
        ({"onHostMaintenance": "MIGRATE"}, ERROR, "onHostMaintenance"),
        ({"onHostMaintenance": "Migrate", "machineType": "a2-highgpu-1g"}, ERROR, "onHostMaintenance"),
        ({"gpus": [{"type": "a"}, {"type": "b"}]}, ERROR, "gpus"),
        ({"gpus": [{"type": "a"}], "machineType": "a2-highgpu-1g"}, ERROR, "gpus"),
        ({"gpus": [{"type": "nvidia-tesla-a100"}]}, ERROR, "gpus[0].type"),
        (
            {"shieldedInstanceConfig": {"virtualizedTrustedPlatformModule": "Disabled"}},
            ERROR,
            "shieldedInstanceConfig.virtualizedTrustedPlatformModule",
        ),
        ({"confidentialCompute": "Enabled", "machineType": "c3d-standard-4"}, ERROR, "onHostMaintenance"),
        ({"confidentialCompute": "Enabled", "onHostMaintenance": "Terminate"}, ERROR, "machineType"),
    ],
    "openstack": [
        ({"flavor": None}, UNWORKABLE, "flavor"),
        ({"image": None}, UNWORKABLE, "image"),
        ({"tags": "a"}, UNWORKABLE, "tags"),
        ({"cloudName": None}, UNWORKABLE, "cloudName"),
        ({"cloudsSecret": {"name": None, "namespace": "other"}}, UNWORKABLE, "cloudsSecret.name"),
        ({"networks": None}, UNWORKABLE, "networks"),
        ({"networks": None, "ports": [{"fixedIPs": [{"subnetID": "s"}]}]}, None, None),
        ({"ports": [{"nameSuffix": "x"}]}, UNWORKABLE, "ports[0].networkID"),
        ({"tags": [f"t{number}" for number in range(48)]}, None, None),
        ({"tags": [f"t{number}" for number in range(49)]}, UNWORKABLE, "tags"),
        ({"rootVolume": {"diskSize": "20", "sourceType": "image"}}, None, None),
        ({"flavour": "big"}, WARNING, "flavour"),
    ],
    "vsphere": [
        ({"template": None}, ERROR, "template"),
        ({"workspace": {"server": None}}, ERROR, "workspace.server"),
        ({"workspace": {"server": "https://vcenter.example.test"}}, UNWORKABLE, "workspace.server"),
        ({"numCPUs": 6, "numCoresPerSocket": 4}, WARNING, "numCoresPerSocket"),
        ({"workspace": {"folder": "/dc/vm/ours"}}, None, None),
        ({"workspace": {"folder": "ours"}}, ERROR, "workspace.folder"),
        ({"workspace": {"vmGroup": "g" * 81}}, ERROR, "workspace.vmGroup"),
        ({"workspace": {"datacenter": None}}, WARNING, "workspace.datacenter"),
        ({"network": None}, ERROR, "network.devices"),
        ({"network": {"devices": [{"networkName": "n"}] * 11}}, ERROR, "network.devices"),
        ({"network": {"devices": [{"networkName": "n", "gateway": "x"}]}}, UNWORKABLE, "network.devices[0].gateway"),
        ({"numCPUs": 1}, WARNING, "numCPUs"),
        ({"cloneMode": "linkedClone"}, WARNING, "diskGiB"),
        ({"tagIDs": ["urn:vmomi:InventoryServiceTag:5736bf56-49f5-4667-b38c-b97e09dc9578:GLOBAL"]}, None, None),
        ({"tagIDs": ["blue"]}, ERROR, "tagIDs[0]"),
        ({"dataDisks": [{"name": "a" * 80, "sizeGiB": 16384}]}, None, None),
        ({"dataDisks": [{"name": "a" * 81, "sizeGiB": 1}]}, ERROR, "dataDisks[0].name"),
        ({"dataDisks": [{"name": "a"}]}, ERROR, "dataDisks[0].sizeGiB"),
    ],
}


def stored(body):
    return reviewer().default(body)[0]


@pytest.mark.parametrize("cloud", CASES)
@pytest.mark.parametrize("build", [machine, machine_set])
def test_a_sound_spec_passes_in_silence(cloud, build):
    assert said(build(spec(cloud))) == []


@pytest.mark.parametrize(
    ("cloud", "change", "severity", "field"), [(cloud, *case) for cloud, cases in CASES.items() for case in cases]
)
def test_one_mistake_gives_one_finding(cloud, change, severity, field):
    findings = said(machine(spec(cloud, change)))
    assert findings == ([(severity, field)] if severity else [])


def test_a_name_that_is_too_long_for_a_vsphere_vm_is_told():
    assert said(machine(spec("vsphere"), "a" * 40 + "." + "b" * 39)) == []
    assert said(machine(spec("vsphere"), "a" * 40 + "." + "b" * 40)) == [(UNWORKABLE, "metadata.name")]


def test_azures_rules_follow_the_cluster():
    value = spec("azure", {"publicIP": True, "spotVMOptions": {}})
    assert said(machine(value), platform_status={"cloudName": "AzurePublicCloud"}) == []
    government = {"cloudName": "AzureUSGovernmentCloud"}
    assert said(machine(value), private=True, platform_status=government) == [
        (ERROR, "publicIP"),
        (WARNING, "spotVMOptions"),
    ]


def test_a_set_is_admitted_with_a_warning_where_only_its_machines_would_be_refused():
    value, master = spec("aws", host("AnyAvailable")), {"metadata": {"labels": {keys.ROLE_LABEL: "master"}}}
    assert said(machine(value, **master)) == [(ERROR, "placement.tenancy")]
    assert said(machine_set(value, spec={"template": master})) == [(UNWORKABLE, "placement.tenancy")]


def test_the_platform_picks_the_rules_and_another_platform_passes_unchecked():
    assert (ERROR, "region") in said(machine(spec("aws")), platform="gcp", openshift=True)
    assert said(machine({"kind": "NutanixMachineProviderConfig"}), platform="nutanix") == []
    assert said(machine(None), platform="baremetal") == []


LABEL = f"labels[{keys.CLUSTER_LABEL}]"
OWN_FIELDS = {
    "unmatched selector": ({"spec": {"selector": {"matchLabels": {"a": "b"}}}}, ERROR, "spec.template.metadata.labels"),
    "unfit label": ({"spec": {"selector": {"matchLabels": {"a": "b c"}}}}, ERROR, "spec.selector.matchLabels.a"),
    "unknown operator": (
        {"spec": {"selector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}},
        ERROR,
        "spec.selector.matchExpressions[0].operator",
    ),
    "empty selector": ({"spec": {"selector": None}}, UNWORKABLE, "spec.selector"),
    "lone bound": ({"metadata": {"annotations": {MIN_SIZE: "1"}}}, WARNING, f"metadata.annotations[{MIN_SIZE}]"),
    "unknown effect": (
        {"spec": {"template": {"spec": {"taints": [{"key": "a", "effect": "Noschedule"}]}}}},
        UNWORKABLE,
        "spec.template.spec.taints[0].effect",
    ),
}


@pytest.mark.parametrize(("change", "severity", "field"), OWN_FIELDS.values(), ids=list(OWN_FIELDS))
def test_a_sets_own_fields(change, severity, field):
    assert said(machine_set(spec("aws"), **change)) == [(severity, field)]


def test_another_clusters_label_is_told_but_not_refused():
    assert said(machine(spec("aws")), cluster_id="other") == [(UNWORKABLE, f"metadata.{LABEL}")]
    assert said(machine_set(spec("aws")), cluster_id="other") == [(UNWORKABLE, f"spec.template.metadata.{LABEL}")]


def test_a_selector_is_immutable():
    old = stored(machine_set(spec("aws")))
    new = patched(old, {"spec": {"selector": {"matchLabels": {keys.CLUSTER_LABEL: None}}}})
    assert said(new, old) == [(ERROR, "spec.selector")]


def test_an_update_answers_only_for_what_it_breaks():
    old = stored(machine(spec("aws", {"marketType": "Cheap"})))
    assert said(patched(old, {"spec": {"providerID": "aws:///i-1"}}), old) == []
    broken = patched(old, {"spec": {"providerSpec": {"value": {"instanceType": None}}}})
    assert said(broken, old) == [(ERROR, "instanceType")]


@pytest.mark.parametrize("stage", ["preDrain", "preTerminate"])
def test_a_deleting_machines_hooks_can_only_go(stage):
    def hooked(*owners, deleting="2030-01-01T00:00:00Z"):
        hooks = {stage: [{"name": f"hook{index}", "owner": owner} for index, owner in enumerate(owners)]}
        return stored(machine(spec("aws"), spec={"lifecycleHooks": hooks}, metadata={"deletionTimestamp": deleting}))

    refused = [(ERROR, f"spec.lifecycleHooks.{stage}")]
    assert said(hooked(), hooked("etcd")) == []
    assert said(hooked("other"), hooked("etcd")) == refused
    assert said(hooked("etcd", "other"), hooked("etcd")) == refused
    assert said(hooked("other", deleting=None), hooked("etcd", deleting=None)) == []
