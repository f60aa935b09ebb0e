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
from nodesmith.kube.meta import Json, Object

BOOKKEEPING = ("metadata.annotations.nodesmith.dev/", "metadata.annotations.kubectl.kubernetes.io/")
EMPTY_VALUES = {"none", "{}", "[]"}
LONGEST_VALUE = 60


class Action(StrEnum):
    """What a change does. The values are public, as part of `plan -o json`."""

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
    """On whose behalf the current task writes to the copy."""

    WORLD = "world"  # what is taken to happen outside the controllers
    HEALTH = "health"
    OTHER = "other"


WRITER = ContextVar("writer", default=Writer.WORLD)


@dataclass
class Change:
    """One line of a plan."""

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


class Journal:
    """Lists a rehearsal's changes."""

    def __init__(self) -> None:
        self.step = 0
        self.changes: list[Change] = []
        self._made: set[str] = set()

    def add(self, action: Action, kind: str, subject: Object, *details: str) -> Change:
        change = Change(self.step, action, subject, kind, list(details))
        self.changes.append(change)
        return change

    def end_step(self) -> None:
        """Go on to the next step, unless nothing has happened in this one."""
        if self.changes and self.changes[-1].step == self.step:
            self.step += 1

    def note_disruption(self, request: Disruption) -> None:
        """Note that the gate has deleted a Machine."""
        action = Action.REMEDIATE if request.by.kind == HEALTH_CHECKS.kind else Action.DELETE
        self.add(action, MACHINES.kind, request.machine, request.message).drained = request.machine

    def note_write(self, old: Json | None, new: Json | None) -> None:
        """Note a write to the copy, if a controller made it and a user would care."""
        latest = new or old or {}
        subject, kind = msgspec.convert(latest, Object), latest.get("kind", "Node")  # a NodeList's items have none
        if old is None:
            self._made.add(subject.uid)
        if WRITER.get() is Writer.WORLD:
            return
        if old is None:
            change = self.add(Action.CREATE, kind, subject)
            if replaced := subject.metadata.annotations.get(REPLACES_ANNOTATION):
                change.details.append(f"to replace {replaced}")
            return
        before = msgspec.convert(old, Object)
        if (new is None or subject.deleting) and not before.deleting:
            if kind != MACHINES.kind:  # the gate tells of those, with their causes
                self.add(Action.DELETE, kind, subject)
        elif new is not None and subject.uid not in self._made:
            self._note_update(kind, before, subject, differences(old, new))

    def _note_update(self, kind: str, before: Object, after: Object, details: list[str]) -> None:
        if before.controller is None and after.controller:
            self.add(Action.ADOPT, kind, after, f"into {after.controller.name}")
        elif before.controller and after.controller is None:
            self.add(Action.RELEASE, kind, before, f"from {before.controller.name}; it keeps running")
        elif details:
            is_remedy = WRITER.get() is Writer.HEALTH and kind == MACHINES.kind
            self.add(Action.REMEDIATE if is_remedy else Action.UPDATE, kind, after, *details)


def differences(old: Json, new: Json) -> list[str]:
    """Describe how the spec, the labels and the annotations differ, a line for each field."""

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
    elif old != new and not EMPTY_VALUES.issuperset((_text(old), _text(new))):
        yield f"{path}: {_change(_text(old), _text(new))}"


def _change(old: str, new: str) -> str:
    """Show both values. Long ones, such as images' paths, are cut to the part where they begin to differ."""
    start = 0
    if max(len(old), len(new)) > LONGEST_VALUE:
        first_difference = next((at for at, letter in enumerate(old) if new[at : at + 1] != letter), 0)
        start = max(first_difference - LONGEST_VALUE // 2, 0)
    return f"{_excerpt(old, start)} -> {_excerpt(new, start)}"


def _text(value: object) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _excerpt(text: str, start: int) -> str:
    end = start + LONGEST_VALUE
    return ("..." if start else "") + text[start:end] + ("..." if text[end:] else "")
