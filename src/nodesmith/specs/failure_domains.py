"""Helpers for a ControlPlaneMachineSet's failure domains: the part of a providerSpec that says where a Machine goes.

A domain is an entry of `failureDomains` as it is written. Each cloud says in its `FailureDomains` what one means.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

from nodesmith.api.core import Json
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup, text_at

Path = Sequence[str]


def text_of(domain: Json) -> str:
    return json.dumps(domain, sort_keys=True)


def distinct(domains: Sequence[Json]) -> list[Json]:
    """Return each domain once, in textual order."""
    by_text = {text_of(domain): domain for domain in domains}
    return [by_text[text] for text in sorted(by_text)]


def with_field(part: object, path: Path, value: object) -> Json:
    """Return a copy with the field set, or removed for None. Keys are matched in any letter case."""
    fields = part if isinstance(part, dict) else {}
    key, *below = path
    if below:
        inner = lookup(fields, key)
        if inner is not None or value is not None:
            value = with_field(inner, below, value)
    others = {name: item for name, item in fields.items() if name.lower() != key.lower()}
    return others if value is None else others | {key: value}


def with_texts(target: Json, source: Json, paths: Iterable[Path]) -> Json:
    """Return a copy of `target` with the texts that `source` has at these paths.

    Most fields have the same path in a domain and in a providerSpec, so this serves both ways.
    """
    for path in paths:
        if text := text_at(source, *path):
            target = with_field(target, path, text)
    return target


def without_fields(spec: Json, paths: Iterable[Path]) -> Json:
    for path in paths:
        spec = with_field(spec, path, None)
    return spec


def refuse_empty(domains: Field) -> None:
    for domain in domains:
        if not domain:
            domain.refuse("is empty", "remove it")


def check_union(part: Field, tag: str, fields: Mapping[str, str]) -> None:
    """Require the one field that the value of `tag` stands for, and forbid the others."""
    for value, field in fields.items():
        if part[field].given != (part[tag].text == value):
            part[field].refuse(f"is required when {tag} is {value}, and forbidden otherwise")
