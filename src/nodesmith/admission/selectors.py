"""Labels and label selectors, by Kubernetes' rules."""

import re

import msgspec

from nodesmith.api.autoscaling import is_label_value
from nodesmith.api.findings import Severity
from nodesmith.api.selector import Selector
from nodesmith.specs.fields import Field

DNS_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
LABEL_RULE = "at most 63 letters and digits, with - _ . between"


def key_problem(key: str) -> str | None:
    prefix, slash, name = key.rpartition("/")
    if is_label_value(name) and (not slash or DNS_NAME.fullmatch(prefix)):
        return None
    return f"the key {key!r} must have {LABEL_RULE}, after an optional DNS name and /"


def label_problem(key: str, value: str) -> str | None:
    unfit = value and not is_label_value(value)
    return key_problem(key) or (f"the value {value!r} must have {LABEL_RULE}" if unfit else None)


def check_metadata(metadata: Field, severity: Severity) -> None:
    for key, value in (metadata["labels"].value or {}).items():
        if problem := label_problem(key, value):
            metadata["labels"][key].report(severity, problem)
    for key in metadata["annotations"].value or {}:
        if problem := key_problem(key.lower()):
            metadata["annotations"][key].report(severity, problem)


def read_selector(source: Field) -> Selector | None:
    """Return the selector. If it is malformed, report that and return None."""
    try:
        selector = msgspec.convert(source.value or {}, Selector)
    except msgspec.ValidationError:
        return None  # it breaks the schema, and that is reported first
    reported = len(source.findings)
    for key, value in selector.match_labels.items():
        if problem := label_problem(key, value):
            source["matchLabels"][key].refuse(problem)
    for field, requirement in zip(source["matchExpressions"], selector.match_expressions, strict=True):
        if fault := requirement.fault():
            part, message = fault
            field[part].refuse(message)
        for value in requirement.values or ("",):
            if problem := label_problem(requirement.key, value):
                field.refuse(problem)
    return selector if len(source.findings) == reported else None
