"""Conformance: an instance is adopted, changed or deleted only on evidence that a copied manifest cannot supply."""

import pytest

from nodesmith.api import keys
from nodesmith.api.core import NODES
from nodesmith.api.machine import MACHINES
from tests.support.accounts import (
    PROD,
    apply_copy,
    assert_goes_and_touches_nothing,
    prods_machine,
    remove_behind_its_back,
)
from tests.support.backend import CLUSTER_ID
from tests.support.clouds import every_cloud, variants
from tests.support.cluster import condition, patched, phase


@pytest.fixture(params=every_cloud(quick=["aws"]))
def cloud(request):
    return request.param


def as_released(status):
    """The status as the last release wrote it, with neither proof nor account."""
    newer = dict.fromkeys(("proof", "account", "credentials"))
    return patched(status, {"providerStatus": {"nodesmith": newer}})


COPIES = {
    "with its providerID": lambda _: {},
    "without its providerID": lambda _: {"provider_id": False},
    "relabelled": lambda _: {"label": CLUSTER_ID},
    "with its status": lambda status: {"status": status},
    "adopted by the last release": lambda status: {"status": as_released(status)},
}


@pytest.mark.parametrize("details", variants(*COPIES.values()), ids=list(COPIES))
async def test_another_clusters_machine_fails_here_and_its_instance_is_never_touched(world, details):
    original = await prods_machine(world)
    await apply_copy(world, original, **details(original["status"]))
    world.start()

    message = (await world.until_phase("m1", "Failed"))["status"]["errorMessage"]
    assert PROD in message
    assert CLUSTER_ID in message
    await assert_goes_and_touches_nothing(world, "m1")


async def test_a_renamed_and_relabelled_copy_touches_nothing(world):
    await apply_copy(world, await prods_machine(world), name="copy", label=CLUSTER_ID)
    world.start()

    await world.until_phase("copy", "Failed", step=5)
    await assert_goes_and_touches_nothing(world, "copy")


@pytest.mark.parametrize("instance", variants("running", "destroyed"))
async def test_a_copy_that_is_deleted_before_its_first_reconcile_touches_nothing(world, instance):
    original = await prods_machine(world)
    if instance == "destroyed":  # its side resources are still for prod to clear up
        await world.backend.destroy(original["spec"]["providerID"])
    await apply_copy(world, original, status=as_released(original["status"]))
    theirs = sorted(await world.backend.leftovers())
    await world.admin.delete(MACHINES, "m1")
    world.start()

    await world.until_gone("m1", step=5)
    assert sorted(await world.backend.leftovers()) == theirs
    assert not world.backend.traffic.changes


@pytest.mark.parametrize("joins", variants("after", "before"))
async def test_a_mislabelled_machine_is_adopted_by_its_node_and_deleted_even_once_that_is_gone(world, joins):
    await world.kill()
    machine = await world.add_machine("m1", metadata={"labels": {keys.CLUSTER_LABEL: "mislabelled"}})
    uid, namespace = machine["metadata"]["uid"], world.admin.namespace
    provider_id = await world.backend.launch_as_upstream("m1", uid, namespace, "mislabelled")
    world.backend.traffic.changes.clear()
    if joins == "after":
        world.start()
        # On Azure and vSphere, upstream's instance bears evidence whatever the label says.
        await world.until_machine("m1", lambda machine: phase(machine) in ("Failed", "Provisioned"))
    await world.add_node("m1", provider_id)
    if joins == "before":
        world.start()

    machine = await world.until_phase("m1", "Running")
    assert machine["spec"]["providerID"] == provider_id
    assert not condition(machine, "Viable")
    assert "errorMessage" not in machine["status"]
    assert not world.backend.traffic.changes

    await world.admin.delete(NODES)
    await world.restart()
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=2)
    assert await world.backend.leftovers() == []


@pytest.mark.parametrize("with_status", variants(False, True), ids=["without status", "with status"])
async def test_a_machine_restored_into_its_own_cluster_keeps_its_instance(world, with_status):
    original = await world.running_machine("m1")
    await world.kill()
    await remove_behind_its_back(world, "m1")
    await apply_copy(world, original, label=CLUSTER_ID, status=original["status"] if with_status else None)
    world.backend.traffic.changes.clear()
    reads = world.backend.traffic.reads.total()
    world.start()

    await world.until(lambda: world.backend.traffic.reads.total() > reads)
    await world.until_machine("m1", lambda m: phase(m) == "Running" and condition(m, "Settled")["status"] == "True")
    assert [each.provider_id for each in await world.backend.instances()] == [original["spec"]["providerID"]]
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=2)
    assert await world.backend.instances() == []
