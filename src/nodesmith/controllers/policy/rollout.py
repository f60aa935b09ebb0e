"""Decides the next steps of a rollout over a pool of sets, and what its condition says.

A Machine is replaced in one of two ways. With surge, a successor is created first, and the old Machine is deleted once
the successor is available; meanwhile the two are a pair that fills one replica. Without surge, the old Machine is
retired first, and its set replaces it.

Each step keeps two bounds. The pool's Machines, deleting ones included, are at most its replicas plus `maxSurge`.
And at most `maxUnavailable` of its replicas lack an available Machine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from nodesmith.api.conditions import Condition, Severity, unmet
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import DAYS, UP_TO_DATE, MachinePolicy, Rollout, SetProgress
from nodesmith.api.reasons import RolloutReason, Veto
from nodesmith.controllers.disruption.gate import Hold
from nodesmith.controllers.policy import windows
from nodesmith.controllers.policy.set_rollout import SetRollout, SetState
from nodesmith.controllers.state.sets import NodeOf, is_being_emptied, is_marked, trouble_of
from nodesmith.controllers.state.surge import Slot
from nodesmith.wording import counted, first_few


class Action(Enum):
    """What a step does."""

    SURGE = auto()  # create a successor to the Machine
    DELETE = auto()  # delete one Machine of a pair; the other keeps the replica
    RETIRE = auto()  # delete the Machine, and let the set replace it once it is gone


@dataclass(frozen=True)
class Step:
    """One thing to do about one Machine."""

    action: Action
    machine_set: MachineSet
    machine: Machine
    why: str


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The steps to take now, and the status to show.

    `progress` must be stored before any step is taken. Any subset of the steps keeps the bounds.
    """

    steps: list[Step]
    progress: tuple[SetProgress, ...]
    condition: Condition
    replicas: int
    available: int
    outdated: int
    recheck: float | None  # seconds until time alone may change the decision


@dataclass
class Budget:
    """What is left of `maxSurge` and `maxUnavailable`. The steps of one decision draw on it in turn.

    The first two counts are negative while the pool is past that bound, as after an outage or a change of the policy.
    """

    surge_left: int  # Machines that may still be created above the replicas
    unavailable_left: int  # replicas that may still lose their available Machine
    ready_pairs: int  # pairs in which both Machines are available

    @classmethod
    def of(cls, rollout: Rollout, pool: Sequence[SetRollout]) -> "Budget":
        max_surge, max_unavailable = bounds(rollout, sum(group.replicas for group in pool))
        return cls(
            surge_left=max_surge - sum(group.surge for group in pool),
            unavailable_left=max_unavailable - sum(group.unavailable for group in pool),
            ready_pairs=sum(group.ready_pairs for group in pool if group.steady),
        )

    def take_surge(self) -> bool:
        """Count one more successor, if `maxSurge` allows it."""
        if self.surge_left <= 0:
            return False
        self.surge_left -= 1
        return True

    def take_unavailable(self) -> bool:
        """Count one more replica with no available Machine, if `maxUnavailable` allows it."""
        if self.unavailable_left <= 0:
            return False
        self.unavailable_left -= 1
        return True

    def take_ready_pair(self) -> bool:
        """Count the deletion of one Machine of a ready pair, if the pool can spare it.

        While too many other replicas are unavailable, the pair's second Machine stands in for one of them.
        """
        if self.unavailable_left + self.ready_pairs <= 0:
            return False
        self.ready_pairs -= 1
        return True


def bounds(rollout: Rollout, replicas: int) -> tuple[int, int]:
    """Return `maxSurge` and `maxUnavailable` in Machines.

    As in a Deployment, the first is rounded up and the second down, and one may be unavailable if both come to 0.
    """
    surge = _in_machines(rollout.max_surge, replicas, round_up=True)
    unavailable = _in_machines(rollout.max_unavailable, replicas, round_up=False)
    if surge == unavailable == 0:
        return 0, 1
    return surge, unavailable


def _in_machines(amount: int | str, replicas: int, *, round_up: bool) -> int:
    text = str(amount)
    if not text.endswith("%"):
        return int(text)
    whole, remainder = divmod(replicas * int(text[:-1]), 100)
    return whole + 1 if round_up and remainder else whole


def decide(policy: MachinePolicy, sets: Sequence[SetState], node_of: NodeOf, now: datetime) -> Decision:
    """Decide what a policy does next with the sets that it governs. Its rollout must be valid."""
    rollout = policy.spec.rollout
    assert rollout is not None
    by_name = sorted(sets, key=lambda state: state.machine_set.name)
    pool = [SetRollout(policy, state, node_of, now) for state in by_name]
    opening = windows.next_opening(rollout.windows, rollout.time_zone, now)
    steps = _steps(rollout, pool, in_window=opening is None)
    # This comes after the steps, since choosing them notes more deadlines.
    waits = [seconds for group in pool for seconds in group.changes_in]
    if opening and any(group.active for group in pool):
        waits.append(windows.seconds_to_look_again(opening, rollout.time_zone, now))
    outdated = sum(group.left_to_replace for group in pool)
    return Decision(
        steps=steps,
        progress=tuple(group.progress for group in pool),
        condition=_condition(rollout, pool, outdated, opening),
        replicas=sum(group.replicas for group in pool),
        available=sum(len(group.available) for group in pool),
        outdated=outdated,
        recheck=min(waits, default=None),
    )


def with_holds(condition: Condition, holds: Sequence[Hold]) -> Condition:
    """Add to a rollout's condition why the gate holds its steps. Waiting for replacements is a rollout's usual pace."""
    if condition.reason != RolloutReason.ROLLING or not holds:
        return condition
    for hold in holds:
        if hold.reason != Veto.AWAITING_REPLACEMENTS:
            return unmet(UP_TO_DATE, hold.reason, hold.message)
    return unmet(UP_TO_DATE, RolloutReason.ROLLING, f"{condition.message}; {holds[0].message}", Severity.INFO)


def _steps(rollout: Rollout, pool: Sequence[SetRollout], *, in_window: bool) -> list[Step]:
    """Choose the steps. Replacements that are under way have the first claim on the budget."""
    steps = list(_drop_stuck_successors(pool))
    if rollout.paused:
        return steps
    budget = Budget.of(rollout, pool)
    halted = any(group.progress.halt for group in pool)
    steps += _finish_replacements(pool, budget, _names(steps), halted=halted, in_window=in_window)
    if in_window and not halted:
        steps += _start_replacements(pool, budget, _names(steps))
    return steps


def _names(steps: Sequence[Step]) -> set[str]:
    return {step.machine.name for step in steps}


def _drop_stuck_successors(pool: Sequence[SetRollout]) -> Iterator[Step]:
    """Delete the successors that never got a Node, before the cluster autoscaler gives them up.

    The autoscaler would lower the replicas by one, although a successor was never among them. It heeds no pause, so
    neither does this. A successor that it has already marked is left to the set.
    """
    for group in pool:
        if not group.autoscaled:
            continue
        for slot in group.slots:
            successor = slot.successor
            if successor is None or successor.status.node_ref or is_marked(successor):
                continue
            if group.has_given_up(successor):
                yield Step(Action.DELETE, group.machine_set, successor, "it did not become Ready")


def _finish_replacements(
    pool: Sequence[SetRollout], budget: Budget, handled: set[str], *, halted: bool, in_window: bool
) -> Iterator[Step]:
    """End the pairs that are ready to end, and retire the outdated Machines that never got a Node."""
    for group in pool:
        if not (group.active and group.steady):
            continue
        for slot in group.slots:
            if slot.successor:
                step = _end_pair(group, slot.machine, slot.successor, halted=halted, in_window=in_window)
            else:
                step = _retire_if_never_joined(group, slot.machine)
            if step is None or step.machine.name in handled:
                continue
            # An available Machine is only ever chosen here if the other of its pair is available too.
            if step.machine.name not in group.available or budget.take_ready_pair():
                yield step


def _end_pair(group: SetRollout, old: Machine, new: Machine, *, halted: bool, in_window: bool) -> Step | None:
    """Choose which Machine of a pair is deleted, or return None if neither is yet."""

    def delete(machine: Machine, why: str) -> Step:
        return Step(Action.DELETE, group.machine_set, machine, why)

    # A replacement that began in a window may end after it, but not days after.
    usual_length = group.ready_timeout + timedelta(seconds=group.machine_set.spec.min_ready_seconds)
    may_drain = in_window or group.age(new) <= usual_length
    new_is_available = new.name in group.available

    still_wanted = old.name in group.outdated and new.name not in group.outdated
    if still_wanted:
        if new_is_available and may_drain and not halted:
            return delete(old, f"{group.outdated[old.name]}, and Machine {new.name} has taken over")
        # The autoscaler would in time remove its unready Node, and lower the replicas.
        if group.autoscaled and new.name in group.overdue:
            return delete(new, "it did not become Ready")
        return None

    # The replacement is called off. The successor goes, unless it alone is available.
    if new_is_available and old.name not in group.available:
        return delete(old, f"it is not available, and Machine {new.name} has taken over") if may_drain else None
    if may_drain or not new.status.node_ref:
        return delete(new, group.outdated.get(new.name, f"Machine {old.name} no longer needs replacing"))
    return None


def _retire_if_never_joined(group: SetRollout, machine: Machine) -> Step | None:
    """Retire an outdated Machine that is past hope of a Node. That takes away nothing that works."""
    if machine.name in group.outdated and not machine.status.node_ref and group.has_given_up(machine):
        return Step(Action.RETIRE, group.machine_set, machine, f"{group.outdated[machine.name]}, and never got a Node")
    return None


def _start_replacements(pool: Sequence[SetRollout], budget: Budget, handled: set[str]) -> Iterator[Step]:
    """Start on the outdated Machines. Surge while there is room for it, and only then give up availability."""
    waiting = sorted(_awaiting_replacement(pool, handled), key=lambda entry: _urgency(*entry))
    # Deleting a sick Machine takes nothing away, so its replica is given back to the budget. But it may only be cut
    # off, so these too go a budget at a time.
    sick = [slot for group, slot in waiting if not group.serves(slot)]
    sick_left = budget.unavailable_left + budget.ready_pairs + len(sick)
    for group, slot in waiting:
        why = group.outdated[slot.machine.name]
        if budget.take_surge():
            yield Step(Action.SURGE, group.machine_set, slot.machine, why)
        elif group.serves(slot):
            if budget.take_unavailable():
                yield Step(Action.RETIRE, group.machine_set, slot.machine, why)
        elif sick_left > 0:
            sick_left -= 1
            yield Step(Action.RETIRE, group.machine_set, slot.machine, why)


def _awaiting_replacement(pool: Sequence[SetRollout], handled: set[str]) -> Iterator[tuple[SetRollout, Slot]]:
    """Yield the replicas whose Machine is outdated, and which nothing is replacing or removing yet."""
    for group in pool:
        if not group.steady:
            continue
        for slot in group.slots:
            machine = slot.machine
            if slot.successor or machine.name not in group.outdated or machine.name in handled:
                continue
            node = group.node_of(machine)
            autoscaler_is_removing = node is not None and is_being_emptied(node)
            if not autoscaler_is_removing:
                yield group, slot


def _urgency(group: SetRollout, slot: Slot) -> tuple[bool, bool, timedelta, str]:
    """Sort sick Machines first, then those that are marked for deletion, then the oldest."""
    return group.serves(slot), not is_marked(slot.machine), -group.age(slot.machine), slot.machine.name


def _condition(rollout: Rollout, pool: Sequence[SetRollout], outdated: int, opening: datetime | None) -> Condition:
    """Return the condition `UpToDate`, with the first thing that holds the rollout up."""
    active = [group for group in pool if group.active]
    if not active:
        return _condition_at_rest(pool)
    left = f"{counted(outdated, 'Machine')} left to replace"
    if rollout.paused:
        return unmet(UP_TO_DATE, RolloutReason.PAUSED, f"{left}; spec.rollout.paused is set", Severity.INFO)
    if halts := [group.progress.halt.message for group in active if group.progress.halt]:
        advice = (
            "Revert or correct the template. To try it again, delete that Machine, then pause and resume the policy"
        )
        return unmet(UP_TO_DATE, RolloutReason.HALTED, f"{left}; {halts[0]}. {advice}")
    if opening and outdated:
        when = f"{DAYS[opening.weekday()]} {opening:%Y-%m-%d %H:%M} {rollout.time_zone}"
        message = f"{left}; the next window opens on {when}"
        return unmet(UP_TO_DATE, RolloutReason.OUTSIDE_WINDOW, message, Severity.INFO)
    for group in pool:
        for machine in group.claims.leaving:
            if trouble := trouble_of(machine):
                return unmet(UP_TO_DATE, RolloutReason.BLOCKED, f"{left}; Machine {machine.name}: {trouble.message}")
    return unmet(UP_TO_DATE, RolloutReason.ROLLING, "; ".join([left, *_awaited(pool)]), Severity.INFO)


def _condition_at_rest(pool: Sequence[SetRollout]) -> Condition:
    kept = sorted(machine.name for group in pool for machine in group.kept)
    if not kept:
        return Condition(type=UP_TO_DATE, status="True", reason=RolloutReason.COMPLETE)
    message = (
        f"kept although unlike the template, which has not changed under this policy: {first_few(kept)}. "
        "Change the template, or set spec.rollout.existingDrift: Replace"
    )
    return unmet(UP_TO_DATE, RolloutReason.DRIFT_KEPT, message, Severity.INFO)


def _awaited(pool: Sequence[SetRollout]) -> list[str]:
    """Say what a rollout that is going normally waits for."""
    unavailable: list[str] = []
    leaving: list[str] = []
    for group in pool:
        unavailable += [machine.name for machine in group.claims.members if machine.name not in group.available]
        leaving += [machine.name for machine in group.claims.leaving]
    unsteady = [group.name for group in pool if group.active and not group.steady]
    awaited = {
        "not available yet": sorted(unavailable),
        "being deleted": sorted(leaving),
        "sets that are not Scalable or are scaling": unsteady,
    }
    return [f"{what}: {first_few(names)}" for what, names in awaited.items() if names]
