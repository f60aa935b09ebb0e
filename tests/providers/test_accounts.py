"""Conformance: absence counts only in the account where the instance was seen."""

import asyncio

import pytest

from nodesmith.api.core import NODES
from nodesmith.api.machine import MACHINES
from nodesmith.api.reasons import ErrorReason
from tests.support.accounts import abandon, forget_account, record_of, write_other_account
from tests.support.clouds import every_cloud, variants
from tests.support.cluster import condition, name_of, phase


@pytest.fixture(params=every_cloud(quick=["aws"]))
def cloud(request):
    return request.param


async def until_held(world, name, step=1):
    """Where calls name the account, the cloud refuses the key, and there is no absence to dispute."""
    reasons = (ErrorReason.WRONG_ACCOUNT, ErrorReason.ABSENCE_DISPUTED)
    return await world.until_machine(name, lambda m: condition(m, "Settled").get("reason") in reasons, step)


async def phases(world):
    return sorted(phase(machine) or "" for machine in await world.admin.list(MACHINES))


@pytest.mark.parametrize("restart", variants(False, True), ids=["live", "restarted"])
async def test_under_another_account_nothing_fails_goes_or_is_bought_and_then_all_resumes(world, restart):
    kept = name_of((await world.running_set("workers", 1))[0])
    await world.running_machine("leaving")
    before = sorted(await world.backend.leftovers())
    await write_other_account(world)
    if restart:
        await world.restart()
    message = (await world.until_reason(kept, "Settled", ErrorReason.WRONG_ACCOUNT, step=20))["message"]
    assert all(account in message for account in world.backend.accounts)

    await world.admin.delete(MACHINES, "leaving")
    await world.scale("workers", 2)
    for machine in await world.until_fleet(["", "Deleting", "Running"]):
        await world.until_reason(name_of(machine), "Settled", ErrorReason.WRONG_ACCOUNT, step=1)
    await world.clock.elapse(600, step=60)
    assert await phases(world) == ["", "Deleting", "Running"]
    assert sorted(await world.backend.leftovers()) == before

    await world.write_credentials()
    await world.until_machine(kept, lambda machine: condition(machine, "Settled")["status"] == "True", step=0.05)
    await world.until_fleet(["Provisioned", "Running"], step=1)
    assert [each.in_other_account for each in await world.backend.instances()] == [False, False]


async def test_a_launch_in_doubt_is_not_repeated_in_another_account(world):
    killed = asyncio.Event()

    async def kill_once_launched(_action):
        if not killed.is_set() and await world.backend.instances():
            await world.kill()
            killed.set()

    world.backend.traffic.after_change = kill_once_launched
    await world.add_machine("m1")
    await world.until(killed.is_set)
    await write_other_account(world)
    world.start()

    await world.until_reason("m1", "Settled", ErrorReason.WRONG_ACCOUNT)
    await world.clock.elapse(600, step=60)
    await world.write_credentials()
    await world.until_phase("m1", "Provisioned", step=1)
    assert [each.in_other_account for each in await world.backend.instances()] == [False]


@pytest.mark.long_on("openstack")
async def test_a_ready_node_outranks_absence_until_an_old_record_has_gained_its_account(world):
    await world.running_machine("m1")
    await world.running_machine("leaving")
    before = sorted(await world.backend.leftovers())
    await world.kill()
    for name in ("m1", "leaving"):
        await forget_account(world, name)
    await write_other_account(world)
    await world.admin.delete(MACHINES, "leaving")
    await world.add_machine("new")
    world.start()

    for name in ("m1", "leaving", "new"):
        await until_held(world, name)
    await world.clock.elapse(600, step=60)
    assert await phases(world) == ["", "Deleting", "Running"]
    assert sorted(await world.backend.leftovers()) == before

    await world.write_credentials()
    machine, _ = await world.until_fleet(["Provisioned", "Running"], step=1)
    assert world.backend.accounts[0] in record_of(machine)["account"]
    assert [each.in_other_account for each in await world.backend.instances()] == [False, False]


async def test_an_old_records_lost_instance_is_believed_once_its_node_is_not_ready(world):
    machine = await world.running_machine("m1")
    await world.kill()
    await forget_account(world, "m1")
    await world.backend.destroy(machine["spec"]["providerID"])
    await world.set_readiness("m1", "Unknown")
    world.start()

    await world.until_phase("m1", "Failed", step=10)


@pytest.mark.parametrize("credentials", variants("another account's", "dead"))
async def test_giving_up_on_an_account_lets_its_machine_go_and_says_what_is_left(world, credentials):
    machine = await world.running_machine("m1")
    before = sorted(await world.backend.leftovers())
    await (world.backend.rotate_credentials() if credentials == "dead" else write_other_account(world))
    await world.restart()

    await abandon(world, "m1", "some-other-account")
    await world.admin.delete(MACHINES, "m1")
    await world.until_event("FailedDelete")
    assert await phases(world) == ["Deleting"]

    await abandon(world, "m1", record_of(machine)["account"])
    await world.until_gone("m1", step=1)
    assert machine["spec"]["providerID"] in (await world.until_event("AccountAbandoned"))["message"]
    assert sorted(await world.backend.leftovers()) == before
    assert await world.admin.list(NODES) == []


async def test_giving_up_on_an_account_that_still_answers_leaks_nothing(world):
    account = record_of(await world.running_machine("m1"))["account"]
    await abandon(world, "m1", account)
    await world.admin.delete(MACHINES, "m1")

    await world.until_gone("m1", step=1)
    assert await world.backend.leftovers() == []
