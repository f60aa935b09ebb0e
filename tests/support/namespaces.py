"""Deletes the Machines' namespace, as the namespace controller would."""

from nodesmith.api.core import SECRETS
from nodesmith.api.machine import MACHINES
from tests.support.cluster import NAMESPACES

COPY = "nodesmith-kept-credentials"


async def delete_namespace(world):
    await world.admin.delete(NAMESPACES, world.admin.namespace)
    await world.admin.delete(SECRETS)
    await world.admin.delete(MACHINES)


async def until_empty(world):
    async def is_empty():
        return not (await world.admin.list(MACHINES) or await world.admin.list(SECRETS))

    await world.until(is_empty, 2)
