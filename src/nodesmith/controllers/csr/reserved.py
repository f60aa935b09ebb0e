"""The names and addresses that no worker's serving certificate may have, whatever its Machine lists.

With kubeadm, one authority signs for kubelets and for the API server, and every pod trusts it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address

from nodesmith.api.core import Node
from nodesmith.controllers.csr.identity import Identity
from nodesmith.controllers.state.names import Ip

API_SERVICE = "kubernetes.default.svc"


@dataclass(frozen=True)
class Reserved:
    """The names and addresses of the API server and of Services, as far as they are known."""

    service_ranges: tuple[IPv4Network | IPv6Network, ...] = ()
    api: frozenset[str] = frozenset()  # the API server's names and addresses, each passed through `canonical`
    has_api_service: bool = False  # whether these cover the address of the Service `kubernetes`

    def with_control_plane(self, nodes: Iterable[Node]) -> "Reserved":
        """Add these Nodes' names and addresses, at which other API servers than ours answer."""
        theirs = set()
        for node in nodes:
            theirs |= {node.name, *(canonical(entry.address) for entry in node.status.addresses)}
        return replace(self, api=self.api | theirs)

    def offences(self, identity: Identity) -> list[str]:
        """Describe each requested name or address that is reserved."""
        requested = sorted({*identity.dns_names, *map(str, identity.ips)})
        return [f"{name} is {what}" for name in requested if (what := self._describe(canonical(name)))]

    def _describe(self, name: str) -> str | None:
        if name in self.api or name in ("kubernetes", "kubernetes.default"):
            return "the API server's"
        if (ip := _as_ip(name)) is None:
            if name.endswith((".svc", ".svc.cluster.local")) or name.startswith(f"{API_SERVICE}."):
                return "a Service's name"
            return "a loopback name" if f".{name}".endswith(".localhost") else None
        if any(ip in network for network in self.service_ranges):
            return "a Service address"
        if ip.is_loopback or ip.is_unspecified:
            return "a loopback address"
        return "a link-local address" if ip.is_link_local else None


def canonical(name: str) -> str:
    """Give one spelling to all that TLS clients take for the same name or address."""
    return str(_as_ip(name) or name.lower().removesuffix("."))


def _as_ip(text: str) -> Ip | None:
    try:
        ip = ip_address(text)
    except ValueError:
        return None
    return ip.ipv4_mapped if isinstance(ip, IPv6Address) and ip.ipv4_mapped else ip
