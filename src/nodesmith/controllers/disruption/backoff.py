"""Spaces out the rounds in which a set's Machines that never joined are replaced, at growing intervals."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec

from nodesmith.api import conditions
from nodesmith.api.core import Json
from nodesmith.api.healthcheck import BACKOFF_ANNOTATION, REPLACEMENTS_JOIN
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import MachinePolicy, Section, governing
from nodesmith.api.reasons import Veto
from nodesmith.controllers.state.surge import digest
from nodesmith.kube.meta import timestamp
from nodesmith.text import shortened
from nodesmith.wording import counted

FIRST_WAIT, LONGEST_WAIT = 30, 1800
MAX_CAUSE_LENGTH = 500


class Backoff(msgspec.Struct, frozen=True):
    """The rounds of replacing Machines that a set has had. It is an annotation on the set, so it is stored data."""

    rounds: int
    last: datetime  # when the latest round began
    template: str  # a digest of the template whose Machines did not join
    cause: str
    replicas: int = 0  # the most that the set had at any of these rounds

    @property
    def next_round(self) -> datetime:
        doublings = min(self.rounds - 1, 30)
        return self.last + timedelta(seconds=min(FIRST_WAIT * 2**doublings, LONGEST_WAIT))


def backoff_of(machine_set: MachineSet) -> Backoff | None:
    """Return the set's backoff. There is none once the template has changed, since that may be the repair."""
    try:
        stored = msgspec.json.decode(machine_set.metadata.annotations.get(BACKOFF_ANNOTATION, ""), type=Backoff)
    except msgspec.DecodeError:
        return None
    return stored if stored.template == digest(machine_set.spec.template) and stored.last.tzinfo else None


def after_round(machine_set: MachineSet, cause: str, now: datetime) -> Backoff:
    """Return the set's backoff with one more round, which begins now."""
    before = backoff_of(machine_set)
    return Backoff(
        rounds=before.rounds + 1 if before else 1,
        last=now,
        template=digest(machine_set.spec.template),
        cause=shortened(cause, MAX_CAUSE_LENGTH),
        replicas=max(machine_set.spec.replicas, before.replicas if before else 0),
    )


def given_up(machine_set: MachineSet) -> int:
    """Count the replicas that the set has shed in an outage that still lasts.

    The autoscaler lowers `replicas` for each replacement that does not join. The set then looks whole, and would
    lose a third again and again.
    """
    backoff, replicas = backoff_of(machine_set), machine_set.spec.replicas
    if backoff is None or 2 * machine_set.status.ready_replicas > replicas:
        return 0
    return max(backoff.replicas - replicas, 0)


def annotation_patch(machine_set: MachineSet, backoff: Backoff | None) -> Json | None:
    """Return the patch that stores the backoff or, for None, removes it."""
    value = msgspec.json.encode(backoff).decode() if backoff else None
    if machine_set.metadata.annotations.get(BACKOFF_ANNOTATION) == value:
        return None
    return {"metadata": {"annotations": {BACKOFF_ANNOTATION: value}}}


def frozen(machine_set: MachineSet, policies: Iterable[MachinePolicy]) -> str | None:
    """Say why nothing may replace the set's Machines that never joined, once a policy's retries are used up."""
    backoff = backoff_of(machine_set)
    if backoff is None:
        return None
    policy = governing(policies, machine_set, Section.FAILED_MACHINES)
    if policy is None or policy.spec.failed_machines is None:
        return None
    if backoff.rounds < policy.spec.failed_machines.max_retries:
        return None
    return (
        f"MachineSet {machine_set.name} is frozen: it has had {counted(backoff.rounds, 'round')} of replacing "
        f"Machines that never got a ready Node, and MachinePolicy {policy.name} allows no more; {backoff.cause}. "
        f"Correct the template, or remove the set's annotation {BACKOFF_ANNOTATION}"
    )


def condition_patch(machine_set: MachineSet, now: datetime, policies: Iterable[MachinePolicy] = ()) -> Json | None:
    """Return the patch that shows the backoff in the set's condition `ReplacementsJoin`."""
    wanted = []
    if why := frozen(machine_set, policies):
        wanted.append(conditions.unmet(REPLACEMENTS_JOIN, Veto.FROZEN, why, conditions.Severity.ERROR))
    elif backoff := backoff_of(machine_set):
        message = (
            f"round {backoff.rounds} of replacing Machines that never got a ready Node; {backoff.cause}. "
            f"The next is not before {timestamp(backoff.next_round)}, unless the template is corrected"
        )
        wanted.append(conditions.unmet(REPLACEMENTS_JOIN, Veto.BACKING_OFF, message))
    return conditions.patch(machine_set.status.conditions, wanted, now, without=() if wanted else (REPLACEMENTS_JOIN,))
