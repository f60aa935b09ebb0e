"""What a rollout knows of the cluster's pods. It is a summary of a few Nodes, and of the pods that have no Node."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from nodesmith.api.core import Node, Pod
from nodesmith.api.holds import Hold, pod_hold

OWNER_KEY_LENGTH = 8  # of a UID, to keep the status small. Two owners that share one can only lengthen a wait
STEADY_AFTER = timedelta(seconds=30)


def owner_key(pod: Pod) -> str:
    return pod.controller.uid[:OWNER_KEY_LENGTH] if pod.controller else ""


def daemon_set_of(pod: Pod) -> str:
    """Return the namespace and name of the pod's DaemonSet, or nothing if it has none."""
    owner = pod.controller
    return f"{pod.namespace}/{owner.name}" if owner and pod.is_daemon else ""


def is_steadily_ready(pod: Pod, now: datetime) -> bool:
    """Say whether the pod is Ready, and not just between two crashes, as one without a probe is."""
    restarted = [container.state.running for container in pod.status.container_statuses if container.restart_count]
    return pod.ready and not any(run and run.started_at and now - run.started_at < STEADY_AFTER for run in restarted)


@dataclass(frozen=True)
class NodePods:
    """The pods of one Node."""

    daemons: Mapping[str, bool]  # whether each DaemonSet is Ready here
    holds: tuple[Hold, ...]
    owners: Counter[str]  # the pods that a drain would evict, by owner; the empty key has those without one
    watched_since: datetime  # when the rollout first read them

    @classmethod
    def of(cls, pods: Iterable[Pod], now: datetime, watched_since: datetime) -> "NodePods":
        daemons: dict[str, bool] = {}
        holds, owners = [], Counter[str]()
        for pod in pods:
            if name := daemon_set_of(pod):
                daemons[name] = daemons.get(name, False) or is_steadily_ready(pod, now)
            elif not (pod.stays_in_drain or pod.finished or pod.deleting):
                owners[owner_key(pod)] += 1
            if hold := pod_hold(pod, now):
                holds.append(hold)
        return cls(daemons, tuple(holds), owners, watched_since)


@dataclass
class Waiting:
    """One controller's pods that have no Node."""

    count: int = 0
    refused: list[str] = field(default_factory=list)  # the names of those that the scheduler has found no Node for
    cause: str = ""  # what it said of the first


class Unscheduled:
    """The pods that have no Node, by their controller."""

    def __init__(self) -> None:
        self.by_owner: dict[str, Waiting] = defaultdict(Waiting)
        self.daemons_by_node: dict[str, set[str]] = defaultdict(set)

    def add(self, pod: Pod) -> None:
        scheduled = pod.condition("PodScheduled")
        if pod.finished or pod.deleting or pod.controller is None:
            return
        if name := daemon_set_of(pod):
            for node_name in _pinned_to(pod):
                self.daemons_by_node[node_name].add(name)
            return
        # A gated pod waits for its owner's word, such as a queue's, and not for room.
        if scheduled and scheduled.reason == "SchedulingGated":
            return
        waiting = self.by_owner[owner_key(pod)]
        waiting.count += 1
        if scheduled and scheduled.status == "False":
            waiting.refused.append(f"{pod.namespace}/{pod.name}")
            waiting.cause = waiting.cause or scheduled.message

    def count(self, owner: str) -> int:
        return self.by_owner[owner].count if owner in self.by_owner else 0


def _pinned_to(pod: Pod) -> list[str]:
    """Return the Node that a DaemonSet made the pod for, which it names in the pod's affinity."""
    required = pod.spec.affinity.get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
    names = []
    for term in required.get("nodeSelectorTerms") or ():
        for requirement in term.get("matchFields", ()):
            names += requirement.get("values", ())
    return names


@dataclass
class PodFacts:
    """Answers a decision's questions about pods, and notes those that it cannot answer yet.

    Only the decision knows which few Nodes matter. So the controller decides, reads what is `missing`, and decides
    again, until nothing is. A decision that missed something must be neither stored nor acted on.
    """

    nodes: dict[str, NodePods] = field(default_factory=dict)  # by the Node's name
    unscheduled: Unscheduled | None = None
    missing: set[str] = field(default_factory=set)  # the names of Nodes; the empty name stands for `unscheduled`
    used: set[str] = field(default_factory=set)

    def on(self, node: Node) -> NodePods | None:
        """Return the Node's pods, or ask for them and return None."""
        if node.name not in self.nodes:
            self.missing.add(node.name)
        return self.if_known(node)

    def if_known(self, node: Node) -> NodePods | None:
        if node.name in self.nodes:
            self.used.add(node.name)
        return self.nodes.get(node.name)

    def without_node(self) -> Unscheduled:
        """Return the pods that have no Node, or ask for them and return none."""
        if self.unscheduled is None:
            self.missing.add("")
        return self.unscheduled or Unscheduled()
