"""What can be wrong with a MachinePolicy's spec, beyond the types and patterns of its schema.

The API server refuses nearly all of this. `check` has no server, and the server's time zones may not be ours.
"""

import functools
import zoneinfo
from collections.abc import Iterator

from nodesmith.api.findings import FieldPath, Finding, error, nearest, parse_path
from nodesmith.api.policy import Fallback, PolicySpec, Rollout, span

RETURN_NEEDS_SURGE = "needs a rollout section whose maxSurge is above 0, since the new Machine comes first"

_zones = functools.cache(zoneinfo.available_timezones)


def problems(spec: PolicySpec) -> Iterator[Finding]:
    """Yield all that is wrong with a policy's spec."""
    if spec.selector is None:
        if spec.sections:
            yield error(("spec", "selector"), "is required", "{} takes every MachineSet")
    elif malformed := spec.selector.problem():
        field, _, message = malformed.partition(": ")
        yield error(("spec", "selector", *parse_path(field)), message)
    if spec.rollout:
        yield from rollout_problems(spec.rollout)
    if spec.fallback:
        yield from _fallback_problems(spec.fallback, spec.rollout)
    if spec.drain:
        yield from _duration(spec.drain.deadline, ("spec", "drain", "deadline"))
    if spec.orphans:
        yield from _duration(spec.orphans.grace_period, ("spec", "orphans", "gracePeriod"))


def rollout_problems(rollout: Rollout) -> Iterator[Finding]:
    """Yield all that is wrong with a policy's `rollout` section."""
    path = ("spec", "rollout")
    amounts = {"maxSurge": str(rollout.max_surge), "maxUnavailable": str(rollout.max_unavailable)}
    for key, amount in amounts.items():
        if not amount.removesuffix("%").isdecimal():
            yield error((*path, key), f"{amount!r} is neither a count nor a percentage")
    if set(amounts.values()) <= {"0", "0%"}:
        yield error((*path, "maxSurge"), "maxSurge and maxUnavailable cannot both be 0")
    yield from _duration(rollout.ready_timeout, (*path, "readyTimeout"))
    if rollout.max_age:
        yield from _duration(rollout.max_age, (*path, "maxAge"))
        age, timeout = span(rollout.max_age), span(rollout.ready_timeout)
        if age and timeout and age <= timeout:
            yield error((*path, "maxAge"), f"must be longer than readyTimeout ({rollout.ready_timeout})")
    if rollout.time_zone not in _zones():
        message = f"{rollout.time_zone!r} is not a time zone's name, such as Europe/Berlin"
        yield error((*path, "timeZone"), message, nearest(rollout.time_zone, _zones()))


def _fallback_problems(fallback: Fallback, rollout: Rollout | None) -> Iterator[Finding]:
    if not (fallback.instance_types or fallback.on_demand):
        yield error(("spec", "fallback"), "needs instanceTypes, or onDemand: true")
    if fallback.return_after:
        path = ("spec", "fallback", "returnAfter")
        yield from _duration(fallback.return_after, path)
        if rollout is None or str(rollout.max_surge) in ("0", "0%"):
            yield error(path, RETURN_NEEDS_SURGE, "" if rollout else "`rollout: {}` takes the defaults")


def _duration(text: str, path: FieldPath) -> Iterator[Finding]:
    if span(text) is None:
        yield error(path, f"{text!r} is not a duration above zero, such as 90m or 720h")
