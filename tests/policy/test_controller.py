"""Policies on a real API server."""

import contextlib

import pytest

from nodesmith.api.core import PODS
from nodesmith.api.healthcheck import BACKOFF_ANNOTATION
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.kube.errors import ApiError, Conflict
from tests.admission.samples import machine_set
from tests.check.driver import AWS, problems
from tests.support.cluster import condition, name_of, phase
from tests.support.draining import add_pod, add_strict_budget, is_evicted
from tests.support.policies import policy, retype


async def test_a_pool_rolls_on_one_budget_through_restarts_and_halts_on_a_bad_template(world):
    for name in "ab":
        await world.add_set(name, 1)
    await world.admin.create(POLICIES, policy(rollout={"readyTimeout": "10h"}))
    seen, joined, floor = set(), set(), 0

    async def rests_at(reason, types):
        machines = await world.admin.list(MACHINES)
        assert len(machines) <= 3
        assert sum(phase(each) == "Running" for each in machines) >= floor
        for machine in machines:
            if name_of(machine) not in seen and floor:
                await world.restart()
            seen.add(name_of(machine))
            if phase(machine) == "Provisioned" and name_of(machine) not in joined:
                joined.add(name_of(machine))
                with contextlib.suppress(Conflict):
                    await world.add_node(name_of(machine), machine["spec"]["providerID"])
        found = sorted(each["spec"]["providerSpec"]["value"]["instanceType"] for each in machines)
        state = await world.admin.get(POLICIES, "pool")
        ready = state.get("status", {}).get("available") == 2
        return ready and condition(state, "UpToDate").get("reason") == reason and found == (types or found)

    await world.until(lambda: rests_at("Complete", None), 1)
    floor = 2
    await world.admin.create(POLICIES, policy("rival", rollout={"maxSurge": 9}))
    for name in "ab":
        await retype(world, name, "t3.micro")
    await world.until(lambda: rests_at("Complete", ["t3.micro"] * 2), 2)
    await world.until_reason("rival", "Accepted", "Conflict", resource=POLICIES)

    await retype(world, "a", "x9.unknown")
    halted = await world.until_reason("pool", "UpToDate", "Halted", 2, POLICIES)
    assert "x9.unknown" in halted["message"]
    await retype(world, "a", "T3.Micro")
    await world.until(lambda: rests_at("Complete", ["t3.micro"] * 2), 2)
    assert len(joined) == 4
    assert [each["spec"]["replicas"] for each in await world.admin.list(MACHINE_SETS)] == [1, 1]


async def test_failed_machines_are_replaced_until_the_set_freezes(world):
    await world.admin.create(POLICIES, policy(failedMachines={"maxRetries": 2}))
    await world.add_set("a", 1, {"instanceType": "x9.unknown"})
    await world.until_reason("pool", "FailuresReplaced", "BackingOff", resource=POLICIES)
    frozen = await world.until_reason("pool", "FailuresReplaced", "Frozen", 3, POLICIES)
    assert all(text in frozen["message"] for text in ("2 rounds", "x9.unknown", BACKOFF_ANNOTATION))
    await world.until_reason("a", "ReplacementsJoin", "Frozen", resource=MACHINE_SETS)
    await retype(world, "a", "t3.micro")
    await world.until_fleet(["Provisioned"], 2)


async def test_a_drain_ends_at_its_deadline_and_the_machine_says_what_gave_way(world):
    await world.admin.create(POLICIES, policy(drain={"deadline": "10m"}))
    name = name_of((await world.running_set("a", 1))[0])
    await add_pod(world, "db", name, labels={"app": "db"})
    try:
        await add_strict_budget(world)
        await world.scale("a", 0)
        await world.until_reason(name, "Drained", "DrainError")
        await world.clock.elapse(300, 30)
        await world.restart()
        assert not await is_evicted(world, "db")
        world.clock.advance(300)
        overridden = await world.until_reason(name, "DrainOverridden", "DeadlinePassed")
        assert "db is protected by PodDisruptionBudget db-budget" in overridden["message"]
        await world.until(lambda: is_evicted(world, "db"))
        assert (await world.admin.get(PODS, "db"))["metadata"]["deletionGracePeriodSeconds"] == 30
        await world.until_gone(name, 5)
    finally:
        await world.admin.delete(PODS, gracePeriodSeconds=0)


MISTAKES = {
    "spec.rollout.timeZone": {"rollout": {"timeZone": "Europe/Berln"}},
    "spec.rollout.maxSurge": {"rollout": {"maxSurge": "0%"}},
    "spec.rollout.maxUnavailable": {"rollout": {"maxUnavailable": -1}},
    "spec.rollout.maxAge": {"rollout": {"maxAge": "5m"}},
    "spec.rollout.windows[0].end": {"rollout": {"windows": [{"start": "22:00", "end": "4am"}]}},
    "spec.drain.deadline": {"drain": {"deadline": "0s"}},
    "spec.fallback": {"fallback": {"onDemand": False}},
    "spec.selector": {"selector": None, "failedMachines": {}},
}


async def test_the_api_server_and_check_refuse_the_same_mistakes(admin):
    for field, spec in MISTAKES.items():
        with pytest.raises(ApiError, match=field.rpartition(".")[2]):
            await admin.create(POLICIES, policy(**spec))
        assert [problem[:2] for problem in problems(policy(**spec))] == [("error", field)]


def test_check_warns_of_a_rival_and_of_a_selector_that_takes_nothing():
    idle = policy("idle", selector={"matchLabels": {"pool": "none"}}, failedMachines={})
    files = [policy("one", rollout={}), policy("two", rollout={}, drain={"deadline": "1h"}), idle]
    found = [problem[:2] for problem in problems(machine_set(AWS), *files)]
    assert found == [("warning", "spec.rollout"), ("warning", "spec.selector")]
