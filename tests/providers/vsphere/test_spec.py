"""Reading the providerSpec, cloud.conf and the credentials, as people write them."""

import pytest

from nodesmith.api.record import RECORD_KEY
from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, Unauthorized
from nodesmith.providers.vsphere.cloudconf import Access, Categories, parse_cloud_conf
from nodesmith.providers.vsphere.scope import Location
from nodesmith.providers.vsphere.spec import CloneMode, VSphereSpec
from nodesmith.specs.model import parse_spec
from tests.support.environment import StaticEnvironment, machine_object

LEAST = {"template": "rhcos", "workspace": {"server": "VC.example.test"}}
SECRET = ("openshift-machine-api", "vsphere-cloud-credentials")


def device(**fields):
    return {"network": {"devices": [{"networkName": "lan", **fields}]}}


def test_a_spec_is_read_in_any_letter_case_with_nulls_and_quoted_numbers():
    loose = {"NumCpus": "8", "memorymib": None, "cloneMode": "LINKEDCLONE", "snapshot": "", "tagids": ["a"], "new": 1}
    spec = parse_spec(VSphereSpec, LEAST | loose | device(networkName=114, ipAddrs=[" 192.0.2.9/24"]))

    assert (spec.num_cpus, spec.memory_mib, spec.clone_mode, spec.tag_ids) == (8, 0, CloneMode.LINKED, ("a",))
    assert (spec.network.devices[0].network_name, str(spec.network.devices[0].ip_addrs[0])) == ("114", "192.0.2.9/24")
    assert spec.user_data_secret.name == "worker-user-data"


FAULTY_SPECS = {
    "template: is required": {"template": ""},
    "workspace.server: must be a host name": {"workspace": {"server": "https://vc.example.test:8443"}},
    "numCPUs: Input should be greater": {"numCPUs": -1},
    "cloneMode: Input should be": {"cloneMode": "instant"},
    "dataDisks[0].sizeGiB: Input should be greater than 0": {"dataDisks": [{"name": "a", "sizeGiB": 0}]},
    "ipAddrs[0]: '192.0.2.9' needs a prefix length": device(ipAddrs=["192.0.2.9"]),
    "ipAddrs[0]: '192.0.2.9/33' does not appear": device(ipAddrs=["192.0.2.9/33"]),
    "gateway: 'fe80::1%a rd.break' must not name a scope": device(gateway="fe80::1%a rd.break"),
    "nameservers[0]: 'dns.example.test' does not appear": device(nameservers=["dns.example.test"]),
    "addressesFromPools[0].resource: is required": device(addressesFromPools=[{"name": "pool"}]),
}


@pytest.mark.parametrize(("expected", "patch"), FAULTY_SPECS.items(), ids=list(FAULTY_SPECS))
def test_a_faulty_field_is_named(expected, patch):
    with pytest.raises(InvalidConfiguration) as refusal:
        parse_spec(VSphereSpec, LEAST | patch)
    assert expected in str(refusal.value)


INI = """\ufeff[Global]\r
  secret-name = "vsphere-creds" ; a comment\r
    port = "8443"\r
[VirtualCenter "A.example.test"]\r
insecure-flag = "1"\r
[virtualcenter "b.example.test"]\r
Port = 9443\r
[Labels]\r
region = openshift-region\r
zone = "100% zones"\r
"""
YAML = """
global: {port: 8443, insecureFlag: false}
vcenter:
  first: {server: A.example.test, port: 0, insecureFlag: true, datacenters: [one]}
  b.example.test: {port: "9443"}
labels: {region: openshift-region, zone: 100% zones}
"""


@pytest.mark.parametrize("text", [INI, YAML], ids=["INI", "YAML"])
def test_both_forms_of_cloud_conf_say_the_same(text):
    conf = parse_cloud_conf(text)

    accesses = [conf.access(f"{name}.example.test") for name in "aBc"]
    assert accesses == [Access(8443, insecure=True), Access(9443), Access(8443)]
    assert conf.categories == Categories("openshift-region", "100% zones")


@pytest.mark.parametrize("text", ["password = hunter2\n[Global]", "global: {password: hunter2", "[Global]\nport = x"])
def test_a_faulty_cloud_conf_is_named_and_never_quoted(text):
    with pytest.raises(MissingInput, match="kube-cloud-config") as refusal:
        parse_cloud_conf(text)
    assert "hunter2" not in str(refusal.value)


async def test_credentials_are_found_in_any_letter_case_and_without_a_bom_or_line_ends(clock):
    env = StaticEnvironment(clock, "c")
    env.secrets[SECRET] = {"vc.Example.test.username": "\ufeffadmin\r\n"}
    location = await Location.of(machine_object("m1", "c", LEAST), env)
    with pytest.raises(Unauthorized, match=r"has no key vc\.example\.test\.password"):
        await location.endpoint(env)

    env.secrets[SECRET]["vc.example.test.password"] = " pass word \n"
    endpoint = await location.endpoint(env)
    assert (endpoint.port, endpoint.username, endpoint.password) == (443, "admin", " pass word ")
    assert "pass word" not in repr(endpoint)


async def test_a_stored_vcenter_outranks_the_spec_and_cloud_conf_stands_in_for_both(clock):
    env = StaticEnvironment(clock, "c")
    env.config_maps["openshift-config-managed", "kube-cloud-config"] = {"cloud.conf": '[VirtualCenter "only.test"]'}
    status = {"providerStatus": {RECORD_KEY: {"existence": "Seen", "location": {"server": "old.test"}}}}

    assert (await Location.of(machine_object("m1", "c", LEAST, status=status), env)).server == "old.test"
    assert (await Location.of(machine_object("m1", "c", {}, providerID="vsphere://1"), env)).server == "only.test"
    with pytest.raises(InvalidConfiguration, match=r"workspace\.server: is required"):
        await Location.of(machine_object("m1", "c", {}), env)
