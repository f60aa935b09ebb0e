"""Checks of an install config that only the cloud can answer, quotas included. Nothing here changes anything."""

import contextlib
import ipaddress
from collections.abc import Iterator, Mapping, Sequence

from nodesmith.api.findings import nearest
from nodesmith.cloud.audit import Quota
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import InvalidConfiguration, Unauthorized, UnknownType
from nodesmith.install.config.model import MASTER, WORKER, Pool
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.audit import ARCHITECTURES, Region, quotas_for
from nodesmith.providers.gcp.install import dns
from nodesmith.providers.gcp.install.access import check_access
from nodesmith.providers.gcp.install.accounts import read_account
from nodesmith.providers.gcp.install.client import SECRET, path_of
from nodesmith.providers.gcp.install.config import GcpPool, type_of
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.names import LONGEST_INFRA_ID
from nodesmith.providers.gcp.install.policies import Policy
from nodesmith.providers.gcp.install.specs import DISK_SIZE, boot_image, provider_spec
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.lookups import Lookups
from nodesmith.providers.gcp.machine_types import MachineType
from nodesmith.providers.gcp.names import NAME, last_segment
from nodesmith.providers.gcp.spec import GcpSpec
from nodesmith.specs.model import parse_spec

STANDARD_MIB_PER_CPU = 3840  # what the N1 standard types have. They pass, though it is a little short of 4 GiB


QUOTA_ADVICE = "raise the quota, or choose smaller machines"


class Preflight:
    """Checks a config against the project, and keeps what the builder needs from the answers."""

    def __init__(self, context: BuildContext) -> None:
        self.public_zone = ""  # its path, once `run` has found it
        self.outside_roles: dict[Policy, str] = {}  # what the masters' account is to be granted, once `run` has ended
        self._context = context
        self._config = context.config
        self._client = context.client
        self._region = Region(name="")
        self._zones: list[str] = []
        self._lookups: dict[str, Lookups] = {}

    async def default_zones(self, pool: Pool[GcpPool]) -> list[str]:
        """Return the region's general zones that sell the pool's type.

        If none does, return them all, so that `run` reports it.
        """
        zones = [zone for zone in await self._region_zones() if len(zone.rpartition("-")[2]) == 1]
        faults = await together(self._type_fault(pool, zone) for zone in zones)
        return [zone for zone, fault in zip(zones, faults, strict=True) if not fault] or zones

    async def run(self, zones: Mapping[str, Sequence[str]]) -> None:
        infra_id = self._context.names.infra_id
        if len(infra_id) > LONGEST_INFRA_ID or not NAME.fullmatch(infra_id):
            rule = f"be in lower case, begin with a letter, and have at most {LONGEST_INFRA_ID} characters"
            raise ConfigurationError(f"the infraID {infra_id} names service accounts, and so must {rule}")
        await self._region_zones()
        pools = (self._pool(pool, zones[pool.role]) for pool in self._config.pools)
        await together([*pools, self._network(), self._tags(), self._public_records(), self._private_zones()])
        await self._quotas(zones)
        if self._context.cluster.distribution.needs_cloud_access:
            self.outside_roles = await check_access(self._context)

    async def _region_zones(self) -> list[str]:
        if not self._zones:
            try:
                self._region = await self._client.account.call(
                    Call("regions.get", self._context.names.in_region), Region
                )
            except InvalidConfiguration as error:
                key = "projectID" if error.absent and "/regions/" not in str(error) else "region"
                raise ConfigurationError(f"platform.gcp.{key}: {error}") from None
            self._zones = sorted(map(last_segment, self._region.zones))
        return self._zones

    def _lookups_in(self, zone: str) -> Lookups:
        location = Location(self._context.names.project, zone, self._context.names.infra_id, SECRET)
        return self._lookups.setdefault(zone, Lookups(self._client.clock, self._client.account, location))

    async def _pool(self, pool: Pool[GcpPool], zones: Sequence[str]) -> None:
        for index, zone in enumerate(zones):
            if zone not in self._zones:
                advice = f"the region has {', '.join(self._zones)}"
                self._config.origin(pool, "zones").at([index]).refuse(f"there is no zone {zone}", advice)
            elif fault := await self._type_fault(pool, zone):
                self._config.origin(pool, "type").refuse(fault)
        await self._image(pool)
        if (email := pool.settings.service_account) and not await self._has_account(email):
            self._config.origin(pool, "serviceAccount").refuse(f"{email} does not exist, or may not be read")

    async def _type_fault(self, pool: Pool[GcpPool], zone: str) -> str:
        """Return why the pool's machine type will not do in this zone, or an empty string."""
        try:
            kind = await self._lookups_in(zone).machine_type(type_of(pool))
        except UnknownType as error:
            return f"in {zone}, {error.explanation}"
        except InvalidConfiguration as error:
            return f"in {zone}, {error}"
        cpus, mib = self._context.cluster.distribution.minimum_sizes[pool.role]
        mib = min(mib, cpus * STANDARD_MIB_PER_CPU)
        if kind.architecture != pool.architecture:
            return f"{kind.name} is {kind.architecture}, but the pool's architecture is {pool.architecture}"
        if kind.cpus < cpus or kind.memory_mib < mib:
            return f"{kind.name} has {kind.cpus} vCPUs and {kind.memory_mib} MiB; a {pool.role} needs {cpus} and {mib}"
        return ""

    async def _image(self, pool: Pool[GcpPool]) -> None:
        field, size = self._config.origin(pool, "osImage"), pool.settings.os_disk.disk_size_gb or DISK_SIZE
        if (image := boot_image(self._context, pool)) is None:
            advice = "add its name and project"
            if self._context.cluster.distribution.boots_coreos:
                advice += f", or give a stream with a GCP image for {pool.architecture}"
            field.refuse("is required", advice)
        elif (found := await self._client.get(image.path)) is None:
            field.refuse(f"the image {image.path} does not exist")
        elif (made_for := ARCHITECTURES.get(found.get("architecture", ""), pool.architecture)) != pool.architecture:
            field.refuse(f"the image {image.name} is for {made_for}, but the pool is {pool.architecture}")
        elif size < int(found.get("diskSizeGb", 0)):
            too_small = self._config.origin(pool, "osDisk", "diskSizeGB")
            too_small.refuse("is smaller than the image", f"give at least {found['diskSizeGb']}")

    async def _quotas(self, zones: Mapping[str, Sequence[str]]) -> None:
        if not self._region.quotas:
            return
        with contextlib.suppress(InvalidConfiguration):  # a zone, type or image is at fault, and has been reported
            types = {}
            for pool in self._config.pools:
                zone = next(iter(zones[pool.role]), self._zones[0])
                types[pool.role] = await self._lookups_in(zone).machine_type(type_of(pool))
            await _check_quotas(self._context, self._region, types)

    async def _has_account(self, email: str) -> bool:
        try:
            return await read_account(self._client, email, "-") is not None
        except Unauthorized:  # with no project named, IAM also answers so for an account that does not exist
            return False

    async def _tags(self) -> None:
        for index, tag in enumerate(self._context.settings.user_tags):
            name = f"{tag.parent_id}/{tag.key}/{tag.value}"
            try:
                await self._lookups_in(self._zones[0]).tag(name)
            except (InvalidConfiguration, Unauthorized):
                self._config.source.at(["userTags", index]).refuse(f"{name} does not exist, or may not be read")

    async def _network(self) -> None:
        context, source = self._context, self._config.source
        if not context.settings.network:
            return
        if (network := await self._client.get(context.network)) is None:
            source["network"].refuse(f"{context.network} does not exist")
            return
        for role, key in ((MASTER, "controlPlaneSubnet"), (WORKER, "computeSubnet")):
            if (subnet := await self._client.get(path := context.subnet(role))) is None:
                advice = nearest(last_segment(path), map(last_segment, network.get("subnetworks", ())))
                source[key].refuse(f"{path} does not exist", advice)
            elif last_segment(subnet["network"]) != context.settings.network:
                source[key].refuse(f"is in the network {last_segment(subnet['network'])}")
            elif not self._holds(cidr := subnet["ipCidrRange"]):
                source[key].refuse(f"its range {cidr} is outside networking.machineNetwork", "add it there")

    def _holds(self, cidr: str) -> bool:
        subnet = ipaddress.ip_network(cidr)
        return any(subnet[0] in network and subnet[-1] in network for network in self._config.machine_networks)

    async def _public_records(self) -> None:
        config, project = self._config, self._context.names.project
        if not config.external:
            return
        zones = await dns.zones_named(self._client, project, f"{config.base_domain}.")
        public = [path for path, zone in zones.items() if dns.is_public(zone)]
        if len(public) != 1:
            problem = f"the project {project} has {len(public) or 'no'} public DNS zones for {config.base_domain}"
            config.root["baseDomain"].refuse(problem, "it needs exactly one, unless publish is Internal")
            return
        [self.public_zone] = public
        if records := await dns.records_in(self._client, self.public_zone, name=f"api.{config.domain}."):
            address = await self._client.get(self._context.public_address) or {}
            if not any(record.get("rrdatas") == [address.get("address")] for record in records):
                self._refuse_name(f"the DNS zone {last_segment(self.public_zone)} has api.{config.domain} already")

    async def _private_zones(self) -> None:
        context = self._context
        if not context.settings.network:
            return
        for path, zone in (
            await dns.zones_named(self._client, context.names.project, f"{context.config.domain}.")
        ).items():
            if path != context.names.private_zone and context.network in map(path_of, dns.networks_of(zone)):
                self._refuse_name(f"the DNS zone {zone['name']} serves {context.config.domain} in this network already")

    def _refuse_name(self, problem: str) -> None:
        self._config.root.at(["metadata", "name"]).refuse(
            problem, "destroy the cluster of this name, or choose another name"
        )


async def _check_quotas(context: BuildContext, region: Region, types: Mapping[str, MachineType]) -> None:
    """Check that the region's quotas hold the machines that are still to be launched.

    Refuse the config if its masters cannot fit, and warn if its workers cannot. `types` are by role.
    """
    names, config, cluster = context.names, context.config, context.cluster
    instances = await context.client.aggregated(names, "instances", names.label_filter, "name")
    launched = {instance["name"] for instance in instances}
    # The bootstrap machine is launched before any master, and never again.
    bootstrap = cluster.distribution.has_bootstrap_machine and not launched
    nodes = launched - {cluster.bootstrap_name}
    # A cluster that has launched machines of its own has its masters, whatever they are called by now.
    masters = len(cluster.master_names) - len(nodes) if nodes <= set(cluster.master_names) else 0
    launched_masters = len(cluster.master_names) - masters
    launched_workers = len(nodes) - launched_masters
    workers = max(config.workers.replicas - launched_workers, 0)
    first_machines = masters + 1 if bootstrap else masters

    first = _quotas_of_one(context, config.masters, types[MASTER], region) * first_machines
    if shortfalls := list(_shortfalls(first)):
        whom = "the masters and the bootstrap machine" if bootstrap else "the masters"
        for shortfall in shortfalls:
            config.source["region"].refuse(f"{whom} need {shortfall}", QUOTA_ADVICE)
        return
    for shortfall in _shortfalls(first + _quotas_of_one(context, config.workers, types[WORKER], region) * workers):
        config.source["region"].warn(f"with the workers, the cluster needs {shortfall}", QUOTA_ADVICE)


def _quotas_of_one(context: BuildContext, pool: Pool[GcpPool], kind: MachineType, region: Region) -> list[Quota]:
    """Return what one machine of the pool takes of each quota. Every zone of the region counts alike."""
    return quotas_for(parse_spec(GcpSpec, provider_spec(context, pool, f"{region.name}-a")), kind, region)


def _shortfalls(demands: Sequence[Quota]) -> Iterator[str]:
    """Describe each quota that the demands exceed. A demand is one machine's share of one quota."""
    for name, quota in {demand.name: demand for demand in demands}.items():
        needed = sum(demand.each for demand in demands if demand.name == name)
        if needed > (free := max(quota.limit - quota.used, 0)):
            yield f"{needed:g} of the quota {name} in {quota.place}, and {free:g} of its {quota.limit:g} are free"
