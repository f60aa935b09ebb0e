"""Whether the region's quotas hold the machines that are still to be launched."""

from collections.abc import Iterator, Mapping, Sequence

from nodesmith.cloud.audit import Quota
from nodesmith.install.config.model import MASTER, WORKER, Pool
from nodesmith.providers.gcp.install.config import GcpPool
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.specs import provider_spec
from nodesmith.providers.gcp.machine_types import MachineType
from nodesmith.providers.gcp.quotas import Region, quotas_for
from nodesmith.providers.gcp.spec import GcpSpec
from nodesmith.specs.model import parse_spec

ADVICE = "raise the quota, or choose smaller machines"


async def check_quotas(site: BuildContext, region: Region, types: Mapping[str, MachineType]) -> None:
    """Refuse a config whose masters cannot fit, and warn if its workers cannot. `types` are by role."""
    names, config, cluster = site.names, site.config, site.cluster
    instances = await site.client.aggregated(names, "instances", names.label_filter, "name")
    launched = {each["name"] for each in instances}
    # The bootstrap machine is launched before any master, and never again.
    bootstrap = cluster.distribution.has_bootstrap_machine and not launched
    nodes = launched - {cluster.bootstrap_name}
    # A cluster that has launched machines of its own has its masters, whatever they are called by now.
    masters = len(cluster.master_names) - len(nodes) if nodes <= set(cluster.master_names) else 0
    workers = max(config.workers.replicas + len(cluster.master_names) - masters - len(nodes), 0)

    first = _quotas(site, config.masters, types[MASTER], region) * (masters + bootstrap)
    if shortfalls := list(_shortfalls(first)):
        whom = "the masters and the bootstrap machine" if bootstrap else "the masters"
        for shortfall in shortfalls:
            config.source["region"].refuse(f"{whom} need {shortfall}", ADVICE)
        return
    for shortfall in _shortfalls(first + _quotas(site, config.workers, types[WORKER], region) * workers):
        config.source["region"].warn(f"with the workers, the cluster needs {shortfall}", ADVICE)


def _quotas(site: BuildContext, pool: Pool[GcpPool], kind: MachineType, region: Region) -> list[Quota]:
    """Every zone of the region counts alike."""
    return quotas_for(parse_spec(GcpSpec, provider_spec(site, pool, f"{region.name}-a")), kind, region)


def _shortfalls(demands: Sequence[Quota]) -> Iterator[str]:
    """Each entry stands for one machine's share of one quota."""
    for name, quota in {each.name: each for each in demands}.items():
        needed = sum(each.each for each in demands if each.name == name)
        if needed > (free := max(quota.limit - quota.used, 0)):
            yield f"{needed:g} of the quota {name} in {quota.place}, and {free:g} of its {quota.limit:g} are free"
