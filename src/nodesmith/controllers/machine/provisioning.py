"""A Machine's life until it is deleted: find its instance or launch one, and keep the record true."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.conditions import SETTLED, Severity, unmet
from nodesmith.api.core import Json
from nodesmith.api.machine import EMPTY, MACHINES, Machine, Phase
from nodesmith.api.record import Existence, Record, Shortage
from nodesmith.clock import jittered
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput, NoCapacity, Throttled
from nodesmith.cloud.plan import NoMatch
from nodesmith.cloud.provider import Access, Instance, Provider, Stage, Waiting
from nodesmith.controllers.machine import decisions, ownership, reports
from nodesmith.controllers.machine.accounts import Accounts
from nodesmith.controllers.machine.decisions import Seen, Step
from nodesmith.controllers.machine.fallbacks import Fallbacks
from nodesmith.controllers.machine.offerings import Wait
from nodesmith.controllers.machine.read_lag import ReadLagTracker
from nodesmith.controllers.state.cluster import ClusterState, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.report import Report, status_patch
from nodesmith.kube.queue import Outcome, Recheck, Retry
from nodesmith.plugin import Plugin
from nodesmith.specs.fallback import Option, describe, substituted, vet

RESYNC = 600
RECHECK = 30


@dataclass
class _Pass:
    """What one reconcile has learnt so far."""

    machine: Machine
    record: Record
    plugin: Plugin
    provider: Provider
    access: Access
    instance: Instance | None
    doubtful: bool  # as of before the read, since a doubt that lapsed during it says nothing of its answer


class Provisioning:
    def __init__(
        self,
        cluster: ClusterState,
        env: ClusterEnvironment,
        accounts: Accounts,
        read_lags: ReadLagTracker,
        on_started: Callable[[str], None],
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._env = env
        self._accounts = accounts
        self._read_lags = read_lags
        self._on_started = on_started
        self._fallbacks = Fallbacks(cluster, read_lags, env.wake)

    async def advance(self, machine: Machine, record: Record | None) -> Outcome:
        if record and record.existence is Existence.FOREIGN:
            message = f"spec.providerID: {machine.spec.provider_id} belongs to another Machine; leave it out of a copy"
            return await self._fail(machine, reports.invalid(None, record, message))
        never_launched = record is None or (record.existence is Existence.UNLAUNCHED and record.plan is None)
        if never_launched and (omission := decisions.omission(machine)):
            self._cluster.events.warning(MACHINES, machine, "FailedValidate", omission)
            await self._cluster.report(machine, Report(conditions=(unmet(SETTLED, "Incomplete", omission),)))
            return None
        clearing = record is not None and record.shortage is Shortage.CLEARING and not machine.provisioned
        try:
            current = await self._look(self._fallbacks.as_leaving(machine) if clearing else machine, record)
            if refusal := self._not_ours(current):
                return await self._fail(machine, refusal)
            if clearing:
                return await self._fallbacks.clear(machine, current.record, current.provider, current.instance)
        except CloudError as error:
            if never_launched and isinstance(error, InvalidConfiguration):
                return await self._fail(machine, reports.invalid(None, record, str(error)))
            return await self._unreadable(machine, record, error)
        return await self._act(current)

    async def _unreadable(self, machine: Machine, record: Record | None, error: CloudError) -> Outcome:
        provider_id = machine.spec.provider_id
        if record and provider_id and ownership.is_stray_copy(self._env, machine, record, error):
            message = ownership.stray_copy(machine, record, self._env.cluster_id, error)
            return await self._fail(machine, reports.invalid(None, ownership.disowned(record, provider_id), message))
        self._warn(machine, error)
        await self._cluster.report(machine, reports.unreadable(record, error))
        return Retry(error.retry_after or 0)

    async def _look(self, machine: Machine, record: Record | None) -> _Pass:
        plugin, provider = await self._env.provider_for(machine)
        location = await provider.locate(machine)
        doubtful = self._read_lags.remaining(machine, record, provider.read_lag) > 0
        record = record or Record(Existence.UNLAUNCHED)
        reading = await self._accounts.read(machine, record, provider)
        # Until something is there, a corrected spec may still move the Machine.
        if reading.instance is not None:
            record = replace(record, provider=plugin.name, location=location)
            record = ownership.sighted(record, reading.instance, self._env.cluster_id, reading.access.credentials)
        return _Pass(machine, record, plugin, provider, reading.access, reading.instance, doubtful)

    def _not_ours(self, current: _Pass) -> Report | None:
        """Return the failure of a Machine whose instance, or whose launch under way, is another cluster's."""
        machine, record, instance, cluster_id = current.machine, current.record, current.instance, self._env.cluster_id
        if instance is not None:
            if ownership.is_proven(self._env, machine, instance):
                return None
            message = ownership.lack_of_evidence(instance, cluster_id)
            return reports.invalid(None, ownership.disowned(record, instance.provider_id), message)
        if record.plan is None or machine.provisioned or ownership.may_clear_up(self._env, machine, record):
            return None
        message = (
            f"status.providerStatus: the launch was planned by the cluster {ownership.claimed_cluster(machine, record)}"
            f", but this cluster is {cluster_id}"
        )
        return reports.invalid(None, record, message)

    async def _act(self, current: _Pass) -> Outcome:
        machine, record, instance = current.machine, current.record, current.instance
        provisioned = machine.provisioned or record.existence is Existence.SEEN
        lost = provisioned and instance is None
        seen = Seen(
            stage=instance.stage if instance else None,
            provisioned=provisioned,
            planned=record.plan is not None,
            under_way=current.doubtful or bool(record.progress),
            long_missing=self._read_lags.long_missing(machine, current.provider.read_lag, missing=lost),
        )
        match decisions.next_step(seen):
            case Step.RECORD:
                assert instance is not None
                return await self._record(current, instance)
            case Step.FAIL if instance and self._fallbacks.outlives(machine, record, current.plugin, instance):
                return await self._fallbacks.start_over(machine, record, current.plugin, instance)
            case Step.FAIL:
                return await self._fail(machine, reports.lost(machine, current.plugin, record, instance))
            case Step.CONFIRM_LOSS:
                await self._cluster.report(machine, reports.missing(record))
                return Recheck(RECHECK)
            case Step.AWAIT_READS:
                message = (
                    "an earlier controller may have launched an instance; waiting for the cloud's reads to show it"
                )
                condition = unmet(SETTLED, "LaunchInDoubt", message, Severity.INFO)
                await self._cluster.report(machine, Report(conditions=(condition,), record=record))
                return Recheck(RECHECK)
            case Step.LAUNCH if instance and record.shortage and record.existence is Existence.UNLAUNCHED:
                # A read shows only now what the abandoned attempt left.
                await self._cluster.report(machine, Report(record=replace(record, shortage=Shortage.CLEARING)))
                return Recheck(0)
            case step:
                try:
                    if step is Step.PLAN and await self._has_moved(current):
                        return await self._vacate(current)
                    if step is Step.PLAN and (wait := await self._plan_an_option(current)):
                        return wait
                    return await self._launch(current)
                except CloudError as error:
                    return await self._refused(current, self._unless_lag(current, error))

    def _unless_lag(self, current: _Pass, error: CloudError) -> CloudError:
        """What was made together with the Machine may not be listed yet."""
        created, lag = current.machine.metadata.creation_timestamp, current.provider.read_lag
        if isinstance(error, NoMatch) and created and (self._clock.now() - created).total_seconds() < lag:
            return MissingInput(f"{error}; waiting up to {lag:.0f} s, in case it was only just made", code=error.code)
        return error

    async def _has_moved(self, current: _Pass) -> bool:
        """Whether the spec was pointed elsewhere after a refusal, such as to a region that has capacity."""
        if current.instance is not None or not current.record.location:
            return False
        unrecorded = replace(current.machine, status=replace(current.machine.status, provider_status=EMPTY))
        return await current.provider.locate(unrecorded) != current.record.location

    async def _vacate(self, current: _Pass) -> Outcome:
        """Clear the old place of side resources before forgetting it."""
        machine, record = current.machine, current.record
        if wait := await current.provider.terminate(machine, None):
            settled = reports.waiting(wait.reason, wait.message, None, self._clock.now())
            await self._cluster.report(machine, Report(conditions=(settled,)))
            return Recheck(wait.recheck)
        await self._cluster.report(machine, Report(record=Record(Existence.UNLAUNCHED, attempt=record.attempt + 1)))
        return Recheck(0)

    async def _plan_an_option(self, current: _Pass) -> Outcome:
        """None once a plan is stored. With no fallback, the only option is the spec as it is."""
        machine, record = current.machine, current.record
        option = record.fallback if current.instance else self._fallbacks.choose(machine, record, current.plugin)
        if isinstance(option, Wait):
            if option.shortage:
                error = NoCapacity(f"no option of the policy is to be had: {option.shortage}")
                await self._cluster.report(machine, reports.refused(current.plugin, record, error))
            return Recheck(option.seconds)
        try:
            return None if await self._plan(current, option) else Recheck(0)
        except InvalidConfiguration as error:
            if option is None or current.instance:
                raise
            # If the spec itself is at fault, it is for that to fail the Machine.
            await current.provider.plan(machine)
            self._fallbacks.refuse(machine, option, error)
            return Recheck(0)

    async def _plan(self, current: _Pass, option: Option) -> bool:
        """Store what the launch will be. False if the Machine changed meanwhile, and nothing may be sent."""
        machine, old = current.machine, current.record
        if current.instance is None and (problem := decisions.wrong_cluster(machine, self._env.cluster_id)):
            raise InvalidConfiguration(problem)
        if option:
            await vet(current.provider, machine, option, current.plugin.load_rules())
        plan = await current.provider.plan(_as_launched(current, option))
        record = replace(
            old,
            existence=Existence.IN_DOUBT,
            provider=current.plugin.name,
            location=await current.provider.locate(machine),
            plan=plan,
            attempt=old.attempt + (old.plan is not None and (old.plan, old.fallback) != (plan, option)),
            fallback=option,
            shortage=None,
            account=current.access.account,
            credentials=current.access.credentials,
        )
        unchanged = True

        def store(latest: Machine) -> Json | None:
            nonlocal unchanged
            unchanged = _same_intent(latest, machine)
            return status_patch(latest, reports.planned(latest, record), self._clock.now()) if unchanged else None

        stored = await self._cluster.machines.update(machine, store, "status")
        if unchanged:
            current.machine, current.record = stored, record
            self._read_lags.dispel(stored)
        return unchanged

    async def _launch(self, current: _Pass) -> Outcome:
        machine = current.machine
        before = self._read_lags.last_launch(machine, current.record)
        may_have_acted = True
        wait: Waiting | CloudError
        try:
            wait = await current.provider.launch(_as_launched(current, current.record.fallback))
        except CloudError as error:
            may_have_acted, wait = error.may_have_acted, error
        finally:
            self._read_lags.note_launch(machine, self._clock.monotonic() if may_have_acted else before)
        if isinstance(wait, CloudError):
            return await self._launch_refused(current, wait)
        if not current.record.account:  # an empty account may have had no way to tell its id before
            with contextlib.suppress(CloudError):
                current.record = replace(current.record, account=(await current.provider.access(machine)).account)
        if current.record.shortage:  # it has been accepted after all
            current.record = replace(current.record, shortage=None)
        await self._cluster.report(machine, reports.launching(machine, current.record, wait, self._clock.now()))
        return Recheck(wait.recheck)

    async def _launch_refused(self, current: _Pass, error: CloudError) -> Outcome:
        machine, record, plugin = current.machine, current.record, current.plugin
        if not self._fallbacks.moves_on(machine, record, plugin, error):
            self._fallbacks.stock.note(machine, record.fallback)
            return await self._refused(current, error)
        self._warn(machine, error)
        remnant = current.instance is not None
        return await self._fallbacks.give_up(machine, record, plugin, error, remnant=remnant, doubtful=current.doubtful)

    async def _refused(self, current: _Pass, error: CloudError) -> Outcome:
        machine, record = current.machine, current.record
        if error.ends_attempt:
            self._read_lags.dispel(machine)
            record = replace(record, attempt=record.attempt + 1, progress={})
        # No spec fails a Machine that has, or may have, an instance.
        if isinstance(error, InvalidConfiguration) and (
            error.ends_attempt or not (current.instance or current.doubtful)
        ):
            existence = Existence.SEEN if current.instance else Existence.UNLAUNCHED
            record = replace(record, existence=existence)
            return await self._fail(machine, reports.invalid(current.plugin, record, str(error)))
        self._warn(machine, error)
        await self._cluster.report(machine, reports.refused(current.plugin, record, error))
        if isinstance(error, Throttled) and error.retry_after:
            return Recheck(error.retry_after)  # the limiter gives out the turns, and a backoff would leave some unused
        return Retry(error.retry_after or 0)

    async def _record(self, current: _Pass, instance: Instance) -> Outcome:
        machine, suffix = current.machine, current.plugin.event_suffix
        substitute = current.record.fallback
        known_state = machine.metadata.annotations.get(keys.INSTANCE_STATE_ANNOTATION)
        if current.record.existence is Existence.IN_DOUBT:
            self._cluster.events.routine(MACHINES, machine, f"Create{suffix}", f"Created Machine {machine.name}")
            self._fallbacks.stock.note(machine, substitute)
            if substitute:
                self._cluster.events.normal(MACHINES, machine, "FellBack", f"launched as {describe(substitute)}")
        elif machine.status.phase == Phase.RUNNING and known_state != instance.state:
            self._cluster.events.normal(MACHINES, machine, f"Update{suffix}", f"The instance is {instance.state}")
        machine = await self._cluster.machines.update(machine, lambda latest: reports.identity_patch(latest, instance))
        report = reports.existing(machine, current.plugin, current.record, instance, self._clock.now())
        await self._cluster.report(machine, report)
        if instance.stage is not Stage.STARTED:
            return Recheck(RECHECK)
        self._on_started(machine.name)
        return Recheck(decisions.on_the_beat(jittered(RESYNC), self._clock.monotonic()))

    async def _fail(self, machine: Machine, report: Report) -> Outcome:
        machine = await self._cluster.report(machine, report)
        reason = "FailedUpdate" if machine.provisioned else "FailedCreate"
        self._cluster.events.warning(MACHINES, machine, reason, report.error_message)
        self._cluster.failures.of_provisioning(machine, report.error_reason or "InstanceMissing")
        await self._cluster.machines.update(machine, lambda latest: reports.state_patch(latest, "Unknown"))
        return None

    def _warn(self, machine: Machine, error: CloudError) -> None:
        reason = "FailedUpdate" if machine.provisioned else "FailedCreate"
        self._cluster.events.warning(MACHINES, machine, reason, f"{error.reason}: {error}")
        self._cluster.failures.of_provisioning(machine, error.reason)


def _as_launched(current: _Pass, option: Option) -> Machine:
    return substituted(current.machine, option, current.plugin.load_rules()) if option else current.machine


def _same_intent(latest: Machine, planned_for: Machine) -> bool:
    return (
        not (latest.deleting or is_paused(latest))
        and keys.FINALIZER in latest.metadata.finalizers
        and latest.metadata.generation == planned_for.metadata.generation
        and latest.cluster_id == planned_for.cluster_id
        and latest.record() == planned_for.record()
    )
