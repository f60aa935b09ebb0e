"""A Machine's deletion: the drain and the hooks, then the instance, the Node and last the finalizer."""

from collections.abc import Callable

from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.conditions import DRAINED, SETTLED
from nodesmith.api.core import Json
from nodesmith.api.machine import MACHINES, Machine, Phase
from nodesmith.api.record import Existence, Record
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.cloud.provider import Instance, Stage, Waiting
from nodesmith.controllers.cluster import Cluster, own_provider_id
from nodesmith.controllers.environment import ClusterEnvironment
from nodesmith.controllers.machine import blockers, reports
from nodesmith.controllers.machine.doubts import Doubts
from nodesmith.controllers.report import Report
from nodesmith.kube.queue import Outcome, Recheck, Retry

LONGEST_RECHECK = 30
VOLUME_RECHECK = 2
UPKEEP_RECHECK = 1


class Removal:
    def __init__(
        self, cluster: Cluster, env: ClusterEnvironment, doubts: Doubts, in_upkeep: Callable[[str], bool]
    ) -> None:
        self._cluster = cluster
        self._env = env
        self._doubts = doubts
        self._in_upkeep = in_upkeep

    async def advance(self, machine: Machine, record: Record | None) -> Outcome:
        cluster = self._cluster
        blocker = blockers.termination_blocker(machine, cluster.node_of(machine), cluster.clock.now())
        # Phase Deleting would otherwise read as a sign that some controller has launched.
        record = record or Record(Existence.UNKNOWN)
        report = Report(phase=Phase.DELETING, conditions=(blocker,) if blocker else (), record=record)
        machine = await cluster.report(machine, report)
        if blocker:
            return Recheck(VOLUME_RECHECK) if blocker.reason == blockers.AWAITING_VOLUMES else None
        # Upkeep could otherwise put the instance back into a load balancer that it has just left.
        if self._in_upkeep(machine.name):
            return Recheck(UPKEEP_RECHECK)
        try:
            wait = await self._terminate(machine, record)
        except CloudError as error:
            cluster.events.warning(MACHINES, machine, "FailedDelete", f"{error.reason}: {error}")
            cluster.failures.delete.add(machine, error.reason)
            await cluster.report(machine, Report(conditions=(reports.obstacle(SETTLED, error),)))
            return Retry(error.retry_after or 0)
        if wait is not None:
            return Recheck(wait.recheck)
        await self._release(machine)
        return None

    async def _terminate(self, machine: Machine, record: Record) -> Waiting | None:
        """None once nothing of the Machine is left in the cloud."""
        if record.existence is Existence.FOREIGN:
            return None
        untouched = record.existence is Existence.UNLAUNCHED and record.plan is None and not machine.provisioned
        try:
            plugin, provider = await self._env.provider_for(machine)
            await provider.locate(machine)
        except CloudError as error:
            # No controller can have launched a spec that does not even say where.
            unlaunchable = isinstance(error, InvalidConfiguration) and not (machine.provisioned or record.plan)
            if untouched or unlaunchable:
                return None
            raise
        doubt = self._doubts.remaining(machine, record, provider.read_lag)
        try:
            instance = await provider.find(machine)
        except CloudError:
            # A refused call is never absence, but it does not undo what is already known.
            if record.existence not in (Existence.UNLAUNCHED, Existence.GONE) or self._just_adopted(machine, record):
                raise
            instance = None
        if instance is None and untouched:
            return None

        now = self._cluster.clock.now()
        if instance is not None:
            if await self._reveals_node(machine, instance):
                return Waiting("Draining", "the instance turns out to have a Node", 0)
            self._doubts.dispel(machine)
            existence = Existence.GONE if instance.stage is Stage.GONE else Existence.SEEN
            record = replace(record, existence=existence, seen_at=record.seen_at or now.replace(microsecond=0))
        elif record.seen_at is not None:
            # One read that showed a new instance does not mean that the next will.
            doubt = max(doubt, provider.read_lag - (now - record.seen_at).total_seconds())

        wait = await provider.terminate(machine, instance)
        if instance is None and wait is None and doubt > 0 and record.existence is not Existence.GONE:
            message = "the launch is so recent that reads may be missing its instance; waiting for them to catch up"
            wait = Waiting("LaunchInDoubt", message, min(doubt, LONGEST_RECHECK))
        if wait is None:
            self._cluster.events.routine(MACHINES, machine, f"Delete{plugin.event_suffix}", "The instance is gone")
            return None
        settled = reports.waiting(wait.reason, wait.message, machine.metadata.deletion_timestamp, now)
        report = Report(conditions=(settled,), provider_status=wait.status, record=reports.noted(record, wait))
        await self._cluster.report(machine, report)
        return wait

    async def _reveals_node(self, machine: Machine, instance: Instance) -> bool:
        """A Node may have joined before its instance was recorded. If so, the drain that was skipped is called for."""
        if machine.spec.provider_id or not self._cluster.nodes_by_provider_id[instance.provider_id]:
            return False
        await self._cluster.machines.update(machine, lambda latest: reports.identity_patch(latest, instance))
        await self._cluster.report(machine, Report(without=(DRAINED,)))
        return True

    @staticmethod
    def _just_adopted(machine: Machine, record: Record) -> bool:
        """The providerID is written a moment before the record."""
        return record.existence is Existence.UNLAUNCHED and machine.provisioned

    async def _release(self, machine: Machine) -> None:
        cluster = self._cluster
        nodes = cluster.nodes_by_provider_id[own_provider_id(machine)]
        if (linked := cluster.node_of(machine)) and linked not in nodes:
            nodes.append(linked)
        for node in nodes:
            if all(
                other.uid == machine.uid or cluster.node_of(other) != node
                for other in cluster.machines_by_node[node.name]
            ):
                await cluster.nodes.delete(node)
        await cluster.machines.update(machine, _without_finalizer)


def _without_finalizer(machine: Machine) -> Json:
    return {"metadata": {"finalizers": [name for name in machine.metadata.finalizers if name != keys.FINALIZER]}}
