"""Works out the capacity and labels of a spec's Node. The spec may be invalid in ways that do not affect them."""

import contextlib
from dataclasses import replace

from pydantic import ValidationError

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration
from nodesmith.cloud.provider import Capacity
from nodesmith.providers.aws.lookups import Image
from nodesmith.providers.aws.scope import Scope
from nodesmith.providers.aws.spec import BlockDevice, Reference
from nodesmith.specs.model import lookup, text_at, valid_entries_at

ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone")


async def capacity(scope: Scope, spec: Json, instance_type: str) -> Capacity:
    size = await scope.lookups.instance_type(instance_type)
    image, zone = await _image(scope, spec), await _zone(scope, spec)
    labels = {"topology.kubernetes.io/region": scope.location.region, "node.kubernetes.io/instance-type": size.type}
    if image:
        labels["kubernetes.io/os"] = "windows" if image.windows else "linux"
    if zone:
        labels |= dict.fromkeys(ZONE_LABELS, zone)
    return replace(size, disk_gib=_root_size(spec, image), labels=labels)


async def _image(scope: Scope, spec: Json) -> Image | None:
    with contextlib.suppress(ValidationError, InvalidConfiguration, Forbidden):
        ami = Reference.model_validate(lookup(spec, "ami"))
        if ami.id or ami.filters:
            return await scope.lookups.image(ami)
    return None


async def _zone(scope: Scope, spec: Json) -> str:
    """Return the instance's zone. It is empty if the instance could start in several."""
    zone = text_at(spec, "placement", "availabilityZone")
    if zone and not text_at(spec, "subnet", "id"):
        return zone
    with contextlib.suppress(ValidationError, InvalidConfiguration, Forbidden):
        subnets = await scope.lookups.subnets(Reference.model_validate(lookup(spec, "subnet") or {}), zone)
        if len(zones := {subnet.zone for subnet in subnets}) == 1:
            return zones.pop()
    return ""


def _root_size(spec: Json, image: Image | None) -> int | None:
    root_names = (None, image.root_device if image else None)
    for device in valid_entries_at(BlockDevice, spec, "blockDevices"):
        if device.device_name in root_names and device.ebs and device.ebs.volume_size:
            return device.ebs.volume_size
    return image.root_gib if image else None
