"""Routes each Machine to provisioning or deletion."""

import asyncio

from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.conditions import DRAINED, SETTLED, VIABLE, unmet
from nodesmith.api.core import Node
from nodesmith.api.machine import MACHINES, Machine, Phase
from nodesmith.api.policy import MachinePolicy
from nodesmith.api.reasons import MachineEvent, MachineReason
from nodesmith.api.record import Record
from nodesmith.cloud.errors import NoCapacity
from nodesmith.controllers.machine import reports, transitions
from nodesmith.controllers.machine.accounts import Accounts
from nodesmith.controllers.machine.deletion import Deletion
from nodesmith.controllers.machine.launch_reports import LaunchReports
from nodesmith.controllers.machine.maintainer import InstanceMaintainer
from nodesmith.controllers.machine.provisioning import Provisioning
from nodesmith.controllers.machine.read_lag import ReadLagTracker
from nodesmith.controllers.machine.transitions import Fact, transition
from nodesmith.controllers.machine.user_data import UserDataNotes
from nodesmith.controllers.state.cluster import ClusterState, authority_patch, instance_key, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.report import Report
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.queue import Outcome, WorkQueue

WORKERS = 200  # Machines in flight together share their reads, so more workers mean fewer calls


class MachineController:
    """Wakes each Machine when something that bears on it changes, and hands it to `Provisioning` or `Deletion`."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self._by_unproven = cluster.machines.index(_unproven_instance)
        self._read_lags = ReadLagTracker(cluster.clock)
        self._maintainer = InstanceMaintainer(cluster, env)
        accounts = Accounts(cluster, env)
        self._user_data = UserDataNotes(cluster, env)
        self._launch_reports = LaunchReports(cluster)
        self._provisioning = Provisioning(
            cluster, env, accounts, self._read_lags, self._user_data, self._launch_reports, self._maintainer.request
        )
        self._deletion = Deletion(cluster, env, accounts, self._read_lags, self._maintainer.queue.is_active)
        self._queue = WorkQueue("machine", self._reconcile, cluster.clock, workers=WORKERS)
        cluster.machines.on_change(self._machine_changed)
        cluster.nodes.on_change(self._node_changed)
        cluster.policies.on_change(self._policy_changed)
        env.wakers.append(self._queue.add)
        env.on_input_change.append(self._queue.retry_now)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            tasks.create_task(self._maintainer.queue.run())

    def _policy_changed(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        if (old and old.spec.fallback) != (new and new.spec.fallback):
            for machine in self._cluster.machines:
                if (settled := machine.condition(SETTLED)) and settled.reason == NoCapacity.reason:
                    self._queue.add(machine.name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        """Wake the Machines for which the Node is evidence.

        A Node that joins proves ownership, and one that stops being Ready no longer disputes an absence.
        """
        if new and (old is None or old.spec.provider_id != new.spec.provider_id):
            for machine in self._by_unproven[instance_key(new.spec.provider_id)]:
                self._queue.add(machine.name)
        if old and old.ready and not (new and new.ready):
            for machine in self._cluster.machines_by_node[old.name]:
                # A deleted Machine's Node is removed by its own last reconcile, which must not be repeated.
                if (machine.deleting and new) or self._queue.is_retrying(machine.name):
                    self._queue.add(machine.name)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if new is not None and (old is None or self._cluster.machines.rewinding or self._has_new_inputs(old, new)):
            self._queue.add(new.name)
        elif new is None and old is not None:
            self._read_lags.forget(old)
            self._queue.add(old.name)  # drops its timer

    def _has_new_inputs(self, old: Machine, new: Machine) -> bool:
        if old.spec.provider_id != new.spec.provider_id and not self._provisioning.is_publishing(new):
            return True
        return _inputs(old) != _inputs(new)

    async def _reconcile(self, name: str) -> Outcome:
        try:
            return await self._reconcile_machine(name)
        finally:
            self._user_data.visited(name)

    async def _reconcile_machine(self, name: str) -> Outcome:
        machine = self._cluster.machines.get(name)
        if machine is None or (machine.deleting and keys.FINALIZER not in machine.metadata.finalizers):
            return None
        try:
            with self._env.unchanged_secrets():
                return await self._advance(machine)
        except (Conflict, NotFound):
            raise
        except ApiError as error:
            message = f"the API server refused a write: {error}"
            self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_UPDATE, message)
            raise
        except Exception:
            condition = unmet(SETTLED, MachineReason.INTERNAL_ERROR, reports.INTERNAL_ERROR)
            await self._cluster.report(machine, Report(conditions=(condition,)))
            raise

    async def _advance(self, machine: Machine) -> Outcome:
        cluster = self._cluster
        machine = await cluster.machines.update(machine, authority_patch, "status")
        if machine.deleting or is_paused(machine):
            machine = await self._launch_reports.store(machine)
        if not is_paused(machine):
            machine = await cluster.machines.add_finalizer(machine, keys.FINALIZER)
            record = transitions.known_record(machine, cluster.machines_by_provider_id[machine.spec.provider_id])
            if record and record.unproven and self._has_joined(machine, record.unproven):
                machine, record = await self._reclaim(machine, record)
            if machine.deleting:
                return await self._deletion.advance(machine, record)
            if machine.status.phase != Phase.FAILED:
                return await self._provisioning.advance(machine, record)
        await cluster.report(machine, Report())  # keeps the conditions for hooks and pausing true
        return None

    def _has_joined(self, machine: Machine, provider_id: str) -> bool:
        """Say whether the instance now has a Node here, and no other Machine has taken it meanwhile."""
        return self._env.vouches_for(machine, provider_id) and not self._cluster.machines_by_provider_id[provider_id]

    async def _reclaim(self, machine: Machine, disowned: Record) -> tuple[Machine, Record]:
        """Take back a failure that was for lack of evidence alone. The Node has yet to be drained."""
        record, _ = transition(disowned, Fact.RECLAIMED)
        phase = Phase.DELETING if machine.deleting else Phase.PROVISIONING
        report = Report(phase=phase, record=record, without=(VIABLE, SETTLED, DRAINED))
        return await self._cluster.report(machine, report), record


def _unproven_instance(machine: Machine) -> list[str]:
    record = machine.record() if machine.failed or machine.deleting else None
    return [instance_key(record.unproven)] if record else []


def _inputs(machine: Machine) -> tuple[object, ...]:
    """Return what a reconcile depends on, but for the providerID. Our own status writes cut no backoff short."""
    drained = machine.condition(DRAINED)
    metadata = machine.metadata
    return (
        replace(machine.spec, provider_id=""),
        metadata.deletion_timestamp,
        metadata.finalizers,
        machine.cluster_id,
        metadata.annotations.get(keys.ABANDON_ACCOUNT_ANNOTATION),
        machine.status.authoritative_api,
        machine.deleting and machine.provider_status().get("nodesmithDrain"),  # which Node was drained
        drained is not None and drained.status == "True",
    )
