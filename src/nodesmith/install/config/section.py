"""Reads one mapping of an install config: its types, and what becomes of the keys that it does not model."""

import ipaddress
import typing
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, ValidationError

from nodesmith.api.core import Json
from nodesmith.api.findings import Severity, nearest
from nodesmith.api.manifests import Place
from nodesmith.specs.fields import Field
from nodesmith.specs.model import SpecModel, explanation

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def _network(written: object) -> Network:
    try:
        interface = ipaddress.ip_interface(str(written))
    except ValueError:
        raise ValueError(f"{written!r} is not a CIDR, such as 10.0.0.0/16") from None
    if "/" not in str(written):
        raise ValueError(f"{written!r} has no prefix length, such as /16")
    if interface.ip != interface.network.network_address:
        raise ValueError(f"{written!r} has host bits set; did you mean {interface.network}?")
    return interface.network


Cidr = Annotated[Network, BeforeValidator(_network)]


class Section(SpecModel):
    """The base of the model of every mapping in an install config.

    The three lists hold keys, separated by spaces. A key that is in none of them, and is no field, is an error.
    """

    passed_over: ClassVar[str] = ""  # OpenShift's own business: no effect on the infrastructure
    retired: ClassVar[str] = ""  # once valid, and now without effect: a warning
    unsupported: ClassVar[str] = ""  # would change the infrastructure in a way that we cannot: an error if set
    tolerant: ClassVar[bool] = False  # an unknown key is only a warning

    @classmethod
    def modernise(cls, section: Field) -> None:
        """Rewrite legacy spellings in `section.value`, whose keys by now have their proper letter case."""

    @classmethod
    def read(cls, written: Field, unknown: Severity = Severity.ERROR) -> Self | None:
        """Return the section, or None if it is malformed. Every fault is reported on `written`.

        `unknown` is the severity of an unknown key.
        """
        value = {} if written.value is None else written.value
        tidied = _tidy(cls, Field(value, written.path, written.findings), unknown)
        try:
            return cls.model_validate(tidied)
        except ValidationError as error:
            for fault in error.errors():
                field = written.at(fault["loc"])
                if fault["type"] == "string_type" and isinstance(fault["input"], bool):
                    field.refuse("is read as true or false, and must be text", "quote it")
                else:
                    field.refuse(explanation(fault["type"], fault["msg"]))
            return None

    def laid_over(self, defaults: Self) -> Self:
        """Return the defaults with this section's values in their place, field by field and at any depth.

        As upstream, a zero or an empty list leaves the default.
        """
        overrides: dict[str, object] = {}
        for name in self.model_fields_set:
            own, default = getattr(self, name), getattr(defaults, name)
            if isinstance(own, Section) and isinstance(default, Section):
                overrides[name] = own.laid_over(default)
            elif own or own is False:
                overrides[name] = own
        return defaults.model_copy(update=overrides)

    @classmethod
    def known_keys(cls) -> list[str]:
        fields = [field.alias or name for name, field in cls.model_fields.items()]
        return [*fields, *cls.passed_over.split(), *cls.retired.split(), *cls.unsupported.split()]


def convert(section: Field, old: str, new: str, shape: typing.Callable[[Any], object] = lambda value: value) -> None:
    """Move a legacy key's value to today's key, which wins if both are set.

    It is meant for `modernise`. The legacy key must be listed as `retired`.
    """
    value = section.value.pop(old, None)
    if value in (None, "", [], {}):
        return
    if section[new]:
        section.at([old]).warn(f"is ignored, since {new} is set", "remove it")
    else:
        section.value[new] = shape(value)
        section.at([old]).warn(f"is a legacy spelling, and is read as {new}")


def respelled(model: type[Section], written: Field, unknown: Severity) -> Json:
    """Return a mapping's known keys, in their proper letter case, with their values. The others are reported."""
    spellings = {key.lower(): key for key in model.known_keys()}
    known: Json = {}
    unknown = Severity.WARNING if model.tolerant else unknown
    for key, value in written.value.items():
        name = spellings.get(key.lower())
        if name is None:
            written[key].report(unknown, "is unknown", nearest(key, spellings.values()) or "remove it")
        elif known.setdefault(name, value) != value:
            written[key].refuse("is given twice, in different letter case and with different values", "remove one")
    return known


class _RespeltInt(int):
    """A number whose text is not what was typed, such as 007 or 1e3."""


class _RespeltFloat(float):
    """A fraction whose text is not what was typed, such as 1.30."""


class _Mapping(dict[str, object]):
    """A mapping that knows which of its booleans were typed as other words, such as yes. A bool can bear no mark."""

    respelt: frozenset[str] = frozenset()


def marked(value: object, place: Place) -> object:
    """Return a document's value, with a mark on each number and boolean that would not give back the typed text."""
    if isinstance(value, dict):
        mapping = _Mapping((key, marked(item, place.at(key))) for key, item in value.items())
        booleans = (key for key, item in value.items() if isinstance(item, bool))
        mapping.respelt = frozenset(key for key in booleans if place.at(key).typed not in ("", "true", "false"))
        return mapping
    if isinstance(value, list):
        return [marked(item, place.at(index)) for index, item in enumerate(value)]
    if isinstance(value, bool) or not isinstance(value, int | float) or place.typed in ("", str(value)):
        return value
    return _RespeltInt(value) if isinstance(value, int) else _RespeltFloat(value)


def _refuse_changed_text(written: Field) -> None:
    """Refuse, at any depth, text that YAML has turned into something else.

    openshift-install reads the same file, and would change it too. No message quotes it, since it may be a password.
    """
    if isinstance(written.value, _RespeltInt | _RespeltFloat):
        written.refuse("is read as a number, which changes it", "quote it")
    if isinstance(written.value, _Mapping):
        for key in sorted(written.value.respelt):
            written[key].refuse("is read as true or false, which changes it", "quote it")
    children = [written[key] for key in written.value] if isinstance(written.value, dict) else list(written)
    for child in children:
        _refuse_changed_text(child)


def _plain_types(annotation: Any) -> set[type]:
    """Return the types that an annotation's values, or the entries of those, may have."""
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is dict:
        arguments = arguments[1:]
    if arguments:
        return set().union(*map(_plain_types, arguments))
    return {annotation} if isinstance(annotation, type) else set()


def _tidy(kind: Any, written: Field, unknown: Severity) -> object:
    """Return the value as pydantic is to see it: with modelled keys alone, in today's spelling. Report the rest."""
    model = _section_in(kind)
    if model is None:
        types = _plain_types(kind)
        if str in types and types.isdisjoint((int, float)):
            _refuse_changed_text(written)
        return written.value
    if isinstance(written.value, list):
        return [_tidy(model, item, unknown) for item in written]
    if not isinstance(written.value, dict):
        return written.value
    section = Field(respelled(model, written, unknown), written.path, written.findings)
    model.modernise(section)
    for key in model.retired.split():
        if section[key]:
            section[key].warn("is retired, and has no effect", "remove it")
    for key in model.unsupported.split():
        if section[key]:
            section[key].refuse("is not supported by nodesmith", "remove it, or use openshift-install")
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    return {key: _tidy(fields[key], section[key], unknown) for key in section.value if key in fields}


def _section_in(annotation: Any) -> type[Section] | None:
    """Return the Section that an annotation holds, even if it is optional or in a list."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)
