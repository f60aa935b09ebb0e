"""A Machine's deletion: the drain and the hooks, then the instance, the Node and last the finalizer."""

from collections.abc import Callable

from nodesmith.api import keys
from nodesmith.api.conditions import DRAINED, SETTLED
from nodesmith.api.machine import MACHINES, Machine, Phase
from nodesmith.api.reasons import InstanceEvent, MachineEvent, Relayed, WaitReason
from nodesmith.api.record import Existence, Record
from nodesmith.cloud.errors import AbsenceDisputed, CloudError, InvalidConfiguration, Throttled, Transient, WrongAccount
from nodesmith.cloud.provider import Instance, Provider, Stage, Waiting
from nodesmith.controllers.machine import ownership, reports, transitions
from nodesmith.controllers.machine.accounts import Accounts, is_abandoned
from nodesmith.controllers.machine.read_lag import ReadLagTracker
from nodesmith.controllers.machine.transitions import Fact, transition
from nodesmith.controllers.state import blockers
from nodesmith.controllers.state.cluster import ClusterState, instance_key, own_provider_id
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.names import node_names
from nodesmith.controllers.state.report import Report
from nodesmith.kube.queue import Outcome, Recheck, Retry
from nodesmith.plugin import Plugin

LONGEST_RECHECK = 30
VOLUME_RECHECK = 2
MAINTENANCE_RECHECK = 1


class Deletion:
    """Removes a deleted Machine's instance and Node, and then lets the Machine go.

    It waits for the drain, which is another controller's. It terminates only an instance that is proven to be this
    cluster's, and keeps the finalizer for as long as a launch may yet give one.
    """

    def __init__(
        self,
        cluster: ClusterState,
        env: ClusterEnvironment,
        accounts: Accounts,
        read_lags: ReadLagTracker,
        in_maintenance: Callable[[str], bool],
    ) -> None:
        self._cluster = cluster
        self._env = env
        self._accounts = accounts
        self._read_lags = read_lags
        self._in_maintenance = in_maintenance

    async def advance(self, machine: Machine, record: Record | None) -> Outcome:
        """Take the next step of the Machine's deletion."""
        cluster = self._cluster
        node = cluster.node_of(machine)
        blocker = blockers.termination_blocker(machine, node, cluster.clock.now())
        # Phase Deleting would otherwise read as a sign that some controller has launched.
        record = record or transitions.unknown()
        report = Report(phase=Phase.DELETING, conditions=(blocker,) if blocker else (), record=record)
        machine = await cluster.report(machine, report)
        if blocker and node and not node.ready and not _is_drained(machine):
            await self._notice_end(machine, record)
        if blocker:
            return Recheck(VOLUME_RECHECK if blocker.reason == WaitReason.AWAITING_VOLUMES else LONGEST_RECHECK)
        # Maintenance could otherwise put the instance back into a load balancer that it has just left.
        if self._in_maintenance(machine.name):
            return Recheck(MAINTENANCE_RECHECK)
        try:
            wait = await self._terminate(machine, record)
        except CloudError as error:
            if not _gives_up(machine, record, error):
                cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_DELETE, f"{error.reason}: {error}")
                cluster.failures.delete.add(machine, error.reason)
                await cluster.report(machine, reports.obstructed(SETTLED, error))
                return Retry(error.retry_after or 0)
            cluster.events.warning(MACHINES, machine, MachineEvent.ACCOUNT_ABANDONED, _left_behind(machine, error))
            wait = None
        if wait is not None:
            return Recheck(wait.recheck)
        await self._release(machine)
        return None

    async def _notice_end(self, machine: Machine, record: Record) -> None:
        """Record the end of the instance during its drain. No budget protects a pod on an instance that is gone."""
        if record.existence in (Existence.GONE, Existence.FOREIGN):
            return
        try:
            _, provider = await self._env.provider_for(machine)
            reading = await self._accounts.read(machine, record, provider)
        except CloudError as error:
            ended = _gives_up(machine, record, error)
            self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_DELETE, f"{error.reason}: {error}")
        else:
            instance = reading.instance
            ended = self._read_lags.long_missing(machine, provider.read_lag, missing=instance is None)
            if instance and ownership.is_proven(self._env, machine, instance):
                record = ownership.sighted(record, instance, self._env.cluster_id, reading.access.credentials)
                ended = instance.stage is Stage.GONE
        if ended:
            record, _ = transition(record, Fact.ENDED_IN_DELETION)
        await self._cluster.report(machine, Report(record=record))

    async def _terminate(self, machine: Machine, record: Record) -> Waiting | None:
        """Take the next step of removing the instance. Return None once nothing of the Machine is left in the cloud."""
        if record.existence is Existence.FOREIGN:
            return await self._reconsider(machine, record)
        untouched = transitions.is_untouched(record) and not machine.provisioned
        try:
            plugin, provider = await self._env.provider_for(machine)
            await provider.locate(machine)
        except CloudError as error:
            # No controller can have launched a spec that does not even say where.
            unlaunchable = isinstance(error, InvalidConfiguration) and not (machine.provisioned or record.plan)
            if untouched or unlaunchable:
                return None
            raise
        doubt = self._read_lags.remaining(machine, record, provider.read_lag)
        try:
            reading = await self._accounts.read(machine, record, provider)
        except CloudError as error:
            if untouched or self._leaves_stray_copy(machine, record, error):
                return None
            if not self._is_known_absent(machine, record, error):
                raise
            return await self._remove(machine, record, plugin, provider, None, doubt)
        if (instance := reading.instance) is None:
            return None if untouched else await self._remove(machine, record, plugin, provider, None, doubt)
        if not ownership.is_proven(self._env, machine, instance):
            message = ownership.lack_of_evidence(instance, self._env.cluster_id)
            self._cluster.events.warning(MACHINES, machine, MachineEvent.INSTANCE_LEFT_ALONE, message)
            return None
        if await self._reveals_node(machine, instance):
            return Waiting(WaitReason.DRAINING, "the instance turns out to have a Node", 0)
        record = ownership.sighted(record, instance, self._env.cluster_id, reading.access.credentials)
        return await self._remove(machine, record, plugin, provider, instance, doubt)

    async def _reconsider(self, machine: Machine, record: Record) -> Waiting | None:
        """Look once more at an instance that lacked evidence: it may have been marked, or our id corrected, since."""
        if not record.unproven or self._cluster.machines_by_provider_id[record.unproven]:
            return None
        try:
            _, provider = await self._env.provider_for(machine)
            instance = await provider.find(machine)
        except (Throttled, Transient):
            raise
        except CloudError:
            return None
        if not (instance and instance.marked and instance_key(instance.provider_id) == instance_key(record.unproven)):
            return None
        record, _ = transition(record, Fact.RECLAIMED)
        await self._cluster.report(machine, Report(record=record))
        return Waiting(WaitReason.TERMINATING, "the instance turns out to be this cluster's", 0)

    def _leaves_stray_copy(self, machine: Machine, record: Record, error: CloudError) -> bool:
        """Say whether the Machine is a copy of another cluster's, and if so, announce that its instance stays."""
        if not ownership.is_stray_copy(self._env, machine, record, error):
            return False
        message = ownership.stray_copy(machine, record, self._env.cluster_id, error)
        self._cluster.events.warning(MACHINES, machine, MachineEvent.INSTANCE_LEFT_ALONE, message)
        return True

    def _is_known_absent(self, machine: Machine, record: Record, error: CloudError) -> bool:
        """Say whether the record already shows absence. A refused call is never absence, but does not undo that."""
        if isinstance(error, WrongAccount | AbsenceDisputed) or is_abandoned(machine, record):
            return False
        if record.existence is Existence.UNLAUNCHED:
            return not machine.provisioned  # the providerID is written a moment before the record
        # A loss that was recorded without an account may have been seen in the wrong one.
        node = self._cluster.node_of(machine)
        return record.existence is Existence.GONE and bool(record.account or not (node and node.ready))

    async def _remove(
        self,
        machine: Machine,
        record: Record,
        plugin: Plugin,
        provider: Provider,
        instance: Instance | None,
        doubt: float,
    ) -> Waiting | None:
        """Take the provider's next step. `doubt` is the seconds for which reads may still miss a launch."""
        now = self._cluster.clock.now()
        if instance is not None:
            self._read_lags.end_doubt(machine)
            fact = Fact.ENDED_IN_DELETION if instance.stage is Stage.GONE else Fact.SEEN_IN_DELETION
            record, _ = transition(record, fact)
            record = reports.with_seen_time(record, now)
        elif not ownership.may_clear_up(self._env, machine, record):
            return None
        elif record.seen_at is not None:
            # One read that showed a new instance does not mean that the next will.
            doubt = max(doubt, provider.read_lag - (now - record.seen_at).total_seconds())

        # A Node may have joined while the cloud was read.
        if instance is not None and instance.stage is not Stage.GONE:
            await self._look_for_node(machine)
        latest = self._cluster.machines.get(machine.name) or machine
        if blocker := blockers.termination_blocker(latest, self._cluster.node_of(latest), now):
            return Waiting(Relayed(blocker.reason), blocker.message, 0)
        wait = await provider.terminate(machine, instance)
        self._env.require_unchanged_secrets()  # or side resources may have been looked for in another account
        if instance is None and wait is None and doubt > 0 and record.existence is not Existence.GONE:
            message = (
                "the launch is so recent that the cloud may not list its instance yet; waiting before checking again"
            )
            wait = Waiting(WaitReason.LAUNCH_IN_DOUBT, message, min(doubt, LONGEST_RECHECK))
        if wait is None:
            reason = InstanceEvent.DELETE.with_suffix(plugin.event_suffix)
            self._cluster.events.routine(MACHINES, machine, reason, "The instance is gone")
            return None
        settled = reports.waiting(wait.reason, wait.message, machine.metadata.deletion_timestamp, now)
        record = reports.with_progress(record, wait)
        await self._cluster.report(machine, Report(conditions=(settled,), provider_status=wait.status, record=record))
        return wait

    async def _reveals_node(self, machine: Machine, instance: Instance) -> bool:
        """Say whether a Node joined before the instance was recorded. If so, ask for the drain that was skipped."""
        if machine.spec.provider_id or not self._cluster.nodes_by_provider_id[instance.provider_id]:
            return False
        await self._cluster.machines.update(machine, lambda latest: reports.identity_patch(latest, instance))
        await self._cluster.report(machine, Report(without=(DRAINED,)))
        return True

    async def _look_for_node(self, machine: Machine) -> None:
        """Read past the watch for the Node of a Machine that has had none, since it may have just registered."""
        cluster = self._cluster
        if own_provider_id(machine) and machine.status.node_ref is None and cluster.node_of(machine) is None:
            for name in sorted(node_names(machine)):
                await cluster.nodes.refresh(name)

    async def _release(self, machine: Machine) -> None:
        """Delete the Machine's Nodes, unless another Machine has them too, and remove the finalizer."""
        cluster = self._cluster
        await self._look_for_node(machine)
        # A restore of etcd may have brought the Node back, and Machines may be listed again before Nodes are.
        if machine.status.node_ref and cluster.node_of(machine) is None:
            await cluster.nodes.refresh(machine.status.node_ref.name)
        nodes = cluster.nodes_by_provider_id[own_provider_id(machine)]
        if (linked := cluster.node_of(machine)) and linked not in nodes:
            nodes.append(linked)
        for node in nodes:
            others = [other for other in cluster.machines_by_node[node.name] if other.uid != machine.uid]
            if not any(cluster.node_of(other) == node for other in others):
                await cluster.nodes.delete(node)
        await cluster.machines.remove_finalizer(machine, keys.FINALIZER)


def _is_drained(machine: Machine) -> bool:
    drained = machine.condition(DRAINED)
    return drained is not None and drained.status == "True"


def _gives_up(machine: Machine, record: Record, error: CloudError) -> bool:
    """Say whether the error is put down to an account that the user has abandoned. One that throttles is not gone."""
    return is_abandoned(machine, record) and not isinstance(error, Throttled)


def _left_behind(machine: Machine, error: CloudError) -> str:
    account = machine.metadata.annotations[keys.ABANDON_ACCOUNT_ANNOTATION]
    instance = machine.spec.provider_id or f"named {machine.name}, if one was launched,"
    return f"the instance {instance} and its side resources are left behind in the account {account}: {error}"
