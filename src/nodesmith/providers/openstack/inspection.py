"""Whether a spec's flavor, image and security groups exist and fit together."""

import msgspec

from nodesmith.cloud.errors import CloudError
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.plan import image_id_of
from nodesmith.providers.openstack.scope import Scope
from nodesmith.providers.openstack.sdk import Service
from nodesmith.providers.openstack.spec import OpenStackSpec
from nodesmith.specs.inspection import faults_of
from nodesmith.specs.model import invalid


class _Needs(msgspec.Struct):
    min_ram: int = 0  # MiB
    min_disk: int = 0  # GiB


async def inspect(scope: Scope, spec: OpenStackSpec) -> list[CloudError]:
    # A launch hands these ids to Neutron unchecked.
    ids = {f"securityGroups[{at}]": group.uuid or group.filter.id for at, group in enumerate(spec.security_groups)}
    for index, port in enumerate(spec.ports):
        ids |= {f"ports[{index}].securityGroups[{at}]": each for at, each in enumerate(port.security_groups)}
    return await faults_of(_image(scope, spec), *(_group(scope, field, each) for field, each in ids.items() if each))


async def _group(scope: Scope, field: str, group_id: str) -> None:
    if await scope.account.read(Service.NEUTRON, path_of("security-groups", group_id), "security_group", Named) is None:
        raise invalid(field, f"there is no security group {group_id!r}")


async def _image(scope: Scope, spec: OpenStackSpec) -> None:
    image_id, flavor = await image_id_of(spec, scope.lookups), await scope.lookups.flavor(spec.flavor)
    field, disk = ("rootVolume.diskSize", spec.root_volume.size) if spec.root_volume.size else ("flavor", flavor.disk)
    for needs in await scope.account.collect(Service.GLANCE, "images", {"id": image_id}, _Needs):
        if flavor.ram < needs.min_ram:
            raise invalid("flavor", f"has {flavor.ram} MiB of memory, but the image needs {needs.min_ram}")
        if 0 < disk < needs.min_disk:  # a flavor's 0 means the image's own size
            raise invalid(field, f"gives a disk of {disk} GiB, but the image needs {needs.min_disk}")
