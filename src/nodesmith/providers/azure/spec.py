"""The model of AzureMachineProviderSpec, and the limits of a launch that need no call to Azure.

Only what can never be launched is refused here. Admission applies these limits too, and adds stricter rules.
"""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from nodesmith.cloud.errors import NAME_FIELD, InvalidConfiguration
from nodesmith.providers.azure import names
from nodesmith.providers.azure.resources import NAME_PATTERN
from nodesmith.specs.go_encoding import Always, Pointer
from nodesmith.specs.model import Choice, SpecModel, invalid

USUAL_SECRET = "azure-cloud-credentials"
QUANTITY = re.compile(r"(?P<number>[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?)(?P<suffix>[num]?)")
DIVISORS = {"": 1, "m": 10**3, "u": 10**6, "n": 10**9}
NOT_IN_TAG_KEYS = "<>%&\\?/"
LONGEST_DISK_NAME = 80
DNS_LABEL = re.compile("[a-z][a-z0-9-]{1,61}[a-z0-9]")


def _matching(pattern: str, expectation: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.IGNORECASE):
            raise ValueError(f"{text!r} is not {expectation}")
        return text.strip()

    return AfterValidator(check)


def _price(quantity: Any) -> float:
    if not (match := QUANTITY.fullmatch(str(quantity).strip())):
        raise ValueError(f"{quantity!r} is not a price in US dollars an hour, such as '0.05'")
    return float(match["number"]) / DIVISORS[match["suffix"]]


Name = Annotated[str, _matching(NAME_PATTERN, "the name of an Azure resource")]
ResourceId = Annotated[str, _matching(r"/subscriptions/[^/]+(/[^/]+/[^/]+)+", "a resource id")]
Suffix = Annotated[
    str, _matching(r"[a-z0-9]([a-z0-9_.-]*[a-z0-9])?", "letters and digits, with _ . - allowed between them")
]


class OsType(Choice):
    LINUX = "Linux"
    WINDOWS = "Windows"


class Caching(Choice):
    NONE = "None"
    READ_ONLY = "ReadOnly"
    READ_WRITE = "ReadWrite"


class Switch(Choice):
    ENABLED = "Enabled"
    DISABLED = "Disabled"


class ImageType(Choice):
    ID = "ID"
    NO_PLAN = "MarketplaceNoPlan"
    WITH_PLAN = "MarketplaceWithPlan"


class EphemeralLocation(Choice):
    LOCAL = "Local"


class DeletionPolicy(Choice):
    DELETE = "Delete"
    DETACH = "Detach"


class SecurityType(Choice):
    TRUSTED_LAUNCH = "TrustedLaunch"
    CONFIDENTIAL = "ConfidentialVM"


class Encryption(Choice):
    GUEST_STATE = "VMGuestStateOnly"
    DISK_AND_GUEST_STATE = "DiskWithVMGuestState"


class DiagnosticsStorage(Choice):
    AZURE = "AzureManaged"
    CUSTOMER = "CustomerManaged"


class SecretReference(SpecModel):
    name: str | None = None
    namespace: str | None = None


class Image(SpecModel):
    resource_id: Always[str | None] = Field(None, alias="resourceID")
    publisher: Always[str | None] = None
    offer: Always[str | None] = None
    sku: Always[str | None] = None
    version: Always[str | None] = None
    type: ImageType = ImageType.NO_PLAN

    def whole_id(self, subscription: str) -> str:
        """Return the image's id with its subscription, which installers leave out."""
        path = f"/{(self.resource_id or '').strip().lstrip('/')}"
        return path if path.lower().startswith("/subscriptions/") else f"/subscriptions/{subscription}{path}"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.resource_id or all((self.publisher, self.offer, self.sku, self.version))):
            raise ValueError("give resourceID, or all of publisher, offer, sku and version")
        return self


class ImageChoice(SpecModel):
    """All that following an image needs of a spec."""

    image: Image
    location: str | None = None


class EncryptionSet(SpecModel):
    id: ResourceId | None = None


class DiskSecurity(SpecModel):
    security_encryption_type: Encryption | None = None
    disk_encryption_set: EncryptionSet = EncryptionSet()


class ManagedDisk(SpecModel):
    storage_account_type: Always[str | None] = None
    disk_encryption_set: Pointer[EncryptionSet] = EncryptionSet()


class OsManagedDisk(ManagedDisk):
    security_profile: DiskSecurity = DiskSecurity()


class DiskSettings(SpecModel):
    ephemeral_storage_location: EphemeralLocation | None = None


class OsDisk(SpecModel):
    os_type: Always[OsType] = OsType.LINUX
    disk_size_gb: Always[int] = Field(0, alias="diskSizeGB", ge=0, le=32767)  # 0: the image's
    caching_type: Caching | None = None
    disk_settings: DiskSettings = DiskSettings()
    managed_disk: OsManagedDisk = OsManagedDisk()


class DiskFate(SpecModel):
    """All that deletion needs to know of a data disk."""

    name_suffix: Always[Suffix]
    deletion_policy: Always[DeletionPolicy]

    @property
    def disposable(self) -> bool:
        return self.deletion_policy is DeletionPolicy.DELETE


class DataDisk(DiskFate):
    disk_size_gb: Always[int] = Field(alias="diskSizeGB", ge=4)
    lun: Always[int] = Field(0, ge=0, le=63)
    caching_type: Caching | None = None
    managed_disk: ManagedDisk = ManagedDisk()

    @property
    def ultra(self) -> bool:
        return (self.managed_disk.storage_account_type or "").lower() == "ultrassd_lrs"

    @model_validator(mode="after")
    def _ultra_is_uncached(self) -> Self:
        if self.ultra and self.caching_type not in (None, Caching.NONE):
            raise ValueError("cachingType must be None for UltraSSD_LRS")
        return self


class UefiSettings(SpecModel):
    secure_boot: Switch = Switch.DISABLED
    virtualized_trusted_platform_module: Switch = Switch.DISABLED

    @property
    def boots_securely(self) -> bool:
        return self.secure_boot is Switch.ENABLED

    @property
    def has_tpm(self) -> bool:
        return self.virtualized_trusted_platform_module is Switch.ENABLED


class Firmware(SpecModel):
    uefi_settings: UefiSettings = UefiSettings()


class SecuritySettings(SpecModel):
    security_type: Always[SecurityType | None] = None
    confidential_vm: Pointer[Firmware | None] = Field(None, alias="confidentialVM")
    trusted_launch: Pointer[Firmware | None] = None

    @property
    def uefi(self) -> UefiSettings:
        block = self.confidential_vm if self.security_type is SecurityType.CONFIDENTIAL else self.trusted_launch
        return (block or Firmware()).uefi_settings

    @model_validator(mode="after")
    def _block_fits_type(self) -> Self:
        if self.security_type is SecurityType.CONFIDENTIAL and not self.uefi.has_tpm:
            raise ValueError("confidentialVM.uefiSettings.virtualizedTrustedPlatformModule must be Enabled")
        if self.security_type is SecurityType.TRUSTED_LAUNCH and self.trusted_launch is None:
            raise ValueError("securityType TrustedLaunch needs trustedLaunch.uefiSettings")
        if self.security_type is None and self.uefi != UefiSettings():
            raise ValueError("trustedLaunch.uefiSettings needs securityType TrustedLaunch")
        return self


class SecurityProfile(SpecModel):
    encryption_at_host: Pointer[bool | None] = None
    settings: SecuritySettings = SecuritySettings()


class SpotOptions(SpecModel):
    max_price: Pointer[Annotated[float, BeforeValidator(_price)] | None] = None


class CustomerManaged(SpecModel):
    storage_account_uri: Always[str | None] = Field(None, alias="storageAccountURI")


class BootDiagnostics(SpecModel):
    storage_account_type: Always[DiagnosticsStorage]
    customer_managed: Pointer[CustomerManaged] = CustomerManaged()

    @property
    def storage_uri(self) -> str | None:
        customers = self.storage_account_type is DiagnosticsStorage.CUSTOMER
        return self.customer_managed.storage_account_uri if customers else None

    @model_validator(mode="after")
    def _has_storage(self) -> Self:
        if self.storage_account_type is DiagnosticsStorage.CUSTOMER and not self.storage_uri:
            raise ValueError("CustomerManaged needs customerManaged.storageAccountURI")
        return self


class Diagnostics(SpecModel):
    boot: Pointer[BootDiagnostics | None] = None


class AzureSpec(SpecModel):
    vm_size: str
    image: Image
    location: str | None = None
    resource_group: Name | None = None
    zone: str | None = None
    availability_set: Name | None = None
    capacity_reservation_group_id: ResourceId | None = Field(None, alias="capacityReservationGroupID")
    spot_vm_options: Pointer[SpotOptions | None] = Field(None, alias="spotVMOptions")

    os_disk: OsDisk = OsDisk()
    data_disks: tuple[DataDisk, ...] = ()
    ultra_ssd_capability: Switch | None = Field(None, alias="ultraSSDCapability")

    network_resource_group: Name | None = None
    vnet: Name
    subnet: Always[Name]
    public_ip: Always[bool] = Field(False, alias="publicIP")
    public_load_balancer: Name | None = None
    internal_load_balancer: Name | None = None
    nat_rule: Pointer[int | None] = Field(None, ge=0)
    security_group: Name | None = None
    application_security_groups: tuple[Name, ...] = ()
    accelerated_networking: bool = False

    security_profile: Pointer[SecurityProfile] = SecurityProfile()
    managed_identity: str | None = None
    ssh_public_key: str | None = None  # decoded
    diagnostics: Diagnostics = Diagnostics()
    tags: dict[str, Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]] = {}
    user_data_secret: Pointer[SecretReference] = SecretReference()
    credentials_secret: Pointer[SecretReference] = SecretReference()

    @field_validator("ssh_public_key")
    @classmethod
    def _decode_key(cls, encoded: str) -> str:
        try:
            return base64.b64decode("".join(encoded.split()), validate=True).decode("utf-8-sig").strip()
        except ValueError:
            raise ValueError("must be an OpenSSH public key, encoded in base64") from None

    @field_validator("tags")
    @classmethod
    def _keys_are_usable(cls, tags: dict[str, str]) -> dict[str, str]:
        if twice := _repeated([key.lower() for key in tags]):
            raise ValueError(f"{twice!r} is given twice, in different letter case")
        if unfit := next((key for key in tags if set(key) & set(NOT_IN_TAG_KEYS)), None):
            raise ValueError(f"{unfit!r}: Azure allows none of {NOT_IN_TAG_KEYS} in a key")
        return tags

    @field_validator("data_disks")
    @classmethod
    def _disks_differ(cls, disks: tuple[DataDisk, ...]) -> tuple[DataDisk, ...]:
        if twice := _repeated([names.OS_DISK_SUFFIX.lower(), *(disk.name_suffix.lower() for disk in disks)]):
            raise ValueError(f"two disks would have the nameSuffix {twice!r}")
        if twice := _repeated([str(disk.lun) for disk in disks]):
            raise ValueError(f"two disks have the lun {twice}")
        return disks

    @model_validator(mode="after")
    def _confidentiality_is_consistent(self) -> Self:
        field = "osDisk.managedDisk.securityProfile.securityEncryptionType"
        encryption, profile = self.os_disk.managed_disk.security_profile.security_encryption_type, self.security_profile
        if (encryption is not None) != (profile.settings.security_type is SecurityType.CONFIDENTIAL):
            raise ValueError(f"{field} and securityProfile.settings.securityType ConfidentialVM need each other")
        if encryption is Encryption.DISK_AND_GUEST_STATE and (
            profile.encryption_at_host or not profile.settings.uefi.boots_securely
        ):
            raise ValueError(f"{field} {encryption} needs secureBoot Enabled, and no encryptionAtHost")
        return self


LONGEST_COMPUTER_NAME = {OsType.LINUX: 64, OsType.WINDOWS: 15}


def name_faults(machine_name: str, cluster: str, spec: AzureSpec) -> Iterator[InvalidConfiguration]:
    """Yield the faults of the Machine's name, and of the resource names that are made from it."""
    if len(machine_name) > (longest := LONGEST_COMPUTER_NAME[spec.os_disk.os_type]):
        rule = f"a {spec.os_disk.os_type} VM's name has at most {longest} characters"
        yield InvalidConfiguration(f"{rule}, and {machine_name} has {len(machine_name)}", field=NAME_FIELD)
    label = names.public_ip(cluster or "cluster", machine_name)  # `check` may not know the id
    if spec.public_ip and not DNS_LABEL.fullmatch(label.lower()):
        yield invalid(
            "publicIP", f"its DNS label {label!r} must be at most 63 letters, digits and hyphens, with a letter first"
        )
    for index, disk in enumerate(spec.data_disks):
        if len(name := names.disk(machine_name, disk.name_suffix)) > LONGEST_DISK_NAME:
            yield invalid(f"dataDisks[{index}].nameSuffix", f"{name!r} is over {LONGEST_DISK_NAME} characters long")


def stack_hub_faults(spec: AzureSpec) -> Iterator[InvalidConfiguration]:
    if spec.diagnostics.boot and not spec.diagnostics.boot.storage_uri:
        yield invalid("diagnostics.boot.storageAccountType", "Azure Stack Hub supports only CustomerManaged")
    for index, disk in enumerate(spec.data_disks):
        if disk.managed_disk.disk_encryption_set.id:
            yield invalid(f"dataDisks[{index}].managedDisk.diskEncryptionSet", "Azure Stack Hub does not support it")


def _repeated(values: list[str]) -> str | None:
    return next((value for value, count in Counter(values).items() if count > 1), None)
