"""Finds out which permissions an identity has, by EC2's dry runs and by reads, and how much of a quota is used."""

import re
from collections import Counter
from collections.abc import Collection

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.audit import Answer, Quota, Verdict
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, Unauthorized
from nodesmith.cloud.provider import Environment, launch_token
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.formats import exactly
from nodesmith.providers.aws.permissions import ELB
from nodesmith.providers.aws.plan import launch_request, make_plan
from nodesmith.providers.aws.scope import Scope
from nodesmith.providers.aws.spec import AwsSpec, Market, Tenancy
from nodesmith.specs.model import parse_spec

WOULD_SUCCEED = "DryRunOperation"
NO_SUCH_INSTANCE = "i-00000000000000000"
NO_SUCH_TAG = "nodesmith-dry-run"  # so that an endpoint that ignores DryRun deletes nothing
GRANTED, REFUSED = Verdict(Answer.GRANTED), Verdict(Answer.REFUSED)
LAUNCH_PERMISSIONS = ("ec2:RunInstances", "ec2:CreateTags", "iam:PassRole")

QUOTA_SERVICE = "service-quotas"
STANDARD_QUOTA = "L-1216C47A"
NO_SUCH_QUOTA = "NoSuchResourceException"
# Each row has the start of a type's name, its class, and the quota codes for on-demand and spot. The first match wins.
QUOTA_CLASSES = (
    ("mac", "Mac", "", ""),  # only on dedicated hosts
    ("dl", "DL", "L-6E869C2A", "L-85EED4F7"),
    ("hpc", "HPC", "L-F7808C92", ""),
    ("inf", "Inf", "L-1945791B", "L-B5D1601B"),
    ("trn", "Trn", "L-2C3B7624", "L-6B0D517C"),
    ("g|vt", "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    ("f", "F", "L-74FC7D96", "L-88CF9481"),
    ("p", "P", "L-417A185B", "L-7212CCBC"),
    ("u", "High Memory", "L-43DA4232", ""),
    ("x", "X", "L-7295265B", "L-E3A00192"),
    ("[acdhimrtz]", "Standard", STANDARD_QUOTA, "L-34B43A08"),
)

# The service and parameters of each read that is not simply tried as a dry run.
READS: dict[str, tuple[str, Json]] = {
    "ec2:DescribeHosts": ("ec2", {"MaxResults": 5}),
    "ec2:DescribeImages": ("ec2", {"DryRun": True, "Owners": ["self"]}),
    f"{ELB}:DescribeLoadBalancers": ("elbv2", {"PageSize": 1}),
    f"{ELB}:DescribeTargetGroups": ("elbv2", {"PageSize": 1}),
    "servicequotas:GetServiceQuota": (QUOTA_SERVICE, {"ServiceCode": "ec2", "QuotaCode": STANDARD_QUOTA}),
}


class Audit:
    """Tries the permissions of one Machine's credentials, once."""

    def __init__(self, env: Environment, scope: Scope, machine: Machine) -> None:
        self._env = env
        self._scope = scope
        self._machine = machine

    async def verdicts(self, permissions: Collection[str]) -> dict[str, Verdict]:
        asks_about_launch = any(permission in permissions for permission in LAUNCH_PERMISSIONS)
        launching = await self._launch() if asks_about_launch else {}
        return {permission: launching.get(permission) or await self._verdict(permission) for permission in permissions}

    async def _verdict(self, permission: str) -> Verdict:
        action = permission.partition(":")[2]
        if permission in READS:
            service, parameters = READS[permission]
            return await self._try(service, action, **parameters)
        if permission.startswith("ec2:Describe"):
            return await self._try("ec2", action, DryRun=True)
        if permission in ("ec2:TerminateInstances", "ec2:GetConsoleOutput", "ec2:DeleteTags"):
            return await self._on_an_instance(action)
        if permission == f"{ELB}:DescribeTargetHealth":
            return await self._target_health()
        return _unchecked("AWS has no dry run for it")

    async def _try(self, service: str, action: str, /, **parameters: object) -> Verdict:
        if not await self._scope.account.reaches(service):
            return _unchecked("the cluster names an endpoint for EC2, and none for this service")
        try:
            await self._scope.account.call(service, action, **parameters)
        except Forbidden:
            return REFUSED
        except CloudError as error:
            # IAM is asked before a quota is looked up.
            return GRANTED if error.code in (WOULD_SUCCEED, NO_SUCH_QUOTA) else _failed("the trial", error)
        return GRANTED

    async def _launch(self) -> dict[str, Verdict]:
        """Dry-run the spec's own request, since a policy may depend on its subnet, image or tags."""
        try:
            if obstacle := await self._dry_run_obstacle():
                return dict.fromkeys(LAUNCH_PERMISSIONS, obstacle)
            request = await self._launch_request()
        except CloudError as error:
            return dict.fromkeys(LAUNCH_PERMISSIONS, _failed("preparing a dry run of the launch", error))
        verdicts = dict.fromkeys(LAUNCH_PERMISSIONS, GRANTED)
        try:
            reply = await self._scope.account.call("ec2", "RunInstances", **request, DryRun=True)
        except Forbidden as refusal:
            verdicts = dict.fromkeys(
                LAUNCH_PERMISSIONS, _unchecked("a dry run of the launch stops at its first refusal")
            )
            if refusal.permission in verdicts:
                return verdicts | {refusal.permission: REFUSED}
            return verdicts | {"ec2:RunInstances": Verdict(Answer.REFUSED, "or a permission that the launch implies")}
        except CloudError as error:
            if error.code != WOULD_SUCCEED:
                return dict.fromkeys(LAUNCH_PERMISSIONS, _failed("a dry run of the launch", error))
        else:
            return dict.fromkeys(LAUNCH_PERMISSIONS, await self._undo_launch(reply))
        if "IamInstanceProfile" not in request:
            verdicts["iam:PassRole"] = _unchecked("the spec names no instance profile")
        return verdicts

    async def _undo_launch(self, launched: Json) -> Verdict:
        """Terminate the instance that a dry run really launched."""
        try:
            ids = [instance.id for instance in launched["Instances"]]
            await self._scope.account.call("ec2", "TerminateInstances", InstanceIds=ids)
        except CloudError:
            return _unchecked("this endpoint ignored DryRun and launched an instance, which you must terminate")
        return _unchecked("this endpoint ignored DryRun and launched an instance, which has been terminated")

    async def _launch_request(self) -> Json:
        machine, scope, settings = self._machine, self._scope, ClusterSettings.read(self._env)
        spec = parse_spec(AwsSpec, machine.provider_spec())
        request = launch_request(
            spec,
            await make_plan(spec, scope.lookups),
            settings,
            token=launch_token(machine),
            tags=ownership.machine_tags(machine.name, scope.location.cluster, spec.tags, settings),
            user_data=b"",
            host_id=spec.placement.host.user_provided_id if spec.placement.host else None,
        )
        del request["ClientToken"]  # a trial must not spend a real Machine's token
        return request

    async def _on_an_instance(self, action: str) -> Verdict:
        """Dry-run an action on one of the cluster's instances.

        EC2 judges these only for an instance that exists, and a policy may allow just the cluster's.
        """
        owned = ownership.owned_filter(self._scope.location.cluster)
        filters = [owned, exactly("instance-state-name", "running", "stopped")]
        try:
            if action == "TerminateInstances" and (obstacle := await self._termination_obstacle()):
                return obstacle
            found = await self._scope.account.collect(
                "DescribeInstances", "Instances", Filters=filters, MaxResults=1000
            )
        except CloudError as error:
            return _failed("finding an instance to try it on", error)
        if not found:
            return _unchecked("the cluster has no instance to try it on")
        if action == "TerminateInstances":
            return await self._try("ec2", action, InstanceIds=[found[0].id], DryRun=True)
        if action == "DeleteTags":
            return await self._try("ec2", action, Resources=[found[0].id], Tags=[{"Key": NO_SUCH_TAG}], DryRun=True)
        return await self._try("ec2", action, InstanceId=found[0].id, DryRun=True)

    async def _target_health(self) -> Verdict:
        try:
            reachable = await self._scope.account.reaches("elbv2")
            reply = await self._scope.account.call("elbv2", "DescribeTargetGroups", PageSize=1) if reachable else {}
        except CloudError as error:
            return _failed("finding a target group to try it on", error)
        if not (groups := reply.get("TargetGroups")):
            return _unchecked("no target group was found to try it on")
        return await self._try("elbv2", "DescribeTargetHealth", TargetGroupArn=groups[0]["TargetGroupArn"])

    async def _dry_run_obstacle(self) -> Verdict | None:
        """Return a verdict if dry runs are unsafe here.

        An imitation of EC2 may ignore DryRun, and would then really launch. A read exposes most of them.
        """
        try:
            await self._scope.account.call("ec2", "DescribeInstances", DryRun=True, MaxResults=5)
        except CloudError as error:
            if error.code == WOULD_SUCCEED:
                return None
            raise
        return _unchecked("this endpoint ignores DryRun")

    async def _termination_obstacle(self) -> Verdict | None:
        """Return a verdict if a dry run of terminating is unsafe here.

        An imitation may honour DryRun for other actions only, so it is first tried on no instance.
        """
        if await self._scope.account.is_at_aws():
            return None
        if obstacle := await self._dry_run_obstacle():
            return obstacle
        try:
            await self._scope.account.call("ec2", "TerminateInstances", InstanceIds=[NO_SUCH_INSTANCE], DryRun=True)
        except Forbidden:
            return Verdict(Answer.REFUSED, "unless it is limited to certain instances, which are not tried outside AWS")
        except CloudError as error:
            if error.code == WOULD_SUCCEED:
                return None
            if not error.code.startswith("InvalidInstanceID"):
                raise
        return _unchecked("this endpoint is not AWS's own, and may ignore DryRun")


def quota_of(instance_type: str, *, spot: bool) -> tuple[str, str]:
    """Return the quota's code and name. The code is empty if none is known."""
    for start, name, on_demand_code, spot_code in QUOTA_CLASSES:
        if re.match(start, instance_type):
            return (spot_code, f"Spot {name} vCPUs") if spot else (on_demand_code, f"On-Demand {name} vCPUs")
    return "", ""


async def quotas(scope: Scope, spec: AwsSpec) -> list[Quota]:
    """Return the limit on running vCPUs that applies to the spec, if there is one.

    Each of EC2's limits covers a class of instance types in one market and one region.
    """
    # A reservation was counted when it was made, and hosts have limits of their own.
    if spec.capacity_reservation_id or spec.placement.host or spec.placement.tenancy is Tenancy.HOST:
        return []
    size = await scope.lookups.instance_type(spec.instance_type)
    code, name = quota_of(size.type, spot=spec.market is Market.SPOT)
    if not code or not await scope.account.reaches(QUOTA_SERVICE):
        return []
    try:
        reply = await scope.account.call(QUOTA_SERVICE, "GetServiceQuota", ServiceCode="ec2", QuotaCode=code)
    except CloudError as error:
        if error.code == NO_SUCH_QUOTA:
            return []
        raise
    used = await _used_vcpus(scope, code)
    return [Quota(name=name, place=scope.location.region, limit=reply["Quota"]["Value"], used=used, each=size.cpus)]


def _unchecked(reason: str) -> Verdict:
    return Verdict(Answer.UNCHECKED, reason)


def _failed(step: str, error: CloudError) -> Verdict:
    """Return the verdict for a step that failed.

    AWS's own words hold ids, so only the code is told. Bad credentials end the audit.
    """
    if isinstance(error, Unauthorized) and not isinstance(error, Forbidden):
        raise error
    cause = error.code or ("a fault in the spec" if isinstance(error, InvalidConfiguration) else "no answer")
    return _unchecked(f"{step} met {cause}")


async def _used_vcpus(scope: Scope, code: str) -> int:
    filters = [exactly("instance-state-name", "pending", "running"), exactly("tenancy", "default", "dedicated")]
    running = await scope.account.collect("DescribeInstances", "Instances", Filters=filters, MaxResults=1000)
    counted = Counter(instance.type for instance in running if quota_of(instance.type, spot=instance.spot)[0] == code)
    return sum([count * (await scope.lookups.instance_type(name)).cpus for name, count in counted.items()])
