"""A Node that registers shortly before its Machine goes, while the watch of Nodes lags."""

import asyncio

import pytest

from nodesmith.api.core import NODES, PODS
from nodesmith.api.machine import MACHINES
from nodesmith.kube.client import HttpClient
from tests.support.draining import add_pod
from tests.support.policies import SHARED_HOST


@pytest.fixture
async def provider_id(world, monkeypatch):
    """The providerID of the booting Machine m1, under controllers that hear nothing from their watch of Nodes."""
    watch = HttpClient.watch

    async def lagging(self, resource, *arguments):
        if resource is NODES:
            await asyncio.Event().wait()
        async for event in watch(self, resource, *arguments):
            yield event

    monkeypatch.setattr(HttpClient, "watch", lagging)
    await world.restart()
    await world.add_machine("m1", SHARED_HOST)
    return (await world.until_phase("m1", "Provisioned"))["spec"]["providerID"]


async def test_it_is_drained_before_its_instance_ends(world, provider_id):
    await world.add_node("m1", provider_id)
    await add_pod(world, "app", "m1")
    await world.admin.delete(MACHINES, "m1")

    async def evicted_or_ended():
        pod = await world.admin.get(PODS, "app")
        return "deletionTimestamp" in pod["metadata"] or not await world.backend.instances()

    await world.until(evicted_or_ended)
    running = await world.backend.instances()
    await world.admin.delete(PODS, "app", gracePeriodSeconds=0)
    assert running
    await world.until_gone("m1", step=2)
    assert await world.admin.get(NODES, "m1") is None


async def test_it_goes_with_its_machine_though_it_registered_during_the_termination(world, provider_id):
    async def register(_action):
        world.backend.traffic.after_change = None
        await world.add_node("m1", provider_id)

    world.backend.traffic.after_change = register
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=2)
    assert world.backend.traffic.after_change is None
    assert await world.admin.get(NODES, "m1") is None
