"""The launch protocol: never two instances for a Machine, and never a forgotten one.

`transition` takes a Machine's record and one observation, and returns the next record and what to do. Nothing else
sets a record's `existence`, `attempt` or `shortage`. The Machine controller, the installer and `plan` all call it.

    Unlaunched --plan stored--> InDoubt --a read shows the instance--> Seen --it ends, or stays missing--> Gone
         ^                         |
         +---- no instance came ---+

1. Read first. An instance that is already there is adopted, whoever launched it.
2. Store the plan before anything is sent. From then on the launch is in doubt.
3. Repeat the launch, by the stored plan, until a read shows the instance. The Machine's UID and `attempt` make the
   idempotency token, so the cloud takes every repeat for the same request.

A new token could make a second instance, so `attempt` grows only when the old token can have no usable instance:

- the provider says so, with an error that `ends_attempt`;
- the cloud shows that it ended the instance, or the provider has removed what the launch left;
- a read found nothing, and no launch was so recent that the read could have missed it.

A Machine that has had a usable instance is never launched again. Replacing a lost instance takes a new Machine.

A policy's fallback keeps the same rules. `shortage` says that the next plan is for the next option: `Refused`, or
`Clearing` while the instance that never started is removed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence, Record, Shortage, Substitute
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, NoAddress, NoCapacity, NoHost
from nodesmith.cloud.provider import Stage
from nodesmith.controllers.machine.decisions import original_of


class Action(Enum):
    """What the caller does next."""

    READ = auto()  # look for the instance
    LOCATE = auto()  # ask where the spec points now
    VACATE = auto()  # clear the recorded place of side resources
    PLAN = auto()  # resolve the spec afresh
    LAUNCH = auto()  # by the record's plan, which must be stored first
    AWAIT_READS = auto()  # send nothing until reads have caught up
    PUBLISH = auto()  # write the instance to the Machine
    CONFIRM_LOSS = auto()  # read again later
    RETRY = auto()  # show the error, and back off
    RETRY_OPTION = auto()  # the same for a shortage: an earlier try of this option may yet give an instance
    FALL_BACK = auto()  # go on to the policy's next option
    CLEAR = auto()  # remove the instance that never started
    RETRACT = auto()  # take back what was published of the instance, and fall back
    FAIL = auto()
    LEAVE_ALONE = auto()  # fail the Machine, and never touch the instance
    TERMINATE = auto()


@dataclass(frozen=True)
class Resumed:
    """A reconcile begins, and the cloud has not been asked yet."""

    provisioned: bool  # an instance has been published on the Machine


@dataclass(frozen=True, kw_only=True)
class Read:
    """A direct read of the cloud has answered."""

    stage: Stage | None = None  # None: it found nothing
    provisioned: bool = False
    doubtful: bool = False  # a launch was so recent that the read may have missed its instance
    long_missing: bool = False  # every read has missed the instance for long enough
    can_fall_back: bool = False  # it ended for lack of capacity before a Node joined, and a policy has other options


@dataclass(frozen=True)
class Located:
    """The provider has said where the spec points, whatever the record says."""

    location: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Planned:
    """The provider has resolved the spec, or a policy's substitute for it."""

    provider: str
    location: dict[str, str]
    plan: Json
    option: Substitute | None = None
    account: str = ""
    credentials: str = ""
    user_data: str = ""  # its digest


@dataclass(frozen=True, kw_only=True)
class Refused:
    """The provider has raised an error."""

    error: CloudError
    launching: bool = False  # it came from `launch`, and not from a step before it
    shown: bool = False  # the last read showed an instance
    doubtful: bool = False  # as for that read
    has_options: bool = False  # a policy offers more than the spec as it is


@dataclass(frozen=True)
class Disowned:
    """Nothing proves that the instance is this cluster's."""

    provider_id: str


class Fact(Enum):
    """The observations that carry no details."""

    ACCEPTED = auto()  # the cloud has taken up the launch
    TOKEN_SPENT = auto()  # the token can have no usable instance, and the same plan is to be tried again
    CLEARED = auto()  # nothing is left of the instance that never started
    VACATED = auto()  # nothing is left in the place that the spec has moved from
    RECLAIMED = auto()  # a disowned instance has turned out to be this cluster's
    SEEN_IN_DELETION = auto()
    ENDED_IN_DELETION = auto()


Observation = Resumed | Read | Located | Planned | Refused | Disowned | Fact


def transition(record: Record, observation: Observation) -> tuple[Record, Action]:
    """Return the record as it is after the observation, and what to do next."""
    match observation:
        case Resumed(provisioned):
            return record, _resume(record, provisioned)
        case Read(stage=None):
            return _after_absence(record, observation)
        case Read():
            return _after_sighting(record, observation)
        case Located(location):
            return record, Action.PLAN if location == record.location else Action.VACATE
        case Planned():
            return _with_plan(record, observation), Action.LAUNCH
        case Refused() if _calls_for_next_option(record, observation):
            return _after_shortage(record, observation)
        case Refused():
            return _after_error(record, observation)
        case Disowned(provider_id):
            return Record(Existence.FOREIGN, provider=record.provider, unproven=provider_id), Action.LEAVE_ALONE
        case Fact():
            return _after_fact(record, observation)


def _resume(record: Record, provisioned: bool) -> Action:
    if record.existence is Existence.FOREIGN:
        return Action.LEAVE_ALONE
    if record.shortage is Shortage.CLEARING and not provisioned:
        return Action.CLEAR
    return Action.READ


def _after_absence(record: Record, read: Read) -> tuple[Record, Action]:
    if has_had_instance(record, read.provisioned):
        return (_lost(record), Action.FAIL) if read.long_missing else (record, Action.CONFIRM_LOSS)
    if read.doubtful or record.progress:
        # Our own launch is safe to repeat. Another controller's carried no token of ours.
        return record, Action.AWAIT_READS if record.plan is None else Action.LAUNCH
    # Nothing is there or on its way, so a corrected spec may still move the Machine.
    return record, Action.LOCATE if record.location else Action.PLAN


def _after_sighting(record: Record, read: Read) -> tuple[Record, Action]:
    if read.stage is Stage.GONE:
        if read.can_fall_back and record.plan is not None:  # the end was only a late refusal of our launch
            return replace(_abandoned(record), seen_at=None), Action.RETRACT
        return _lost(record), Action.FAIL
    if read.stage is not Stage.LAUNCHING or has_had_instance(record, read.provisioned):
        return replace(record, existence=Existence.SEEN, progress={}, shortage=None), Action.PUBLISH
    if record.plan is None:  # another controller began it
        return record, Action.PLAN
    if record.shortage and record.existence is Existence.UNLAUNCHED:  # reads show only now what we abandoned
        return replace(record, shortage=Shortage.CLEARING), Action.CLEAR
    return record, Action.LAUNCH


def _with_plan(record: Record, planned: Planned) -> Record:
    # A token stands for one request, so another plan needs another token.
    plan_changed = record.plan is not None and (record.plan, record.fallback) != (planned.plan, planned.option)
    return replace(
        record,
        existence=Existence.IN_DOUBT,
        attempt=record.attempt + 1 if plan_changed else record.attempt,
        shortage=None,
        provider=planned.provider,
        location=planned.location,
        plan=planned.plan,
        fallback=planned.option,
        account=planned.account,
        credentials=planned.credentials,
        user_data=planned.user_data,
    )


def _calls_for_next_option(record: Record, refused: Refused) -> bool:
    if not refused.launching:
        return False
    if record.fallback and isinstance(refused.error, InvalidConfiguration):
        return True  # a substitute's fault never fails the Machine
    if isinstance(refused.error, NoAddress):
        return False  # every option shares the subnet, and the others cost more
    return refused.has_options and isinstance(refused.error, NoCapacity | NoHost)


def _after_shortage(record: Record, refused: Refused) -> tuple[Record, Action]:
    if refused.shown:
        return replace(record, shortage=Shortage.CLEARING), Action.CLEAR
    may_yet_appear = refused.doubtful or bool(record.progress)
    if refused.error.ends_attempt or not may_yet_appear:
        return _abandoned(record), Action.FALL_BACK
    record = replace(record, shortage=Shortage.REFUSED)
    return record, Action.FALL_BACK if record.existence is Existence.UNLAUNCHED else Action.RETRY_OPTION


def _after_error(record: Record, refused: Refused) -> tuple[Record, Action]:
    if refused.error.ends_attempt:
        record = _with_next_token(record)
    # No spec fails a Machine that has, or may have, a usable instance.
    may_have_instance = (refused.shown or refused.doubtful) and not refused.error.ends_attempt
    if may_have_instance or not isinstance(refused.error, InvalidConfiguration):
        return record, Action.RETRY
    return replace(record, existence=Existence.SEEN if refused.shown else Existence.UNLAUNCHED), Action.FAIL


def _after_fact(record: Record, fact: Fact) -> tuple[Record, Action]:
    match fact:
        case Fact.ACCEPTED:
            return replace(record, shortage=None), Action.READ
        case Fact.TOKEN_SPENT:
            return _with_next_token(record), Action.READ
        case Fact.CLEARED:
            return _abandoned(record), Action.FALL_BACK
        case Fact.VACATED:
            return unlaunched(record.attempt + 1), Action.READ
        case Fact.RECLAIMED:
            return Record(Existence.SEEN, provider=record.provider), Action.READ
        case Fact.SEEN_IN_DELETION:
            return replace(record, existence=Existence.SEEN), Action.TERMINATE
        case Fact.ENDED_IN_DELETION:
            return replace(record, existence=Existence.GONE), Action.TERMINATE


def _with_next_token(record: Record) -> Record:
    return replace(record, attempt=record.attempt + 1, progress={})


def _abandoned(record: Record) -> Record:
    """Give up an option that has left no instance."""
    return replace(_with_next_token(record), existence=Existence.UNLAUNCHED, shortage=Shortage.REFUSED)


def _lost(record: Record) -> Record:
    return replace(record, existence=Existence.GONE, progress={})


def has_had_instance(record: Record, provisioned: bool) -> bool:
    """Say whether a read has ever shown the instance. Its providerID is written a moment before the record."""
    return provisioned or record.existence is Existence.SEEN


def is_untouched(record: Record) -> bool:
    """Say whether no launch has ever been sent, so that the cloud can hold nothing for the Machine."""
    return record.existence is Existence.UNLAUNCHED and record.plan is None


def unlaunched(attempt: int = 0) -> Record:
    """Return the record with which a launch begins."""
    return Record(Existence.UNLAUNCHED, attempt=attempt)


def unknown() -> Record:
    """Return the record of a Machine that is deleted before the cloud was ever asked."""
    return Record(Existence.UNKNOWN)


def known_record(machine: Machine, same_provider_id: Iterable[Machine] = ()) -> Record | None:
    """Return the stored record, or the one that the Machine's state implies. None if only the cloud can tell."""
    if record := machine.record():
        return record
    if original_of(machine, same_provider_id):
        return Record(Existence.FOREIGN)
    if machine.provisioned:
        return Record(Existence.SEEN)
    # Every controller stores a phase before it launches.
    if machine.status.phase:
        return Record(Existence.IN_DOUBT)
    # An installer makes its instances first and their Machines later; a MachineSet never does.
    owner = machine.controller
    return unlaunched() if owner and owner.kind == "MachineSet" else None
