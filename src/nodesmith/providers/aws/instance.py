"""Models an EC2 instance, and describes it for its Machine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import NamedTuple

from nodesmith.api import keys
from nodesmith.api.core import Address, Json
from nodesmith.cloud.provider import Instance, Stage

STAGES = {"pending": Stage.STARTING, "terminated": Stage.GONE}
# A state reason's message begins with its code.
NO_CAPACITY = ("Server.InsufficientInstanceCapacity", "Client.VolumeLimitExceeded")


class Volume(NamedTuple):
    id: str
    device: str
    disposable: bool  # it goes with the instance


@dataclass(frozen=True, kw_only=True, slots=True)
class Ec2Instance:
    id: str
    state: str
    state_reason: str = ""
    type: str = ""
    image_id: str = ""
    root_device: str = ""
    volumes: tuple[Volume, ...] = ()
    zone: str = ""
    host_id: str = ""  # of a dedicated host
    vpc_id: str = ""
    launch_time: str = ""  # ISO 8601 in UTC, so it sorts
    client_token: str = ""
    account: str = ""
    spot: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    interface_ips: tuple[str, ...] = ()  # for each interface in use, its IPv6 and then its IPv4 addresses
    interface_public_ips: tuple[str, ...] = ()  # elastic and carrier addresses of all interfaces
    private_ip: str = ""
    public_ip: str = ""
    private_dns: str = ""
    public_dns: str = ""

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.zone}/{self.id}"

    @property
    def gone(self) -> bool:
        return self.state == "terminated"

    @property
    def alive(self) -> bool:
        """Whether it has yet to be terminated. A stopped instance is alive."""
        return self.state not in ("shutting-down", "terminated")

    @property
    def in_transition(self) -> bool:
        return self.state in ("pending", "stopping", "shutting-down")

    def status(self) -> Json:
        return {"instanceId": self.id, "instanceState": self.state}


def published(instance: Ec2Instance, region: str, domains: Sequence[str] | None) -> Instance:
    """Describe the instance for its Machine.

    `domains` are those of the VPC's DHCP options. Without them, the Machine keeps the addresses that it has.
    """
    no_capacity = not instance.alive and instance.state_reason.startswith(NO_CAPACITY)
    return Instance(
        provider_id=instance.provider_id,
        stage=STAGES.get(instance.state, Stage.STARTING if no_capacity else Stage.STARTED),
        state=instance.state,
        addresses=None if domains is None else addresses(instance, domains),
        labels={keys.REGION_LABEL: region, keys.ZONE_LABEL: instance.zone, keys.INSTANCE_TYPE_LABEL: instance.type},
        interruptible=instance.spot,
        status=instance.status(),
        cause=instance.state_reason if instance.gone else "",
        no_capacity=no_capacity and instance.gone,
        account=instance.account,
    )


def addresses(instance: Ec2Instance, domains: Sequence[str]) -> tuple[Address, ...]:
    """Return the instance's addresses.

    The primary address comes first, and the rest in upstream's order. An empty domain gives the bare host name.
    """

    def candidates() -> Iterator[tuple[str, str]]:
        for ip in filter(None, (instance.private_ip, *instance.interface_ips)):
            yield "InternalIP", str(ip_address(ip))
        for ip in (instance.public_ip, *instance.interface_public_ips):
            yield "ExternalIP", ip
        yield "InternalDNS", instance.private_dns
        yield "Hostname", instance.private_dns
        if host := instance.private_dns.partition(".")[0]:
            for domain in domains:
                yield "InternalDNS", f"{host}.{domain}" if domain else host
        yield "ExternalDNS", instance.public_dns

    return tuple(Address(type=kind, address=address) for kind, address in dict.fromkeys(candidates()) if address)
