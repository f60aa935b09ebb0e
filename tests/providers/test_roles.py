"""Under the roles that OpenShift grants, a taken-over cluster can launch, replace a master and delete.

`make test-roles` runs the whole conformance suite under each of them.
"""

from collections import Counter

import pytest

from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import Unauthorized
from nodesmith.kube.events import EVENTS
from tests.controlplane.masters import MASTERS, ROLE, names, set_hooks
from tests.controlplane.samples import HOOKS, LABELS, control_plane_set
from tests.providers.gcp import test_balancers as gcp
from tests.support.backend import ROLES, marks_of
from tests.support.clouds import CLOUDS
from tests.support.cluster import condition, name_of
from tests.support.orphans import listing

OLDEST, NEWEST = ROLES[1:]


def takeovers():
    """OpenShift has no role of its own for OpenStack: it passes on a project's member, as our own role is."""
    for cloud in sorted(set(CLOUDS) - {"openstack"}):
        yield pytest.param(cloud, OLDEST, marks=[*marks_of(cloud), pytest.mark.full])
        yield pytest.param(cloud, NEWEST, marks=[*marks_of(cloud), pytest.mark.full, pytest.mark.long])


def balanced(cloud, backend):
    """Return what makes a spec a master's. Azure's has a balancer already, and AWS's are tested on moto."""
    if cloud == "gcp":
        gcp.furnish_balancers(backend)
        return {"targetPools": ["api"]}
    return {}


async def assert_each_refusal_was_told_once(world):
    events = [each for each in await world.admin.list(EVENTS) if each["reason"] == "PermissionMissing"]
    told = Counter(entry["event"] for entry in world.logs if entry.get("reason") == "PermissionMissing")
    assert all(each["count"] == 1 for each in events)
    assert set(told.values()) <= {1}
    assert not [entry for entry in world.logs if f"{Unauthorized.reason}:" in entry["event"]]


@pytest.mark.parametrize(("cloud", "role"), list(takeovers()))
async def test_a_master_is_replaced_and_a_failed_launch_deleted(world, cloud):
    backend, admin = world.backend, world.admin
    master = balanced(cloud, backend)
    for name in MASTERS:
        await world.add_machine(name, master, {"labels": LABELS}, lifecycleHooks=HOOKS)
    for name in MASTERS:
        await world.join(name, ROLE)
    value = (await admin.get(MACHINES, MASTERS[0]))["spec"]["providerSpec"]["value"]
    await admin.create(CONTROL_PLANE_SETS, control_plane_set(value, state="Active", strategy={"type": "OnDelete"}))
    await world.until_machine(MASTERS[0], lambda machine: machine["metadata"].get("ownerReferences"))

    await admin.delete(MACHINES, MASTERS[0])

    async def newcomers():
        return await names(world) - set(MASTERS)

    [successor] = await world.until(newcomers)
    await world.join(successor, ROLE)
    await set_hooks(world, MASTERS[0], None)
    await world.until_gone(MASTERS[0], step=2)
    assert {each.machine_name for each in await backend.instances()} == {successor, *MASTERS[1:]}
    for machine in await admin.list(MACHINES):
        assert not condition(machine, "InstanceConfigured"), name_of(machine)

    masters_only = sorted(await backend.leftovers())
    backend.faults.no_capacity = True
    await world.add_set("workers", 1)
    [worker] = await world.until(lambda: _workers(world))
    await world.until_reason(worker, "Settled", "NoCapacity")
    await world.scale("workers", 0)
    await world.until_gone(worker, step=2)
    assert sorted(await backend.leftovers()) == masters_only

    assert (await listing(world)).scan.problems == []
    await assert_each_refusal_was_told_once(world)


async def _workers(world):
    return [name for name in await names(world) if name.startswith("workers-")]
