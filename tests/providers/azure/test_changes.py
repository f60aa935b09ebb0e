"""What `latest` stands for, and changing tags in place."""

import pytest

from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, Transient
from nodesmith.providers.azure.simulator.store import VMS
from tests.providers.azure.backend import DEFINITION, GROUP, REGION
from tests.support.backend import CLUSTER_ID

HERE = {"name": "East US"}
NEWER_VERSIONS = {
    "finished": ({}, "1.10.0"),
    "gaining a replica": ({"state": "Updating"}, "1.10.0"),
    "being made": ({"state": "Creating"}, "1.9.0"),
    "failed": ({"state": "Failed"}, "1.9.0"),
    "excluded": ({"excludeFromLatest": True}, "1.9.0"),
    "excluded here": ({"targetRegions": [HERE | {"excludeFromLatest": True}]}, "1.9.0"),
    "excluded but here": (
        {"excludeFromLatest": True, "targetRegions": [HERE | {"excludeFromLatest": False}]},
        "1.10.0",
    ),
    "only elsewhere": ({"targetRegions": [{"name": "West US"}]}, "1.9.0"),
}


@pytest.mark.parametrize(("newer", "latest"), NEWER_VERSIONS.values(), ids=list(NEWER_VERSIONS))
async def test_a_gallerys_latest_version(rig, backend, newer, latest):
    backend.add_version("1.9.0")
    backend.add_version("1.10.0", **newer)
    assert await rig.provider.newest_image(rig.machine(image={"resourceID": DEFINITION}).object) == latest


async def test_the_marketplaces_latest_version_moves_and_a_vm_keeps_its_own(rig, backend):
    image = {"resourceID": None, "publisher": "acme", "offer": "os", "sku": "server", "version": "latest"}
    machine = rig.machine(image=image)
    with pytest.raises(InvalidConfiguration, match="no version"):
        await rig.provider.newest_image(machine.object)
    backend.azure.compute.marketplace.add("acme:os:server:1.9.0")
    await machine.create()
    backend.azure.compute.marketplace.add("acme:os:server:1.10.0")

    assert await rig.provider.newest_image(machine.object) == "1.10.0"
    assert await rig.provider.images_of([machine.object]) == {machine.object.uid: "1.9.0"}


async def test_retagging_spares_marks_and_persistent_volumes_and_falls_back_on_the_clusters_value(rig, backend):
    mark = f"kubernetes.io_cluster.{CLUSTER_ID}"
    rig.env.platforms["azure"] = {"resourceTags": [{"key": "team", "value": "all"}]}
    machine = rig.machine(tags={"team": "a", "Gone": "1", mark: "owned"})
    await machine.create()
    compute, vm = backend.azure.compute, backend.resource(VMS, "m1")
    compute.attach(vm, volume := compute.add_disk(GROUP, "pvc-1", REGION, {"Gone": "1"}))
    machine.edit(tags=None)

    await rig.provider.retag(machine.object, ["team", "gone", mark])

    assert await backend.tags_of(vm.id) == [{"team": "all", mark: "owned"}] * 3
    assert volume.body["tags"] == {"Gone": "1"}


async def test_openshifts_role_may_not_retag_but_may_take_the_change_back(rig, backend):
    machine = rig.machine(tags={"team": "a"})
    await machine.create()
    backend.role = set(backend.roles["openshift-newest"])

    machine.edit(tags={"team": "b"})
    with pytest.raises(Forbidden, match="tags/write"):
        await rig.provider.retag(machine.object, ["team"])
    machine.edit(tags={"team": "a"})
    assert await rig.provider.retag(machine.object, ["team"]) is None


async def test_a_key_that_azure_refuses_costs_no_machine_and_can_be_taken_back(rig):
    machine = rig.machine()
    await machine.create()

    machine.edit(tags={"example.com/team": "a"})
    with pytest.raises(Transient, match="InvalidTagNameCharacters"):
        await rig.provider.retag(machine.object, ["example.com/team"])
    machine.edit(tags=None)
    assert await rig.provider.retag(machine.object, ["example.com/team"]) is None
