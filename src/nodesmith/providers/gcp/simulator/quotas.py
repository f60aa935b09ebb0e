"""A region's quotas: what counts against each, and the failure of an insert that would pass one."""

from collections import Counter

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.catalogue import machine_type
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import Refusal, name_of, own_path, project_of, scope_of

SHARED_CPUS = ("e2", "n1", "custom")  # every other series has a quota of its own
DISK_METRICS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}


class Quotas:
    def __init__(self, state: State) -> None:
        self.limits: dict[str, float] = {}  # by metric, in each region; any other has no limit
        self._state = state

    def described(self, region: str) -> list[Json]:
        usage = self._usage(region) if self.limits else Counter()
        return [{"metric": metric, "limit": limit, "usage": usage[metric]} for metric, limit in self.limits.items()]

    def excess(self, instance: Json) -> Refusal | None:
        """For an instance that has just been added."""
        for quota in self.described(region := _region_of(instance)):
            if quota["usage"] > quota["limit"] >= 0:
                limit = f"Limit: {quota['limit']:.1f} in region {name_of(region)}."
                return Refusal(403, "QUOTA_EXCEEDED", f"Quota '{quota['metric']}' exceeded.  {limit}")
        return None

    def _usage(self, region: str) -> Counter[str]:
        usage = Counter[str]()
        for disk in self._state.every("disks"):
            if _region_of(disk) == region and (metric := DISK_METRICS.get(name_of(disk.get("type", "")))):
                usage[metric] += int(disk["sizeGb"])
        for instance in self._state.every("instances"):
            if _region_of(instance) == region:
                kind = machine_type(name_of(instance["machineType"])) or {}
                series = kind["name"].partition("-")[0]
                usage["CPUS" if series in SHARED_CPUS else f"{series.upper()}_CPUS"] += kind["guestCpus"]
                usage["INSTANCES"] += 1
                usage["IN_USE_ADDRESSES"] += sum("accessConfigs" in each for each in instance["networkInterfaces"])
        return usage


def _region_of(resource: Json) -> str:
    scope = scope_of(own_path(resource))
    return f"{project_of(scope)}/regions/{name_of(scope).rpartition('-')[0]}" if "/zones/" in scope else scope
