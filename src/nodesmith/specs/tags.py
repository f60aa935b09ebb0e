"""The field of a providerSpec that holds an instance's tags, whichever of three shapes its cloud gives it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from nodesmith.api.core import Json
from nodesmith.specs.model import invalid, lookup


class Shape(Enum):
    MAP = auto()
    PAIRS = auto()  # a list of `name` and `value`, in which the first of a name counts
    NAMES = auto()  # a list of strings, which are read as tags with empty values


@dataclass(frozen=True)
class TagField:
    """Reads and writes the tags of specs as they are written."""

    name: str
    shape: Shape

    def read(self, spec: Json) -> dict[str, str] | None:
        """Return the spec's tags, or None if the field is malformed."""
        found = lookup(spec, self.name)
        if found is None:
            return {}
        if not isinstance(found, dict if self.shape is Shape.MAP else list):
            return None
        tags: dict[str, str] = {}
        for key, value in self._entries(found):
            if not (key and isinstance(key, str)) or isinstance(value, bool | list | dict):
                return None
            tags.setdefault(key, "" if value is None else str(value))
        return tags

    def require(self, spec: Json) -> dict[str, str]:
        """Return the spec's tags, or raise InvalidConfiguration."""
        if (tags := self.read(spec)) is None:
            raise invalid(self.name, "is malformed, so the instance keeps the tags that it has")
        return tags

    def written(self, tags: Mapping[str, str]) -> object:
        """Return the field's value for these tags, or None if there are none."""
        if self.shape is Shape.MAP:
            return dict(tags) or None
        if self.shape is Shape.NAMES:
            return list(tags) or None
        return [{"name": key, "value": value} for key, value in tags.items()] or None

    def _entries(self, found: object) -> Iterator[tuple[object, object]]:
        if isinstance(found, dict):
            yield from found.items()
        elif isinstance(found, list):
            for entry in found:
                yield (entry, "") if self.shape is Shape.NAMES else (lookup(entry, "name"), lookup(entry, "value"))
