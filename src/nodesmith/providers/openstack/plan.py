"""Resolving a spec into the requests that a launch will send to Nova, Neutron and Cinder.

A plan lacks the user data, and the ids of what the launch has yet to create.
"""

from collections.abc import Mapping

import msgspec

from nodesmith.api.core import Json
from nodesmith.cloud.errors import SPEC_FIELD, InvalidConfiguration
from nodesmith.cloud.plan import StoredPlan
from nodesmith.providers.openstack.admission import port_problems
from nodesmith.providers.openstack.cluster import ClusterSettings
from nodesmith.providers.openstack.location import port_names, volume_description, volume_name
from nodesmith.providers.openstack.lookups import Lookups
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.spec import ROOT, Network, OpenStackSpec, Port, StorageType, Subnet
from nodesmith.specs.model import invalid

DEVICES = "block_device_mapping_v2"


TAGS_EXTENSION, TRUNK_EXTENSION = "standard-attr-tag", "trunk"


class PlannedPort(msgspec.Struct, frozen=True, omit_defaults=True):
    fields: Json  # as Neutron takes them
    tags: list[str] = []
    trunk: bool = False


class LaunchPlan(StoredPlan, frozen=True, kw_only=True):
    """Holds what a launch resolved, and is stored in the Machine's status."""

    server: Json  # as Nova takes it
    ports: list[PlannedPort]
    volumes: list[Json] = []  # as Cinder takes them, in the order of the server's devices of source "volume"
    group_id: str = ""
    group_name: str = ""  # of a server group that is made if it is missing

    @property
    def image_id(self) -> str:
        """The image of the server, or of its root volume."""
        return next((str(part["imageRef"]) for part in (self.server, *self.volumes) if "imageRef" in part), "")

    def request(self, port_ids: list[str], volume_ids: list[str], group_id: str, user_data: str) -> Json:
        """Return the body of the call that creates the server."""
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
    flavor_id = await lookups.flavor_id(spec.flavor)
    image_id = await image_id_of(spec, lookups)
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


async def plan_ports(
    machine_name: str, spec: OpenStackSpec, marks: Marks, settings: ClusterSettings, lookups: Lookups
) -> list[PlannedPort]:
    """Plan the ports, in the order of the server's interfaces."""
    for path, problem in port_problems(spec, marks):
        raise InvalidConfiguration(problem, field=(*SPEC_FIELD, *path))
    wanted = [
        await _port_on(network, subnets, f"networks[{index}]", settings, lookups)
        for index, network in enumerate(spec.networks)
        for subnets in network.subnets_by_port()
    ]
    wanted += [await _with_network(port, f"ports[{index}]", lookups) for index, port in enumerate(spec.ports)]
    groups = await _security_group_ids(spec, lookups)
    extensions = await lookups.extensions()
    planned = []
    for name, port in zip(port_names(machine_name, spec.networks, spec.ports), wanted, strict=True):
        trunk = spec.trunk if port.trunk is None else port.trunk
        if trunk and TRUNK_EXTENSION not in extensions:
            raise invalid("trunk", f"this cloud's Neutron lacks the extension {TRUNK_EXTENSION}")
        if port.tags and TAGS_EXTENSION not in extensions:
            field = "ports" if any(given.tags for given in spec.ports) else "networks"
            raise invalid(field, f"port tags need the extension {TAGS_EXTENSION}, which this cloud's Neutron lacks")
        tags = marks.tags(*spec.tags, *port.tags) if TAGS_EXTENSION in extensions else []
        planned.append(PlannedPort(_port_fields(name, port, groups, marks, settings), tags, trunk))
    return planned


def without_blanks(**fields: object) -> Json:
    """Drop the empty values.

    To OpenStack an empty list often means "none", where leaving it out means "the default".
    """
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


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


async def _port_on(
    network: Network, subnets: Mapping[int, Subnet], field: str, settings: ClusterSettings, lookups: Lookups
) -> Port:
    """Turn an entry of `networks` into the entry of `ports` that would mean the same."""
    network_id = network.uuid or network.filter.id
    if not network_id and (query := network.filter.query()):
        network_id = await lookups.network_id(query, f"{field}.filter")
    subnet_ids = []
    for index, subnet in subnets.items():
        subnet_id = subnet.uuid or subnet.filter.id
        query = {"id": subnet_id} if subnet_id else subnet.filter.query()
        found = await lookups.subnet(query | without_blanks(network_id=network_id), f"{field}.subnets[{index}]")
        network_id = found.network_id
        subnet_ids.append(found.id)
    allowed = () if network.no_allowed_address_pairs else settings.virtual_ips
    return Port.model_validate(
        {
            "networkID": network_id,
            "fixedIPs": [{"subnetID": subnet_id} for subnet_id in subnet_ids],
            "allowedAddressPairs": [{"ipAddress": address} for address in allowed],
            "tags": [*network.port_tags, *(tag for subnet in subnets.values() for tag in subnet.port_tags)],
            **network.model_dump(by_alias=True, include={"vnic_type", "profile", "port_security"}),
        }
    )


async def _with_network(port: Port, field: str, lookups: Lookups) -> Port:
    """Return the port with a network's id, which is taken from its subnet if the spec gives none."""
    if port.network_id:
        return port
    subnet_id = next(fixed.subnet_id for fixed in port.fixed_ips if fixed.subnet_id)
    subnet = await lookups.subnet({"id": subnet_id}, f"{field}.fixedIPs")
    return port.model_copy(update={"network_id": subnet.network_id})


async def _security_group_ids(spec: OpenStackSpec, lookups: Lookups) -> list[str]:
    ids = []
    for index, group in enumerate(spec.security_groups):
        if group_id := group.uuid or group.filter.id:
            ids.append(group_id)
        else:
            query = group.filter.query() | without_blanks(name=group.name)
            ids += await lookups.security_group_ids(query, f"securityGroups[{index}]")
    return ids


def _port_fields(name: str, port: Port, inherited_groups: list[str], marks: Marks, settings: ClusterSettings) -> Json:
    secured = port.port_security is not False
    pairs = port.allowed_address_pairs if secured and not settings.own_balancer else ()
    return without_blanks(
        name=name,
        network_id=port.network_id,
        description=port.description or marks.description,
        admin_state_up=port.admin_state_up,
        mac_address=port.mac_address,
        fixed_ips=[fixed.model_dump(exclude_none=True) for fixed in port.fixed_ips],
        security_groups=list(dict.fromkeys(port.security_groups or inherited_groups)) if secured else None,
        allowed_address_pairs=[pair.model_dump(exclude_none=True) for pair in pairs],
        port_security_enabled=port.port_security,
        **{"binding:vnic_type": port.vnic_type, "binding:profile": _binding_profile(port.profile)},
    )


def _binding_profile(profile: Mapping[str, str | bool]) -> Json:
    """Return a port's binding profile.

    Only an administrator may set one, so none is sent unless it says something that upstream honours.
    """
    return without_blanks(
        capabilities=["switchdev"] if "switchdev" in str(profile.get("capabilities")) else None,
        trusted=str(profile.get("trusted")).lower() == "true" or None,
    )
