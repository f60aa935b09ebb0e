"""The regional quotas that an instance counts against."""

from collections import Counter

from nodesmith.cloud.audit import Quota
from nodesmith.providers.gcp.account import Resource
from nodesmith.providers.gcp.machine_types import MachineType, series_of
from nodesmith.providers.gcp.spec import GcpSpec

SHARED_CPU_SERIES = ("e2", "n1", "f1", "g1")  # the others have a quota each, which `regions.get` shows for only some
DISK_METRICS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}
USUAL_DISK_TYPE = "pd-standard"


class RegionQuota(Resource, frozen=True):
    metric: str = ""
    limit: float = 0  # negative if there is none
    usage: float = 0


class Region(Resource, frozen=True):
    name: str
    zones: tuple[str, ...] = ()
    quotas: tuple[RegionQuota, ...] = ()


def quotas_for(spec: GcpSpec, kind: MachineType, region: Region) -> list[Quota]:
    """Return the quotas that an instance counts against. A disk without a size is not counted."""
    limits = {quota.metric: quota for quota in region.quotas}
    usage = Counter({"INSTANCES": 1, "IN_USE_ADDRESSES": sum(each.public_ip for each in spec.network_interfaces)})
    for disk in spec.disks:
        if metric := DISK_METRICS.get(disk.type or USUAL_DISK_TYPE):
            usage[metric] += disk.size_gb
    for metric, spot_metric, amount in _processors(spec, kind):
        # Spot instances draw on the ordinary quota until the project is granted one for them.
        has_own = spec.interruptible and spot_metric in limits and limits[spot_metric].limit != 0
        usage[spot_metric if has_own else metric] += amount
    return [
        Quota(name=metric, place=region.name, limit=quota.limit, used=quota.usage, each=amount)
        for metric, amount in usage.items()
        if amount and (quota := limits.get(metric)) and quota.limit >= 0
    ]


def _processors(spec: GcpSpec, kind: MachineType) -> list[tuple[str, str, int]]:
    """Return the metric, that for spot instances, and the amount. A type that comes with GPUs is limited by those."""
    if kind.gpus:
        return [_gpus(kind.gpu_type, kind.gpus)]
    series = series_of(kind.name)
    cpus = "CPUS" if series in SHARED_CPU_SERIES else f"{series.upper()}_CPUS"
    return [(cpus, "PREEMPTIBLE_CPUS", kind.cpus), *(_gpus(gpu.type, gpu.count or 1) for gpu in spec.gpus)]


def _gpus(model: str, count: int) -> tuple[str, str, int]:
    metric = f"{model.replace('-tesla', '').replace('-', '_').upper()}_GPUS"
    return metric, f"PREEMPTIBLE_{metric}", count
