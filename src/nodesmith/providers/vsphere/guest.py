"""What a guest is told at its first boot: its user data, and the static addresses of its network cards.

Addresses come from the spec, then from claims on pools. All of it is passed through `guestinfo`, either to Ignition and
Afterburn or to cloud-init.
"""

import base64
import binascii
import codecs
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json
from nodesmith.api.ipam import Assignment, Pool
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import MachineReason, WaitReason
from nodesmith.cloud.errors import MissingInput
from nodesmith.providers.vsphere.spec import AddressPool, Interface, Ip, NetworkDevice, parse_interface, parse_ip
from nodesmith.specs.model import lookup, text_at, valid_entries_at

CLAIMED = "IPAddressClaimed"

CLOUD_INIT_KEY = "guestinfo.userdata"
EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}


@dataclass(frozen=True)
class Addressing:
    """The static addressing of one network card."""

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
    return isinstance(conditions, list) and any(text_at(condition, "type") == CLAIMED for condition in conditions)


def addressing(
    machine_name: str, devices: Sequence[NetworkDevice], bound: Mapping[str, Assignment]
) -> list[Addressing]:
    """Return the addressing of each network card.

    Every claim must be bound. A pool's gateway outranks the spec's, within its IP version.
    """
    cards = []
    for index, device in enumerate(devices):
        addresses = list(device.ip_addrs)
        gateways = [device.gateway] if device.gateway else []
        for position in range(len(device.addresses_from_pools)):
            name = claim_name(machine_name, index, position)
            assigned = bound[name]
            try:
                addresses.append(parse_interface(f"{assigned.address}/{assigned.prefix}"))
                if assigned.gateway:
                    gateways.append(parse_ip(assigned.gateway))
            except ValueError as error:
                raise MissingInput(f"the IPAddressClaim {name} is bound to a faulty address: {error}") from None
        by_version: dict[int, Ip] = {gateway.version: gateway for gateway in gateways}
        cards.append(Addressing(tuple(addresses), by_version, device.nameservers))
    return cards


class Guest(NamedTuple):
    settings: dict[str, str]  # the VM's extra configuration
    macs: list[str]  # the MAC addresses that the cards must have, if the settings rely on them


def guest_for(name: str, uid: str, user_data: bytes, cards: Sequence[Addressing]) -> Guest:
    """Return the guest's settings, for Ignition or for cloud-init, whichever the user data is meant for."""
    common = {"guestinfo.hostname": name, "stealclock.enable": "TRUE"}
    plain = _unwrapped(user_data)
    if is_for_ignition(user_data):
        arguments = kernel_arguments(cards)
        network = {"guestinfo.afterburn.initrd.network-kargs": arguments} if arguments else {}
        config = plain if plain.strip() else b""
        return Guest(common | _encoded("guestinfo.ignition.config.data", config) | network, [])

    # cloud-init knows a card by its MAC address, and vCenter would choose that only as it clones.
    static = any(card.addresses or card.nameservers for card in cards)
    macs = [_mac(uid, index) for index in range(len(cards))] if static else []
    metadata: Json = {"instance-id": uid, "local-hostname": name}
    if macs:
        ethernets = {f"nic{index}": _ethernet(card, macs[index]) for index, card in enumerate(cards)}
        metadata["network"] = {"version": 2, "ethernets": ethernets}
    settings = _encoded(CLOUD_INIT_KEY, plain) | _encoded("guestinfo.metadata", json.dumps(metadata).encode())
    return Guest(common | settings, macs)


def is_for_ignition(user_data: bytes) -> bool:
    """Say whether the user data is an Ignition config.

    Ignition takes only JSON. cloud-init takes many forms, and tells them apart itself.
    """
    return _unwrapped(user_data).lstrip()[:1] in (b"", b"{")


def kernel_arguments(cards: Sequence[Addressing]) -> str:
    """Return the addressing as kernel arguments, in dracut's notation."""
    words = []
    for card in cards:
        for address in card.addresses:
            gateway = card.gateways.get(address.version)
            mask = address.netmask if address.version == 4 else address.network.prefixlen
            words.append(f"ip={_bracketed(address.ip)}::{_bracketed(gateway) if gateway else ''}:{mask}:::none")
        words += [f"nameserver={_bracketed(nameserver)}" for nameserver in card.nameservers]
    return "".join(f"{word} " for word in words)


def _bracketed(ip: Ip) -> str:
    return f"[{ip}]" if ip.version == 6 else str(ip)


def _unwrapped(data: bytes) -> bytes:
    """Undo any extra base64. Secrets are often made from a file that was in base64 already."""
    try:
        inner = base64.b64decode(b"".join(data.splitlines()), validate=True)
    except binascii.Error:
        return data.removeprefix(codecs.BOM_UTF8)
    return _unwrapped(inner) if inner else b""


def _encoded(key: str, data: bytes) -> dict[str, str]:
    return {key: base64.b64encode(data).decode(), f"{key}.encoding": "base64"} if data else {}


def _mac(uid: str, index: int) -> str:
    """Return a MAC address that is locally administered, and so outside the ranges that VMware assigns from."""
    return (b"\x02" + hashlib.sha256(f"{uid}/{index}".encode()).digest()[:5]).hex(":")


def _ethernet(card: Addressing, mac: str) -> Json:
    """Return a card's entry in cloud-init's network config."""
    versions = {address.version for address in card.addresses}
    ethernet: Json = {"match": {"macaddress": mac}, "dhcp4": not versions}
    if card.addresses:
        ethernet["addresses"] = [str(address) for address in card.addresses]
    routes = [
        {"to": EVERYWHERE[version], "via": str(gateway)}
        for version, gateway in card.gateways.items()
        if version in versions
    ]
    if routes:
        ethernet["routes"] = routes
    if card.nameservers:
        ethernet["nameservers"] = {"addresses": [str(nameserver) for nameserver in card.nameservers]}
    return ethernet
