"""What validation has to say about an object."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

FieldPath = tuple[str | int, ...]  # keys and indexes, from the object's root

INDEX = re.compile("[0-9]{1,9}")
LONGEST_NAME = 200  # comparing takes quadratic time


class Severity(StrEnum):
    """How grave a finding is. The gravest comes first."""

    ERROR = "error"  # the object is refused
    # Upstream admits it, but it cannot work. The webhook gives a warning, and `check` an error.
    UNWORKABLE = "doomed"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with one field, and perhaps how to mend it."""

    severity: Severity
    path: FieldPath
    message: str
    suggestion: str = ""

    @property
    def field(self) -> str:
        return "".join(map(_step, self.path)).removeprefix(".")

    def __str__(self) -> str:
        text = "; ".join(filter(None, (self.message, self.suggestion)))
        return f"{self.field}: {text}" if self.path else text


def error(path: FieldPath, message: str, suggestion: str = "") -> Finding:
    return Finding(Severity.ERROR, path, message, suggestion)


def warning(path: FieldPath, message: str, suggestion: str = "") -> Finding:
    return Finding(Severity.WARNING, path, message, suggestion)


def parse_path(field: str) -> FieldPath:
    """Parse a path that is written as `spec.taints[0].key`."""
    return tuple(int(step) if INDEX.fullmatch(step) else step for step in re.findall(r"[^.\[\]]+", field))


def nearest(written: str, known: Iterable[str], likeness: float = 0.7) -> str:
    """Suggest the known name that is most like the written one. Return an empty string if none is much like it."""
    spellings = {name.casefold(): name for name in known}
    plain = unicodedata.normalize("NFKC", written[:LONGEST_NAME]).strip().casefold()
    matches = difflib.get_close_matches(plain, spellings, 1, likeness)
    return f"did you mean `{spellings[matches[0]]}`?" if matches else ""


def without_echoes(findings: Iterable[Finding]) -> list[Finding]:
    """Drop the findings that repeat another, so that one mistake is told once.

    After a field's first error comes nothing more on that field, and no error below it.
    """
    kept: dict[Finding, None] = {}
    faulty: set[tuple[str, ...]] = set()
    for finding in sorted(findings, key=lambda finding: list(Severity).index(finding.severity)):
        path = tuple(str(step).lower() for step in finding.path)
        if finding.severity is Severity.WARNING:
            if path not in faulty:
                kept[finding] = None
        elif not any(path[: depth + 1] in faulty for depth in range(len(path))):
            kept[finding] = None
            faulty.add(path)
    return list(kept)


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step}]"
