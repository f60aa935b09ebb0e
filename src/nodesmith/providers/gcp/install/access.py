"""How nodesmith reaches Google from a kubeadm cluster.

It runs as the masters' service account, which no worker has. That account gets two custom roles in the project, and a
predefined role on each resource that those do not reach.
"""

import contextlib
from collections.abc import Iterator
from functools import partial

import msgspec

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, Unauthorized, unless_absent
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.config.model import MASTER
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.credentials import ATTACHED_TYPE, KEY
from nodesmith.providers.gcp.install.accounts import account_title
from nodesmith.providers.gcp.install.client import TAKEN, Client, iam, tolerating
from nodesmith.providers.gcp.install.config import GcpConfig
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.install.policies import Grant, Policy, project_policy
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.permissions import TABLE

ACT_AS, USE_NETWORK = "roles/iam.serviceAccountUser", "roles/compute.networkUser"
USE_IMAGE, USE_TAG = "roles/compute.imageUser", "roles/resourcemanager.tagUser"
LAUNCH = "compute.instances.create"
PUBLIC_IMAGES = ("-cloud", "-public")  # how the names of the publishers' projects end


# Reads are granted apart, without the condition: a Machine of any name must be able to learn that it has no instance.
READ, MANAGE = "read", "manage"
# Other services' permissions are granted on each account or tag, and never on the whole project.
_GRANTED = sorted(permission for permission in TABLE.permissions() if permission.startswith("compute."))
_READS = [permission for permission in _GRANTED if permission.rpartition(".")[2].startswith(("get", "list"))]
# A console log can hold another cluster's secrets, so it is granted under the condition.
_READS.remove("compute.instances.getSerialPortOutput")
PERMISSIONS = {READ: _READS, MANAGE: [permission for permission in _GRANTED if permission not in _READS]}
NAMED_KINDS = {"Instance": "instances", "Disk": "disks"}


def cluster_secret(context: BuildContext, universe: str) -> dict[str, bytes]:
    """Return the data of the cluster's credentials Secret. It only names an account, and holds no key."""
    email = context.account_of(context.config.masters)
    file = {
        "type": ATTACHED_TYPE,
        "client_email": email,
        "project_id": context.names.project,
        "universe_domain": universe,
    }
    return {KEY: msgspec.json.encode(file)}


def access_resources(context: BuildContext, outside: dict[Policy, str]) -> Iterator[InfraResource]:
    """Yield the roles of the masters' account, and their grants.

    A masters' account that the user supplies is granted only the use of the workers' account that we make.
    """
    names, config = context.names, context.config
    masters = context.account_of(config.masters)
    made = [pool.role for pool in config.pools if not pool.settings.service_account]
    accounts = [account_title(names.email(role)) for role in made]
    wanted = {_account_policy(names.email(role)): ACT_AS for role in made}
    if MASTER in made:
        roles = list(role_resources(context))
        yield from roles
        needs = [*accounts, *(role.name for role in roles)]
        yield project_policy(names.project).granting(context.client, role_grants(names, masters), needs)
        wanted |= outside
    for policy, role in wanted.items():
        yield policy.granting(context.client, [Grant(masters, role)], accounts)


async def outside_roles(client: Client, config: GcpConfig) -> dict[Policy, str]:
    """Return the role that the masters' account needs on each resource that the custom roles do not reach."""
    settings, roles = config.settings, {}
    if email := config.workers.settings.service_account:
        roles[_account_policy(email)] = ACT_AS
    if settings.network_project_id not in ("", settings.project_id):
        for name in (settings.control_plane_subnet, settings.compute_subnet):
            path = f"projects/{settings.network_project_id}/regions/{settings.region}/subnetworks/{name}"
            roles[Policy(Service.COMPUTE, "subnetworks", path, f"on the subnet {name}")] = USE_NETWORK
    for image in filter(None, (pool.settings.os_image for pool in config.pools)):
        if image.project != settings.project_id and not image.project.endswith(PUBLIC_IMAGES):
            path = f"projects/{image.project}/global/images/{image.name}"
            roles[Policy(Service.COMPUTE, "images", path, f"on the image {image.project}/{image.name}")] = USE_IMAGE
    for tag in settings.user_tags:
        name, service = f"{tag.parent_id}/{tag.key}/{tag.value}", Service.RESOURCE_MANAGER
        call = Call("tagValues.getNamespaced", "tagValues/namespaced", query={"name": name}, service=service)
        with contextlib.suppress(InvalidConfiguration, Unauthorized):  # it does not exist, which preflight reports
            roles[Policy(service, "tagValues", (await client.call(call))["name"], f"on the tag {name}")] = USE_TAG
    return roles


async def check_access(context: BuildContext) -> dict[Policy, str]:
    """Report accounts that would not work or not be safe, and return the outside roles that are to be granted."""
    config = context.config
    masters, workers = map(context.account_of, config.pools)
    of_masters, of_workers = (config.origin(pool, "serviceAccount") for pool in config.pools)
    if masters == workers:
        problem = "masters and workers may not share an account with kubeadm: any pod could manage the machines"
        of_workers.refuse(problem, "use it in only one pool")
        return {}
    if config.workers.settings.service_account and await _may_launch(context, workers):
        of_workers.refuse(
            f"{workers} may create instances, and so could any pod",
            "name an account with fewer rights, or remove this field",
        )
    await _check_launched_masters(context, masters)
    if not config.masters.settings.service_account:
        return await _grantable(context)
    if await _may_launch(context, masters) is False:
        problem = f"nodesmith runs as {masters}, which has no role in {context.names.project} that can create instances"
        of_masters.refuse(problem, "grant it the provider's permissions, or remove this field")
    return {}


def role_grants(names: Names, email: str) -> list[Grant]:
    """Return the grants of both custom roles.

    An instance or a disk can be changed only if its name begins with the infraID.
    """
    others = " && ".join(f"resource.type != 'compute.googleapis.com/{kind}'" for kind in NAMED_KINDS)
    ours = [
        f"resource.name.extract('/{collection}/{{name}}').startsWith('{names.of('')}')"
        for collection in NAMED_KINDS.values()
    ]
    condition = {"title": f"Only the cluster {names.infra_id}", "expression": " || ".join([f"({others})", *ours])}
    return [Grant(email, names.role(READ)), Grant(email, names.role(MANAGE), condition)]


def role_resources(context: BuildContext) -> Iterator[InfraResource]:
    return (_role_resource(context, purpose) for purpose in PERMISSIONS)


async def read_role(client: Client, path: str) -> Json | None:
    return await client.read(iam("roles.get", path))


async def role_leftovers(client: Client, names: Names, order: int) -> list[Leftover]:
    leftovers = []
    for path in map(names.role, PERMISSIONS):
        role = await read_role(client, path) or {}
        if role.get("description") == names.description and not role.get("deleted"):
            leftovers.append(Leftover(name=_role_title(path), remove=partial(_delete_role, client, path), order=order))
    return leftovers


async def _may_launch(context: BuildContext, email: str) -> bool | None:
    """Return whether the project's own policy lets the account create instances, or None if we may not know."""
    try:
        for binding in await project_policy(context.names.project).bindings(context.client):
            if f"serviceAccount:{email}" in binding["members"]:
                role = await read_role(context.client, binding["role"]) or {}
                if LAUNCH in role.get("includedPermissions", ()):
                    return True
    except Unauthorized:
        return None
    return False


async def _check_launched_masters(context: BuildContext, email: str) -> None:
    """Refuse the config if a master was already launched with another account.

    An instance's account can be changed only while it is stopped, and that is for the user to do.
    """
    names, fields = context.names, "name,serviceAccounts"
    for instance in await context.client.aggregated(names, "instances", names.label_filter, fields):
        held = [account["email"] for account in instance.get("serviceAccounts", ())]
        if instance["name"] in context.cluster.master_names and email not in held:
            context.config.origin(context.config.masters, "serviceAccount").refuse(
                f"{instance['name']} was launched as {', '.join(held) or 'no account'}, and not as {email}",
                "name that account for the masters, or destroy the cluster",
            )


async def _grantable(context: BuildContext) -> dict[Policy, str]:
    """Return the outside roles that are to be granted, and report those whose policy may not be read.

    An image gets only a warning: a public image's policy cannot be read and needs no change, and Google answers the
    same for a private one.
    """
    roles = await outside_roles(context.client, context.config)
    for policy, role in list(roles.items()):
        try:
            await policy.read(context.client)
        except InvalidConfiguration:  # it does not exist, which preflight reports
            del roles[policy]
        except Unauthorized:
            problem = f"the masters' account needs {role} {policy.place}, whose policy these credentials may not read"
            if role == USE_IMAGE:
                context.config.source.warn(problem, f"unless it is public, grant that to {context.names.email(MASTER)}")
                del roles[policy]
            else:
                advice = "let them manage it, or give the control plane a serviceAccount that has the role"
                context.config.source.refuse(problem, advice)
    return roles


def _account_policy(email: str) -> Policy:
    return Policy(Service.IAM, "serviceAccounts", f"projects/-/serviceAccounts/{email}", f"on {email}")


def _role_resource(context: BuildContext, purpose: str) -> InfraResource:
    client, names, path = context.client, context.names, context.names.role(purpose)
    permissions = PERMISSIONS[purpose]
    role = {
        "title": f"nodesmith: {purpose} the machines of {names.infra_id}",
        "description": names.description,
        "includedPermissions": permissions,
        "stage": "GA",
    }

    async def find() -> Presence:
        found = await read_role(client, path)
        context.found[path] = found or {}
        presence = context.presence(found)
        is_whole = set(permissions) <= set(context.found[path].get("includedPermissions", ()))
        if found and (found.get("deleted") or not is_whole):
            return Presence.UNFINISHED
        return presence

    async def make() -> None:
        found = context.found[path]
        if found.get("deleted"):  # a deleted role holds on to its id for weeks
            await client.call(iam("roles.undelete", f"{path}:undelete", "POST", {}))
        elif found:  # what the user has added stays
            whole = {"includedPermissions": sorted({*found.get("includedPermissions", ()), *permissions})}
            await client.call(iam("roles.patch", path, "PATCH", whole, {"updateMask": "includedPermissions"}))
        else:
            with tolerating(TAKEN):
                body = {"roleId": last_segment(path), "role": role}
                await client.call(iam("roles.create", f"projects/{names.project}/roles", "POST", body))

    return InfraResource(name=_role_title(path), find=find, make=make)


async def _delete_role(client: Client, path: str) -> None:
    with unless_absent():
        await client.call(iam("roles.delete", path, "DELETE"))


def _role_title(path: str) -> str:
    return f"role {last_segment(path)}"
