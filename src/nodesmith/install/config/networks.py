"""The three address ranges of a cluster, their defaults, and the rules between them."""

import itertools
from dataclasses import dataclass
from ipaddress import ip_network

from nodesmith.install.config.common import Networking
from nodesmith.install.config.section import Network
from nodesmith.specs.fields import Field

DEFAULT_MACHINES, DEFAULT_PODS, DEFAULT_SERVICES = map(ip_network, ("10.0.0.0/16", "10.128.0.0/14", "172.30.0.0/16"))
DEFAULT_HOST_PREFIX, DEFAULT_IPV6_HOST_PREFIX = 23, 64
WIDEST_SERVICE_PREFIX = 12
MAX_RANGES = 64
# Other plugins hand out addresses in their own way.
NEED_HOST_PREFIX = ("ovnkubernetes", "openshiftsdn")


@dataclass(frozen=True)
class Ranges:
    machines: tuple[Network, ...] = (DEFAULT_MACHINES,)
    pods: tuple[Network, ...] = (DEFAULT_PODS,)
    services: tuple[Network, ...] = (DEFAULT_SERVICES,)
    host_prefix: int = DEFAULT_HOST_PREFIX
    ipv6_host_prefix: int = DEFAULT_IPV6_HOST_PREFIX

    def listed(self) -> list[tuple[str, int, Network]]:
        """Return each range, after its key in `networking` and its index there."""
        kinds = {"machineNetwork": self.machines, "clusterNetwork": self.pods, "serviceNetwork": self.services}
        return [(key, index, network) for key, networks in kinds.items() for index, network in enumerate(networks)]


def read_ranges(networking: Networking, field: Field) -> Ranges:
    pods = networking.cluster_network
    ranges = Ranges(
        tuple(entry.cidr for entry in networking.machine_network) or (DEFAULT_MACHINES,),
        tuple(entry.cidr for entry in pods) or (DEFAULT_PODS,),
        networking.service_network or (DEFAULT_SERVICES,),
        next((entry.host_prefix for entry in pods if entry.cidr.version == 4), 0) or DEFAULT_HOST_PREFIX,
        next((entry.host_prefix for entry in pods if entry.cidr.version == 6), 0) or DEFAULT_IPV6_HOST_PREFIX,
    )
    for index, entry in enumerate(pods):
        prefix = field.at(["clusterNetwork", index, "hostPrefix"])
        if not entry.host_prefix:
            if networking.network_type.lower() in NEED_HOST_PREFIX:
                prefix.refuse("is required", f"write {max(DEFAULT_HOST_PREFIX, entry.cidr.prefixlen)}")
        elif not entry.cidr.prefixlen <= entry.host_prefix <= entry.cidr.max_prefixlen:
            prefix.refuse(f"must be between {entry.cidr.prefixlen} and {entry.cidr.max_prefixlen}, to fit {entry.cidr}")
        elif entry.cidr.version == 4 and entry.host_prefix != ranges.host_prefix:
            prefix.refuse(f"must be {ranges.host_prefix}, as in the first IPv4 entry")
    for index, network in enumerate(ranges.services):
        if network.version in (earlier.version for earlier in ranges.services[:index]):
            field.at(["serviceNetwork", index]).refuse(f"is a second IPv{network.version} range", "keep one")
        elif network.version == 4 and network.prefixlen < WIDEST_SERVICE_PREFIX:
            field.at(["serviceNetwork", index]).refuse(f"{network} is larger than /{WIDEST_SERVICE_PREFIX}")
    _refuse_overlaps(ranges, field)
    return ranges


def _refuse_overlaps(ranges: Ranges, field: Field) -> None:
    listed = ranges.listed()
    if len(listed) > MAX_RANGES:
        field.refuse(f"has more than {MAX_RANGES} ranges")
        return
    for (first_key, _, first), (key, index, second) in itertools.combinations(listed, 2):
        if first.version == second.version and first.overlaps(second):
            field.at([key, index]).refuse(f"{second} overlaps {first} of {first_key}")
