"""A Machine's life until it is deleted: find its instance or launch one, and keep the record true."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.conditions import SETTLED, unmet
from nodesmith.api.core import Json
from nodesmith.api.machine import EMPTY, MACHINES, Machine, Phase
from nodesmith.api.reasons import InstanceEvent, MachineEvent, MachineReason
from nodesmith.api.record import Existence, Record
from nodesmith.clock import jittered
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput, NoCapacity, Throttled
from nodesmith.cloud.plan import NoMatch
from nodesmith.cloud.provider import Access, Instance, Provider, Stage, Waiting
from nodesmith.controllers.machine import decisions, ownership, reports, transitions
from nodesmith.controllers.machine.accounts import Accounts
from nodesmith.controllers.machine.fallbacks import Fallbacks, can_fall_back, has_options
from nodesmith.controllers.machine.launch_reports import LaunchReports
from nodesmith.controllers.machine.offerings import Wait
from nodesmith.controllers.machine.read_lag import ReadLagTracker
from nodesmith.controllers.machine.transitions import (
    Action,
    Disowned,
    Fact,
    Located,
    Observation,
    Planned,
    Read,
    Refused,
    Resumed,
    transition,
)
from nodesmith.controllers.machine.user_data import UserDataNotes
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

    def observe(self, observation: Observation) -> Action:
        """Move the record on, and return what to do. The step that follows stores the record."""
        self.record, action = transition(self.record, observation)
        return action

    def as_launched(self, option: Option) -> Machine:
        return substituted(self.machine, option, self.plugin.load_rules()) if option else self.machine


class Provisioning:
    """Gives a Machine its instance, and keeps the Machine's status true to it.

    Each reconcile reads the cloud, asks `transition` what follows, and takes that step. The steps make the calls and
    the writes, and leave it to `transition` when a launch is safe.
    """

    def __init__(
        self,
        cluster: ClusterState,
        env: ClusterEnvironment,
        accounts: Accounts,
        read_lags: ReadLagTracker,
        user_data: UserDataNotes,
        launch_reports: LaunchReports,
        on_started: Callable[[str], None],
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._env = env
        self._accounts = accounts
        self._read_lags = read_lags
        self._user_data = user_data
        self._launch_reports = launch_reports
        self._on_started = on_started
        self._fallbacks = Fallbacks(cluster, read_lags, env.wake)
        self._publishing: dict[str, str] = {}  # by name: the providerID that is being written

    def is_publishing(self, machine: Machine) -> bool:
        """Say whether the Machine's providerID is the one that the reconcile under way is writing."""
        return self._publishing.get(machine.name) == machine.spec.provider_id

    async def advance(self, machine: Machine, known: Record | None) -> Outcome:
        """Take the Machine's next step. `known` is None if only the cloud can tell whether it has an instance."""
        if known and known.existence is Existence.SEEN:  # before the read, so that it is stored even if that fails
            known = await self._user_data.for_instance(machine, known)
        record = known or transitions.unlaunched()
        _, action = transition(record, Resumed(machine.provisioned))
        if action is Action.LEAVE_ALONE:
            message = f"spec.providerID: {machine.spec.provider_id} belongs to another Machine; leave it out of a copy"
            return await self._fail(machine, reports.invalid(None, record, message))
        untouched = transitions.is_untouched(record)
        if untouched and (omission := decisions.omission(machine)):
            return await self._await_completion(machine, omission)
        clearing = action is Action.CLEAR
        subject = decisions.as_deleted(machine, self._clock.now()) if clearing else machine
        try:
            current = await self._read(subject, record)
            if failure := self._judge_ownership(current):
                return await self._fail(machine, failure)
            if clearing:
                return await self._fallbacks.clear(machine, current.record, current.provider, current.instance)
        except CloudError as error:
            if untouched and isinstance(error, InvalidConfiguration):
                return await self._fail(machine, reports.invalid(None, known, str(error)))
            return await self._report_unreadable(machine, known, error)
        return await self._act_on_read(current)

    async def _await_completion(self, machine: Machine, omission: str) -> Outcome:
        self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_VALIDATE, omission)
        await self._cluster.report(machine, Report(conditions=(unmet(SETTLED, MachineReason.INCOMPLETE, omission),)))
        return None

    # Reading

    async def _read(self, machine: Machine, record: Record) -> _Pass:
        plugin, provider = await self._env.provider_for(machine)
        location = await provider.locate(machine)
        doubtful = self._read_lags.remaining(machine, record, provider.read_lag) > 0
        reading = await self._accounts.read(machine, record, provider)
        if _is_starting(reading.instance):  # publishing it says all that the report of its launch would have
            self._launch_reports.discard(machine)
        machine = await self._launch_reports.store(machine)
        # Until something is there, a corrected spec may still move the Machine.
        if reading.instance is not None:
            record = replace(record, provider=plugin.name, location=location)
            record = ownership.sighted(record, reading.instance, self._env.cluster_id, reading.access.credentials)
        return _Pass(machine, record, plugin, provider, reading.access, reading.instance, doubtful)

    async def _report_unreadable(self, machine: Machine, record: Record | None, error: CloudError) -> Outcome:
        machine = await self._launch_reports.store(machine)
        provider_id = machine.spec.provider_id
        if record and provider_id and ownership.is_stray_copy(self._env, machine, record, error):
            message = ownership.stray_copy(machine, record, self._env.cluster_id, error)
            disowned, _ = transition(record, Disowned(provider_id))
            return await self._fail(machine, reports.invalid(None, disowned, message))
        self._warn(machine, error)
        await self._cluster.report(machine, reports.unreadable(record, error))
        return Retry(error.retry_after or 0)

    def _judge_ownership(self, current: _Pass) -> Report | None:
        """Return the failure of a Machine whose instance, or whose launch under way, is another cluster's."""
        machine, record, instance = current.machine, current.record, current.instance
        cluster_id = self._env.cluster_id
        if instance is not None:
            if ownership.is_proven(self._env, machine, instance):
                return None
            disowned, _ = transition(record, Disowned(instance.provider_id))
            return reports.invalid(None, disowned, ownership.lack_of_evidence(instance, cluster_id))
        if record.plan is None or machine.provisioned or ownership.may_clear_up(self._env, machine, record):
            return None
        message = (
            f"status.providerStatus: the launch was planned by the cluster {ownership.claimed_cluster(machine, record)}"
            f", but this cluster is {cluster_id}"
        )
        return reports.invalid(None, record, message)

    def _describe_read(self, current: _Pass) -> Read:
        machine, instance = current.machine, current.instance
        missing = instance is None and transitions.has_had_instance(current.record, machine.provisioned)
        return Read(
            stage=instance.stage if instance else None,
            provisioned=machine.provisioned,
            doubtful=current.doubtful,
            long_missing=self._read_lags.long_missing(machine, current.provider.read_lag, missing=missing),
            can_fall_back=can_fall_back(self._cluster, machine, current.plugin, instance),
        )

    async def _act_on_read(self, current: _Pass) -> Outcome:
        was_in_doubt = current.record.existence is Existence.IN_DOUBT
        action = current.observe(self._describe_read(current))
        machine, record, instance = current.machine, current.record, current.instance
        match action:
            case Action.PUBLISH:
                assert instance is not None
                self._announce(current, instance, is_new=was_in_doubt)
                return await self._publish(current, instance)
            case Action.RETRACT:
                assert instance is not None
                return await self._fallbacks.retract(machine, record, current.plugin, instance)
            case Action.FAIL:
                return await self._fail(machine, reports.lost(machine, current.plugin, record, instance))
            case Action.CONFIRM_LOSS:
                await self._cluster.report(machine, reports.missing(record))
                return Recheck(RECHECK)
            case Action.AWAIT_READS:
                await self._cluster.report(machine, reports.awaiting_reads(record))
                return Recheck(RECHECK)
            case Action.CLEAR:  # the next reconcile does it, so that the intent is stored first
                await self._cluster.report(machine, Report(record=record))
                return Recheck(0)
        try:
            return await self._work_towards_launch(current, action)
        except CloudError as error:
            return await self._handle_refusal(current, self._allow_for_lag(current, error), launching=False)

    def _announce(self, current: _Pass, instance: Instance, *, is_new: bool) -> None:
        machine, events, suffix = current.machine, self._cluster.events, current.plugin.event_suffix
        substitute = current.record.fallback
        known_state = machine.metadata.annotations.get(keys.INSTANCE_STATE_ANNOTATION)
        if is_new:
            message = f"Created Machine {machine.name}"
            events.routine(MACHINES, machine, InstanceEvent.CREATE.with_suffix(suffix), message)
            self._fallbacks.offerings.note(machine, substitute)
            if substitute:
                events.normal(MACHINES, machine, MachineEvent.FELL_BACK, f"launched as {describe(substitute)}")
        elif machine.status.phase == Phase.RUNNING and known_state != instance.state:
            message = f"The instance is {instance.state}"
            events.normal(MACHINES, machine, InstanceEvent.UPDATE.with_suffix(suffix), message)

    async def _publish(self, current: _Pass, instance: Instance) -> Outcome:
        machine = current.machine
        self._publishing[machine.name] = instance.provider_id
        try:
            machine = await self._cluster.machines.update(machine, lambda new: reports.identity_patch(new, instance))
        finally:
            del self._publishing[machine.name]
        record = await self._user_data.for_instance(machine, current.record)
        report = reports.existing(machine, current.plugin, record, instance, self._clock.now())
        await self._cluster.report(machine, report)
        if instance.stage is not Stage.STARTED:
            return Recheck(RECHECK)
        self._on_started(machine.name)
        return Recheck(decisions.on_the_beat(jittered(RESYNC), self._clock.monotonic()))

    # Launching

    async def _work_towards_launch(self, current: _Pass, action: Action) -> Outcome:
        """Take the steps from `action` up to the launch. Any of them may end the reconcile."""
        if action is Action.LOCATE:
            action = current.observe(await self._locate_spec(current))
        if action is Action.VACATE:
            return await self._vacate(current)
        if action is Action.PLAN:
            if delay := await self._plan_next_option(current):
                return delay
        else:
            assert action is Action.LAUNCH, action
        return await self._launch(current)

    async def _locate_spec(self, current: _Pass) -> Located:
        """Ask where the spec points. After a refusal it may have been edited, such as to a region that has capacity."""
        unrecorded = replace(current.machine, status=replace(current.machine.status, provider_status=EMPTY))
        return Located(await current.provider.locate(unrecorded))

    async def _vacate(self, current: _Pass) -> Outcome:
        """Clear the old place of side resources before forgetting it."""
        machine = current.machine
        if wait := await current.provider.terminate(machine, None):
            settled = reports.waiting(wait.reason, wait.message, None, self._clock.now())
            await self._cluster.report(machine, Report(conditions=(settled,)))
            return Recheck(wait.recheck)
        current.observe(Fact.VACATED)
        await self._cluster.report(machine, Report(record=current.record))
        return Recheck(0)

    async def _plan_next_option(self, current: _Pass) -> Recheck | None:
        """Store a plan, or return when to try again. With no fallback, the only option is the spec as it is."""
        machine, record = current.machine, current.record
        option: Option | Wait = record.fallback
        if current.instance is None:
            option = await self._fallbacks.choose(machine, record, current.plugin, current.provider)
        if isinstance(option, Wait):
            if option.shortage:
                error = NoCapacity(f"none of the policy's fallbacks is available: {option.shortage}")
                await self._cluster.report(machine, reports.refused(current.plugin, record, error))
            return Recheck(option.seconds)
        try:
            planned = await self._plan(current, option)
        except InvalidConfiguration as error:
            if option is None or current.instance:
                raise
            # If the spec itself is at fault, it is for that to fail the Machine.
            await current.provider.plan(machine)
            self._fallbacks.pass_over(machine, option, error)
            return Recheck(0)
        return None if await self._store_plan(current, planned) else Recheck(0)

    async def _plan(self, current: _Pass, option: Option) -> Planned:
        machine, provider = current.machine, current.provider
        if current.instance is None and (problem := decisions.wrong_cluster(machine, self._env.cluster_id)):
            raise InvalidConfiguration(problem)
        if option:
            await vet(provider, machine, option, current.plugin.load_rules())
        plan = await provider.plan(current.as_launched(option))
        return Planned(
            provider=current.plugin.name,
            location=await provider.locate(machine),
            plan=plan,
            option=option,
            account=current.access.account,
            credentials=current.access.credentials,
            user_data=await self._user_data.for_plan(machine),
        )

    async def _store_plan(self, current: _Pass, planned: Planned) -> bool:
        """Store what the launch will be. Return False if the Machine changed meanwhile, and nothing may be sent."""
        record, _ = transition(current.record, planned)
        unchanged = True

        def store(latest: Machine) -> Json | None:
            nonlocal unchanged
            unchanged = _same_intent(latest, current.machine)
            return status_patch(latest, reports.planned(latest, record), self._clock.now()) if unchanged else None

        stored = await self._cluster.machines.update(current.machine, store, "status")
        if unchanged:
            current.machine, current.record = stored, record
            self._read_lags.end_doubt(stored)
        return unchanged

    async def _launch(self, current: _Pass) -> Outcome:
        machine = current.machine
        self._user_data.before_launch(machine)
        answer = await self._send_launch(current)
        current.record = self._user_data.after_launch(machine, current.record, answer)
        if isinstance(answer, CloudError):
            return await self._handle_refusal(current, answer, launching=True)
        if not current.record.account:  # an empty account may have had no way to tell its id before
            with contextlib.suppress(CloudError):
                current.record = replace(current.record, account=(await current.provider.access(machine)).account)
        current.observe(Fact.ACCEPTED)
        report = reports.launching(machine, current.record, answer, self._clock.now())
        if answer.findable and reports.is_freshly_planned(machine, current.record):
            self._launch_reports.put_off(machine, report)
            return Recheck(answer.recheck)
        await self._cluster.report(machine, report)
        return Recheck(answer.recheck)

    async def _send_launch(self, current: _Pass) -> Waiting | CloudError:
        """Call the provider, and note the time unless the call certainly had no effect."""
        machine = current.machine
        before = self._read_lags.last_launch(machine, current.record)
        may_have_acted = True
        try:
            return await current.provider.launch(current.as_launched(current.record.fallback))
        except CloudError as error:
            may_have_acted = error.may_have_acted
            return error
        finally:
            self._read_lags.note_launch(machine, self._clock.monotonic() if may_have_acted else before)

    # Refusals and failures

    def _allow_for_lag(self, current: _Pass, error: CloudError) -> CloudError:
        """Turn a failed look-up into a wait while the Machine is new: what was made with it may not be listed yet."""
        created, lag = current.machine.metadata.creation_timestamp, current.provider.read_lag
        if isinstance(error, NoMatch) and created and (self._clock.now() - created).total_seconds() < lag:
            return error.recast(MissingInput).with_hint(f"waiting up to {lag:.0f} s, in case it was only just created")
        return error

    async def _handle_refusal(self, current: _Pass, error: CloudError, *, launching: bool) -> Outcome:
        machine, plugin, before = current.machine, current.plugin, current.record
        refused = Refused(
            error=error,
            launching=launching,
            shown=current.instance is not None,
            doubtful=current.doubtful,
            has_options=launching and has_options(self._cluster, machine, plugin),
        )
        action = current.observe(refused)
        if current.record.attempt != before.attempt:  # nothing has been sent with the new token
            self._read_lags.end_doubt(machine)
        if action in (Action.CLEAR, Action.FALL_BACK, Action.RETRY_OPTION):
            already_noted = current.doubtful and before.shortage is not None
            if not already_noted:
                self._fallbacks.offerings.note(machine, before.fallback, str(error))
            self._warn(machine, error)
            await self._cluster.report(machine, self._fallbacks.refused(machine, current.record, plugin, str(error)))
            return Retry(error.retry_after or 0) if action is Action.RETRY_OPTION else Recheck(0)
        if launching:  # whatever else is wrong, the probe has met no shortage
            self._fallbacks.offerings.note(machine, before.fallback)
        if action is Action.FAIL:
            return await self._fail(machine, reports.invalid(plugin, current.record, str(error)))
        self._warn(machine, error)
        await self._cluster.report(machine, reports.refused(plugin, current.record, error))
        if isinstance(error, Throttled) and error.retry_after:
            return Recheck(error.retry_after)  # the limiter gives out the turns, and a backoff would leave some unused
        return Retry(error.retry_after or 0)

    async def _fail(self, machine: Machine, report: Report) -> Outcome:
        machine = await self._cluster.report(machine, report)
        self._cluster.events.warning(MACHINES, machine, _failure_event(machine), report.error_message)
        self._cluster.failures.of_provisioning(machine, report.error_reason or MachineReason.INSTANCE_MISSING)
        await self._cluster.machines.update(machine, lambda latest: reports.state_patch(latest, "Unknown"))
        return None

    def _warn(self, machine: Machine, error: CloudError) -> None:
        self._cluster.events.warning(MACHINES, machine, _failure_event(machine), f"{error.reason}: {error}")
        self._cluster.failures.of_provisioning(machine, error.reason)


def _is_starting(instance: Instance | None) -> bool:
    return instance is not None and instance.stage in (Stage.STARTING, Stage.STARTED)


def _failure_event(machine: Machine) -> MachineEvent:
    return MachineEvent.FAILED_UPDATE if machine.provisioned else MachineEvent.FAILED_CREATE


def _same_intent(latest: Machine, planned_for: Machine) -> bool:
    """Say whether a plan that was made for one version of a Machine still holds for the latest."""
    return (
        not (latest.deleting or is_paused(latest))
        and keys.FINALIZER in latest.metadata.finalizers
        and latest.metadata.generation == planned_for.metadata.generation
        and latest.cluster_id == planned_for.cluster_id
        and latest.record() == planned_for.record()
    )
