"""What a launch resolved. EC2's client tokens hold only within a zone, so a retry must not resolve it anew."""

from nodesmith.cloud.plan import StoredPlan
from nodesmith.providers.aws.balancers import network_balancers
from nodesmith.providers.aws.lookups import Lookups
from nodesmith.providers.aws.spec import AwsSpec


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    """This is stored data: a later release must read every plan that this one writes."""

    instance_type: str
    image_id: str
    root_device: str
    subnet_id: str
    zone: str
    group_ids: list[str]
    carrier_ip: bool = False  # a Wavelength zone has these in place of public addresses
    # What deletion has to undo, whatever becomes of the spec.
    dynamic_host: bool = False
    network_balancers: list[str] = []


async def make_plan(spec: AwsSpec, lookups: Lookups) -> LaunchPlan:
    instance_type = await lookups.instance_type(spec.instance_type)
    image = await lookups.image(spec.ami)
    subnet = await lookups.subnet(spec.subnet, spec.placement.availability_zone)
    return LaunchPlan(
        instance_type=instance_type.type,
        image_id=image.id,
        root_device=image.root_device,
        subnet_id=subnet.id,
        zone=subnet.zone,
        group_ids=await lookups.group_ids(spec.security_groups),
        carrier_ip=spec.public_ip is not None and await lookups.is_wavelength(subnet.zone),
        dynamic_host=spec.placement.host is not None and spec.placement.host.dynamic,
        network_balancers=network_balancers(spec.load_balancers),
    )
