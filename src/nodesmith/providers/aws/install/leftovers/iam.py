"""Finds the cluster's roles and profiles by name, and the users that OpenShift mints for its operators."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nodesmith.api.core import Json
from nodesmith.install.config.model import Config
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.leftovers import Order, or_unseen

POOLS = ("master", "worker", "edge", "bootstrap")  # only openshift-install makes the last two
USER_PREFIX = 20  # a minted user's name begins with this many characters of the infraID


async def leftovers(aws: Aws, infra_id: str, cluster_id: str, config: Config[Any, Any] | None) -> list[Leftover]:
    def is_owned(described: Json) -> bool:
        tags = tags_of(described)
        has_cluster_id = cluster_id != "" and tags.get(names.CLUSTER_ID_KEY) == cluster_id
        return ownership.has_installer_mark(tags, infra_id) or has_cluster_id

    return [
        *await or_unseen("IAM roles", Order.LAST, _roles(aws, infra_id, is_owned)),
        *await or_unseen("IAM users", Order.LAST, _users(aws, infra_id, is_owned)),
        *(await or_unseen("tags on your roles", Order.LAST, _shared(aws, infra_id, config)) if config else ()),
    ]


async def _roles(aws: Aws, infra_id: str, is_owned: Callable[[Json], bool]) -> list[Leftover]:
    found = []
    for pool in POOLS:
        role, profile = names.role(infra_id, pool), names.profile(infra_id, pool)
        if owns_role := is_owned(await aws.iam_get("Role", role)):
            found.append(Leftover(name=f"role {role}", remove=partial(_delete_role, aws, role), order=Order.LAST))
        described = await aws.iam_get("InstanceProfile", profile)
        held = [held_role["RoleName"] for held_role in described.get("Roles", ())]
        # Early releases of openshift-install tagged the role alone.
        if is_owned(described) or (owns_role and role in held):
            remove = partial(_delete_profile, aws, profile, held)
            found.append(Leftover(name=f"instance profile {profile}", remove=remove, order=Order.NETWORK))
    return found


async def _users(aws: Aws, infra_id: str, is_owned: Callable[[Json], bool]) -> list[Leftover]:
    found = []
    # IAM has no search, but an account's users fill five pages at most.
    for name in (user["UserName"] for user in await aws.iam_list("ListUsers", "Users")):
        if name.startswith(infra_id[:USER_PREFIX]) and is_owned(await aws.iam_get("User", name)):
            found.append(Leftover(name=f"user {name}", remove=partial(_delete_user, aws, name), order=Order.LAST))
    return found


async def _shared(aws: Aws, infra_id: str, config: Config[Any, Any]) -> list[Leftover]:
    """Return the cluster's tags on the user's own roles and profiles. openshift-install sets those."""
    given = {("Role", pool.settings.iam_role) for pool in config.pools}
    given |= {("InstanceProfile", pool.settings.iam_profile) for pool in config.pools}
    found, key = [], ownership.cluster_key(infra_id)
    for kind, name in sorted(given):
        if name and tags_of(await aws.iam_get(kind, name)).get(key) == ownership.SHARED:
            untag = partial(aws.if_present, "iam", f"Untag{kind}", **{f"{kind}Name": name}, TagKeys=[key])
            found.append(Leftover(name=f"shared {kind} {name}", remove=untag, order=Order.LAST, verb="untag"))
    return found


async def _delete_profile(aws: Aws, name: str, roles: list[str]) -> None:
    for role in roles:
        await aws.if_present("iam", "RemoveRoleFromInstanceProfile", InstanceProfileName=name, RoleName=role)
    await aws.if_present("iam", "DeleteInstanceProfile", InstanceProfileName=name)


async def _delete_role(aws: Aws, name: str) -> None:
    await _strip(aws, "Role", name)
    await aws.if_present("iam", "DeleteRole", RoleName=name)


async def _delete_user(aws: Aws, name: str) -> None:
    await _strip(aws, "User", name)
    for key in await aws.iam_list("ListAccessKeys", "AccessKeyMetadata", UserName=name):
        await aws.if_present("iam", "DeleteAccessKey", UserName=name, AccessKeyId=key["AccessKeyId"])
    await aws.if_present("iam", "DeleteUser", UserName=name)


async def _strip(aws: Aws, kind: str, name: str) -> None:
    """Remove every policy from a role or a user."""
    subject = {f"{kind}Name": name}
    for policy in await aws.iam_list(f"List{kind}Policies", "PolicyNames", **subject):
        await aws.if_present("iam", f"Delete{kind}Policy", **subject, PolicyName=policy)
    for policy in await aws.iam_list(f"ListAttached{kind}Policies", "AttachedPolicies", **subject):
        await aws.if_present("iam", f"Detach{kind}Policy", **subject, PolicyArn=policy["PolicyArn"])
