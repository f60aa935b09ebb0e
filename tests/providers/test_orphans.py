"""On every cloud, a leak is found and deleted whole, and nothing else is touched.

Each back end has a module `bystanders`. Its `furnish` makes what must survive, and its `leak_more`, if it has one,
leaks of the cloud's own sort. Both return what the listing is to say of them.
"""

import importlib
import uuid

from tests.support.backend import CLUSTER_ID
from tests.support.clouds import cloud  # noqa: F401
from tests.support.orphans import POOL, STEP, add_policy, reasons, show_deletion, until_cleared

LEAKED, WORKING = f"{POOL}-bcdfg", f"{POOL}-wwwww"


async def test_only_the_leak_is_deleted(world, cloud):  # noqa: F811
    backend, namespace = world.backend, world.admin.namespace
    bystanders = importlib.import_module(f"tests.providers.{cloud}.bystanders")

    async def launch(name):
        return await backend.launch_as_upstream(name, str(uuid.uuid4()), namespace, CLUSTER_ID)

    await world.add_set(POOL, 0)
    await show_deletion(world, LEAKED)
    kept = await bystanders.furnish(backend, namespace)
    await world.add_node("renamed", await launch(WORKING))
    kept["instance", WORKING] = "BacksNode"
    survivors = sorted(await backend.leftovers() + getattr(bystanders, "SPARED", []))
    await launch(LEAKED)
    leaks = {("instance", LEAKED): "NoMachine"}
    if hasattr(bystanders, "leak_more"):
        leaks |= await bystanders.leak_more(backend, namespace, LEAKED)
    world.clock.advance(700)

    listed = await reasons(world)
    attached = {key for key in listed if key[0] != "instance" and (LEAKED in key[1] or WORKING in key[1])}
    assert {key: reason for key, reason in listed.items() if key not in attached} == kept | leaks
    assert "NoMachine" not in {listed[key] for key in attached}
    assert not backend.traffic.changes

    await add_policy(world)
    await until_cleared(world, "AwaitingDeletion")

    async def is_swept():
        return len(await backend.leftovers()) <= len(survivors)

    await world.until(is_swept, STEP)
    await until_cleared(world, None)
    assert sorted(await backend.leftovers()) == survivors
