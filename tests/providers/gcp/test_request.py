"""What each field of the spec becomes. The back end checks every body against Google's discovery document."""

import pytest

from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, Unauthorized
from tests.providers.gcp.backend import BOOT_DISK, IMAGE, INTERFACE, PROJECT, REGION, REGION_PATH, ZONE_PATH
from tests.support.backend import CLUSTER_ID

OWNED = {f"kubernetes-io-cluster-{CLUSTER_ID}": "owned"}
SHIELDS = ("enableSecureBoot", "enableVtpm", "enableIntegrityMonitoring")
STOPS = {"onHostMaintenance": "TERMINATE", "automaticRestart": False}


def shields(*switches):
    return dict(zip(SHIELDS, switches, strict=True))


async def test_an_installers_spec(project):
    assert await project.machine().begin() == {
        "name": "worker-a",
        "machineType": f"{ZONE_PATH}/machineTypes/n2-standard-4",
        "labels": OWNED,
        "tags": {"items": [f"{CLUSTER_ID}-worker"]},
        "disks": [
            {
                "boot": True,
                "autoDelete": True,
                "initializeParams": {
                    "sourceImage": IMAGE,
                    "diskSizeGb": "128",
                    "diskType": f"{ZONE_PATH}/diskTypes/pd-ssd",
                    "description": "Deleted with Machine uid-worker-a",
                    "labels": OWNED,
                },
            }
        ],
        "networkInterfaces": [
            {
                "network": f"projects/{PROJECT}/global/networks/{INTERFACE['network']}",
                "subnetwork": f"{REGION_PATH}/subnetworks/{INTERFACE['subnetwork']}",
            }
        ],
        "serviceAccounts": [{"email": f"worker@{PROJECT}.iam.gserviceaccount.com", "scopes": ["cloud-platform"]}],
        "metadata": {"items": [{"key": "user-data", "value": '{"ignition": {"version": "3.2.0"}}'}]},
        "shieldedInstanceConfig": shields(False, True, True),
        "canIpForward": False,
        "deletionProtection": False,
    }


FIELDS = {
    "spot": ({"provisioningModel": "spot"}, {"scheduling": {"provisioningModel": "SPOT"} | STOPS}),
    "preemptible": ({"preemptible": True}, {"scheduling": {"preemptible": True} | STOPS}),
    "maintenance and restart": (
        {"onHostMaintenance": "Migrate", "restartPolicy": "Always"},
        {"scheduling": {"onHostMaintenance": "MIGRATE", "automaticRestart": True}},
    ),
    "a GPU that no list names, on a custom type": (
        {"gpus": [{"type": "nvidia-next"}], "machineType": "n1-custom-4-16384"},
        {
            "machineType": f"{ZONE_PATH}/machineTypes/custom-4-16384",
            "guestAccelerators": [
                {"acceleratorType": f"{ZONE_PATH}/acceleratorTypes/nvidia-next", "acceleratorCount": 1}
            ],
            "scheduling": {"onHostMaintenance": "TERMINATE"},
        },
    ),
    "a type that comes with GPUs": (
        {"machineType": "g2-standard-4"},
        {"scheduling": {"onHostMaintenance": "TERMINATE"}},
    ),
    "a technology that cannot migrate": (
        {"confidentialCompute": "IntelTrustedDomainExtensions"},
        {"scheduling": {"onHostMaintenance": "TERMINATE"}},
    ),
    "shields": (
        {"shieldedInstanceConfig": {"secureBoot": "Enabled", "integrityMonitoring": "disabled"}},
        {"shieldedInstanceConfig": shields(True, True, False)},
    ),
    "confidential": (
        {"confidentialCompute": "Enabled"},
        {"confidentialInstanceConfig": {"enableConfidentialCompute": True}},
    ),
    **{
        name: (
            {"confidentialCompute": policy},
            {"confidentialInstanceConfig": {"enableConfidentialCompute": True, "confidentialInstanceType": name}},
        )
        for name, policy in {
            "SEV": "AMDEncryptedVirtualization",
            "SEV_SNP": "AMDEncryptedVirtualizationNestedPaging",
            "TDX": "IntelTrustedDomainExtensions",
        }.items()
    },
    "flags": ({"canIPForward": True, "deletionProtection": "true"}, {"canIpForward": True, "deletionProtection": True}),
    "metadata replaces the user data": (
        {"gcpMetadata": [{"key": "port", "value": 80}, {"key": "user-data", "value": "mine"}, {"key": "empty"}]},
        {
            "metadata": {
                "items": [
                    {"key": "user-data", "value": "mine"},
                    {"key": "port", "value": "80"},
                    {"key": "empty", "value": ""},
                ]
            }
        },
    ),
    "as people write": (
        {"machineType": " N1-Standard-4", "zone": "US-Central1-A", "region": None, "labels": {"a": 1, "b": None}},
        {"machineType": f"{ZONE_PATH}/machineTypes/n1-standard-4", "labels": {"a": "1", "b": ""} | OWNED},
    ),
}


@pytest.mark.parametrize(("spec", "sent"), FIELDS.values(), ids=list(FIELDS))
async def test_fields(project, spec, sent):
    body = await project.machine(**spec).begin()
    assert {name: body.get(name) for name in sent} == sent


async def test_disks_and_a_shared_network(project, backend):
    backend.state.add(subnetwork := f"projects/host/regions/{REGION}/subnetworks/shared")
    key = {"kmsKey": {"name": "Key", "keyRing": "ring", "location": "global"}, "kmsKeyServiceAccount": "kms@example"}
    body = await project.machine(
        disks=[{"sizeGb": "64", "labels": {"use": "data"}, "encryptionKey": key}, BOOT_DISK],
        networkInterfaces=[{"subnetwork": "shared", "projectID": "host", "publicIP": True}],
    ).begin()

    assert body["disks"][1] == {
        "boot": False,
        "autoDelete": False,
        "initializeParams": {"diskSizeGb": "64", "labels": {"use": "data"} | OWNED},
        "diskEncryptionKey": {
            "kmsKeyName": f"projects/{PROJECT}/locations/global/keyRings/ring/cryptoKeys/Key",
            "kmsKeyServiceAccount": "kms@example",
        },
    }
    assert body["networkInterfaces"] == [{"subnetwork": subnetwork, "accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]}]


IMAGES = {
    "own": f"projects/{PROJECT}/global/images/own",
    "global/images/family/nodes": f"projects/{PROJECT}/global/images/family/nodes",
    "projects/other/global/images/family/nodes": "projects/other/global/images/family/nodes",
    "https://www.googleapis.com/compute/v1/projects/other/global/images/own": "projects/other/global/images/own",
}


@pytest.mark.parametrize(("written", "path"), IMAGES.items())
async def test_an_image_without_uefi_is_launched_unshielded_and_the_spec_says_so(project, backend, written, path):
    backend.gce.catalogue.add_image(path, uefi=False)
    machine = project.machine(disks=[BOOT_DISK | {"image": written}], shieldedInstanceConfig={})

    defaults = (await machine.create()).spec_defaults

    body = backend.inserts()[0].body
    assert body["disks"][0]["initializeParams"]["sourceImage"] == path
    assert body["shieldedInstanceConfig"] == shields(False, False, False)
    assert list(defaults["shieldedInstanceConfig"].values()) == ["Disabled"] * 3
    assert (await machine.find()).spec_defaults == {}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_windows_gets_its_script_unwrapped(project, newline):
    project.set_user_data(f"<powershell>Start-Service sshd</powershell>{newline}<persist>true</persist>{newline}")
    machine = project.machine()
    machine.labels["machine.openshift.io/os-id"] = "Windows"

    items = (await machine.begin())["metadata"]["items"]
    assert items == [{"key": "sysprep-specialize-script-ps1", "value": "Start-Service sshd"}]


async def test_the_spec_outranks_the_cluster_and_nothing_outranks_ownership(project, backend):
    tags = [backend.gce.add_tag(name) for name in ("42/env/dev & test", "42/team/core")]
    project.env.platforms["gcp"] = {
        "resourceLabels": [{"key": "env", "value": "prod"}, {"key": "team", "value": "core"}],
        "resourceTags": [
            {"parentID": "42", "key": "env", "value": "prod"},
            {"parentID": "42", "key": "team", "value": "core"},
        ],
    }
    spec = {
        "labels": {"env": "dev"} | dict.fromkeys(OWNED, "shared"),
        "resourceManagerTags": [{"parentID": 42, "key": "env", "value": "dev & test"}],
    }
    await project.machine("first", **spec).begin()
    body = await project.machine(**spec).begin()

    bound, disk = {tag["parent"]: tag["name"] for tag in tags}, body["disks"][0]["initializeParams"]
    assert body["labels"] == {"env": "dev", "team": "core"} | OWNED
    assert disk["labels"] == {"env": "prod", "team": "core"} | OWNED
    assert body["params"]["resourceManagerTags"] == disk["resourceManagerTags"] == bound
    reads = backend.traffic.reads
    assert (reads["tagValues.getNamespaced"], reads["images.get"], reads["machineTypes.list"]) == (2, 1, 1)


MISTAKES = {
    "zone: is required": {"zone": None},
    "zone: 'a/../b' is not a valid name": {"zone": "a/../b"},
    "zone: the zone us-central1-z does not exist": {"zone": "us-central1-z"},
    "projectID: the project absent does not exist": {"projectID": "absent"},
    "region: the zone us-central1-a is not in us-east1": {"region": "us-east1"},
    "machineType: is required": {"machineType": ""},
    "machineType: 'z9-custom-4-4096' is of the series z9": {"machineType": "z9-custom-4-4096"},
    "disks: exactly one must have boot": {"disks": [{"boot": True}]},
    "disks[0].image: 'a?b' must be": {"disks": [BOOT_DISK | {"image": "a?b"}]},
    "disks[1].image: images.get: notFound": {"disks": [{}, BOOT_DISK | {"image": "absent"}]},
    "networkInterfaces: at least one": {"networkInterfaces": []},
    "targetPools[0]: '' must be a name": {"targetPools": [""]},
    "gpus: an instance takes only one": {"gpus": [{"type": "a"}, {"type": "b"}]},
    "provisioningModel: cannot be combined": {"preemptible": True, "provisioningModel": "Spot"},
    "restartPolicy: cannot be Always": {"provisioningModel": "Spot", "restartPolicy": "Always"},
    "labels: add up to 33": {"labels": {f"k{n}": "" for n in range(33)}},
    "resourceManagerTags: add up to 51": {
        "resourceManagerTags": [{"parentID": "1", "key": f"k{n}", "value": "v"} for n in range(51)]
    },
}


async def test_each_mistake_is_named_by_its_field_before_anything_is_made(project, backend):
    for said, spec in MISTAKES.items():
        with pytest.raises(InvalidConfiguration) as refusal:
            await project.machine(**spec).begin()
        assert str(refusal.value).startswith(f"spec.providerSpec.value.{said}")
    assert not backend.traffic.changes


@pytest.mark.parametrize("name", ["worker.example.com", "1234", "w" * 64])
async def test_a_name_that_gce_would_refuse_is_never_sent(project, backend, name):
    machine = project.machine(name)
    with pytest.raises(InvalidConfiguration, match=r"^metadata\.name"):
        await machine.begin()
    await machine.delete()
    assert backend.exchanges == []


async def test_a_cluster_id_that_no_label_can_hold_is_named(project):
    machine = project.machine()
    machine.labels["machine.openshift.io/cluster-api-cluster"] = project.env.cluster_id = "My.Cluster"
    with pytest.raises(InvalidConfiguration, match=r"the cluster's id 'My\.Cluster'"):
        await machine.begin()


async def test_an_unreadable_tag_is_named_and_waited_for(project):
    with pytest.raises(Unauthorized, match="the tag 42/env/x does not exist or may not be read"):
        await project.machine(resourceManagerTags=[{"parentID": "42", "key": "env", "value": "x"}]).plan()


async def test_binary_user_data_is_waited_out(project):
    project.set_user_data(b"\x1f\x8b\x08")
    with pytest.raises(MissingInput, match="not UTF-8"):
        await project.machine().plan()
