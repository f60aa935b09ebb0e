"""Through the real controllers."""

import pytest

from nodesmith.api import keys
from nodesmith.providers.azure.simulator.store import Refusal
from tests.support.calls import measure_calls

MACHINES, PAGE = 500, 50


async def test_an_operations_failure_reaches_the_machine_across_a_restart(world):
    world.backend.store.failures["PUT virtualMachines"] = Refusal(200, "AllocationFailed", "No capacity in westus.")

    async def restart_once_accepted(action):
        if action == "PUT virtualMachines":
            world.backend.traffic.after_change = None
            await world.restart()

    world.backend.traffic.after_change = restart_once_accepted
    await world.add_machine("m1", {"location": "", "publicIP": False})
    assert "No capacity in westus" in (await world.until_reason("m1", "Settled", "NoCapacity", step=0.5))["message"]

    world.backend.store.failures.clear()
    machine = await world.until_phase("m1", "Provisioned", step=2)
    assert machine["spec"]["providerSpec"]["value"]["location"] == "eastus"
    assert machine["metadata"]["annotations"][keys.INSTANCE_STATE_ANNOTATION] == "Running"
    assert await world.backend.leftovers() == ["m1", "m1-nic", "m1_OSDisk", "m1_scratch"]


@pytest.mark.full
@pytest.mark.long
@pytest.mark.timeout(900)
async def test_calls_for_500_machines_with_every_side_resource(world):
    calls = await measure_calls(world, MACHINES)
    print(f"\n{calls}; {len(world.backend.azure.identity.sign_ins)} sign-ins")  # noqa: T201

    assert calls.per_machine <= 5
    assert len(world.backend.azure.identity.sign_ins) == 1
    # At rest there are only listings: of VMs, their power states, NICs and addresses, every two minutes at most.
    assert {action.split()[0] for action in calls.at_rest} == {"LIST", "SURVEY"}
    assert calls.at_rest.total() <= 4 * (MACHINES // PAGE) * 31
