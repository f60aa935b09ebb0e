"""Remembers whether a Machine's Node has ever been Ready.

A Node shows only its latest transition, so the Machine remembers. It carries a condition from the moment that it is
linked to an unready Node until that Node is first Ready. A Machine that another controller linked has none, and so
counts as having been Ready: it may hold a workload.
"""

from dataclasses import replace

from nodesmith.api.conditions import Severity, unmet
from nodesmith.api.core import Node
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import MachineReason
from nodesmith.controllers.state.report import Report

NEVER_READY = unmet(
    "NodeStarted", MachineReason.NEVER_READY, "the Node has registered, and has not been Ready yet", Severity.INFO
)


def has_been_ready(machine: Machine) -> bool:
    return machine.status.node_ref is not None and machine.condition(NEVER_READY.type) is None


def with_readiness(link: Report, machine: Machine, node: Node) -> Report:
    """Add to the report that links the Node what it shows of the Node's readiness, so that this costs no write."""
    if node.ready:
        return replace(link, without=(*link.without, NEVER_READY.type))
    if machine.status.node_ref is None and not _predates(node, machine):
        return replace(link, conditions=(*link.conditions, NEVER_READY))
    return link


def _predates(node: Node, machine: Machine) -> bool:
    """Say whether the Node is older than the Machine, which has then missed its past.

    That is so of a Machine that was restored, or written for an existing instance.
    """
    registered, created = node.metadata.creation_timestamp, machine.metadata.creation_timestamp
    return registered is not None and created is not None and registered < created
