"""The config, the manifests and the OVA: all that needs no vCenter."""

import base64
import json

import pytest
import yaml

from nodesmith.check import check_files
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.config.reader import read_config
from nodesmith.install.create import create_manifests
from nodesmith.install.directory import MANIFEST_PREFIX, Directory, read_one
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.options import CreateOptions
from nodesmith.install.sweeper import Target
from nodesmith.providers.vsphere.install.login import PASSWORD_VARIABLE, USER_VARIABLE, accounts_for
from nodesmith.providers.vsphere.install.names import is_vm_name
from nodesmith.providers.vsphere.install.templates import Ova
from tests.install.site import PULL_SECRET, Said, write_ignition
from tests.install.vsphere.backend import DOMAIN, TOPOLOGY, vsphere
from tests.install.vsphere.ova import DESCRIPTOR, FILES, write_ova
from tests.support.cluster import patched
from tests.support.shared import shared

SERVER, PASSWORD, OWN = "vcenter.example.test", "a-password", "platform.vsphere"
ACCOUNT = {"server": SERVER, "user": "admin", "password": PASSWORD, "datacenters": ["DC0"]}
FLAT = {"vCenter": SERVER, "username": "admin", "password": PASSWORD, "datacenter": "DC0", "vcenters": None}
FLAT_WARNINGS = {f"{OWN}.vCenter": "warning", f"{OWN}.datacenter": "warning"}


def domain(name="a", server=SERVER, **topology):
    return {"name": name, "region": "north", "zone": name, "server": server, "topology": TOPOLOGY | topology}


def host(role, last, **more):
    return {"role": role, "networkDevice": {"ipAddrs": [f"10.0.0.{last}/24"], "gateway": "10.0.0.1"}, **more}


BASE = {"apiVersion": "v1", "metadata": {"name": "demo"}, "baseDomain": "example.test", "pullSecret": PULL_SECRET}
BASE |= vsphere(vcenters=[ACCOUNT], failureDomains=[domain()])
KINDS = ("machine-master", "machineset")
SMALLEST = {"controlPlane": {"replicas": 1}, "compute": [{"replicas": 1}]}
CASES = {
    "the installer's own empty values": (
        vsphere(loadBalancer={}, diskType="") | {"controlPlane": vsphere(cpus=0, memoryMB=0, osDisk={"diskSizeGB": 0})},
        {},
    ),
    "other letter cases": (vsphere(diskType="Thin", failureDomains=[domain(server=SERVER.upper())]), {}),
    "a flat file without its network": (
        vsphere(**FLAT, cluster="c", defaultDatastore="d", failureDomains=None),
        FLAT_WARNINGS | {f"{OWN}.network": "error"},
    ),
    "the first failure domains, beside flat keys": (
        vsphere(**FLAT, network="nodes", failureDomains=[domain(server=None, datacenter=None)]),
        FLAT_WARNINGS | {f"{OWN}.network": "warning"},
    ),
    "a failure domain that leaves its topology to the flat keys": (
        vsphere(**FLAT, cluster="c", defaultDatastore="d", network="lan", failureDomains=[domain() | {"topology": {}}]),
        FLAT_WARNINGS | {f"{OWN}.{key}": "warning" for key in ("cluster", "defaultDatastore", "network")},
    ),
    "a datacenter that its vCenter does not list": (
        vsphere(vcenters=[ACCOUNT | {"datacenters": ["DC1"]}]),
        {f"{DOMAIN}.topology.datacenter": "warning"},
    ),
    "nothing": (
        vsphere(vcenters=None, failureDomains=None),
        {f"{OWN}.vcenters": "error", f"{OWN}.failureDomains": "error"},
    ),
    "a URL for a server": (
        vsphere(vcenters=[ACCOUNT | {"server": f"https://admin:{PASSWORD}@{SERVER}"}]),
        {f"{OWN}.vcenters[0].server": "error"},
    ),
    "no password": (vsphere(vcenters=[ACCOUNT | {"password": ""}]), {f"{OWN}.vcenters[0].password": "error"}),
    "an unlisted server": (vsphere(failureDomains=[domain(server="other")]), {f"{DOMAIN}.server": "error"}),
    "paths that lead elsewhere": (
        vsphere(failureDomains=[domain(folder="/DC1/vm/a", resourcePool="/DC0/host/other/Resources")]),
        {f"{DOMAIN}.topology.folder": "error", f"{DOMAIN}.topology.resourcePool": "error"},
    ),
    "a host group": (vsphere(failureDomains=[domain(hostGroup="a")]), {f"{DOMAIN}.topology.hostGroup": "error"}),
    "one failure domain twice": (
        vsphere(failureDomains=[domain(), domain()]),
        {f"{OWN}.failureDomains[1].name": "error", f"{OWN}.failureDomains[1].zone": "error"},
    ),
    "one address for both": (vsphere(apiVIPs=["10.0.0.5"], ingressVIPs=["10.0.0.5"]), {f"{OWN}.ingressVIPs": "error"}),
    "the user's balancer, anywhere": (
        vsphere(apiVIPs=["192.0.2.1"], ingressVIPs=["192.0.2.1"], loadBalancer={"type": "UserManaged"}),
        {},
    ),
    "an unknown zone, inherited": (
        vsphere(defaultMachinePlatform={"zones": ["b"]}),
        {f"{OWN}.defaultMachinePlatform.zones[0]": "error"},
    ),
    "odd sockets": (
        {"controlPlane": vsphere(cpus=6, coresPerSocket=4)},
        {"controlPlane.platform.vsphere.coresPerSocket": "error"},
    ),
    "too few hosts": (vsphere(hosts=[host("control-plane", 2)]) | SMALLEST, {f"{OWN}.hosts": "error"}),
    "hosts that share an address": (
        vsphere(hosts=[host("control-plane", 2), host("compute", 2)]) | SMALLEST,
        {f"{OWN}.hosts[1].networkDevice.ipAddrs[0]": "error"},
    ),
    "what vSphere has not": (
        {"metadata": {"name": "a.b"}, "publish": "Internal", "controlPlane": {"architecture": "arm64"}},
        {"metadata.name": "error", "publish": "error", "controlPlane.architecture": "error"},
    ),
}


def reading(tmp_path, patch):
    Directory(tmp_path).config.write_text(yaml.safe_dump(patched(BASE, patch)))
    return read_config(read_one(Directory(tmp_path).config))


@pytest.mark.parametrize(("patch", "expected"), CASES.values(), ids=list(CASES))
def test_each_finding_has_its_path_and_no_password(patch, expected, tmp_path):
    findings = reading(tmp_path, patch).findings
    assert {each.field: each.severity for each in findings} == expected
    assert PASSWORD not in str(findings)


async def manifests_of(tmp_path, clock, config, infra_id, embedded=()):
    """By file name. `embedded` are the MachineSets in bootstrap.ign."""
    directory, name = Directory(tmp_path), config["metadata"]["name"]
    directory.config.write_text(yaml.safe_dump(config))
    directory.metadata.write_text(json.dumps({"clusterName": name, "infraID": infra_id, "vsphere": {}}))
    write_ignition(directory, infra_id, f"{name}.{config['baseDomain']}")
    ignition = json.loads(directory.ignition("bootstrap").read_text())
    for text in embedded:
        contents = {"source": f"data:;base64,{base64.b64encode(text.encode()).decode()}"}
        ignition["storage"]["files"].append({"path": f"/opt/{MANIFEST_PREFIX}worker.yaml", "contents": contents})
    directory.ignition("bootstrap").write_text(json.dumps(ignition))
    await create_manifests(directory, CreateOptions(), clock, Said())
    report = check_files([directory.machine_manifests], cluster_id=infra_id)
    assert not report.errors, report.as_text()
    files = directory.machine_files()
    return {path.stem.removeprefix(MANIFEST_PREFIX): yaml.safe_load(path.read_text()) for path in files}


def spec_of(body):
    return (body["spec"].get("template") or body)["spec"]["providerSpec"]["value"]


async def test_the_flat_config_gives_what_its_installer_gave(tmp_path, clock):
    config = yaml.safe_load(shared("upstream/install-configs/vsphere-legacy-flat.yaml").read_text())
    texts = [shared(f"upstream/manifests/vsphere/{kind}-installer-legacy.yaml").read_text() for kind in KINDS]
    master, workers = map(yaml.safe_load, texts)
    ours = await manifests_of(tmp_path, clock, config, "ocp-cl02-lwg48", texts)

    today = {"apiVersion": "machine.openshift.io/v1beta1"}  # the group has been renamed
    larger = {"numCPUs": 4, "numCoresPerSocket": 4, "memoryMiB": 16384}  # the defaults for workers have doubled
    for theirs in (master, workers):
        del spec_of(theirs)["metadata"], spec_of(theirs)["snapshot"]  # Go's ways of writing nothing
    assert spec_of(ours["master-machines-0"]) == spec_of(master) | today
    assert ours["master-machines-0"]["metadata"] | {"creationTimestamp": None} == master["metadata"]
    assert spec_of(own := ours["worker-machineset-0"]) == spec_of(workers) | today | larger
    # Since failure domains, a set's name ends in its index.
    assert (own["metadata"]["name"], own["spec"]["replicas"]) == (f"{workers['metadata']['name']}-0", 3)


@pytest.mark.parametrize(("embedded", "second"), [(None, "rhcos-b"), ("rhcos-north-a", "rhcos-north-b")])
async def test_templates_are_named_as_the_clusters_own_release_names_them(tmp_path, clock, embedded, second):
    config = patched(BASE, vsphere(failureDomains=[domain(), domain("b")]))
    machine = {"spec": {"providerSpec": {"value": {"template": f"demo-abcde-{embedded}"}}}}
    ours = await manifests_of(tmp_path, clock, config, "demo-abcde", [json.dumps(machine)] if embedded else [])
    assert spec_of(ours["worker-machineset-1"])["template"] == f"demo-abcde-{second}"


async def test_hosts_give_machines_their_addresses_and_leave_the_sets_empty(tmp_path, clock):
    hosts = [host("bootstrap", 9), host("control-plane", 2), host("compute", 3, failureDomain="b")]
    domains = [domain(), domain("b", networks=["first", "second"])]
    ours = await manifests_of(
        tmp_path, clock, patched(BASE, vsphere(hosts=hosts, failureDomains=domains)) | SMALLEST, "demo-abcde"
    )
    assert spec_of(ours["master-machines-0"])["network"]["devices"][0]["ipAddrs"] == ["10.0.0.2/24"]
    assert spec_of(ours["worker-machines-0"])["network"]["devices"] == [
        {"networkName": "first", "ipAddrs": ["10.0.0.3/24"], "gateway": "10.0.0.1"},
        {"networkName": "second"},
    ]
    assert [ours[f"worker-machineset-{index}"]["spec"]["replicas"] for index in range(2)] == [0, 0]


def test_a_destroy_takes_its_logins_from_the_environment_the_config_or_upstreams_metadata(tmp_path, monkeypatch):
    def logins(details, config=None):
        target = Target(infra_id="demo-abcde", platform="vsphere", details=details, config=config)
        return [(str(each.address), each.user, each.password) for each in accounts_for(target)]

    old = {"vCenter": SERVER, "username": "root", "password": "old"}
    assert logins(old) == [(SERVER, "root", "old")]
    both = {"VCenters": [old, old | {"vCenter": "second"}]}
    assert logins(both, reading(tmp_path, {}).config) == [(SERVER, "admin", PASSWORD), ("second", "root", "old")]
    with pytest.raises(ConfigurationError, match=PASSWORD_VARIABLE):
        logins({"vCenter": SERVER})
    with pytest.raises(ConfigurationError, match="--vcenter"):
        logins({})
    monkeypatch.setenv(USER_VARIABLE, "me")
    monkeypatch.setenv(PASSWORD_VARIABLE, "new")
    assert logins({"vCenter": "One:8443,two"}) == [("one:8443", "me", "new"), ("two", "me", "new")]


def test_no_name_of_a_cluster_whose_own_begins_with_our_infra_id_is_taken_for_ours():
    ours = ("bootstrap", "master-2", "master-b2c4d-0", "worker-0", "worker-b2c4d", "worker-1-b2c4d", "rhcos-a")
    assert all(is_vm_name("demo-abcde", f"demo-abcde-{name}") for name in ours)
    for base in ("", "-2", "-worker", "-master"):
        assert not any(is_vm_name("demo-abcde", f"demo-abcde{base}-x7k9p-{name}") for name in ours)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"disk.vmdk": b""}, "holds no .ovf"),
        ({"node.ovf": DESCRIPTOR}, "lacks 'disk.vmdk'"),
        (FILES | {"node.ovf": DESCRIPTOR[:200]}, "cannot be read"),
        (FILES | {"node.ovf": DESCRIPTOR.replace(b'ovf:id="file1"', b'ovf:compression="gzip"')}, "compressed"),
    ],
)
def test_a_faulty_ova_is_refused(tmp_path, files, words):
    with pytest.raises(InvalidConfiguration, match=words):
        Ova.read(write_ova(tmp_path / "node.ova", files))
