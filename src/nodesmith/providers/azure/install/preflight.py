"""Checking the config against the subscription before anything is made, and registering the providers that it lacks.

A new subscription must register each resource provider before it can make any of that provider's resources.
"""

import ipaddress
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, Unauthorized
from nodesmith.install.builder import InfraResource, Placement, Presence
from nodesmith.install.config.model import Pool
from nodesmith.providers.azure.catalogue import Catalogue, Offer, Size
from nodesmith.providers.azure.install.config import AzurePool, Cloud, Networking, encryption_sets, type_of
from nodesmith.providers.azure.install.context import BuildContext, encryption_set
from nodesmith.providers.azure.install.dns import LINKS, public_zone
from nodesmith.providers.azure.install.identities import check_access, identity_target, supplied_identity
from nodesmith.providers.azure.install.images import (
    ARCHITECTURES,
    URN,
    disk_url,
    images_not_made,
    marketplace_image,
    needs_gallery,
)
from nodesmith.providers.azure.install.kinds import IDENTITIES, PRIVATE_ZONES, PROVIDERS, STORAGE
from nodesmith.providers.azure.install.names import owners_of, properties_of
from nodesmith.providers.azure.lookups import read_image
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.resources import COMPUTE, NETWORK, Target, same
from nodesmith.providers.azure.spec import AzureSpec, ImageType
from nodesmith.specs.model import describe_problems, text_at

REGISTRATION_STATES = {"Registered": Presence.READY, "Registering": Presence.BUSY}


class Preflight:
    def __init__(self, site: BuildContext) -> None:
        self._site = site
        self._client = site.client
        self._config = site.config
        self._offer: Offer | None = None
        self.unregistered: list[str] = []  # resource providers, once it has run

    @property
    def region_zones(self) -> list[str]:
        return sorted({zone for size in (self._offer.sizes.values() if self._offer else ()) for zone in size.zones})

    async def size_of(self, pool: Pool[AzurePool]) -> Size | None:
        """None once the fault is reported."""
        site, field = self._site, self._config.source["region"]
        try:
            if self._offer is None:
                catalogue = Catalogue(self._client.env.clock, self._client.account, site.group)
                self._offer = await catalogue.offer(site.settings.region)
            field = self._config.origin(pool, "type")
            return self._offer.size(type_of(pool))
        except InvalidConfiguration as error:
            field.refuse(error.explanation)
            return None

    async def run(self, placements: Mapping[str, Sequence[Placement]]) -> None:
        site = self._site
        self.unregistered = await unregistered(site)
        for image in images_not_made(site):
            problem = f"the Machines in bootstrap.ign boot from {image}, which nodesmith does not make"
            self._config.source.refuse(problem, "use generation 2 VM types and a newer release, or openshift-install")
        for pool in self._config.pools:
            await self._check_pool(pool, placements[pool.role])
            await self._check_image(pool)
        await self._check_group()
        if site.settings.virtual_network:
            await self._check_network()
        if self._config.external:
            await self._check_public_zone()
        if site.has_storage:
            await self._check_storage_name()
        distribution = site.cluster.distribution
        if distribution.needs_cloud_access:
            if site.settings.cloud_name is not Cloud.PUBLIC:
                self._config.source["cloudName"].refuse(f"must be {Cloud.PUBLIC} with {distribution.title}")
            await check_access(site)

    async def _check_pool(self, pool: Pool[AzurePool], placements: Sequence[Placement]) -> None:
        config, site = self._config, self._site
        try:
            AzureSpec.model_validate(placements[0].provider_spec)
        except ValidationError as error:
            pool.source.refuse(describe_problems(error, "its providerSpec"))
        named = [("osDisk", encryption_set(site, each)) for each in encryption_sets(pool)]
        for key, target in (*named, ("identity", supplied_identity(pool))):
            if target and not await self._client.get(target):
                config.origin(pool, key).refuse(f"{target.id} does not exist")
        if not (size := await self.size_of(pool)):
            return
        distribution = site.cluster.distribution
        cpus, memory_mib = distribution.minimum_sizes[pool.role]
        if size.architecture != pool.architecture:
            config.origin(pool, "type").refuse(f"{size.name} is {size.architecture}, and the pool {pool.architecture}")
        if distribution.publishes_sizes and (size.vcpus < cpus or size.memory_mib < memory_mib):
            config.origin(pool, "type").refuse(
                f"{size.name} is too small: a {pool.role} needs {cpus} vCPUs and {memory_mib // 1024} GiB"
            )
        if pool.settings.vm_networking_type is Networking.ACCELERATED and not size.accelerated_networking:
            config.origin(pool, "vmNetworkingType").refuse(f"{size.name} does not support it")
        if restriction := next(filter(None, (size.restriction(each.zone) for each in placements)), None):
            config.origin(pool, "type").refuse(restriction.explanation)
        for index, zone in enumerate(pool.settings.zones):
            if zone and zone not in size.zones:
                offered = f"the zones {', '.join(size.zones)}" if size.zones else "no zone"
                config.origin(pool, "zones").at([index]).refuse(f"{site.settings.region} has {size.name} in {offered}")

    async def _check_image(self, pool: Pool[AzurePool]) -> None:
        site, field = self._site, self._config.origin(pool, "osImage")
        boots_coreos = site.cluster.distribution.boots_coreos
        if needs_gallery(site, pool) and not (boots_coreos and disk_url(site)):
            exception = " unless --stream has an image for Azure" if boots_coreos else ""
            field.refuse(f"is required{exception}", "add it")
        if not (image := marketplace_image(site, pool)):
            return
        urn = ":".join(image[key] for key in URN)
        try:
            version = await read_image(self._client.account, site.group, site.settings.region, urn, Json)
        except Forbidden:
            field.warn(f"the image {urn} was not checked: that takes a role on the whole subscription")
            return
        found = version and properties_of(version)
        if found is None:
            field.refuse(f"the marketplace has no image {urn} in {site.settings.region}")
        elif not same(found.get("architecture", "x64"), ARCHITECTURES[pool.architecture]):
            field.refuse(f"{urn} is not for {pool.architecture}")
        elif (sold := bool(found.get("plan"))) != (image["type"] == ImageType.WITH_PLAN):
            field.at(["plan"]).refuse(f"must be {'WithPurchasePlan' if sold else 'NoPurchasePlan'} for {urn}")

    async def _check_group(self) -> None:
        site, field = self._site, self._config.source["resourceGroupName"]
        found = await self._client.get_group(site.group_name)
        if not site.settings.resource_group_name:
            if found and not site.names.owns(found):
                field.refuse(f"the group {site.group_name} exists, and was not made for this cluster", "name it here")
        elif not found:
            field.refuse(f"the group {site.group_name} does not exist")
        elif others := [each for each in owners_of(found) if not same(each, site.names.infra_id)]:
            field.refuse(f"the cluster {others[0]} owns this group, and would be destroyed with all that is in it")
        elif (
            zone := await self._client.get(site.group.one(PRIVATE_ZONES, self._config.domain))
        ) and not site.names.owns(zone):
            field.refuse(f"this group already has a private zone {self._config.domain}")

    async def _check_network(self) -> None:
        site, source = self._site, self._config.source
        if not (network := await self._client.get(site.network)):
            source["virtualNetwork"].refuse(f"the group {site.network_group} has no network {site.network.name}")
            return
        if canonical_region(network["location"]) != site.settings.region:
            source["virtualNetwork"].refuse(f"is in {network['location']}, and not in {site.settings.region}")
        subnets = {each["name"].lower(): properties_of(each) for each in properties_of(network).get("subnets", ())}
        for index, subnet in enumerate(site.settings.subnets):
            field = source.at(["subnets", index, "name"])
            if (found := subnets.get(subnet.name.lower())) is None:
                field.refuse(f"{site.network.name} has no subnet {subnet.name}")
                continue
            prefixes = [ipaddress.ip_network(each) for each in found.get("addressPrefixes") or [found["addressPrefix"]]]
            if not any(each.network_address in ours for each in prefixes for ours in self._config.machine_networks):
                field.refuse(f"{prefixes[0]} is outside networking.machineNetwork")
        # A network can be linked to only one zone of a name.
        for zone in await self._client.named(PRIVATE_ZONES, self._config.domain):
            for link in await self._client.listed(zone.below(LINKS)):
                linked = text_at(link, "properties", "virtualNetwork", "id") or ""
                if same(linked, site.network.id) and not site.names.owns(link):
                    self._name_is_taken(f"{site.network.name} already has a private zone {self._config.domain}")

    async def _check_public_zone(self) -> None:
        config, zone = self._config, public_zone(self._site)
        if not await self._client.get(zone):
            group = self._site.settings.base_domain_resource_group_name
            config.root.at(["baseDomain"]).refuse(f"the group {group} has no public DNS zone {config.base_domain}")
            return
        for kind in ("CNAME", "A", "AAAA"):
            record = await self._client.get(zone.below(kind, f"api.{config.name}"))
            if record and not self._site.names.owns(record):
                self._name_is_taken(f"the public zone already has a record api.{config.domain}")

    async def _check_storage_name(self) -> None:
        site, name = self._site, self._site.names.storage_account
        if await self._client.get(site.group.one(STORAGE, name)):
            return
        question = self._client.at_root(STORAGE, "providers", STORAGE.provider, "checkNameAvailability")
        body = {"name": name, "type": f"{STORAGE.provider}/{STORAGE.collection}"}
        try:
            answer = await self._client.account.post(question, Json, body=body)
        except Unauthorized as error:
            # The role may not ask, or Storage is not registered yet. The account's PUT then reports a taken name.
            if isinstance(error, Forbidden) or error.code == "SubscriptionNotFound":
                return
            raise
        if not answer["nameAvailable"]:
            self._config.source.refuse(
                f"somebody in Azure has the storage account {name}", "make new Ignition files, for another infraID"
            )

    def _name_is_taken(self, problem: str) -> None:
        self._config.root.at(["metadata", "name"]).refuse(problem, "destroy that cluster, or choose another name")


async def unregistered(site: BuildContext) -> list[str]:
    """Return the providers that this cluster needs, and the subscription is known to lack."""
    needed = [COMPUTE, NETWORK]
    if any(identity_target(site, pool) for pool in site.config.pools):
        needed.append(IDENTITIES.provider)
    if site.has_storage:
        needed.append(STORAGE.provider)
    try:
        return [each for each in needed if await _presence(site, each) is not Presence.READY]
    except Forbidden:  # its roles are on single groups. The refusal of a PUT then names the provider
        return []


def registration_part(site: BuildContext, namespace: str) -> InfraResource:
    async def make() -> None:
        try:
            await site.client.account.post(_provider(site, namespace).below("register"), Json)
        except Forbidden as refusal:
            advice = f"have an owner of the subscription run `az provider register --namespace {namespace}`"
            raise Forbidden(f"the role lacks {namespace}/register/action: {advice}", code=refusal.code) from None

    return InfraResource(name=f"registration of {namespace}", find=lambda: _presence(site, namespace), make=make)


async def _presence(site: BuildContext, namespace: str) -> Presence:
    found = await site.client.get(_provider(site, namespace)) or {}
    return REGISTRATION_STATES.get(found.get("registrationState", ""), Presence.UNFINISHED)


def _provider(site: BuildContext, namespace: str) -> Target:
    return site.client.at_root(PROVIDERS, "providers", namespace)
