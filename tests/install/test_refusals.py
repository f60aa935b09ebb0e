"""Configs that would give a cluster or manifests that cannot work."""

import json

import pytest

from nodesmith.api.findings import Severity
from nodesmith.api.manifests import parse_documents
from nodesmith.check import check_files
from nodesmith.install.config.reader import read_config
from nodesmith.install.create import create_manifests
from nodesmith.install.distributions import DISTRIBUTIONS
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.options import CreateOptions, DistributionName
from tests.install.samples import CONFIG, directory_with, errors, read
from tests.install.site import Said, file_of
from tests.support.cluster import patched

JOIN = "networking.ovnKubernetesConfig.ipv4.internalJoinSubnet"
AZURE = {"region": "centralus", "baseDomainResourceGroupName": "dns", "defaultMachinePlatform": {"zones": ["1"]}}
GCP = {"projectID": "demo-project", "region": "us-central1", "defaultMachinePlatform": {"zones": ["us-central1-a"]}}
# For each platform whose providerSpec names the image: a config without one, the field that lacks it, and an image.
WITHOUT_IMAGE = {
    "aws": ({"defaultMachinePlatform": {"amiID": None}}, "amiID", "ami-0123456789abcdef0"),
    "azure": (AZURE, "osImage", {"publisher": "p", "offer": "o", "sku": "s", "version": "1.0.0"}),
    "gcp": (GCP, "osImage", {"project": "demo-project", "name": "node"}),
}


def on(platform, settings):
    return {"platform": {"aws": None} | {platform: settings}}


def ovn(join=None, **ranges):
    moved = {"ovnKubernetesConfig": {"ipv4": {"internalJoinSubnet": join}}} if join else {}
    return {"networking": {"networkType": "OVNKubernetes", **moved, **ranges}}


@pytest.mark.parametrize(
    "cidr", ["100.64.8.0/22", "100.88.8.0/22", "169.254.8.0/22", "fd98::/112", "fd97::/112", "fd69::/112"]
)
def test_no_range_may_overlap_one_of_ovns(cidr):
    entries = {
        "machineNetwork": {"cidr": cidr},
        "clusterNetwork": {"cidr": cidr, "hostPrefix": 0},
        "serviceNetwork": cidr,
    }
    for key, entry in entries.items():
        assert "OVN-Kubernetes" in errors(read(ovn(**{key: [entry]})))[f"networking.{key}[0]"]


def test_a_join_subnet_that_is_moved_frees_the_usual_one_and_is_judged_itself():
    assert not read(ovn("100.70.0.0/16", serviceNetwork=["100.64.0.0/16"])).findings
    for join in ("10.128.0.0/16", "10.0.0.0/16", "172.30.0.0/16", "100.88.0.0/16", "100.70.0.0/23", "fd00::/64", "x"):
        assert list(errors(read(ovn(join)))) == [JOIN], join


def test_a_key_of_the_network_operator_moves_nothing():
    moved = {"ipv4": {"internalTransitSwitchSubnet": "100.70.0.0/16"}}
    reading = read(ovn(ovnKubernetesConfig=moved, serviceNetwork=["100.88.0.0/16"]))
    assert (len(reading.findings), list(errors(reading))) == (2, ["networking.serviceNetwork[0]"])


@pytest.mark.parametrize(
    ("network_type", "distribution", "severities"),
    [
        (None, DistributionName.OPENSHIFT, [Severity.ERROR]),
        (None, None, [Severity.WARNING]),
        (None, DistributionName.KUBEADM, []),
        ("OVN-Kubernetes", DistributionName.OPENSHIFT, [Severity.WARNING]),
        ("Calico", DistributionName.OPENSHIFT, []),
    ],
)
def test_ovns_ranges_bind_only_a_cluster_that_runs_it(network_type, distribution, severities):
    body = patched(CONFIG, {"networking": {"networkType": network_type, "serviceNetwork": ["100.64.0.0/16"]}})
    (document,) = parse_documents(json.dumps(body).encode(), "install-config.yaml")
    assert [
        finding.severity for finding in read_config(document, DISTRIBUTIONS.get(distribution)).findings
    ] == severities


def test_a_name_that_azure_reserves_is_refused():
    def is_refused(name):
        return "metadata.name" in errors(read(on("azure", AZURE) | {"metadata": {"name": name}}))

    assert all(map(is_refused, ("exchange", "access", "o365", "web.config", "login-1", "my-windows")))
    assert not any(map(is_refused, ("exchange1", "my-office", "web-config", "blogin")))


async def write_manifests(directory, clock, distribution=DistributionName.OPENSHIFT):
    await create_manifests(directory, CreateOptions(distribution=distribution), clock, Said())


async def refusal_of(command):
    with pytest.raises(ConfigurationError) as refusal:
        await command
    return "\n".join(refusal.value.details)


@pytest.mark.parametrize("distribution", DistributionName)
@pytest.mark.parametrize("cloud", WITHOUT_IMAGE)
async def test_manifests_are_written_only_with_an_image_and_then_pass_check(tmp_path, clock, cloud, distribution):
    settings, field, image = WITHOUT_IMAGE[cloud]
    directory = directory_with(tmp_path, on(cloud, settings))
    refusal = await refusal_of(write_manifests(directory, clock, distribution))
    assert f"{field}: is required" in refusal
    assert ("--stream" in refusal) == (distribution is DistributionName.OPENSHIFT)
    assert not directory.machine_files()

    directory_with(tmp_path, on(cloud, patched(settings, {"defaultMachinePlatform": {field: image}})))
    await write_manifests(directory, clock, distribution)
    assert not check_files([tmp_path]).errors


async def test_a_config_whose_manifests_the_webhook_would_deny_writes_none(tmp_path, clock):
    azure = patched(AZURE, {"defaultMachinePlatform": {"osImage": WITHOUT_IMAGE["azure"][2]}})
    directory = directory_with(tmp_path, on("azure", azure | {"region": "a" * 60}))
    assert "machineset-0.yaml: " in await refusal_of(write_manifests(directory, clock))
    assert not directory.machine_files()


async def test_an_edit_whose_text_would_change_is_refused(tmp_path, clock):
    await write_manifests(directory := directory_with(tmp_path), clock)
    file = file_of(directory, "worker-machineset-0")
    file.write_text(
        file.read_text().replace("instanceType: m6i.xlarge", "instanceType: m6i.xlarge\n          keyName: 007")
    )
    assert "keyName: 007 is read as 7" in await refusal_of(write_manifests(directory, clock))
