"""The ranges that OVN-Kubernetes keeps for itself, which no range of an OpenShift cluster may overlap."""

from collections.abc import Iterator
from ipaddress import ip_network

from nodesmith.api.findings import Severity, nearest
from nodesmith.install.config.common import Networking
from nodesmith.install.config.networks import Ranges
from nodesmith.install.config.section import Network
from nodesmith.install.distributions import Distribution
from nodesmith.specs.fields import Field

OVN, TYPE_LIKENESS = "OVNKubernetes", 0.85
JOIN_V4 = ip_network("100.64.0.0/16")
# As in a new cluster from 4.17 on. An install config can move the first alone.
OWN_RANGES = {
    JOIN_V4: "join",
    ip_network("100.88.0.0/16"): "transit",
    ip_network("169.254.0.0/17"): "masquerade",
    ip_network("fd98::/64"): "join",
    ip_network("fd97::/64"): "transit",
    ip_network("fd69::/112"): "masquerade",
}
JOIN_PATH = ("ovnKubernetesConfig", "ipv4", "internalJoinSubnet")
RESERVED_ADDRESSES = 3  # of the join subnet: the network's, the gateway's and the broadcast address


def review_ovn(networking: Networking, ranges: Ranges, field: Field, distribution: Distribution | None) -> None:
    """Report the ranges that collide with those of OVN-Kubernetes. `distribution` is None where it is not known."""
    if distribution and not distribution.runs_ovn:
        return
    if (written := networking.network_type).lower() != OVN.lower():
        if suggestion := nearest(written, [OVN], TYPE_LIKENESS):
            field.at(["networkType"]).warn(f"{written!r} is taken for another vendor's plugin", suggestion)
        return
    is_certain = distribution or networking.model_fields_set & {"network_type", "ovn_kubernetes_config"}
    severity, when = (Severity.ERROR, "") if is_certain else (Severity.WARNING, "with OpenShift, ")
    join = networking.ovn_kubernetes_config.ipv4.internal_join_subnet
    in_use = {own: purpose for own, purpose in OWN_RANGES.items() if not (join and own == JOIN_V4)}
    for key, index, network in ranges.listed():
        for own, purpose in in_use.items():
            if _overlap(network, own):
                advice = "choose another range" + (f", or set {'.'.join(JOIN_PATH)}" if own == JOIN_V4 else "")
                problem = f"{when}{network} overlaps {own}, the {purpose} subnet of OVN-Kubernetes"
                field.at([key, index]).report(severity, problem, advice)
    for problem in _join_problems(join, ranges, in_use) if join else ():
        field.at(JOIN_PATH).refuse(problem)


def _join_problems(join: Network, ranges: Ranges, own_ranges: dict[Network, str]) -> Iterator[str]:
    if join.version != 4:
        yield f"{join} is not an IPv4 range"
    others = {network: key for key, _, network in ranges.listed()}
    others |= {own: f"the {purpose} subnet" for own, purpose in own_ranges.items()}
    yield from (f"{join} overlaps {other} of {name}" for other, name in others.items() if _overlap(join, other))
    nodes = sum(1 << max(ranges.host_prefix - pods.prefixlen, 0) for pods in ranges.pods if pods.version == 4)
    if nodes >= join.num_addresses - RESERVED_ADDRESSES:
        yield f"{join} is too small for the {nodes} Nodes that clusterNetwork has room for"


def _overlap(one: Network, other: Network) -> bool:
    return one.version == other.version and one.overlaps(other)
