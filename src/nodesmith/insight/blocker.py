"""What holds an object up."""

import contextlib
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from nodesmith.api.conditions import Condition
from nodesmith.insight.commands import Command
from nodesmith.kube.meta import Json, Object, Resource, T, timestamp


@dataclass(frozen=True, kw_only=True)
class Blocker:
    """The one thing that holds an object up, with the advice and the commands that may clear it."""

    kind: str
    name: str
    reason: str
    message: str
    since: datetime | None = None
    condition: str = ""  # the type of the condition that reports it, if any does
    stuck: bool = True  # if not, it is an ordinary wait
    advice: str = ""
    remedies: tuple[Command, ...] = ()

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(remedy.text for remedy in self.remedies)

    def as_json(self) -> Json:
        """Return the JSON form, whose fields are a public interface."""
        since = self.since and timestamp(self.since)
        return {"kind": self.kind, "name": self.name, "reason": self.reason, "message": self.message, "since": since}

    def with_advice_as_json(self) -> Json:
        """Return the fuller JSON form that `why` gives."""
        return self.as_json() | {
            "stuck": self.stuck,
            "advice": self.advice,
            "commands": list(self.commands),
            "remedies": [remedy.as_json() for remedy in self.remedies],
        }


def advised(blocker: Blocker, advice: str, *remedies: Command) -> Blocker:
    return replace(blocker, advice=advice, remedies=remedies)


def from_condition(resource: Resource[T], subject: Object, condition: Condition, *, stuck: bool = True) -> Blocker:
    return Blocker(
        kind=resource.kind,
        name=subject.name,
        reason=condition.reason or condition.type,
        message=condition.message,
        since=changed_at(condition),
        condition=condition.type,
        stuck=stuck,
    )


def changed_at(condition: Condition) -> datetime | None:
    with contextlib.suppress(ValueError):
        if (moment := datetime.fromisoformat(condition.last_transition_time.upper())).tzinfo:
            return moment
    return None


def ref(resource: Resource[Any], name: str) -> str:
    """Return an object's name as kubectl takes it.

    The group tells it from Cluster API's kinds of the same name, and the prefix keeps a name from being a flag.
    """
    short = resource.kind.lower()
    return f"{short}.{resource.group}/{name}" if "." in resource.group else f"{short}/{name}"
