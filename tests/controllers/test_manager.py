import asyncio
from types import SimpleNamespace

from nodesmith.controllers.state.settings import Settings
from nodesmith.kube.errors import ApiError
from nodesmith.operator import manager


async def test_a_stop_is_not_lost_when_it_comes_just_as_the_policies_are_listed(monkeypatch):
    async def unreachable(*_arguments):
        asked.set()
        raise ApiError(0, "no answer")

    async def listed():
        await synced.wait()
        asyncio.get_running_loop().call_soon(starting.cancel)
        await asyncio.sleep(0)

    asked, synced = asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(manager, "plural_of", unreachable)
    policies = SimpleNamespace(synced=SimpleNamespace(is_set=synced.is_set, wait=listed))
    cluster = SimpleNamespace(client=None, policies=policies)
    starting = asyncio.create_task(manager._await_policies(cluster, Settings(namespace="ns")))
    await asked.wait()
    synced.set()
    await asyncio.wait([starting])
    assert starting.cancelled()
