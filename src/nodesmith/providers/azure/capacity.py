"""What a spec implies of its Nodes."""

from nodesmith.api.core import Json
from nodesmith.cloud.provider import Capacity
from nodesmith.providers.azure.catalogue import Size
from nodesmith.specs.model import text_at

ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone")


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
        cpus=size.vcpus,
        memory_mib=size.memory_mib,
        gpus=size.gpus,
        architecture=size.architecture,
        disk_gib=(int(disk) or None) if disk.isdecimal() else None,  # Azure's GB is a GiB, and 0 takes the image's
        labels=labels,
    )
