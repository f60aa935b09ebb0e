"""Machine types: those that a zone lists, and custom ones, which no listing holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from nodesmith.specs.catalogue import resolve_type, unknown_type

CUSTOM = re.compile(
    r"((?P<series>[a-z][a-z0-9]*)-)?custom-(?P<cpus>[0-9]{1,4}|micro|small|medium)-(?P<mib>[0-9]{1,9})(?P<ext>-ext)?"
)
UNNAMED_SERIES = "n1"  # GCE reports n1-custom-4-16384 as custom-4-16384
SHARED_CORE_CPUS = 2


@dataclass(frozen=True, kw_only=True)
class MachineType:
    name: str
    cpus: int
    memory_mib: int
    gpus: int
    gpu_type: str = ""
    architecture: str  # as Go spells it


def canonical(name: str) -> str:
    """Return the canonical spelling of a type. Compare types only in this spelling."""
    name = name.strip().lower()
    if not (custom := CUSTOM.fullmatch(name)):
        return name
    series = "" if custom["series"] in (None, UNNAMED_SERIES) else f"{custom['series']}-"
    cpus = int(custom["cpus"]) if custom["cpus"].isdecimal() else custom["cpus"]
    return f"{series}custom-{cpus}-{int(custom['mib'])}{custom['ext'] or ''}"


def series_of(name: str) -> str:
    custom = CUSTOM.fullmatch(name)
    return (custom["series"] or UNNAMED_SERIES) if custom else name.partition("-")[0]


def resolve(wanted: str, listed: Mapping[str, MachineType]) -> MachineType:
    """Return the type of this name, or raise UnknownType. Whether a custom shape is on sale is for GCE to say."""
    name = canonical(wanted)
    if not (custom := CUSTOM.fullmatch(name)):
        return listed[resolve_type(wanted.strip(), listed, "machineType")]
    series = series_of(name)
    if not (siblings := [other for other in listed.values() if series_of(other.name) == series]):
        raise unknown_type("machineType", f"{wanted!r} is of the series {series}, which the zone does not offer")
    cpus = int(custom["cpus"]) if custom["cpus"].isdecimal() else SHARED_CORE_CPUS
    # Where a series comes with GPUs, their number follows from the vCPUs.
    nearest = min(siblings, key=lambda sibling: abs(sibling.cpus - cpus))
    return replace(nearest, name=name, cpus=cpus, memory_mib=int(custom["mib"]))
