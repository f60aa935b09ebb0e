"""What the tests of orphans share."""

import itertools

from nodesmith.api.machine import MACHINES
from nodesmith.api.policy import POLICIES
from nodesmith.insight.orphans import list_orphans
from nodesmith.insight.reader import reading
from nodesmith.terminal import Target
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import condition

POOL = f"{CLUSTER_ID}-strays"  # no other test's Machines, which stay on the shared API server, are named so
CLEARED = "OrphansCleared"
ID_BLOCKS = itertools.count(100_000, 1000)
STEP = 100  # seconds on the clock for each look


def set_ids_apart(ec2):
    """Every simulated EC2 counts from 1, so another namespace's Machine would claim this one's instances."""
    ec2._numbers = itertools.count(next(ID_BLOCKS))


async def add_policy(world, name="orphans", selector=None, **orphans):
    spec = {"orphans": {"action": "Delete", "gracePeriod": "10m"} | orphans}
    await world.admin.create(POLICIES, {"metadata": {"name": name}, "spec": spec | {"selector": selector}})


async def show_deletion(world, name):
    """Let the controllers see a Machine of this name go, before the test makes the instance that it left behind."""
    metadata = {"name": name, "finalizers": ["example.test/hold"]}
    await world.admin.create(MACHINES, {"metadata": metadata, "spec": {}})
    await world.until_machine(name, lambda machine: machine.get("status"))
    await world.admin.delete(MACHINES, name)
    await world.admin.patch(MACHINES, name, {"metadata": {"finalizers": None}})


async def until_cleared(world, reason, name="orphans"):
    """None stands for True."""

    def has_come(policy):
        found = condition(policy, CLEARED)
        return found and found.get("reason") == reason

    return condition(await world.until_object(POLICIES, name, has_come, STEP), CLEARED)


async def listing(world):
    async with reading(Target(world.admin.namespace, kubeconfig=str(world.plane.kubeconfig)), world.clock) as reader:
        return await list_orphans(reader, "")


async def reasons(world):
    """Of what `nodesmith orphans` lists, by kind and name."""
    found = await listing(world)
    assert not found.scan.problems, found.scan.problems
    return {(each.resource.kind, each.resource.name): each.reason for each in found.findings}
