"""Remembers whether a Machine's Node has ever been Ready, and has ever been free of startup taints.

A Node shows only its latest transition, so the Machine remembers. It carries a condition from the moment that it is
linked to a Node that takes no pods until that Node first does. A Machine that another controller linked has none, and
so counts as having started: it may hold a workload.
"""

from collections.abc import Collection
from dataclasses import replace

from nodesmith.api.conditions import Severity, unmet
from nodesmith.api.core import Node
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import MachineReason
from nodesmith.api.startup_taints import StartupReason, startup_taints_on
from nodesmith.controllers.state.report import Report
from nodesmith.wording import first_few

NODE_STARTED = "NodeStarted"
NEVER_READY = unmet(
    NODE_STARTED, MachineReason.NEVER_READY, "the Node has registered, and has not been Ready yet", Severity.INFO
)


def has_been_ready(machine: Machine) -> bool:
    return has_started(machine) or awaits_agent(machine)


def has_started(machine: Machine) -> bool:
    """Tell whether the Machine's Node has been Ready with no startup taint, and so has been able to take pods."""
    return machine.status.node_ref is not None and machine.condition(NODE_STARTED) is None


def awaits_agent(machine: Machine) -> bool:
    """Tell whether the Machine's Node has been Ready, but never without a startup taint."""
    condition = machine.condition(NODE_STARTED)
    return condition is not None and condition.reason == StartupReason.STARTUP_TAINT


def with_readiness(link: Report, machine: Machine, node: Node, named: Collection[str] = ()) -> Report:
    """Add to the report that links the Node what it shows of the Node's readiness, so that this costs no write.

    `named` has the startup taints that a policy adds to the well-known ones.
    """
    taints = startup_taints_on(node, named)
    if node.ready and not taints:
        return replace(link, without=(*link.without, NODE_STARTED))
    first_link = machine.status.node_ref is None
    if has_started(machine) or (first_link and predates(node, machine)):
        return link
    if node.ready:
        message = f"the Node takes no pods until its agent removes the startup taint {first_few(taints)}"
        tainted = unmet(NODE_STARTED, StartupReason.STARTUP_TAINT, message, Severity.INFO)
        return replace(link, conditions=(*link.conditions, tainted))
    return replace(link, conditions=(*link.conditions, NEVER_READY)) if first_link else link


def predates(node: Node, machine: Machine) -> bool:
    """Say whether the Node is older than the Machine, which has then missed its past.

    That is so of a Machine that was restored, or written for an existing instance.
    """
    registered, created = node.metadata.creation_timestamp, machine.metadata.creation_timestamp
    return registered is not None and created is not None and registered < created
