"""Launching an instance: one insert, whose operation is read only if the instance does not come up.

GCE shows an instance before it has found room for it, and takes it away again if there is none. Success therefore shows
in the fleet's listing, at no cost for each Machine, and only the operation knows the cause of a failure.
"""

import hashlib
import re
import uuid
from dataclasses import replace
from datetime import timedelta

import msgspec

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.clock import backoff
from nodesmith.cloud.errors import NAME_FIELD, CloudError, Forbidden, InvalidConfiguration, MissingInput, Transient
from nodesmith.cloud.inputs import read_user_data
from nodesmith.cloud.provider import Waiting, launch_token
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.cluster import ClusterSettings
from nodesmith.providers.gcp.errors import ALREADY_EXISTS, NOT_READY
from nodesmith.providers.gcp.fleet import GceInstance
from nodesmith.providers.gcp.names import NAME, NAME_RULE
from nodesmith.providers.gcp.operations import Operation
from nodesmith.providers.gcp.ownership import CLUSTER_ID_RULE, owner_key, owners
from nodesmith.providers.gcp.permissions import DISK_NAMES, is_granted_by_name
from nodesmith.providers.gcp.plan import LaunchPlan, make_plan
from nodesmith.providers.gcp.request import InsertRequest, disposable_mark
from nodesmith.providers.gcp.scope import Scope
from nodesmith.providers.gcp.spec import GcpSpec
from nodesmith.specs.model import parse_spec

INSERT = "instances.insert"
OPERATION_NOTE = "operation"  # the key of the operation's name in the record's progress
READ_LAG = 30.0
RECHECK = 10.0
# Seconds between attempts. The queue's backoff cannot serve, since each wait for an operation resets it.
FIRST_RETRY, LONGEST_RETRY = 10.0, 300.0
SHORTEST_SECRET = 8  # hiding a shorter value would garble messages
# How the random names end that each kind of set gives its Machines. An adopted Machine can have any name.
RANDOM_NAMES = {
    "MachineSet": re.compile(r".*[bcdfghj-np-tv-xz24-9]{5}"),
    "ControlPlaneMachineSet": re.compile(r".*-[bcdfghj-np-tv-xz24-9]{5}-[0-9]+"),
}
# IAM says that a new service account can take a minute or more to be usable, and a change up to seven.
ACCOUNT_LAG = timedelta(minutes=7)
UNKNOWN_ACCOUNT = re.compile(r"service ?account.*(not found|does not exist)", re.IGNORECASE)


class _Disk(Resource, frozen=True):
    description: str = ""


async def plan_launch(scope: Scope, machine: Machine) -> LaunchPlan:
    """Resolve what the launch needs, and raise whatever would stop it. Nothing is created."""
    spec = parse_spec(GcpSpec, machine.provider_spec())
    if not NAME.fullmatch(machine.name):
        raise InvalidConfiguration(f"it becomes the instance's name, which must have {NAME_RULE}", field=NAME_FIELD)
    if owner_key(cluster := scope.location.cluster) is None:
        raise InvalidConfiguration(f"the cluster's id {cluster!r} {CLUSTER_ID_RULE}")
    _refuse_namesake(scope, machine)
    plan = await make_plan(spec, scope.location.project, ClusterSettings.read(scope.env), scope.lookups)
    await _insert_call(scope, machine, spec, plan)  # whatever it lacks is reported now, with no launch in doubt
    try:
        await _await_disk_names(scope, machine, spec, plan)
    except Forbidden as refusal:
        scope.env.go_without(machine, refusal, DISK_NAMES.without)
        return msgspec.structs.replace(plan, disk_suffix=hashlib.sha256(machine.uid.encode()).hexdigest()[:10])
    return plan


async def launch(scope: Scope, machine: Machine) -> Waiting:
    """Send this attempt's insert, or check on it.

    An unknown service account is a missing input while the Machine is young, since the account may be new too.
    """
    try:
        return await _launch(scope, machine)
    except InvalidConfiguration as error:
        created = machine.metadata.creation_timestamp
        if not UNKNOWN_ACCOUNT.search(str(error)):
            raise
        if created is None or scope.env.clock.now() - created >= ACCOUNT_LAG:
            raise
        problem = f"{error.problem} (a new service account may take a few minutes to become usable)"
        raise replace(error.recast(MissingInput), problem=problem) from None


async def _launch(scope: Scope, machine: Machine) -> Waiting:
    _refuse_namesake(scope, machine)
    if (instance := scope.fleet.last_seen(machine.name)) and instance.coming_up:
        return Waiting(WaitReason.LAUNCHING, f"the instance is {instance.status}")
    if instance:
        known = await attempts_operation(scope, machine)
    else:
        known = await _noted_operation(scope, machine)
    operation = known or await _insert(scope, machine)
    if operation and (error := _outcome(scope, operation, instance)):
        if instance and not _name_is_taken(error) and not await _remove_failed_instance(scope, machine, operation):
            message = f"removing the instance of a launch that failed: {error}"
            return Waiting(WaitReason.LAUNCHING, message, RECHECK, {}, {OPERATION_NOTE: operation.name})
        scope.fleet.expect_nothing(machine.name)
        record = machine.record()
        attempts = record.attempt + 1 if record else 1
        raise replace(error, ends_attempt=True, retry_after=backoff(attempts, FIRST_RETRY, LONGEST_RETRY))
    scope.fleet.expect_arrival(machine.name)
    progress = {OPERATION_NOTE: operation.name} if operation else None
    message = "Compute Engine has accepted the launch, and is working on it"
    return Waiting(WaitReason.LAUNCHING, message, RECHECK, {}, progress)


def request_id(machine: Machine) -> str:
    """Return the id that makes this attempt's insert idempotent.

    GCE answers a repeated id with the first operation. Once it has forgotten that operation, it refuses the name as
    taken. The Machine's UID itself cannot serve, since upstream sends that with its delete.
    """
    return str(uuid.uuid5(uuid.NAMESPACE_OID, launch_token(machine)))


async def attempts_operation(scope: Scope, machine: Machine) -> Operation | None:
    """Find this attempt's operation, whose name can be lost with a reply.

    Return None if nothing was sent, or if it ended over an hour ago and is forgotten.
    """
    return await _noted_operation(scope, machine) or await scope.operations.requested_as(request_id(machine))


async def _noted_operation(scope: Scope, machine: Machine) -> Operation | None:
    """Read the operation whose name is stored in the Machine's record, if there is one."""
    record = machine.record()
    name = record.progress.get(OPERATION_NOTE, "") if record else ""
    return await scope.operations.named(name) if NAME.fullmatch(name) else None


def may_yet_show(scope: Scope, operation: Operation) -> bool:
    """Say whether reads that deny this insert's instance may still change their answer."""
    if not operation.done:
        return True
    recent = operation.end_time is not None and scope.env.clock.now() - operation.end_time < timedelta(seconds=READ_LAG)
    return recent and operation.failure(INSERT) is None


def _namesake_error(instance: GceInstance, scope: Scope) -> InvalidConfiguration:
    claimants = ", ".join(sorted(owners(instance.labels)))
    whose = f"belongs to the cluster {claimants}" if claimants else "has no cluster's label"
    advice = f"if it is this Machine's, label it {owner_key(scope.env.cluster_id)}=owned"
    problem = f"the instance {instance.name} in {scope.location.zone} {whose}, and is left alone"
    return InvalidConfiguration(problem, field=NAME_FIELD, hint=advice, ends_attempt=True)


def _refuse_namesake(scope: Scope, machine: Machine) -> None:
    """Raise if the Machine's name is taken by an instance that is not its own."""
    if (instance := scope.fleet.last_seen(machine.name)) and not scope.fleet.belongs(instance, machine):
        raise _namesake_error(instance, scope)


async def _await_disk_names(scope: Scope, machine: Machine, spec: GcpSpec, plan: LaunchPlan) -> None:
    """Raise MissingInput while a disposable disk's name is taken.

    GCE attaches a disk that already has a new one's name, and would then delete it with the instance.
    """
    random_name = RANDOM_NAMES.get(machine.controller.kind) if machine.controller else None
    if random_name and random_name.fullmatch(machine.name):
        return
    for index, disk in enumerate(sorted(spec.disks, key=lambda disk: not disk.boot)):
        if not plan.disposes_of(disk):
            continue
        name = f"{machine.name}-{index}" if index else machine.name
        if not NAME.fullmatch(name):
            continue  # too long for any disk to have
        found = await scope.account.read(Call("disks.get", f"{scope.location.zone_path}/disks/{name}"), _Disk)
        if found and found.description != disposable_mark(machine):
            problem = f"the disk {name} exists already in {scope.location.zone}, and would be deleted with the instance"
            raise MissingInput(f"{problem}: delete it, rename the Machine, or write `autoDelete: false` to use it")


async def _remove_failed_instance(scope: Scope, machine: Machine, failed: Operation) -> bool:
    """Remove a failed insert's instance, and return True once it is gone.

    Until then, a new attempt would take it for its own. GCE removes it after a stock-out, but leaves it stopped after a
    preemption.
    """

    async def next_change() -> Call | None:
        instance = await scope.fleet.named(machine.name, fresh=True)
        if instance is None or instance.status != "TERMINATED" or not scope.fleet.belongs(instance, machine):
            return None
        scope.fleet.expect_departure(machine.name)
        return Call("instances.delete", f"{scope.location.zone_path}/instances/{machine.name}", "DELETE")

    return await scope.operations.delete(failed.name, next_change) and scope.fleet.last_seen(machine.name) is None


async def _insert(scope: Scope, machine: Machine) -> Operation | None:
    """Send the insert.

    Return None if the name is taken: by an earlier try, or by somebody else's instance, which the next read will show.
    """
    if (plan := LaunchPlan.of(machine)) is None:
        raise Transient("the plan in status.providerStatus is damaged: delete the Machine")
    call = await _insert_call(scope, machine, parse_spec(GcpSpec, machine.provider_spec()), plan)
    try:
        return await scope.account.call(call, Operation)
    except CloudError as error:
        # Google names the missing permission, and not the condition that withholds it.
        is_by_name = isinstance(error, Forbidden) and is_granted_by_name(error.permission)
        if is_by_name and not machine.name.startswith(prefix := f"{scope.env.cluster_id}-"):
            hint = f"the role that `nodesmith install` grants covers only Machines whose names begin with {prefix}"
            raise replace(error, problem=f"{error.problem} ({hint})") from None
        if not _name_is_taken(error):
            raise
        return None


def _outcome(scope: Scope, operation: Operation, instance: GceInstance | None) -> CloudError | None:
    """Return why this attempt will give no instance, or None while it may."""
    if error := operation.failure(INSERT):
        return error.recast(Transient) if _name_is_taken(error) else error
    if instance is None and not may_yet_show(scope, operation):
        return Transient("the instance was deleted before it had started")
    return None


def _name_is_taken(error: CloudError) -> bool:
    """Say whether the error is about the instance's name. The same codes can also be about a disk or a subnetwork."""
    return error.code in ALREADY_EXISTS | NOT_READY and "/instances/" in str(error)


async def _insert_call(scope: Scope, machine: Machine, spec: GcpSpec, plan: LaunchPlan) -> Call:
    user_data = await _user_data(scope, machine, spec)
    request = InsertRequest(machine, spec, plan, scope.location, ClusterSettings.read(scope.env).labels, user_data)
    private = [value for value in request.metadata().values() if len(value) >= SHORTEST_SECRET]
    path, query = f"{scope.location.zone_path}/instances", {"requestId": request_id(machine)}
    return Call(INSERT, path, "POST", request.body(), query, private=private)


async def _user_data(scope: Scope, machine: Machine, spec: GcpSpec) -> str:
    name = spec.user_data_secret.name if spec.user_data_secret else None
    if not name:
        return ""
    try:
        return (await read_user_data(scope.env, machine, name)).decode()
    except UnicodeDecodeError:
        problem = "is not UTF-8 text, which is all that GCE's metadata can hold"
        raise MissingInput(f"the user data in the Secret {machine.namespace}/{name} {problem}") from None
