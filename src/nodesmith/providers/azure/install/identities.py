"""The machines' managed identities, and the roles that each is given.

On a kubeadm cluster nodesmith reaches Azure as the masters' identity, which no worker has.
"""

import contextlib
from collections.abc import Iterator

from nodesmith.api.core import Json
from nodesmith.cloud.errors import MissingInput, Unauthorized
from nodesmith.install.builder import InfraResource, Presence, machine_resource
from nodesmith.install.config.model import MASTER, WORKER, Pool
from nodesmith.providers.azure import credentials
from nodesmith.providers.azure.install import kinds, roles
from nodesmith.providers.azure.install.client import SECRET
from nodesmith.providers.azure.install.config import AzurePool, DiagnosticsType, IdentityType, encryption_sets
from nodesmith.providers.azure.install.context import BuildContext, encryption_set
from nodesmith.providers.azure.install.kinds import IDENTITIES
from nodesmith.providers.azure.install.names import MASTERS_IDENTITY, NODES_IDENTITY, properties_of, title
from nodesmith.providers.azure.replies import SUCCEEDED
from nodesmith.providers.azure.resources import VMS, Group, Target, same


def supplied_identity(pool: Pool[AzurePool]) -> Target | None:
    given = pool.settings.identity.user_assigned_identities
    if not given:
        return None
    return Group(given[0].subscription, given[0].resource_group).one(IDENTITIES, given[0].name)


def identity_of(context: BuildContext, pool: Pool[AzurePool]) -> str:
    """Return the identity as a providerSpec names it. A kubeadm worker needs none, so there it must be asked for."""
    if supplied := supplied_identity(pool):
        return supplied.id
    kind, distribution = pool.settings.identity.type, context.cluster.distribution
    if pool.role == MASTER and distribution.needs_cloud_access:
        return context.names.of(MASTERS_IDENTITY)
    if kind is IdentityType.USER_ASSIGNED or (distribution.runs_cloud_controller and not kind):
        return context.names.of(NODES_IDENTITY)
    return ""


def identity_target(context: BuildContext, pool: Pool[AzurePool]) -> Target | None:
    name = identity_of(context, pool)
    return supplied_identity(pool) or (context.group.one(IDENTITIES, name) if name else None)


def identity_resource(context: BuildContext, identity: Target) -> InfraResource:
    return context.resource(identity, lambda: {"location": context.settings.region, "tags": context.tags})


def identity_resources(context: BuildContext) -> list[InfraResource]:
    """Return the identity that workers may have, and its roles. With kubeadm it has none, as any pod can take it."""
    identity = context.own(IDENTITIES, NODES_IDENTITY)
    if all(identity_of(context, pool) != identity.name for pool in context.config.pools):
        return []
    grants = {"Contributor": context.group.id}
    if context.settings.virtual_network:
        grants["Network Contributor"] = context.network.id
    role_resource = (
        roles.assignment_resource if context.cluster.distribution.runs_cloud_controller else _withdrawal_resource
    )
    return [
        identity_resource(context, identity),
        *(role_resource(context, identity, *grant) for grant in grants.items()),
    ]


def access_resources(context: BuildContext) -> Iterator[InfraResource]:
    """Yield the masters' identity and its roles. One that the user supplies is given no role."""
    supplied = supplied_identity(context.config.masters)
    identity = supplied or context.own(kinds.IDENTITIES, MASTERS_IDENTITY)
    if not supplied:
        yield identity_resource(context, identity)
        grants: dict[str, dict[str, list[str]]] = {roles.MANAGE: {context.group.id: []}, roles.USE: _used(context)}
        for purpose, scopes in grants.items():
            role = roles.definition_resource(context, purpose, list(scopes))
            yield role
            for scope, needs in scopes.items():
                yield roles.assignment_resource(context, identity, purpose, scope, [role.name, *needs])
    for name in context.cluster.master_names:
        yield _attachment_resource(context, identity, name)


async def check_access(context: BuildContext) -> None:
    """Report identities that would not work, or that would let a pod on a worker manage the machines."""
    config = context.config
    masters, workers = (identity_target(context, pool) for pool in config.pools)
    of_masters, of_workers = (config.origin(pool, "identity") for pool in config.pools)
    if config.masters.settings.identity.type is IdentityType.NONE:
        of_masters["type"].refuse("with kubeadm nodesmith runs as the masters' identity", "set None only in compute")
    elif masters and workers and same(masters.id, workers.id):
        problem = "masters and workers may not share an identity with kubeadm: any pod could manage the machines"
        of_workers.refuse(problem, "use it in only one pool")
        return
    if (own := supplied_identity(config.workers)) and await _may_launch(context, own):
        of_workers.refuse(f"{own.name} may write the cluster's VMs, and so could any pod", "name a weaker one")
    if (own := supplied_identity(config.masters)) and await _may_launch(context, own) is False:
        problem = f"nodesmith runs as {own.name}, which has no role on {context.group_name} that can write VMs"
        of_masters.refuse(problem, "give it the provider's permissions, or remove this field")


def _withdrawal_resource(context: BuildContext, identity: Target, role: str, scope: str) -> InfraResource:
    """Return a step that removes a role from the identity.

    An install that an earlier release began has given it that role.
    """

    async def find() -> Presence:
        found = await context.client.get(roles.assignment(context, identity, role, scope))
        return Presence.UNFINISHED if found else Presence.READY

    async def make() -> None:
        await context.client.account.delete(roles.assignment(context, identity, role, scope))

    return InfraResource(
        name=f"absence of the role {role} on {title(scope)}", find=find, make=make, needs=[title(identity.id)]
    )


def _used(context: BuildContext) -> dict[str, list[str]]:
    """Return the ids of what the machines refer to, each with the names of the resources that make it."""
    network = [title(target.id) for target in context.network_to_make()]
    used = {context.subnet(role).id: network for role in (MASTER, WORKER)}
    for pool in context.config.pools:
        if identity := identity_target(context, pool):
            used[identity.id] = [] if supplied_identity(pool) else [title(identity.id)]
        used |= {arm_id: [] for arm_id in _supplied_to(context, pool)}
    # Ids that differ only in letter case are one resource.
    by_lowered_id = {arm_id.lower(): (arm_id, needs) for arm_id, needs in used.items()}
    return dict(by_lowered_id.values())


def _supplied_to(context: BuildContext, pool: Pool[AzurePool]) -> Iterator[str]:
    own = pool.settings
    yield from (encryption_set(context, given).id for given in encryption_sets(pool))
    yield from (link.id for disk in own.data_disks if (link := disk.managed_disk.disk_encryption_set))
    if own.capacity_reservation_group_id:
        yield own.capacity_reservation_group_id
    if (boot := own.boot_diagnostics) and boot.type is DiagnosticsType.USER_MANAGED:
        yield (
            context.client.group(boot.resource_group or context.group_name)
            .one(kinds.STORAGE, boot.storage_account_name)
            .id
        )


def _attachment_resource(context: BuildContext, identity: Target, master: str) -> InfraResource:
    """Return a step that adds the identity to a master's VM.

    A master that an earlier run launched may lack it. Azure can add one to a running VM.
    """
    vm = context.group.one(VMS, master)

    async def find() -> Presence:
        found = context.found[vm] = await context.client.get(vm) or {}
        if not any(same(identity.id, attached) for attached in _identities_of(found)):
            return Presence.UNFINISHED if properties_of(found).get("provisioningState") == SUCCEEDED else Presence.BUSY
        # Only a run that has seen the identity in place may turn the cluster to it.
        context.client.env.secrets[SECRET] = await _cluster_secret(context, identity)
        return Presence.READY

    async def make() -> None:
        has_its_own = "SystemAssigned" in (context.found[vm].get("identity") or {}).get("type", "")
        kind = "SystemAssigned, UserAssigned" if has_its_own else "UserAssigned"
        body = {"identity": {"type": kind, "userAssignedIdentities": {identity.id: {}}}}  # it is merged with the others
        await context.client.account.write("PATCH", vm, body)

    return InfraResource(name=f"identity of {master}", find=find, make=make, needs=[machine_resource(master)])


def _identities_of(vm: Json) -> list[str]:
    return list((vm.get("identity") or {}).get("userAssignedIdentities") or ())


async def _cluster_secret(context: BuildContext, identity: Target) -> dict[str, bytes]:
    """Return the data of the credentials Secret, which holds no secret."""
    if not (found := context.found.get(identity) or await context.client.get(identity)):
        raise MissingInput(f"{identity.id} does not exist")
    values = {
        credentials.MANAGED_IDENTITY: "true",
        credentials.CLIENT: found["properties"]["clientId"],
        credentials.CLIENT_SECRET: "",  # the existing Secret is merged with this, and an earlier release put one there
        credentials.SUBSCRIPTION: context.client.subscription,
        credentials.REGION: context.settings.region,
        credentials.GROUP: context.group_name,
    }
    return {key: value.encode() for key, value in values.items()}


async def _may_launch(context: BuildContext, identity: Target) -> bool | None:
    """Say whether the identity may write the cluster's VMs.

    Return None if it does not exist, which is reported elsewhere, or if its roles may not be read.
    """
    with contextlib.suppress(Unauthorized):
        if found := await context.client.get(identity):
            return await roles.may_launch(context, found["properties"]["principalId"])
    return None
