"""Creates a MachineHealthCheck, and waits for its conditions."""

from nodesmith.api.healthcheck import HEALTH_CHECKS

UNREACHABLE = [{"type": "Ready", "status": "Unknown", "timeout": "300s"}]


async def add_check(world, annotations=None, **spec):
    # The API server's clock does not jump with ours, so a new Machine looks as old as the jumps.
    spec = {"selector": {}, "unhealthyConditions": UNREACHABLE, "nodeStartupTimeout": "0", **spec}
    await world.admin.create(HEALTH_CHECKS, {"metadata": {"name": "check", "annotations": annotations}, "spec": spec})


async def until_check(world, kind, reason, step=0.25):
    return await world.until_reason("check", kind, reason, step, HEALTH_CHECKS)
