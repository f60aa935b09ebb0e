"""The machines' service accounts, and their roles in the project's policy."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, Unauthorized, unless_absent
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.config.model import MASTER, WORKER
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.gcp.install.client import TAKEN, Client, iam, tolerating
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.install.policies import Grant, Policy, project_policy

ROLES = {
    MASTER: ("compute.instanceAdmin", "compute.networkAdmin", "compute.securityAdmin", "storage.admin"),
    WORKER: ("compute.viewer", "storage.admin", "artifactregistry.reader"),
}


async def read_account(client: Client, email: str, project: str) -> Json | None:
    return await client.read(iam("serviceAccounts.get", f"projects/{project}/serviceAccounts/{email}"))


async def _accounts_in(client: Client, project: str) -> dict[str, Json]:
    """Return the project's service accounts, by email."""
    call = iam("serviceAccounts.list", f"projects/{project}/serviceAccounts", query={"pageSize": "100"})
    return {account["email"]: account for account in await client.collect(call, "accounts")}


def account_title(email: str) -> str:
    return f"service account {email.partition('@')[0]}"


def account_resources(context: BuildContext) -> Iterator[InfraResource]:
    """Yield the accounts that the user does not supply and, if Nodes call the cloud, their roles."""
    roles = [pool.role for pool in context.config.pools if not pool.settings.service_account]
    accounts = [_account(context, role) for role in roles]
    yield from accounts
    if roles and context.cluster.distribution.runs_cloud_controller:
        grants = [Grant(context.names.email(role), f"roles/{name}") for role in roles for name in ROLES[role]]
        yield project_policy(context.names.project).granting(
            context.client, grants, [account.name for account in accounts]
        )


def _account(context: BuildContext, role: str) -> InfraResource:
    names = context.names
    described = {"displayName": names.of(f"{role}-node"), "description": names.description}
    body = {"accountId": names.account_id(role), "serviceAccount": described}

    async def find() -> Presence:
        try:
            return context.presence(await read_account(context.client, names.email(role), names.project))
        except Unauthorized:  # IAM also answers so for an account that is absent or new; a listing tells them apart
            return context.presence((await _accounts_in(context.client, names.project)).get(names.email(role)))

    async def make() -> None:
        with tolerating(TAKEN):
            path = f"projects/{names.project}/serviceAccounts"
            await context.client.call(iam("serviceAccounts.create", path, "POST", body))

    return InfraResource(name=account_title(names.email(role)), find=find, make=make)


async def account_leftovers(client: Client, names: Names, outside: Iterable[Policy], order: int) -> list[Leftover]:
    """Return the cluster's service accounts, and their grants.

    The grants are revoked first: a deleted account stays in the policy, and nothing would say whose it was.
    """
    listed = await _accounts_in(client, names.project)
    ours = [email for email, account in listed.items() if _is_the_clusters(names, account)]
    leftovers = [
        Leftover(
            name=account_title(email),
            remove=partial(_delete_account, client, f"projects/{names.project}/serviceAccounts/{email}"),
            order=order + 1,
            delete_last=True,
        )
        for email in ours
    ]
    emails = {*ours, *(names.email(role) for role in ROLES if names.email(role) not in listed)}
    leftovers += await project_policy(names.project).revoking(client, emails, order)
    if names.email(MASTER) not in emails:
        return leftovers
    for policy in outside:
        # The resource is gone, or these credentials cannot reach it and so granted nothing there.
        with contextlib.suppress(InvalidConfiguration, Unauthorized):
            leftovers += await policy.revoking(client, [names.email(MASTER)], order)
    return leftovers


def _is_the_clusters(names: Names, account: Json) -> bool:
    shown, account_id = account.get("displayName", ""), account["email"].partition("@")[0]
    if not shown.startswith(names.of("")):
        return False
    purpose = shown.removeprefix(names.of(""))
    if any(account_id == names.account_id(role) and purpose == f"{role}-node" for role in ROLES):
        return True
    # OpenShift's credential operator puts the whole infraID in the display name, and cuts both parts for the id.
    return bool(re.fullmatch(re.escape(f"{names.infra_id[:12]}-{purpose[:11]}") + "-[a-z0-9]{5}", account_id))


async def _delete_account(client: Client, path: str) -> None:
    with unless_absent():
        await client.call(iam("serviceAccounts.delete", path, "DELETE"))
