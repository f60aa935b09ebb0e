"""Health checks, policies and sets at work on the same Machines, against a real API server."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from nodesmith.api import keys
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.core import NODES
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.kube.meta import timestamp
from tests.controlplane.samples import LABELS, control_plane_set
from tests.support.cluster import condition, name_of, phase

PLAIN = {"placement": {"host": None, "tenancy": None}}
MASTER_NODE = {keys.CONTROL_PLANE_LABELS[0]: ""}
PROTECTED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
STALE_MEMBERS = "nodesmith.dev/stale-etcd-members"
HELD = {"lifecycleHooks": {"preDrain": [{"name": "held", "owner": "test"}]}}


async def add_check(world, **spec):
    sick = [{"type": "Ready", "status": status, "timeout": "300s"} for status in ("False", "Unknown")]
    spec = {"selector": {}, "unhealthyConditions": sick, "nodeStartupTimeout": "0", **spec}
    await world.admin.create(HEALTH_CHECKS, {"metadata": {"name": "check"}, "spec": spec})


async def add_policy(world, **spec):
    await world.admin.create(POLICIES, {"metadata": {"name": "pool"}, "spec": {"selector": {}, **spec}})
    await world.until_object(POLICIES, "pool", lambda found: condition(found, "Accepted"))


async def running(world, replicas):
    await world.add_set("workers", replicas, PLAIN)
    names = sorted(map(name_of, await world.until_fleet(["Provisioned"] * replicas, 1)))
    await asyncio.gather(*map(world.join, names))
    return names


async def staying(world):
    return {name_of(m) for m in await world.admin.list(MACHINES) if "deletionTimestamp" not in m["metadata"]}


async def until_left(world, names, count, step=1):
    async def check():
        return len(set(names) & await staying(world)) <= count

    await world.until(check, step)
    assert len(set(names) & await staying(world)) == count


async def until_new(world, known, count):
    """Wait for this many other Machines to have an instance, and return them."""

    async def check():
        new = [m for m in await world.admin.list(MACHINES) if name_of(m) not in known and phase(m) == "Provisioned"]
        return new if len(new) == count else None

    return await world.until(check, 1)


async def register_unready(world, machine):
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(world.clock.now())}
    body = {"metadata": {"name": name_of(machine)}, "spec": {"providerID": machine["spec"]["providerID"]}}
    await world.admin.create(NODES, body | {"status": {"conditions": [unready]}})
    await world.until_phase(name_of(machine), "Running", 0)


async def retype(world):
    template = {"spec": {"providerSpec": {"value": {"instanceType": "m5.large"}}}}
    await world.admin.patch(MACHINE_SETS, "workers", {"spec": {"template": template}})


async def held_by_check(world, reason, step=10):
    return await world.until_reason("check", "RemediationPrompt", reason, step, HEALTH_CHECKS)


async def test_failed_machines_stay_while_ready_and_then_go_a_third_at_a_time_whoever_asks(world):
    names = await running(world, 6)
    await add_policy(world, failedMachines={}, rollout={"maxSurge": 0, "maxUnavailable": "100%"})
    await world.kill()
    for name in names:
        await world.admin.patch(MACHINES, name, {"status": {"phase": "Failed", "errorMessage": "lost"}}, "status")
    await add_check(world)
    await retype(world)
    world.start()
    await held_by_check(world, "NodeReady", 1)
    await world.until_reason("pool", "FailuresReplaced", "NodeReady", 1, POLICIES)
    await world.until_reason("pool", "UpToDate", "NodeReady", 1, POLICIES)
    assert await staying(world) == set(names)

    await world.admin.patch(HEALTH_CHECKS, "check", {"spec": {"maxUnhealthy": 1}})
    await world.until_reason("check", "RemediationAllowed", "TooManyUnhealthy", 1, HEALTH_CHECKS)
    for name in names:
        await world.set_readiness(name, "Unknown")
    await world.until_reason("pool", "FailuresReplaced", "AwaitingReplacements", 1, POLICIES)
    replacements = await until_new(world, names, 2)
    assert len(set(names) & await staying(world)) == 4

    await world.join(name_of(replacements[0]))
    await until_left(world, names, 3)


async def test_replacements_that_register_and_are_never_ready_let_no_more_go(world):
    names = await running(world, 6)
    await add_check(world)
    for name in names:
        await world.set_readiness(name, "False")
    await held_by_check(world, "AwaitingReplacements")
    first, second = await until_new(world, names, 2)
    for machine in (first, second):
        await register_unready(world, machine)
    await world.set_readiness(name_of(second), "Unknown")
    await world.restart()

    # They hold nothing, so they are replaced in their turn.
    await world.until_gone(name_of(first), 10)
    [third, *_] = await until_new(world, names, 2)
    assert len(set(names) & await staying(world)) == 4

    await register_unready(world, third)
    await world.set_readiness(name_of(third), "True")
    await until_left(world, names, 3)


async def test_a_replacement_that_is_ready_but_as_sick_as_the_rest_lets_no_more_go(world):
    async def set_pressure(name, status):
        pressure = {"type": "DiskPressure", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"}
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(world.clock.now())}
        await world.admin.patch(NODES, name, {"status": {"conditions": [ready, pressure]}}, "status")

    async def a_second_has_passed():
        return datetime.now(UTC) > began + timedelta(seconds=1)

    names = await running(world, 2)
    began = datetime.now(UTC)
    for name in names:
        await set_pressure(name, "True")
    await world.until(a_second_has_passed, 0)  # the API server stamps a creation in whole, real seconds
    await add_check(world, unhealthyConditions=[{"type": "DiskPressure", "status": "True", "timeout": "1s"}])
    [first] = await until_new(world, names, 1)
    await register_unready(world, first)
    await set_pressure(name_of(first), "True")
    await until_left(world, [*names, name_of(first)], 1)
    assert len(set(names) & await staying(world)) == 1

    [second] = await until_new(world, [*names, name_of(first)], 1)
    await world.join(name_of(second))
    joined = world.clock.now()
    await until_left(world, names, 0, 10)
    assert world.clock.now() - joined >= timedelta(seconds=110)


async def test_masters_go_one_at_a_time_and_never_from_a_minority(world):
    masters = [f"master-{index}" for index in range(3)]
    for name in masters:
        await world.add_machine(name, PLAIN, {"labels": LABELS})
    await asyncio.gather(*(world.join(name, MASTER_NODE) for name in masters))
    subject = control_plane_set(world.machine_spec(PLAIN)["providerSpec"]["value"])
    await world.admin.create(CONTROL_PLANE_SETS, subject | {"spec": subject["spec"] | {"state": "Active"}})
    await world.until_machine(masters[2], lambda machine: machine["metadata"].get("ownerReferences"))
    await add_check(world)
    for name in masters:
        await world.set_readiness(name, "Unknown")
    assert "0 of etcd's 3" in (await held_by_check(world, "QuorumAtRisk"))["message"]
    assert await staying(world) == set(masters)

    await world.kill()
    for name in masters[1:]:
        await world.set_readiness(name, "True")
    world.start()
    await world.until_gone(masters[0], 1)
    [new] = await until_new(world, masters, 1)
    await world.join(name_of(new), MASTER_NODE)

    # With no operator, etcd still counts the first: a second loss would leave two of four.
    await world.set_readiness(masters[1], "Unknown")
    assert "etcd may still count master-0" in (await held_by_check(world, "QuorumAtRisk"))["message"]
    for name in await staying(world):
        await world.admin.patch(MACHINES, name, {"metadata": {"annotations": {STALE_MEMBERS: None}}})
    await world.until_gone(masters[1], 2)


async def test_a_rollout_with_no_budget_of_its_own_takes_a_third_at_a_time_and_says_who_asked(world):
    names = await running(world, 3)
    for name in names:
        await world.admin.patch(MACHINES, name, {"spec": HELD})
    await add_policy(world, rollout={"maxSurge": 0, "maxUnavailable": "100%", "readyTimeout": "10h"})
    await retype(world)
    await world.until_object(POLICIES, "pool", lambda p: condition(p, "UpToDate").get("reason") == "Blocked", 1)
    [rolled] = set(names) - await staying(world)
    asked = await world.until_reason(rolled, "Disrupted", "Rollout")
    assert asked["message"].startswith("MachinePolicy pool deleted it, because it differs from the template")

    await world.admin.patch(MACHINES, rolled, {"spec": {"lifecycleHooks": None}})
    await until_new(world, names, 1)
    await world.until_object(POLICIES, "pool", lambda p: "a third of" in condition(p, "UpToDate").get("message", ""), 1)
    await world.scale("workers", 0)
    for name in set(names) - {rolled}:
        assert "MachineSet workers" in (await world.until_reason(name, "Disrupted", "ScaleDown"))["message"]


@pytest.mark.parametrize("own_value", [None, "true"])
async def test_both_nodes_of_a_replacement_are_kept_from_the_autoscaler_until_the_old_is_gone(world, own_value):
    def protected(node):
        return node["metadata"].get("annotations", {}).get(PROTECTED) == "true"

    [old] = await running(world, 1)
    await world.admin.patch(MACHINES, old, {"spec": HELD})
    await add_policy(world, rollout={"readyTimeout": "10h"})
    await retype(world)
    [successor] = await until_new(world, [old], 1)
    new = name_of(successor)
    metadata = {"name": new, "annotations": {PROTECTED: own_value} if own_value else {}}
    await world.admin.create(NODES, {"metadata": metadata, "spec": {"providerID": successor["spec"]["providerID"]}})
    for name in (old, new):
        await world.until_object(NODES, name, protected)

    await world.set_readiness(new, "True")
    await world.until_reason(old, "Drained", "HookPresent")
    assert protected(await world.admin.get(NODES, new))
    await world.restart()
    await world.admin.patch(MACHINES, old, {"spec": {"lifecycleHooks": None}})
    await world.until_reason("pool", "UpToDate", "Complete", 2, POLICIES)
    await world.until_object(NODES, new, lambda node: protected(node) == bool(own_value))
