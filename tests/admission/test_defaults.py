"""What is stored for a new Machine. The expected values follow upstream's defaulters and its Go declarations."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodesmith.api import keys
from tests.admission.samples import PLUGINS, SPECS, machine, machine_set, reviewer, spec

USER_DATA = {"name": "worker-user-data"}
GCP_IMAGE = "projects/rhcos-cloud/global/images/rhcos-414-92-202307070025-0-gcp-"
NO_IMAGE = dict.fromkeys(("publisher", "offer", "sku", "version", "resourceID"), "")
FROM_NOTHING = {
    "aws": {
        "metadata": {},
        "ami": {},
        "instanceType": "m5.large",
        "deviceIndex": 0,
        "subnet": {},
        "placement": {"region": "eu-west-1"},
        "metadataServiceOptions": {},
        "capacityReservationId": "",
        "userDataSecret": USER_DATA,
        "credentialsSecret": {"name": "aws-cloud-credentials"},
    },
    "azure": {
        "metadata": {},
        "vmSize": "Standard_D4s_V3",
        "image": NO_IMAGE
        | {"publisher": "azureopenshift", "offer": "aro4", "sku": "aro_420", "version": "9.6.20251015"},
        "osDisk": {
            "osType": "",
            "diskSizeGB": 0,
            "diskSettings": {},
            "managedDisk": {"storageAccountType": "", "securityProfile": {"diskEncryptionSet": {}}},
        },
        "publicIP": False,
        "vnet": "a-b-vnet",
        "subnet": "a-b-worker-subnet",
        "diagnostics": {},
        "userDataSecret": USER_DATA,
        "credentialsSecret": {"name": "azure-cloud-credentials", "namespace": "openshift-machine-api"},
    },
    "gcp": {
        "metadata": {},
        "machineType": "n1-standard-4",
        "region": "",
        "zone": "",
        "canIPForward": False,
        "deletionProtection": False,
        "disks": [
            {
                "autoDelete": True,
                "boot": True,
                "sizeGb": 128,
                "type": "pd-standard",
                "image": f"{GCP_IMAGE}x86-64",
                "labels": None,
            }
        ],
        "networkInterfaces": [{"network": "a-b-network", "subnetwork": "a-b-worker-subnet"}],
        "serviceAccounts": None,
        "tags": ["a-b-worker"],
        "shieldedInstanceConfig": {},
        "userDataSecret": USER_DATA,
        "credentialsSecret": {"name": "gcp-cloud-credentials"},
    },
    "vsphere": {
        "metadata": {},
        "template": "",
        "snapshot": "",
        "network": {"devices": None},
        "userDataSecret": USER_DATA,
        "credentialsSecret": {"name": "vsphere-cloud-credentials"},
    },
    "openstack": {},
}


def stored(cloud, value, **context):
    judge = reviewer(cluster_id="a-b", platform=cloud, platform_status={"region": "eu-west-1"}, **context)
    return judge.default(machine(value))[0]["spec"]["providerSpec"]["value"]


@pytest.mark.parametrize("cloud", FROM_NOTHING)
def test_an_empty_spec_gets_exactly_upstreams_defaults(cloud):
    assert stored(cloud, {}) == FROM_NOTHING[cloud]


def test_an_arm_control_plane_gets_arm_defaults():
    aws, azure, gcp = (stored(cloud, {}, arm=True) for cloud in ("aws", "azure", "gcp"))
    assert aws["instanceType"] == "m6g.large"
    assert (azure["vmSize"], azure["image"]["sku"]) == ("Standard_D4ps_V5", "420-arm")
    assert (gcp["machineType"], gcp["disks"][0]["image"]) == ("t2a-standard-4", f"{GCP_IMAGE}aarch64")


GALLERY = "/resourceGroups/a-b-rg/providers/Microsoft.Compute/galleries/gallery_a_b/images/a-b-gen2/versions/latest"
BLANK_DISK = {"autoDelete": False, "boot": False, "sizeGb": 0, "type": "pd-standard", "image": "", "labels": None}
FIELDS = {
    "a key is respelled": ("aws", {"INSTANCETYPE": "t3.micro"}, "instanceType", "t3.micro"),
    "an unknown field goes": ("aws", {"colour": "red"}, "colour", None),
    "a null goes": ("aws", {"publicIp": None}, "publicIp", None),
    "a false pointer stays": ("aws", {"publicIp": False}, "publicIp", False),
    "an empty spot block stays": ("aws", {"spotMarketOptions": {}}, "spotMarketOptions", {}),
    "a price is text": ("aws", {"spotMarketOptions": {"maxPrice": 0.1}}, "spotMarketOptions", {"maxPrice": "0.1"}),
    "a truth is text": ("aws", {"tags": [{"name": 1, "value": True}]}, "tags", [{"name": "1", "value": "true"}]),
    "a disk gains a key": ("aws", {"blockDevices": [{"ebs": {}}]}, "blockDevices", [{"ebs": {"kmsKey": {}}}]),
    "nameless user data is named": ("aws", {"userDataSecret": {}}, "userDataSecret", USER_DATA),
    "nameless credentials stay": ("aws", {"credentialsSecret": {}}, "credentialsSecret", {}),
    "a zone is text": ("azure", {"zone": 1}, "zone", "1"),
    "a lone vnet gets no subnet": ("azure", {"vnet": "mine"}, "subnet", ""),
    "a secure VM's image": ("azure", {"securityProfile": {}}, "image", NO_IMAGE | {"resourceID": GALLERY}),
    "a price is a quantity": ("azure", {"spotVMOptions": {"maxPrice": 0.05}}, "spotVMOptions", {"maxPrice": "50m"}),
    "no price limit": ("azure", {"spotVMOptions": {"maxPrice": -1}}, "spotVMOptions", {"maxPrice": "-1"}),
    "only a boot disk gets an image": ("gcp", {"disks": [{}]}, "disks", [BLANK_DISK]),
    "a GPU counts one": ("gcp", {"gpus": [{"type": "t4"}]}, "gpus", [{"type": "t4", "count": 1}]),
    "nameless user data stays": ("gcp", {"userDataSecret": {}}, "userDataSecret", {}),
    "a zero goes": ("vsphere", {"numCPUs": 0}, "numCPUs", None),
    "nothing changes": ("openstack", {"colour": 1}, "colour", 1),
}


@pytest.mark.parametrize(("cloud", "value", "key", "expected"), FIELDS.values(), ids=list(FIELDS))
def test_one_field(cloud, value, key, expected):
    assert stored(cloud, value).get(key) == expected


def test_only_a_machine_without_the_cluster_label_gets_it():
    def label(body):
        return reviewer(cluster_id="ours").default(body)[0]["metadata"].get("labels", {}).get(keys.CLUSTER_LABEL)

    assert label(machine(spec("aws"), metadata={"labels": None})) == "ours"
    assert label(machine(spec("aws"), metadata={"labels": {keys.CLUSTER_LABEL: "theirs"}})) == "theirs"
    assert label(machine_set(spec("aws"))) is None


def _keys(schema):
    models = (schema, *schema.get("$defs", {}).values())
    return {key for model in models for key in model.get("properties", ())}


KEYS = {plugin.name: sorted(_keys(plugin.load_rules().encoding.model.model_json_schema())) for plugin in PLUGINS}
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4)
)


@pytest.mark.parametrize("cloud", SPECS)
@settings(max_examples=25)
@given(data=st.data())
def test_any_spec_gets_a_verdict_and_defaulting_twice_changes_nothing(cloud, data):
    names = st.sampled_from(KEYS[cloud])
    values = st.recursive(
        SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=5
    )
    judge = reviewer(platform=cloud)
    once, _ = judge.default(machine(spec(cloud) | data.draw(st.dictionaries(names, values, max_size=4))))
    verdict = judge.validate(once)
    assert all(finding.path[:3] == ("spec", "providerSpec", "value") for finding in verdict)
    assert judge.default(once)[0] == once
