"""The boot image: from the marketplace, or from the stream's disk by way of a gallery."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource
from nodesmith.install.config.model import MASTER, WORKER, Pool
from nodesmith.providers.azure.images import LATEST
from nodesmith.providers.azure.install.config import AzurePool, PurchasePlan
from nodesmith.providers.azure.install.context import BuildContext
from nodesmith.providers.azure.install.kinds import GALLERIES
from nodesmith.providers.azure.install.storage import Storage
from nodesmith.providers.azure.resources import Target
from nodesmith.providers.azure.spec import ImageType
from nodesmith.specs.model import lookup, text_at

EXTENSIONS = "rhel-coreos-extensions"
URN = ("publisher", "offer", "sku", "version")
ARCHITECTURES = {"amd64": "x64", "arm64": "Arm64"}
DISK, VERSION = "vhd/rhcos.vhd", "1.0.0"


def images_in(manifests: Sequence[Json]) -> list[tuple[str, Json]]:
    """Return the role and the image of each Machine, and of each MachineSet's template."""
    machines = [lookup(manifest, "spec", "template") or manifest for manifest in manifests]
    return [
        (text_at(machine, "metadata", "labels", keys.ROLE_LABEL) or WORKER, image)
        for machine in machines
        if isinstance(image := lookup(machine, "spec", "providerSpec", "value", "image"), dict)
    ]


def marketplace_image(context: BuildContext, pool: Pool[AzurePool]) -> Json | None:
    """Return the pool's image, or None if it boots from the gallery.

    Releases differ in whether they use the stream's marketplace image, so the cluster's own Machines outrank the
    stream. Upstream boots a pool with a security type from the gallery.
    """
    if given := pool.settings.os_image:
        kind = ImageType.WITH_PLAN if given.plan is PurchasePlan.WITH else ImageType.NO_PLAN
        return {key: getattr(given, key) for key in URN} | {"type": kind.value}
    for image in (image for role, image in context.named_images if role == pool.role):
        if _is_the_gallerys(context, image):
            return None
        named = {key: text_at(image, key) for key in URN}
        if all(named.values()):
            return named | {"type": text_at(image, "type") or ImageType.NO_PLAN.value}
    place = (EXTENSIONS, "marketplace", "azure", "no-purchase-plan", "hyperVGen2")
    urn = {key: context.cluster.from_stream(pool.architecture, *place, key) for key in URN}
    return urn | {"type": ImageType.NO_PLAN.value} if all(urn.values()) and not _is_secured(pool) else None


def needs_gallery(context: BuildContext, pool: Pool[AzurePool]) -> bool:
    named = (image for role, image in context.named_images if (role == MASTER) == (pool.role == MASTER))
    return not marketplace_image(context, pool) or any(_is_the_gallerys(context, image) for image in named)


def images_not_made(context: BuildContext) -> list[str]:
    """Return the images that the cluster's Machines expect of the installer, and that this one does not make."""
    managed = "|".join(re.escape(name) for name in (context.names.infra_id, context.names.of("gen2")))
    expected = re.compile(
        rf".*/Microsoft\.Compute/(galleries/{re.escape(context.names.gallery)}/.*|images/({managed}))", re.IGNORECASE
    )
    others = {
        text_at(image, "resourceID") or "" for _, image in context.named_images if not _is_the_gallerys(context, image)
    }
    return sorted(filter(expected.fullmatch, others))


def disk_url(context: BuildContext) -> str:
    return context.cluster.from_stream(context.config.masters.architecture, EXTENSIONS, "azure-disk", "url")


def image_of(context: BuildContext, pool: Pool[AzurePool]) -> Json:
    without_subscription = _definition(context).id.removeprefix(f"/subscriptions/{context.client.subscription}")
    return marketplace_image(context, pool) or {"resourceID": without_subscription}


def image_resources(context: BuildContext, storage: Storage) -> list[InfraResource]:
    if not (pools := [pool for pool in context.config.pools if needs_gallery(context, pool)]):
        return []
    gallery, definition = context.group.one(GALLERIES, context.names.gallery), _definition(context)
    described: Json = {
        "osType": "Linux",
        "osState": "Generalized",
        "hyperVGeneration": "V2",
        "architecture": ARCHITECTURES[context.config.masters.architecture],
        "identifier": {"publisher": "RedHat-gen2", "offer": "rhcos-gen2", "sku": "gen2"},
        "features": [{"name": "DiskControllerTypes", "value": "SCSI, NVMe"}],
    }
    if any(map(_is_secured, pools)):
        described["features"].append({"name": "SecurityType", "value": "TrustedLaunchAndConfidentialVmSupported"})

    def contents() -> Json:
        source = {"storageAccountId": storage.account.id, "uri": storage.url(DISK)}
        regions = {"targetRegions": [{"name": context.settings.region, "regionalReplicaCount": 1}]}
        return context.located({"storageProfile": {"osDiskImage": {"source": source}}, "publishingProfile": regions})

    container, copy = storage.copy_resources(DISK, disk_url(context))
    version = context.resource(definition.below("versions", VERSION), contents, [definition])
    return [
        container,
        copy,
        context.resource(gallery, lambda: context.located({})),
        context.resource(definition, lambda: context.located(described), [gallery]),
        replace(version, needs=[*version.needs, copy.name]),
    ]


def _definition(context: BuildContext) -> Target:
    return context.group.one(GALLERIES, context.names.gallery).below("images", context.names.of("gen2"))


def _is_the_gallerys(context: BuildContext, image: Json) -> bool:
    """Say whether `image_resources` makes this image, which may be named without its subscription or version."""
    ours = _definition(context).id.lower().partition("/resourcegroups/")[2]
    named = (text_at(image, "resourceID") or "").lower().partition("resourcegroups/")[2]
    return named in (ours, f"{ours}/versions/{LATEST}", f"{ours}/versions/{VERSION}")


def _is_secured(pool: Pool[AzurePool]) -> bool:
    return bool(pool.settings.settings and pool.settings.settings.security_type)
