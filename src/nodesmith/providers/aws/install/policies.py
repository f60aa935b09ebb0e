"""What a cluster's machines may ask of AWS."""

from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.install.config.model import MASTER
from nodesmith.providers.aws import ownership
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


def trust(region: str) -> Json:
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


def _where(key: str, value: object) -> Json:
    return {"Resource": "*", "Condition": {"StringEquals": {key: value}}}


def _allow(service: str, actions: str) -> Json:
    return {"Effect": "Allow", "Action": [f"{service}:{each}" for each in actions.split()], "Resource": ["*"]}


def _document(*statements: Json) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}
