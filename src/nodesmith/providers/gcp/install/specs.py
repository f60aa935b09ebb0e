"""The providerSpecs, as `openshift-install` writes them."""

from nodesmith.api.core import Json
from nodesmith.install.cluster import user_data_secret
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.gcp.install.config import GcpPool, type_of
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.machine_types import series_of
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.spec import USUAL_SECRET, Image, Switch

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
DISK_SIZE = 128
WITHOUT_PD_SSD = ("a4", "a4x", "c4", "c4a", "c4d", "g4", "h3", "h4d", "m4", "n4", "n4a", "n4d", "x4")


def boot_image(context: BuildContext, pool: Pool[GcpPool]) -> Image | None:
    if given := pool.settings.os_image:
        return Image(given.project, given.name, family=False)
    project, name = (
        context.cluster.from_stream(pool.architecture, "images", "gcp", key) for key in ("project", "name")
    )
    return Image(project, name, family=False) if project and name else None


def provider_spec(context: BuildContext, pool: Pool[GcpPool], zone: str) -> Json:
    names, own, settings = context.names, pool.settings, context.settings
    interface = {"network": last_segment(context.network), "subnetwork": last_segment(context.subnet(pool.role))}
    optional = {
        "confidentialCompute": own.confidential_compute and own.confidential_compute.value,
        "onHostMaintenance": own.on_host_maintenance and own.on_host_maintenance.value,
        "labels": settings.labels,
        "resourceManagerTags": [tag.model_dump(by_alias=True) for tag in settings.user_tags],
    }
    return {
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "GCPMachineProviderSpec",
        "projectID": names.project,
        "region": names.region,
        "zone": zone,
        "machineType": type_of(pool),
        "canIPForward": False,
        "deletionProtection": False,
        "disks": [_disk(context, pool)],
        "networkInterfaces": [interface | _given({"projectID": settings.network_project_id})],
        "serviceAccounts": [{"email": context.account_of(pool), "scopes": [SCOPE]}],
        "tags": [*own.tags, names.network_tag(pool.role), *([names.infra_id] if pool.role == MASTER else [])],
        "shieldedInstanceConfig": {"secureBoot": Switch.ENABLED.value} if own.secure_boot is Switch.ENABLED else {},
        "userDataSecret": {"name": user_data_secret(pool.role)},
        "credentialsSecret": {"name": USUAL_SECRET},
    } | _given(optional)


def _disk(context: BuildContext, pool: Pool[GcpPool]) -> Json:
    own, image, machine_type = pool.settings.os_disk, boot_image(context, pool), type_of(pool)
    needs_hyperdisk = series_of(machine_type) in WITHOUT_PD_SSD or machine_type.startswith("a3-ultra")
    disk: Json = {
        "autoDelete": True,
        "boot": True,
        "image": image.path if image else "",
        "sizeGb": own.disk_size_gb or DISK_SIZE,
        "type": own.disk_type or ("hyperdisk-balanced" if needs_hyperdisk else "pd-ssd"),
    }
    if (encryption := own.encryption_key) and encryption.kms_key:
        place = {"projectID": context.names.project, "location": context.names.region}
        key = place | _given(encryption.kms_key.model_dump(by_alias=True))
        disk["encryptionKey"] = _given({"kmsKey": key, "kmsKeyServiceAccount": encryption.kms_key_service_account})
    return disk | _given({"labels": context.settings.labels})


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
