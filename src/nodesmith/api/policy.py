"""MachinePolicy: what nodesmith may delete or buy beyond what the Machine API would."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum

from nodesmith.api.conditions import Condition
from nodesmith.api.duration import parse_duration
from nodesmith.api.machineset import MachineSet
from nodesmith.api.selector import Selector
from nodesmith.kube.meta import Object, Resource, Struct

# On Machines.
TEMPLATE_ANNOTATION = "nodesmith.dev/template"  # the digest of the template that it was made from
REPLACES_ANNOTATION = "nodesmith.dev/replaces"  # the Machine that it was made to take over from
RETIRED_ANNOTATION = "nodesmith.dev/retired"  # why a rollout deleted it ahead of its replacement
RETURN_ANNOTATION = "nodesmith.dev/returns"  # on a successor that is made to get its replica off a fallback
DRAIN_STARTED_ANNOTATION = "nodesmith.dev/drain-started"
DRAIN_OVERRIDDEN = "DrainOverridden"  # a condition

# On a policy. Each new value has nodesmith ask the cloud for the images now, and is then echoed in the status.
IMAGE_CHECK_ANNOTATION = "nodesmith.dev/check-images"

# Conditions of a policy.
FALLBACK_USABLE = "FallbackUsable"
ACCEPTED = "Accepted"
UP_TO_DATE = "UpToDate"
FALLBACKS_RETURNED = "FallbacksReturned"
FAILURES_REPLACED = "FailuresReplaced"
ORPHANS_CLEARED = "OrphansCleared"

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Section(StrEnum):
    """The parts of a spec that apply to the selected sets."""

    ROLLOUT = "rollout"
    FALLBACK = "fallback"
    DRAIN = "drain"
    FAILED_MACHINES = "failedMachines"
    STARTUP_TAINTS = "startupTaints"


class Window(Struct, frozen=True):
    """A time of the week in which replacements may start."""

    start: str = ""
    end: str = ""  # if no later than the start, it is on the next day
    days: tuple[str, ...] = ()  # on which it starts; none means all


class ReadinessGate(Struct, frozen=True):
    """A condition that a Node must have before its Machine is available."""

    condition_type: str = ""
    status: str = "True"


class Rollout(Struct, frozen=True):
    """How Machines that differ from their template, or are too old, are replaced."""

    max_surge: int | str = 1
    max_unavailable: int | str = 0
    paused: bool = False
    ready_timeout: str = "12m"  # the cluster autoscaler gives a Machine up after 15
    max_age: str = ""
    existing_drift: str = "Keep"
    user_data_changes: str = "Keep"
    image_changes: str = "Keep"
    readiness_gates: tuple[ReadinessGate, ...] = ()
    windows: tuple[Window, ...] = ()
    time_zone: str = "UTC"
    restarted_at: datetime | None = None  # from then on, Machines that were made before it are outdated
    retried_at: datetime | None = None  # new Machines that were made before it, and halt the rollout, are deleted


class Fallback(Struct, frozen=True):
    """What to launch when the cloud has no capacity for what the spec says."""

    instance_types: tuple[str, ...] = ()
    on_demand: bool = False
    return_after: str = ""


class Drain(Struct, frozen=True):
    """How long a drain may take before it is overridden."""

    deadline: str = ""


class FailedMachines(Struct, frozen=True):
    """Asks for Failed Machines to be replaced."""

    max_retries: int = 5


class Orphans(Struct, frozen=True):
    """What to do with cloud resources of the cluster that have no Machine."""

    action: str = "Report"
    grace_period: str = "1h"
    max_deletions: int = 5


class PolicySpec(Struct, frozen=True):
    selector: Selector | None = None
    rollout: Rollout | None = None
    fallback: Fallback | None = None
    drain: Drain | None = None
    failed_machines: FailedMachines | None = None
    startup_taints: tuple[str, ...] | None = None  # keys, beyond the well-known ones
    orphans: Orphans | None = None

    @property
    def sections(self) -> list[Section]:
        """The sections that are given."""
        parts = {
            Section.ROLLOUT: self.rollout,
            Section.FALLBACK: self.fallback,
            Section.DRAIN: self.drain,
            Section.FAILED_MACHINES: self.failed_machines,
            Section.STARTUP_TAINTS: self.startup_taints,
        }
        return [section for section, part in parts.items() if part is not None]


class Halt(Struct, frozen=True):
    """Why a set's rollout has stopped.

    It is stored because the Machine that failed may be deleted, and the rollout must not simply try another.
    """

    message: str = ""
    created: datetime | None = None  # when the Machine that failed was created
    template: str = ""
    generation: int = 0  # the policy's
    # The versions of the inputs whose change rolls.
    user_data: str = ""
    image: str = ""


class Departure(Struct, frozen=True):
    """A Machine that a rollout has deleted. It is stored before the deletion, and kept until its pods run elsewhere."""

    machine: str = ""
    at: datetime | None = None
    retired: bool = False  # it went ahead of its replacement, and is kept until that is available
    instance_type: str = ""  # what it ran as, which may be a fallback
    owners: tuple[str, ...] = ()  # the controllers of its pods, each by the start of its UID
    unscheduled_before: dict[str, int] = {}  # by owner: the pods that had no Node even then
    daemons: dict[str, bool] = {}  # if it was retired: whether each DaemonSet, as namespace/name, was Ready on it


class ReturnBackoff(Struct, frozen=True):
    """How a set's tries at returning from a fallback have failed."""

    failures: int = 0
    next_try: datetime | None = None
    machine: str = ""  # the successor that failed last
    message: str = ""


class SetProgress(Struct, frozen=True):
    """What a rollout remembers of one set. This is stored data."""

    name: str = ""
    uid: str = ""
    # Digests of the template at which the set last rested. Either identifies it: the first survives a release that
    # changes the canonical form, and the second a respelling.
    written: str = ""
    canonical: str = ""
    rolling: str = ""  # the canonical form without what the cloud changes in place
    tried: tuple[str, ...] = ()  # digests of the templates since, as written
    tags: dict[str, str] | None = None  # the template's, where the cloud changes them in place
    retagged: tuple[str, ...] = ()  # the keys of those that have changed under this policy
    halt: Halt | None = None
    started: datetime | None = None  # when the rollout that is under way began
    last_shortage: datetime | None = None  # when one of its new Machines was last seen waiting for capacity
    departures: tuple[Departure, ...] = ()
    backlog: dict[str, int] = {}  # by owner: the pods that had no Node before the latest successor was made
    return_backoff: ReturnBackoff | None = None
    # What this status was worked out from, so that a reader can tell whether it is stale.
    set_generation: int = 0
    user_data_version: str = ""  # the Secret's resource version, if a change to it rolls


class PolicyStatus(Struct, frozen=True):
    observed_generation: int = 0
    observed_image_check: str | None = None
    machine_sets: int | None = None
    replicas: int | None = None
    available: int | None = None
    outdated: int | None = None  # those that are kept too
    kept: int | None = None
    updated: int | None = None  # replicas whose Machine needs no replacing, and is available
    held: int | None = None  # Machines that would be replaced but for a hold
    on_fallback: int | None = None
    rollouts: tuple[SetProgress, ...] = ()
    leaks: tuple[str, ...] = ()  # the ids of instances that outlived a Machine whose deletion was seen
    conditions: tuple[Condition, ...] = ()

    def progress_of(self, set_uid: str) -> SetProgress | None:
        return next((entry for entry in self.rollouts if entry.uid == set_uid), None)


class MachinePolicy(Object, frozen=True):
    """Says what nodesmith may delete or buy for the selected MachineSets, beyond what the Machine API would."""

    spec: PolicySpec = PolicySpec()
    status: PolicyStatus = PolicyStatus()

    @property
    def image_check(self) -> str | None:
        """The latest request to look for new images, if there has been one."""
        return self.metadata.annotations.get(IMAGE_CHECK_ANNOTATION) or None

    def selects(self, machine_set: MachineSet) -> bool:
        selector = self.spec.selector
        return selector is not None and not selector.problem() and selector.matches(machine_set.metadata.labels)


POLICIES = Resource("nodesmith.dev/v1alpha1", "MachinePolicy", "machinepolicies", MachinePolicy)


def governing(policies: Iterable[MachinePolicy], machine_set: MachineSet, section: Section) -> MachinePolicy | None:
    """Return the policy whose section applies to the set: the oldest that selects it and has that section.

    A policy that is not created yet counts as the youngest.
    """

    def seniority(policy: MachinePolicy) -> tuple[float, str]:
        created = policy.metadata.creation_timestamp
        return created.timestamp() if created else float("inf"), policy.name

    with_section = (policy for policy in policies if not policy.deleting and section in policy.spec.sections)
    return min((policy for policy in with_section if policy.selects(machine_set)), key=seniority, default=None)


def named_startup_taints(policies: Iterable[MachinePolicy], machine_set: MachineSet) -> tuple[str, ...]:
    """Return the keys that the set's policy adds to the well-known startup taints."""
    policy = governing(policies, machine_set, Section.STARTUP_TAINTS)
    return (policy.spec.startup_taints or ()) if policy else ()


def span(text: str) -> timedelta | None:
    """Parse a duration. Return None unless it is above zero."""
    seconds = parse_duration(text)
    return timedelta(seconds=seconds) if seconds and seconds > 0 else None
