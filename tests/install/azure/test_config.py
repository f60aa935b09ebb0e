"""The config, the names and the specs."""

from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest
import yaml

from nodesmith.install.config.reader import read_config
from nodesmith.install.directory import read_one
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.azure.install import storage
from nodesmith.providers.azure.install.names import Names
from tests.install.site import PULL_SECRET
from tests.support.cluster import patched
from tests.support.shared import shared

BASE = {
    "apiVersion": "v1",
    "metadata": {"name": "demo"},
    "baseDomain": "example.test",
    "pullSecret": PULL_SECRET,
    "platform": {"azure": {"region": "East US", "baseDomainResourceGroupName": "dns"}},
}
NETWORK = {"virtualNetwork": "own", "networkResourceGroupName": "network"}
IDENTITY = {
    "type": "UserAssigned",
    "userAssignedIdentities": [{"name": "a", "subscription": "b", "resourceGroup": "c"}],
}
AZURE = "platform.azure"


def azure(**settings):
    return {"platform": {"azure": settings}}


CASES = {
    "the installer's own empty values": (
        azure(outboundType="", cloudName="")
        | {"controlPlane": azure(type="", osDisk={"diskSizeGB": 0, "diskType": ""}, osImage={"sku": ""}, zones=[1])},
        {},
    ),
    "legacy subnets": (
        azure(**NETWORK, controlPlaneSubnet="a", computeSubnet="b"),
        {f"{AZURE}.controlPlaneSubnet": "warning", f"{AZURE}.computeSubnet": "warning"},
    ),
    "a legacy gateway": (azure(outboundType="NatGateway"), {f"{AZURE}.outboundType": "warning"}),
    "a network without subnets": (azure(**NETWORK), {f"{AZURE}.subnets": "error"}),
    "a network's group without a network": (
        azure(networkResourceGroupName="network"),
        {f"{AZURE}.networkResourceGroupName": "warning"},
    ),
    "a pool that opts out of the default identity": (
        azure(defaultMachinePlatform={"identity": IDENTITY}) | {"controlPlane": azure(identity={"type": "None"})},
        {},
    ),
    "every mark that the installer allows in a tag": (azure(userTags={"a": "_.=+,-/:;<>?@"}), {}),
    "routing without a network": (azure(outboundType="UserDefinedRouting"), {f"{AZURE}.virtualNetwork": "error"}),
    "no public zone": (azure(baseDomainResourceGroupName=None), {f"{AZURE}.baseDomainResourceGroupName": "error"}),
    "none is needed": (azure(baseDomainResourceGroupName=None) | {"publish": "Internal"}, {}),
    "a path for a name": (azure(resourceGroupName="a/../b"), {f"{AZURE}.resourceGroupName": "error"}),
    "a reserved word": ({"metadata": {"name": "my-windows"}}, {"metadata.name": "error"}),
    "a reserved tag": (azure(userTags={"Name": "x", "cost": 42}), {f"{AZURE}.userTags.Name": "error"}),
    "Stack Hub": (azure(cloudName="AzureStackCloud"), {f"{AZURE}.cloudName": "error"}),
    "a slow disk": (
        azure(defaultMachinePlatform={"osDisk": {"diskType": "standard_lrs"}}),
        {f"{AZURE}.defaultMachinePlatform.osDisk.diskType": "error"},
    ),
}


@pytest.mark.parametrize(("patch", "expected"), CASES.values(), ids=list(CASES))
def test_each_finding_has_its_path(patch, expected, tmp_path):
    (path := tmp_path / "install-config.yaml").write_text(yaml.safe_dump(patched(BASE, patch)))
    assert {each.field: each.severity for each in read_config(read_one(path)).findings} == expected


def test_a_pools_own_image_does_not_take_the_plan_of_the_default_one(tmp_path):
    image = {"publisher": "a", "offer": "b", "sku": "c", "version": "1"}
    patch = azure(defaultMachinePlatform={"osImage": image | {"plan": "NoPurchasePlan"}})
    patch["controlPlane"] = azure(osImage=image | {"offer": "sold"})
    (path := tmp_path / "install-config.yaml").write_text(yaml.safe_dump(patched(BASE, patch)))
    plans = {pool.role: pool.settings.os_image.plan for pool in read_config(read_one(path)).config.pools}
    assert plans == {"master": "WithPurchasePlan", "worker": "NoPurchasePlan"}


def test_a_storage_account_is_upstreams_if_that_fits_and_otherwise_keeps_the_random_end():
    assert Names("ocp4-9p5nn").storage_account == "ocp49p5nnsa"
    assert Names("abcdefghijklmnopqrstu-9p5nn").storage_account == "abcdefghijklmnopq9p5nnsa"


def test_a_signature_is_that_of_microsofts_library():
    from azure.storage.blob._shared_access_signature import BlobSharedAccessSignature

    key, expiry = "c2VjcmV0", datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
    theirs = BlobSharedAccessSignature("account", account_key=key)
    theirs.x_ms_version = storage.VERSION
    token = theirs.generate_blob("ignition", "bootstrap.ign", permission="r", expiry=expiry, protocol="https")
    assert storage.signature("account", key, storage.IGNITION, "r", expiry) == dict(parse_qsl(token))


async def test_the_manifests_are_the_installers_but_for_what_later_releases_changed(site):
    config = yaml.safe_load(shared("upstream/install-configs/azure-default-workers.yaml").read_text())
    await site.manifests(directory := site.openshift_directory(config, "ocp4-9p5nn"))
    ours = {(body := yaml.safe_load(path.read_text()))["metadata"]["name"]: body for path in directory.machine_files()}
    gallery = "/resourceGroups/ocp4-9p5nn-rg/providers/Microsoft.Compute/galleries/gallery_ocp4_9p5nn"
    both = {
        "apiVersion": "machine.openshift.io/v1beta1",  # the group was renamed
        "image": {"resourceID": f"{gallery}/images/ocp4-9p5nn-gen2"},  # a gallery replaced the managed image
        "publicLoadBalancer": "ocp4-9p5nn",  # Machines now name their balancers
        "acceleratedNetworking": True,  # now the default
    }
    changed = {
        "machine-master-installer-legacy": both
        | {
            "internalLoadBalancer": "ocp4-9p5nn-internal",
            "diagnostics": {"boot": {"storageAccountType": "AzureManaged"}},
        },
        "machineset-installer-legacy": both | {"vmSize": "Standard_D4as_v5"},  # today's default
    }
    del changed["machine-master-installer-legacy"][
        "acceleratedNetworking"
    ]  # its zones are given, so Azure is not asked
    for name, differences in changed.items():
        real = yaml.safe_load(shared(f"upstream/manifests/azure/{name}.yaml").read_text())
        theirs, mine = [
            (each["spec"].get("template") or each)["spec"]["providerSpec"]["value"]
            for each in (real, ours[real["metadata"]["name"]])
        ]
        written = {key: value for key, value in theirs.items() if value not in ("", None) and key != "metadata"}
        assert mine == written | differences


async def test_manifests_need_credentials_only_to_find_the_zones(site, monkeypatch):
    monkeypatch.setenv("AZURE_AUTH_LOCATION", str(site.root / "absent.json"))
    await site.manifests(site.directory(await site.backend.config("demo", "kubeadm")), "kubeadm")
    with pytest.raises(ConfigurationError, match=r"absent\.json is missing"):
        await site.manifests(site.directory(BASE), "kubeadm")
    assert not site.backend.traffic.total()
