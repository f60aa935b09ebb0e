"""Which server is a Machine's, what the Machine shows of it, and where it is looked for."""

import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api import keys
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.cloud.provider import Stage
from nodesmith.providers.openstack.claim import Claim
from nodesmith.providers.openstack.fleet import name_patterns
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.ownership import PROVIDER_TAG, Marks
from nodesmith.providers.openstack.server import Server, published
from tests.support.environment import StaticEnvironment, machine_object

ID = "0e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d10"
SPEC = {"cloudsSecret": {"name": "clouds"}, "cloudName": "prod", "networks": [{"uuid": "n"}]}
RAN = {"OS-SRV-USG:launched_at": "2025-01-01T00:00:00.000000"}


def server(**fields):
    return msgspec.convert({"id": ID, "name": "m1", "status": "ACTIVE"} | fields, Server)


def machine(spec=SPEC, **details):
    return machine_object("m1", "c1", spec, "ns", **details)


@given(st.lists(st.from_regex(r"[a-z0-9][a-z0-9.-]{0,5}", fullmatch=True), min_size=1, max_size=10))
def test_name_patterns_cover_their_names_without_alternation(names):
    patterns = name_patterns(names)
    assert all(any(re.search(pattern, name) for pattern in patterns) for name in names)
    assert "|" not in "".join(patterns)


def test_one_name_matches_itself_alone():
    (pattern,) = name_patterns(["m1.a"])
    assert [name for name in ("m1.a", "m1xa", "m1.a0", "xm1.a") if re.search(pattern, name)] == ["m1.a"]


OWNERSHIP = {
    "upstream's": ({"tags": [PROVIDER_TAG, "ns-c1"]}, True),
    "the installer's": ({"tags": ["openshiftClusterID=c1"]}, True),
    "an early installer's": ({"metadata": {"openshiftClusterID": "c1"}}, True),
    "another cluster's, from a copied spec": ({"tags": [PROVIDER_TAG, "ns-c2", "openshiftClusterID=c1"]}, False),
    "a user's": ({}, False),
}


@pytest.mark.parametrize(("fields", "owned"), OWNERSHIP.values(), ids=list(OWNERSHIP))
def test_ownership(fields, owned):
    assert server(**fields).bears(Marks("ns", "c1")) is owned


def test_which_duplicate_is_followed():
    candidates = [
        server(id="broken", status="ERROR", created="1"),
        server(id="building", status="BUILD", created="2"),
        server(id="leaving", created="0", **{"OS-EXT-STS:task_state": "deleting"}),
        server(id="running", created="3"),
    ]

    def ids(published=None, deleting=False):
        return [
            each.id for each in Claim(name="m1", published=published, noted=None, deleting=deleting).among(candidates)
        ]

    assert ids() == ["running", "building", "broken"]
    assert ids("broken")[0] == "broken"
    assert ids("lost") == []
    assert len(ids("lost", deleting=True)) == 4


@pytest.mark.parametrize(
    ("fields", "provider_id", "stage"),
    [
        ({"status": "BUILD"}, "", Stage.LAUNCHING),
        ({"status": "ERROR"}, "", Stage.LAUNCHING),
        ({"status": "ERROR", **RAN}, "", Stage.STARTED),
        ({"status": "SHUTOFF", **RAN}, "", Stage.STARTED),
        ({"status": "BUILD"}, f"openstack:///{ID}", Stage.STARTING),
        ({"status": "ERROR"}, f"openstack://RegionOne/{ID}", Stage.STARTED),
    ],
)
def test_only_a_server_that_never_started_can_fail_its_machine(fields, provider_id, stage):
    instance = published(server(**fields), machine(providerID=provider_id), "")
    assert (instance.stage, instance.provider_id) == (stage, provider_id or f"openstack:///{ID}")


def test_a_foreign_provider_id_is_an_error():
    with pytest.raises(InvalidConfiguration, match=r"spec\.providerID"):
        Claim.of(machine(providerID="openstack:///../flavors"))


def test_every_address_is_listed_and_the_first_interfaces_come_first():
    def address(ip, kind="fixed"):
        return {"addr": ip, "version": 6 if ":" in ip else 4, "OS-EXT-IPS:type": kind}

    networks = {
        "machines": [address("fd00::2"), address("10.0.0.2"), address("203.0.113.9", "floating")],
        "backup": [address("10.1.0.2")],
    }
    assert [(each.type, each.address) for each in published(server(addresses=networks), machine(), "").addresses] == [
        ("InternalIP", "10.0.0.2"),
        ("ExternalIP", "203.0.113.9"),
        ("InternalIP", "fd00::2"),
        ("InternalIP", "10.1.0.2"),
        ("Hostname", "m1"),
        ("InternalDNS", "m1"),
    ]


def test_labels_are_valid_and_then_frozen_and_the_legacy_annotation_goes():
    found, subject = server(flavor={"original_name": "4 vCPU"}, **{"OS-EXT-AZ:availability_zone": "az-a"}), machine()
    instance = published(found, subject, "RegionOne")
    assert instance.labels == {keys.REGION_LABEL: "RegionOne", keys.ZONE_LABEL: "az-a"}
    assert instance.annotations == {"openstack-resourceId": ID}

    subject.metadata.labels.update(dict.fromkeys([keys.REGION_LABEL, keys.ZONE_LABEL, keys.INSTANCE_TYPE_LABEL], "x"))
    subject.metadata.annotations["instance-status"] = "{}"
    instance = published(found, subject, "RegionOne")
    assert (instance.labels, instance.annotations["instance-status"]) == ({}, None)


async def test_a_location_outlasts_every_edit_of_the_spec():
    env = StaticEnvironment(None, "c1")
    env.secrets["ns", "clouds"] = {}
    first = await Location.of(machine(SPEC | {"rootVolume": {"diskSize": 5}}), env)
    status = {"providerStatus": {"nodesmith": {"existence": "InDoubt", "location": first.stored()}}}
    edited = {"cloudsSecret": {"name": "other"}, "cloudName": "test", "ports": [{"nameSuffix": 'a,"b'}]}

    assert await Location.of(machine({}, status=status), env) == first
    later = await Location.of(machine(edited, status=status), env)
    assert (later.secret.name, later.cloud) == ("clouds", "prod")
    assert (later.ports, later.volumes) == (('m1-a,"b', "m1-0"), ("m1-root",))
