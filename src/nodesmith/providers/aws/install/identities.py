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
from nodesmith.providers.aws.install.context import BuildContext, Step, infra_resource
from nodesmith.providers.aws.permissions import ELB, TABLE, condition_of, policy

# These actions are for OpenShift's cloud controller manager and volume drivers.
MASTER_EC2 = """Describe* CreateTags ModifyInstanceAttribute CreateVolume AttachVolume ModifyVolume DetachVolume
DeleteVolume CreateSecurityGroup AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress DeleteSecurityGroup"""
MASTER_BALANCING = """Describe* AddTags CreateLoadBalancer ModifyLoadBalancerAttributes DeleteLoadBalancer
AttachLoadBalancerToSubnets DetachLoadBalancerFromSubnets ApplySecurityGroupsToLoadBalancer SetSecurityGroups
ConfigureHealthCheck CreateLoadBalancerListeners DeleteLoadBalancerListeners CreateLoadBalancerPolicy
SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener RegisterInstancesWithLoadBalancer
DeregisterInstancesFromLoadBalancer CreateListener ModifyListener DeleteListener CreateTargetGroup ModifyTargetGroup
ModifyTargetGroupAttributes DeleteTargetGroup RegisterTargets DeregisterTargets"""


def resources(context: BuildContext) -> list[InfraResource]:
    """Return the roles, policies and profiles to create. Those that the user supplies are used as they are."""
    made, distribution = [], context.cluster.distribution
    pools = [pool for pool in context.config.pools if not pool.settings.iam_profile]
    profiles = [_profile(context, pool) for pool in pools]
    for pool in pools:
        if not pool.settings.iam_role:
            made.append(_role(context, pool))
            if distribution.runs_cloud_controller or (
                distribution.needs_cloud_access and pool is context.config.masters
            ):
                made.append(_policy(context, pool, [profile.name for profile in profiles]))
    return made + profiles


def trust_policy(region: str) -> Json:
    service = "ec2.amazonaws.com.cn" if region.startswith("cn-") else "ec2.amazonaws.com"
    return _document({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"})


def for_cloud_controller(role: str) -> Json:
    if role == MASTER:
        return _document(_allow("ec2", MASTER_EC2), _allow(ELB, MASTER_BALANCING), _allow("kms", "DescribeKey"))
    return _document(_allow("ec2", "DescribeInstances DescribeRegions"))


def for_nodesmith(infra_id: str, roles: Sequence[str]) -> Json:
    """Return the policy that gives the controllers their permissions.

    It is limited to this cluster's instances, volumes, hosts and balancers, and to passing its own roles.
    """
    key, partition = ownership.cluster_key(infra_id), roles[0].split(":")[1]
    instances = f"arn:{partition}:ec2:*:*:instance/*"
    tagged = {"Resource": [instances, f"arn:{partition}:ec2:*:*:volume/*"]}
    ours, as_ours = (_where(f"aws:{source}Tag/{key}", ownership.OWNED) for source in ("Resource", "Request"))

    def scopes(permission: str) -> list[Json]:
        match permission:
            case "ec2:RunInstances":
                # A launch is judged for each resource that it touches: image, subnet, groups, interface and volumes.
                return [{"NotResource": instances}, as_ours | {"Resource": instances}]
            case "ec2:AllocateHosts":
                return [as_ours]
            case "ec2:CreateTags":
                return [_where("ec2:CreateAction", ["RunInstances", "AllocateHosts"]), ours | tagged]
            case "ec2:DeleteTags":
                return [ours | tagged]
            case "iam:PassRole":
                return [{"Resource": list(roles)}]
        if condition := condition_of(permission):  # KMS is granted on every key, as any may be the account's default
            return [{"Resource": "*", "Condition": condition}]
        is_listing = permission.partition(":")[2].startswith(("Describe", "GetServiceQuota"))
        return [{"Resource": "*"} if is_listing else ours]

    return policy((permission, scope) for permission in sorted(TABLE.permissions()) for scope in scopes(permission))


async def _read_own(context: BuildContext, kind: str, name: str) -> Json:
    if (found := await context.aws.iam_get(kind, name)) and not context.is_ours(tags_of(found)):
        raise InvalidConfiguration(f"{name} exists, and is not tagged as this cluster's")
    return found


def _role(context: BuildContext, pool: Pool[AwsPool]) -> InfraResource:
    name = names.role(context.cluster.infra_id, pool.role)

    async def look() -> Presence:
        return Presence.READY if await _read_own(context, "Role", name) else Presence.ABSENT

    trust = json.dumps(trust_policy(context.aws.region))
    create = partial(
        context.aws.call,
        "iam",
        "CreateRole",
        RoleName=name,
        AssumeRolePolicyDocument=trust,
        Tags=listed(context.tags(name)),
    )
    return infra_resource(f"role {name}", look, create)


def _profile(context: BuildContext, pool: Pool[AwsPool]) -> InfraResource:
    name, iam = names.profile(context.cluster.infra_id, pool.role), partial(context.aws.call, "iam")
    role = pool.settings.iam_role or names.role(context.cluster.infra_id, pool.role)

    async def look() -> Presence | Step:
        if not (profile := await _read_own(context, "InstanceProfile", name)):
            return Presence.ABSENT
        if profile["Roles"]:
            return Presence.READY
        return partial(_add_role, context, name, role)

    create = partial(iam, "CreateInstanceProfile", InstanceProfileName=name, Tags=listed(context.tags(name)))
    return infra_resource(f"instance profile {name}", look, create, [] if pool.settings.iam_role else [f"role {role}"])


async def _add_role(context: BuildContext, profile: str, role: str) -> None:
    try:
        await context.aws.call("iam", "AddRoleToInstanceProfile", InstanceProfileName=profile, RoleName=role)
    except NoCapacity as error:
        # A profile holds one role. This is how IAM says that it has it, while reads still deny that.
        raise error.recast(InvalidConfiguration) from None


def _policy(context: BuildContext, pool: Pool[AwsPool], profiles: list[str]) -> InfraResource:
    name = context.name(f"{pool.role}-policy")
    subject = {"RoleName": names.role(context.cluster.infra_id, pool.role), "PolicyName": name}

    async def look() -> Presence:
        return Presence.READY if await context.aws.if_present("iam", "GetRolePolicy", **subject) else Presence.ABSENT

    async def create() -> None:
        if context.cluster.distribution.runs_cloud_controller:
            document = for_cloud_controller(pool.role)
        else:
            document = for_nodesmith(context.cluster.infra_id, await _role_arns(context))
        await context.aws.call("iam", "PutRolePolicy", **subject, PolicyDocument=json.dumps(document))

    return infra_resource(f"policy {name}", look, create, profiles)


async def _role_arns(context: BuildContext) -> list[str]:
    arns = set()
    for pool in context.config.pools:
        name = pool.settings.iam_profile or names.profile(context.cluster.infra_id, pool.role)
        if not (roles := (await context.aws.iam_get("InstanceProfile", name)).get("Roles")):
            raise InvalidConfiguration(f"the instance profile {name} has no role")
        arns.add(roles[0]["Arn"])
    return sorted(arns)


def _where(key: str, value: object) -> Json:
    return {"Resource": "*", "Condition": {"StringEquals": {key: value}}}


def _allow(service: str, actions: str) -> Json:
    return {"Effect": "Allow", "Action": [f"{service}:{action}" for action in actions.split()], "Resource": ["*"]}


def _document(*statements: Json) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}
