"""Holding a value against a CRD's schema, as the API server does."""

import re
from datetime import datetime

from nodesmith.api.core import Json
from nodesmith.api.findings import nearest
from nodesmith.specs.fields import Field

TYPES: dict[str, tuple[type, str]] = {
    "object": (dict, "a mapping"),
    "array": (list, "a list"),
    "string": (str, "text"),
    "integer": (int, "a whole number"),
    "boolean": (bool, "true or false"),
}


def conformed(field: Field, schema: Json) -> object:
    """The value without its nulls, its unknown fields and its parts of the wrong type. All but nulls are reported.

    None if the value itself has the wrong type.
    """
    names = [each["type"] for each in schema.get("anyOf", [schema])]
    if not any(type(field.value) is TYPES[name][0] for name in names):
        field.refuse(f"must be {' or '.join(TYPES[name][1] for name in names)}", _retyping(field, names[0]))
        return None
    if isinstance(field.value, dict):
        return field.value if schema.get("x-kubernetes-preserve-unknown-fields") else _mapping(field, schema)
    if isinstance(field.value, list):
        return _list(field, schema)
    if "enum" in schema and field.value not in schema["enum"]:
        field.one_of(schema["enum"])
    if isinstance(field.value, str):
        _text(field, schema)
    elif type(field.value) is int:
        largest = 2 ** (31 if schema.get("format") == "int32" else 63) - 1
        field.between(schema.get("minimum", -largest - 1), schema.get("maximum", largest))
    return field.value


def _retyping(field: Field, wanted: str) -> str:
    if wanted == "string":
        return "" if isinstance(field.value, dict | list) else "quote it"
    quoted = {"integer": r"-?\d+", "boolean": "(?i)true|false"}.get(wanted)
    return "remove the quotes" if quoted and re.fullmatch(quoted, field.text) else ""


def _mapping(field: Field, schema: Json) -> Json:
    known, kept = schema.get("properties", {}), {}
    for key in field.value:
        if not field[key].given:
            continue
        if (inner := known.get(key) or schema.get("additionalProperties")) is None:
            suggestion = nearest(key, known) or _elsewhere(key, known) or "remove it"
            field[key].warn("is unknown: the API server drops it, and strict validation refuses it", suggestion)
        elif (value := conformed(field[key], inner)) is not None:
            kept[key] = value
    for key in schema.get("required", ()):
        if not (field[key].given or "default" in known[key]):
            field[key].require()
    return kept


def _elsewhere(key: str, known: Json) -> str:
    """For a field that was indented one level too little."""
    parent = next((name for name, inner in known.items() if key in inner.get("properties", ())), None)
    return f"did you mean `{parent}.{key}`?" if parent else ""


def _list(field: Field, schema: Json) -> list[object]:
    if len(field) < (fewest := schema.get("minItems", 0)):
        field.refuse(f"has too few entries: the fewest is {fewest}")
    if len(field) > (most := schema.get("maxItems", len(field))):
        field.refuse(f"has too many entries: the most is {most}")
    keys, seen = schema.get("x-kubernetes-list-map-keys", ()), set()
    if schema.get("x-kubernetes-list-type") in ("map", "set"):
        for item in field:
            if (identity := ", ".join(item[key].text for key in keys) or item.text) in seen:
                item.refuse(f"{identity!r} is given twice", "remove one")
            seen.add(identity)
    # An empty value stands for one of the wrong type, so that the others keep their indexes.
    empty = TYPES[schema["items"]["type"]][0]
    return [conformed(item, schema["items"]) or empty() for item in field]


def _text(field: Field, schema: Json) -> None:
    text = field.text
    if len(text) < (fewest := schema.get("minLength", 0)):
        field.refuse(f"must have at least {fewest} characters" if text else "must not be empty")
    elif len(text) > (most := schema.get("maxLength", len(text))):
        field.refuse(f"must have at most {most} characters")
    elif "pattern" in schema and not re.search(schema["pattern"], text):
        field.refuse(f"{text!r} does not match {schema['pattern']}")
    elif schema.get("format") == "date-time":
        try:
            datetime.fromisoformat(text)
        except ValueError:
            field.refuse(f"{text!r} is not a time, such as 2030-01-31T12:00:00Z")
