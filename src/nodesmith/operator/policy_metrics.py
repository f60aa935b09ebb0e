"""The metrics of rollouts, holds and fallbacks. Each has a few series for a policy or a set, and none for a Machine."""

from collections.abc import Iterator

from nodesmith.api import conditions
from nodesmith.api.holds import HELD, own_holds
from nodesmith.api.machine import Machine
from nodesmith.api.policy import FALLBACKS_RETURNED, UP_TO_DATE, MachinePolicy
from nodesmith.api.reasons import RolloutReason
from nodesmith.clock import parse_time
from nodesmith.controllers.policy.returns import is_on_fallback
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.object_metrics import NAMED
from nodesmith.kube.store import Store
from nodesmith.metrics import Labels, Sampled

BY_SET = ("machineset", "namespace")

STATE = Sampled("nodesmith_rollout_state", "1 for the reason of the policy's UpToDate.", (*NAMED, "reason"))
REPLICAS = Sampled("nodesmith_rollout_replicas", "The replicas of the policy's pool.", NAMED)
COUNTS = Sampled("nodesmith_rollout_machines", "The counts in the policy's status.", (*NAMED, "state"))
STARTED = Sampled("nodesmith_rollout_started_timestamp_seconds", "When the rollout that is under way began.", NAMED)
RETURN_TRIES = Sampled("nodesmith_fallback_return_tries", "Tries at leaving a fallback since one succeeded.", NAMED)
ON_FALLBACK = Sampled("nodesmith_machines_on_fallback", "Machines that run on a fallback.", BY_SET)
HELD_MACHINES = Sampled("nodesmith_machines_held", "Machines with a hold on themselves or on their Node.", BY_SET)
OLDEST_HOLD = Sampled(
    "nodesmith_oldest_hold_timestamp_seconds",
    "Since when the longest-held Machine has been held, by whether its holds end by themselves.",
    (*BY_SET, "ends"),
)

Series = Iterator[tuple[Labels, float]]


def export_policies(cluster: ClusterState) -> None:
    """Offer the metrics. The caches must be synced."""
    STATE.offer(lambda: _states(cluster.policies))
    REPLICAS.offer(lambda: _replicas(cluster.policies))
    COUNTS.offer(lambda: _counts(cluster.policies))
    STARTED.offer(lambda: _starts(cluster.policies))
    RETURN_TRIES.offer(lambda: _return_tries(cluster.policies))
    ON_FALLBACK.offer(lambda: _on_fallback(cluster))
    HELD_MACHINES.offer(lambda: _held(cluster))
    OLDEST_HOLD.offer(lambda: _oldest_holds(cluster))


def _states(policies: Store[MachinePolicy]) -> Series:
    for policy in policies:
        if condition := conditions.find(policy.status.conditions, UP_TO_DATE):
            # The zeroes end an alert at once, where a series that had gone would linger in its window.
            for reason in dict.fromkeys([*RolloutReason, condition.reason]):
                yield (policy.name, policy.namespace, reason), reason == condition.reason


def _replicas(policies: Store[MachinePolicy]) -> Series:
    for policy in policies:
        if policy.status.replicas is not None:
            yield (policy.name, policy.namespace), policy.status.replicas


def _counts(policies: Store[MachinePolicy]) -> Series:
    for policy in policies:
        status = policy.status
        if status.replicas is not None:
            counts = {
                "updated": status.updated,
                "available": status.available,
                "outdated": status.outdated,
                "kept": status.kept,
                "held": status.held,
            }
            for state, count in counts.items():
                yield (policy.name, policy.namespace, state), count or 0


def _starts(policies: Store[MachinePolicy]) -> Series:
    for policy in policies:
        if times := [entry.started for entry in policy.status.rollouts if entry.started]:
            yield (policy.name, policy.namespace), min(times).timestamp()


def _return_tries(policies: Store[MachinePolicy]) -> Series:
    for policy in policies:
        if conditions.find(policy.status.conditions, FALLBACKS_RETURNED):
            failures = [entry.return_backoff.failures for entry in policy.status.rollouts if entry.return_backoff]
            yield (policy.name, policy.namespace), max(failures, default=0)


def _on_fallback(cluster: ClusterState) -> Series:
    yield from _zeroes(cluster)
    for machine in cluster.machines:
        if not machine.deleting and is_on_fallback(machine):
            yield _set_labels(machine), 1


def _held(cluster: ClusterState) -> Series:
    yield from _zeroes(cluster)
    for machine, _ in _held_since(cluster):
        yield _set_labels(machine), 1


def _oldest_holds(cluster: ClusterState) -> Series:
    now, oldest = cluster.clock.now(), dict[Labels, float]()
    for machine, since in _held_since(cluster):
        ends = all(hold.until for hold in own_holds(machine, cluster.node_of(machine), now))
        labels = (*_set_labels(machine), "true" if ends else "false")
        oldest[labels] = min(since, oldest.get(labels, since))
    yield from oldest.items()


def _held_since(cluster: ClusterState) -> Iterator[tuple[Machine, float]]:
    for machine in cluster.machines:
        held = None if machine.deleting else machine.condition(HELD)
        if held and held.status == "True" and (since := parse_time(held.last_transition_time.upper())):
            yield machine, since.timestamp()


def _zeroes(cluster: ClusterState) -> Series:
    for machine_set in cluster.machine_sets:
        yield (machine_set.name, machine_set.namespace), 0


def _set_labels(machine: Machine) -> Labels:
    return machine.controller.name if machine.controller else "", machine.namespace
