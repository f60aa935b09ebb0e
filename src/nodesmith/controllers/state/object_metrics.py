"""Metrics with a series for each object, which goes when the object does."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Generic

from nodesmith.api.machine import Machine
from nodesmith.kube.meta import T
from nodesmith.kube.store import Store
from nodesmith.metrics import Labels, Sampled

NAMED = ("name", "namespace")
# Upstream's counts of the cloud's refusals. They are untyped, because the client library would add `_total`
# to a counter's name.
CREATE, UPDATE, DELETE = (
    Sampled(f"mapi_instance_{verb}_failed", f"Failed tries to {verb} the instance.", (*NAMED, "reason"), "unknown")
    for verb in ("create", "update", "delete")
)


def offer_each(metric: Sampled, store: Store[T], value_of: Callable[[T], float]) -> None:
    """Give the metric one series for each object of the store."""
    metric.offer(lambda: (((subject.name, subject.namespace), value_of(subject)) for subject in store))


class ObjectCounter(Generic[T]):
    """Counts something for each object. Its labels are the name, the namespace, and whatever `add` is given."""

    def __init__(self, metric: Sampled, store: Store[T]) -> None:
        self._store = store
        self._counts: dict[str, Counter[Labels]] = {}
        store.on_change(self._changed)
        metric.offer(self._read)

    def add(self, subject: T, *labels: str) -> None:
        # The subject may have gone during the call that is being counted.
        if (current := self._store.get(subject.name)) and current.uid == subject.uid:
            self._counts.setdefault(subject.uid, Counter())[subject.name, subject.namespace, *labels] += 1

    def _changed(self, old: T | None, new: T | None) -> None:
        if old and not new:
            self._counts.pop(old.uid, None)

    def _read(self) -> Iterator[tuple[Labels, float]]:
        for counts in self._counts.values():
            yield from counts.items()


class Failures:
    """Counts each Machine's failed tries to create, update and delete its instance."""

    def __init__(self, machines: Store[Machine]) -> None:
        self.create = ObjectCounter(CREATE, machines)
        self.update = ObjectCounter(UPDATE, machines)
        self.delete = ObjectCounter(DELETE, machines)

    def of_provisioning(self, machine: Machine, reason: str) -> None:
        counter = self.update if machine.provisioned else self.create
        counter.add(machine, reason)
