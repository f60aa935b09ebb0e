from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api import keys
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.machine_types import MachineType, canonical

SPELLINGS = {
    "N1-Standard-4": "n1-standard-4",
    "n1-custom-4-16384": "custom-4-16384",
    "custom-04-16384": "custom-4-16384",
    "N1-Custom-4-32768-EXT": "custom-4-32768-ext",
    "e2-custom-16-32768": "e2-custom-16-32768",
    "E2-custom-Medium-4096": "e2-custom-medium-4096",
}


@pytest.mark.parametrize(("written", "meant"), SPELLINGS.items())
def test_canonical_forms(written, meant):
    assert canonical(written) == meant


@given(st.lists(st.sampled_from(["N1", "n1", "e2", "Custom", "04", "4", "ext", " "]), max_size=6).map("-".join))
def test_a_canonical_form_is_its_own(name):
    assert canonical(canonical(name)) == canonical(name)


SHAPES = {
    "T2A-standard-4": ("t2a-standard-4", 4, 16384, 0, "arm64"),
    "a2-highgpu-2g": ("a2-highgpu-2g", 24, 174080, 2, "amd64"),
    "n1-custom-6-49152-ext": ("custom-6-49152-ext", 6, 49152, 0, "amd64"),
    "e2-custom-small-2048": ("e2-custom-small-2048", 2, 2048, 0, "amd64"),
    "g2-custom-24-110592": ("g2-custom-24-110592", 24, 110592, 2, "amd64"),
}


async def test_one_listing_describes_listed_and_custom_types(project, backend):
    site = project.provider._scopes.at(await Location.of(project.machine().object, project.env))
    for written, (name, cpus, mib, gpus, architecture) in SHAPES.items():
        expected = MachineType(name=name, cpus=cpus, memory_mib=mib, gpus=gpus, architecture=architecture)
        assert replace(await site.lookups.machine_type(written), gpu_type="") == expected
    assert backend.traffic.total() == 1


async def test_s3_the_clouds_respelling_never_changes_the_label(project, backend):
    machine = project.machine(machineType="n1-custom-4-16384")
    labels = (await machine.create()).labels
    assert backend.instance("worker-a")["machineType"].endswith("/custom-4-16384")
    assert labels[keys.INSTANCE_TYPE_LABEL] == "n1-custom-4-16384"

    machine.labels |= labels
    machine.spec["machineType"] = "custom-4-16384"
    assert (await machine.find()).labels == labels

    backend.instance("worker-a")["machineType"] = "zones/z/machineTypes/custom-8-16384"
    await project.restart()
    assert (await machine.find()).labels[keys.INSTANCE_TYPE_LABEL] == "custom-8-16384"


async def test_a_gpu_without_a_count_is_one_as_at_launch(project):
    machine = project.machine(machineType="n1-standard-4", gpus=[{"type": "nvidia-tesla-t4"}])
    assert (await project.provider.capacity(machine.object)).gpus == 1


async def test_capacity_has_the_boot_disk_and_the_labels_that_the_node_will_get(project):
    capacity = await project.provider.capacity(project.machine(machineType="N1-custom-4-16384").object)
    assert capacity.disk_gib == 128
    assert capacity.labels == {
        "topology.kubernetes.io/region": "us-central1",
        "topology.kubernetes.io/zone": "us-central1-a",
        "topology.gke.io/zone": "us-central1-a",
        "node.kubernetes.io/instance-type": "custom-4-16384",
        "kubernetes.io/os": "linux",
    }
    assert (await project.provider.capacity(project.machine(disks=[{"boot": True}]).object)).disk_gib is None
