"""What the controllers wrote in a rehearsal, in a user's terms."""

import json
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.policy import REPLACES_ANNOTATION
from nodesmith.controllers.disruption.gate import Disruption
from nodesmith.insight.evictions import Eviction
from nodesmith.kube.events import Recorder
from nodesmith.kube.meta import Json, Object, Resource, T

BOOKKEEPING = ("metadata.annotations.nodesmith.dev/", "metadata.annotations.kubectl.kubernetes.io/")
LONGEST_VALUE = 60


class Action(StrEnum):
    """Public."""

    APPLY = "apply"
    CREATE = "create"
    LAUNCH = "launch"
    ADOPT = "adopt"
    RELEASE = "release"
    UPDATE = "update"
    FAIL = "fail"
    REMEDIATE = "remediate"
    DELETE = "delete"


class Writer(StrEnum):
    WORLD = "world"  # what is taken to happen outside the controllers
    HEALTH = "health"
    OTHER = "other"


WRITER = ContextVar("writer", default=Writer.WORLD)


@dataclass
class Change:
    step: int
    action: Action
    subject: Object
    kind: str
    details: list[str] = field(default_factory=list)
    drained: Machine | None = None  # as it was before
    deadline: str = ""  # of that drain
    evictions: list[Eviction] = field(default_factory=list)

    @property
    def owner(self) -> str:
        return self.subject.controller.name if self.subject.controller else ""


class Journal(Recorder):
    """Lists a rehearsal's changes. It stands in for the Event recorder too, and drops the Events."""

    def __init__(self) -> None:
        self.step = 0
        self.changes: list[Change] = []
        self._made: set[str] = set()

    def add(self, action: Action, kind: str, subject: Object, *details: str) -> Change:
        self.changes.append(change := Change(self.step, action, subject, kind, list(details)))
        return change

    def normal(self, resource: Resource[T], about: T, reason: str, message: str) -> None:
        pass

    warning = routine = normal

    def note_disruption(self, request: Disruption) -> None:
        action = Action.REMEDIATE if request.by.kind == HEALTH_CHECKS.kind else Action.DELETE
        self.add(action, MACHINES.kind, request.machine, request.message).drained = request.machine

    def note_write(self, old: Json | None, new: Json | None) -> None:
        latest = new or old or {}
        subject, kind = msgspec.convert(latest, Object), latest.get("kind", "Node")  # a NodeList's items have none
        if old is None:
            self._made.add(subject.uid)
        if (writer := WRITER.get()) is Writer.WORLD:
            return
        if old is None:
            replaced = subject.metadata.annotations.get(REPLACES_ANNOTATION)
            self.add(Action.CREATE, kind, subject, *([f"to replace {replaced}"] if replaced else []))
            return
        before = msgspec.convert(old, Object)
        remedy = writer is Writer.HEALTH and kind == MACHINES.kind
        if (new is None or subject.deleting) and not before.deleting:
            if kind != MACHINES.kind:  # the gate tells of those, with their causes
                self.add(Action.DELETE, kind, subject)
        elif new is None or subject.uid in self._made:
            pass
        elif before.controller is None and subject.controller:
            self.add(Action.ADOPT, kind, subject, f"into {subject.controller.name}")
        elif before.controller and subject.controller is None:
            self.add(Action.RELEASE, kind, before, f"from {before.controller.name}; it keeps running")
        elif details := differences(old, new):
            self.add(Action.REMEDIATE if remedy else Action.UPDATE, kind, subject, *details)


def differences(old: Json, new: Json) -> list[str]:
    """In the spec, labels and annotations."""

    def visible(body: Json) -> Json:
        metadata = {key: body["metadata"].get(key) for key in ("labels", "annotations")}
        return {"metadata": metadata, "spec": body.get("spec")}

    return [line for line in _differences("", visible(old), visible(new)) if not line.startswith(BOOKKEEPING)]


def _differences(path: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new):
        for key in sorted({*(old or ()), *(new or ())}):
            yield from _differences(f"{path}.{key}".lstrip("."), (old or {}).get(key), (new or {}).get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif old != new and {old_text := _text(old), new_text := _text(new)} - {"none", "{}", "[]"}:
        # Long values, such as images' paths, mostly differ near their end.
        same = next((at for at, letter in enumerate(old_text) if new_text[at : at + 1] != letter), 0)
        start = max(same - LONGEST_VALUE // 2, 0) if max(len(old_text), len(new_text)) > LONGEST_VALUE else 0
        yield f"{path}: {_excerpt(old_text, start)} -> {_excerpt(new_text, start)}"


def _text(value: object) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _excerpt(text: str, start: int) -> str:
    end = start + LONGEST_VALUE
    return ("..." if start else "") + text[start:end] + ("..." if text[end:] else "")
