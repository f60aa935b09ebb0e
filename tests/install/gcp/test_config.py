"""The config, the credentials and the specs: all that needs no cloud."""

import json

import pytest
import yaml

from nodesmith.check import check_files
from nodesmith.install.config.reader import read_config
from nodesmith.install.directory import read_one
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.gcp.install.client import VARIABLES
from nodesmith.providers.gcp.install.names import Names
from tests.install.gcp.backend import PROJECT, REGION, ZONES
from tests.install.site import PULL_SECRET, infra_id_of
from tests.support.cluster import patched
from tests.support.shared import shared

BASE = {
    "apiVersion": "v1",
    "metadata": {"name": "demo"},
    "baseDomain": "example.test",
    "pullSecret": PULL_SECRET,
    "platform": {"gcp": {"projectID": PROJECT, "region": REGION}},
}
SUPPLIED = {"network": "own", "controlPlaneSubnet": "a", "computeSubnet": "b"}
DEFAULTS, MASTERS = "platform.gcp.defaultMachinePlatform", "controlPlane.platform.gcp"


def gcp(**settings):
    return {"platform": {"gcp": settings}}


def masters(**settings):
    return {"controlPlane": gcp(**settings)}


CASES = {
    "other letter cases": (gcp(region="US-Central1 ", defaultMachinePlatform={"osDisk": {"DiskSizeGB": "64"}}), {}),
    "the installer's own empty values": (
        gcp(userProvisionedDNS="Disabled", network="") | masters(type="", osImage={}, osDisk={"DiskSizeGB": 0}),
        {},
    ),
    "retired keys": (
        gcp(licenses=["https://example.test/license"], publicDNSZone={"id": "zone"}),
        {"platform.gcp.licenses": "warning", "platform.gcp.publicDNSZone": "warning"},
    ),
    "4.12's firewall switch": (
        gcp(createFirewallRules="Disabled", **SUPPLIED),
        {"platform.gcp.createFirewallRules": "warning"},
    ),
    "no project": (gcp(projectID=None), {"platform.gcp.projectID": "error"}),
    "a path for a region": (gcp(region="../global"), {"platform.gcp.region": "error"}),
    "a private endpoint": (gcp(endpoint={"name": "psc"}), {"platform.gcp.endpoint": "error"}),
    "the user's own DNS": (gcp(userProvisionedDNS="Enabled"), {"platform.gcp.userProvisionedDNS": "error"}),
    "half a network": (gcp(network="own", computeSubnet="b"), {"platform.gcp.controlPlaneSubnet": "error"}),
    "a host without a network": (gcp(networkProjectID="host"), {"platform.gcp.network": "error"}),
    "a new network without rules": (gcp(firewallRulesManagement="Unmanaged"), {"platform.gcp.network": "error"}),
    "a name from a digit": ({"metadata": {"name": "4demo"}}, {"metadata.name": "error"}),
    "a name like Google's": ({"metadata": {"name": "my-g00gle"}}, {"metadata.name": "error"}),
    "a range too small": (
        {"networking": {"machineNetwork": [{"cidr": "10.0.0.0/29"}]}},
        {"networking.machineNetwork[0].cidr": "error"},
    ),
    "labels": (
        gcp(userLabels=[{"key": "openshift-io-x", "value": 1}, {"key": "team", "value": "A B"}]),
        {"platform.gcp.userLabels[0].key": "error", "platform.gcp.userLabels[1].value": "error"},
    ),
    "a zone elsewhere": (masters(zones=[ZONES[0], "us-east1-b"]), {f"{MASTERS}.zones[1]": "error"}),
    "an inherited mistake is told once": (
        gcp(defaultMachinePlatform={"osDisk": {"diskSizeGB": 8, "diskType": "ssd"}}),
        {f"{DEFAULTS}.osDisk.diskSizeGB": "error", f"{DEFAULTS}.osDisk.diskType": "error"},
    ),
    "half a key": (
        masters(osDisk={"encryptionKey": {"kmsKey": {"name": "key"}}}),
        {f"{MASTERS}.osDisk.encryptionKey.kmsKey.keyRing": "error"},
    ),
    "an account for no key": (
        masters(osDisk={"encryptionKey": {"kmsKeyServiceAccount": "kms@example.test"}}),
        {f"{MASTERS}.osDisk.encryptionKey.kmsKey": "error"},
    ),
    "an empty key": (masters(osDisk={"encryptionKey": {}}), {}),
    "half an image": (masters(osImage={"name": "node"}), {f"{MASTERS}.osImage.project": "error"}),
    "a path for an account": (masters(serviceAccount="a/b"), {f"{MASTERS}.serviceAccount": "error"}),
    "confidential by default": (
        gcp(defaultMachinePlatform={"confidentialCompute": "Enabled"}),
        {f"{DEFAULTS}.onHostMaintenance": "error", f"{DEFAULTS}.type": "error"},
    ),
    "confidential by default, and masters of another series": (
        gcp(defaultMachinePlatform={"confidentialCompute": "Enabled", "type": "n2d-standard-4"})
        | masters(type="n2-standard-4"),
        {f"{DEFAULTS}.onHostMaintenance": "error", f"{MASTERS}.type": "error"},
    ),
    "confidential masters": (
        masters(confidentialCompute="Enabled"),
        {f"{MASTERS}.onHostMaintenance": "error", f"{MASTERS}.type": "error"},
    ),
}


@pytest.mark.parametrize(("patch", "expected"), CASES.values(), ids=list(CASES))
def test_each_finding_has_its_path(patch, expected, tmp_path):
    (path := tmp_path / "install-config.yaml").write_text(yaml.safe_dump(patched(BASE, patch)))
    findings = read_config(read_one(path)).findings
    assert {each.field: each.severity for each in findings} == expected


def test_a_project_within_a_domain_has_it_in_the_email():
    email = Names("demo-abcde", "example.com:shop", REGION).email("worker")
    assert email == "demo-abcde-w@shop.example.com.iam.gserviceaccount.com"


def specs_in(directory):
    bodies = [yaml.safe_load(path.read_text()) for path in sorted(directory.machine_files())]
    return {
        body["metadata"]["name"]: (body["spec"].get("template") or body)["spec"]["providerSpec"]["value"]
        for body in bodies
        if body["kind"] in ("Machine", "MachineSet")
    }


async def test_a_worker_is_as_in_a_real_cluster_and_takes_no_credentials(site, monkeypatch):
    monkeypatch.delenv(VARIABLES[0])
    real = yaml.safe_load(shared("upstream/manifests/gcp/machineset-infra-tainted.yaml").read_text())
    real = real["spec"]["template"]["spec"]["providerSpec"]["value"]
    image = {"project": "rhcos-cloud", "name": real["disks"][0]["image"].rpartition("/")[2]}
    pool = {"zones": ZONES[:1], "type": "N2-Highmem-16", "osDisk": {"diskSizeGB": 300}, "osImage": image}
    config = patched(
        BASE, {"metadata": {"name": "build02"}} | gcp(projectID="example-project", defaultMachinePlatform=pool)
    )
    await site.manifests(directory := site.openshift_directory(config, "build02-fmpjh"))

    del real["metadata"], real["disks"][0]["labels"]  # Go's way of writing nothing
    assert specs_in(directory)["build02-fmpjh-worker-a"] == real
    assert not site.backend.exchanges


async def test_every_pool_field_reaches_the_instances_and_zones_default_to_the_regions(site):
    gce = site.backend.gce
    tag = gce.add_tag("1234/team/blue")
    site.backend.state.zones.add(f"projects/{PROJECT}/zones/{REGION}-ai1a")
    pool = {
        "type": "c3d-standard-4",
        "tags": ["extra"],
        "secureBoot": "Enabled",
        "confidentialCompute": "AMDEncryptedVirtualization",
        "onHostMaintenance": "Terminate",
        "osDisk": {"encryptionKey": {"kmsKey": {"name": "key"}}},
    }
    marks = {
        "defaultMachinePlatform": {"osDisk": {"encryptionKey": {"kmsKey": {"name": "other", "keyRing": "ring"}}}},
        "userLabels": [{"key": "cost", "value": 42}],
        "userTags": [{"parentID": 1234, "key": "team", "value": "blue"}],
    }
    config = patched(BASE, gcp(**marks) | masters(**pool) | {"compute": [gcp(type="n4-standard-2")]})
    await site.manifests(directory := site.openshift_directory(config))
    infra_id = infra_id_of(directory)
    assert not check_files([directory.machine_manifests], cluster_id=infra_id).errors
    workers = {name: spec["disks"][0]["type"] for name, spec in specs_in(directory).items() if "-worker-" in name}
    assert workers == {f"{infra_id}-worker-{letter}": "hyperdisk-balanced" for letter in "abc"}

    await site.create(directory)
    [sent] = [each.body for each in site.backend.exchanges if each.body.get("name") == f"{infra_id}-master-2"]
    assert sent["machineType"].endswith(f"{ZONES[2]}/machineTypes/c3d-standard-4")
    assert sent["tags"]["items"] == ["extra", f"{infra_id}-control-plane", infra_id]
    assert sent["labels"] == {"cost": "42", f"kubernetes-io-cluster-{infra_id}": "owned"}
    assert sent["params"]["resourceManagerTags"] == {tag["parent"]: tag["name"]}
    assert sent["shieldedInstanceConfig"]["enableSecureBoot"]
    assert sent["confidentialInstanceConfig"]["confidentialInstanceType"] == "SEV"
    key = f"projects/{PROJECT}/locations/{REGION}/keyRings/ring/cryptoKeys/key"
    assert sent["disks"][0]["diskEncryptionKey"] == {"kmsKeyName": key}


async def test_credentials_are_found_or_their_fault_is_named(site, monkeypatch, tmp_path):
    directory, key = site.openshift_directory(BASE), json.dumps(site.backend.key)
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    faults = {
        "": "there are no Google credentials",
        str(tmp_path / "absent.json"): "cannot be read: No such file",
        key[:-40]: "is not a Google credentials file",
        key[1:]: "cannot be read",
        '{"type": "authorized_user"}': "must be of the type service_account or external_account",
    }
    for value, message in faults.items():
        monkeypatch.setenv("GOOGLE_CREDENTIALS", value)
        with pytest.raises(ConfigurationError, match=message) as refusal:
            await site.manifests(directory)
        assert site.backend.key["private_key_id"] not in str(refusal.value)

    monkeypatch.delenv("GOOGLE_CREDENTIALS")
    (tmp_path / ".gcp").mkdir()
    (tmp_path / ".gcp/osServiceAccount.json").write_text(key, encoding="utf-8-sig")
    await site.manifests(directory)
    assert len(specs_in(directory)) == 6
