"""Planning a launch."""

from nodesmith.api.machine import Machine
from nodesmith.cloud.plan import StoredPlan
from nodesmith.providers.azure import names
from nodesmith.providers.azure.catalogue import Size
from nodesmith.providers.azure.credentials import REGION
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.scope import Defaults, Scope
from nodesmith.providers.azure.spec import AzureSpec, name_faults, stack_hub_faults
from nodesmith.specs.model import invalid


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    """What a launch resolved, and what its deletion has to undo whatever becomes of the spec."""

    region: str
    size: str
    network_group: str
    automatic_set: str | None = None
    disposable_disks: list[str] = []  # the suffixes of data disks


def region_of(location: str | None, defaults: Defaults) -> str:
    if not (region := canonical_region(location or defaults.region)):
        raise invalid("location", f"is required, since the Secret has no {REGION}")
    return region


async def make_plan(scope: Scope, machine: Machine, spec: AzureSpec) -> LaunchPlan:
    faults = [
        *name_faults(machine.name, scope.cluster, spec),
        *(stack_hub_faults(spec) if scope.settings.stack_hub else ()),
    ]
    if faults:
        raise faults[0]
    defaults = await scope.defaults()
    region = region_of(spec.location, defaults)
    size = (await scope.catalogue.offer(region)).size(spec.vm_size)
    if not scope.settings.stack_hub:
        _check_size(spec, size, region)
    placed = size.zones or spec.availability_set or spec.spot_vm_options or scope.settings.stack_hub
    return LaunchPlan(
        region=region,
        size=size.name,
        network_group=spec.network_resource_group or defaults.group or scope.group.name,
        automatic_set=None if placed else names.automatic_set(machine),
        disposable_disks=[disk.name_suffix for disk in spec.data_disks if disk.disposable],
    )


def _check_size(spec: AzureSpec, size: Size, region: str) -> None:
    if spec.zone and spec.zone not in size.zones:
        offered = f"the zones {', '.join(size.zones)}" if size.zones else "no zone"
        raise invalid("zone", f"{spec.zone!r} is not offered: {region} has {size.name} in {offered}")
    if spec.accelerated_networking and not size.accelerated_networking:
        raise invalid("acceleratedNetworking", f"{size.name} does not support it")
