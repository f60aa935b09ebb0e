"""A task that fails, is lost or expires never wedges a Machine, and never gives it two VMs."""

import pytest
from pyVmomi import vim, vmodl

from nodesmith.api.machine import MACHINES
from tests.providers.vsphere.backend import MARKS
from tests.providers.vsphere.proxy import SHORTAGE
from tests.providers.vsphere.steps import delete_cleanly, until_held, until_message

pytestmark = MARKS

CLONE, POWER_ON = "CloneVM_Task", "PowerOnMultiVM_Task"
HOST_LOST = vmodl.fault.HostCommunication(msg="An error occurred while communicating with the remote host.")


async def test_each_task_that_fails_is_reported_and_repeated(world, proxy):
    creation = {CLONE: "cloning", "ReconfigureComputeResource_Task": "editing the VM group", POWER_ON: "powering"}
    deletion = {"PowerOffVM_Task": "powering the VM off", "Destroy_Task": "destroying"}

    async def mend_one_by_one(steps):
        for action, words in steps.items():
            await world.until(lambda action=action: proxy.sent(action))
            await world.until_reason("m1", "Settled", "Transient")
            await until_message(world, "m1", words)
            del proxy.failures[action]

    proxy.failures = dict.fromkeys([*creation, *deletion], HOST_LOST)
    await world.add_machine("m1")
    await mend_one_by_one(creation)
    await world.until_phase("m1", "Provisioned")
    await world.admin.delete(MACHINES, "m1")
    await mend_one_by_one(deletion)
    await world.until_gone("m1")
    assert await world.backend.leftovers() == []


async def test_clones_that_keep_failing_come_ever_more_rarely(world, proxy):
    proxy.failures[CLONE] = HOST_LOST
    await world.add_machine("m1")
    began = world.clock.monotonic()

    await world.until(lambda: len(proxy.sent(CLONE)) >= 5, step=1)
    assert world.clock.monotonic() - began >= 5 + 10 + 20 + 40


async def test_a_clone_that_can_never_succeed_fails_its_machine(world, proxy):
    proxy.failures[CLONE] = vmodl.fault.InvalidArgument(msg="A specified parameter was not correct: numCoresPerSocket")
    await world.add_machine("m1")

    status = (await world.until_phase("m1", "Failed"))["status"]
    assert (status["errorReason"], len(proxy.sent(CLONE))) == ("InvalidConfiguration", 1)
    assert "numCoresPerSocket" in status["errorMessage"]
    await delete_cleanly(world, "m1")


@pytest.mark.parametrize("succeeded", [True, False], ids=["it made the VM", "it made nothing"])
async def test_a_clone_that_expired_while_nobody_ran_is_judged_by_the_vm(world, backend, vcenter, proxy, succeeded):
    proxy.holding = {CLONE}
    await world.add_machine("m1")
    await world.until_reason("m1", "Settled", "Cloning")
    await world.kill()
    proxy.holding, (held,) = set(), proxy.held
    if succeeded:
        await proxy.finish(held)
    vcenter.expire_task(held.task)
    world.start()

    await world.until_phase("m1", "Provisioned")
    assert (len(backend.new_vms()), len(proxy.sent(CLONE))) == (1, 1 if succeeded else 2)


@pytest.mark.parametrize("deleted", [False, True], ids=["kept", "deleted"])
async def test_a_long_clone_whose_reply_was_lost_is_awaited(world, backend, proxy, deleted):
    proxy.holding, backend.faults.lose_launch_replies = {CLONE}, 1
    await world.add_machine("m1")
    held = await until_held(world)
    await world.kill()
    if deleted:
        await world.admin.delete(MACHINES, "m1")
    world.start()
    await world.until_reason("m1", "Settled", "CloneInDoubt")
    looks = len(proxy.sent("FindByUuid"))
    await world.until(lambda: len(proxy.sent("FindByUuid")) > looks + 10, step=10)

    await proxy.finish(held)
    if deleted:
        await world.until_gone("m1", step=1)
    else:
        await world.until_phase("m1", "Provisioned")
    assert (len(backend.new_vms()), len(proxy.sent(CLONE))) == (0 if deleted else 1, 1)


async def test_one_slow_clone_delays_no_other_and_outlasts_its_machines_deletion(world, backend, proxy):
    proxy.holding = {CLONE}
    await world.add_machine("slow")
    held = await until_held(world)
    proxy.holding = set()
    await world.running_machine("quick")

    await world.admin.delete(MACHINES, "slow")
    await until_message(world, "slow", "waiting for the clone to finish")
    await world.clock.elapse(300, step=30)
    await proxy.finish(held)
    await world.until_gone("slow")
    assert [vm.name for vm in backend.new_vms()] == ["quick"]


@pytest.mark.parametrize("failure", ["not attempted", "its own task fails", "nothing is said"])
async def test_a_start_that_fails_inside_a_task_that_succeeds_is_repeated(world, backend, vcenter, proxy, failure):
    proxy.holding = {POWER_ON}
    await world.add_machine("m1")
    held = await until_held(world)
    proxy.holding, (vm,) = set(), backend.new_vms()
    await world.until(lambda: vcenter.tags_on(vm) == {backend.tag})  # so a teardown would find it

    result = vim.cluster.PowerOnVmResult()
    if failure == "not attempted":
        result.notAttempted = [vim.cluster.NotAttemptedVmInfo(vm=vm, fault=SHORTAGE)]
    elif failure == "its own task fails":
        (own := vcenter.hold_task(vm, "powerOn")).SetState("error", None, SHORTAGE)
        result.attempted = [vim.cluster.AttemptedVmInfo(vm=vm, task=own)]
    held.task.SetState("success", result)

    if failure == "nothing is said":
        assert "is still off" in (await world.until_reason("m1", "Settled", "Transient", step=2))["message"]
    else:
        await world.until_reason("m1", "Settled", "NoCapacity", step=0)
    await world.until_phase("m1", "Provisioned", step=2)
    assert (vm.runtime.powerState, len(proxy.sent(CLONE))) == ("poweredOn", 1)
