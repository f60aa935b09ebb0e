"""Working under a role, and telling what a role allows."""

import contextlib
import json
import re

import pytest

from nodesmith.cloud.audit import Answer, Quota
from nodesmith.cloud.errors import Forbidden, Unauthorized
from nodesmith.providers.aws.audit import quota_of
from nodesmith.providers.aws.install.identities import for_nodesmith
from nodesmith.providers.aws.permissions import TABLE
from nodesmith.providers.aws.sdk import Sdk
from tests.providers.aws.ec2 import REGION
from tests.providers.aws.iam import ELB, KEY_USE
from tests.providers.aws.wire import Refusal
from tests.support.backend import ROLES

PERMISSIONS = sorted(TABLE.permissions())
NO_DRY_RUN = {
    *(each for each in PERMISSIONS if each.startswith("kms:")),
    *(f"{ELB}:{each}" for each in ("RegisterTargets", "DeregisterTargets", "RegisterInstancesWithLoadBalancer")),
    *("ec2:AllocateHosts", "ec2:ReleaseHosts", "iam:CreateServiceLinkedRole"),
}
MASTER = {
    "loadBalancers": [{"name": name, "type": "network"} for name in ("api-int", "api-ext")],
    "blockDevices": [{"ebs": {"encrypted": True, "kmsKey": {"id": "alias/nodes"}}}],
    "publicIp": False,
}


@pytest.mark.parametrize("role", ROLES)
async def test_a_master_comes_and_goes_with_nothing_refused(cloud, backend, role):
    backend.role = set(backend.roles[role])
    machine = cloud.machine(**MASTER)

    await machine.create()
    await machine.maintain()
    (instance,) = backend.ec2.instances.values()
    assert instance.state == "running"
    assert backend.elb.targets == {"api-int": {instance.ip}, "api-ext": {instance.id}}
    await machine.delete()

    assert (backend.refused, backend.elb.targets["api-int"], await backend.leftovers()) == ([], set(), [])


@pytest.mark.parametrize("permission", ["ec2:RunInstances", "ec2:CreateTags", "iam:PassRole", f"{ELB}:RegisterTargets"])
async def test_a_refusal_names_the_permission(cloud, backend, permission):
    backend.role.remove(permission)
    machine = cloud.machine(**MASTER)

    async def start():
        await machine.create()
        await machine.maintain()

    with pytest.raises(Forbidden) as raised:
        await start()

    assert raised.value.permission == permission


async def test_a_region_that_may_not_be_checked_is_tried(cloud, backend):
    backend.role.remove("ec2:DescribeRegions")

    assert await cloud.machine(placement={"region": "xx-new-1"}).plan()
    assert cloud.env.gone_without[0][0] == "ec2:DescribeRegions"


async def answers(cloud, permissions=PERMISSIONS, **spec):
    verdicts = await cloud.provider.try_permissions(cloud.machine(**spec).object, permissions)
    assert not any(re.search(r"\d{3}", each.reason) for each in verdicts.values()), "it holds an id"
    return {permission: verdict.answer for permission, verdict in verdicts.items()}


async def test_the_whole_role_is_granted_wherever_aws_can_tell_and_nothing_changes(cloud, backend):
    backend.add_instance("worker-b")
    before = await backend.leftovers()

    found = await answers(cloud)

    assert found == {each: Answer.UNCHECKED if each in NO_DRY_RUN else Answer.GRANTED for each in PERMISSIONS}
    assert (await backend.leftovers(), backend.traffic.changes) == (before, {})


async def test_each_missing_permission_is_refused_or_has_no_dry_run(cloud, backend):
    backend.add_instance("worker-b")
    for permission in PERMISSIONS:
        backend.role = set(PERMISSIONS) - {permission}
        expected = Answer.UNCHECKED if permission in NO_DRY_RUN else Answer.REFUSED
        assert await answers(cloud, [permission]) == {permission: expected}


@pytest.mark.parametrize("permission", ["ec2:DescribeInstances", "ec2:DescribeSubnets", "iam:PassRole"])
async def test_no_other_permission_is_blamed_for_one_that_is_missing(cloud, backend, permission):
    backend.role.remove(permission)

    assert [each for each, answer in (await answers(cloud)).items() if answer is Answer.REFUSED] == [permission]


async def test_passing_a_role_is_unchecked_without_a_profile(cloud):
    assert await answers(cloud, ["iam:PassRole"], iamInstanceProfile=None) == {"iam:PassRole": Answer.UNCHECKED}


async def test_an_endpoint_that_ignores_dry_runs_is_sent_no_change(cloud, backend):
    backend.add_instance("worker-b")
    backend.honours_dry_runs = False

    found = await answers(cloud, ["ec2:RunInstances", "ec2:TerminateInstances"])

    assert (set(found.values()), backend.traffic.changes) == ({Answer.UNCHECKED}, {})


@pytest.mark.parametrize("action", ["RunInstances", "TerminateInstances"])
async def test_an_endpoint_that_ignores_one_actions_dry_runs_keeps_the_instances_that_it_had(cloud, backend, action):
    master = backend.add_instance("master-0")
    backend.never_dry.add(action)

    found = await answers(cloud, [f"ec2:{action}"])

    assert [each for each in backend.ec2.instances.values() if each.state in ("pending", "running")] == [master]
    assert found == {f"ec2:{action}": Answer.UNCHECKED}


@pytest.mark.parametrize(
    ("url", "is_aws"),
    [
        ("https://ec2.us-east-1.amazonaws.com", True),
        ("https://vpce-1.ec2.cn-north-1.vpce.amazonaws.com.cn:443/", True),
        ("https://ec2.us-east-1.api.aws", True),
        ("https://ec2.amazonaws.com.example.test", False),
        ("http://127.0.0.1:4566/ec2.amazonaws.com", False),
    ],
)
def test_whose_an_endpoint_is(url, is_aws):
    with contextlib.closing(Sdk()) as sdk:
        assert sdk.is_awss_own(url) is is_aws


async def test_a_quota_that_the_account_lacks_shows_that_quotas_may_be_read(cloud, backend):
    backend.ec2.quotas.clear()

    assert set((await answers(cloud, ["servicequotas:GetServiceQuota"])).values()) == {Answer.GRANTED}


async def test_an_outage_is_no_verdict_and_bad_credentials_are_no_missing_permission(cloud, backend):
    backend.refusals["DescribeVpcs"] = Refusal("Unavailable", "Later.", 503)
    assert await answers(cloud, ["ec2:DescribeVpcs"]) == {"ec2:DescribeVpcs": Answer.UNCHECKED}

    await backend.rotate_credentials()
    with pytest.raises(Unauthorized) as raised:
        await answers(cloud)
    assert not isinstance(raised.value, Forbidden)


async def test_a_quota_counts_the_running_vcpus_of_its_class_and_market(cloud, backend):
    backend.add_instance("theirs", "another-cluster")
    backend.add_instance("stopped", state="stopped")
    backend.add_instance("spot", InstanceMarketOptions={"MarketType": "spot"})
    backend.add_instance("on-a-host", Placement={"Tenancy": "host"})

    async def quotas(**spec):
        return await cloud.provider.quotas(cloud.machine(**spec).object)

    standard = Quota(name="On-Demand Standard vCPUs", place=REGION, limit=64, used=4, each=2)
    assert await quotas(instanceType="m5.large") == [standard]
    assert [(each.limit, each.used) for each in await quotas(spotMarketOptions={})] == [(32, 4)]
    assert [(each.limit, each.used) for each in await quotas(instanceType="g5g.16xlarge")] == [(0, 0)]
    assert await quotas(instanceType="g5g.16xlarge", spotMarketOptions={}) == []
    backend.role.remove("servicequotas:GetServiceQuota")
    with pytest.raises(Forbidden):
        await quotas()


async def test_a_cluster_with_its_own_endpoint_for_ec2_alone_asks_no_other_service(cloud, backend):
    cloud.env.platforms["aws"] = {"serviceEndpoints": [{"name": "ec2", "url": backend.url}]}

    assert await cloud.provider.quotas(cloud.machine().object) == []
    await answers(cloud)

    assert not backend.sent("GetServiceQuota") + backend.sent("DescribeTargetGroups")


@pytest.mark.parametrize(
    ("name", "quota"),
    [("d3.xlarge", "Standard"), ("dl1.24xlarge", "DL"), ("im4gn.large", "Standard"), ("inf2.xlarge", "Inf")],
)
def test_a_types_quota(name, quota):
    assert quota_of(name, spot=False)[1] == f"On-Demand {quota} vCPUs"


@pytest.mark.parametrize("installer", [False, True])
def test_the_printed_policy_has_the_tables_permissions_and_fits_iams_limit(installer):
    text = TABLE.role(installer=installer)

    actions = [action for each in json.loads(text)["Statement"] for action in each["Action"]]
    assert sorted(actions) == sorted(TABLE.permissions(installer=installer))
    assert len("".join(text.split())) <= 6144


def test_kubeadms_masters_get_the_table_for_their_own_cluster_and_may_use_any_key_through_ec2():
    role = "arn:aws:iam::111122223333:role/demo-worker-role"
    statements = for_nodesmith("demo", [role])["Statement"]

    granted = {action: each for each in statements for action in each["Action"]}
    assert granted.keys() == TABLE.permissions()
    for permission in KEY_USE:  # the account's default key is named in no config
        assert granted[permission]["Resource"] == "*"
        assert "kms:ViaService" in granted[permission]["Condition"]["StringLike"]
    assert granted["iam:PassRole"]["Resource"] == [role]
    for each in statements:
        is_open = each.get("Resource") == "*" and "Condition" not in each
        assert not is_open or all(":Describe" in action or ":GetServiceQuota" in action for action in each["Action"])
