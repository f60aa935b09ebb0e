"""The caches and writers that all controllers share."""

from dataclasses import replace

from nodesmith.api.conditions import Condition
from nodesmith.api.core import NODES, Node
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.api.policy import POLICIES, MachinePolicy, Section, governing
from nodesmith.api.record import Existence
from nodesmith.clock import Clock
from nodesmith.controllers.state.object_metrics import Failures
from nodesmith.controllers.state.report import Report, status_patch
from nodesmith.kube.client import Client
from nodesmith.kube.events import Events, Recorder
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Json
from nodesmith.plugin import installed_plugins

SHORTEST_GATHER = 0.5
MACHINES_A_GATHERED_SECOND = 500


class ClusterState:
    """Holds the informers, indexes and Event recorder that all controllers share.

    Every controller reads and writes Machines, MachineSets and Nodes through it, and so sees the others' writes at
    once.
    """

    def __init__(self, client: Client, clock: Clock, namespace: str, events: Events | None = None) -> None:
        self.client = client
        self.clock = clock
        self.namespace = namespace
        self.events: Events = events or Recorder(client, clock, "nodesmith")
        self.machines = Informer(client, clock, MACHINES, namespace)
        self.machine_sets = Informer(client, clock, MACHINE_SETS, namespace)
        self.nodes = Informer(client, clock, NODES)
        self.failures = Failures(self.machines)
        self.policies = Informer(client, clock, POLICIES, namespace)  # empty while the kind is not served
        self.machines_by_provider_id = self.machines.index(lambda machine: [own_provider_id(machine)])
        self.machines_by_node = self.machines.index(_linked_node_names)
        self.nodes_by_provider_id = self.nodes.index(lambda node: [node.spec.provider_id])
        self.nodes_by_instance = self.nodes.index(lambda node: [instance_key(node.spec.provider_id)])
        # By UID: who asked for a Machine's deletion. It goes with the next status write, and so costs none of its own.
        self.deletion_causes: dict[str, Condition] = {}

    def node_of(self, machine: Machine) -> Node | None:
        """Return the Machine's own Node, and never a later one that took its name."""
        if ref := machine.status.node_ref:
            node = self.nodes.get(ref.name)
            if node and ref.uid in ("", node.uid):
                return node
        provider_id = own_provider_id(machine)
        matches = self.nodes_by_provider_id[provider_id]
        return matches[0] if len(matches) == len(self.machines_by_provider_id[provider_id]) == 1 else None

    def set_of(self, machine: Machine) -> MachineSet | None:
        if (owner := machine.controller) is None:
            return None
        machine_set = self.machine_sets.get(owner.name)
        return machine_set if machine_set and machine_set.uid == owner.uid else None

    def policy_for(self, machine: Machine, section: Section) -> MachinePolicy | None:
        machine_set = self.set_of(machine)
        return governing(self.policies, machine_set, section) if machine_set else None

    @property
    def gather_seconds(self) -> float:
        """Say how long to gather changes before a pass over many Machines.

        Such a pass costs as much as there are Machines, so the more there are, the more changes share one.
        """
        return max(SHORTEST_GATHER, self.machines.count() / MACHINES_A_GATHERED_SECOND)

    async def report(self, machine: Machine, report: Report) -> Machine:
        """Write the report to the Machine's status, unless that would change nothing."""
        if machine.deleting and (cause := self.deletion_causes.get(machine.uid)):
            report = replace(report, conditions=(*report.conditions, cause))
        return await self.machines.update(
            machine, lambda latest: status_patch(latest, report, self.clock.now()), "status"
        )


def own_provider_id(machine: Machine) -> str:
    """Return the Machine's providerID, or nothing if that names an instance that is not its own."""
    record = machine.record() if machine.spec.provider_id else None
    return "" if record and record.existence is Existence.FOREIGN else machine.spec.provider_id


def _linked_node_names(machine: Machine) -> list[str]:
    return [machine.status.node_ref.name] if machine.status.node_ref else []


def instance_key(provider_id: str) -> str:
    """Return what all spellings of a providerID share. Cloud providers vary the letter case, and may omit the zone."""
    scheme, _, path = provider_id.lower().partition("://")
    # An id is unique by itself. A name is unique only with its project or resource group.
    for plugin in installed_plugins():
        if plugin.provider_id_scheme == scheme and plugin.provider_id_ends_in_id:
            return f"{scheme}://{path.rpartition('/')[2]}"
    return provider_id.lower()


def authority_patch(subject: Machine | MachineSet) -> Json | None:
    """Return the patch that fills an empty `status.authoritativeAPI` from the spec.

    From then on the status alone decides.
    """
    if subject.spec.authoritative_api and not subject.status.authoritative_api:
        return {"status": {"authoritativeAPI": subject.spec.authoritative_api}}
    return None


def is_paused(subject: Machine | MachineSet) -> bool:
    return subject.status.authoritative_api not in ("", "MachineAPI")
