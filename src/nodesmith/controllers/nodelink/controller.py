"""Sets each Machine's nodeRef, and keeps its Node's labels, annotations and taints."""

from nodesmith.api.conditions import NODE_LINKED, unmet
from nodesmith.api.core import Node
from nodesmith.api.machine import MACHINES, Machine, NodeRef
from nodesmith.controllers.cluster import Cluster, own_provider_id
from nodesmith.controllers.nodelink import decisions
from nodesmith.controllers.nodelink.decisions import Refusal
from nodesmith.controllers.readiness import with_readiness
from nodesmith.controllers.report import Report
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.queue import Outcome, Retry, WorkQueue

WORKERS = 16


class NodeLinkController:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._machines_by_ip = cluster.machines.index(decisions.internal_ips)
        self._nodes_by_ip = cluster.nodes.index(lambda node: [node.internal_ip])
        self.queue = WorkQueue("nodelink", self._reconcile, cluster.clock, workers=WORKERS)
        cluster.machines.on_change(self._machine_changed)
        cluster.nodes.on_change(self._node_changed)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if new is not None and new.provisioned and (old is None or _machine_inputs(old) != _machine_inputs(new)):
            self.queue.add(new.name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None or new is None or _node_inputs(old) != _node_inputs(new):
            for node in filter(None, (old, new)):
                for machine in self._claimants(node):
                    self.queue.add(machine.name)

    def _claimants(self, node: Node) -> list[Machine]:
        return self._cluster.machines_by_provider_id[node.spec.provider_id] or self._machines_by_ip[node.internal_ip]

    async def _reconcile(self, name: str) -> Outcome:
        cluster = self._cluster
        if (machine := cluster.machines.get(name)) is None:
            return None
        by_ip = {node.uid: node for ip in decisions.internal_ips(machine) for node in self._nodes_by_ip[ip]}
        by_provider_id = cluster.nodes_by_provider_id[own_provider_id(machine)]
        found = decisions.match(machine, by_provider_id, list(by_ip.values()), self._claimants)
        if isinstance(found, Node):
            found = await self._link(machine, found)
        elif found is None and machine.condition(NODE_LINKED):
            await cluster.report(machine, Report(without=(NODE_LINKED,)))
        if found is None:
            return None
        cluster.events.warning(MACHINES, machine, "FailedLink", found.message)
        await cluster.report(machine, Report(conditions=(unmet(NODE_LINKED, found.reason, found.message),)))
        return Retry()

    async def _link(self, machine: Machine, node: Node) -> Refusal | None:
        """The Node is written first: its taints should be there before anyone sees the Machine Running."""
        refusal = None
        try:
            await self._cluster.nodes.update(node, lambda latest: decisions.node_patch(machine, latest))
        except (Conflict, NotFound):
            raise
        except ApiError as error:
            if error.may_have_acted:
                raise
            refusal = Refusal("NodeUpdateRefused", f"{error}; check spec.metadata and spec.taints")
        report = Report(
            node_ref=NodeRef("Node", node.name, node.uid),
            updated_since=node.readiness.last_transition_time if node.readiness else None,
            without=() if refusal else (NODE_LINKED,),
        )
        await self._cluster.report(machine, with_readiness(report, machine, node))
        return refusal


def _machine_inputs(machine: Machine) -> tuple[object, ...]:
    return machine.metadata.generation, machine.status.addresses, machine.status.node_ref, machine.failed


def _node_inputs(node: Node) -> tuple[object, ...]:
    """Heartbeats change none of these."""
    return node.metadata.labels, node.metadata.annotations, node.deleting, node.spec, node.internal_ip, node.readiness
