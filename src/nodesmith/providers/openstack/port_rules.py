"""The rules on a spec's ports that take no call to the cloud. A launch, `check` and the webhook share them."""

from collections.abc import Iterator

from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.spec import OpenStackSpec

MOST_TAGS, LONGEST_PORT_TAG = 50, 255

Path = tuple[str | int, ...]


def port_problems(spec: OpenStackSpec, marks: Marks) -> Iterator[tuple[Path, str]]:
    """Yield each faulty field, with what is wrong."""
    own_tags = [
        (*network.port_tags, *(tag for subnet in subnets.values() for tag in subnet.port_tags))
        for network in spec.networks
        for subnets in network.subnets_by_port()
    ]
    own_tags += (port.tags for port in spec.ports)
    if not own_tags:
        yield ("networks",), "a server needs a port: name a network or a subnet here, or add to ports"
    for index, port in enumerate(spec.ports):
        if not (port.network_id or any(each.subnet_id for each in port.fixed_ips)):
            yield ("ports", index, "networkID"), "is required, unless fixedIPs names a subnet"
    # Neutron is sent the tags only once the port exists, and would refuse them at every try.
    for index, tags in enumerate(marks.tags(*spec.tags, *each) for each in own_tags):
        if len(tags) > MOST_TAGS or any(len(tag) > LONGEST_PORT_TAG for tag in tags):
            limits = f"{MOST_TAGS} tags, the cluster's two included, of at most {LONGEST_PORT_TAG} characters"
            yield ("tags",), f"with its own tags, the server's port {index} is over Neutron's limit of {limits}"
            return
