"""Creates the IAM roles, policies and instance profiles of masters and workers.

The policies say what a cluster's machines may ask of AWS. IAM is global, and its reads lag behind its writes.
"""

import json
from collections.abc import Sequence
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, NoCapacity
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.formats import listed, tags_of
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.config import AwsPool
from nodesmith.providers.aws.install.context import BuildContext, Step, part
from nodesmith.providers.aws.permissions import ELB, TABLE, condition_of, policy

# For OpenShift's cloud controller manager and volume drivers.
MASTER_EC2 = """Describe* CreateTags ModifyInstanceAttribute CreateVolume AttachVolume ModifyVolume DetachVolume
DeleteVolume CreateSecurityGroup AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress DeleteSecurityGroup"""
MASTER_BALANCING = """Describe* AddTags CreateLoadBalancer ModifyLoadBalancerAttributes DeleteLoadBalancer
AttachLoadBalancerToSubnets DetachLoadBalancerFromSubnets ApplySecurityGroupsToLoadBalancer SetSecurityGroups
ConfigureHealthCheck CreateLoadBalancerListeners DeleteLoadBalancerListeners CreateLoadBalancerPolicy
SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener RegisterInstancesWithLoadBalancer
DeregisterInstancesFromLoadBalancer CreateListener ModifyListener DeleteListener CreateTargetGroup ModifyTargetGroup
ModifyTargetGroupAttributes DeleteTargetGroup RegisterTargets DeregisterTargets"""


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


def trust_policy(region: str) -> Json:
    service = "ec2.amazonaws.com.cn" if region.startswith("cn-") else "ec2.amazonaws.com"
    return _document({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"})


def for_cloud_controller(role: str) -> Json:
    if role == MASTER:
        return _document(_allow("ec2", MASTER_EC2), _allow(ELB, MASTER_BALANCING), _allow("kms", "DescribeKey"))
    return _document(_allow("ec2", "DescribeInstances DescribeRegions"))


def for_nodesmith(infra_id: str, roles: Sequence[str]) -> Json:
    """The controllers' permissions, on this cluster's instances, hosts and balancers alone, and for its own roles."""
    key, partition = ownership.cluster_key(infra_id), roles[0].split(":")[1]
    instances = f"arn:{partition}:ec2:*:*:instance/*"
    ours, as_ours = (_where(f"aws:{source}Tag/{key}", ownership.OWNED) for source in ("Resource", "Request"))

    def scopes(permission: str) -> list[Json]:
        match permission:
            case "ec2:RunInstances":
                # A launch is judged for each resource that it touches: image, subnet, groups, interface and volumes.
                return [{"NotResource": instances}, as_ours | {"Resource": instances}]
            case "ec2:AllocateHosts":
                return [as_ours]
            case "ec2:CreateTags":
                return [_where("ec2:CreateAction", ["RunInstances", "AllocateHosts"]), ours | {"Resource": instances}]
            case "iam:PassRole":
                return [{"Resource": list(roles)}]
        if condition := condition_of(permission):  # such as on every key, since the account's default may be any
            return [{"Resource": "*", "Condition": condition}]
        is_listing = permission.partition(":")[2].startswith(("Describe", "GetServiceQuota"))
        return [{"Resource": "*"} if is_listing else ours]

    return policy((permission, scope) for permission in sorted(TABLE.permissions()) for scope in scopes(permission))


async def _read_own(works: BuildContext, kind: str, name: str) -> Json:
    if (found := await works.aws.iam_get(kind, name)) and not works.is_ours(tags_of(found)):
        raise InvalidConfiguration(f"{name} exists, and is not tagged as this cluster's")
    return found


def _role(works: BuildContext, pool: Pool[AwsPool]) -> InfraResource:
    name = names.role(works.cluster.infra_id, pool.role)

    async def look() -> Presence:
        return Presence.READY if await _read_own(works, "Role", name) else Presence.ABSENT

    trust = json.dumps(trust_policy(works.aws.region))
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
            document = for_cloud_controller(pool.role)
        else:
            document = for_nodesmith(works.cluster.infra_id, await _role_arns(works))
        await works.aws.call("iam", "PutRolePolicy", **subject, PolicyDocument=json.dumps(document))

    return part(f"policy {name}", look, create, profiles)


async def _role_arns(works: BuildContext) -> list[str]:
    arns = set()
    for pool in works.config.pools:
        name = pool.settings.iam_profile or names.profile(works.cluster.infra_id, pool.role)
        if not (roles := (await works.aws.iam_get("InstanceProfile", name)).get("Roles")):
            raise InvalidConfiguration(f"the instance profile {name} has no role")
        arns.add(roles[0]["Arn"])
    return sorted(arns)


def _where(key: str, value: object) -> Json:
    return {"Resource": "*", "Condition": {"StringEquals": {key: value}}}


def _allow(service: str, actions: str) -> Json:
    return {"Effect": "Allow", "Action": [f"{service}:{each}" for each in actions.split()], "Resource": ["*"]}


def _document(*statements: Json) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}
