"""What a rehearsal takes to happen outside the controllers: instances start, Nodes join, and drains end."""

from collections import Counter
from datetime import timedelta

from nodesmith.api import keys
from nodesmith.api.conditions import ABSENCE_DISPUTED, SETTLED, WRONG_ACCOUNT, met, unmet
from nodesmith.api.controlplane import ETCD_HOOK
from nodesmith.api.core import NODES, Node
from nodesmith.api.machine import MACHINES, Machine, NodeRef, Phase
from nodesmith.api.machineset import MAX_REPLICAS
from nodesmith.api.record import Existence, Record
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput
from nodesmith.controllers.drain.decisions import DRAIN_ERROR
from nodesmith.controllers.machine import decisions, ownership, reports
from nodesmith.controllers.machine.decisions import Step
from nodesmith.controllers.machineset.decisions import problem
from nodesmith.controllers.state.cluster import ClusterState, instance_key, is_paused
from nodesmith.controllers.state.report import Report
from nodesmith.controllers.state.sets import trouble_of
from nodesmith.errors import UserError
from nodesmith.insight.diagnosis import drain_deadline
from nodesmith.insight.plan.instances import Found, Instances
from nodesmith.insight.plan.journal import Action, Journal
from nodesmith.insight.plan.origin import Origin
from nodesmith.insight.plan.replica import Replica
from nodesmith.kube.meta import Json, timestamp

KIND = MACHINES.kind
# These keep a plan short whatever the files say. Replacing the largest set once stays within them.
MOST_CHANGES = 3 * MAX_REPLICAS
MOST_VISITS = 30 * MAX_REPLICAS  # to a Machine, over all steps


class World:
    """A Machine that is stuck now stays stuck."""

    def __init__(
        self,
        cluster: ClusterState,
        replica: Replica,
        journal: Journal,
        origin: Origin,
        instances: Instances | None,
        cluster_id: str,
    ) -> None:
        self._cluster = cluster
        self._replica = replica
        self._journal = journal
        self._origin = origin
        self._instances = instances
        self._cluster_id = cluster_id  # empty if only the controller's flag says
        self._known_ids: set[str] = set()  # the labels of Machines that have instances now
        self._stuck: set[tuple[str, bool]] = set()  # by UID, and whether it is its deletion that is stuck
        self._visits = 0

    async def take_stock(self) -> None:
        """Note what the Machine controller would do about the Machines that exist."""
        cluster, living = self._cluster, []
        _refuse_too_many(cluster)
        self._known_ids = {machine.cluster_id for machine in cluster.machines if machine.provisioned}
        for machine in filter(lambda each: not is_paused(each), cluster.machines):
            trouble = trouble_of(machine)
            if trouble and not (trouble.reason == DRAIN_ERROR and drain_deadline(cluster, machine)):
                self._stuck.add(_state(machine))
            record = decisions.known_record(machine, cluster.machines_by_provider_id[machine.spec.provider_id])
            if machine.deleting:
                self._journal.add(Action.DELETE, KIND, machine, "it is being deleted already").drained = machine
            elif machine.failed:
                pass
            elif record and record.existence is Existence.FOREIGN:
                await self._fail(machine, reports.invalid(None, record, "its providerID belongs to another Machine"))
            elif machine.provisioned or not decisions.omission(machine):
                living.append(machine)
        if self._instances:
            self._instances.clouds.vouched = self._vouched(self._instances.clouds.cluster_id)
        answers = self._origin.call(self._instances.find(living)) if self._instances else [None] * len(living)
        for machine, found in zip(living, answers, strict=True):
            if not await self._lacks_evidence(machine, found):
                await self._reconcile(machine, found)

    async def advance(self) -> bool:
        """Finish all that is under way. False if nothing was, or if the plan has grown too long."""
        if len(self._journal.changes) > MOST_CHANGES or self._visits > MOST_VISITS:
            step = self._journal.step
            self._origin.reader.note(f"it may go on: for so many Machines, a plan counts only the first {step} steps")
            return False
        cluster, moved = self._cluster, False
        for machine in cluster.machines:
            self._visits += 1
            if _state(machine) in self._stuck or is_paused(machine):
                continue
            if machine.deleting:
                if node := cluster.node_of(machine):
                    self._replica.remove(NODES, node)
                self._replica.remove(MACHINES, machine)
            elif machine.failed or machine.status.node_ref:
                continue
            elif machine.provisioned or await self._launches(machine):
                await self.join(machine)
            moved = True
        return moved

    async def join(self, machine: Machine) -> None:
        """Give it a Node that has been ready for long enough."""
        cluster, ref = self._cluster, machine.status.node_ref
        machine_set = cluster.set_of(machine)
        since = cluster.clock.now() - timedelta(seconds=machine_set.spec.min_ready_seconds if machine_set else 0)
        master = machine.is_master
        provider_id = machine.spec.provider_id or f"planned:///{machine.name}"
        node: Node | None = cluster.node_of(machine)
        node = node or await cluster.nodes.create(
            {
                "metadata": {
                    "name": ref.name if ref else f"planned-{machine.name}",
                    "labels": dict.fromkeys(keys.CONTROL_PLANE_LABELS if master else (), ""),
                },
                "spec": {"providerID": provider_id},
                "status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": timestamp(since)}]},
            }
        )
        spec = {"providerID": provider_id} | (self._etcd_hook(machine) if master else {})
        await cluster.machines.update(machine, lambda _: {"spec": spec})
        linked = NodeRef(NODES.kind, node.name, node.uid)
        await cluster.report(machine, Report(phase=Phase.RUNNING, conditions=(met(SETTLED),), node_ref=linked))

    def _etcd_hook(self, machine: Machine) -> Json:
        """Where OpenShift's etcd operator is at work, it hooks each new member."""
        hooks = machine.spec.lifecycle_hooks.pre_drain
        others = (hook for other in self._cluster.machines for hook in other.spec.lifecycle_hooks.pre_drain)
        hook = next((hook for hook in others if hook.name == ETCD_HOOK), None)
        return {"lifecycleHooks": {"preDrain": [*hooks, hook]}} if hook and hook not in hooks else {}

    def _vouched(self, cluster_id: str) -> set[str]:
        """Return the instances that have a Node here, or that were proved to be this cluster's before."""
        cluster = self._cluster
        provider_ids = [node.spec.provider_id for node in cluster.nodes]
        for machine in cluster.machines:
            proof = record.proof if (record := machine.record()) else None
            if proof and proof.cluster == cluster_id:
                provider_ids.append(proof.instance)
            elif cluster.node_of(machine):
                provider_ids.append(machine.spec.provider_id)
        return set(filter(None, map(instance_key, provider_ids)))

    async def _lacks_evidence(self, machine: Machine, found: Found | None) -> bool:
        """Deal with an instance that is not this cluster's, or an absence that the controller would not believe."""
        record = machine.record() or Record(Existence.UNLAUNCHED)
        if found and (instance := found.instance):
            assert self._instances
            if ownership.is_proven(clouds := self._instances.clouds, machine, instance):
                return False
            message = ownership.lack_of_evidence(instance, clouds.cluster_id)
            await self._fail(machine, reports.invalid(None, ownership.disowned(record, instance.provider_id), message))
            return True
        if (trouble := trouble_of(machine)) and trouble.reason in (WRONG_ACCOUNT, ABSENCE_DISPUTED):
            return True
        if found is None:
            return False
        node = self._cluster.node_of(machine)
        doubted = found.account != record.account if record.account else node is not None and node.ready
        if doubted:
            self._origin.reader.note("the credentials may be another account's, so instances that they miss are kept")
        return doubted

    async def _reconcile(self, machine: Machine, found: Found | None) -> None:
        cluster, record = self._cluster, machine.record() or Record(Existence.UNLAUNCHED)
        if found is None or found.step in (Step.PLAN, Step.LAUNCH):
            if not machine.provisioned and await self._launches(machine):
                trouble = trouble_of(machine)
                detail = f"the last try met {trouble.reason}" if trouble else "it has no instance"
                self._journal.add(Action.LAUNCH, KIND, machine, detail)
                if found and trouble and trouble.reason in (MissingInput.reason, "Incomplete"):  # supplied since
                    self._stuck.discard(_state(machine))
        elif found.step is Step.FAIL:
            assert self._instances
            report = reports.lost(machine, self._instances.clouds.plugin_of(machine), record, found.instance)
            await self._fail(machine, report)
        elif (instance := found.instance) and not machine.provisioned:
            self._journal.add(Action.ADOPT, KIND, machine, f"its instance exists: {instance.provider_id}")
            self._stuck.discard(_state(machine))
            await cluster.machines.update(machine, lambda latest: reports.identity_patch(latest, instance))

    async def _launches(self, machine: Machine) -> bool:
        if omission := decisions.omission(machine):
            condition = unmet(SETTLED, "Incomplete", omission)
        else:
            if (error := self._obstacle(machine)) is None:
                return True
            if isinstance(error, InvalidConfiguration):
                await self._fail(machine, reports.invalid(None, Record(Existence.UNLAUNCHED), str(error)))
                return False
            condition = reports.obstacle(SETTLED, error)
        self._stuck.add(_state(machine))
        await self._cluster.report(machine, Report(conditions=(condition,)))
        return False

    def _obstacle(self, machine: Machine) -> CloudError | None:
        if mislabelled := decisions.wrong_cluster(machine, self._cluster_id or machine.cluster_id):
            return InvalidConfiguration(mislabelled)
        if not self._cluster_id and self._known_ids and machine.cluster_id not in self._known_ids:
            self._origin.reader.note(
                f"a Machine with the cluster label {machine.cluster_id!r} fails, unless that is nodesmith's "
                f"--cluster-id: those with instances have {', '.join(map(repr, sorted(self._known_ids)))}"
            )
        return self._origin.call(self._instances.obstacle(machine)) if self._instances else None

    async def _fail(self, machine: Machine, report: Report) -> None:
        self._journal.add(Action.FAIL, KIND, machine, report.error_message)
        await self._cluster.report(machine, report)


def _refuse_too_many(cluster: ClusterState) -> None:
    """Raise UserError if the sets together lack more Machines than one plan can make."""
    members = Counter(machine.controller.uid for machine in cluster.machines if machine.controller)
    scaling = (each for each in cluster.machine_sets if not (problem(each) or is_paused(each) or each.deleting))
    missing = sum(max(each.spec.replicas - members[each.uid], 0) for each in scaling)
    if missing > MAX_REPLICAS:
        raise UserError(
            f"the MachineSets would create {missing:,} Machines, and a plan covers at most {MAX_REPLICAS:,} new ones: "
            "check their spec.replicas, or plan fewer sets at a time"
        )


def _state(machine: Machine) -> tuple[str, bool]:
    return machine.uid, machine.deleting
