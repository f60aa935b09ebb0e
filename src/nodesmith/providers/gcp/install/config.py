"""The models and checks of `platform.gcp` in an install config, at the top level and in each machine pool."""

import re
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field

from nodesmith.api.core import Json
from nodesmith.install.config.model import MASTER, Config, Pool, PoolSettings, Schema
from nodesmith.install.config.section import Section, convert
from nodesmith.install.sweeper import DestroyFlag
from nodesmith.providers.gcp.admission import CONFIDENTIAL_SERIES, DISK_TYPES
from nodesmith.providers.gcp.cluster import MAX_TAGS, MAX_USER_LABELS
from nodesmith.providers.gcp.machine_types import series_of
from nodesmith.providers.gcp.names import EMAIL, LABEL_KEY
from nodesmith.providers.gcp.spec import ConfidentialCompute, HostMaintenance, Name, Project, Switch, region_of
from nodesmith.specs import fields
from nodesmith.specs.model import Choice

DEFAULT_TYPES = {"amd64": "n2-standard-4", "arm64": "t2a-standard-4"}
SMALLEST_DISK, LARGEST_DISK = 16, 65536
LONGEST_SUBNET_PREFIX = 29
LABEL_VALUE = re.compile(r"[-_a-z0-9]{1,63}")
RESERVED_LABELS = ("kubernetes-io", "openshift-io")

Word = Annotated[str, AfterValidator(lambda text: text.strip().lower())]


class Management(Choice):
    MANAGED = "Managed"
    UNMANAGED = "Unmanaged"


class KmsKey(Section):
    """A disk's Cloud KMS key.

    A pool may give only what differs from `defaultMachinePlatform`, so no field is required here, and `review` checks
    that the merged key is whole.
    """

    name: str = ""
    key_ring: str = ""
    location: str = ""
    project_id: Project = Field("", alias="projectID")


class EncryptionKey(Section):
    kms_key: KmsKey | None = None
    kms_key_service_account: str = ""


class OsDisk(Section):
    disk_type: Word = ""
    disk_size_gb: int = Field(0, alias="diskSizeGB")
    encryption_key: EncryptionKey | None = None


class OsImage(Section):
    name: Name
    project: Project


class GcpPool(PoolSettings):
    zones: tuple[Name, ...] = ()
    type: Word = ""
    os_disk: OsDisk = Field(default_factory=OsDisk)
    os_image: OsImage | None = None
    tags: tuple[Name, ...] = ()
    secure_boot: Switch | None = None
    on_host_maintenance: HostMaintenance | None = None
    confidential_compute: ConfidentialCompute | None = None
    service_account: Word = ""

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        if not section["osImage"]:  # the installer writes it out even when it is empty
            section.value.pop("osImage", None)


class UserLabel(Section):
    key: str
    value: str


class UserTag(Section):
    parent_id: str = Field(alias="parentID")
    key: str
    value: str


class GcpSettings(Section):
    retired = "createFirewallRules licenses privateDNSZone publicDNSZone serviceEndpoints"
    unsupported = "dns endpoint"

    project_id: Project = Field(alias="projectID")
    region: Name
    network: Name = ""
    network_project_id: Project = Field("", alias="networkProjectID")
    control_plane_subnet: Name = ""
    compute_subnet: Name = ""
    user_labels: tuple[UserLabel, ...] = ()
    user_tags: tuple[UserTag, ...] = ()
    user_provisioned_dns: Switch = Field(Switch.DISABLED, alias="userProvisionedDNS")
    firewall_rules_management: Management = Management.MANAGED
    default_machine_platform: GcpPool | None = None

    @classmethod
    def modernise(cls, section: fields.Field) -> None:
        meanings = {"enabled": Management.MANAGED.value, "disabled": Management.UNMANAGED.value}
        convert(
            section, "createFirewallRules", "firewallRulesManagement", lambda old: meanings.get(str(old).lower(), old)
        )

    @property
    def labels(self) -> dict[str, str]:
        return {label.key: label.value for label in self.user_labels}


GcpConfig = Config[GcpSettings, GcpPool]


def type_of(pool: Pool[GcpPool]) -> str:
    return pool.settings.type or DEFAULT_TYPES.get(pool.architecture, "")


def review(config: GcpConfig) -> None:
    """Report the mistakes in a config that can be seen without calling Google."""
    name = config.root.at(["metadata", "name"])
    if not config.name[:1].isalpha():
        name.refuse("must begin with a letter on GCP")
    elif re.search(r"^goog|g[o0]{2}gle", config.name):
        name.refuse("may not begin with goog or resemble google, since it names a bucket")
    if config.settings.user_provisioned_dns is Switch.ENABLED:
        config.source["userProvisionedDNS"].refuse("is not supported by nodesmith", "remove it")
    _review_network(config)
    _review_labels_and_tags(config)
    for pool in config.pools:
        _review_pool(config, pool)


def _review_network(config: GcpConfig) -> None:
    settings, ranges = config.settings, config.root.at(["networking", "machineNetwork"])
    subnets = {"controlPlaneSubnet": settings.control_plane_subnet, "computeSubnet": settings.compute_subnet}
    if settings.network:
        for key, name in subnets.items():
            if not name:
                config.source[key].refuse("is required with network", "add it")
    elif settings.network_project_id or any(subnets.values()):
        config.source["network"].refuse("is required with subnets or networkProjectID", "add it")
    elif settings.firewall_rules_management is Management.UNMANAGED:
        config.source["network"].refuse("is required when the firewall rules are Unmanaged", "add it")
    if any(cidr.version != 4 for cidr in config.machine_networks):
        ranges.refuse("must be IPv4 on GCP")
    elif not settings.network and any(cidr.prefixlen >= LONGEST_SUBNET_PREFIX for cidr in config.machine_networks[:1]):
        ranges.at([0, "cidr"]).refuse(f"is too small to hold two subnets of /{LONGEST_SUBNET_PREFIX}")


def _review_labels_and_tags(config: GcpConfig) -> None:
    settings = config.settings
    for key, given, most in (
        ("userLabels", settings.user_labels, MAX_USER_LABELS),
        ("userTags", settings.user_tags, MAX_TAGS),
    ):
        if len(given) > most:
            config.source[key].refuse(f"has {len(given)} entries, but at most {most} are allowed")
    for index, label in enumerate(settings.user_labels):
        entry, rule = config.source.at(["userLabels", index]), "at most 63 lower-case letters, digits, - and _"
        if not LABEL_KEY.fullmatch(label.key):
            entry["key"].refuse(f"{label.key!r} must be {rule}, and begin with a letter")
        elif label.key.startswith(RESERVED_LABELS):
            entry["key"].refuse(f"may not begin with {' or '.join(RESERVED_LABELS)}")
        if not LABEL_VALUE.fullmatch(label.value):
            entry["value"].refuse(f"{label.value!r} must be {rule}")


def _review_pool(config: GcpConfig, pool: Pool[GcpPool]) -> None:
    settings, region = pool.settings, config.settings.region
    at = partial(config.origin, pool)
    if pool.architecture not in DEFAULT_TYPES:
        pool.refuse_architecture(f"must be {' or '.join(DEFAULT_TYPES)} on GCP")
    for index, zone in enumerate(settings.zones):
        if region_of(zone) != region:
            at("zones").at([index]).refuse(f"{zone} is not in the region {region}")
    _review_disk(config, pool)
    if settings.service_account and not EMAIL.fullmatch(settings.service_account):
        at("serviceAccount").refuse(f"{settings.service_account!r} must be a service account's email address")
    if series := CONFIDENTIAL_SERIES.get(settings.confidential_compute or ""):
        needed = partial(at, needed_by="confidentialCompute")
        if settings.on_host_maintenance is not HostMaintenance.TERMINATE:
            needed("onHostMaintenance").refuse("must be Terminate with confidentialCompute")
        if series_of(type_of(pool)) not in series:
            needed("type").refuse(f"must be of the series {', '.join(series)} for this confidentialCompute")


def _review_disk(config: GcpConfig, pool: Pool[GcpPool]) -> None:
    disk, at = pool.settings.os_disk, partial(config.origin, pool)
    if disk.disk_size_gb and not SMALLEST_DISK <= disk.disk_size_gb <= LARGEST_DISK:
        at("osDisk", "diskSizeGB").refuse(f"{disk.disk_size_gb} is not between {SMALLEST_DISK} and {LARGEST_DISK}")
    if disk.disk_type and disk.disk_type not in DISK_TYPES:
        at("osDisk", "diskType").refuse(f"{disk.disk_type!r} is not one of {', '.join(DISK_TYPES)}")
    elif disk.disk_type == "pd-standard" and pool.role == MASTER:
        at("osDisk", "diskType").warn("is too slow for etcd", "give the control plane pd-ssd")
    if disk.encryption_key and (key := disk.encryption_key.kms_key):
        for name, value in {"name": key.name, "keyRing": key.key_ring}.items():
            if not value:
                at("osDisk", "encryptionKey", "kmsKey")[name].refuse("is required", "add it")
    elif disk.encryption_key and disk.encryption_key.kms_key_service_account:
        at("osDisk", "encryptionKey")["kmsKey"].refuse("is required with kmsKeyServiceAccount", "add it")


def metadata(config: GcpConfig, _infra_id: str, _cluster_id: str) -> Json:
    settings = config.settings
    shared = {"networkProjectID": settings.network_project_id} if settings.network_project_id else {}
    rules = {"firewallRulesManagement": settings.firewall_rules_management.value}
    return {"region": settings.region, "projectID": settings.project_id} | shared | rules


SCHEMA = Schema(settings=GcpSettings, pool=GcpPool, review=review, metadata=metadata)
REGION_FLAG = DestroyFlag(name="--region", key="region")
PROJECT_FLAG = DestroyFlag(name="--project", key="projectID", metavar="ID")
