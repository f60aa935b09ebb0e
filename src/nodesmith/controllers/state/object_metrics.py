"""Metrics with a series for each object, which goes when the object does."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Generic

from nodesmith.kube.meta import T
from nodesmith.kube.store import Store
from nodesmith.metrics import Labels, Sampled

NAMED = ("name", "namespace")


def offer_each(metric: Sampled, store: Store[T], value_of: Callable[[T], float]) -> None:
    metric.offer(lambda: (((each.name, each.namespace), value_of(each)) for each in store))


class ObjectCounter(Generic[T]):
    """Labelled by name and namespace, and then by whatever `add` is given."""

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
