"""Decides which taints a Machine gives its Node.

An ordinary taint is kept on the Node. A startup taint is given once, as the Node starts, and is then its agent's.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodesmith.api import keys
from nodesmith.api.core import Node, Taint
from nodesmith.api.machine import Machine
from nodesmith.api.startup_taints import is_startup_taint
from nodesmith.controllers.state.readiness import has_started, predates

# For so long after a Node became Ready, its agents are taken to be still starting. It is short, since a taint that
# comes too late can cost the Node, and one that is left out only what protection remained.
AGENTS_START = timedelta(seconds=10)


@dataclass(frozen=True)
class Startup:
    """How one Node's startup taints are treated."""

    named: Collection[str] = ()  # keys, beyond the well-known ones
    due: bool = False  # this is the one time that they are given


def is_starting(machine: Machine, node: Node, now: datetime) -> bool:
    """Tell whether the Node is new enough to be given startup taints.

    Cilium's operator and the cloud controller manager remove theirs whenever they see it, but a CSI driver looks only
    as it starts. On a Node whose agents are already up, a taint could thus stay for good.
    """
    if keys.NODE_MACHINE_ANNOTATION in node.metadata.annotations:
        return False  # it was linked before, by us or by the Go controllers, in the same write that tainted it
    ref = machine.status.node_ref
    registered_again = ref is not None and ref.name == node.name and has_started(machine)
    if registered_again or predates(node, machine) or node.unreachable:
        return False
    ready_since = node.readiness.last_transition_time if node.ready and node.readiness else None
    return ready_since is None or now - ready_since < AGENTS_START


def merge_taints(
    present: Sequence[Taint], declared: Sequence[Taint], ours: Sequence[str], startup: Startup
) -> tuple[tuple[Taint, ...], list[str]]:
    """Return the taints that the Node should have, and the identities of those that are ours to withdraw."""
    result = {_identity(taint): taint for taint in present}
    wanted = {_identity(taint): taint for taint in declared}
    for identity in set(ours) - wanted.keys():
        result.pop(identity, None)
    applied = []
    for identity, taint in wanted.items():
        found = result.get(identity)
        if found is None and is_startup_taint(taint.key, startup.named) and not startup.due:
            if identity in ours:  # it stays listed, so that its removal costs no write
                applied.append(identity)
            continue
        if found is None or (identity in ours and found.value != taint.value):
            result[identity] = taint
        if result[identity].value == taint.value:
            applied.append(identity)
    return tuple(result.values()), sorted(applied)


def _identity(taint: Taint) -> str:
    return f"{taint.key}:{taint.effect}"
