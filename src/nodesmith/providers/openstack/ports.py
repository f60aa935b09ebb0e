"""A Machine's ports, with their trunks, subports and floating IP.

Every step starts from what Neutron holds, so any of them can be interrupted.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence, Set
from functools import partial
from typing import Literal, NamedTuple

import msgspec

from nodesmith.api.core import Json
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, Transient
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.ownership import Marks, by_a_controller
from nodesmith.providers.openstack.plan import PlannedPort
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.specs.model import invalid

Field = Literal["name", "id", "device_id"]

VALUES_IN_A_QUERY = 25  # of up to 255 characters, in a URL of up to 8,192


SUBPORTS_LIFETIME = 120.0


FLOATING_IP_FIELD = "floatingIP"


class _Subport(msgspec.Struct, frozen=True):
    port_id: str


class _TrunkDetails(msgspec.Struct, frozen=True):
    trunk_id: str
    sub_ports: tuple[_Subport, ...] = ()


class Tagged(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    description: str | None = None
    tags: frozenset[str] = frozenset()


class NeutronPort(Tagged, frozen=True, kw_only=True):
    name: str
    network_id: str
    created_at: str = ""
    device_id: str = ""
    device_owner: str = ""
    mac_address: str = ""
    fixed_ips: tuple[dict[str, str], ...] = ()
    security_groups: frozenset[str] = frozenset()
    allowed_address_pairs: tuple[Json, ...] = ()
    admin_state_up: bool = True
    port_security_enabled: bool | None = None
    vnic_type: str | None = msgspec.field(default=None, name="binding:vnic_type")
    trunk_details: _TrunkDetails | None = None

    @property
    def server_id(self) -> str | None:
        return self.device_id if self.device_owner.startswith("compute:") else None

    @property
    def subport_ids(self) -> list[str]:
        return [subport.port_id for subport in self.trunk_details.sub_ports] if self.trunk_details else []

    def is_for(self, wanted: PlannedPort) -> bool:
        return (self.name, self.network_id) == (wanted.fields["name"], wanted.fields["network_id"])

    def fits(self, wanted: PlannedPort) -> bool:
        """Say whether the port fits the plan. A port that was made from an earlier version of the spec does not."""
        fields = wanted.fields
        settings = {
            "mac_address": self.mac_address,
            "admin_state_up": self.admin_state_up,
            "port_security_enabled": self.port_security_enabled,
            "binding:vnic_type": self.vnic_type,
        }
        pairs = {pair["ip_address"] for pair in fields.get("allowed_address_pairs", ())}
        return (
            all(fields.get(key, value) == value for key, value in settings.items())
            and all(any(ip.items() <= has.items() for has in self.fixed_ips) for ip in fields.get("fixed_ips", ()))
            and set(fields.get("security_groups", self.security_groups)) == self.security_groups
            and pairs == {pair["ip_address"] for pair in self.allowed_address_pairs}
            and (wanted.trunk or not self.trunk_details)
        )


class Ports:
    """Finds, makes and deletes Machines' ports and their trunks."""

    def __init__(self, env: Environment, account: Account, marks: Marks) -> None:
        self._account = account
        self._marks = marks
        fields: tuple[Field, ...] = ("name", "id", "device_id")
        self._readers = {field: Batcher(env, partial(self._read, field), VALUES_IN_A_QUERY) for field in fields}

    async def having(self, field: Field, values: Iterable[str]) -> list[NeutronPort]:
        """Read the matching ports as they are now. Machines that ask together share a call."""
        answers = await asyncio.gather(*map(self._readers[field].submit, dict.fromkeys(values)))
        return [port for answer in answers for port in answer]

    def is_ours(self, port: NeutronPort, planned: Iterable[PlannedPort] = ()) -> bool:
        """Say whether a port is this cluster's.

        A port whose description comes from the spec bears no mark until it has been tagged, so it is known by the plan.
        """
        untagged = not port.tags and any(
            port.is_for(wanted) and port.description == wanted.fields["description"] for wanted in planned
        )
        return untagged or self._is_marked(port)

    async def obtain(self, planned: Sequence[PlannedPort], namesakes: Iterable[NeutronPort]) -> list[str]:
        """Return the ids of finished ports, in the plan's order.

        `namesakes` are the free ports of the Machine's names.
        """
        spare = sorted(namesakes, key=lambda port: (port.created_at, port.id))
        chosen = [self._take(wanted, spare, planned) for wanted in planned]
        # Outdated ports go first, since they may hold an address that the new ports ask for.
        for port in spare:
            if self.is_ours(port, planned):
                await self.delete(port)
        return [await self._finish(wanted, port, planned) for wanted, port in zip(planned, chosen, strict=True)]

    async def delete(self, port: NeutronPort) -> None:
        """Delete a port. A floating IP on it is released to its owner, and subports to theirs."""
        if port.trunk_details:
            await self._account.delete(Service.NEUTRON, path_of("trunks", port.trunk_details.trunk_id))
        await self._account.delete(Service.NEUTRON, path_of("ports", port.id))

    async def hand_back(self, port: NeutronPort) -> None:
        """Take our trunk off somebody else's port."""
        if (trunk := await self._trunk_of(port)) and self._is_marked(trunk):
            await self._account.delete(Service.NEUTRON, path_of("trunks", trunk.id))

    async def retag(self, port: NeutronPort, added: Set[str], dropped: Set[str]) -> None:
        """Change the tags of a port and its trunk, if they are ours. One without any is on a Neutron that has none."""
        for collection, resource in (("ports", port), ("trunks", await self._trunk_of(port))):
            if resource and resource.tags and self._is_marked(resource):
                await self._set_tags(collection, resource, (resource.tags | added) - dropped)

    def _is_marked(self, resource: Tagged) -> bool:
        return self._marks.are_on(resource.tags, resource.description or "")

    def _take(
        self, wanted: PlannedPort, spare: list[NeutronPort], planned: Sequence[PlannedPort]
    ) -> NeutronPort | None:
        """Choose an existing port to use.

        As in upstream, a user may make the port beforehand. It is then used as it is.
        """
        for port in spare:
            if not port.is_for(wanted):
                continue
            borrowed = not by_a_controller(port.tags, port.description or "")
            usable = port.fits(wanted) if self.is_ours(port, planned) else borrowed
            if usable:
                spare.remove(port)
                return port
        return None

    async def _finish(self, wanted: PlannedPort, port: NeutronPort | None, planned: Sequence[PlannedPort]) -> str:
        # Ports are made one at a time. Bulk creation could tag them too, but in Zed it silently drops address pairs.
        port = port or await self._account.create(Service.NEUTRON, "ports", "port", wanted.fields, NeutronPort)
        if self.is_ours(port, planned):
            await self._tag("ports", port, wanted.tags)
        if wanted.trunk:
            trunk = await self._obtain_trunk(port)
            if self._is_marked(trunk):
                await self._tag("trunks", trunk, wanted.tags)
        return port.id

    async def _obtain_trunk(self, port: NeutronPort) -> Tagged:
        fields = {"name": port.name, "port_id": port.id, "description": self._marks.description}
        trunk = await self._trunk_of(port)
        return trunk or await self._account.create(Service.NEUTRON, "trunks", "trunk", fields, Tagged)

    async def _trunk_of(self, port: NeutronPort) -> Tagged | None:
        if port.trunk_details is None:
            return None
        return await self._account.read(
            Service.NEUTRON, path_of("trunks", port.trunk_details.trunk_id), "trunk", Tagged
        )

    async def _tag(self, collection: str, resource: Tagged, tags: list[str]) -> None:
        await self._set_tags(collection, resource, resource.tags.union(tags))

    async def _set_tags(self, collection: str, resource: Tagged, tags: Set[str]) -> None:
        if tags != resource.tags:
            path, body = f"{path_of(collection, resource.id)}/tags", {"tags": sorted(tags)}
            await self._account.send(Request("PUT", Service.NEUTRON, path, body=body))

    async def _read(self, field: Field, values: Sequence[str]) -> dict[str, list[NeutronPort]]:
        # An administrator would otherwise see other projects' namesakes.
        query = {field: values, "project_id": await self._account.project_id()}
        ports = await self._account.collect(Service.NEUTRON, "ports", query, NeutronPort)
        # The database ignores letter case.
        return {value: [port for port in ports if getattr(port, field) == value] for value in values}


class _SubportIps(NamedTuple):
    ips: tuple[str, ...]
    asked_at: float


class Subports:
    """Remembers the addresses of servers' subports.

    The cloud controller gives them to the Node, and Nova does not show them. Few servers have any, so Neutron is asked
    only on request, and from then on only about the servers that do.
    """

    def __init__(self, env: Environment, ports: Ports) -> None:
        self._env = env
        self._ports = ports
        self._seen: dict[str, _SubportIps] = {}  # by the Machine's name
        env.on_machine_gone(self._forget)

    async def addresses(self, machine_name: str, server_id: str) -> tuple[str, ...]:
        """Return the addresses that `reread` found. While Neutron cannot be read, the last known ones stand."""
        now = self._env.clock.monotonic()
        if (seen := self._seen.get(machine_name)) and now - seen.asked_at > SUBPORTS_LIFETIME:
            self._seen[machine_name] = seen._replace(asked_at=now)
            with contextlib.suppress(CloudError):
                await self._read(machine_name, server_id)
        return self._known(machine_name)

    async def reread(self, machine_name: str, server_id: str) -> None:
        before = self._known(machine_name)
        await self._read(machine_name, server_id)
        if self._known(machine_name) != before:
            self._env.wake(machine_name)

    async def _read(self, machine_name: str, server_id: str) -> None:
        parents = await self._ports.having("device_id", [server_id])
        subports = await self._ports.having("id", (port_id for parent in parents for port_id in parent.subport_ids))
        listed = (fixed.get("ip_address") for port in subports for fixed in port.fixed_ips)
        if ips := set(filter(None, listed)):
            self._seen[machine_name] = _SubportIps(tuple(sorted(ips)), self._env.clock.monotonic())
        else:
            self._forget(machine_name)

    def _known(self, machine_name: str) -> tuple[str, ...]:
        seen = self._seen.get(machine_name)
        return seen.ips if seen else ()

    def _forget(self, machine_name: str) -> None:
        self._seen.pop(machine_name, None)


class FloatingIp(msgspec.Struct, frozen=True):
    id: str
    port_id: str | None = None


async def find_floating_ip(account: Account, address: str) -> FloatingIp:
    """Return the floating IP that a spec names.

    The address is the user's: it is never made, released or taken from another port.
    """
    query = {"floating_ip_address": address}
    if not (found := await account.collect(Service.NEUTRON, "floatingips", query, FloatingIp)):
        raise invalid(FLOATING_IP_FIELD, f"the project has no floating IP {address}: allocate it first")
    return found[0]


async def associate_floating_ip(account: Account, address: str, ports: list[NeutronPort]) -> None:
    """Give the server its floating IP. `ports` are the server's, with the one that is to get the address first."""
    floating_ip = await find_floating_ip(account, address)
    if any(port.id == floating_ip.port_id for port in ports):
        return
    if floating_ip.port_id:
        raise invalid(FLOATING_IP_FIELD, f"{address} is in use on the port {floating_ip.port_id}: disassociate it")
    if not ports:
        raise Transient(f"the server has no port for the floating IP {address}")
    body = {"floatingip": {"port_id": ports[0].id}}
    try:
        await account.send(
            Request("PUT", Service.NEUTRON, path_of("floatingips", floating_ip.id), body=body, of_spec=True)
        )
    except InvalidConfiguration as error:
        raise invalid(FLOATING_IP_FIELD, str(error)) from None
