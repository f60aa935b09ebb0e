"""The model of an OpenstackProviderSpec.

Fields carry the names of upstream's Go structs, which user-data templates spell out.
"""

import ipaddress
import uuid
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from nodesmith.api.core import Json
from nodesmith.specs.go_encoding import Pointer
from nodesmith.specs.model import Choice, SpecModel, text_at

USUAL_SECRET = "openstack-cloud-credentials"
ROOT = "root"
LONGEST_TAG = 60


def _server_tag(tag: str) -> str:
    if not 0 < len(tag) <= LONGEST_TAG or "/" in tag or "," in tag:
        raise ValueError(f"Nova takes tags of 1 to {LONGEST_TAG} characters, without a slash or a comma")
    return tag


IpAddress = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]
MacAddress = Annotated[str, AfterValidator(str.lower)]


class StorageType(Choice):
    LOCAL = "Local"
    VOLUME = "Volume"


class SecretReference(SpecModel):
    name: str | None = None
    namespace: str | None = None


class Filter(SpecModel):
    id: str | None = None
    name: str | None = None
    description: str | None = None
    project_id: str | None = None
    tenant_id: str | None = None
    tags: str | None = None
    tags_any: str | None = None
    not_tags: str | None = None
    not_tags_any: str | None = None

    def query(self) -> dict[str, str]:
        """Return the filter in Neutron's words."""
        given = self.model_dump(exclude={"tenant_id"}) | {"project_id": self.project_id or self.tenant_id}
        return {key.replace("_", "-") if "tags" in key else key: str(value) for key, value in given.items() if value}


class SubnetFilter(Filter):
    ip_version: int = 0
    gateway_ip: str | None = Field(None, alias="gateway_ip")
    cidr: str | None = None
    ipv6_address_mode: str | None = None
    ipv6_ra_mode: str | None = None


class SecurityGroup(SpecModel):
    uuid: str | None = None
    name: str | None = None
    filter: Filter = Filter()


class Subnet(SpecModel):
    uuid: str | None = None
    filter: SubnetFilter = SubnetFilter()
    port_tags: tuple[str, ...] = ()


class Network(SpecModel):
    uuid: str | None = None
    filter: Filter = Filter()
    subnets: tuple[Subnet, ...] = ()
    no_allowed_address_pairs: bool = False
    port_tags: tuple[str, ...] = ()
    vnic_type: str | None = None
    profile: dict[str, str | bool] = {}
    port_security: bool | None = None

    def subnets_by_port(self) -> list[dict[int, Subnet]]:
        """Return the subnets of each port that this entry makes, by their index in `subnets`.

        The subnets of a named network share one port. Subnets that stand alone each get their own.
        """
        numbered = dict(enumerate(self.subnets))
        return [numbered] if self.uuid or self.filter.query() else [{at: subnet} for at, subnet in numbered.items()]


class FixedIp(SpecModel):
    subnet_id: str | None = Field(None, alias="subnetID")
    ip_address: IpAddress | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.subnet_id or self.ip_address):
            raise ValueError("needs a subnetID or an ipAddress")
        return self


class AddressPair(SpecModel):
    ip_address: str  # or a CIDR
    mac_address: MacAddress | None = None


class Port(SpecModel):
    network_id: str | None = Field(None, alias="networkID")
    name_suffix: str | None = None
    description: str | None = None
    admin_state_up: bool | None = None
    mac_address: MacAddress | None = None
    fixed_ips: tuple[FixedIp, ...] = Field((), alias="fixedIPs")
    security_groups: tuple[str, ...] = ()
    allowed_address_pairs: tuple[AddressPair, ...] = ()
    tags: tuple[str, ...] = ()
    vnic_type: str | None = None
    profile: dict[str, str | bool] = {}
    port_security: bool | None = None
    trunk: bool | None = None


class RootVolume(SpecModel):
    source_uuid: str | None = Field(None, alias="sourceUUID")  # an image's name, despite the field's
    size: int = Field(0, alias="diskSize", ge=0)
    volume_type: str | None = None
    zone: str | None = Field(None, alias="availabilityZone")


class DeviceVolume(SpecModel):
    type: str | None = None
    availability_zone: str | None = None


class Storage(SpecModel):
    type: StorageType
    volume: DeviceVolume = DeviceVolume()


class BlockDevice(SpecModel):
    name: str
    size_gib: int = Field(alias="sizeGiB", gt=0)
    storage: Storage

    @field_validator("name")
    @classmethod
    def _is_not_reserved(cls, name: str) -> str:
        if name == ROOT:
            raise ValueError(f"{ROOT!r} is reserved for the root volume")
        return _server_tag(name)


class OpenStackSpec(SpecModel):
    clouds_secret: Pointer[SecretReference]
    cloud_name: str
    flavor: str
    image: str | None = None
    root_volume: RootVolume = RootVolume()
    additional_block_devices: tuple[BlockDevice, ...] = ()
    availability_zone: str | None = None
    key_name: str | None = None
    ssh_user_name: str | None = None  # only templates read this and the next
    primary_subnet: str | None = None
    server_metadata: dict[str, str] = {}
    config_drive: bool = False
    tags: tuple[Annotated[str, AfterValidator(_server_tag)], ...] = ()
    security_groups: tuple[SecurityGroup, ...] = ()
    server_group_id: str | None = Field(None, alias="serverGroupID")
    server_group_name: str | None = None
    trunk: bool = False
    networks: tuple[Network, ...] = ()
    ports: tuple[Port, ...] = ()
    floating_ip: IpAddress | None = Field(None, alias="floatingIP")
    user_data_secret: SecretReference = SecretReference()

    @field_validator("additional_block_devices")
    @classmethod
    def _names_differ(cls, devices: tuple[BlockDevice, ...]) -> tuple[BlockDevice, ...]:
        names = [device.name for device in devices]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the name {repeated!r} is used twice")
        return devices


def is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text.lower()
    except ValueError:
        return False


def image_in(spec: Json) -> tuple[str, str]:
    """Return the name or id of the image, and the field that gives it, from a spec that may be malformed anywhere."""
    if source := text_at(spec, "rootVolume", "sourceUUID"):
        return source, "rootVolume.sourceUUID"
    return text_at(spec, "image") or "", "image"
