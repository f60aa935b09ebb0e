"""The managed identities of the machines."""

from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.azure.install import roles
from nodesmith.providers.azure.install.config import AzurePool, IdentityType
from nodesmith.providers.azure.install.context import BuildContext
from nodesmith.providers.azure.install.kinds import IDENTITIES
from nodesmith.providers.azure.install.names import MASTERS_IDENTITY, NODES_IDENTITY, title
from nodesmith.providers.azure.resources import Group, Target


def supplied_identity(pool: Pool[AzurePool]) -> Target | None:
    given = pool.settings.identity.user_assigned_identities
    return next((Group(each.subscription, each.resource_group).one(IDENTITIES, each.name) for each in given), None)


def identity_of(site: BuildContext, pool: Pool[AzurePool]) -> str:
    """Return the identity as a providerSpec names it. A kubeadm worker needs none, so there it must be asked for."""
    if supplied := supplied_identity(pool):
        return supplied.id
    kind, distribution = pool.settings.identity.type, site.cluster.distribution
    if pool.role == MASTER and distribution.needs_cloud_access:
        return site.names.of(MASTERS_IDENTITY)
    if kind is IdentityType.USER_ASSIGNED or (distribution.runs_cloud_controller and not kind):
        return site.names.of(NODES_IDENTITY)
    return ""


def identity_target(site: BuildContext, pool: Pool[AzurePool]) -> Target | None:
    name = identity_of(site, pool)
    return supplied_identity(pool) or (site.group.one(IDENTITIES, name) if name else None)


def identity_part(site: BuildContext, identity: Target) -> InfraResource:
    return site.part(identity, lambda: {"location": site.settings.region, "tags": site.tags})


def identity_parts(site: BuildContext) -> list[InfraResource]:
    """Return the identity that workers may have, and its roles. With kubeadm it has none, as any pod can take it."""
    identity = site.own(IDENTITIES, NODES_IDENTITY)
    if all(identity_of(site, pool) != identity.name for pool in site.config.pools):
        return []
    grants = {"Contributor": site.group.id}
    if site.settings.virtual_network:
        grants["Network Contributor"] = site.network.id
    role_part = roles.assignment_part if site.cluster.distribution.runs_cloud_controller else _withdrawal_part
    return [identity_part(site, identity), *(role_part(site, identity, *grant) for grant in grants.items())]


def _withdrawal_part(site: BuildContext, identity: Target, role: str, scope: str) -> InfraResource:
    """An install that an earlier release began has given the identity this role."""

    async def find() -> Presence:
        found = await site.client.get(roles.assignment(site, identity, role, scope))
        return Presence.UNFINISHED if found else Presence.READY

    async def make() -> None:
        await site.client.account.delete(roles.assignment(site, identity, role, scope))

    return InfraResource(
        name=f"absence of the role {role} on {title(scope)}", find=find, make=make, needs=[title(identity.id)]
    )
