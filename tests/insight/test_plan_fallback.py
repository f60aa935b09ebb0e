"""What a plan says of an instance that the cloud accepted, and then ended for lack of capacity."""

import math

import pytest

from tests.support.cluster import name_of
from tests.support.policies import CLOUDS, SHARED_HOST, add_fallback


@pytest.mark.parametrize(
    ("has_fallback", "action", "phase"), [(True, "launch", "Provisioned"), (False, "fail", "Failed")]
)
async def test_a_plan_falls_back_where_the_controller_does(world, user, has_fallback, action, phase):
    own, _, other, _ = CLOUDS["aws"]
    ec2 = world.backend.ec2

    async def hold_the_first(_action):
        first, *others = ec2._instances.values()
        if not others:
            first.settles_at = math.inf

    world.backend.traffic.after_change = hold_the_first
    if has_fallback:
        await add_fallback(world, {"instanceTypes": [other]})
    await world.add_set("a", 1, {"instanceType": own, **SHARED_HOST})
    name = name_of((await world.until_fleet(["Provisioning"]))[0])
    await world.until_reason(name, "Settled", "InstanceStarting")
    await world.kill()
    [first] = ec2.instances.values()
    first.state, first.state_reason = "terminated", "Server.InsufficientInstanceCapacity: Insufficient capacity."

    changes = (await user.plan()).as_json()["changes"]
    assert [change["action"] for change in changes if change["name"] == name] == [action]

    world.start()
    await world.until_phase(name, phase, step=2)
