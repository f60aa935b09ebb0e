"""The roles and instance profiles of masters and workers. IAM is global, and slow to agree with itself."""

import json
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, NoCapacity
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.config.model import Pool
from nodesmith.providers.aws.install import names, policies
from nodesmith.providers.aws.install.config import AwsPool
from nodesmith.providers.aws.install.context import BuildContext, Step, part
from nodesmith.providers.aws.tags import listed, tags_of


def parts(works: BuildContext) -> list[InfraResource]:
    """What the user supplies is used as it is."""
    made, distribution = [], works.cluster.distribution
    pools = [pool for pool in works.config.pools if not pool.settings.iam_profile]
    profiles = [_profile(works, pool) for pool in pools]
    for pool in pools:
        if not pool.settings.iam_role:
            made.append(_role(works, pool))
            if distribution.runs_cloud_controller or (distribution.needs_cloud_access and pool is works.config.masters):
                made.append(_policy(works, pool, [profile.name for profile in profiles]))
    return made + profiles


async def _read_own(works: BuildContext, kind: str, name: str) -> Json:
    if (found := await works.aws.iam_get(kind, name)) and not works.is_ours(tags_of(found)):
        raise InvalidConfiguration(f"{name} exists, and is not tagged as this cluster's")
    return found


def _role(works: BuildContext, pool: Pool[AwsPool]) -> InfraResource:
    name = names.role(works.cluster.infra_id, pool.role)

    async def look() -> Presence:
        return Presence.READY if await _read_own(works, "Role", name) else Presence.ABSENT

    trust = json.dumps(policies.trust(works.aws.region))
    create = partial(
        works.aws.call,
        "iam",
        "CreateRole",
        RoleName=name,
        AssumeRolePolicyDocument=trust,
        Tags=listed(works.tags(name)),
    )
    return part(f"role {name}", look, create)


def _profile(works: BuildContext, pool: Pool[AwsPool]) -> InfraResource:
    name, iam = names.profile(works.cluster.infra_id, pool.role), partial(works.aws.call, "iam")
    role = pool.settings.iam_role or names.role(works.cluster.infra_id, pool.role)

    async def look() -> Presence | Step:
        if not (profile := await _read_own(works, "InstanceProfile", name)):
            return Presence.ABSENT
        if profile["Roles"]:
            return Presence.READY
        return partial(_add_role, works, name, role)

    create = partial(iam, "CreateInstanceProfile", InstanceProfileName=name, Tags=listed(works.tags(name)))
    return part(f"instance profile {name}", look, create, [] if pool.settings.iam_role else [f"role {role}"])


async def _add_role(works: BuildContext, profile: str, role: str) -> None:
    try:
        await works.aws.call("iam", "AddRoleToInstanceProfile", InstanceProfileName=profile, RoleName=role)
    except NoCapacity as error:
        # A profile holds one role. This is how IAM says that it has it, while reads still deny that.
        raise error.recast(InvalidConfiguration) from None


def _policy(works: BuildContext, pool: Pool[AwsPool], profiles: list[str]) -> InfraResource:
    name = works.name(f"{pool.role}-policy")
    subject = {"RoleName": names.role(works.cluster.infra_id, pool.role), "PolicyName": name}

    async def look() -> Presence:
        return Presence.READY if await works.aws.if_present("iam", "GetRolePolicy", **subject) else Presence.ABSENT

    async def create() -> None:
        if works.cluster.distribution.runs_cloud_controller:
            policy = policies.for_cloud_controller(pool.role)
        else:
            policy = policies.for_nodesmith(works.cluster.infra_id, await _role_arns(works))
        await works.aws.call("iam", "PutRolePolicy", **subject, PolicyDocument=json.dumps(policy))

    return part(f"policy {name}", look, create, profiles)


async def _role_arns(works: BuildContext) -> list[str]:
    arns = set()
    for pool in works.config.pools:
        name = pool.settings.iam_profile or names.profile(works.cluster.infra_id, pool.role)
        if not (roles := (await works.aws.iam_get("InstanceProfile", name)).get("Roles")):
            raise InvalidConfiguration(f"the instance profile {name} has no role")
        arns.add(roles[0]["Arn"])
    return sorted(arns)
