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
# What is not Compute Engine's is granted on each account or tag, and never on the whole project.
_GRANTED = sorted(permission for permission in TABLE.permissions() if permission.startswith("compute."))
_READS = [permission for permission in _GRANTED if permission.rpartition(".")[2].startswith(("get", "list"))]
# A console log can hold another cluster's secrets, so it is granted under the condition.
_READS.remove("compute.instances.getSerialPortOutput")
PERMISSIONS = {READ: _READS, MANAGE: [permission for permission in _GRANTED if permission not in _READS]}
NAMED_KINDS = {"Instance": "instances", "Disk": "disks"}


def cluster_secret(site: BuildContext, universe: str) -> dict[str, bytes]:
    """Return the data of the credentials Secret, which holds no secret."""
    email = site.account_of(site.config.masters)
    file = {"type": ATTACHED_TYPE, "client_email": email, "project_id": site.names.project, "universe_domain": universe}
    return {KEY: msgspec.json.encode(file)}


def access_parts(site: BuildContext, outside: dict[Policy, str]) -> Iterator[InfraResource]:
    """Yield the roles of the masters' account. One that the user supplies gets only the use of the workers' own."""
    names, config = site.names, site.config
    masters = site.account_of(config.masters)
    made = [pool.role for pool in config.pools if not pool.settings.service_account]
    accounts = [account_title(names.email(role)) for role in made]
    wanted = {_account_policy(names.email(role)): ACT_AS for role in made}
    if MASTER in made:
        yield from (roles := list(role_parts(site)))
        needs = [*accounts, *(each.name for each in roles)]
        yield project_policy(names.project).granting(site.client, role_grants(names, masters), needs)
        wanted |= outside
    for policy, role in wanted.items():
        yield policy.granting(site.client, [Grant(masters, role)], accounts)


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


async def check_access(site: BuildContext) -> dict[Policy, str]:
    """Report accounts that would not work or not be safe, and return the outside roles that are to be granted."""
    config = site.config
    masters, workers = map(site.account_of, config.pools)
    of_masters, of_workers = (config.origin(pool, "serviceAccount") for pool in config.pools)
    if masters == workers:
        problem = "masters and workers may not share an account with kubeadm: any pod could manage the machines"
        of_workers.refuse(problem, "name it in one pool alone")
        return {}
    if config.workers.settings.service_account and await _may_launch(site, workers):
        of_workers.refuse(f"{workers} may create instances, and so could any pod", "name a weaker one, or remove it")
    await _check_launched_masters(site, masters)
    if not config.masters.settings.service_account:
        return await _grantable(site)
    if await _may_launch(site, masters) is False:
        problem = f"nodesmith runs as {masters}, which has no role in {site.names.project} that can create instances"
        of_masters.refuse(problem, "grant it the provider's permissions, or remove this field")
    return {}


def role_grants(names: Names, email: str) -> list[Grant]:
    """Return both roles. Nothing of the named kinds can be changed unless its name begins with the infraID."""
    others = " && ".join(f"resource.type != 'compute.googleapis.com/{kind}'" for kind in NAMED_KINDS)
    ours = [f"resource.name.extract('/{each}/{{name}}').startsWith('{names.of('')}')" for each in NAMED_KINDS.values()]
    condition = {"title": f"Only the cluster {names.infra_id}", "expression": " || ".join([f"({others})", *ours])}
    return [Grant(email, names.role(READ)), Grant(email, names.role(MANAGE), condition)]


def role_parts(site: BuildContext) -> Iterator[InfraResource]:
    return (_role_part(site, purpose) for purpose in PERMISSIONS)


async def read_role(client: Client, path: str) -> Json | None:
    return await client.read(iam("roles.get", path))


async def role_remnants(client: Client, names: Names, order: int) -> list[Leftover]:
    leftovers = []
    for path in map(names.role, PERMISSIONS):
        role = await read_role(client, path) or {}
        if role.get("description") == names.description and not role.get("deleted"):
            leftovers.append(Leftover(name=_role_title(path), remove=partial(_delete_role, client, path), order=order))
    return leftovers


async def _may_launch(site: BuildContext, email: str) -> bool | None:
    """Return whether the project's own policy lets the account create instances, or None if we may not know."""
    try:
        for binding in await project_policy(site.names.project).bindings(site.client):
            if f"serviceAccount:{email}" in binding["members"]:
                role = await read_role(site.client, binding["role"]) or {}
                if LAUNCH in role.get("includedPermissions", ()):
                    return True
    except Unauthorized:
        return None
    return False


async def _check_launched_masters(site: BuildContext, email: str) -> None:
    """An instance's account changes only while it is stopped, and that is the user's to do."""
    names, fields = site.names, "name,serviceAccounts"
    for instance in await site.client.aggregated(names, "instances", names.label_filter, fields):
        held = [each["email"] for each in instance.get("serviceAccounts", ())]
        if instance["name"] in site.cluster.master_names and email not in held:
            site.config.origin(site.config.masters, "serviceAccount").refuse(
                f"{instance['name']} was launched as {', '.join(held) or 'no account'}, and not as {email}",
                "name that account for the masters, or destroy the cluster",
            )


async def _grantable(site: BuildContext) -> dict[Policy, str]:
    """A public image's policy cannot be read, and needs no change. Google answers the same for a private one."""
    roles = await outside_roles(site.client, site.config)
    for policy, role in list(roles.items()):
        try:
            await policy.read(site.client)
        except InvalidConfiguration:  # it does not exist, which preflight reports
            del roles[policy]
        except Unauthorized:
            problem = f"the masters' account needs {role} {policy.place}, whose policy these credentials may not read"
            if role == USE_IMAGE:
                site.config.source.warn(problem, f"unless it is public, grant that to {site.names.email(MASTER)}")
                del roles[policy]
            else:
                advice = "let them manage it, or give the control plane a serviceAccount that has the role"
                site.config.source.refuse(problem, advice)
    return roles


def _account_policy(email: str) -> Policy:
    return Policy(Service.IAM, "serviceAccounts", f"projects/-/serviceAccounts/{email}", f"on {email}")


def _role_part(site: BuildContext, purpose: str) -> InfraResource:
    client, names, path = site.client, site.names, site.names.role(purpose)
    permissions = PERMISSIONS[purpose]
    role = {
        "title": f"nodesmith: {purpose} the machines of {names.infra_id}",
        "description": names.description,
        "includedPermissions": permissions,
        "stage": "GA",
    }

    async def find() -> Presence:
        found = await read_role(client, path)
        site.found[path] = found or {}
        presence = site.presence(found)
        is_whole = set(permissions) <= set(site.found[path].get("includedPermissions", ()))
        return Presence.UNFINISHED if found and (found.get("deleted") or not is_whole) else presence

    async def make() -> None:
        found = site.found[path]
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
