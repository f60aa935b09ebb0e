"""The install config's `platform.azure` sections, for the cluster and for a pool, and the checks on them."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from nodesmith.api.core import Json
from nodesmith.install.config.model import MASTER, WORKER, Config, Pool, PoolSettings, Schema
from nodesmith.install.config.section import Section
from nodesmith.install.sweeper import DestroyFlag
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.spec import Caching, Encryption, Name, ResourceId, SecurityType, Suffix, Switch
from nodesmith.specs import fields
from nodesmith.specs.model import Choice

DEFAULT_TYPES = {
    "amd64": {MASTER: "Standard_D8as_v5", WORKER: "Standard_D4as_v5"},
    "arm64": {MASTER: "Standard_D8ps_v5", WORKER: "Standard_D4ps_v5"},
}
LONGEST_SUBNET_PREFIX = 29
MOST_TAGS = 10
TAG_KEY = re.compile(r"[a-zA-Z]([\w.-]{0,126}\w)?", re.ASCII)
TAG_VALUE = re.compile(r"[\w.=+@ :;/,<>?-]{1,256}", re.ASCII)
RESERVED_TAGS = re.compile(r"name$|kubernetes\.io|openshift\.io|microsoft|azure|windows", re.IGNORECASE)
# As whole names. Azure's list also has seven that begin with app_, which no cluster's name can.
RESERVED_WORDS = (
    "access azure bing bizspark biztalk cortana directx dotnet dynamics excel exchange forefront groove hololens "
    "hyperv kinect lync msdn o365 office office365 onedrive onenote outlook powerpoint sharepoint skype visio "
    "visualstudio web.config xbox"
)
RESERVED_NAMES = re.compile(rf"^login|microsoft|windows|^({'|'.join(map(re.escape, RESERVED_WORDS.split()))})$")


class Cloud(Choice):
    PUBLIC = "AzurePublicCloud"
    GOVERNMENT = "AzureUSGovernmentCloud"
    CHINA = "AzureChinaCloud"
    GERMANY = "AzureGermanCloud"
    STACK_HUB = "AzureStackCloud"


class Outbound(Choice):
    BALANCER = "Loadbalancer"
    NAT = "NATGatewaySingleZone"
    ZONAL_NAT = "NATGatewayMultiZone"
    ROUTED = "UserDefinedRouting"


class SubnetRole(Choice):
    CONTROL_PLANE = "control-plane"
    NODE = "node"


class DiskType(Choice):
    PREMIUM = "Premium_LRS"
    STANDARD_SSD = "StandardSSD_LRS"
    STANDARD = "Standard_LRS"


class PurchasePlan(Choice):
    WITH = "WithPurchasePlan"
    WITHOUT = "NoPurchasePlan"


class Networking(Choice):
    ACCELERATED = "Accelerated"
    BASIC = "Basic"


class DiagnosticsType(Choice):
    DISABLED = "Disabled"
    MANAGED = "Managed"
    USER_MANAGED = "UserManaged"


class IdentityType(Choice):
    NONE = "None"
    USER_ASSIGNED = "UserAssigned"


class Indivisible(Section):
    """A section that a pool replaces whole, taking no field from that of `defaultMachinePlatform`."""

    def laid_over(self, defaults: Self) -> Self:
        return self


class EncryptionSet(Indivisible):
    subscription_id: Name = ""
    resource_group: Name
    name: Name


class DiskSecurity(Indivisible):
    disk_encryption_set: EncryptionSet | None = None
    security_encryption_type: Encryption | None = None


class OsDisk(Section):
    disk_size_gb: int = Field(0, alias="diskSizeGB", ge=0, le=4095)
    disk_type: DiskType | None = None
    disk_encryption_set: EncryptionSet | None = None
    security_profile: DiskSecurity | None = None


class Link(Section):
    id: ResourceId


class ManagedDisk(Section):
    unsupported = "securityProfile"

    storage_account_type: str = DiskType.PREMIUM.value
    disk_encryption_set: Link | None = None


class DataDisk(Section):
    name_suffix: Suffix
    disk_size_gb: int = Field(alias="diskSizeGB", ge=4)
    lun: int = Field(0, ge=0, le=63)
    caching_type: Caching | None = None
    managed_disk: ManagedDisk = Field(default_factory=ManagedDisk)


class OsImage(Indivisible):
    plan: PurchasePlan = PurchasePlan.WITH
    publisher: Name
    offer: Name
    sku: Name
    version: Name


class Uefi(Section):
    secure_boot: Switch | None = None
    virtualized_trusted_platform_module: Switch | None = None


class Firmware(Section):
    uefi_settings: Uefi


class Security(Indivisible):
    security_type: SecurityType | None = None
    confidential_vm: Firmware | None = Field(None, alias="confidentialVM")
    trusted_launch: Firmware | None = None


class Diagnostics(Indivisible):
    type: DiagnosticsType = DiagnosticsType.DISABLED
    resource_group: Name = ""
    storage_account_name: Name = ""


class OwnIdentity(Section):
    name: Name
    subscription: Name
    resource_group: Name


class Identity(Indivisible):
    type: IdentityType | None = None
    user_assigned_identities: tuple[OwnIdentity, ...] = Field((), max_length=1)


class AzurePool(PoolSettings):
    type: Name = ""
    os_disk: OsDisk = Field(default_factory=OsDisk)
    os_image: OsImage | None = None
    data_disks: tuple[DataDisk, ...] = ()
    encryption_at_host: bool = False
    ultra_ssd_capability: Switch | None = Field(None, alias="ultraSSDCapability")
    vm_networking_type: Networking | None = None
    boot_diagnostics: Diagnostics | None = None
    settings: Security | None = None
    identity: Identity = Field(default_factory=Identity)
    capacity_reservation_group_id: ResourceId | None = Field(None, alias="capacityReservationGroupID")

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        image = section["osImage"].value
        if isinstance(image, dict) and not any(image.values()):  # the installer writes it out even when it is empty
            del section.value["osImage"]


class Subnet(Section):
    name: Name
    role: SubnetRole


class AzureSettings(Section):
    retired = "controlPlaneSubnet computeSubnet"
    unsupported = "armEndpoint clusterOSImage customerManagedKey"

    region: Annotated[str, AfterValidator(canonical_region)]
    cloud_name: Cloud = Cloud.PUBLIC
    base_domain_resource_group_name: Name = ""
    resource_group_name: Name = ""
    network_resource_group_name: Name = ""
    virtual_network: Name = ""
    subnets: tuple[Subnet, ...] = ()
    outbound_type: Outbound = Outbound.BALANCER
    user_tags: dict[str, str] = Field(default_factory=dict)
    allow_shared_key_access: bool = True
    user_provisioned_dns: Switch = Field(Switch.DISABLED, alias="userProvisionedDNS")
    ip_family: str = "IPv4"
    default_machine_platform: AzurePool | None = None

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        listed = bool(section["subnets"])
        for key, role in (("controlPlaneSubnet", SubnetRole.CONTROL_PLANE), ("computeSubnet", SubnetRole.NODE)):
            if (name := section.value.pop(key, None)) and listed:
                section.at([key]).warn("is ignored, since subnets is set", "remove it")
            elif name:
                section.value["subnets"] = [*(section["subnets"].value or ()), {"name": name, "role": role.value}]
                section.at([key]).warn("is a legacy spelling, and is read as an entry of subnets")
        if section["outboundType"].text.lower() == "natgateway":
            section["outboundType"].warn(f"is a legacy spelling, and is read as {Outbound.NAT}")
            section.value["outboundType"] = Outbound.NAT.value

    def subnets_of(self, role: str) -> list[str]:
        wanted = SubnetRole.CONTROL_PLANE if role == MASTER else SubnetRole.NODE
        return [subnet.name for subnet in self.subnets if subnet.role is wanted]


AzureConfig = Config[AzureSettings, AzurePool]


def type_of(pool: Pool[AzurePool]) -> str:
    return pool.settings.type or DEFAULT_TYPES[pool.architecture][pool.role]


def encryption_sets(pool: Pool[AzurePool]) -> list[EncryptionSet]:
    disk = pool.settings.os_disk
    sets = (disk.disk_encryption_set, disk.security_profile.disk_encryption_set if disk.security_profile else None)
    return [given for given in sets if given]


def review(config: AzureConfig) -> None:
    """Report the config's faults that need no call to Azure."""
    settings, name = config.settings, config.root.at(["metadata", "name"])
    if not config.name[:1].isalpha():
        name.refuse("must begin with a letter on Azure")
    elif word := RESERVED_NAMES.search(config.name):
        name.refuse(f"has the word {word[0]}, which Azure reserves in public names")
    unsupported = {
        "cloudName": settings.cloud_name is Cloud.STACK_HUB,
        "outboundType": settings.outbound_type is Outbound.ZONAL_NAT,
        "allowSharedKeyAccess": not settings.allow_shared_key_access,
        "userProvisionedDNS": settings.user_provisioned_dns is Switch.ENABLED,
        "ipFamily": settings.ip_family.lower() != "ipv4",
    }
    for key, asked in unsupported.items():
        if asked:
            config.source[key].refuse("this value is not supported by nodesmith", "remove it, or use openshift-install")
    if config.external and not settings.base_domain_resource_group_name:
        config.source["baseDomainResourceGroupName"].refuse("is required unless publish is Internal", "add it")
    _review_network(config)
    _review_tags(config)
    for pool in config.pools:
        _review_pool(config, pool)


def _review_network(config: AzureConfig) -> None:
    settings, source, ranges = config.settings, config.source, config.root.at(["networking", "machineNetwork"])
    if settings.virtual_network:
        if not settings.network_resource_group_name:
            source["networkResourceGroupName"].refuse("is required with virtualNetwork", "add it")
        if not (settings.subnets_of(MASTER) and settings.subnets_of(WORKER)):
            source["subnets"].refuse("must have a control-plane and a node subnet with virtualNetwork")
        if settings.outbound_type is Outbound.NAT:
            source["outboundType"].refuse("cannot add a NAT gateway to an existing network", f"use {Outbound.ROUTED}")
    elif settings.subnets or settings.outbound_type is Outbound.ROUTED:
        source["virtualNetwork"].refuse(f"is required with subnets or {Outbound.ROUTED}")
    elif settings.network_resource_group_name:
        source["networkResourceGroupName"].warn("is ignored without virtualNetwork", "remove it")
    if any(len(settings.subnets_of(role)) > 1 for role in (MASTER, WORKER)):
        source["subnets"].refuse("several subnets of one role are not supported by nodesmith")
    if any(network.version != 4 for network in config.machine_networks):
        ranges.refuse("must be IPv4 on Azure")
    elif not settings.virtual_network and any(
        n.prefixlen >= LONGEST_SUBNET_PREFIX for n in config.machine_networks[:1]
    ):
        ranges.at([0, "cidr"]).refuse(f"is too small to hold two subnets of /{LONGEST_SUBNET_PREFIX}")


def _review_tags(config: AzureConfig) -> None:
    tags, source = config.settings.user_tags, config.source["userTags"]
    if len(tags) > MOST_TAGS:
        source.refuse(f"has {len(tags)} entries, but at most {MOST_TAGS} are allowed")
    if len({key.lower() for key in tags}) < len(tags):
        source.refuse("has two keys that differ only in letter case")
    for key, value in tags.items():
        if not TAG_KEY.fullmatch(key):
            source[key].refuse("the key must be at most 128 letters, digits and _ . -, and begin with a letter")
        elif RESERVED_TAGS.match(key):
            source[key].refuse("the key is reserved")
        if not TAG_VALUE.fullmatch(value):
            source[key].refuse("the value must be 1 to 256 letters, digits, spaces and _ . = + @ : ; / , < > ? -")


def _review_pool(config: AzureConfig, pool: Pool[AzurePool]) -> None:
    own = pool.settings
    if pool.architecture not in DEFAULT_TYPES or pool.architecture != config.masters.architecture:
        pool.refuse_architecture(f"must be {' or '.join(DEFAULT_TYPES)} on Azure, and the same in both pools")
    if own.os_disk.disk_type is DiskType.STANDARD and pool.role == MASTER:
        config.origin(pool, "osDisk", "diskType").refuse("is too slow for etcd", "give the control plane Premium_LRS")
    if own.identity.type is IdentityType.NONE and own.identity.user_assigned_identities:
        config.origin(pool, "identity", "type").refuse("must be UserAssigned with userAssignedIdentities")
    if (boot := own.boot_diagnostics) and boot.type is DiagnosticsType.USER_MANAGED and not boot.storage_account_name:
        config.origin(pool, "bootDiagnostics").at(["storageAccountName"]).refuse("is required with UserManaged")


def metadata(config: AzureConfig, _infra_id: str, _cluster_id: str) -> Json:
    """Return the Azure section of metadata.json. Like upstream's, it names a resource group only if the user did."""
    settings = config.settings
    return {
        "armEndpoint": "",
        "cloudName": settings.cloud_name.value,
        "region": settings.region,
        "resourceGroupName": settings.resource_group_name,
        "baseDomainResourceGroupName": settings.base_domain_resource_group_name,
    }


SCHEMA = Schema(settings=AzureSettings, pool=AzurePool, review=review, metadata=metadata)
REGION_FLAG = DestroyFlag(name="--region", key="region")
