"""What is left of a cluster: how each leftover is named, in which order they go, and how they are removed.

The removals here take more than one plain call. Each starts from what the cloud holds, so it can be repeated.
When a listing is refused, a destroy removes all that it can see, and does not end as a success.
"""

from collections.abc import Awaitable, Callable, Iterable
from enum import IntEnum, auto
from typing import Any

import msgspec

from nodesmith.cloud.errors import CloudError, Forbidden, Transient
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.install.project import Project, Resource
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.providers.openstack.server import Server
from nodesmith.providers.openstack.volumes import Volume, drop_stale_reservations

BALANCER_PORTS = ("octavia-lb-", "ovn-lb-vip-")  # how Octavia's providers begin the name of a balancer's port


INTERFACES = ("network:router_interface", "network:ha_router_replicated_interface")  # DVR's begins as the first does


class _Trunk(msgspec.Struct, frozen=True):
    trunk_id: str


class Port(Resource, frozen=True, kw_only=True):
    network_id: str
    device_id: str = ""
    device_owner: str = ""
    security_groups: frozenset[str] = frozenset()
    trunk_details: _Trunk | None = None


class Order(IntEnum):
    """The order in which leftovers are removed."""

    SERVER = auto()  # first, with the cluster's credential, since its controllers would replace what else is removed
    FLOATING_IP = auto()
    BALANCER = auto()
    TRUNK = auto()
    PORT = auto()
    UNUSED = auto()  # what nothing uses by then: volumes, snapshots, images, groups and routers
    NETWORK = auto()
    UNSEEN = auto()  # kinds that may not be listed; last, so that nothing waits for them


def title(kind: str, resource: Any) -> str:
    """Return a resource's name for the user, with its id, since names need not be unique."""
    return f"{kind} {resource.name or '-'} ({resource.id})"


def id_in(name: str) -> str:
    """Return the id in a name that `title` gave."""
    return name.rpartition("(")[2].removesuffix(")")


def leftover(
    kind: str, resource: Any, order: Order, remove: Callable[[], Awaitable[object]] | None, *, delete_last: bool = False
) -> Leftover:
    return Leftover(name=title(kind, resource), remove=remove, order=order, delete_last=delete_last)


def unseen(name: str, refusal: CloudError, order: Order = Order.UNSEEN) -> Leftover:
    """Return a leftover that stands for whatever a refused listing may have hidden.

    It cannot be removed, so the destroy fails with the refusal.
    """

    async def remove() -> None:
        raise refusal

    return Leftover(name=name, remove=remove, order=order, verb="look for")


async def or_unseen(kind: str, listing: Awaitable[list[Leftover]]) -> list[Leftover]:
    """Return the listing's leftovers, or an `unseen` one if the listing is refused."""
    try:
        return await listing
    except Forbidden as refusal:
        return [unseen(f"any {kind} of the cluster", refusal)]


async def balancers_by_their_ports(project: Project, network_ids: Iterable[str], refusal: Forbidden) -> list[Leftover]:
    """Return an `unseen` leftover for each load balancer that has a port on these networks.

    Where Octavia refuses a listing, Neutron still shows whether a network has a balancer, though not whose.
    """
    ports = [
        port
        for network_id in network_ids
        for port in await project.visible("ports", Resource, {"network_id": network_id})
    ]
    # These take a balancer's place in the order, since the cluster's ports lead a later run to a supplied network.
    return [
        unseen(f"the load balancer with the {title('port', port)}", refusal, Order.BALANCER)
        for port in ports
        if port.name.startswith(BALANCER_PORTS)
    ]


async def delete_server(project: Project, server: Server) -> None:
    path = path_of("servers", server.id)
    if server.locked:
        await _send(project, Request("POST", Service.NOVA, f"{path}/action", body={"unlock": None}))
    if server.status == "SOFT_DELETED":
        await _send(project, Request("POST", Service.NOVA, f"{path}/action", body={"forceDelete": None}))
    else:
        await project.account.delete(Service.NOVA, path)


async def delete_balancer(project: Project, balancer_id: str) -> None:
    await _send(
        project, Request("DELETE", Service.OCTAVIA, path_of("lbaas/loadbalancers", balancer_id), {"cascade": "true"})
    )


async def delete_volume(project: Project, volume: Volume, *, has_snapshots: bool) -> None:
    volume.check_deletable()
    if has_snapshots:
        raise Transient("its snapshots must be deleted first")
    await drop_stale_reservations(project.account, volume)
    await project.account.delete(Service.CINDER, path_of("volumes", volume.id))


async def detach_volume(project: Project, holder: Server, volume: Volume) -> None:
    if volume.status != "detaching":
        attachments = f"{path_of('servers', holder.id)}/os-volume_attachments"
        await project.account.delete(Service.NOVA, path_of(attachments, volume.id))


async def release_vip_port(project: Project, port: Port, group_ids: frozenset[str]) -> None:
    """Take the user's port out of the groups that openshift-install put it in. The tag, which finds it, goes last."""
    path = path_of("ports", port.id)
    if port.security_groups & group_ids:
        body = {"port": {"security_groups": sorted(port.security_groups - group_ids)}}
        await _send(project, Request("PUT", Service.NEUTRON, path, body=body))
    await project.account.delete(Service.NEUTRON, f"{path}/tags/{project.vip_tag}")


async def delete_router(project: Project, router_id: str) -> None:
    await _detach(project, await project.visible("ports", Port, {"device_id": router_id}))
    await project.account.delete(Service.NEUTRON, path_of("routers", router_id))


async def delete_network(project: Project, network_id: str) -> None:
    """Delete a network, and with it its subnets.

    Somebody else's router is detached only once nothing else is on the network.
    """
    ports = await project.visible("ports", Port, {"network_id": network_id})
    if others := sorted(port.name or port.id for port in ports if not port.device_owner.startswith("network:")):
        raise Transient(f"it still has the ports {', '.join(others[:5])}")
    await _detach(project, ports)
    await project.account.delete(Service.NEUTRON, path_of("networks", network_id))


async def _detach(project: Project, ports: list[Port]) -> None:
    for port in (port for port in ports if port.device_owner.startswith(INTERFACES)):
        path = f"{path_of('routers', port.device_id)}/remove_router_interface"
        await _send(project, Request("PUT", Service.NEUTRON, path, body={"port_id": port.id}))


async def _send(project: Project, request: Request) -> None:
    try:
        await project.account.send(request)
    except CloudError as error:
        if not error.absent and error.code != "404":
            raise
