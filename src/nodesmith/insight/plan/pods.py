"""The pods that the controllers are shown in a rehearsal."""

import msgspec

from nodesmith.api.core import PODS, Pod
from nodesmith.insight.plan.origin import Origin
from nodesmith.kube.errors import NotFound
from nodesmith.kube.meta import Json, OwnerReference

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Pods:
    """Answers which pods a Node has. Each real Node is read once, and only if a controller asks about it.

    Nothing is scheduled here. Evicted pods just go, and a Node that has started has a Ready pod of every DaemonSet.
    """

    def __init__(self, origin: Origin) -> None:
        self.planned: set[str] = set()  # the names of the Nodes that the rehearsal has made
        self.started: set[str] = set()  # and of those, planned or real, whose start it has finished
        self._origin = origin
        self._daemon_sets: dict[tuple[str, str], OwnerReference] = {}  # by namespace and name: all seen so far

    def on(self, node_name: str) -> list[msgspec.Raw]:
        """Return the Node's pods or, for an empty name, those that have no Node."""
        found = [] if node_name in self.planned else self._read(node_name)
        if not node_name:  # the scheduler will place those that it has yet to try
            return [raw for raw, pod in found if _is_refused(pod)]
        if node_name not in self.started:
            return [raw for raw, _ in found]
        daemons = [_daemon_pod(namespace, owner, node_name) for (namespace, _), owner in self._daemon_sets.items()]
        return [raw for raw, _ in found] + [msgspec.Raw(msgspec.json.encode(daemon)) for daemon in daemons]

    def _read(self, node_name: str) -> list[tuple[msgspec.Raw, Pod]]:
        try:
            items = self._origin.items(PODS, "", fieldSelector=f"spec.nodeName={node_name}")
        except NotFound:  # the user may not list them, and has been told
            return []
        found = [(raw, PODS.decode(raw)) for raw in items]
        for _, pod in found:
            if pod.controller and pod.controller.kind == "DaemonSet":
                self._daemon_sets[pod.namespace, pod.controller.name] = pod.controller
        return found


def _is_refused(pod: Pod) -> bool:
    return any(condition.type == "PodScheduled" and condition.status == "False" for condition in pod.status.conditions)


def _daemon_pod(namespace: str, owner: OwnerReference, node_name: str) -> Json:
    metadata = {"name": f"{owner.name}-planned", "namespace": namespace, "ownerReferences": [owner]}
    return {"metadata": metadata, "spec": {"nodeName": node_name}, "status": READY}
