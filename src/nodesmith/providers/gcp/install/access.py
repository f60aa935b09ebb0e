"""How nodesmith reaches Google from a kubeadm cluster: as the masters' service account, which no worker has."""

import contextlib
from collections.abc import Iterator

import msgspec

from nodesmith.cloud.errors import InvalidConfiguration, Unauthorized
from nodesmith.install.builder import InfraResource
from nodesmith.install.config.model import MASTER
from nodesmith.providers.gcp import attached
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.credentials import KEY
from nodesmith.providers.gcp.install.accounts import account_title
from nodesmith.providers.gcp.install.client import Client
from nodesmith.providers.gcp.install.config import GcpConfig
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.policies import Grant, Policy, project_policy
from nodesmith.providers.gcp.install.roles import read_role, role_grants, role_parts

ACT_AS, USE_NETWORK = "roles/iam.serviceAccountUser", "roles/compute.networkUser"
USE_IMAGE, USE_TAG = "roles/compute.imageUser", "roles/resourcemanager.tagUser"
LAUNCH = "compute.instances.create"
PUBLIC_IMAGES = ("-cloud", "-public")  # how the names of the publishers' projects end


def cluster_secret(site: BuildContext, universe: str) -> dict[str, bytes]:
    """Return the data of the credentials Secret, which holds no secret."""
    email = site.account_of(site.config.masters)
    file = {"type": attached.TYPE, "client_email": email, "project_id": site.names.project, "universe_domain": universe}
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
