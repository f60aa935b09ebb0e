"""From a spec's `networks`, `ports` and `securityGroups` to the ports that Neutron is asked for."""

from collections.abc import Mapping

import msgspec

from nodesmith.api.core import Json
from nodesmith.cloud.errors import SPEC_FIELD, InvalidConfiguration
from nodesmith.providers.openstack.cluster import ClusterSettings
from nodesmith.providers.openstack.lookups import Lookups
from nodesmith.providers.openstack.names import port_names
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.port_rules import port_problems
from nodesmith.providers.openstack.spec import Network, OpenStackSpec, Port, Subnet
from nodesmith.specs.model import invalid

TAGS_EXTENSION, TRUNK_EXTENSION = "standard-attr-tag", "trunk"


class PlannedPort(msgspec.Struct, frozen=True, omit_defaults=True):
    fields: Json  # as Neutron takes them
    tags: list[str] = []
    trunk: bool = False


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
    groups, extensions = await _group_ids(spec, lookups), await lookups.extensions()
    planned = []
    for name, port in zip(port_names(machine_name, spec.networks, spec.ports), wanted, strict=True):
        trunk = spec.trunk if port.trunk is None else port.trunk
        if trunk and TRUNK_EXTENSION not in extensions:
            raise invalid("trunk", f"this cloud's Neutron lacks the extension {TRUNK_EXTENSION}")
        if port.tags and TAGS_EXTENSION not in extensions:
            field = "ports" if any(each.tags for each in spec.ports) else "networks"
            raise invalid(field, f"port tags need the extension {TAGS_EXTENSION}, which this cloud's Neutron lacks")
        tags = marks.tags(*spec.tags, *port.tags) if TAGS_EXTENSION in extensions else []
        planned.append(PlannedPort(_fields(name, port, groups, marks, settings), tags, trunk))
    return planned


async def _port_on(
    network: Network, subnets: Mapping[int, Subnet], field: str, settings: ClusterSettings, lookups: Lookups
) -> Port:
    """Return the entry of `ports` that would mean the same."""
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
    if port.network_id:
        return port
    subnet_id = next(each.subnet_id for each in port.fixed_ips if each.subnet_id)
    subnet = await lookups.subnet({"id": subnet_id}, f"{field}.fixedIPs")
    return port.model_copy(update={"network_id": subnet.network_id})


async def _group_ids(spec: OpenStackSpec, lookups: Lookups) -> list[str]:
    ids = []
    for index, group in enumerate(spec.security_groups):
        if group_id := group.uuid or group.filter.id:
            ids.append(group_id)
        else:
            query = group.filter.query() | without_blanks(name=group.name)
            ids += await lookups.security_group_ids(query, f"securityGroups[{index}]")
    return ids


def _fields(name: str, port: Port, inherited_groups: list[str], marks: Marks, settings: ClusterSettings) -> Json:
    secured = port.port_security is not False
    pairs = port.allowed_address_pairs if secured and not settings.own_balancer else ()
    return without_blanks(
        name=name,
        network_id=port.network_id,
        description=port.description or marks.description,
        admin_state_up=port.admin_state_up,
        mac_address=port.mac_address,
        fixed_ips=[each.model_dump(exclude_none=True) for each in port.fixed_ips],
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


def without_blanks(**fields: object) -> Json:
    """Drop the empty values.

    To OpenStack an empty list often means "none", where leaving it out means "the default".
    """
    return {key: value for key, value in fields.items() if value not in (None, [], {})}
