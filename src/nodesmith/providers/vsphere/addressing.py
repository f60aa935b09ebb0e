"""Each network card's static addresses: those in the spec, then those claimed from pools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nodesmith.api.conditions import Condition
from nodesmith.api.ipam import Assignment, Pool
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import MachineReason, WaitReason
from nodesmith.cloud.errors import MissingInput
from nodesmith.providers.vsphere.spec import AddressPool, Interface, Ip, NetworkDevice, parse_interface, parse_ip
from nodesmith.specs.model import lookup, text_at, valid_entries_at

CLAIMED = "IPAddressClaimed"


@dataclass(frozen=True)
class Addressing:
    addresses: tuple[Interface, ...]  # none means DHCP
    gateways: Mapping[int, Ip]  # by IP version
    nameservers: tuple[Ip, ...]


def claim_name(machine_name: str, device: int, pool: int) -> str:
    return f"{machine_name}-claim-{device}-{pool}"


def wanted_claims(machine: Machine) -> dict[str, Pool]:
    """Return the address claims by name, from a spec that may be malformed anywhere."""
    devices = lookup(machine.provider_spec(), "network", "devices")
    return {
        claim_name(machine.name, index, position): Pool(pool.resource, pool.name, pool.group)
        for index, device in enumerate(devices if isinstance(devices, list) else ())
        for position, pool in enumerate(valid_entries_at(AddressPool, device, "addressesFromPools"))
    }


def claims_condition(unbound: int) -> Condition:
    if unbound:
        message = f"Waiting on {unbound} IP address claims to be bound"
        return Condition(CLAIMED, "False", WaitReason.WAITING_FOR_IP_ADDRESS, "", message)
    return Condition(CLAIMED, "True", MachineReason.IP_ADDRESSES_CLAIMED, "", "All IP address claims are bound")


def has_claimed(machine: Machine) -> bool:
    conditions = machine.provider_status().get("conditions")
    return isinstance(conditions, list) and any(text_at(each, "type") == CLAIMED for each in conditions)


def addressing(
    machine_name: str, devices: Sequence[NetworkDevice], bound: Mapping[str, Assignment]
) -> list[Addressing]:
    """Return the addressing of each network card.

    Every claim must be bound. A pool's gateway outranks the spec's, within its IP version.
    """
    cards = []
    for index, device in enumerate(devices):
        addresses, gateways = list(device.ip_addrs), [device.gateway] if device.gateway else []
        for position in range(len(device.addresses_from_pools)):
            assigned = bound[name := claim_name(machine_name, index, position)]
            try:
                addresses.append(parse_interface(f"{assigned.address}/{assigned.prefix}"))
                gateways += [parse_ip(assigned.gateway)] if assigned.gateway else []
            except ValueError as error:
                raise MissingInput(f"the IPAddressClaim {name} is bound to a faulty address: {error}") from None
        cards.append(Addressing(tuple(addresses), {each.version: each for each in gateways}, device.nameservers))
    return cards
