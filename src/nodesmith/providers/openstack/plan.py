"""What a launch resolved: the requests that it will send, less the user data and the ids that it has yet to get."""

from nodesmith.api.core import Json
from nodesmith.cloud.plan import StoredPlan
from nodesmith.providers.openstack.cluster import ClusterSettings
from nodesmith.providers.openstack.lookups import Lookups
from nodesmith.providers.openstack.names import volume_description, volume_name
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.spec import ROOT, OpenStackSpec, StorageType
from nodesmith.providers.openstack.wiring import PlannedPort, plan_ports, without_blanks
from nodesmith.specs.model import invalid

DEVICES = "block_device_mapping_v2"


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    server: Json  # as Nova takes it
    ports: list[PlannedPort]
    volumes: list[Json] = []  # as Cinder takes them, in the order of the server's devices of source "volume"
    group_id: str = ""
    group_name: str = ""  # of a server group that is made if it is missing

    def request(self, port_ids: list[str], volume_ids: list[str], group_id: str, user_data: str) -> Json:
        volumes = iter(volume_ids)
        devices = [
            device | {"uuid": next(volumes)} if device["source_type"] == "volume" else device
            for device in self.server.get(DEVICES, ())
        ]
        late = {
            "networks": [{"port": port_id} for port_id in port_ids],
            "user_data": user_data or None,
            DEVICES: devices,
        }
        hints = {"os:scheduler_hints": {"group": group_id}} if group_id else {}
        return {"server": self.server | without_blanks(**late), **hints}


async def make_plan(
    machine_name: str, spec: OpenStackSpec, marks: Marks, settings: ClusterSettings, lookups: Lookups
) -> LaunchPlan:
    flavor_id, image_id = await lookups.flavor_id(spec.flavor), await image_id_of(spec, lookups)
    if spec.availability_zone:
        await lookups.check_zone(spec.availability_zone)
    if spec.server_group_id:
        await lookups.check_server_group(spec.server_group_id, spec.server_group_name)
    server = without_blanks(
        name=machine_name,
        flavorRef=flavor_id,
        imageRef=None if spec.root_volume.size else image_id,
        availability_zone=spec.availability_zone,
        key_name=spec.key_name,
        metadata=spec.server_metadata,
        config_drive=spec.config_drive or None,
        tags=marks.tags(*spec.tags),
        block_device_mapping_v2=_devices(spec, image_id),
    )
    return LaunchPlan(
        server=server,
        ports=await plan_ports(machine_name, spec, marks, settings, lookups),
        volumes=_volumes(machine_name, spec, image_id),
        group_id=spec.server_group_id or "",
        group_name="" if spec.server_group_id else spec.server_group_name or "",
    )


async def image_id_of(spec: OpenStackSpec, lookups: Lookups) -> str:
    if source := spec.root_volume.source_uuid:
        return await lookups.image_id(source, "rootVolume.sourceUUID")
    if not spec.image:
        raise invalid("image", "is required, unless rootVolume.sourceUUID names one")
    return await lookups.image_id(spec.image, "image")


def _devices(spec: OpenStackSpec, image_id: str) -> list[Json]:
    if not (spec.root_volume.size or spec.additional_block_devices):
        return []
    volume: Json = {"source_type": "volume", "destination_type": "volume"}
    image: Json = {"source_type": "image", "destination_type": "local", "uuid": image_id}
    devices = [(volume if spec.root_volume.size else image) | {"boot_index": 0}]
    for device in spec.additional_block_devices:
        local: Json = {"source_type": "blank", "destination_type": "local", "volume_size": device.size_gib}
        source = volume if device.storage.type is StorageType.VOLUME else local
        devices.append(source | {"boot_index": -1, "tag": device.name})
    return [device | {"delete_on_termination": True} for device in devices]


def _volumes(machine_name: str, spec: OpenStackSpec, image_id: str) -> list[Json]:
    def volume(device: str, size: int, kind: str | None, zone: str | None, image: str | None = None) -> Json:
        return without_blanks(
            name=volume_name(machine_name, device),
            description=volume_description(machine_name, device),
            size=size,
            volume_type=kind,
            availability_zone=zone or spec.availability_zone,
            imageRef=image,
        )

    root = spec.root_volume
    volumes = [volume(ROOT, root.size, root.volume_type, root.zone, image_id)] if root.size else []
    return volumes + [
        volume(device.name, device.size_gib, device.storage.volume.type, device.storage.volume.availability_zone)
        for device in spec.additional_block_devices
        if device.storage.type is StorageType.VOLUME
    ]
