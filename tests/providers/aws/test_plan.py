"""Checking a spec, and resolving what it names."""

import pytest
import yaml

from nodesmith.cloud.errors import InvalidConfiguration, Throttled, Transient, Unauthorized
from nodesmith.providers.aws.spec import AwsSpec
from nodesmith.specs.model import parse_spec
from tests.providers.aws.ec2 import GROUP, IMAGE, REGION, SUBNET, ZONE
from tests.providers.aws.wire import Refusal
from tests.support.shared import shared

RESERVATION = "cr-0123456789abcdef0"


def named(*values, by="tag:Name"):
    return {"filters": [{"name": by, "values": list(values)}]}


UNLAUNCHABLE = {
    "instanceType: is required": {"instanceType": ""},
    "instanceType: 'm6i.xlarg' is not a type that the cloud offers here; the nearest are m6i.xlarge": {
        "instanceType": "m6i.xlarg"
    },
    "ami: needs an id or filters": {"ami": {"arn": "arn:image"}},
    "ami: DescribeImages: InvalidAMIID.NotFound": {"ami": {"id": "ami-0000000000000dead"}},
    "ami: no image matches name=fcos-*": {"ami": named("fcos-*", by="name")},
    "subnet: DescribeSubnets: InvalidSubnetID.NotFound": {"subnet": {"id": "subnet-dead"}},
    "subnet: DescribeSubnets: InvalidParameterValue": {"subnet": named("x", by="colour")},
    "subnet: no subnet in us-east-1* matches tag:Name=private": {"placement": {"availabilityZone": "us-east-1*"}},
    "securityGroups: must name a group": {"securityGroups": []},
    "securityGroups: no group matches tag:Name=lb": {"securityGroups": [named("lb")]},
    "securityGroups: must be a list": {"securityGroups": "node"},
    "blockDevices: only the root device": {"blockDevices": [{"ebs": {}}, {"ebs": {}}]},
    "networkInterfaceType: Input should be 'ENA' or 'EFA'": {"networkInterfaceType": "fast"},
    "placement.tenancy: Input should be": {"placement": {"region": REGION, "tenancy": "shared"}},
    "placement.host.affinity: is required": {"placement": {"region": REGION, "host": {}}},
    "placement.host: affinity DedicatedHost needs": {
        "placement": {"region": REGION, "host": {"affinity": "DedicatedHost"}}
    },
    "placement.region: is required": {"placement": {}},
    "capacityReservationId: must be cr-": {"capacityReservationId": "cr-1"},
    "capacityReservationId: cannot be combined": {"capacityReservationId": RESERVATION, "spotMarketOptions": {}},
    "marketType: Spot cannot be combined": {"capacityReservationId": RESERVATION, "marketType": "Spot"},
    "marketType: CapacityBlock needs": {"marketType": "CapacityBlock"},
}


@pytest.mark.parametrize(("problem", "spec"), UNLAUNCHABLE.items(), ids=list(UNLAUNCHABLE))
async def test_what_cannot_be_launched_names_its_field(cloud, backend, problem, spec):
    with pytest.raises(InvalidConfiguration) as raised:
        await cloud.machine(**spec).plan()

    assert f"spec.providerSpec.value.{problem}" in str(raised.value)
    assert not backend.traffic.changes


def provider_specs(node):
    if isinstance(node, dict) and "providerSpec" in node:
        yield node["providerSpec"]["value"]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from provider_specs(child)


def test_real_manifests_are_read():
    files = shared("upstream/manifests/aws").iterdir()
    values = [value for file in files for value in provider_specs(list(yaml.safe_load_all(file.read_text())))]

    assert values
    for value in values:
        assert parse_spec(AwsSpec, value).instance_type == value["instanceType"]


async def test_the_stored_form_of_a_plan(cloud):
    assert await cloud.machine().plan() == {
        "instanceType": "m6i.xlarge",
        "imageId": IMAGE,
        "rootDevice": "/dev/xvda",
        "subnetId": SUBNET,
        "zone": ZONE,
        "groupIds": [GROUP],
    }


async def test_image_filters_pick_the_newest_match(cloud, backend):
    backend.ec2.images["ami-new"] = {"name": "rhcos-3", "creationDate": "2025-06-01T00:00:00.000Z"}
    backend.ec2.images["ami-old"] = {"name": "rhcos-2", "creationDate": "2025-03-01T00:00:00.000Z"}
    backend.ec2.images["ami-other"] = {"name": "debian", "creationDate": "2026-01-01T00:00:00.000Z"}

    assert (await cloud.machine(ami=named("rhcos-*", by="name")).plan())["imageId"] == "ami-new"


async def test_an_image_that_is_still_being_made_is_passed_over(cloud, backend):
    backend.ec2.images["ami-ready"] = {"name": "node-1", "creationDate": "2025-03-01", "imageState": "available"}
    backend.ec2.images["ami-next"] = {"name": "node-2", "creationDate": "2025-06-01", "imageState": "pending"}

    assert (await cloud.machine(ami=named("node-*", by="name")).plan())["imageId"] == "ami-ready"


async def test_groups_are_ids_and_all_matches_and_some_may_match_nothing(cloud, backend):
    backend.ec2.groups["sg-b"] = {"Name": "node"}
    groups = [{"id": "sg-c"}, named("node"), named("lb"), {"id": GROUP}]

    assert (await cloud.machine(securityGroups=groups).plan())["groupIds"] == [GROUP, "sg-b", "sg-c"]


async def test_what_was_missing_is_found_as_soon_as_it_exists(cloud, backend):
    machine = cloud.machine(securityGroups=[named("late")])
    with pytest.raises(InvalidConfiguration):
        await machine.plan()
    backend.ec2.groups["sg-late"] = {"Name": "late"}

    assert (await machine.plan())["groupIds"] == ["sg-late"]


async def test_a_type_in_any_case_is_sent_in_the_catalogues_spelling(cloud, backend):
    await cloud.machine(instanceType="M6i.XLARGE").create()

    assert [request["InstanceType"] for request in backend.sent("RunInstances")] == ["m6i.xlarge"]


async def test_an_exact_type_costs_one_small_call_for_all_machines(cloud, backend):
    await cloud.machine("a").plan()
    await cloud.machine("b").plan()

    assert backend.sent("DescribeInstanceTypes") == [{"InstanceType": ["m6i.xlarge"]}]


@pytest.mark.parametrize("action", ["DescribeInstanceTypes", "DescribeImages", "DescribeSubnets"])
@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (Refusal("RequestLimitExceeded", "Slow down.", 503), Throttled),
        (Refusal("UnauthorizedOperation", "No.", 403), Unauthorized),
        (Refusal("InternalError", "Oops.", 500), Transient),
    ],
)
async def test_a_refused_look_up_is_not_the_specs_fault(cloud, backend, action, refusal, cause):
    backend.refusals[action] = refusal

    with pytest.raises(cause):
        await cloud.machine().plan()


@pytest.mark.parametrize("region", ["us-esat-1", "US-EAST-1", "us east/1"])
async def test_a_region_that_does_not_exist_fails_the_machine_and_is_never_called(cloud, backend, region):
    machine = cloud.machine(placement=backend.provider_spec("")["placement"] | {"region": region})

    assert await machine.find() is None
    with pytest.raises(InvalidConfiguration, match=r"placement\.region: .* the nearest is us-east-1"):
        await machine.plan()
    assert await machine.terminate() is None
    assert [(request.action, request.region) for request in backend.requests] == [("DescribeRegions", "us-east-1")]


async def test_a_region_newer_than_the_sdk_works_once_it_is_enabled(cloud, backend):
    backend.ec2.regions.append("eu-future-9")

    await cloud.machine(placement={"region": "eu-future-9"}).create()

    assert {request.region for request in backend.requests if request.action != "DescribeRegions"} == {"eu-future-9"}


@pytest.mark.parametrize(("owner", "chosen"), [(None, IMAGE), ("999900001111", "ami-theirs")])
async def test_a_strangers_image_matches_only_by_its_owner(cloud, backend, owner, chosen):
    backend.ec2.images["ami-theirs"] = {
        "name": "rhcos-2",
        "creationDate": "2026-01-01T00:00:00.000Z",
        "imageOwnerId": "999900001111",
    }
    filters = [{"name": "name", "values": ["rhcos-*"]}, *([{"name": "owner-id", "values": [owner]}] if owner else [])]

    assert (await cloud.machine(ami={"filters": filters}).plan())["imageId"] == chosen


@pytest.mark.parametrize(
    ("spec", "zone", "disk"),
    [
        ({}, "us-east-1a", 120),
        ({"subnet": {"id": "subnet-b"}, "blockDevices": []}, "us-east-1b", 16),
        ({"placement": {"region": "us-east-1"}}, None, 120),
        ({"blockDevices": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": 50}}]}, "us-east-1a", 50),
        ({"blockDevices": [{"deviceName": "/dev/xvdb", "ebs": {"volumeSize": 50}}]}, "us-east-1a", 16),
    ],
)
async def test_capacity_has_the_labels_and_disk_that_the_spec_implies(cloud, backend, spec, zone, disk):
    backend.ec2.subnets["subnet-b"] = {"zone": "us-east-1b", "tags": {"Name": "private"}}
    backend.ec2.images[IMAGE]["blockDeviceMapping"] = [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": 16}}]

    capacity = await cloud.provider.capacity(cloud.machine(instanceType="M5.large", **spec).object)

    assert capacity.disk_gib == disk
    assert capacity.labels == {
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/region": "us-east-1",
        **({"topology.kubernetes.io/zone": zone, "topology.ebs.csi.aws.com/zone": zone} if zone else {}),
    }
