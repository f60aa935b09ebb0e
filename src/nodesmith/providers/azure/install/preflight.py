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
from nodesmith.providers.azure.images import read_image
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
from nodesmith.providers.azure.names import canonical_region
from nodesmith.providers.azure.resources import COMPUTE, NETWORK, Target, same
from nodesmith.providers.azure.spec import AzureSpec, ImageType
from nodesmith.specs.model import describe_problems, text_at

REGISTRATION_STATES = {"Registered": Presence.READY, "Registering": Presence.BUSY}


class Preflight:
    """Checks the config against the subscription, and reports each fault on the field that causes it."""

    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._client = context.client
        self._config = context.config
        self._offer: Offer | None = None
        self.unregistered: list[str] = []  # the resource providers to register, which `run` finds

    @property
    def region_zones(self) -> list[str]:
        if not self._offer:
            return []
        return sorted({zone for size in self._offer.sizes.values() for zone in size.zones})

    async def size_of(self, pool: Pool[AzurePool]) -> Size | None:
        """Return the pool's VM size. If the region has none such, report that and return None."""
        context, field = self._context, self._config.source["region"]
        try:
            if self._offer is None:
                catalogue = Catalogue(self._client.env.clock, self._client.account, context.group)
                self._offer = await catalogue.offer(context.settings.region)
            field = self._config.origin(pool, "type")
            return self._offer.size(type_of(pool))
        except InvalidConfiguration as error:
            field.refuse(error.explanation)
            return None

    async def run(self, placements: Mapping[str, Sequence[Placement]]) -> None:
        context = self._context
        self.unregistered = await unregistered(context)
        for image in images_not_made(context):
            problem = f"the Machines in bootstrap.ign boot from {image}, which nodesmith does not make"
            self._config.source.refuse(problem, "use generation 2 VM types and a newer release, or openshift-install")
        for pool in self._config.pools:
            await self._check_pool(pool, placements[pool.role])
            await self._check_image(pool)
        await self._check_group()
        if context.settings.virtual_network:
            await self._check_network()
        if self._config.external:
            await self._check_public_zone()
        if context.has_storage:
            await self._check_storage_name()
        distribution = context.cluster.distribution
        if distribution.needs_cloud_access:
            if context.settings.cloud_name is not Cloud.PUBLIC:
                self._config.source["cloudName"].refuse(f"must be {Cloud.PUBLIC} with {distribution.title}")
            await check_access(context)

    async def _check_pool(self, pool: Pool[AzurePool], placements: Sequence[Placement]) -> None:
        config, context = self._config, self._context
        try:
            AzureSpec.model_validate(placements[0].provider_spec)
        except ValidationError as error:
            pool.source.refuse(describe_problems(error, "its providerSpec"))
        named = [("osDisk", encryption_set(context, given)) for given in encryption_sets(pool)]
        for key, target in (*named, ("identity", supplied_identity(pool))):
            if target and not await self._client.get(target):
                config.origin(pool, key).refuse(f"{target.id} does not exist")
        if not (size := await self.size_of(pool)):
            return
        distribution = context.cluster.distribution
        cpus, memory_mib = distribution.minimum_sizes[pool.role]
        if size.architecture != pool.architecture:
            config.origin(pool, "type").refuse(
                f"{size.name} is {size.architecture}, but the pool is {pool.architecture}"
            )
        if distribution.publishes_sizes and (size.usable_vcpus < cpus or size.memory_mib < memory_mib):
            config.origin(pool, "type").refuse(
                f"{size.name} is too small: a {pool.role} needs {cpus} vCPUs and {memory_mib // 1024} GiB"
            )
        if pool.settings.vm_networking_type is Networking.ACCELERATED and not size.accelerated_networking:
            config.origin(pool, "vmNetworkingType").refuse(f"{size.name} does not support it")
        if restriction := next(filter(None, (size.restriction(placement.zone) for placement in placements)), None):
            config.origin(pool, "type").refuse(restriction.explanation)
        for index, zone in enumerate(pool.settings.zones):
            if zone and zone not in size.zones:
                offered = f"the zones {', '.join(size.zones)}" if size.zones else "no zone"
                config.origin(pool, "zones").at([index]).refuse(
                    f"{context.settings.region} has {size.name} in {offered}"
                )

    async def _check_image(self, pool: Pool[AzurePool]) -> None:
        context, field = self._context, self._config.origin(pool, "osImage")
        boots_coreos = context.cluster.distribution.boots_coreos
        if needs_gallery(context, pool) and not (boots_coreos and disk_url(context)):
            exception = " unless --stream has an image for Azure" if boots_coreos else ""
            field.refuse(f"is required{exception}", "add it")
        if not (image := marketplace_image(context, pool)):
            return
        urn = ":".join(image[key] for key in URN)
        try:
            version = await read_image(self._client.account, context.group, context.settings.region, urn, Json)
        except Forbidden:
            field.warn(f"the image {urn} was not checked: the check needs a role on the whole subscription")
            return
        found = version and properties_of(version)
        if found is None:
            field.refuse(f"the marketplace has no image {urn} in {context.settings.region}")
        elif not same(found.get("architecture", "x64"), ARCHITECTURES[pool.architecture]):
            field.refuse(f"{urn} is not for {pool.architecture}")
        elif (sold := bool(found.get("plan"))) != (image["type"] == ImageType.WITH_PLAN):
            field.at(["plan"]).refuse(f"must be {'WithPurchasePlan' if sold else 'NoPurchasePlan'} for {urn}")

    async def _check_group(self) -> None:
        context, field = self._context, self._config.source["resourceGroupName"]
        found = await self._client.get_group(context.group_name)
        if not context.settings.resource_group_name:
            if found and not context.names.owns(found):
                field.refuse(
                    f"the group {context.group_name} exists, and was not made for this cluster", "name it here"
                )
        elif not found:
            field.refuse(f"the group {context.group_name} does not exist")
        elif others := [owner for owner in owners_of(found) if not same(owner, context.names.infra_id)]:
            field.refuse(
                f"the cluster {others[0]} owns this group, and destroying that cluster may delete the whole group"
            )
        else:
            zone = await self._client.get(context.group.one(PRIVATE_ZONES, self._config.domain))
            if zone and not context.names.owns(zone):
                field.refuse(f"this group already has a private zone {self._config.domain}")

    async def _check_network(self) -> None:
        context, source = self._context, self._config.source
        if not (network := await self._client.get(context.network)):
            source["virtualNetwork"].refuse(f"the group {context.network_group} has no network {context.network.name}")
            return
        if canonical_region(network["location"]) != context.settings.region:
            source["virtualNetwork"].refuse(f"is in {network['location']}, and not in {context.settings.region}")
        subnets = {entry["name"].lower(): properties_of(entry) for entry in properties_of(network).get("subnets", ())}
        for index, subnet in enumerate(context.settings.subnets):
            field = source.at(["subnets", index, "name"])
            if (found := subnets.get(subnet.name.lower())) is None:
                field.refuse(f"{context.network.name} has no subnet {subnet.name}")
                continue
            cidrs = found.get("addressPrefixes") or [found["addressPrefix"]]
            prefixes = [ipaddress.ip_network(cidr) for cidr in cidrs]
            if not any(prefix.network_address in ours for prefix in prefixes for ours in self._config.machine_networks):
                field.refuse(f"{prefixes[0]} is outside networking.machineNetwork")
        # A network can be linked to only one zone of a name.
        for zone in await self._client.named(PRIVATE_ZONES, self._config.domain):
            for link in await self._client.listed(zone.below(LINKS)):
                linked = text_at(link, "properties", "virtualNetwork", "id") or ""
                if same(linked, context.network.id) and not context.names.owns(link):
                    self._name_is_taken(f"{context.network.name} already has a private zone {self._config.domain}")

    async def _check_public_zone(self) -> None:
        config, zone = self._config, public_zone(self._context)
        if not await self._client.get(zone):
            group = self._context.settings.base_domain_resource_group_name
            config.root.at(["baseDomain"]).refuse(f"the group {group} has no public DNS zone {config.base_domain}")
            return
        for kind in ("CNAME", "A", "AAAA"):
            record = await self._client.get(zone.below(kind, f"api.{config.name}"))
            if record and not self._context.names.owns(record):
                self._name_is_taken(f"the public zone already has a record api.{config.domain}")

    async def _check_storage_name(self) -> None:
        context, name = self._context, self._context.names.storage_account
        if await self._client.get(context.group.one(STORAGE, name)):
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
                f"the storage account name {name} is already taken in Azure",
                "generate new Ignition files to get another infraID",
            )

    def _name_is_taken(self, problem: str) -> None:
        self._config.root.at(["metadata", "name"]).refuse(problem, "destroy that cluster, or choose another name")


async def unregistered(context: BuildContext) -> list[str]:
    """Return the providers that this cluster needs, and the subscription is known to lack."""
    needed = [COMPUTE, NETWORK]
    if any(identity_target(context, pool) for pool in context.config.pools):
        needed.append(IDENTITIES.provider)
    if context.has_storage:
        needed.append(STORAGE.provider)
    try:
        return [namespace for namespace in needed if await _presence(context, namespace) is not Presence.READY]
    except Forbidden:  # the caller's roles are on single groups. The refusal of a PUT then names the provider
        return []


def registration_resource(context: BuildContext, namespace: str) -> InfraResource:
    async def make() -> None:
        try:
            await context.client.account.post(_provider(context, namespace).below("register"), Json)
        except Forbidden as refusal:
            advice = f"have an owner of the subscription run `az provider register --namespace {namespace}`"
            raise Forbidden(f"the role lacks {namespace}/register/action: {advice}", code=refusal.code) from None

    return InfraResource(name=f"registration of {namespace}", find=lambda: _presence(context, namespace), make=make)


async def _presence(context: BuildContext, namespace: str) -> Presence:
    found = await context.client.get(_provider(context, namespace)) or {}
    return REGISTRATION_STATES.get(found.get("registrationState", ""), Presence.UNFINISHED)


def _provider(context: BuildContext, namespace: str) -> Target:
    return context.client.at_root(PROVIDERS, "providers", namespace)
