"""Roles and their assignments, and the two custom roles with which nodesmith manages a kubeadm cluster's machines."""

import uuid
from collections.abc import Sequence

import msgspec

from nodesmith.api.core import Json
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.azure import permissions as table
from nodesmith.providers.azure.audit import Permission
from nodesmith.providers.azure.install.client import Client, literal
from nodesmith.providers.azure.install.context import BuildContext
from nodesmith.providers.azure.install.kinds import ASSIGNMENTS, DEFINITIONS
from nodesmith.providers.azure.install.names import is_within, properties_of, title
from nodesmith.providers.azure.resources import Kind, Target, name_in, same


def _actions_at(*scopes: str) -> set[str]:
    return {
        need.permission for need in table.TABLE.needs_of(installer=False) if need.permission and need.scope in scopes
    }


# Azure's own roles have the same id in every tenant.
BUILT_IN = {
    "Contributor": "b24988ac-6180-42a0-ab88-20f7382dd24c",
    "Network Contributor": "4d97b98b-1d4f-4787-a291-c67834d212e7",
}
MANAGE = "manage"  # assigned on the cluster's group
USE = "use"  # assigned on each single resource that a machine refers to
ACTIONS = {
    MANAGE: _actions_at("", table.IMAGE, table.NETWORK),
    USE: _actions_at(table.SUBNET, table.IDENTITY, table.ENCRYPTION_SET, table.RESERVATION, table.DIAGNOSTICS_ACCOUNT)
    | {table.READ_PERMISSIONS},  # the doctor asks at each scope
}
LAUNCH = "Microsoft.Compute/virtualMachines/write"


def definition(group_id: str, infra_id: str, purpose: str) -> Target:
    """Return one of the custom roles. Its id follows from the group and the cluster, so destroy needs no search."""
    return _at(group_id, DEFINITIONS, _uuid(group_id, infra_id, purpose))


def definition_resource(context: BuildContext, purpose: str, scopes: Sequence[str]) -> InfraResource:
    """Return a custom role that can be assigned in the groups of these scopes."""
    target = definition(context.group.id, context.names.infra_id, purpose)
    group_ids = ["/".join(scope.split("/")[:5]) for scope in (context.group.id, *scopes)]
    groups = {group_id.lower(): group_id for group_id in group_ids}

    async def find() -> Presence:
        if not (found := await context.client.get(target)):
            return Presence.ABSENT
        # Azure refuses to drop a scope that has an assignment, so those of an earlier config stay.
        present = {scope.lower(): scope for scope in properties_of(found)["assignableScopes"]}
        groups.update(present)
        return Presence.READY if groups.keys() == present.keys() else Presence.UNFINISHED

    async def make() -> None:
        properties = {
            "roleName": f"nodesmith {context.names.of(purpose)} {target.name[:8]}",  # unique in the whole tenant
            "description": f"Created by nodesmith for the cluster {context.names.infra_id}",
            "type": "CustomRole",
            "permissions": [{"actions": sorted(ACTIONS[purpose])}],
            "assignableScopes": list(groups.values()),
        }
        await context.client.account.write("PUT", target, {"properties": properties})

    return InfraResource(name=title(target.id), find=find, make=make, needs=[title(context.group.id)])


def assignment(context: BuildContext, identity: Target, role: str, scope: str) -> Target:
    """Return the assignment that we would make. The identity must already be in `context.found`."""
    return _at(scope, ASSIGNMENTS, _uuid(scope, role, properties_of(context.found[identity])["principalId"]))


def assignment_resource(
    context: BuildContext, identity: Target, role: str, scope: str, needs: Sequence[str] = ()
) -> InfraResource:
    """Return the assignment of a role to an identity. `role` is a key of BUILT_IN or of ACTIONS."""
    role_id = BUILT_IN.get(role) or definition(context.group.id, context.names.infra_id, role).name

    async def find() -> Presence:
        return (
            Presence.READY if await context.client.get(assignment(context, identity, role, scope)) else Presence.ABSENT
        )

    async def make() -> None:
        # Told the type, Azure does not look for the principal in a directory that may not have it yet.
        properties = {
            "principalId": properties_of(context.found[identity])["principalId"],
            "principalType": "ServicePrincipal",
            "roleDefinitionId": _at("/".join(scope.split("/")[:3]), DEFINITIONS, role_id).id,
        }
        await context.client.account.write(
            "PUT", assignment(context, identity, role, scope), {"properties": properties}
        )

    place = title(scope) if role in BUILT_IN or same(scope, context.group.id) else scope.split("/", 4)[4]
    return InfraResource(name=f"role {role} on {place}", find=find, make=make, needs=[title(identity.id), *needs])


async def assignments_of(client: Client, role: Json) -> list[Target]:
    """Return every assignment of a custom role, in any subscription. Azure keeps the role until they are gone."""
    found = {}
    for scope in properties_of(role)["assignableScopes"]:
        for assigned in await client.listed(_at(scope, ASSIGNMENTS)):
            if same(name_in(assigned["properties"]["roleDefinitionId"]), role["name"]):
                found[assigned["id"].lower()] = Target(ASSIGNMENTS, assigned["id"])
    return list(found.values())


async def may_launch(context: BuildContext, principal: str) -> bool:
    """Return whether the principal, or a group of its, has a role that lets it write VMs in the cluster's group."""
    client, group = context.client, context.group
    # A group that is yet to be made has only the subscription's roles.
    scope = group.id if await client.get_group(group.name) else f"/subscriptions/{group.subscription}"
    for assigned in await client.listed(_at(scope, ASSIGNMENTS), f"assignedTo({literal(principal)})"):
        held = assigned["properties"]
        if is_within(group.id, held["scope"]) or not held["scope"].startswith("/subscriptions/"):
            role = await client.get(_at(scope, DEFINITIONS, name_in(held["roleDefinitionId"]))) or {}
            if any(allows(permission, LAUNCH) for permission in properties_of(role).get("permissions", ())):
                return True
    return False


def allows(permission: Json, action: str) -> bool:
    """Return whether one entry of a role's permissions allows an action."""
    return msgspec.convert(permission, Permission).allows(action)


def _at(scope: str, kind: Kind, *name: str) -> Target:
    return Target(kind, scope).below("providers", kind.provider, kind.collection, *name)


def _uuid(*words: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, " ".join(words).lower()))
