"""On every cloud, the deletion of the namespace finishes and leaks nothing.

The shared API server has no namespace controller, so the tests delete the namespace's content as it would.
"""

from nodesmith.api.core import SECRETS
from nodesmith.api.machine import MACHINES
from tests.providers.test_conformance import cloud  # noqa: F401
from tests.support.cluster import NAMESPACES, name_of

COPY = "nodesmith-kept-credentials"


async def delete_namespace(world):
    await world.admin.delete(NAMESPACES, world.admin.namespace)
    await world.admin.delete(SECRETS)
    await world.admin.delete(MACHINES)


async def until_empty(world):
    async def is_empty():
        return not (await world.admin.list(MACHINES) or await world.admin.list(SECRETS))

    await world.until(is_empty, 2)


async def test_it_finishes_even_if_nodesmith_was_down_when_it_began(world):
    before = await world.backend.leftovers()
    await world.running_machine("m1")
    await world.until_object(SECRETS, COPY, bool)
    await world.kill()
    await delete_namespace(world)
    assert [name_of(each) for each in await world.admin.list(SECRETS)] == [COPY]

    world.start()
    await until_empty(world)
    assert await world.backend.leftovers() == before
