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
DRAIN_STARTED_ANNOTATION = "nodesmith.dev/drain-started"
DRAIN_OVERRIDDEN = "DrainOverridden"  # a condition

# Conditions of a policy.
FALLBACK_USABLE = "FallbackUsable"
ACCEPTED = "Accepted"
UP_TO_DATE = "UpToDate"
FAILURES_REPLACED = "FailuresReplaced"
ORPHANS_CLEARED = "OrphansCleared"

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Section(StrEnum):
    """The parts of a spec that apply to the selected sets."""

    ROLLOUT = "rollout"
    FALLBACK = "fallback"
    DRAIN = "drain"
    FAILED_MACHINES = "failedMachines"


class Window(Struct, frozen=True):
    """A time of the week in which replacements may start."""

    start: str = ""
    end: str = ""  # if no later than the start, it is on the next day
    days: tuple[str, ...] = ()  # on which it starts; none means all


class Rollout(Struct, frozen=True):
    """How Machines that differ from their template, or are too old, are replaced."""

    max_surge: int | str = 1
    max_unavailable: int | str = 0
    paused: bool = False
    ready_timeout: str = "12m"  # the cluster autoscaler gives a Machine up after 15
    max_age: str = ""
    existing_drift: str = "Keep"
    windows: tuple[Window, ...] = ()
    time_zone: str = "UTC"


class Fallback(Struct, frozen=True):
    """What to launch when the cloud has no capacity for what the spec says."""

    instance_types: tuple[str, ...] = ()
    on_demand: bool = False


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
    orphans: Orphans | None = None

    @property
    def sections(self) -> list[Section]:
        """The sections that are given."""
        parts = {
            Section.ROLLOUT: self.rollout,
            Section.FALLBACK: self.fallback,
            Section.DRAIN: self.drain,
            Section.FAILED_MACHINES: self.failed_machines,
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


class SetProgress(Struct, frozen=True):
    """What a rollout remembers of one set. This is stored data."""

    name: str = ""
    uid: str = ""
    # Digests of the template at which the set last rested. Either identifies it: the first survives a release that
    # changes the canonical form, and the second a respelling.
    written: str = ""
    canonical: str = ""
    tried: tuple[str, ...] = ()  # digests of the templates since, as written
    halt: Halt | None = None


class PolicyStatus(Struct, frozen=True):
    observed_generation: int = 0
    machine_sets: int | None = None
    replicas: int | None = None
    available: int | None = None
    outdated: int | None = None
    rollouts: tuple[SetProgress, ...] = ()
    leaks: tuple[str, ...] = ()  # the ids of instances that outlived a Machine whose deletion was seen
    conditions: tuple[Condition, ...] = ()


class MachinePolicy(Object, frozen=True):
    """Says what nodesmith may delete or buy for the selected MachineSets, beyond what the Machine API would."""

    spec: PolicySpec = PolicySpec()
    status: PolicyStatus = PolicyStatus()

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


def span(text: str) -> timedelta | None:
    """Parse a duration. Return None unless it is above zero."""
    seconds = parse_duration(text)
    return timedelta(seconds=seconds) if seconds and seconds > 0 else None
