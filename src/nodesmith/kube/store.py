"""The objects of one kind, as last seen."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic

from nodesmith.kube.meta import T

Handler = Callable[[T | None, T | None], None]
"""Given the old and the new state; None stands for absence. It must not block or raise."""

ALL = "all"  # the one value of an index that only filters


class Index(Generic[T]):
    """Looks up a store's objects by the values that a function gives for each.

    An object is filed only at the next look-up, since most objects change many times between two of those.
    """

    def __init__(self, values_of: Callable[[T], Iterable[str | None]]) -> None:
        self._values_of = values_of
        self._members: dict[str, dict[str, T]] = {}
        self._unfiled: dict[str, T] = {}  # by UID

    def __getitem__(self, value: str | None) -> list[T]:
        if self._unfiled:
            self._file()
        members = self._members.get(value or "")
        return list(members.values()) if members else []

    def count(self, value: str) -> int:
        if self._unfiled:
            self._file()
        return len(self._members.get(value, ()))

    def move(self, old: T | None, new: T | None) -> None:
        if old is not None and self._unfiled.pop(old.metadata.uid, None) is None:
            for value in set(filter(None, self._values_of(old))):
                del self._members[value][old.uid]
                if not self._members[value]:
                    del self._members[value]
        if new is not None:
            self._unfiled[new.metadata.uid] = new

    def _file(self) -> None:
        for uid, subject in self._unfiled.items():
            for value in filter(None, self._values_of(subject)):
                self._members.setdefault(value, {})[uid] = subject
        self._unfiled.clear()


class Store(Generic[T]):
    """Holds objects by name, keeps indexes of them, and tells handlers of each change.

    It holds one namespace, or a kind that has none.
    """

    def __init__(self) -> None:
        # For handlers: a restore of etcd took the object back, so its status may be stale though no input has changed.
        self.rewinding = False
        self._objects: dict[str, T] = {}
        self._indexes: list[Index[T]] = []
        self._handlers: list[Handler[T]] = []

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._objects.values()))

    def count(self) -> int:
        return len(self._objects)

    def get(self, name: str) -> T | None:
        return self._objects.get(name)

    def index(self, values_of: Callable[[T], Iterable[str | None]]) -> Index[T]:
        """Look objects up by each of the values that they give. Empty values are left out."""
        index = Index(values_of)
        for current in self:
            index.move(None, current)
        self._indexes.append(index)
        return index

    def on_change(self, handler: Handler[T]) -> None:
        """Call the handler at each change, and at once for every object that is here already."""
        self._handlers.append(handler)
        for current in self:
            handler(None, current)

    def _replace(self, name: str, new: T | None) -> None:
        old = self._objects.get(name)
        if old is not None and new is not None and old.uid != new.uid:
            self._replace(name, None)
            old = None
        if new is not None:
            self._objects[name] = new
        elif self._objects.pop(name, None) is None:
            return
        for index in self._indexes:
            index.move(old, new)
        self.rewinding = old is not None and new is not None and new.version < old.version
        for handler in self._handlers:
            handler(old, new)
