"""The launch plan: what was resolved from a spec before its instance is launched."""

from nodesmith.cloud.plan import StoredPlan
from nodesmith.providers.gcp.cluster import ClusterSettings, merged_tags
from nodesmith.providers.gcp.lookups import Lookups
from nodesmith.providers.gcp.spec import Disk, GcpSpec


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    """The resolved inputs of one launch.

    This is stored data: a later release must read every plan that this one writes.
    """

    machine_type: str
    unshielded: bool = False  # the spec leaves shielding open, and the boot image cannot have it
    has_gpus: bool = False  # the machine type comes with GPUs
    tags: dict[str, str] = {}  # tagKeys/ID to tagValues/ID
    target_pools: list[str] = []  # the instance must leave these on deletion, whatever becomes of the spec
    disposable_boot_disk: bool = False  # the spec leaves the boot disk's autoDelete open, and this is not OpenShift
    disk_suffix: str = ""  # for the names of disposable disks, if we may not check that the usual ones are free

    def disposes_of(self, disk: Disk) -> bool:
        """Say whether the disk is to go with its instance."""
        if disk.auto_delete is not None:
            return disk.auto_delete
        return disk.boot and self.disposable_boot_disk


async def make_plan(spec: GcpSpec, project: str, settings: ClusterSettings, lookups: Lookups) -> LaunchPlan:
    machine_type = await lookups.machine_type(spec.machine_type)
    unshielded = False
    for index, disk in enumerate(spec.disks):
        if disk.boot and spec.shielded_instance_config.unset and (image := disk.source(project)):
            unshielded = not await lookups.boots_by_uefi(image, f"disks[{index}].image")
    values = [await lookups.tag(name) for name in merged_tags(settings.tags, spec.resource_manager_tags)]
    auto_delete_unset = any(disk.boot and disk.auto_delete is None for disk in spec.disks)
    return LaunchPlan(
        machine_type=machine_type.name,
        unshielded=unshielded,
        has_gpus=machine_type.gpus > 0,
        tags={value.parent: value.name for value in values},
        target_pools=list(spec.target_pools),
        disposable_boot_disk=auto_delete_unset and not settings.openshift,
    )
