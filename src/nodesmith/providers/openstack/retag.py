"""Changing the tags of a running server, and of the ports and trunks that its launch made."""

from collections.abc import Collection, Iterator

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import NoInstance
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.admission import TAGS
from nodesmith.providers.openstack.claim import Claim
from nodesmith.providers.openstack.location import Location, port_names
from nodesmith.providers.openstack.scope import Scope
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.providers.openstack.spec import Network, Port
from nodesmith.specs.model import valid_entries_at


async def retag(scope: Scope, location: Location, machine: Machine, server_id: str, keys: Collection[str]) -> None:
    """Add and drop these tags. Each call replaces a whole list, so each follows a direct read."""
    spec = machine.provider_spec()
    changed = {key for key in keys if not location.marks.is_mark(key)}
    added = changed & TAGS.require(spec).keys()
    dropped = changed - added
    if (server := await scope.fleet.read(Claim.of(machine), server_id)) is None:
        raise NoInstance
    # Nova's limits are the stricter, so a tag that it refuses reaches nothing else.
    if (tags := (server.tags | added) - dropped) != server.tags:
        path = f"{path_of('servers', server_id)}/tags"
        await scope.account.send(Request("PUT", Service.NOVA, path, body={"tags": sorted(tags)}))
    own_tags = dict(_ports_in(machine.name, spec))
    for port in await scope.ports.having("device_id", [server_id]):
        if port.name in location.ports:
            await scope.ports.retag(port, added, dropped - own_tags.get(port.name, set()))


def _ports_in(machine_name: str, spec: Json) -> Iterator[tuple[str, set[str]]]:
    """Yield the name of each of the spec's ports, with the tags that it has beside the server's."""
    networks, ports = valid_entries_at(Network, spec, "networks"), valid_entries_at(Port, spec, "ports")
    tags = [
        {*network.port_tags, *(tag for subnet in subnets.values() for tag in subnet.port_tags)}
        for network in networks
        for subnets in network.subnets_by_port()
    ]
    tags += (set(port.tags) for port in ports)
    yield from zip(port_names(machine_name, networks, ports), tags, strict=True)
