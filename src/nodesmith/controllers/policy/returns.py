"""Paces a set's tries at moving Machines off a fallback.

A try counts as failed from the moment that it starts until its old Machine is deleted. So the wait also follows a try
that something else ended, or whose end was missed in a restart.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from nodesmith.api.machine import Machine
from nodesmith.api.policy import RETURN_ANNOTATION, ReturnBackoff

FIRST_WAIT = timedelta(minutes=5)  # longer than a stock-out is remembered
LONGEST_WAIT = timedelta(hours=2)
MOST_DOUBLINGS = 16


def is_on_fallback(machine: Machine) -> bool:
    record = machine.record() if machine.provisioned else None
    return record is not None and record.fallback is not None


def is_returning(successor: Machine) -> bool:
    """Tell whether a successor was made to get its replica off a fallback."""
    return RETURN_ANNOTATION in successor.metadata.annotations


def after_start(backoff: ReturnBackoff | None, now: datetime) -> ReturnBackoff:
    failures = backoff.failures + 1 if backoff else 1
    return replace(backoff or ReturnBackoff(), failures=failures, next_try=_next_try(failures, now))


def after_failure(backoff: ReturnBackoff | None, successor: Machine, why: str, now: datetime) -> ReturnBackoff:
    failures = backoff.failures if backoff else 1
    return ReturnBackoff(failures, _next_try(failures, now), successor.name, why)


def _next_try(failures: int, now: datetime) -> datetime:
    wait: timedelta = FIRST_WAIT * 2 ** min(max(failures - 1, 0), MOST_DOUBLINGS)
    return (now + min(wait, LONGEST_WAIT)).replace(microsecond=0)
