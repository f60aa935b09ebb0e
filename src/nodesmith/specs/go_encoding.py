"""A providerSpec as upstream's webhook stores it: decoded into Go structs, and encoded again.

That drops unknown fields and most empty ones, respells keys, turns numbers into text and writes some zero values.
Other controllers compare stored specs, so we store the same. The fields come from the provider's models, where
`Always` and `Pointer` stand for what Go's declarations say of each.
"""

import functools
import struct
import typing
from collections.abc import Callable, Mapping
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar

from nodesmith.api.core import Json
from nodesmith.api.findings import nearest
from nodesmith.specs.fields import Field
from nodesmith.specs.model import SpecModel

Converter = Callable[[Field], object]

LARGEST_INTEGER = 2**63 - 1
LARGEST_FLOAT32 = 3.4e38


class _Tag(Enum):
    ALWAYS = auto()
    POINTER = auto()


# What Go's declaration of a field says. With neither, a field is omitted when empty, unless it is itself a struct.
Value = TypeVar("Value")
Always = Annotated[Value, _Tag.ALWAYS]  # it has no `omitempty`, and is written even when empty
Pointer = Annotated[Value, _Tag.POINTER]  # it is written if given, however empty


class _Member(NamedTuple):
    name: str
    kind: Any
    always: bool
    pointer: bool


def _object_meta(metadata: Field) -> Json:
    return {key: value for key, value in _mapping(metadata).items() if value}


HEADER = {"apiVersion": str, "kind": str, "metadata": _object_meta}


class GoEncoding:
    """Gives the form in which upstream would store a providerSpec of one model."""

    def __init__(
        self, model: type[SpecModel], extras: Mapping[type[SpecModel], Mapping[str, object]] | None = None
    ) -> None:
        """`extras` has the fields that a model lacks, or that Go reads otherwise. Each is a type or a Converter."""
        self.model = model
        self._extras = extras or {}
        self._members = functools.cache(self._list_members)

    def stored(self, spec: Field) -> Json:
        """Return the spec as Go would store it.

        A value that Go could not decode is refused, and left empty. An unknown field is warned of.
        """
        return self._struct(self.model, spec)

    def _struct(self, model: type[SpecModel], source: Field) -> Json:
        members, given = self._members(model), dict[str, Field]()
        for key in sorted(_mapping(source)):  # of two spellings, Go keeps the one that sorts last
            if member := members.get(key.lower()):
                given[member.name] = source[key]
            elif source[key].value not in (None, ""):
                names = (member.name for member in members.values())
                source[key].warn("is unknown, and will be ignored", nearest(key, names) or "remove it")
        stored = {}
        for name, kind, always, pointer in members.values():
            part = given.get(name, source[name])
            value = None if pointer and not part.given else self._value(kind, part)
            is_struct = _is_model(kind) or kind is _object_meta
            if always or (value is not None if pointer else value or is_struct):
                stored[name] = value
        return stored

    def _value(self, kind: Any, source: Field) -> object:
        if _is_model(kind):
            return self._struct(kind, source)
        if typing.get_origin(kind) is tuple:
            if source.given and not isinstance(source.value, list):
                source.refuse("must be a list", "begin each entry with `- `")
            item_kind = _plain(typing.get_args(kind)[0])
            return [self._value(item_kind, item) for item in source] if source.given else None
        if typing.get_origin(kind) is dict:
            return {key: _text(source[key]) for key in _mapping(source)} if source.given else None
        converter: Converter = {str: _text, int: _integer, bool: _boolean}.get(kind, kind)
        return converter(source)

    def _list_members(self, model: type[SpecModel]) -> dict[str, _Member]:
        kinds: dict[str, object] = dict(HEADER) if model is self.model else {}
        tags: dict[str, list[object]] = {}
        for attribute, declared in model.model_fields.items():
            name = declared.alias or attribute
            kinds[name], tags[name] = _plain(declared.annotation), declared.metadata
        for name, kind in self._extras.get(model, {}).items():
            if typing.get_origin(kind) is Annotated:
                kinds[name], *tags[name] = typing.get_args(kind)
            else:
                kinds[name] = kind

        members = {}
        for name, kind in kinds.items():
            own = tags.get(name, [])
            members[name.lower()] = _Member(name, kind, always=_Tag.ALWAYS in own, pointer=_Tag.POINTER in own)
        return members


def _is_model(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, SpecModel)


def _plain(annotation: Any) -> Any:
    """Return the type without its constraints and its None. What a model parses out of text is text."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (Annotated, typing.Union, UnionType):
        return _plain(next(each for each in arguments if each is not NoneType))
    return annotation if origin or annotation in (int, bool) or _is_model(annotation) else str


def _mapping(source: Field) -> Json:
    if isinstance(source.value, dict):
        return source.value
    if source.given:
        source.refuse("must be a mapping")
    return {}


def _text(source: Field) -> str:
    match source.value:
        case bool() | int():
            return str(source.value).lower()
        case float() if abs(source.value) < LARGEST_FLOAT32:
            # Go writes the fewest digits that give the same 32-bit float.
            single = struct.pack("f", source.value)
            (rounded,) = struct.unpack("f", single)
            spellings = (f"{rounded:.{digits}g}" for digits in range(1, 10))
            return next(text for text in spellings if struct.pack("f", float(text)) == single)
        case str() | None:
            return source.text
    source.refuse("must be text")
    return ""


def _integer(source: Field) -> int:
    if type(source.value) is int and abs(source.value) <= LARGEST_INTEGER:
        return source.number
    if source.given:
        source.refuse("must be a whole number", "remove the quotes" if source.text.isdecimal() else "")
    return 0


def _boolean(source: Field) -> bool:
    if source.given and not isinstance(source.value, bool):
        source.refuse("must be true or false", "remove the quotes" if source.text.lower() in ("true", "false") else "")
    return source.value is True
