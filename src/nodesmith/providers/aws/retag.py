"""Changes the tags of a running instance, and of the volumes that its launch made."""

from collections.abc import Collection, Mapping

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError, Forbidden
from nodesmith.cloud.provider import Environment
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.admission import RESERVED_PREFIX
from nodesmith.providers.aws.formats import listed
from nodesmith.providers.aws.instance import Ec2Instance
from nodesmith.providers.aws.scope import Scope
from nodesmith.providers.aws.spec import BlockDevice
from nodesmith.specs.model import valid_entries_at


async def retag(
    env: Environment,
    scope: Scope,
    machine: Machine,
    instance: Ec2Instance,
    wanted: Mapping[str, str],
    keys: Collection[str],
) -> None:
    """Remove the tags that are not wanted, and set the others."""
    keys = [key for key in keys if not ownership.is_mark(key)]
    volumes = _launch_volumes(machine, instance)
    # Removal comes first, since a resource takes only 50 tags.
    if dropped := [key for key in keys if key not in wanted and not key.lower().startswith(RESERVED_PREFIX)]:
        await _remove(scope, machine, instance, volumes, dropped)
    if not (changed := {key: wanted[key] for key in keys if key in wanted}):
        return
    try:
        await scope.account.call("ec2", "CreateTags", Resources=[instance.id, *volumes], Tags=listed(changed))
    except Forbidden as refusal:
        # A role may be limited to tagging instances. The volumes alone are not worth a Machine.
        if not changed.items() <= instance.tags.items():
            await scope.account.call("ec2", "CreateTags", Resources=[instance.id], Tags=listed(changed))
        env.go_without(machine, refusal, "the volumes of running instances keep the tags that they have")
    scope.fleet.expect_change(scope.claim(machine), instance, lambda now: changed.items() <= now.tags.items())


async def _remove(scope: Scope, machine: Machine, instance: Ec2Instance, volumes: list[str], keys: list[str]) -> None:
    claim = scope.claim(machine)
    try:
        tags = [{"Key": key} for key in keys]
        await scope.account.call("ec2", "DeleteTags", Resources=[instance.id, *volumes], Tags=tags)
    except CloudError as error:
        if not (isinstance(error, Forbidden) or error.code == "InvalidParameterValue"):
            raise
        # Taking back a tag that EC2 never accepted must neither fail nor cost the instance.
        await scope.fleet.reread(claim)
        if any(key in latest.tags for latest in await scope.fleet.instances(claim) for key in keys):
            raise
    scope.fleet.expect_change(claim, instance, lambda now: now.tags.keys().isdisjoint(keys))


def _launch_volumes(machine: Machine, instance: Ec2Instance) -> list[str]:
    """Return the volumes that came with the instance. A persistent volume has another device, and outlives it."""
    in_spec = valid_entries_at(BlockDevice, machine.provider_spec(), "blockDevices")
    devices = {instance.root_device, *(device.device_name for device in in_spec if device.ebs)}
    return [volume.id for volume in instance.volumes if volume.disposable or volume.device in devices]
