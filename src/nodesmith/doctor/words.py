"""Sentences in two forms: one for the user's terminal, and one that is fit for a bug report.

No filter could find every id in a cloud's message, so the public form is never made from the full one. It holds only
templates from the source, numbers, and what the caller marks as `ours`. Every other value is withheld.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import LiteralString

from nodesmith.wording import first_few

WITHHELD = "[withheld]"


@dataclass(frozen=True)
class Words:
    """A sentence in full, and in the public form that withholds the user's values."""

    full: str = ""
    public: str = ""

    def __bool__(self) -> bool:
        return bool(self.full)


def say(template: LiteralString, *values: object) -> Words:
    """Fill each `{}` of the template. A test holds every template to be a literal."""
    parts = [_as_words(value) for value in values]
    return Words(template.format(*(part.full for part in parts)), template.format(*(part.public for part in parts)))


def ours(text: str) -> Words:
    """Mark text as public. It must come from nodesmith's source, and never from the cluster or a cloud."""
    return Words(text, text)


def listed(items: Iterable[Words]) -> Words:
    """Join a list that may be as long as the fleet, and cut it short."""
    items = list(items)
    return Words(first_few([item.full for item in items]), first_few([item.public for item in items]))


class Aliases:
    """Gives each name a number, so that a public report can tell two sets or accounts apart."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = {}

    def of(self, kind: LiteralString, name: str) -> Words:
        numbers = self._numbers.setdefault(kind, {})
        return Words(name, f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}")


def _as_words(value: object) -> Words:
    if isinstance(value, Words):
        return value
    if isinstance(value, int | float):
        return ours(f"{value:.10g}")
    return Words(str(value), WITHHELD)
