"""A few real VM sizes, offered alike in every region."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from nodesmith.api.core import Json

ZONES = ["1", "2", "3"]
ZONELESS_REGIONS = {"westus", "northcentralus", "westcentralus", "canadaeast", "ukwest", "australiasoutheast", "local"}
REGIONS = ZONELESS_REGIONS | {
    *("eastus", "eastus2", "centralus", "southcentralus", "westus2", "westus3", "canadacentral", "brazilsouth"),
    *("northeurope", "westeurope", "uksouth", "francecentral", "germanywestcentral", "swedencentral"),
    *("australiaeast", "centralindia", "eastasia", "japaneast", "koreacentral", "southeastasia", "usgovvirginia"),
}


class Size(NamedTuple):
    name: str
    cpus: int
    memory_gib: float
    architecture: str = "x64"
    gpus: int = 0
    accelerated_networking: bool = True
    constrained_to: int = 0  # the vCPUs that the guest gets, if they are fewer

    @property
    def family(self) -> str:
        """The family as quotas name it, such as standardDSv3Family."""
        series, _, version = re.sub(r"^Standard_([A-Z]+)[\d-]+", r"\1", self.name).partition("_")
        return f"standard{series.upper()}{version}Family"


FAMILIES = {  # GiB for each vCPU
    "D{}s_v3": 4,
    "D{}s_v4": 4,
    "D{}s_v5": 4,
    "D{}as_v5": 4,
    "D{}ds_v5": 4,
    "D{}ps_v5": 4,
    "DC{}as_v5": 4,
    "E{}s_v3": 8,
    "E{}s_v5": 8,
    "F{}s_v2": 2,
}
SIZES = {
    size.name.lower(): size
    for size in (
        *(
            Size(f"Standard_{family.format(cpus)}", cpus, cpus * ratio, "Arm64" if "ps_" in family else "x64")
            for family, ratio in FAMILIES.items()
            for cpus in (2, 4, 8, 16, 32)
        ),
        Size("Standard_B2s", 2, 4, accelerated_networking=False),
        Size("Standard_DS1_v2", 1, 3.5),
        Size("Standard_E8-2s_v3", 8, 64, constrained_to=2),
        Size("Standard_NC4as_T4_v3", 4, 28, gpus=1),
    )
}


def zones_of(region: str) -> list[str]:
    return [] if region in ZONELESS_REGIONS else ZONES


def skus(region: str, barred: Mapping[str, list[str]]) -> list[Json]:
    """Return a region's Resource SKUs.

    `barred` has the zones in which the subscription may not have a size. An empty list bars the whole region.
    """

    def restriction(zones: list[str]) -> Json:
        return {
            "type": "Zone" if zones else "Location",
            "values": [region],
            "restrictionInfo": {"locations": [region]} | ({"zones": zones} if zones else {}),
            "reasonCode": "NotAvailableForSubscription",
        }

    def sku(resource_type: str, name: str, zones: list[str], capabilities: dict[str, object]) -> Json:
        return {
            "resourceType": resource_type,
            "name": name,
            "locations": [region],
            "locationInfo": [{"location": region, "zones": zones}],
            "capabilities": [{"name": key, "value": str(value)} for key, value in capabilities.items() if value != ""],
            "restrictions": [restriction(barred[name])] if name in barred else [],
        }

    def capabilities(size: Size) -> dict[str, object]:
        return {
            "vCPUs": size.cpus,
            "vCPUsAvailable": size.constrained_to or "",
            "MemoryGB": size.memory_gib,
            "GPUs": size.gpus or "",
            "CpuArchitectureType": size.architecture,
            "AcceleratedNetworkingEnabled": size.accelerated_networking,
        }

    return [
        sku("availabilitySets", "Aligned", [], {"MaximumPlatformFaultDomainCount": 1 if region == "local" else 3}),
        sku("disks", "Premium_LRS", zones_of(region), {"MaxSizeGiB": 128}),
        *(
            sku("virtualMachines", size.name, zones_of(region), capabilities(size)) | {"family": size.family}
            for size in SIZES.values()
        ),
    ]
