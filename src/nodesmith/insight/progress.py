"""Says how far each policy's rollout has come, and which Machines run on a fallback. Nothing here does I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from nodesmith.api import conditions, keys
from nodesmith.api.conditions import Condition
from nodesmith.api.machine import Machine
from nodesmith.api.policy import FALLBACKS_RETURNED, POLICIES, UP_TO_DATE, MachinePolicy, ReturnBackoff
from nodesmith.api.reasons import InferredReason
from nodesmith.api.record import Substitute
from nodesmith.controllers.policy.returns import is_on_fallback
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.insight.blocker import Blocker, from_condition
from nodesmith.insight.rollout.verdict import Seen, State, judge
from nodesmith.kube.meta import Json, timestamp


@dataclass(frozen=True)
class Progress:
    """What a policy last reported of its rollout and of its returns from a fallback."""

    policy: MachinePolicy
    stale: str  # why that report is out of date, if it is

    @property
    def up_to_date(self) -> Condition | None:
        return conditions.find(self.policy.status.conditions, UP_TO_DATE)

    @property
    def returns(self) -> Condition | None:
        return conditions.find(self.policy.status.conditions, FALLBACKS_RETURNED)

    @property
    def awaits_machines(self) -> bool:
        """Whether the rollout has nothing to do, but some replica has no available Machine."""
        status, condition = self.policy.status, self.up_to_date
        at_rest = not self.stale and condition is not None and condition.status == "True"
        return at_rest and (status.updated or 0) < (status.replicas or 0)

    @property
    def paused(self) -> bool:
        return self.policy.spec.rollout is not None and self.policy.spec.rollout.paused

    @property
    def started(self) -> datetime | None:
        """When the rollout that is under way began."""
        return min((entry.started for entry in self.policy.status.rollouts if entry.started), default=None)

    @property
    def halts(self) -> dict[str, str]:
        """Why each halted set has stopped, by its name. A pause hides these from `UpToDate`."""
        return {entry.name: entry.halt.message for entry in self.policy.status.rollouts if entry.halt}

    @property
    def backoffs(self) -> dict[str, ReturnBackoff]:
        """How the tries at a return have failed, by the set's name."""
        return {entry.name: entry.return_backoff for entry in self.policy.status.rollouts if entry.return_backoff}

    @property
    def waits(self) -> list[Blocker]:
        """What the rollout and the returns each wait for."""
        unmet = [condition for condition in (self.up_to_date, self.returns) if condition and condition.status != "True"]
        return [from_condition(POLICIES, self.policy, condition, stuck=condition.troubled) for condition in unmet]

    @property
    def unseen(self) -> Blocker | None:
        """The wait for nodesmith to bring a stale status up to date."""
        if not self.stale:
            return None
        reason = InferredReason.NOT_YET_SEEN
        return Blocker(kind=POLICIES.kind, name=self.policy.name, reason=reason, message=self.stale, stuck=False)

    def as_json(self) -> Json:
        """Return the JSON form, whose fields are a public interface."""
        status, condition = self.policy.status, self.up_to_date
        return {
            "policy": self.policy.name,
            "stale": bool(self.stale),
            "reason": condition.reason if condition else "",
            "message": condition.message if condition else "",
            "paused": self.paused,
            "started": self.started and timestamp(self.started),
            "replicas": status.replicas,
            "updated": status.updated,
            "available": status.available,
            "outdated": status.outdated,
            "kept": status.kept,
            "held": status.held,
            "halts": [{"set": name, "message": message} for name, message in self.halts.items()],
            "returns": self._returns_as_json(),
        }

    def _returns_as_json(self) -> Json | None:
        if (condition := self.returns) is None:
            return None
        backoffs = [
            {"set": name, "tries": backoff.failures, "nextTry": backoff.next_try and timestamp(backoff.next_try)}
            for name, backoff in self.backoffs.items()
        ]
        done = condition.status == "True"
        return {"complete": done, "reason": condition.reason, "message": condition.message, "backoffs": backoffs}


@dataclass(frozen=True)
class FallbackRow:
    """A Machine whose instance is not what its spec asks for."""

    machine: str
    owner: str
    got: Substitute  # with the type's name, even if that is the spec's own
    since: datetime | None

    def as_json(self) -> Json:
        """Return the JSON form, whose fields are a public interface."""
        return {
            "machine": self.machine,
            "set": self.owner,
            "type": self.got.instance_type,
            "onDemand": self.got.on_demand,
            "since": self.since and timestamp(self.since),
        }


def progress_of(cluster: ClusterState, policies: Iterable[MachinePolicy]) -> list[Progress]:
    """Return the progress of those policies that have a rollout, in order of name."""
    rolling = (policy for policy in policies if policy.spec.rollout and not policy.deleting)
    return [Progress(policy, staleness(cluster, policy)) for policy in sorted(rolling, key=lambda policy: policy.name)]


def staleness(cluster: ClusterState, policy: MachinePolicy) -> str:
    """Say which change the policy's status predates, as `rollout status` would. It is empty if there is none."""
    if not cluster.machine_sets.synced.is_set():  # the user may not list them
        current = policy.status.observed_generation == policy.metadata.generation
        return "" if current else "Waiting for nodesmith to see the policy's latest spec"
    verdict = judge(Seen(policy, list(cluster.policies), list(cluster.machine_sets)))
    return verdict.line if verdict.state is State.STALE else ""


def fallbacks_of(machines: Iterable[Machine]) -> list[FallbackRow]:
    """Return the Machines that run on a fallback, in order of name. One that is still trying has got nothing yet."""
    rows = []
    for machine in machines:
        record = machine.record() if not machine.deleting and is_on_fallback(machine) else None
        if record and (fallback := record.fallback):
            instance_type = fallback.instance_type or machine.metadata.labels.get(keys.INSTANCE_TYPE_LABEL, "")
            owner = machine.controller.name if machine.controller else ""
            since = record.seen_at or machine.metadata.creation_timestamp
            rows.append(FallbackRow(machine.name, owner, Substitute(instance_type, fallback.on_demand), since))
    return sorted(rows, key=lambda row: row.machine)
