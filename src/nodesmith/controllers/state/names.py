"""Says which names and addresses a Machine has, and so which its Node may use."""

import contextlib
from ipaddress import IPv4Address, IPv6Address, ip_address

from nodesmith.api.machine import Machine

Ip = IPv4Address | IPv6Address


def node_names(machine: Machine) -> set[str]:
    """Return the names that the Machine's Node may have."""
    return {machine.name} | dns_names(machine, "InternalDNS", "Hostname")


def has_joined(machine: Machine) -> bool:
    """Tell whether a Node of the Machine's own name was linked. Any other may be a stranger that came first."""
    ref = machine.status.node_ref
    return ref is not None and ref.name in node_names(machine)


def claimed_names(machine: Machine) -> set[str]:
    """Return those names, and that of the Node that the Machine is linked to."""
    ref = machine.status.node_ref
    return node_names(machine) | ({ref.name} if ref else set())


def addresses(machine: Machine) -> set[str]:
    """Return the Machine's DNS names and IP addresses, spelt as the `Identity` of a CSR spells them."""
    return dns_names(machine, "InternalDNS", "ExternalDNS", "Hostname") | set(map(str, ips(machine)))


def dns_names(machine: Machine, *types: str) -> set[str]:
    """Return the Machine's addresses of these types, in lower case and without a final dot."""
    found = (entry.address for entry in machine.status.addresses if entry.type in types)
    return {name.lower().removesuffix(".") for name in found if name.isascii()}  # lower() maps some others to ASCII


def ips(machine: Machine) -> set[Ip]:
    found = set()
    for entry in machine.status.addresses:
        if entry.type in ("InternalIP", "ExternalIP"):
            with contextlib.suppress(ValueError):
                found.add(ip_address(entry.address))
    return found
