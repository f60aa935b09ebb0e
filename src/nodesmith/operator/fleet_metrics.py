"""The metrics of Machines and MachineSets. The leader alone exports them, so sums over replicas are right."""

import functools
from collections.abc import Iterator

from nodesmith.api.autoscaling import MAX_SIZE, MIN_SIZE
from nodesmith.api.machine import API_VERSION, Machine, Phase
from nodesmith.api.machineset import MachineSet
from nodesmith.clock import Clock
from nodesmith.controllers.state.object_metrics import NAMED, offer_each
from nodesmith.controllers.state.sets import trouble_of
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Object
from nodesmith.kube.store import Store
from nodesmith.metrics import Histogram, Labels, Sampled

MACHINE_COUNT = Sampled("mapi_machine_items", "How many Machines there are.")
SET_COUNT = Sampled("mapi_machineset_items", "How many MachineSets there are.")
FOLLOWING = Sampled("mapi_mao_collector_up", "0 while the kind cannot be watched, and its series are stale.", ("kind",))
MACHINE_CREATED = Sampled(
    "mapi_machine_created_timestamp_seconds",
    "When each Machine that has a phase was created.",
    (*NAMED, "spec_provider_id", "node", "api_version", "phase"),
)
SET_CREATED = Sampled(
    "mapi_machineset_created_timestamp_seconds", "When each MachineSet was created.", (*NAMED, "api_version")
)
REPLICAS = Sampled("mapi_machine_set_status_replicas", "The set's status.replicas.", NAMED)
READY = Sampled("mapi_machine_set_status_replicas_ready", "The set's status.readyReplicas.", NAMED)
AVAILABLE = Sampled("mapi_machine_set_status_replicas_available", "The set's status.availableReplicas.", NAMED)
TRANSITIONS = Histogram(
    "mapi_machine_phase_transition_seconds",
    "Time from a Machine's creation to each phase but Deleting.",
    ("phase",),
    (5, 10, 20, 30, 60, 90, 120, 180, 240, 300, 360, 480, 600),
)

WANTED = Sampled("nodesmith_machineset_wanted_replicas", "The set's spec.replicas.", NAMED)
BOUNDS = Sampled("nodesmith_machineset_autoscaling_replicas", "The autoscaler's bounds for the set.", (*NAMED, "bound"))
STUCK = Sampled("nodesmith_machines_stuck", "Machines that failed or may need a person.", ("namespace", "reason"))
TIME_TO_RUNNING = Histogram(
    "nodesmith_machine_time_to_running_seconds",
    "Time from a Machine's creation to the linking of its Node.",
    buckets=(15, 30, 60, 90, 120, 180, 240, 300, 420, 600, 900, 1200, 1800, 3600, 7200),
)

Series = Iterator[tuple[Labels, float]]


def export_watches(machines: Informer[Machine], sets: Informer[MachineSet]) -> None:
    FOLLOWING.offer(lambda: [((MACHINE_COUNT.name,), machines.following), ((SET_COUNT.name,), sets.following)])


def export_fleet(machines: Store[Machine], sets: Store[MachineSet], clock: Clock) -> None:
    """Offer the metrics of the fleet. The stores must be synced, or a new leader would report an empty one."""
    MACHINE_COUNT.offer(lambda: [((), machines.count())])
    MACHINE_CREATED.offer(lambda: _machines(machines))
    STUCK.offer(lambda: _stuck(machines))
    SET_COUNT.offer(lambda: [((), sets.count())])
    SET_CREATED.offer(lambda: _sets(sets))
    BOUNDS.offer(lambda: _bounds(sets))
    offer_each(WANTED, sets, lambda machine_set: machine_set.spec.replicas)
    offer_each(REPLICAS, sets, lambda machine_set: machine_set.status.replicas or 0)
    offer_each(READY, sets, lambda machine_set: machine_set.status.ready_replicas)
    offer_each(AVAILABLE, sets, lambda machine_set: machine_set.status.available_replicas)
    TIME_TO_RUNNING.begin()
    for phase in Phase:
        if phase is not Phase.DELETING:
            TRANSITIONS.begin(phase)
    machines.on_change(functools.partial(_time_transition, clock))


def _machines(machines: Store[Machine]) -> Series:
    for machine in machines:
        if phase := machine.status.phase:
            node = machine.status.node_ref.name if machine.status.node_ref else ""
            labels = (machine.name, machine.namespace, machine.spec.provider_id, node, API_VERSION, phase)
            yield labels, _created(machine)


def _stuck(machines: Store[Machine]) -> Series:
    for machine in machines:
        if trouble := trouble_of(machine):
            yield (machine.namespace, trouble.reason), 1


def _sets(sets: Store[MachineSet]) -> Series:
    for machine_set in sets:
        yield (machine_set.name, machine_set.namespace, API_VERSION), _created(machine_set)


def _bounds(sets: Store[MachineSet]) -> Series:
    for machine_set in sets:
        for bound, key in (("min", MIN_SIZE), ("max", MAX_SIZE)):
            if (size := machine_set.metadata.annotations.get(key, "")).isdecimal():
                yield (machine_set.name, machine_set.namespace, bound), float(size)


def _time_transition(clock: Clock, old: Machine | None, new: Machine | None) -> None:
    """Record how long a Machine took to reach its new phase. Of one that is first seen in it, that is unknown."""
    if old is None or new is None:
        return
    phase = new.status.phase
    if phase in (old.status.phase, Phase.DELETING, ""):
        return
    age = max(clock.now().timestamp() - _created(new), 0)  # the API server's clock may be ahead
    TRANSITIONS.observe(age, phase)
    if phase == Phase.RUNNING:
        TIME_TO_RUNNING.observe(age)


def _created(subject: Object) -> float:
    return created.timestamp() if (created := subject.metadata.creation_timestamp) else 0
