"""Holds: annotations by which a person or a pod keeps voluntary replacements away from a Machine."""

from dataclasses import dataclass
from datetime import datetime

from nodesmith.api.core import Node, Pod
from nodesmith.api.machine import Machine
from nodesmith.clock import parse_time
from nodesmith.kube.meta import Object, timestamp

HOLD_ANNOTATION = "nodesmith.dev/do-not-disrupt"
KARPENTER_ANNOTATION = "karpenter.sh/do-not-disrupt"
HOLD_ANNOTATIONS = (HOLD_ANNOTATION, KARPENTER_ANNOTATION)
HELD = "Held"  # a Machine's condition, for a hold on itself or on its Node


@dataclass(frozen=True)
class Hold:
    """One annotation that holds a Machine."""

    kind: str  # of the object that bears it: Machine, Node or Pod
    name: str  # a pod's includes its namespace
    key: str
    until: datetime | None = None
    understood: bool = True  # False if the value is neither a truth value nor a time

    def __str__(self) -> str:
        text = f"{self.kind} {self.name} has {self.key}"
        if not self.understood:
            return f'{text}, whose value is neither "true" nor a time, and so holds for good'
        return f"{text} until {timestamp(self.until)}" if self.until else text


def hold_on(kind: str, bearer: Object, now: datetime) -> Hold | None:
    """Return the hold that an object bears, if it has not ended.

    A value that cannot be read holds, since whoever wrote it wanted the Machine left alone.
    """
    name = f"{bearer.namespace}/{bearer.name}" if isinstance(bearer, Pod) else bearer.name
    for key in HOLD_ANNOTATIONS:
        value = bearer.metadata.annotations.get(key, "false").strip().upper()
        if value == "FALSE":
            continue
        until = parse_time(value)
        if until is None or now < until:
            return Hold(kind, name, key, until, understood=until is not None or value == "TRUE")
    return None


def own_holds(machine: Machine, node: Node | None, now: datetime) -> list[Hold]:
    """Return the holds on a Machine and on its Node. Those of its pods take a read of the pods."""
    found = [hold_on("Machine", machine, now), hold_on("Node", node, now) if node else None]
    return [hold for hold in found if hold]


def pod_hold(pod: Pod, now: datetime) -> Hold | None:
    """Return a pod's hold. One that has finished, or is being deleted, holds nothing."""
    return None if pod.finished or pod.deleting else hold_on("Pod", pod, now)
