"""Creates and edits the masters of a running test cluster."""

import asyncio

from nodesmith.api import keys
from nodesmith.api.machine import MACHINES
from tests.controlplane.samples import LABELS
from tests.support.cluster import name_of

ROLE = {keys.CONTROL_PLANE_LABELS[0]: ""}
PLAIN = {"placement": {"host": None, "tenancy": None}}
MASTERS = [f"master-{index}" for index in range(3)]


async def add_masters(world, **spec):
    for name in MASTERS:
        await world.add_machine(name, PLAIN, {"labels": LABELS}, **spec)
    await asyncio.gather(*(world.join(name, ROLE) for name in MASTERS))
    return world.machine_spec(PLAIN)["providerSpec"]["value"]


async def names(world):
    return {name_of(each) for each in await world.admin.list(MACHINES)}


async def set_hooks(world, name, hooks):
    await world.admin.patch(MACHINES, name, {"spec": {"lifecycleHooks": hooks}})
