"""Matching the name of an instance type to the cloud's own spelling."""

import difflib
from collections.abc import Collection

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import UnknownType
from nodesmith.specs.model import spec_field, text_at


def unknown_type(field: str, problem: str, hint: str = "") -> UnknownType:
    return UnknownType(problem, field=spec_field(field), hint=hint)


def wanted_type(machine: Machine, field: str) -> str:
    """Return the type that a spec asks for, whatever else is wrong with it."""
    if (wanted := text_at(machine.provider_spec(), field)) is None:
        raise unknown_type(field, "is required")
    return wanted


def resolve_type(wanted: str, names: Collection[str], field: str) -> str:
    """Return the catalogue's spelling of `wanted`. An exact match wins; failing that, one in any letter case.

    Raises UnknownType, with the candidates or the nearest names, unless exactly one matches.
    """
    if wanted in names:
        return wanted
    matches = sorted({name for name in names if name.casefold() == wanted.casefold()})
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise unknown_type(field, f"{wanted!r} is ambiguous: write one of {', '.join(matches)}")
    spellings = {name.casefold(): name for name in names}
    nearest = [spellings[name] for name in difflib.get_close_matches(wanted.casefold(), spellings)]
    hint = f"the nearest are {', '.join(nearest)}" if nearest else ""
    raise unknown_type(field, f"{wanted!r} is not a type that the cloud offers here", hint)
