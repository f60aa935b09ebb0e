"""Finding the version that `latest` stands for, in the marketplace and in a gallery."""

from collections.abc import Iterable
from typing import TypeVar

from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.replies import SUCCEEDED, UPDATING, Link, Properties, Reply
from nodesmith.providers.azure.resources import GALLERIES, VMS, Group, Target, same, split_version
from nodesmith.providers.azure.spec import Image
from nodesmith.specs.model import invalid

Shape = TypeVar("Shape")

LOCATIONS = VMS._replace(collection="locations")
LATEST = "latest"  # a VM may ask for this version, but no read can


class _Replica(Reply, frozen=True):
    name: str = ""  # of its region
    exclude_from_latest: bool | None = None


class _Publishing(Reply, frozen=True):
    exclude_from_latest: bool | None = None
    target_regions: tuple[_Replica, ...] = ()


class _VersionProperties(Properties, frozen=True):
    publishing_profile: _Publishing = _Publishing()


class _GalleryVersion(Link, frozen=True):
    properties: _VersionProperties = _VersionProperties()

    def is_offered_in(self, region: str) -> bool:
        """Say whether `latest` may mean this version in the region.

        A version is Updating while it gains a replica elsewhere, which must not look like its withdrawal.
        """
        profile = self.properties.publishing_profile
        replica = next((each for each in profile.target_regions if canonical_region(each.name) == region), None)
        if replica is None or self.properties.provisioning_state not in (SUCCEEDED, UPDATING):
            return False
        return not (profile.exclude_from_latest if replica.exclude_from_latest is None else replica.exclude_from_latest)


async def read_image(account: Account, group: Group, region: str, urn: str, shape: type[Shape]) -> Shape | None:
    """Return the version that a VM would get. `urn` is publisher:offer:sku:version."""
    *line, version = urn.split(":", 3)
    versions = _marketplace(group, region, *line)
    if same(version, LATEST):
        version = _highest(await account.get(versions, list[Link]) or ())
    return await account.get(versions.below(version), shape) if version else None


async def latest_version(account: Account, group: Group, region: str, image: Image) -> str:
    """Return the number of the version that a VM in the region would get for `latest`."""
    if image.resource_id:
        definition, _ = split_version(image.whole_id(group.subscription))
        listed = await account.collect(Target(GALLERIES, definition).below("versions"), _GalleryVersion)
        version = _highest(each for each in listed if each.is_offered_in(region))
    else:
        versions = _marketplace(group, region, image.publisher or "", image.offer or "", image.sku or "")
        version = _highest(await account.get(versions, list[Link]) or ())
    if not version:
        raise invalid("image", f"the image has no version in {region} that can be used as `latest`")
    return version


def _marketplace(group: Group, region: str, publisher: str, offer: str, sku: str) -> Target:
    return group.across_subscription(LOCATIONS).below(
        region, "publishers", publisher, "artifacttypes", "vmimage", "offers", offer, "skus", sku, "versions"
    )


def _highest(versions: Iterable[Link]) -> str:
    """Return the highest number, or an empty string if there is none. No listing promises an order."""
    return max((version.name for version in versions), key=_as_numbers, default="")


def _as_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
