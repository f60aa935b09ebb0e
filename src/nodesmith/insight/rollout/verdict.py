"""Judges how far a rollout has come, from a policy's status and the objects that the status must describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from nodesmith.api.conditions import find
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import ACCEPTED, UP_TO_DATE, MachinePolicy, Section
from nodesmith.api.reasons import CommonReason, RolloutReason
from nodesmith.controllers.policy.acceptance import acceptance, governed, selected_by
from nodesmith.wording import counted, first_few


class State(Enum):
    STALE = auto()  # the status predates something that it depends on, so it says nothing yet
    UNDER_WAY = auto()
    COMPLETE = auto()
    FAILED = auto()  # it halted, or the policy is not accepted


@dataclass(frozen=True)
class Verdict:
    """Where a rollout stands, and the line that says so."""

    state: State
    line: str

    @property
    def final(self) -> bool:
        return self.state in (State.COMPLETE, State.FAILED)


@dataclass(frozen=True)
class SecretVersion:
    name: str
    version: str  # empty if the Secret does not exist


@dataclass(frozen=True)
class Seen:
    """A policy, and what was read after it. If its status agrees with those later reads, it is current."""

    policy: MachinePolicy
    policies: Sequence[MachinePolicy]
    machine_sets: Sequence[MachineSet]
    user_data: Mapping[str, SecretVersion] = field(default_factory=dict)  # by set, where a change to it rolls

    @property
    def awaits_image_check(self) -> bool:
        """Whether somebody has asked nodesmith to look for new images, and the status predates that."""
        policy = self.policy
        return policy.image_check is not None and policy.image_check != policy.status.observed_image_check

    @property
    def selected(self) -> list[MachineSet]:
        return selected_by(self.policy, self.machine_sets)

    @property
    def rolled(self) -> list[MachineSet]:
        """The sets that the policy's rollout governs."""
        return governed(self.policy, Section.ROLLOUT, self.selected, self.policies)


def judge(seen: Seen) -> Verdict:
    """Say where the rollout stands. Only a current status can make it complete or failed."""
    status, name = seen.policy.status, seen.policy.name
    if unseen := _unseen_by_acceptance(seen):
        return _stale(unseen)
    accepted = find(status.conditions, ACCEPTED)
    if accepted and accepted.status != "True":
        return Verdict(State.FAILED, f"MachinePolicy {name} is not accepted ({accepted.reason}): {accepted.message}")
    if unseen := _unseen_by_rollout(seen):
        return _stale(unseen)
    condition = find(status.conditions, UP_TO_DATE)
    if condition is None:
        return _stale("the policy's rollout")
    if condition.reason == RolloutReason.HALTED:
        return Verdict(State.FAILED, f"the rollout of {name} has halted: {condition.message}")
    if condition.status == "True" or condition.reason == RolloutReason.DRIFT_KEPT:
        if unproven := _unproven_sets(seen):
            line = f"Waiting for a first available Machine in {first_few(unproven)}: {_counts(seen.policy)}"
            return Verdict(State.UNDER_WAY, line)
        return Verdict(State.COMPLETE, f"The rollout of {name} is complete: {_counts(seen.policy)}")
    return Verdict(State.UNDER_WAY, f"{condition.reason}: {_counts(seen.policy)}; {condition.message}")


def remarks(seen: Seen) -> list[str]:
    """Return what a complete rollout has left as it was."""
    found = []
    condition = find(seen.policy.status.conditions, UP_TO_DATE)
    if condition and condition.reason == RolloutReason.DRIFT_KEPT:
        found.append(f"{condition.reason}: {condition.message}")
    rolled = {machine_set.uid for machine_set in seen.rolled}
    if passed_over := [machine_set.name for machine_set in seen.selected if machine_set.uid not in rolled]:
        found.append(f"Skipped, because they are being deleted or Cluster API manages them: {first_few(passed_over)}")
    return found


def _unproven_sets(seen: Seen) -> list[str]:
    """Return the sets that want Machines and have none available, so that nothing shows their template to work.

    To wait for every replica might never end in a large pool, where some Machine is always coming or going.
    """
    status = seen.policy.status
    if (status.updated or 0) >= (status.replicas or 0):
        return []
    wanted = [machine_set for machine_set in seen.rolled if machine_set.spec.replicas > 0]
    return sorted(each.name for each in wanted if not (status.available and each.status.available_replicas))


def _stale(unseen: str) -> Verdict:
    return Verdict(State.STALE, f"Waiting for nodesmith to see {unseen}")


def _counts(policy: MachinePolicy) -> str:
    status = policy.status
    replicas = counted(status.replicas or 0, "replica")
    return f"{status.updated or 0} of {replicas} updated, {status.available or 0} available"


def _unseen_by_acceptance(seen: Seen) -> str:
    """Return the change that the condition `Accepted` predates, if there is one."""
    policy = seen.policy
    stored = find(policy.status.conditions, ACCEPTED)
    if stored is None or policy.status.observed_generation != policy.metadata.generation:
        return "the policy's latest spec"
    if stored.reason == CommonReason.INVALID_SPEC:  # that depends on the spec alone
        return ""
    if (policy.status.machine_sets or 0) != len(seen.selected):
        return "which MachineSets the policy selects"
    expected = acceptance(policy, seen.selected, seen.policies)
    # This computer may lack a time zone that the controller knows.
    if expected.reason not in (stored.reason, CommonReason.INVALID_SPEC):
        return "which policies select the same MachineSets"
    return ""


def _unseen_by_rollout(seen: Seen) -> str:
    """Return the change that the rollout's progress predates, if there is one."""
    stored = {progress.uid: progress for progress in seen.policy.status.rollouts}
    rolled = seen.rolled
    if stored.keys() != {machine_set.uid for machine_set in rolled}:
        return "which MachineSets the policy selects"
    for machine_set in rolled:
        progress = stored[machine_set.uid]
        if not progress.set_generation:
            return (
                f"MachineSet {machine_set.name}. The status has no setGeneration, "
                "so the cluster's nodesmith or its CRDs may be older than this command"
            )
        if progress.set_generation != machine_set.metadata.generation:
            return f"the latest spec of MachineSet {machine_set.name}"
        secret = seen.user_data.get(machine_set.name)
        if secret and secret.version != progress.user_data_version:
            return f"the latest change to the Secret {secret.name}"
    return "whether the cloud has a new image" if seen.awaits_image_check else ""
