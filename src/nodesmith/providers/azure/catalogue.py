"""The VM sizes of a region, from Resource SKUs, and the capacity of a Node of each size."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.cloud.provider import Capacity
from nodesmith.providers.azure.account import Account
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.replies import Sku
from nodesmith.providers.azure.resources import AVAILABILITY_SETS, SKUS, VMS, Group
from nodesmith.specs.catalogue import resolve_type
from nodesmith.specs.model import invalid, text_at

LIFETIME = 6 * 3600.0
FEWEST_FAULT_DOMAINS = 1

ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone")


@dataclass(frozen=True, kw_only=True)
class Size:
    """A VM size, as one region offers it to this subscription."""

    name: str
    family: str  # the name of its quota
    vcpus: int  # as quotas count them
    usable_vcpus: int  # fewer in a constrained size, such as Standard_E8-2s_v3
    memory_mib: int
    gpus: int
    architecture: str  # as Go spells it
    zones: tuple[str, ...]
    accelerated_networking: bool
    # Where Azure bars this subscription from the size. A bar can be lifted, so a Machine's launch tries anyway.
    barred_from_region: bool
    barred_zones: frozenset[str]

    @classmethod
    def of(cls, sku: Sku) -> Self:
        restrictions = sku.restrictions or ()
        places = [restriction.restriction_info for restriction in restrictions if restriction.restriction_info]
        return cls(
            name=sku.name,
            family=sku.family,
            vcpus=int(_number(sku, "vCPUs")),
            usable_vcpus=int(_number(sku, "vCPUsAvailable") or _number(sku, "vCPUs")),
            memory_mib=round(_number(sku, "MemoryGB") * 1024),
            gpus=int(_number(sku, "GPUs")),
            architecture="arm64" if _capability(sku, "CpuArchitectureType") == "arm64" else "amd64",
            zones=tuple(sorted(zone for info in sku.location_info for zone in info.zones or ())),
            accelerated_networking=_capability(sku, "AcceleratedNetworkingEnabled") == "true",
            barred_from_region=any(restriction.type == "Location" for restriction in restrictions),
            barred_zones=frozenset(zone for place in places for zone in place.zones or ()),
        )

    @property
    def open_zones(self) -> tuple[str, ...]:
        return tuple(zone for zone in self.zones if zone not in self.barred_zones)

    def restriction(self, zone: str) -> InvalidConfiguration | None:
        """Say why this subscription cannot have the size in a zone. An empty zone stands for the region."""
        if not (self.barred_from_region or zone in self.barred_zones):
            return None
        place = "this region" if self.barred_from_region else f"zone {zone}"
        problem = f"{self.name} is not available to this subscription in {place}"
        return invalid("vmSize", problem, "choose another, or ask Azure for access")


@dataclass(frozen=True)
class Offer:
    """The VM sizes and the fault domains that one region offers."""

    sizes: Mapping[str, Size]
    fault_domains: int  # the most that an availability set can have

    def size(self, wanted: str) -> Size:
        return self.sizes[resolve_type(wanted.strip(), self.sizes, "vmSize")]


class Catalogue:
    """Reads and caches what each region offers."""

    def __init__(self, clock: Clock, account: Account, group: Group) -> None:
        self._account = account
        self._skus = group.across_subscription(SKUS)
        self._offers = Cache[str, Offer](clock, LIFETIME)

    async def offer(self, region: str) -> Offer:
        return await self._offers.get(region, lambda: self._load(region))

    async def _load(self, region: str) -> Offer:
        literal = region.replace("'", "''")
        listed = await self._account.collect(self._skus, Sku, {"$filter": f"location eq '{literal}'"})
        # Stack Hub's version of the API has no filter.
        skus = [sku for sku in listed if region in map(canonical_region, sku.locations)]
        if not (sizes := {sku.name: Size.of(sku) for sku in skus if sku.resource_type == VMS.collection}):
            raise invalid("location", f"{region!r} is not a region in which the subscription can have VMs")
        aligned = (sku for sku in skus if (sku.resource_type, sku.name) == (AVAILABILITY_SETS.collection, "Aligned"))
        counts = (int(_number(sku, "MaximumPlatformFaultDomainCount")) for sku in aligned)
        return Offer(sizes, max((FEWEST_FAULT_DOMAINS, *counts)))


def capacity_of(spec: Json, region: str, size: Size) -> Capacity:
    """Return what one VM of the spec has.

    Without a zone, a Node's zone label is its fault domain, which Azure chooses.
    """
    labels = {
        "kubernetes.io/os": (text_at(spec, "osDisk", "osType") or "linux").lower(),
        "node.kubernetes.io/instance-type": size.name,
        "topology.kubernetes.io/region": region,
    }
    if zone := text_at(spec, "zone"):
        labels |= dict.fromkeys(ZONE_LABELS, f"{region}-{zone}")
    disk = text_at(spec, "osDisk", "diskSizeGB") or ""
    return Capacity(
        type=size.name,
        cpus=size.usable_vcpus,
        memory_mib=size.memory_mib,
        gpus=size.gpus,
        architecture=size.architecture,
        disk_gib=(int(disk) or None) if disk.isdecimal() else None,  # Azure's GB is a GiB, and 0 takes the image's
        labels=labels,
    )


def _capability(sku: Sku, name: str) -> str:
    return next((capability.value.lower() for capability in sku.capabilities or () if capability.name == name), "")


def _number(sku: Sku, name: str) -> float:
    try:
        return float(_capability(sku, name))
    except ValueError:
        return 0
