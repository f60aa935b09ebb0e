"""The image that a family stands for, and those that boot disks were made from."""

from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.ownership import OWNED, owner_key
from nodesmith.providers.gcp.plan import LaunchPlan
from nodesmith.providers.gcp.request import disk_name
from nodesmith.providers.gcp.scope import Scope
from nodesmith.providers.gcp.spec import Disk
from nodesmith.specs.model import invalid, valid_entries_at


class _Image(Resource, frozen=True):
    id: str  # unlike its name, no later image can have it


class _Disk(Resource, frozen=True):
    name: str
    source_image_id: str = ""
    users: tuple[str, ...] = ()


async def newest_in_family(scope: Scope, spec: Json) -> str:
    """Return the id of the boot disk's image. A launch names the global family, so no zone's view of it is asked."""
    disks = valid_entries_at(Disk, spec, "disks")
    image = next((disk.source(scope.location.project) for disk in disks if disk.boot), None)
    if image is None:
        raise invalid("disks", "no valid boot disk names an image")
    call = Call("images.getFromFamily" if image.family else "images.get", image.path, query={"fields": "id"})
    return (await scope.account.call(call, _Image)).id


async def boot_images(scope: Scope, machines: Sequence[Machine]) -> dict[str, str]:
    """Return the images of these Machines by UID, from one listing of the zone's disks. An instance shows none."""
    if (key := owner_key(scope.location.cluster)) is None:
        return {}
    query = {"filter": f"labels.{key} = {OWNED}", "fields": "items(name,sourceImageId,users),nextPageToken"}
    listed = await scope.account.collect(Call("disks.list", f"{scope.location.zone_path}/disks", query=query), _Disk)
    # By the instance's name and the disk's. Unless it is told otherwise, GCE names a boot disk after its instance.
    sources = {(last_segment(user), disk.name): disk.source_image_id for disk in listed for user in disk.users}
    images = {}
    for machine in machines:
        plan = LaunchPlan.of(machine)
        suffixed = disk_name(machine, plan, 0) if plan else None
        if image := sources.get((machine.name, suffixed or "")) or sources.get((machine.name, machine.name)):
            images[machine.uid] = image
    return images
