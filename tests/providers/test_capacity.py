"""Scaling from zero, on every cloud, through the real controllers and the provider's real client."""

import pytest

from tests.support.autoscaling import NEW, OLD, annotate, sized, until_annotated, warnings
from tests.support.clouds import cloud as cloud

ARCHITECTURE = "kubernetes.io/arch"
GCP_T4 = [{"type": "nvidia-tesla-t4", "count": 2}]
# A change to the back end's providerSpec, and the CPUs, MiB, GPUs and architecture that follow.
SHAPES = {
    "aws": [
        ({}, 4, 16384, 0, "amd64"),
        ({"instanceType": "m6i.XLARGE"}, 4, 16384, 0, "amd64"),
        ({"instanceType": "t2.micro"}, 1, 1024, 0, "amd64"),
        ({"instanceType": "g5g.16xlarge"}, 64, 131072, 2, "arm64"),
    ],
    "azure": [
        ({}, 4, 16384, 0, "amd64"),
        ({"vmSize": "Standard_D8s_V4"}, 8, 32768, 0, "amd64"),
        ({"vmSize": "Standard_DS1_v2"}, 1, 3584, 0, "amd64"),
        ({"vmSize": "Standard_NC4as_T4_v3"}, 4, 28672, 1, "amd64"),
        ({"vmSize": "Standard_D2ps_v5"}, 2, 8192, 0, "arm64"),
    ],
    "gcp": [
        ({}, 4, 16384, 0, "amd64"),
        ({"machineType": "N1-Standard-4", "gpus": GCP_T4}, 4, 15360, 2, "amd64"),
        ({"machineType": "a2-highgpu-2g"}, 24, 174080, 2, "amd64"),
        ({"machineType": "t2a-standard-2"}, 2, 8192, 0, "arm64"),
        ({"machineType": "n1-custom-4-16384"}, 4, 16384, 0, "amd64"),
        ({"machineType": "custom-6-23040"}, 6, 23040, 0, "amd64"),
        ({"machineType": "N2-Custom-8-131072-ext"}, 8, 131072, 0, "amd64"),
    ],
    "openstack": [
        ({}, 1, 2048, None, None),
        ({"flavor": "M1.Large", "rootVolume": {"sourceUUID": "no-such-image"}}, 4, 8192, None, None),
        ({"flavor": "with-vgpu", "rootVolume": {"sourceUUID": "rhcos-arm"}}, 2, 4096, 1, "arm64"),
    ],
    "vsphere": [
        ({}, 4, 8192, None, "amd64"),
        ({"numCPUs": "8", "template": "never-looked-at"}, 8, 8192, None, "amd64"),
        ({"template": "large", "numCPUs": None, "memoryMiB": 0}, 6, 12288, None, "amd64"),
        ({"template": "large", "memoryMiB": None}, 4, 12288, None, "amd64"),
    ],
}
# A spec that takes a look-up to size.
LOOKED_UP = {"vsphere": {"numCPUs": None}}


async def test_f07_s5_a_set_at_zero_says_what_its_node_would_be(world, cloud):
    if stock := getattr(world.backend, "stock_catalogue", None):
        await stock()
    node = {"metadata": {"labels": {"team": "video"}}, "taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]}
    for index, (provider, *_) in enumerate(SHAPES[cloud]):
        await world.add_set(f"set-{index}", 0, provider, template={"spec": node})
        await annotate(world, f"set-{index}", {f"{NEW}labels": "mine=yes"})

    for index, (_, cpus, mib, gpus, architecture) in enumerate(SHAPES[cloud]):
        wanted = {f"{OLD}GPU": None, f"{NEW}taints": "a=b:NoSchedule"} | sized(cpus, mib, gpus)
        annotations = await until_annotated(world, f"set-{index}", wanted)
        labels = dict(each.split("=") for each in annotations[f"{NEW}labels"].split(","))
        assert (labels["mine"], labels["team"], labels.get(ARCHITECTURE)) == ("yes", "video", architecture)
        if world.backend.type_field:
            assert labels["node.kubernetes.io/instance-type"]
    assert await warnings(world) == []
    assert not world.backend.traffic.changes


async def test_s4_an_unknown_type_is_told_once_and_never_asked_about_again(world):
    if (field := world.backend.type_field) is None:
        pytest.skip("this cloud has no instance types")
    spelling = world.backend.provider_spec("any")[field]
    await world.add_set("typo", 0, {field: f"{spelling}x"})

    message = (await world.until_event("FailedUpdate"))["message"]
    assert spelling in message.partition("nearest")[2]
    assert all(word in message for word in (field, f"{OLD}vCPU", f"{OLD}memoryMb", f"{OLD}GPU"))
    calls = world.backend.traffic.total()

    await world.clock.elapse(24 * 3600, step=3600)
    await annotate(world, "typo", {f"{OLD}vCPU": "3", f"{OLD}memoryMb": "5000"})
    await until_annotated(world, "typo", sized(3, 5000))
    assert world.backend.traffic.total() == calls
    assert await warnings(world) == [("FailedUpdate", "typo")]


async def test_an_unreachable_catalogue_is_retried_and_is_not_unknown(world, cloud):
    world.backend.faults.outage = True
    await world.add_set("workers", 0, LOOKED_UP.get(cloud))
    await world.until_event("CatalogueUnavailable")

    world.backend.faults.outage = False
    await until_annotated(world, "workers", {f"{OLD}memoryMb": str(SHAPES[cloud][0][2])})
    assert {reason for reason, _ in await warnings(world)} == {"CatalogueUnavailable"}
