"""Launches the instance of a plan: it obtains a host if one is needed, and then makes one idempotent call."""

import contextlib
from dataclasses import replace

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import NOT_A_QUOTA, CloudError, InvalidConfiguration, MissingInput, NoAddress, Transient
from nodesmith.cloud.inputs import read_user_data
from nodesmith.cloud.provider import Environment, Waiting
from nodesmith.providers.aws import ownership
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.errors import TOKEN_MISMATCH
from nodesmith.providers.aws.fleet import Claim
from nodesmith.providers.aws.plan import LaunchPlan, launch_request, make_plan
from nodesmith.providers.aws.scope import Scope
from nodesmith.providers.aws.spec import AwsSpec
from nodesmith.specs.model import parse_spec

HOST_RECHECK = 2.0
LOOKED_UP_AND_GONE = {
    "InvalidAMIID.NotFound",
    "InvalidAMIID.Unavailable",
    "InvalidGroup.NotFound",
    "InvalidSubnetID.NotFound",
}
# EC2 also gives these codes for something that was made a moment ago.
MAY_BE_LAG = {
    *LOOKED_UP_AND_GONE,
    "InvalidCapacityReservationId.NotFound",
    "InvalidHostID.NotFound",
    "InvalidKeyPair.NotFound",
    "InvalidPlacementGroup.Unknown",
}
SUBNET_FULL = "InsufficientFreeAddressesInSubnet"
UNUSABLE_HOST = "InvalidHostState"
HOST_LIMIT = 600.0  # seconds for which a host that cannot be read may refuse a launch


async def user_data_of(env: Environment, machine: Machine, spec: AwsSpec) -> bytes:
    name = spec.user_data_secret.name if spec.user_data_secret else None
    return await read_user_data(env, machine, name) if name else b""


async def launch(env: Environment, scope: Scope, machine: Machine) -> Waiting:
    """Take the next step towards the Machine's instance, and return what to wait for."""
    claim = scope.claim(machine)
    if claim.ids:
        return _await_instance(scope, claim, {})
    if (plan := LaunchPlan.of(machine)) is None:
        raise Transient("the plan in status.providerStatus is damaged: delete the Machine")
    spec, settings = parse_spec(AwsSpec, machine.provider_spec()), ClusterSettings.read(env)
    user_data = await user_data_of(env, machine, spec)

    host, status = spec.placement.host, {}
    if plan.dynamic_host:
        allocated = await scope.hosts.obtain(machine, plan)
        host_id, status = allocated.id, allocated.status()
        if not allocated.available:
            message = f"waiting for the dedicated host {host_id}" if host_id else "exchanging the dedicated host"
            return Waiting(WaitReason.ALLOCATING_HOST, message, HOST_RECHECK, status, preparing=True)
    else:
        host_id = host.user_provided_id if host else None
        if host_id:
            await scope.hosts.share(machine, host_id)

    instance_tags = ownership.machine_tags(machine.name, scope.location.cluster, spec.tags, settings)
    request = launch_request(
        spec, plan, settings, token=claim.token, tags=instance_tags, user_data=user_data, host_id=host_id
    )
    try:
        reply = await scope.account.run_instances(scope.launcher, request)
    except CloudError as error:
        if error.code == TOKEN_MISMATCH:
            return await _after_mismatch(scope, machine, claim, status)
        if error.may_have_acted:  # it may have had the token's own parameters, so earlier reads prove nothing now
            scope.waits.start_over(machine, TOKEN_MISMATCH)
        raise await _launch_error(scope, machine, spec, plan, error) from None
    scope.waits.start_over(machine, TOKEN_MISMATCH)
    [instance, *_] = reply["Instances"]
    waiting = _await_instance(scope, claim, status | instance.status())
    return replace(waiting, findable=claim.is_tagged(instance) and not status)


async def _after_mismatch(scope: Scope, machine: Machine, claim: Claim, status: Json) -> Waiting:
    """Find out what became of the client token.

    An earlier try had other parameters. Either it made the instance, or it was refused and spent the token.
    """
    reads_are_sure = scope.waits.has_run_out(machine, TOKEN_MISMATCH)
    if instance := await scope.fleet.made_with(claim.token):
        return _await_instance(scope, claim, status | instance.status())
    if reads_are_sure:
        message = "an earlier launch was refused and spent its client token, so the next will have a new one"
        raise Transient(message, code=TOKEN_MISMATCH, ends_attempt=True)
    scope.fleet.expect_launch(claim)
    message = "the request has changed since an earlier try; waiting for EC2 to show whether that made an instance"
    return Waiting(WaitReason.LAUNCHING, message, status=status)


async def _launch_error(
    scope: Scope, machine: Machine, spec: AwsSpec, plan: LaunchPlan, error: CloudError
) -> CloudError:
    """Return the error to raise for a refused launch."""
    if error.code == "IdempotentInstanceTerminated":
        return replace(error.recast(Transient), ends_attempt=True)
    if error.code == SUBNET_FULL:
        scope.lookups.forget_subnets(spec.subnet, spec.placement.availability_zone)
        subnet = await scope.lookups.subnet(spec.subnet, spec.placement.availability_zone)
        if subnet.id != plan.subnet_id and not subnet.full:
            return MissingInput(f"{plan.subnet_id} has no free address, so {subnet.id} will be used")
        advice = f"{NOT_A_QUOTA}: free some addresses, or let `subnet` match another"
        return error.recast(NoAddress).with_hint(advice)
    if error.code == UNUSABLE_HOST and plan.dynamic_host and scope.waits.has_run_out(machine, error.code, HOST_LIMIT):
        return replace(error.recast(Transient), ends_attempt=True).with_hint("another host will be allocated")
    if not isinstance(error, InvalidConfiguration):
        return error
    if error.code in LOOKED_UP_AND_GONE and await _is_outdated(scope, spec, plan):
        return error.recast(MissingInput).with_hint("the spec now resolves to another, which will be used")
    if _may_be_lag(error) and not scope.waits.has_run_out(machine, error.code):
        return error.recast(MissingInput).with_hint("waiting up to two minutes, in case it was only just made")
    if plan.dynamic_host:
        # The Machine is about to fail, and its host would be billed until somebody deleted it.
        with contextlib.suppress(CloudError):
            await scope.hosts.release(machine)
            # Only an empty host is released, so no earlier try made an instance.
            return replace(error, ends_attempt=True)
    return error


def _may_be_lag(refusal: CloudError) -> bool:
    """Say whether the refusal may be of something that was only just made.

    A profile that EC2 does not know yet, or knows without its role, has no code of its own.
    """
    words = str(refusal).lower().replace(" ", "")
    is_profile = refusal.code == "InvalidParameterValue" and "iaminstanceprofile" in words
    return is_profile or refusal.code in MAY_BE_LAG


async def _is_outdated(scope: Scope, spec: AwsSpec, plan: LaunchPlan) -> bool:
    """Say whether the spec now resolves to something other than the plan.

    A remembered look-up must not fail a Machine whose spec is sound.
    """
    scope.lookups.forget()
    try:
        return not plan.resolves_like(await make_plan(spec, scope.lookups))
    except InvalidConfiguration:
        return False


def _await_instance(scope: Scope, claim: Claim, status: Json) -> Waiting:
    scope.fleet.expect_launch(claim)
    # EC2 forgets an instance an hour after its end, which a controller that was down or paused never saw.
    advice = "if that lasts for minutes, it has ended: delete the Machine"
    message = f"EC2 has accepted the launch, and does not list the instance yet; {advice}"
    return Waiting(WaitReason.LAUNCHING, message, status=status)
