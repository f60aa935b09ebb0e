"""Checking that a spec's size, image and network exist and fit together."""

from nodesmith.cloud.errors import CloudError
from nodesmith.providers.azure.images import LATEST, read_image
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.plan import region_of
from nodesmith.providers.azure.replies import Reply
from nodesmith.providers.azure.resources import GALLERIES, NETWORKS, VMS, Group, Target, split_version
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import AzureSpec, Image
from nodesmith.specs.inspection import expect_architecture, faults_of
from nodesmith.specs.model import invalid

IMAGES = VMS._replace(collection="images")
ARCHITECTURES = {"x64": "amd64", "arm64": "arm64"}


class _ImageProperties(Reply, frozen=True):
    architecture: str = ""


class _Image(Reply, frozen=True):
    properties: _ImageProperties = _ImageProperties()


class _Network(Reply, frozen=True):
    location: str = ""


async def inspect(scope: Scope, spec: AzureSpec) -> list[CloudError]:
    defaults = await scope.defaults()
    region = region_of(spec.location, defaults)
    network_group = spec.network_resource_group or defaults.group or scope.group.name
    return await faults_of(
        _size(scope, spec, region),
        _image(scope, spec, region),
        scope.lookups.wiring(spec, network_group),
        _network(scope, Group(scope.group.subscription, network_group).one(NETWORKS, spec.vnet), region),
    )


async def _size(scope: Scope, spec: AzureSpec, region: str) -> None:
    if restriction := (await scope.catalogue.offer(region)).size(spec.vm_size).restriction(spec.zone or ""):
        raise restriction


async def _network(scope: Scope, target: Target, region: str) -> None:
    network = await scope.account.get(target, _Network)
    if network and network.location and canonical_region(network.location) != region:
        raise invalid("vnet", f"{target.name} is in {network.location}, not {region}", "change one of them")


async def _image(scope: Scope, spec: AzureSpec, region: str) -> None:
    if spec.image.resource_id:
        image = await _own_image(scope, spec.image.whole_id(scope.group.subscription))
    else:
        image = await _marketplace_image(scope, spec.image, region)
    size = (await scope.catalogue.offer(region)).size(spec.vm_size)
    architecture = ARCHITECTURES.get(image.properties.architecture.lower())
    expect_architecture("image", architecture, size.name, size.architecture)


async def _own_image(scope: Scope, image_id: str) -> _Image:
    if "/galleries/" not in image_id.lower():
        return await _require(scope, Target(IMAGES, image_id))
    # In a gallery, the image's definition has the architecture, and its versions lie below it.
    definition, version = split_version(image_id)
    if version and version.lower() != LATEST:
        await _require(scope, Target(GALLERIES, image_id))
    return await _require(scope, Target(GALLERIES, definition))


async def _marketplace_image(scope: Scope, image: Image, region: str) -> _Image:
    urn = f"{image.publisher}:{image.offer}:{image.sku}:{image.version}"
    if (found := await read_image(scope.account, scope.group, region, urn, _Image)) is None:
        raise invalid("image", f"{urn} does not exist")
    return found


async def _require(scope: Scope, target: Target) -> _Image:
    if (image := await scope.account.get(target, _Image)) is None:
        raise invalid("image", f"{target.id} does not exist")
    return image
