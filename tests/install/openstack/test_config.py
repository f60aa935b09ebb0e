"""What needs no cloud: the config, the manifests, credentials and addresses."""

import ipaddress
from unittest.mock import Mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.check import check_files
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.openstack.credentials import read_cloud
from nodesmith.providers.openstack.install.credentials import SECRET, sign_in
from nodesmith.providers.openstack.install.network import allocation_pools
from nodesmith.standalone import StandaloneEnvironment
from tests.install.openstack.backend import on_openstack
from tests.install.site import Site
from tests.support.cluster import patched
from tests.support.shared import shared

BASE = {"apiVersion": "v1", "baseDomain": "example.com", "metadata": {"name": "demo"}} | on_openstack(
    defaultMachinePlatform={"type": "m1.xlarge"}
)
OWN_PORT = {"fixedIPs": [{"subnet": {"name": "nodes"}}]}
SUBNET = "0e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d10"


@pytest.fixture
def site(clock, tmp_path):
    """With no credentials anywhere."""
    return Site(
        "openstack", Mock(stream=lambda: {"architectures": {}}, upstream_metadata=lambda *_: {}), clock, tmp_path
    )


async def written(site, config, infra_id="demo-bcdfg"):
    await site.manifests(directory := site.openshift_directory(config, infra_id))
    report = check_files([directory.config, directory.machine_manifests], cluster_id=infra_id)
    assert not report.errors, report.as_text()
    bodies = [yaml.safe_load(path.read_text()) for path in directory.machine_files()]
    return {body["metadata"]["name"]: body for body in bodies}


def spec_of(body):
    return body["spec"].get("template", body)["spec"]["providerSpec"]["value"]


def machines(cidr):
    return {"networking": {"machineNetwork": [{"cidr": cidr}]}}


def pool(**settings):
    return on_openstack(defaultMachinePlatform=settings)


MISTAKES = {
    "metadata.name: cannot have a dot": {"metadata": {"name": "a.b"}},
    "publish: OpenStack has no Internal": {"publish": "Internal"},
    "compute[0].architecture: must be": {"compute": [{"architecture": "arm64"}]},
    "controlPlane.platform.openstack.type: is required": pool(type=None),
    "rootVolume.size: is required": pool(rootVolume={"types": ["a"]}),
    "rootVolume.types: is required with zones": pool(rootVolume={"size": 9, "zones": ["a"]}),
    "rootVolume: its zones and types": pool(zones=["a", "b"], rootVolume={"size": 9, "types": ["a", "b", "c"]}),
    "defaultMachinePlatform.serverGroupPolicy: ": pool(serverGroupPolicy="apart"),
    "failureDomains: is not supported": pool(failureDomains=[{"computeAvailabilityZone": "a"}]),
    "apiFloatingIP: needs externalNetwork": on_openstack(apiFloatingIP="203.0.113.1"),
    "apiFloatingIP: 'soon' does not appear": on_openstack(apiFloatingIP="soon"),
    "apiVIPs: 10.1.0.5 is outside": on_openstack(apiVIP="10.1.0.5"),
    "apiVIPs: 10.0.0.1 is reserved": on_openstack(apiVIPs=["10.0.0.1"]),
    "ingressVIPs: must differ": on_openstack(apiVIPs=["10.0.0.7"]),
    "externalDNS: cannot be set": on_openstack(externalDNS=["192.0.2.1"], controlPlanePort=OWN_PORT),
    "controlPlanePort.fixedIPs[0]: needs the id": on_openstack(controlPlanePort={"fixedIPs": [{"subnet": {}}]}),
    "clusterOSImage: must be the name": on_openstack(clusterOSImage="ftp://example.com/a"),
    "machineNetwork: IPv6 needs a network that you supply": machines("fd00::/64"),
    "machineNetwork: must be /27 or larger": machines("10.0.0.0/30"),
}


@pytest.mark.parametrize("message", MISTAKES)
async def test_a_mistake_is_named_by_its_field(site, message):
    with pytest.raises(ConfigurationError) as refusal:
        await written(site, patched(BASE, MISTAKES[message]))
    assert any(message in detail for detail in refusal.value.details), refusal.value.details


async def test_the_manifests_are_those_of_openshift_install_4_3_but_for_what_it_has_changed_since(site):
    config = yaml.safe_load(shared("upstream/install-configs/openstack-legacy-zero-workers.yaml").read_text())
    ours = await written(site, config, "76f2-5s6hr")
    pairs = {"machine-master-installer.yaml": "master-0", "machineset-installer-zero-replicas.yaml": "worker-0"}
    for file, suffix in pairs.items():
        theirs, own = (
            yaml.safe_load(shared(f"upstream/manifests/openstack/{file}").read_text()),
            ours[f"76f2-5s6hr-{suffix}"],
        )
        spec = spec_of(theirs)
        del spec["metadata"]  # Go's way of writing nothing
        del spec["trunk"]  # only Kuryr needed trunks
        del spec["networks"][0]["subnets"][0]["filter"]["name"]  # today the tag alone finds the subnet
        spec["apiVersion"] = "machine.openshift.io/v1alpha1"  # the kind has moved
        spec["serverGroupName"] = f"76f2-5s6hr-{suffix[:-2]}"  # server groups came later
        assert spec_of(own) == spec
        assert own["spec"].get("replicas") == theirs["spec"].get("replicas")


async def test_zones_and_volume_types_make_failure_domains_and_legacy_keys_are_read(site):
    settings = pool(zones=["a", "b"], rootVolume={"size": "100", "type": "fast", "zones": ["p", "q"]})
    more = on_openstack(machinesSubnet=SUBNET.upper(), clusterOSImage="mine")
    objects = await written(site, patched(patched(BASE, settings), more))

    template = objects["cluster"]["spec"]["template"]["machines_v1beta1_machine_openshift_io"]
    assert template["failureDomains"]["openstack"] == [
        {"availabilityZone": zone, "rootVolume": {"availabilityZone": storage, "volumeType": "fast"}}
        for zone, storage in ("ap", "bq")
    ]
    assert template["spec"]["providerSpec"]["value"]["rootVolume"] == {"diskSize": 100, "sourceUUID": "mine"}
    spec = spec_of(objects["demo-bcdfg-worker-1"])
    assert (spec["availabilityZone"], spec["serverGroupName"]) == ("b", "demo-bcdfg-worker-b")
    assert (spec["primarySubnet"], spec["networks"][0]["subnets"]) == (SUBNET, [{"filter": {"id": SUBNET}}])


async def test_with_the_users_balancer_a_floating_ip_only_warns(site):
    settings = on_openstack(loadBalancer={"type": "UserManaged"}, apiFloatingIP="203.0.113.1")
    await written(site, patched(BASE, settings))
    assert any("apiFloatingIP: has no effect with a UserManaged" in line for line in site.said.lines)


@given(st.sets(st.integers(2, 30), max_size=2))
def test_every_address_is_leased_but_the_first_ten_and_the_virtual_ones(hosts):
    cidr = ipaddress.ip_network("10.0.0.0/27")
    pools = allocation_pools(cidr, [str(cidr[host]) for host in hosts])
    bounds = [[int(each[key].rpartition(".")[2]) for key in ("start", "end")] for each in pools]
    assert [host for start, end in bounds for host in range(start, end + 1)] == sorted(set(range(10, 31)) - hosts)


def test_the_secret_holds_one_cloud_with_its_password_from_secure_yaml(clock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ca.pem").write_text("PEM")
    auth = "{auth_url: 'http://127.0.0.1:1', username: me, project_name: p}"
    clouds = f"\ufeffclouds:\r\n  mine: {{auth: {auth}, cacert: ca.pem}}\r\n  other: {{auth: {{password: theirs}}}}\r\n"
    (tmp_path / "clouds.yaml").write_text(clouds)
    (tmp_path / "secure.yaml").write_text("clouds: {mine: {auth: {password: 0123}}}")
    sign_in(env := StandaloneEnvironment(clock, "demo"), "mine")

    secret = env.private_secrets[SECRET]
    assert read_cloud("any", secret["clouds.yaml"], "openstack").auth.password == "0123"
    assert (secret["cacert"], b"theirs" in secret["clouds.yaml"]) == (b"PEM", False)
    for name, message in {
        "third": "has no cloud 'third'; it has mine, other",
        "other": "other.auth.auth_url: is req",
    }.items():
        with pytest.raises(ConfigurationError, match=message):
            sign_in(env, name)
