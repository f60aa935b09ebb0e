"""A Compute Engine instance, and what a Machine shows of it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import field

from nodesmith.api import keys
from nodesmith.api.core import Address, Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.provider import Instance, Stage
from nodesmith.providers.gcp.account import Resource
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.machine_types import canonical
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.plan import LaunchPlan
from nodesmith.providers.gcp.spec import Switch, open_boot_disks
from nodesmith.specs.model import lookup, text_at, without

# Without a mask, every listing would carry every instance's user data.
FIELDS = (
    "name,selfLink,status,creationTimestamp,machineType,labels,deletionProtection,"
    "scheduling(preemptible,provisioningModel),networkInterfaces(network,subnetwork,networkIP,accessConfigs/natIP,"
    "ipv6Address,ipv6AccessConfigs/externalIpv6,aliasIpRanges/ipCidrRange)"
)
COMING_UP = ("PENDING", "PROVISIONING", "STAGING")
GOING_DOWN = ("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING")
SHIELDS = ("secureBoot", "virtualizedTrustedPlatformModule", "integrityMonitoring")


class AccessConfig(Resource, frozen=True, rename={"nat_ip": "natIP", "external_ipv6": "externalIpv6"}):
    nat_ip: str = ""
    external_ipv6: str = ""


class AliasRange(Resource, frozen=True):
    ip_cidr_range: str = ""


class Interface(Resource, frozen=True):
    network: str = ""
    subnetwork: str = ""
    network_ip: str = field(default="", name="networkIP")
    access_configs: tuple[AccessConfig, ...] = ()
    ipv6_address: str = ""
    ipv6_access_configs: tuple[AccessConfig, ...] = ()
    alias_ip_ranges: tuple[AliasRange, ...] = ()

    def ip_addresses(self) -> Iterator[tuple[str, str]]:
        yield "InternalIP", self.network_ip
        yield from (("ExternalIP", config.nat_ip) for config in self.access_configs)
        yield "InternalIP", self.ipv6_address
        yield from (("ExternalIP", config.external_ipv6) for config in self.ipv6_access_configs)
        for alias in self.alias_ip_ranges:
            address, _, prefix = alias.ip_cidr_range.partition("/")
            if prefix in ("", "32"):  # a wider range is for pods
                yield "InternalIP", address


class Scheduling(Resource, frozen=True):
    preemptible: bool = False
    provisioning_model: str = ""


class GceInstance(Resource, frozen=True):
    name: str
    self_link: str
    status: str
    creation_timestamp: datetime | None = None
    machine_type: str = ""
    labels: dict[str, str] = {}
    deletion_protection: bool = False
    scheduling: Scheduling = Scheduling()
    network_interfaces: tuple[Interface, ...] = ()

    @property
    def running(self) -> bool:
        return self.status == "RUNNING"

    @property
    def coming_up(self) -> bool:
        return self.status in COMING_UP

    @property
    def in_transition(self) -> bool:
        return self.coming_up or self.status in GOING_DOWN

    @property
    def first_interface(self) -> Interface:
        return self.network_interfaces[0] if self.network_interfaces else Interface()

    def ip_addresses(self) -> list[tuple[str, str]]:
        """Return each with its type, the primary one first."""
        return [(kind, address) for each in self.network_interfaces for kind, address in each.ip_addresses() if address]


def published(instance: GceInstance, stage: Stage, machine: Machine, location: Location) -> Instance:
    return Instance(
        provider_id=location.provider_id(instance.name),
        stage=stage,
        state=instance.status,
        addresses=tuple(Address(type=kind, address=value) for kind, value in _addresses(instance, location)),
        labels={
            keys.REGION_LABEL: location.region,
            keys.ZONE_LABEL: location.zone,
            keys.INSTANCE_TYPE_LABEL: _type_label(instance, machine),
        },
        interruptible=instance.scheduling.preemptible or instance.scheduling.provisioning_model == "SPOT",
        status={"instanceId": instance.name, "instanceState": instance.status},
        spec_defaults=_spec_defaults(machine),
    )


def _addresses(instance: GceInstance, location: Location) -> Iterator[tuple[str, str]]:
    """Yield the addresses in upstream's order, since the first InternalIP links the Node."""
    yield from instance.ip_addresses()
    yield "InternalDNS", f"{instance.name}.{location.zone}.c.{location.project}.internal"
    yield "InternalDNS", f"{instance.name}.c.{location.project}.internal"
    yield "InternalDNS", instance.name


def _type_label(instance: GceInstance, machine: Machine) -> str:
    """Return the spelling that the Machine already uses, for as long as it means the instance's type."""
    actual = last_segment(instance.machine_type)
    in_spec = text_at(machine.provider_spec(), "machineType") or ""
    spellings = (machine.metadata.labels.get(keys.INSTANCE_TYPE_LABEL, ""), in_spec.strip().lower())
    return next((spelling for spelling in spellings if canonical(spelling) == canonical(actual)), actual)


def _spec_defaults(machine: Machine) -> Json:
    """Return what the launch chose where the spec is silent.

    It is written only once, as the instance is first published.
    """
    plan, spec = LaunchPlan.of(machine), machine.provider_spec()
    if plan is None or machine.provisioned or not spec:
        return {}
    written: Json = {}
    if plan.unshielded and not lookup(spec, "shieldedInstanceConfig"):
        written["shieldedInstanceConfig"] = dict.fromkeys(SHIELDS, Switch.DISABLED.value)
    # Or the Machine would pass for one whose disk stays. A second spelling of the key would be ambiguous.
    if plan.disposable_boot_disk and isinstance(spec.get("disks"), list) and (unsaid := open_boot_disks(spec)):
        written["disks"] = [
            without(disk, "autoDelete") | {"autoDelete": True} if index in unsaid else disk
            for index, disk in enumerate(spec["disks"])
        ]
    return written
