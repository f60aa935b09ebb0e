"""Builds JSON values from parser events, and notes the line on which each part stood."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from nodesmith.api.manifests import scalars
from nodesmith.api.manifests.errors import Malformed
from nodesmith.api.manifests.events import Event, Kind, parse

MAX_DEPTH = 100
MERGE_KEY = "<<"

Step = str | int
NO_PARTS: Mapping[Step, "Place"] = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class Place:
    """Where a value stood. A field stands on the line of its key."""

    line: int
    parts: Mapping[Step, "Place"]
    typed: str = ""  # a number or a boolean, as it was typed
    typed_key: str = ""  # the field's key as it was typed, if it was read as other text

    def walk(self, path: tuple[Step, ...] = ()) -> Iterator[tuple[tuple[Step, ...], "Place"]]:
        """Yield every place below this one, with its path."""
        for step, place in self.parts.items():
            yield (*path, step), place
            yield from place.walk((*path, step))

    def at(self, *path: Step) -> "Place":
        """Return the place of the field at this path or, if it is absent, of its nearest parent."""
        return self.parts[path[0]].at(*path[1:]) if path and path[0] in self.parts else self

    def line_of(self, path: Iterable[Step]) -> int:
        """Return the line of a field or of its nearest parent. Keys may have been written in another letter case."""
        place = self
        for step in path:
            if step in place.parts:
                place = place.parts[step]
            elif spellings := [key for key in place.parts if str(key).lower() == str(step).lower()]:
                place = place.parts[spellings[0]]
            else:
                break
        return place.line


def documents(text: str) -> Iterator[tuple[Any, Place]]:
    """Yield every document with its place, and None for an empty one. Raises Malformed."""
    events = parse(text)
    for first in events:
        yield _value(first, events, depth=1)


def _value(first: Event, events: Iterator[Event], depth: int) -> tuple[Any, Place]:
    if first.kind is Kind.SCALAR:
        scalar = _scalar(first)
        return scalar, Place(first.line, NO_PARTS, first.text if isinstance(scalar, int | float) else "")
    if depth > MAX_DEPTH:
        raise Malformed(first.line, f"nested more than {MAX_DEPTH} levels deep")
    if first.kind is Kind.MAPPING:
        return _mapping(first.line, events, depth)
    items = [_value(event, events, depth + 1) for event in _until_end(events)]
    places: dict[Step, Place] = {index: place for index, (_, place) in enumerate(items)}
    return [item for item, _ in items], Place(first.line, places)


def _mapping(line: int, events: Iterator[Event], depth: int) -> tuple[dict[str, Any], Place]:
    """Build a mapping. Whatever comes later wins, be it a repeated key or a merge."""
    fields: dict[str, Any] = {}
    places: dict[Step, Place] = {}
    for key in _until_end(events):
        name = _key(key)
        value, place = _value(next(events), events, depth + 1)
        if name == MERGE_KEY and key.plain:
            sources = zip(value, place.parts.values(), strict=True) if isinstance(value, list) else [(value, place)]
            for source, source_place in reversed(list(sources)):
                if not isinstance(source, dict):
                    raise Malformed(key.line, f"{MERGE_KEY} takes a mapping, or a list of mappings")
                fields.update(source)
                places.update(source_place.parts)
        else:
            typed_key = key.text if key.plain and key.text != name else ""
            fields[name], places[name] = value, Place(key.line, place.parts, place.typed, typed_key)
    return fields, Place(line, places)


def _until_end(events: Iterator[Event]) -> Iterator[Event]:
    while (event := next(events)).kind is not Kind.END:
        yield event


def _key(event: Event) -> str:
    if event.kind is not Kind.SCALAR:
        raise Malformed(event.line, "a key must be text: if this is a template such as {{ name }}, render it first")
    if (key := _scalar(event)) is None:
        raise Malformed(event.line, "a key cannot be null: quote it")
    return key if isinstance(key, str) else json.dumps(key)


def _scalar(event: Event) -> scalars.Scalar:
    try:
        return scalars.resolve(event.text, event.tag, plain=event.plain)
    except ValueError as error:
        raise Malformed(event.line, str(error)) from None
