"""On every cloud, the deletion of the namespace finishes and leaks nothing.

The shared API server has no namespace controller, so the tests delete the namespace's content as it would.
"""

from nodesmith.api.core import SECRETS
from tests.support.clouds import cloud  # noqa: F401
from tests.support.cluster import name_of
from tests.support.namespaces import COPY, delete_namespace, until_empty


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
