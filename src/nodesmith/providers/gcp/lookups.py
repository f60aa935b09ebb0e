"""Looking up the machine types, images and tags that a spec names."""

from dataclasses import replace

from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration
from nodesmith.providers.gcp.account import Account, Call, Resource
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.machine_types import MachineType, resolve, series_of
from nodesmith.providers.gcp.spec import Image
from nodesmith.specs.model import invalid

LIFETIME = 600.0
TYPE_FIELDS = "items(name,guestCpus,memoryMb,architecture,accelerators),nextPageToken"
ARM_SERIES = ("t2a", "c4a", "n4a", "a4x")  # for a type that does not state its architecture


class _Accelerator(Resource, frozen=True):
    guest_accelerator_count: int = 0
    guest_accelerator_type: str = ""


class _ListedType(Resource, frozen=True):
    name: str
    guest_cpus: int = 0
    memory_mb: int = 0
    architecture: str = ""
    accelerators: tuple[_Accelerator, ...] = ()

    def described(self) -> MachineType:
        arm = self.architecture == "ARM64" or (self.architecture != "X86_64" and series_of(self.name) in ARM_SERIES)
        return MachineType(
            name=self.name,
            cpus=self.guest_cpus,
            memory_mib=self.memory_mb,
            gpus=self.accelerators[0].guest_accelerator_count if self.accelerators else 0,
            gpu_type=self.accelerators[0].guest_accelerator_type if self.accelerators else "",
            architecture="arm64" if arm else "amd64",
        )


class _Feature(Resource, frozen=True):
    type: str = ""


class _Image(Resource, frozen=True):
    name: str
    architecture: str = ""
    disk_size_gb: str = "0"
    guest_os_features: tuple[_Feature, ...] = ()


class _FamilyView(Resource, frozen=True):
    image: _Image


class TagValue(Resource, frozen=True):
    name: str  # tagValues/ID
    parent: str  # tagKeys/ID


class Lookups:
    """Resolves names for one zone. Answers are cached, and all the Machines that ask at once share one call."""

    def __init__(self, clock: Clock, account: Account, location: Location) -> None:
        self._account = account
        self._location = location
        self._types: Cache[None, dict[str, MachineType]] = Cache(clock, LIFETIME)
        self._images: Cache[Image, _Image] = Cache(clock, LIFETIME)
        self._tags: Cache[str, TagValue] = Cache(clock, LIFETIME)

    async def machine_type(self, wanted: str) -> MachineType:
        return resolve(wanted, await self._types.get(None, self._list_types))

    async def image(self, image: Image, field: str) -> _Image:
        try:
            return await self._images.get(image, lambda: self._read_image(image))
        except InvalidConfiguration as error:
            raise invalid(field, str(error)) from None

    async def boots_by_uefi(self, image: Image, field: str) -> bool:
        found = await self.image(image, field)
        return any(feature.type == "UEFI_COMPATIBLE" for feature in found.guest_os_features)

    async def tag(self, name: str) -> TagValue:
        query = {"name": name}
        call = Call("tagValues.getNamespaced", "tagValues/namespaced", query=query, service=Service.RESOURCE_MANAGER)
        try:
            return await self._tags.get(name, lambda: self._account.call(call, TagValue))
        except InvalidConfiguration as error:
            raise invalid("resourceManagerTags", f"{name}: {error}") from None
        except Forbidden as error:
            # Google answers alike for a missing tag and a forbidden one, and only the first is the spec's fault.
            raise replace(error, problem=f"the tag {name} does not exist or may not be read: {error.problem}") from None

    async def _list_types(self) -> dict[str, MachineType]:
        call = Call("machineTypes.list", f"{self._location.zone_path}/machineTypes", query={"fields": TYPE_FIELDS})
        try:
            return {listed.name: listed.described() for listed in await self._account.collect(call, _ListedType)}
        except CloudError as error:
            raise self._location.fault(error) or error from None

    async def _read_image(self, image: Image) -> _Image:
        if not image.family:
            return await self._account.call(Call("images.get", image.path), _Image)
        # A family's newest image is rolled out zone by zone.
        path = f"projects/{image.project}/zones/{self._location.zone}/imageFamilyViews/{image.name}"
        return (await self._account.call(Call("imageFamilyViews.get", path), _FamilyView)).image
