"""Resource Manager's replies, cut down to the fields that are read.

No field changes by itself between reads, so replies can be compared.
"""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import field

Item = TypeVar("Item")
Moment = Annotated[datetime, msgspec.Meta(tz=True)]

CREATING, UPDATING, DELETING, SUCCEEDED, FAILED = "Creating", "Updating", "Deleting", "Succeeded", "Failed"
CANCELED = "Canceled"


class Reply(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Page(Reply, Generic[Item], frozen=True):
    value: list[Item]
    next_link: str | None = None


class Problem(Reply, frozen=True):
    code: str = ""
    message: str = ""
    details: tuple["Problem", ...] | None = None


class Failure(Reply, frozen=True):
    """A refusal's body."""

    error: Problem = Problem()


class Operation(Reply, frozen=True):
    status: str = ""
    error: Problem | None = None

    @property
    def running(self) -> bool:
        return self.status not in ("", SUCCEEDED, FAILED, CANCELED)


class Link(Reply, frozen=True):
    id: str = ""
    name: str = ""


class Properties(Reply, frozen=True):
    provisioning_state: str = ""


class Resource(Link, frozen=True):
    location: str = ""
    tags: dict[str, str | None] | None = None
    properties: Properties = Properties()

    @property
    def state(self) -> str:
        return self.properties.provisioning_state

    @property
    def busy(self) -> bool:
        return self.state in (CREATING, UPDATING, DELETING)

    @property
    def user(self) -> str:
        """The id of the resource that this one is attached to, or an empty string."""
        return ""


class Status(Reply, frozen=True):
    code: str = ""
    message: str = ""
    time: Moment | None = None

    @property
    def problem(self) -> Problem:
        return Problem(code=self.code, message=self.message)


class InstanceView(Reply, frozen=True):
    platform_fault_domain: int | None = None
    statuses: tuple[Status, ...] = ()

    def status(self, prefix: str) -> Status | None:
        """Return the first status whose code starts so, with the rest of that code."""
        found = next((status for status in self.statuses if status.code.startswith(prefix)), None)
        return found and msgspec.structs.replace(found, code=found.code.removeprefix(prefix).lstrip("/"))


class HardwareProfile(Reply, frozen=True):
    vm_size: str = ""


class OsProfile(Reply, frozen=True):
    computer_name: str = ""


class Rank(Reply, frozen=True):
    primary: bool = False


class NicLink(Link, frozen=True):
    properties: Rank = Rank()


class NetworkProfile(Reply, frozen=True):
    network_interfaces: tuple[NicLink, ...] = ()


class AttachedDisk(Reply, frozen=True):
    name: str = ""
    delete_option: str = ""


class ImageReference(Reply, frozen=True):
    exact_version: str = ""  # what `latest` stood for when the VM was made


class StorageProfile(Reply, frozen=True):
    image_reference: ImageReference = ImageReference()
    os_disk: AttachedDisk = AttachedDisk()
    data_disks: tuple[AttachedDisk, ...] = ()

    @property
    def outliving(self) -> set[str]:
        """The names, in lower case, of the disks that Azure will not delete with the VM."""
        return {disk.name.lower() for disk in (self.os_disk, *self.data_disks) if disk.delete_option == "Detach"}


class VmProperties(Properties, frozen=True):
    priority: str = ""
    hardware_profile: HardwareProfile = HardwareProfile()
    os_profile: OsProfile = OsProfile()
    network_profile: NetworkProfile = NetworkProfile()
    storage_profile: StorageProfile = StorageProfile()
    instance_view: InstanceView | None = None


class Vm(Resource, frozen=True):
    zones: tuple[str, ...] | None = None
    properties: VmProperties = VmProperties()

    @property
    def view(self) -> InstanceView:
        return self.properties.instance_view or InstanceView()

    @property
    def power(self) -> str:
        return status.code if (status := self.view.status("PowerState/")) else ""

    @property
    def powered(self) -> bool:
        return self.power in ("starting", "running")

    @property
    def failure(self) -> Status:
        """The status that says why the VM's last operation failed."""
        return self.view.status("ProvisioningState/failed") or Status()


class IpConfigurationProperties(Rank, frozen=True):
    private_ip: str = field(default="", name="privateIPAddress")
    version: str = field(default="", name="privateIPAddressVersion")
    public_ip: Link | None = field(default=None, name="publicIPAddress")
    pools: tuple[Link, ...] = field(default=(), name="loadBalancerBackendAddressPools")


class IpConfiguration(Link, frozen=True):
    properties: IpConfigurationProperties = IpConfigurationProperties()


class DnsSettings(Reply, frozen=True):
    internal_domain_name_suffix: str = ""
    fqdn: str = ""


class NicProperties(Properties, frozen=True):
    ip_configurations: tuple[IpConfiguration, ...] = ()
    dns_settings: DnsSettings = DnsSettings()
    virtual_machine: Link = Link()


class Nic(Resource, frozen=True):
    properties: NicProperties = NicProperties()

    @property
    def user(self) -> str:
        return self.properties.virtual_machine.id


class PublicIpProperties(Properties, frozen=True):
    ip_address: str = ""
    dns_settings: DnsSettings = DnsSettings()
    ip_configuration: Link = Link()


class PublicIp(Resource, frozen=True):
    properties: PublicIpProperties = PublicIpProperties()

    @property
    def user(self) -> str:
        return self.properties.ip_configuration.id.rsplit("/", 2)[0]


class DiskProperties(Properties, frozen=True):
    time_created: Moment | None = None


class Disk(Resource, frozen=True):
    managed_by: str | None = None
    properties: DiskProperties = DiskProperties()

    @property
    def user(self) -> str:
        return self.managed_by or ""


class AvailabilitySetProperties(Properties, frozen=True):
    virtual_machines: tuple[Link, ...] = ()


class AvailabilitySet(Resource, frozen=True):
    properties: AvailabilitySetProperties = AvailabilitySetProperties()


class SubnetProperties(Reply, frozen=True):
    address_prefix: str | None = None
    address_prefixes: tuple[str, ...] = ()


class Subnet(Link, frozen=True):
    properties: SubnetProperties = SubnetProperties()


class NatRuleProperties(Reply, frozen=True):
    frontend: Link = field(default=Link(), name="frontendIPConfiguration")


class NatRule(Link, frozen=True):
    properties: NatRuleProperties = NatRuleProperties()


class BalancerProperties(Reply, frozen=True):
    frontends: tuple[IpConfiguration, ...] = field(default=(), name="frontendIPConfigurations")
    backend_address_pools: tuple[Link, ...] = ()
    inbound_nat_rules: tuple[NatRule, ...] = ()


class Balancer(Link, frozen=True):
    properties: BalancerProperties = BalancerProperties()


class Capability(Reply, frozen=True):
    name: str = ""
    value: str = ""


class LocationInfo(Reply, frozen=True):
    zones: tuple[str, ...] | None = None


class Restriction(Reply, frozen=True):
    type: str = ""
    restriction_info: LocationInfo | None = None


class Sku(Reply, frozen=True):
    resource_type: str = ""
    name: str = ""
    family: str = ""
    locations: tuple[str, ...] = ()
    location_info: tuple[LocationInfo, ...] = ()
    capabilities: tuple[Capability, ...] | None = None
    restrictions: tuple[Restriction, ...] | None = None


class Authentication(Reply, frozen=True):
    login_endpoint: str
    audiences: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class CloudMetadata(Reply, frozen=True):
    authentication: Authentication
