"""GCPMachineProviderSpec. Only what can never be launched is refused here; stricter rules are admission's."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, ValidationInfo, field_validator

from nodesmith.api.core import Json
from nodesmith.providers.gcp.names import NAME, NAME_RULE, PROJECT
from nodesmith.specs.go_encoding import Always, Pointer
from nodesmith.specs.model import Choice, SpecModel, has_key, lookup

USUAL_SECRET = "gcp-cloud-credentials"
IMAGE = re.compile(
    rf"((https://[^/]+/compute/\w+)?/?projects/(?P<project>{PROJECT.pattern})/)?"
    rf"(global/images/)?(?P<family>family/)?(?P<name>{NAME.pattern})"
)


class ProvisioningModel(Choice):
    STANDARD = "Standard"
    SPOT = "Spot"


class HostMaintenance(Choice):
    MIGRATE = "Migrate"
    TERMINATE = "Terminate"


class RestartPolicy(Choice):
    ALWAYS = "Always"
    NEVER = "Never"


class Switch(Choice):
    ENABLED = "Enabled"
    DISABLED = "Disabled"


class ConfidentialCompute(Choice):
    DISABLED = "Disabled"
    ENABLED = "Enabled"
    SEV = "AMDEncryptedVirtualization"
    SEV_SNP = "AMDEncryptedVirtualizationNestedPaging"
    TDX = "IntelTrustedDomainExtensions"


class Image(NamedTuple):
    project: str
    name: str
    family: bool

    @property
    def path(self) -> str:
        return f"projects/{self.project}/global/images/{'family/' if self.family else ''}{self.name}"


def _name(text: str) -> str:
    """Check a name, and return it in lower case.

    GCE's names are lower-case, so no other spelling means another thing.
    """
    if not NAME.fullmatch(name := text.strip().lower()):
        raise ValueError(f"{text!r} must be a name: {NAME_RULE}")
    return name


def _project(text: str) -> str:
    if not PROJECT.fullmatch(project := text.strip().lower()):
        raise ValueError(f"{text!r} is not a project ID")
    return project


def _image(text: str) -> str:
    if not IMAGE.fullmatch(image := text.strip().lower()):
        raise ValueError(f"{text!r} must be NAME, family/NAME or projects/PROJECT/global/images/[family/]NAME")
    return image


Name = Annotated[str, AfterValidator(_name)]
Project = Annotated[str, AfterValidator(_project)]
Labels = dict[str, Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]]


class SecretReference(SpecModel):
    name: str | None = None


class KmsKey(SpecModel):
    name: Always[str]
    key_ring: Always[str]
    location: Always[str]
    project_id: Project | None = Field(None, alias="projectID")


class EncryptionKey(SpecModel):
    kms_key: Pointer[KmsKey | None] = None
    kms_key_service_account: str | None = None


class Disk(SpecModel):
    boot: Always[bool] = False
    auto_delete: Pointer[bool | None] = None
    size_gb: Always[NonNegativeInt] = 0
    type: Always[Name | None] = None
    image: Always[Annotated[str, AfterValidator(_image)] | None] = None
    labels: Always[Labels] = {}
    encryption_key: Pointer[EncryptionKey | None] = None

    def source(self, own_project: str) -> Image | None:
        """Return the disk's image, or None for a blank disk."""
        parts = IMAGE.fullmatch(self.image or "")
        return Image(parts["project"] or own_project, parts["name"], bool(parts["family"])) if parts else None


class NetworkInterface(SpecModel):
    network: Name | None = None
    subnetwork: Name | None = None
    project_id: Project | None = Field(None, alias="projectID")
    public_ip: bool = Field(False, alias="publicIP")


class ServiceAccount(SpecModel):
    email: Always[str]
    scopes: Always[tuple[str, ...]] = ()


class MetadataItem(SpecModel):
    key: Always[str]
    value: Always[Pointer[str]] = ""


class ResourceTag(SpecModel):
    parent_id: Always[str] = Field(alias="parentID")
    key: Always[str]
    value: Always[str]


class Gpu(SpecModel):
    type: Always[Name]
    count: Always[NonNegativeInt] = 0


class Shielding(SpecModel):
    secure_boot: Switch | None = None
    virtualized_trusted_platform_module: Switch | None = None
    integrity_monitoring: Switch | None = None

    @property
    def unset(self) -> bool:
        return not self.model_fields_set


class GcpSpec(SpecModel):
    project_id: Project | None = Field(None, alias="projectID")
    zone: Always[Name]
    region: Always[Name | None] = None
    machine_type: Always[str]
    disks: tuple[Disk, ...]
    network_interfaces: tuple[NetworkInterface, ...]
    service_accounts: Always[tuple[ServiceAccount, ...]] = ()
    tags: tuple[str, ...] = ()
    labels: Labels = {}
    resource_manager_tags: tuple[ResourceTag, ...] = ()
    gcp_metadata: tuple[MetadataItem, ...] = ()
    target_pools: tuple[Name, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    preemptible: bool = False
    provisioning_model: Pointer[ProvisioningModel | None] = None
    on_host_maintenance: HostMaintenance | None = None
    restart_policy: RestartPolicy | None = None
    shielded_instance_config: Shielding = Field(default_factory=Shielding)
    confidential_compute: ConfidentialCompute = ConfidentialCompute.DISABLED
    can_ip_forward: Always[bool] = Field(False, alias="canIPForward")
    deletion_protection: Always[bool] = False
    user_data_secret: Pointer[SecretReference | None] = None
    credentials_secret: Pointer[SecretReference | None] = None

    @property
    def interruptible(self) -> bool:
        return self.preemptible or self.provisioning_model is ProvisioningModel.SPOT

    @field_validator("region")
    @classmethod
    def _holds_the_zone(cls, region: str, info: ValidationInfo) -> str:
        if (zone := info.data.get("zone")) and region_of(zone) != region:
            raise ValueError(f"the zone {zone} is not in {region}")
        return region

    @field_validator("disks")
    @classmethod
    def _can_boot(cls, disks: tuple[Disk, ...]) -> tuple[Disk, ...]:
        boot_disks = [disk for disk in disks if disk.boot]
        if len(boot_disks) != 1 or not boot_disks[0].image:
            raise ValueError("exactly one must have boot: true, and that one needs an image")
        return disks

    @field_validator("network_interfaces")
    @classmethod
    def _is_connected(cls, interfaces: tuple[NetworkInterface, ...]) -> tuple[NetworkInterface, ...]:
        if not interfaces:
            raise ValueError("at least one is required")
        return interfaces

    @field_validator("gpus")
    @classmethod
    def _are_of_one_type(cls, gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
        if len(gpus) > 1:
            raise ValueError("an instance takes only one type of GPU")
        return gpus

    @field_validator("provisioning_model")
    @classmethod
    def _is_not_also_preemptible(cls, model: ProvisioningModel, info: ValidationInfo) -> ProvisioningModel:
        if info.data.get("preemptible"):
            raise ValueError("cannot be combined with preemptible")
        return model

    @field_validator("restart_policy")
    @classmethod
    def _can_restart(cls, policy: RestartPolicy, info: ValidationInfo) -> RestartPolicy:
        interruptible = info.data.get("preemptible") or info.data.get("provisioning_model") is ProvisioningModel.SPOT
        if interruptible and policy is RestartPolicy.ALWAYS:
            raise ValueError("cannot be Always for a spot or preemptible instance")
        return policy


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def boot_disks_without_auto_delete(spec: Json) -> list[int]:
    """Return the index of each boot disk that has no `autoDelete`, in a spec that may be malformed anywhere."""
    disks = lookup(spec, "disks")
    return [
        index
        for index, disk in enumerate(disks if isinstance(disks, list) else ())
        if str(lookup(disk, "boot")).lower() == "true" and not has_key(disk, "autoDelete")
    ]
