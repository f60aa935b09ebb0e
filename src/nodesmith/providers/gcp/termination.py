"""The steps of deletion: leave the balancers, delete the instance, and clear up after a launch that failed."""

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.api.record import Existence
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, Unauthorized
from nodesmith.cloud.provider import TERMINATING, Waiting
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.balancers import PoolOrGroup, pools_in
from nodesmith.providers.gcp.launch import attempts_operation, may_yet_show
from nodesmith.providers.gcp.permissions import STRAY_DISKS
from nodesmith.providers.gcp.plan import LaunchPlan
from nodesmith.providers.gcp.request import disposable_mark
from nodesmith.providers.gcp.scope import Scope

RECHECK = 2.0
LEAVING = Waiting(
    WaitReason.LEAVING_BALANCERS, "waiting for the instance to leave its target pools and instance group", RECHECK
)
STILL_LAUNCHING = Waiting(
    WaitReason.LAUNCH_IN_DOUBT, "waiting for Compute Engine to finish a launch that it had accepted", 10
)
DELETING_DISKS = Waiting(
    WaitReason.DELETING_DISKS, "waiting for Compute Engine to delete the disks of a failed launch", RECHECK
)
WITHOUT_LEAVING = "instances are deleted without first leaving their load balancers, so target pools still list them"


class _Disk(Resource, frozen=True):
    name: str
    description: str = ""
    users: tuple[str, ...] = ()


async def delete_instance(scope: Scope, machine: Machine) -> Waiting:
    """Take the instance out of its balancers, and then delete it, one step for each call."""

    async def next_change() -> Call | None:
        # Deletion goes by name, so a cached answer could make us delete a newer instance of the same name.
        instance = await scope.fleet.named(machine.name, fresh=True)
        if instance is None or not scope.fleet.belongs(instance, machine):
            return None
        if instance.deletion_protection:
            command = f"gcloud compute instances update {machine.name} --no-deletion-protection"
            place = f"--project={scope.location.project} --zone={scope.location.zone}"
            raise InvalidConfiguration(
                f"the instance is protected against deletion; to remove the protection, run: {command} {place}"
            )
        scope.fleet.expect_departure(machine.name)
        return Call("instances.delete", f"{scope.location.zone_path}/instances/{machine.name}", "DELETE")

    if not scope.operations.has_begun(machine.uid) and not await _leave_balancers(scope, machine):
        return LEAVING
    await scope.operations.delete(machine.uid, next_change)
    return TERMINATING


async def clear_up(scope: Scope, machine: Machine) -> Waiting | None:
    """Clear up after a Machine whose instance no read shows. Return None once nothing is left."""
    deleted_by_us = scope.operations.has_begun(machine.uid)
    scope.operations.forget(machine.uid)
    if machine.provisioned:
        return None if deleted_by_us else await _leave_pools_afterwards(scope, machine)
    if LaunchPlan.of(machine) is None:
        return None
    if await _launch_is_pending(scope, machine):
        return STILL_LAUNCHING
    try:
        swept = await scope.operations.delete(("disks", machine.uid), lambda: _stray_disk(scope, machine))
    except Forbidden as refusal:
        scope.env.go_without(machine, refusal, STRAY_DISKS.without)
        return None
    return None if swept else DELETING_DISKS


async def _leave_balancers(scope: Scope, machine: Machine) -> bool:
    group = [scope.balancers.group] if machine.is_master else []
    return all([await _leave(scope, machine, target) for target in (*_pools(scope, machine), *group)])


async def _leave(scope: Scope, machine: Machine, target: PoolOrGroup) -> bool:
    """Take the instance out of one pool or group.

    A balancer stops sending to a deleted instance, so a refusal is no reason to go on paying for it.
    """
    try:
        return await scope.balancers.leave(target, machine)
    except Forbidden as refusal:
        scope.env.go_without(machine, refusal, WITHOUT_LEAVING)
        return True


async def _leave_pools_afterwards(scope: Scope, machine: Machine) -> Waiting | None:
    """Take a deleted instance out of its target pools.

    A pool, unlike a group, goes on naming an instance that was deleted.
    """
    if scope.fleet.last_seen(machine.name):
        return None  # the name now means a stranger's instance
    try:
        left = [await _leave(scope, machine, pool) for pool in _pools(scope, machine)]
    except Unauthorized:
        return None  # a dead entry costs nothing, so it is no reason to keep the Machine
    return None if all(left) else LEAVING


def _pools(scope: Scope, machine: Machine) -> list[PoolOrGroup]:
    plan = LaunchPlan.of(machine)
    planned = plan.target_pools if plan else []
    return [scope.balancers.pool(name) for name in dict.fromkeys([*pools_in(machine.provider_spec()), *planned])]


async def _launch_is_pending(scope: Scope, machine: Machine) -> bool:
    """Say whether an insert may still give an instance. An insert can be queued for far longer than reads lag."""
    if (record := machine.record()) is None or record.existence is not Existence.IN_DOUBT:
        return False
    operation = await attempts_operation(scope, machine)
    return operation is not None and may_yet_show(scope, operation)


async def _stray_disk(scope: Scope, machine: Machine) -> Call | None:
    """Return the call that deletes a disk which was left behind, if there is one.

    Only an instance takes its disks with it, and Google does not promise that a failed insert leaves none.
    """
    path, mark = f"{scope.location.zone_path}/disks", disposable_mark(machine)
    disks = await scope.account.collect(Call("disks.list", path, query={"filter": f'description = "{mark}"'}), _Disk)
    # The filter only saves calls: an unattached disk that slipped through it could be somebody's volume.
    strays = (disk for disk in disks if disk.description == mark and not disk.users)
    return next((Call("disks.delete", f"{path}/{disk.name}", "DELETE") for disk in strays), None)
