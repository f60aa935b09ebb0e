"""The ports that a cluster needs open, whatever the cloud calls its rules."""

from typing import NamedTuple

API_PORT, IGNITION_PORT, SSH_PORT = 6443, 22623, 22
KUBELET_PORT, CONTROLLER_MANAGER_PORT, SCHEDULER_PORT = 10250, 10257, 10259


class Opening(NamedTuple):
    protocol: str  # tcp, udp, icmp, esp or all
    first: int | None = None
    last: int | None = None


def tcp(first: int, last: int | None = None) -> Opening:
    return Opening("tcp", first, last or first)


def udp(first: int, last: int | None = None) -> Opening:
    return Opening("udp", first, last or first)


NODE_PORTS = (tcp(30000, 32767), udp(30000, 32767))
BETWEEN_MASTERS = (tcp(2379, 2380),)
ALL_TRAFFIC = Opening("all")
TUNNELS = (Opening("esp"), udp(500), udp(4500), udp(4789), udp(6081))  # IPsec, VXLAN and Geneve
OVN_BETWEEN_NODES = (
    Opening("icmp"),
    tcp(SSH_PORT),
    tcp(KUBELET_PORT),
    tcp(9000, 9999),
    udp(9000, 9999),
    *TUNNELS,
    *NODE_PORTS,
)
