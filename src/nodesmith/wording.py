"""Phrases that several controllers' messages share."""

from collections.abc import Sequence

NAMED = 5


def first_few(items: Sequence[str], separator: str = ", ") -> str:
    rest = f"{separator}and {len(items) - NAMED} more" if len(items) > NAMED else ""
    return separator.join(items[:NAMED]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
