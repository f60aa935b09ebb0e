"""Models AWSMachineProviderConfig. Only what can never be launched is refused here; admission has stricter rules."""

import re
from typing import Self

from pydantic import ValidationInfo, field_validator, model_validator

from nodesmith.specs.go_encoding import Always, Pointer
from nodesmith.specs.model import Choice, SpecModel

USUAL_SECRET = "aws-cloud-credentials"
RESERVATION_ID = re.compile("cr-[0-9a-f]{17}")


class Tenancy(Choice):
    DEFAULT = "default"
    DEDICATED = "dedicated"
    HOST = "host"


class Affinity(Choice):
    ANY_AVAILABLE = "AnyAvailable"
    DEDICATED_HOST = "DedicatedHost"


class Allocation(Choice):
    USER_PROVIDED = "UserProvided"
    DYNAMIC = "Dynamic"


class Market(Choice):
    ON_DEMAND = "OnDemand"
    SPOT = "Spot"
    CAPACITY_BLOCK = "CapacityBlock"


class InterfaceType(Choice):
    ENA = "ENA"
    EFA = "EFA"


class Authentication(Choice):
    REQUIRED = "Required"
    OPTIONAL = "Optional"


class ConfidentialCompute(Choice):
    DISABLED = "Disabled"
    SEV_SNP = "AMDEncryptedVirtualizationNestedPaging"


class Filter(SpecModel):
    name: Always[str]
    values: tuple[str, ...] = ()


class Reference(SpecModel):
    id: Pointer[str | None] = None
    arn: Pointer[str | None] = None
    filters: tuple[Filter, ...] = ()


class SecretReference(SpecModel):
    name: str | None = None


class Tag(SpecModel):
    name: Always[str]
    value: Always[str] = ""


class LoadBalancer(SpecModel):
    name: Always[str]
    type: Always[str] = ""


class Ebs(SpecModel):
    volume_size: Pointer[int | None] = None
    volume_type: Pointer[str | None] = None
    encrypted: Pointer[bool | None] = None
    kms_key: Reference | None = None
    iops: Pointer[int] = 0
    throughput_mib: Pointer[int] = 0
    delete_on_termination: Pointer[bool] = True


class BlockDevice(SpecModel):
    device_name: Pointer[str | None] = None
    ebs: Pointer[Ebs | None] = None


class DynamicHostAllocation(SpecModel):
    tags: Pointer[tuple[Tag, ...]] = ()


class DedicatedHost(SpecModel):
    allocation_strategy: Pointer[Allocation] = Allocation.USER_PROVIDED
    id: str | None = None
    dynamic_host_allocation: Pointer[DynamicHostAllocation | None] = None


class Host(SpecModel):
    affinity: Pointer[Affinity]
    dedicated_host: Pointer[DedicatedHost | None] = None

    @property
    def dynamic(self) -> bool:
        return self.dedicated_host is not None and self.dedicated_host.allocation_strategy is Allocation.DYNAMIC

    @property
    def user_provided_id(self) -> str | None:
        return self.dedicated_host.id if self.dedicated_host and not self.dynamic else None

    @property
    def tags(self) -> tuple[Tag, ...]:
        allocation = self.dedicated_host.dynamic_host_allocation if self.dedicated_host else None
        return allocation.tags if allocation else ()

    @model_validator(mode="after")
    def _names_a_host(self) -> Self:
        if self.affinity is Affinity.DEDICATED_HOST and not (self.dynamic or self.user_provided_id):
            raise ValueError("affinity DedicatedHost needs dedicatedHost.id, or allocationStrategy Dynamic")
        return self


class Placement(SpecModel):
    region: str | None = None
    availability_zone: str | None = None
    tenancy: Tenancy | None = None
    host: Pointer[Host | None] = None


class SpotMarketOptions(SpecModel):
    max_price: Pointer[str | None] = None


class MetadataServiceOptions(SpecModel):
    authentication: Authentication | None = None
    http_put_response_hop_limit: Pointer[int | None] = None  # upstream has no such field


class CpuOptions(SpecModel):
    confidential_compute: Pointer[ConfidentialCompute | None] = None


class ImageChoice(SpecModel):
    """All that following an image needs of a spec."""

    ami: Reference


class AwsSpec(ImageChoice):
    instance_type: Always[str]
    security_groups: tuple[Reference, ...]
    subnet: Reference = Reference()
    placement: Placement = Placement()
    placement_group_name: str | None = None
    placement_group_partition: Pointer[int | None] = None
    iam_instance_profile: Pointer[Reference | None] = None
    public_ip: Pointer[bool | None] = None
    device_index: Always[int] = 0
    network_interface_type: InterfaceType | None = None
    key_name: Pointer[str | None] = None
    tags: tuple[Tag, ...] = ()
    block_devices: tuple[BlockDevice, ...] = ()
    load_balancers: tuple[LoadBalancer, ...] = ()
    # Each of the next three is checked against those before it.
    spot_market_options: Pointer[SpotMarketOptions | None] = None
    capacity_reservation_id: Always[str | None] = None
    market_type: Market | None = None
    metadata_service_options: MetadataServiceOptions | None = None
    cpu_options: Pointer[CpuOptions | None] = None
    user_data_secret: Pointer[SecretReference | None] = None
    credentials_secret: Pointer[SecretReference | None] = None

    @property
    def market(self) -> Market:
        return self.market_type or (Market.SPOT if self.spot_market_options else Market.ON_DEMAND)

    @field_validator("ami")
    @classmethod
    def _names_an_image(cls, ami: Reference) -> Reference:
        if not (ami.id or ami.filters):
            raise ValueError("needs an id or filters")
        return ami

    @field_validator("block_devices")
    @classmethod
    def _has_one_root(cls, devices: tuple[BlockDevice, ...]) -> tuple[BlockDevice, ...]:
        if sum(device.ebs is not None and device.device_name is None for device in devices) > 1:
            raise ValueError("only the root device may be without a deviceName")
        return devices

    @field_validator("capacity_reservation_id")
    @classmethod
    def _is_a_usable_reservation(cls, reservation: str, earlier: ValidationInfo) -> str:
        if not RESERVATION_ID.fullmatch(reservation):
            raise ValueError("must be cr- and 17 hexadecimal digits")
        if earlier.data.get("spot_market_options"):
            raise ValueError("cannot be combined with spotMarketOptions")
        return reservation

    @field_validator("market_type")
    @classmethod
    def _suits_the_reservation(cls, market: Market, earlier: ValidationInfo) -> Market:
        reserved = earlier.data.get("capacity_reservation_id")
        if market is Market.CAPACITY_BLOCK and not reserved:
            raise ValueError("CapacityBlock needs a valid capacityReservationId")
        if market is Market.SPOT and reserved:
            raise ValueError("Spot cannot be combined with capacityReservationId")
        return market
