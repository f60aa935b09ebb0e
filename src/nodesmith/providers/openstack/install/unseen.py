"""What a destroy does when a listing is refused: it removes all that it can see, and does not end as a success."""

from collections.abc import Awaitable, Iterable

from nodesmith.cloud.errors import Forbidden
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.openstack.install.leftovers import Order, title
from nodesmith.providers.openstack.install.project import Project, Resource

BALANCER_PORTS = ("octavia-lb-", "ovn-lb-vip-")  # how Octavia's providers begin the name of a balancer's port


def unseen(name: str, refusal: Forbidden, order: Order = Order.UNSEEN) -> Leftover:
    """Return a remnant that stands for what may be there. It cannot be removed, so the destroy fails with its cause."""

    async def remove() -> None:
        raise refusal

    return Leftover(name=name, remove=remove, order=order, verb="look for")


async def or_unseen(kind: str, listing: Awaitable[list[Leftover]]) -> list[Leftover]:
    try:
        return await listing
    except Forbidden as refusal:
        return [unseen(f"any {kind} of the cluster", refusal)]


async def balancers_by_their_ports(project: Project, network_ids: Iterable[str], refusal: Forbidden) -> list[Leftover]:
    """Where Octavia refuses a listing, Neutron still shows whether a network has a balancer, though not whose."""
    ports = [port for each in network_ids for port in await project.visible("ports", Resource, {"network_id": each})]
    # In a balancer's place in the order, since the cluster's ports are what leads a later run to a supplied network.
    return [
        unseen(f"the load balancer with the {title('port', port)}", refusal, Order.BALANCER)
        for port in ports
        if port.name.startswith(BALANCER_PORTS)
    ]
