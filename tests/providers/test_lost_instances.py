"""On every cloud, a budget does not hold a Machine whose instance is gone."""

import pytest

from nodesmith.api.core import NODES, PODS
from nodesmith.api.machine import MACHINES
from tests.support.clouds import every_cloud
from tests.support.draining import HOOK, add_pod, add_strict_budget, remove_hooks


@pytest.fixture(params=every_cloud(quick=["aws"]))
def cloud(request):
    return request.param


@pytest.fixture(autouse=True)
async def no_pods_left(world):
    yield
    await world.admin.delete(PODS, gracePeriodSeconds=0)


async def protected_machine(world, **details):
    machine = await world.running_machine("m1", **details)
    await add_pod(world, "db-0", "m1", labels={"app": "db"})
    await add_strict_budget(world)
    await world.set_readiness("m1", "Unknown")
    return machine["spec"]["providerID"]


async def test_a_blocked_drain_ends_when_the_instance_does(world):
    provider_id = await protected_machine(world)
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Drained", "DrainError")

    await world.backend.destroy(provider_id)
    await world.until_gone("m1", step=5)
    assert await world.admin.get(NODES, "m1") is None
    assert await world.backend.leftovers() == []


@pytest.mark.parametrize("cloud", ["aws"])
async def test_a_pre_drain_hook_still_holds_a_machine_whose_instance_is_gone(world):
    await world.backend.destroy(await protected_machine(world, lifecycleHooks={"preDrain": [HOOK]}))
    await world.until_phase("m1", "Failed", step=10)
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Drained", "HookPresent")

    await remove_hooks(world, "m1")
    await world.until_gone("m1", step=5)
