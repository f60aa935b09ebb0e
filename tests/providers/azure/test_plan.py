"""What is refused or waited for before anything is made."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodesmith.cloud.errors import InvalidConfiguration, MissingInput
from nodesmith.providers.azure.catalogue import LIFETIME
from nodesmith.providers.azure.spec import AzureSpec
from nodesmith.specs.model import parse_spec
from tests.providers.azure.backend import KEPT_DISK, NETWORK_GROUP, SCRATCH_DISK

MINIMAL = {"vmSize": "any", "vnet": "v", "subnet": "s", "image": {"resourceID": "/i"}}
TPM = {"uefiSettings": {"virtualizedTrustedPlatformModule": "Enabled"}}
CONFIDENTIAL = {"securityProfile": {"settings": {"securityType": "ConfidentialVM", "confidentialVM": TPM}}}
ENCRYPTED = {"osDisk": {"managedDisk": {"securityProfile": {"securityEncryptionType": "DiskWithVMGuestState"}}}}

MALFORMED = [
    ({"vmSize": ""}, "vmSize: is required"),
    ({"image": {"publisher": "redhat"}}, "image: give resourceID, or all of"),
    ({"subnet": "../../other"}, "subnet: '../../other' is not the name"),
    ({"vnet": ".."}, "vnet: '..' is not the name"),
    ({"natRule": -1}, "natRule"),
    ({"sshPublicKey": "ssh-rsa AAAA me@host"}, "sshPublicKey: must be an OpenSSH public key, encoded in base64"),
    ({"spotVMOptions": {"maxPrice": "$1"}}, "spotVMOptions.maxPrice: '$1' is not a price"),
    ({"capacityReservationGroupID": "spare"}, "capacityReservationGroupID: 'spare' is not a resource id"),
    ({"tags": {"Team": "a", "team": "b"}}, "tags: 'team' is given twice"),
    ({"tags": {"a/b": "c"}}, "tags: 'a/b'"),
    ({"diagnostics": {"boot": {"storageAccountType": "CustomerManaged"}}}, "storageAccountURI"),
    ({"dataDisks": [SCRATCH_DISK, KEPT_DISK | {"lun": 0}]}, "two disks have the lun 0"),
    ({"dataDisks": [KEPT_DISK | {"nameSuffix": "osdisk"}]}, "two disks would have the nameSuffix"),
    ({"dataDisks": [KEPT_DISK | {"nameSuffix": "x-"}]}, "dataDisks[0].nameSuffix"),
    ({"dataDisks": [KEPT_DISK | {"diskSizeGB": 3}]}, "dataDisks[0].diskSizeGB"),
    ({"dataDisks": [KEPT_DISK | {"deletionPolicy": ""}]}, "dataDisks[0].deletionPolicy: is required"),
    (
        {"dataDisks": [KEPT_DISK | {"cachingType": "ReadOnly", "managedDisk": {"storageAccountType": "UltraSSD_LRS"}}]},
        "cachingType must be None",
    ),
    ({"securityProfile": {"settings": {"securityType": "TrustedLaunch"}}}, "needs trustedLaunch.uefiSettings"),
    ({"securityProfile": {"settings": {"trustedLaunch": TPM}}}, "needs securityType TrustedLaunch"),
    ({"securityProfile": {"settings": {"securityType": "ConfidentialVM"}}}, "Module must be Enabled"),
    (CONFIDENTIAL, "need each other"),
    (ENCRYPTED, "need each other"),
    (CONFIDENTIAL | ENCRYPTED, "needs secureBoot Enabled"),
]


@pytest.mark.parametrize(("patch", "said"), MALFORMED, ids=[said for _, said in MALFORMED])
def test_a_malformed_spec_is_refused_by_field(patch, said):
    with pytest.raises(InvalidConfiguration) as refusal:
        parse_spec(AzureSpec, MINIMAL | patch)
    assert said in str(refusal.value)


FIELDS = [field.alias for field in AzureSpec.model_fields.values()]
ATOMS = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
KEYS = st.sampled_from(["id", "maxPrice", "boot", "settings", "nameSuffix", "managedDisk", "name"])
VALUES = st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)


@settings(max_examples=50)
@given(st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2))
def test_any_spec_parses_or_is_refused_with_its_path(patch):
    try:
        spec = parse_spec(AzureSpec, MINIMAL | patch)
    except InvalidConfiguration as refusal:
        assert str(refusal).startswith("spec.providerSpec.value")  # noqa: PT017
    else:
        assert "/" not in spec.vnet + spec.subnet


STOPPED = [
    ("m1", {"vmSize": "Standard_D4s_v33"}, InvalidConfiguration, "the nearest are Standard_D4s_v3"),
    ("m1", {"location": "eastus' or 'a"}, InvalidConfiguration, "location: .* is not a region"),
    ("m1", {"zone": "4"}, InvalidConfiguration, "zone: .* in the zones 1, 2, 3"),
    ("m1", {"vmSize": "Standard_B2s", "acceleratedNetworking": True}, InvalidConfiguration, "acceleratedNetworking"),
    ("m1", {"natRule": 2}, InvalidConfiguration, "natRule: 2 is out of range: public has 2"),
    ("m1", {"tags": {f"k{n}": "v" for n in range(46)}}, InvalidConfiguration, "tags: .* the limit is 45"),
    ("m1", {"resourceGroup": "a/../b"}, InvalidConfiguration, "resourceGroup"),
    ("m" * 50, {"publicIP": True}, InvalidConfiguration, "publicIP: its DNS label"),
    ("m" * 16, {"osDisk": {"osType": "Windows"}}, InvalidConfiguration, "metadata.name: .* at most 15"),
    ("m1", {"dataDisks": [KEPT_DISK | {"nameSuffix": "d" * 78}]}, InvalidConfiguration, "over 80 characters"),
    ("m1", {"resourceGroup": "elsewhere"}, MissingInput, "resourceGroup: .*/elsewhere does not exist"),
    ("m1", {"securityGroup": "none"}, MissingInput, "securityGroup: .*/none does not exist"),
    ("m1", {"internalLoadBalancer": "none"}, MissingInput, "internalLoadBalancer"),
]


@pytest.mark.parametrize(("name", "patch", "cause", "said"), STOPPED, ids=[row[3] for row in STOPPED])
async def test_what_cannot_be_launched_makes_nothing(rig, backend, name, patch, cause, said):
    machine = rig.machine(name, **patch)
    with pytest.raises(cause, match=said):
        await machine.advance()
    assert (backend.changes, machine.object.record()) == ([], None)


async def test_a_cluster_id_that_can_begin_no_dns_label_rules_out_a_public_address(rig):
    rig.env.cluster_id = "4u"
    with pytest.raises(InvalidConfiguration, match=r"'4u-m1' must be .* with a letter first"):
        await rig.machine(publicIP=True).advance()


async def test_a_missing_subnet_is_named_and_waited_for(rig, backend):
    machine = rig.machine(subnet="later")
    with pytest.raises(MissingInput, match=f"subnet: .*/{NETWORK_GROUP}/.*/subnets/later does not exist"):
        await machine.advance()

    backend.azure.network.add_subnet(NETWORK_GROUP, "vnet", "later")
    assert (await machine.create()).state == "Running"


async def test_look_ups_are_shared_and_the_catalogue_is_whole_and_expires(rig, backend):
    backend.azure.manager.page_size = 20
    for name in ("m1", "m2"):
        await rig.machine(name, vmSize="Standard_NC4as_T4_v3").plan()  # on the last page
    looked_up = ("LIST skus", "GET subnets", "GET loadBalancers")
    assert [backend.traffic.reads[action] for action in looked_up] == [3, 1, 1]

    for _ in range(2):
        rig.clock.advance(LIFETIME * 0.6)
        await rig.machine("m3").plan()
    assert backend.traffic.reads["LIST skus"] == 6


async def test_the_catalogue_knows_each_sizes_capacity(rig):
    names = ("standard_ds1_v2", "Standard_D8ps_V5", "Standard_NC4as_T4_v3", "Standard_E8-2s_v3")
    sizes = [await rig.provider.capacity(rig.machine(vmSize=name).object) for name in names]

    assert [(size.cpus, size.memory_mib, size.gpus, size.architecture) for size in sizes] == [
        (1, 3584, 0, "amd64"),
        (8, 32768, 0, "arm64"),
        (4, 28672, 1, "amd64"),
        (2, 65536, 0, "amd64"),
    ]


async def test_capacity_has_the_labels_and_the_disk_that_the_node_will_have(rig):
    zonal = await rig.provider.capacity(rig.machine(vmSize="standard_d4s_v3", location="East US").object)
    common = {"node.kubernetes.io/instance-type": "Standard_D4s_v3", "topology.kubernetes.io/region": "eastus"}
    zone = dict.fromkeys(("topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone"), "eastus-1")
    assert (zonal.disk_gib, zonal.labels) == (128, common | zone | {"kubernetes.io/os": "linux"})
    bare = await rig.provider.capacity(rig.machine(zone=None, osDisk={"osType": "Windows", "diskSizeGB": 0}).object)
    assert (bare.disk_gib, bare.labels) == (None, common | {"kubernetes.io/os": "windows"})


async def test_the_latest_image_is_the_highest_version_by_number(rig, backend):
    backend.azure.compute.marketplace |= {f"acme:os:server:{version}" for version in ("1.9.0", "1.10.0", "1.2.0")}
    asked, observe = [], backend.azure.observe
    backend.azure.observe = lambda call, answer: (asked.append(call.url.name), observe(call, answer))
    image = {"resourceID": None, "publisher": "acme", "offer": "os", "sku": "server", "version": "latest"}
    assert await rig.provider.inspect(rig.machine(image=image).object) == []
    assert [name for name in asked if name.startswith("1.")] == ["1.10.0"]
