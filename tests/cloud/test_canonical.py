"""What counts as drift, on the specs of the examples."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nodesmith.admission.normal_form import canonical_form, differences, rules_for
from nodesmith.admission.specs import with_defaults
from nodesmith.api import keys
from nodesmith.specs.fields import Field
from nodesmith.specs.rules import Context
from tests.support.cluster import patched

CONTEXT = Context(cluster_id="demo", platform_status={"region": "us-east-1"})
CLOUDS = ("aws", "azure", "gcp", "openstack", "vsphere")
SHIELDS = ("secureBoot", "virtualizedTrustedPlatformModule", "integrityMonitoring")
A, B = {"name": "a", "value": "1"}, {"name": "b", "value": "2"}


def example(cloud):
    documents = yaml.safe_load_all((Path(__file__).parents[2] / f"examples/{cloud}-machineset.yaml").read_text())
    machine_set = next(each for each in documents if each["kind"] == "MachineSet")
    return machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]


SPECS = {cloud: example(cloud) for cloud in CLOUDS}


def root_disk(size):
    return {"blockDevices": [{"ebs": {"volumeSize": size}}]}


def devices(*names):
    return {"network": {"devices": [{"networkName": name, "ipAddrs": ["192.0.2.10/24"]} for name in names]}}


def shields(state):
    return {"shieldedInstanceConfig": dict.fromkeys(SHIELDS, state)}


# The cloud, a patch for the template, one for the Machine, and the fields that differ.
CASES = {
    "letter case of a type": ("aws", {"instanceType": "m6i.XLARGE"}, {"instanceType": "m6i.xlarge"}, []),
    "another type": ("aws", {"instanceType": "m6i.large"}, {"instanceType": "m6i.xlarge"}, ["instanceType"]),
    "letter case of a key": ("aws", {"KEYNAME": "k"}, {"keyName": "k"}, []),
    "legacy apiVersion": ("aws", {"apiVersion": "awsproviderconfig.openshift.io/v1beta1"}, {}, []),
    "empty values": ("aws", {"loadBalancers": [], "keyName": "", "deviceIndex": "", "metadata": {}}, {}, []),
    "unknown fields": ("aws", {"colour": "red"}, {}, []),
    "a quoted number": ("aws", root_disk("120"), root_disk(120), []),
    "another quoted number": ("aws", root_disk("120"), root_disk("200"), ["blockDevices"]),
    "order of tags": ("aws", {"tags": [A, B]}, {"tags": [B, A]}, []),
    "the first of two values": ("aws", {"tags": [A, A | {"value": "9"}]}, {"tags": [A]}, []),
    "an empty tag": ("aws", {"tags": [A, {"name": "c"}]}, {"tags": [A]}, ["tags.c"]),
    "an empty mapping that buys spot": ("aws", {"spotMarketOptions": {}}, {}, ["marketType"]),
    "two ways to say spot": ("aws", {"spotMarketOptions": {}}, {"marketType": "Spot"}, []),
    "false is not unset": ("aws", {"publicIp": False}, {"publicIp": None}, ["publicIp"]),
    "a default region": ("aws", {"placement": {"region": None}}, {"placement": {"region": "us-east-1"}}, []),
    "a size's case": ("azure", {"vmSize": "Standard_D8s_V4"}, {"vmSize": "standard_d8s_v4"}, []),
    "a price": ("azure", {"spotVMOptions": {"maxPrice": "0.05"}}, {"spotVMOptions": {"maxPrice": "50m"}}, []),
    "azure spot": ("azure", {"spotVMOptions": {}}, {}, ["spotVMOptions"]),
    "a group written back": ("azure", {"resourceGroup": None}, {"resourceGroup": "rg"}, []),
    "another group": ("azure", {"resourceGroup": "other"}, {"resourceGroup": "rg"}, ["resourceGroup"]),
    "a worker's balancer": ("azure", {}, {"internalLoadBalancer": "lb"}, ["internalLoadBalancer"]),
    "a custom type": ("gcp", {"machineType": "n1-custom-4-16384"}, {"machineType": "custom-4-16384"}, []),
    "another series": ("gcp", {"machineType": "n2-custom-4-8192"}, {"machineType": "custom-4-8192"}, ["machineType"]),
    "shields written back": ("gcp", {}, shields("Disabled"), []),
    "shields taken away": ("gcp", {}, shields("Enabled"), ["shieldedInstanceConfig"]),
    "order of network tags": ("gcp", {"tags": ["a", "b"]}, {"tags": ["b", "a"]}, []),
    "a flavor's case": ("openstack", {"flavor": "M1.Large"}, {"flavor": "m1.large"}, []),
    "another image": ("openstack", {"image": "a"}, {"image": "b"}, ["image"]),
    "the usual clone mode": ("vsphere", {"cloneMode": "FullClone"}, {"cloneMode": None}, []),
    "order of devices": ("vsphere", devices("a", "b"), devices("b", "a"), ["network.devices"]),
    "more memory": ("vsphere", {"memoryMiB": 4096}, {"memoryMiB": 8192}, ["memoryMiB"]),
}


@pytest.mark.parametrize(("cloud", "template", "machine", "fields"), CASES.values(), ids=list(CASES))
def test_differences(cloud, template, machine, fields):
    assert differences(patched(SPECS[cloud], template), patched(SPECS[cloud], machine), CONTEXT) == fields


def test_a_masters_balancer_is_written_back():
    spec = SPECS["azure"]
    assert differences(spec, spec | {"internalLoadBalancer": "lb"}, CONTEXT, {keys.ROLE_LABEL: "master"}) == []


@pytest.mark.parametrize("cloud", ["aws", "azure", "gcp", "vsphere"])
def test_the_webhooks_defaults_are_no_drift(cloud):
    bare = patched(SPECS[cloud], {"userDataSecret": None, "credentialsSecret": None})
    stored = with_defaults(Field(bare, (), []), rules_for(bare, CONTEXT), CONTEXT)
    assert stored != bare
    assert canonical_form(stored, CONTEXT) == canonical_form(bare, CONTEXT)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "id", "boot"]), inner),
    max_leaves=4,
)


@settings(max_examples=200)
@given(st.sampled_from([(cloud, key) for cloud in CLOUDS for key in SPECS[cloud]]), JUNK)
def test_a_malformed_spec_still_equals_itself(place, junk):
    cloud, key = place
    spec = SPECS[cloud] | {key: junk}
    assert differences(spec, spec, CONTEXT) == []


def test_no_sdk_is_imported():
    program = f"""
import sys
from nodesmith.admission.normal_form import canonical_form, Context
for spec in {list(SPECS.values())!r}:
    assert canonical_form(spec, Context())
assert not sys.modules.keys() & {{"botocore", "azure.core", "google.auth", "openstack", "pyVmomi"}}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
