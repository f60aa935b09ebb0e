"""From a spec to requests, with look-ups that echo what they were asked."""

import pytest

from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.providers.openstack.cluster import ClusterSettings
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.plan import make_plan
from nodesmith.providers.openstack.spec import OpenStackSpec, SubnetFilter
from nodesmith.specs.model import parse_spec
from tests.support.environment import StaticEnvironment

SPEC = {
    "cloudsSecret": {"name": "clouds"},
    "cloudName": "openstack",
    "flavor": "small",
    "image": "rhcos",
    "networks": [{"uuid": "net"}],
}
STANDARD_TAGS = ["cluster-api-provider-openstack", "ns-c1"]
VIPS = {"apiServerInternalIPs": ["10.0.0.5"], "ingressIPs": ["10.0.0.7", "10.0.0.5"]}


class EchoingLookups:
    def __init__(self, extensions):
        self._extensions = extensions

    async def extensions(self):
        return self._extensions

    async def flavor_id(self, name):
        return f"id-{name}"

    async def image_id(self, name, field):
        return f"id-{name}"

    async def check_zone(self, name):
        pass

    async def network_id(self, query, field):
        return f"id-{query['name']}"

    async def subnet(self, query, field):
        subnet_id = query.get("id") or f"id-{query['name']}"
        return Named(subnet_id, network_id=query.get("network_id", f"net-of-{subnet_id}"))

    async def security_group_ids(self, query, field):
        return [f"id-{query['name']}"]


async def plan(platform=None, extensions=("standard-attr-tag", "trunk"), config=None, **spec):
    env = StaticEnvironment(None, "c1")
    env.platforms["openstack"] = platform or {}
    env.config_maps["openshift-config", "cloud-provider-config"] = config
    parsed = parse_spec(OpenStackSpec, SPEC | spec)
    return await make_plan("m1", parsed, Marks("ns", "c1"), await ClusterSettings.read(env), EchoingLookups(extensions))


def of_ports(planned, field):
    return [port.fields.get(field) for port in planned.ports]


async def test_off_openshift_a_config_map_names_what_ports_allow():
    networks = [{"uuid": "net"}, {"uuid": "storage", "noAllowedAddressPairs": True}]
    planned = await plan(config={"allowed-address-pairs": "10.0.0.5\r\n10.128.0.0/14\n"}, networks=networks)
    pairs = [{"ip_address": "10.0.0.5"}, {"ip_address": "10.128.0.0/14"}]
    assert of_ports(planned, "allowed_address_pairs") == [pairs, None]


async def test_lone_subnets_each_get_a_port_and_a_networks_subnets_share_one():
    subnets = [{"filter": {"name": "a"}, "portTags": ["on-a"]}, {"uuid": "b"}]
    networks = [{"filter": {}, "subnets": subnets}, {"filter": {"name": "dual"}, "subnets": subnets, "portTags": ["n"]}]
    ports = [{"fixedIPs": [{"subnetID": "c", "ipAddress": "FD00::0001"}]}, {"networkID": "d", "nameSuffix": "sriov"}]
    planned = await plan(networks=networks, ports=ports, tags=["mine"])

    assert of_ports(planned, "name") == ["m1-0", "m1-1", "m1-2", "m1-3", "m1-sriov"]
    assert of_ports(planned, "network_id") == ["net-of-id-a", "net-of-b", "id-dual", "net-of-c", "d"]
    a, b = {"subnet_id": "id-a"}, {"subnet_id": "b"}
    assert of_ports(planned, "fixed_ips") == [[a], [b], [a, b], [{"subnet_id": "c", "ip_address": "fd00::1"}], None]
    assert [port.tags[1:-2] for port in planned.ports] == [["on-a"], [], ["n", "on-a"], [], []]
    assert planned.ports[1].tags == planned.server["tags"] == ["mine", *STANDARD_TAGS]


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        (VIPS, [["10.0.0.5", "10.0.0.7"], [], [], [], ["10.9.0.0/24"]]),
        (VIPS | {"loadBalancer": {"type": "UserManaged"}}, [[]] * 5),
        ({"apiServerInternalIPs": None}, [[], [], [], [], ["10.9.0.0/24"]]),
    ],
)
async def test_address_pairs(platform, expected):
    networks = [{"uuid": "a"}, {"uuid": "b", "noAllowedAddressPairs": True}, {"uuid": "c", "portSecurity": False}]
    ports = [{"networkID": "d"}, {"networkID": "e", "allowedAddressPairs": [{"ipAddress": "10.9.0.0/24"}]}]
    pairs = of_ports(await plan(platform, networks=networks, ports=ports), "allowed_address_pairs")
    assert [[pair["ip_address"] for pair in each or ()] for each in pairs] == expected


async def test_ports_inherit_groups_and_trunks_unless_they_say_otherwise():
    groups = [{"uuid": "g1", "name": "unused"}, {"name": "web", "filter": {"name": "other"}}, {"filter": {"id": "g1"}}]
    ports = [{"securityGroups": []}, {"securityGroups": ["g2"], "trunk": False}, {"portSecurity": "false"}]
    planned = await plan(
        networks=None, ports=[port | {"networkID": "n"} for port in ports], securityGroups=groups, trunk=True
    )

    assert of_ports(planned, "security_groups") == [["g1", "id-web"], ["g2"], None]
    assert of_ports(planned, "port_security_enabled") == [None, None, False]
    assert [port.trunk for port in planned.ports] == [True, False, True]


async def test_a_binding_profile_carries_only_what_upstream_honours():
    profiles = [{"capabilities": "[switchdev]", "trusted": "true", "x": "y"}, {"trusted": True}, {"trusted": "false"}]
    planned = await plan(networks=[{"uuid": "n", "vnicType": "direct", "profile": each} for each in profiles])
    assert of_ports(planned, "binding:profile") == [
        {"capabilities": ["switchdev"], "trusted": True},
        {"trusted": True},
        None,
    ]
    assert of_ports(planned, "binding:vnic_type") == ["direct"] * 3


async def test_standard_tags_are_skipped_where_neutron_has_none():
    assert (await plan(extensions=())).ports[0].tags == []


@pytest.mark.parametrize(
    ("root", "on_server", "on_volumes"),
    [
        ({"diskSize": "25"}, None, ["id-rhcos"]),
        ({"diskSize": 25, "sourceUUID": "other"}, None, ["id-other"]),
        ({"diskSize": 0, "sourceUUID": "other"}, "id-other", []),
    ],
)
async def test_which_image_boots_from_where(root, on_server, on_volumes):
    planned = await plan(rootVolume=root)
    assert planned.server.get("imageRef") == on_server
    assert [volume["imageRef"] for volume in planned.volumes] == on_volumes


async def test_devices_get_their_volumes_in_order():
    devices = [
        {"name": "scratch", "sizeGiB": 2, "storage": {"type": "local"}},
        {"name": "etcd", "sizeGiB": 3, "storage": {"type": "Volume", "volume": {"type": "fast"}}},
        {"name": "far", "sizeGiB": 4, "storage": {"type": "Volume", "volume": {"availabilityZone": "z2"}}},
    ]
    planned = await plan(additionalBlockDevices=devices, availabilityZone="z1")

    assert [(v["name"], v["size"], v["availability_zone"], v.get("volume_type")) for v in planned.volumes] == [
        ("m1-etcd", 3, "z1", "fast"),
        ("m1-far", 4, "z2", None),
    ]
    mapping = planned.request(["p"], ["v1", "v2"], "", "")["server"]["block_device_mapping_v2"]
    assert [(d["source_type"], d.get("uuid"), d.get("tag"), d["boot_index"]) for d in mapping] == [
        ("image", "id-rhcos", None, 0),
        ("blank", None, "scratch", -1),
        ("volume", "v1", "etcd", -1),
        ("volume", "v2", "far", -1),
    ]


def test_a_filter_in_neutrons_words():
    given = {"tenantID": "p", "tagsAny": "a,b", "notTags": "c", "ipVersion": "6", "gateway_ip": "::1", "limit": 1}
    query = {"project_id": "p", "tags-any": "a,b", "not-tags": "c", "ip_version": "6", "gateway_ip": "::1"}
    assert SubnetFilter.model_validate(given | {"ipv6RaMode": "slaac"}).query() == query | {"ipv6_ra_mode": "slaac"}


DEVICE = {"name": "etcd", "sizeGiB": 1, "storage": {"type": "Volume"}}
MISTAKES = [
    ({"flavor": ""}, "flavor: is required"),
    ({"image": None}, "image: is required"),
    ({"networks": [{"filter": {}}]}, "networks: a server needs a port"),
    ({"ports": [{"nameSuffix": "x"}]}, "ports[0].networkID: is required"),
    ({"ports": [{"fixedIPs": [{"ipAddress": "10.0.0.256"}]}]}, "ports[0].fixedIPs[0].ipAddress"),
    ({"tags": ["a/b"]}, "tags[0]: Nova takes tags"),
    ({"tags": list(range(49))}, "tags: with its own tags, the server's port 0 is over"),
    ({"ports": [{"networkID": "n", "tags": ["t" * 256]}]}, "tags: with its own tags, the server's port 1 is over"),
    ({"floatingIP": "outside"}, "floatingIP"),
    ({"additionalBlockDevices": [DEVICE | {"name": "root"}]}, "additionalBlockDevices[0].name: 'root' is reserved"),
    ({"additionalBlockDevices": [DEVICE | {"storage": {}}]}, "additionalBlockDevices[0].storage.type: is required"),
    ({"additionalBlockDevices": [DEVICE, DEVICE]}, "additionalBlockDevices: the name 'etcd' is used twice"),
    ({"trunk": True, "extensions": ()}, "trunk: this cloud's Neutron lacks"),
    ({"networks": [{"uuid": "n", "portTags": ["t"]}], "extensions": ()}, "networks: port tags need"),
]


@pytest.mark.parametrize(("spec", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
async def test_a_mistake_names_its_field(spec, message):
    with pytest.raises(InvalidConfiguration) as raised:
        await plan(**spec)
    assert str(raised.value).startswith(f"spec.providerSpec.value.{message}")
