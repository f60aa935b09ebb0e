"""VSphereMachineProviderSpec. Only what can never be launched is refused here; stricter rules are admission's."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, Field, PlainValidator

from nodesmith.specs.go_encoding import Always, Pointer
from nodesmith.specs.model import Choice, SpecModel

USUAL_SECRET = "vsphere-cloud-credentials"
USUAL_USER_DATA = "worker-user-data"
HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")  # it is part of a Secret's keys, which can hold no more
NO_HOST = "must be a host name or an IPv4 address; a port goes in cloud.conf"

Ip = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface


def parse_ip(value: object) -> Ip:
    # An IPv6 scope may hold any text, and these end up on the guest's kernel command line.
    if "%" in (text := str(value).strip()):
        raise ValueError(f"{text!r} must not name a scope")
    return ipaddress.ip_address(text)


def parse_interface(value: object) -> Interface:
    address, _, prefix = str(value).strip().partition("/")
    if not prefix:
        raise ValueError(f"{address!r} needs a prefix length, as in 192.0.2.10/24")
    return ipaddress.ip_interface(f"{parse_ip(address)}/{prefix}")


def check_host(server: str) -> str:
    if not HOST.fullmatch(server):
        raise ValueError(NO_HOST)
    return server


Size = Annotated[int, Field(ge=0, lt=2**31)]  # 0 is Go's way to leave a number unset


class CloneMode(Choice):
    FULL = "fullClone"
    LINKED = "linkedClone"


class Provisioning(Choice):
    THIN = "Thin"
    THICK = "Thick"
    EAGERLY_ZEROED = "EagerlyZeroed"


class Workspace(SpecModel):
    server: Annotated[str, AfterValidator(check_host)]
    datacenter: str = ""
    folder: str = ""
    datastore: str = ""
    resource_pool: str = ""
    vm_group: str = ""


class AddressPool(SpecModel):
    group: Always[str] = ""
    resource: Always[str]
    name: Always[str]


class NetworkDevice(SpecModel):
    network_name: str
    ip_addrs: tuple[Annotated[Interface, PlainValidator(parse_interface)], ...] = ()
    gateway: Annotated[Ip | None, PlainValidator(parse_ip)] = None
    nameservers: tuple[Annotated[Ip, PlainValidator(parse_ip)], ...] = ()
    addresses_from_pools: tuple[AddressPool, ...] = ()


class Network(SpecModel):
    devices: Always[tuple[NetworkDevice, ...]] = ()


class DataDisk(SpecModel):
    size_gib: Always[Size] = Field(alias="sizeGiB", gt=0)
    provisioning_mode: Provisioning | None = None


class UserDataSecret(SpecModel):
    name: str = USUAL_USER_DATA


class Sizing(SpecModel):
    num_cpus: Size = Field(0, alias="numCPUs")
    memory_mib: Size = Field(0, alias="memoryMiB")


class VSphereSpec(Sizing):
    template: Always[str]
    workspace: Pointer[Workspace]
    network: Network = Field(default_factory=Network)
    num_cores_per_socket: Size = 0
    disk_gib: Size = Field(0, alias="diskGiB")
    clone_mode: CloneMode = CloneMode.FULL
    snapshot: Always[str] = ""
    data_disks: tuple[DataDisk, ...] = ()
    tag_ids: tuple[str, ...] = Field((), alias="tagIDs")
    user_data_secret: Pointer[UserDataSecret] = Field(default_factory=UserDataSecret)
