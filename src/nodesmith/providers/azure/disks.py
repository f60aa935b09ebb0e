"""Which disks are a Machine's to delete. They are named one by one, so a persistent volume is never among them."""

from datetime import timedelta

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import Forbidden
from nodesmith.providers.azure import ownership
from nodesmith.providers.azure.permissions import DISK_CHECKS
from nodesmith.providers.azure.plan import LaunchPlan
from nodesmith.providers.azure.replies import Disk
from nodesmith.providers.azure.resources import Target
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import DiskFate
from nodesmith.specs.model import valid_entries_at

CLOCK_SKEW = timedelta(minutes=1)


class Unreadable(Exception):
    """The role may not read disks. The one that OpenShift grants may only delete them."""


async def read(scope: Scope, machine: Machine, target: Target) -> Disk | None:
    try:
        return await scope.account.get(target, Disk)
    except Forbidden as refusal:
        scope.env.go_without(machine, refusal, DISK_CHECKS.without)
        raise Unreadable from None


def disposable_suffixes(machine: Machine) -> list[str]:
    """Return the suffixes of the data disks that were made to be deleted.

    One that the spec has since asked to keep is left out.
    """
    fates = valid_entries_at(DiskFate, machine.provider_spec(), "dataDisks")
    kept = {fate.name_suffix.lower() for fate in fates if not fate.disposable}
    plan = LaunchPlan.of(machine)
    suffixes = plan.disposable_disks if plan else [fate.name_suffix for fate in fates]
    return [suffix for suffix in suffixes if suffix.lower() not in kept]


def made_by_launch(disk: Disk, machine: Machine, *, stack_hub: bool) -> bool:
    """Say whether a VM that we launched for the Machine made the disk.

    An older or untagged disk of the same name is somebody's data. Azure gives a VM's tags to the disks that it makes,
    but Stack Hub is not known to.
    """
    made, born = disk.properties.time_created, machine.metadata.creation_timestamp
    is_recent = made is not None and born is not None and made >= born - CLOCK_SKEW
    return is_recent and (stack_hub or ownership.is_claimed(disk))
