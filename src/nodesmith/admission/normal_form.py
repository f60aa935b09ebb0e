"""Whether two providerSpecs ask for the same instance. No SDK is imported, and no cloud is asked."""

import copy
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nodesmith.api.core import Json
from nodesmith.api.findings import Finding, Severity
from nodesmith.plugin import installed_plugins, plugin_of_spec
from nodesmith.specs.fields import Field
from nodesmith.specs.go_encoding import HEADER
from nodesmith.specs.rules import Context, Rules, Subject

_SCALAR = TypeAdapter[int | bool](int | bool)


def rules_for(spec: Json, context: Context) -> Rules | None:
    plugin = plugin_of_spec(spec, installed_plugins(), context.platform)
    return plugin.load_rules() if plugin else None


def canonical_form(spec: Json, context: Context) -> Json:
    """Return a form that ignores defaults, spelling, empty values, unknown fields and idle ordering.

    It never raises. It is for comparing, and may change between releases: it is not a spec to launch.
    """
    return _form(spec, rules_for(spec, context), context)


def differences(wanted: Json, actual: Json, context: Context, labels: Mapping[str, str] | None = None) -> list[str]:
    """Return the fields in which a Machine's providerSpec departs from a template's. `labels` are the Machine's."""
    rules = rules_for(wanted, context)
    ours, theirs = _form(wanted, rules, context), _form(actual, rules_for(actual, context) or rules, context)
    if rules:
        for key in set(rules.normalizer.written_back(theirs, Subject(labels=labels or {}))) - ours.keys():
            theirs.pop(key, None)
        rules.normalizer.overlook(wanted, theirs, context)
    return sorted(_differing(ours, theirs, ""))


def _form(spec: Json, rules: Rules | None, context: Context) -> Json:
    if rules is None:
        return dict(_tidy(spec, ()))
    stored, unreadable = _stored(spec, rules)
    if rules.default:
        rules.default(stored, context)
        stored = rules.encoding.stored(Field(stored, (), []))
    try:
        form = rules.encoding.model.model_validate(stored).model_dump(mode="json", by_alias=True, exclude_defaults=True)
    except ValidationError:
        form = {key: value for key, value in stored.items() if value and key not in HEADER}
    else:
        rules.normalizer.normalise(form)
    if rules.type_field in form:
        form[rules.type_field] = rules.normalizer.spell_type(form[rules.type_field].strip())
    return dict(_tidy(form | unreadable, rules.normalizer.unordered))


def _stored(spec: Json, rules: Rules) -> tuple[Json, Json]:
    """Return what the webhook would store, and by field what it could not read.

    Quoted numbers count, as in a launch.
    """
    findings: list[Finding] = []
    stored, unreadable = rules.encoding.stored(Field(spec, (), findings)), {}
    if not (refused := [finding for finding in findings if finding.severity is Severity.ERROR]):
        return stored, {}
    spec = copy.deepcopy(spec)
    for finding in refused:
        *above, key = finding.path
        holder: Any = spec
        for step in above:
            holder = holder[step]
        if holder[key] == "":
            holder[key] = None
            continue
        try:
            holder[key] = _SCALAR.validate_python(holder[key])
        except ValidationError:
            unreadable[finding.field] = json.dumps(holder[key], sort_keys=True)
    return rules.encoding.stored(Field(spec, (), [])), unreadable


def _tidy(value: Any, unordered: Collection[str], key: str = "") -> Any:
    if isinstance(value, dict):
        parts = {name: _tidy(part, unordered, name) for name, part in value.items()}
        return {name: part for name, part in parts.items() if part not in (None, {}, [])}
    if not isinstance(value, list):
        return value
    entries = [_tidy(entry, unordered) for entry in value]
    if key not in unordered:
        return entries
    distinct = {json.dumps(entry, sort_keys=True): entry for entry in entries}
    return [distinct[text] for text in sorted(distinct)]


def _differing(ours: object, theirs: object, path: str) -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours.keys() | theirs.keys():
            yield from _differing(ours.get(key), theirs.get(key), f"{path}.{key}" if path else key)
    elif ours != theirs:
        yield path
