"""Says what a Ready Node still lacks before a rollout may count on it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from nodesmith.api.core import Node
from nodesmith.api.policy import ReadinessGate
from nodesmith.api.startup_taints import startup_taints_on
from nodesmith.controllers.policy.pods import PodFacts
from nodesmith.wording import first_few

# A DaemonSet makes its pod moments after a Node suits it. One that has not by then is taken not to want the Node.
DAEMON_GRACE = timedelta(seconds=30)


def lacking_on_node(node: Node, startup_taints: Collection[str], gates: Sequence[ReadinessGate]) -> str:
    """Name the startup taints that the Node still has, or else the readiness gates that it does not meet."""
    if taints := startup_taints_on(node, startup_taints):
        return f"its Node still has the startup taint {first_few(taints)}"
    present = {(condition.type, condition.status) for condition in node.status.conditions} if gates else set()
    unmet = [
        f"{gate.condition_type}={gate.status}" for gate in gates if (gate.condition_type, gate.status) not in present
    ]
    return f"its Node lacks the condition {first_few(unmet)}" if unmet else ""


def daemons_on(node: Node, pods: PodFacts) -> dict[str, bool]:
    """Return whether each DaemonSet that has made a pod for the Node is Ready there."""
    found = pods.on(node)
    unscheduled = pods.without_node().daemons_by_node.get(node.name, set())
    return dict.fromkeys(unscheduled, False) | dict(found.daemons if found else {})


def lacking_daemons(
    node: Node, before: Mapping[str, bool], pods: PodFacts, now: datetime, elder: Node | None = None
) -> str:
    """Name the DaemonSets that are not Ready on a new Node. `before` says which were Ready on the one it replaces.

    That one may have gone before a DaemonSet reached it. An `elder` Node then shows whether it is unready anyway.
    """
    daemons, found = daemons_on(node, pods), pods.on(node)
    if found is None:
        return "its pods have not been read"
    if now - found.watched_since < DAEMON_GRACE:
        daemons = dict.fromkeys(before, False) | daemons
    if elder and any(not ready and name not in before for name, ready in daemons.items()):
        before = daemons_on(elder, pods) | dict(before)
    unready = sorted(name for name, ready in daemons.items() if not ready and before.get(name, True))
    return f"its Node has no Ready pod of DaemonSet {first_few(unready)}" if unready else ""
