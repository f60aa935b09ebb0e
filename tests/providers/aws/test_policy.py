"""The resources and conditions of the policy that kubeadm's masters get, judged as IAM's reference describes."""

from fnmatch import fnmatchcase

import pytest

from nodesmith.providers.aws.install.identities import for_nodesmith
from tests.providers.aws.ec2 import ACCOUNT, REGION
from tests.providers.aws.iam import ELB
from tests.providers.aws.wire import tag_dict
from tests.support.backend import CLUSTER_ID

ROLE = f"arn:aws:iam::{ACCOUNT}:role/worker"
STATEMENTS = for_nodesmith(CLUSTER_ID, [ROLE])["Statement"]
OURS, THEIRS = ({f"aws:ResourceTag/kubernetes.io/cluster/{each}": "owned"} for each in (CLUSTER_ID, "another"))
TARGET_GROUP = f"arn:aws:{ELB}:{REGION}:{ACCOUNT}:targetgroup/api/1"
KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1"


def ec2(kind):
    return f"arn:aws:ec2:{REGION}:{ACCOUNT}:{kind}/1"


def matches(value, patterns):
    return any(fnmatchcase(value, each) for each in ([patterns] if isinstance(patterns, str) else patterns))


def allows(action, resource, context):
    return any(
        action in each["Action"]
        and (matches(resource, each["Resource"]) if "Resource" in each else not matches(resource, each["NotResource"]))
        and all(
            key in context and matches(context[key], wanted)
            for tests in each.get("Condition", {}).values()
            for key, wanted in tests.items()
        )
        for each in STATEMENTS
    )


async def test_what_the_provider_sends_to_make_a_host_and_an_instance_is_allowed(cloud, backend):
    await cloud.machine(**backend.provider_spec("")).create()

    for action in ("AllocateHosts", "RunInstances"):
        for made in backend.sent(action)[0]["TagSpecification"]:
            context = {f"aws:RequestTag/{key}": value for key, value in tag_dict(made["Tag"]).items()}
            assert allows(f"ec2:{action}", ec2(made["ResourceType"]), context)
            assert allows("ec2:CreateTags", ec2(made["ResourceType"]), context | {"ec2:CreateAction": action})
    assert all(allows("ec2:RunInstances", ec2(kind), {}) for kind in ("image", "subnet", "network-interface"))
    assert allows("iam:PassRole", ROLE, {})
    assert allows("kms:CreateGrant", KEY, {"kms:ViaService": f"ec2.{REGION}.amazonaws.com"})


@pytest.mark.parametrize(
    ("action", "resource"),
    [
        ("ec2:TerminateInstances", ec2("instance")),
        ("ec2:CreateTags", ec2("instance")),
        ("ec2:GetConsoleOutput", ec2("instance")),
        ("ec2:ReleaseHosts", ec2("dedicated-host")),
        (f"{ELB}:RegisterTargets", TARGET_GROUP),
        (f"{ELB}:DeregisterTargets", TARGET_GROUP),
    ],
)
def test_only_what_the_cluster_owns_may_be_touched(action, resource):
    assert [allows(action, resource, tags) for tags in (OURS, THEIRS, {})] == [True, False, False]


@pytest.mark.parametrize(
    ("action", "resource"),
    [
        ("ec2:RunInstances", ec2("instance")),
        ("ec2:AllocateHosts", ec2("dedicated-host")),
        ("iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/admin"),
        ("kms:Decrypt", KEY),
    ],
)
def test_nothing_untagged_is_made_and_no_other_role_or_key_is_used(action, resource):
    assert not allows(action, resource, {})
