"""The three address ranges of a cluster, their defaults, and the rules between them.

OVN-Kubernetes keeps more ranges for itself, which no range of a cluster that runs it may overlap.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_network

from nodesmith.api.findings import Severity, nearest
from nodesmith.install.config.common import Networking
from nodesmith.install.config.section import Network
from nodesmith.install.distributions import Distribution
from nodesmith.specs.fields import Field

DEFAULT_MACHINES, DEFAULT_PODS, DEFAULT_SERVICES = map(ip_network, ("10.0.0.0/16", "10.128.0.0/14", "172.30.0.0/16"))
DEFAULT_HOST_PREFIX, DEFAULT_IPV6_HOST_PREFIX = 23, 64
WIDEST_SERVICE_PREFIX = 12
MAX_RANGES = 64
# Other plugins hand out addresses in their own way.
NEED_HOST_PREFIX = ("ovnkubernetes", "openshiftsdn")

OVN, TYPE_LIKENESS = "OVNKubernetes", 0.85
JOIN_V4 = ip_network("100.64.0.0/16")
# As in a new cluster from 4.17 on. An install config can move the first alone.
OVN_RANGES = {
    JOIN_V4: "join",
    ip_network("100.88.0.0/16"): "transit",
    ip_network("169.254.0.0/17"): "masquerade",
    ip_network("fd98::/64"): "join",
    ip_network("fd97::/64"): "transit",
    ip_network("fd69::/112"): "masquerade",
}
JOIN_PATH = ("ovnKubernetesConfig", "ipv4", "internalJoinSubnet")
RESERVED_ADDRESSES = 3  # of the join subnet: the network's, the gateway's and the broadcast address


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
    """Return the ranges with their defaults, and report on `field` those that cannot work."""
    pods = networking.cluster_network
    ranges = Ranges(
        machines=tuple(entry.cidr for entry in networking.machine_network) or (DEFAULT_MACHINES,),
        pods=tuple(entry.cidr for entry in pods) or (DEFAULT_PODS,),
        services=networking.service_network or (DEFAULT_SERVICES,),
        host_prefix=_first_host_prefix(networking, 4) or DEFAULT_HOST_PREFIX,
        ipv6_host_prefix=_first_host_prefix(networking, 6) or DEFAULT_IPV6_HOST_PREFIX,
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


def _first_host_prefix(networking: Networking, version: int) -> int:
    """Return the hostPrefix of the first pod network of this IP version, or 0 if there is none."""
    return next((entry.host_prefix for entry in networking.cluster_network if entry.cidr.version == version), 0)


def _refuse_overlaps(ranges: Ranges, field: Field) -> None:
    listed = ranges.listed()
    if len(listed) > MAX_RANGES:
        field.refuse(f"has more than {MAX_RANGES} ranges")
        return
    for (first_key, _, first), (key, index, second) in itertools.combinations(listed, 2):
        if _overlap(first, second):
            field.at([key, index]).refuse(f"{second} overlaps {first} of {first_key}")


def review_ovn(networking: Networking, ranges: Ranges, field: Field, distribution: Distribution | None) -> None:
    """Report the ranges that collide with those of OVN-Kubernetes. `distribution` is None where it is not known."""
    if distribution and not distribution.runs_ovn:
        return
    written = networking.network_type
    if written.lower() != OVN.lower():
        if suggestion := nearest(written, [OVN], TYPE_LIKENESS):
            field.at(["networkType"]).warn(f"{written!r} is taken for another vendor's plugin", suggestion)
        return
    is_certain = distribution or networking.model_fields_set & {"network_type", "ovn_kubernetes_config"}
    severity, when = (Severity.ERROR, "") if is_certain else (Severity.WARNING, "with OpenShift, ")
    join = networking.ovn_kubernetes_config.ipv4.internal_join_subnet
    in_use = dict(OVN_RANGES)
    if join:
        del in_use[JOIN_V4]
    for key, index, network in ranges.listed():
        for own, purpose in in_use.items():
            if _overlap(network, own):
                advice = "choose another range"
                if own == JOIN_V4:
                    advice += f", or set {'.'.join(JOIN_PATH)}"
                problem = f"{when}{network} overlaps {own}, the {purpose} subnet of OVN-Kubernetes"
                field.at([key, index]).report(severity, problem, advice)
    if join:
        for problem in _join_problems(join, ranges, in_use):
            field.at(JOIN_PATH).refuse(problem)


def _join_problems(join: Network, ranges: Ranges, own_ranges: dict[Network, str]) -> Iterator[str]:
    if join.version != 4:
        yield f"{join} is not an IPv4 range"
    others = {network: key for key, _, network in ranges.listed()}
    others |= {own: f"the {purpose} subnet" for own, purpose in own_ranges.items()}
    for other, name in others.items():
        if _overlap(join, other):
            yield f"{join} overlaps {other} of {name}"
    nodes = sum(2 ** max(ranges.host_prefix - pods.prefixlen, 0) for pods in ranges.pods if pods.version == 4)
    if nodes >= join.num_addresses - RESERVED_ADDRESSES:
        yield f"{join} is too small for the {nodes} Nodes that clusterNetwork has room for"


def _overlap(one: Network, other: Network) -> bool:
    return one.version == other.version and one.overlaps(other)
