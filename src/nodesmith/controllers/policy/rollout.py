"""The next steps of a rollout over a pool of sets, and what to say of it.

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
from nodesmith.controllers.disruption.gate import Hold, Veto
from nodesmith.controllers.policy import windows
from nodesmith.controllers.policy.set_rollout import SetRollout, SetState
from nodesmith.controllers.state.sets import NodeOf, is_being_emptied, is_marked, trouble_of
from nodesmith.controllers.state.surge import Slot
from nodesmith.wording import counted, first_few

HALTED, ROLLING = "Halted", "Rolling"


class Action(Enum):
    SURGE = auto()  # create a successor to the Machine
    DELETE = auto()  # one of a pair, whose other takes the replica
    RETIRE = auto()  # delete it, and let the set replace it once it is gone


@dataclass(frozen=True)
class Step:
    action: Action
    machine_set: MachineSet
    machine: Machine
    why: str


@dataclass(frozen=True, kw_only=True)
class Decision:
    """`progress` must be stored before any step is taken. Any part of the steps keeps the bounds."""

    steps: list[Step]
    progress: tuple[SetProgress, ...]
    condition: Condition
    replicas: int
    available: int
    outdated: int
    recheck: float | None  # seconds until time alone may change the decision


def bounds(rollout: Rollout, replicas: int) -> tuple[int, int]:
    """maxSurge and maxUnavailable, in Machines. As in a Deployment, one may be missing if both round to nothing."""

    def amount(written: int | str, rounding: int) -> int:
        text = str(written)
        return (replicas * int(text[:-1]) + rounding) // 100 if text.endswith("%") else int(text)

    surge, unavailable = amount(rollout.max_surge, 99), amount(rollout.max_unavailable, 0)
    return surge, unavailable if surge or unavailable else 1


def decide(policy: MachinePolicy, sets: Sequence[SetState], node_of: NodeOf, now: datetime) -> Decision:
    """For a policy whose rollout is valid, and the sets that it governs."""
    rollout = policy.spec.rollout
    assert rollout is not None
    pool = [SetRollout(policy, state, node_of, now) for state in sorted(sets, key=lambda each: each.machine_set.name)]
    opening = windows.next_opening(rollout.windows, rollout.time_zone, now)
    halted = any(survey.progress.halt for survey in pool)
    steps = [step for survey in pool for step in _forestalling(survey)]
    if not rollout.paused:
        forestalled = {step.machine.name for step in steps}
        max_surge, max_unavailable = bounds(rollout, sum(survey.replicas for survey in pool))
        room = max_surge - sum(survey.extra for survey in pool)
        spare = max_unavailable - sum(survey.unavailable for survey in pool)
        # While other replicas are missing, a pair with both Machines available stands in for one of them.
        stand_ins = sum(survey.doubles for survey in pool if survey.steady)
        for survey in (each for each in pool if each.active and each.steady):
            for step in _tidying(survey, halted=halted, in_window=opening is None):
                if step.machine.name in forestalled:
                    continue
                if step.machine.name not in survey.available or spare + stand_ins > 0:
                    stand_ins -= step.machine.name in survey.available
                    steps.append(step)
        if opening is None and not halted:
            steps += _beginnings(pool, {step.machine.name for step in steps}, room, spare, stand_ins)
    waits = [seconds for survey in pool for seconds in survey.changes_in]
    if opening and any(survey.active for survey in pool):
        waits.append(windows.seconds_to_look_again(opening, rollout.time_zone, now))
    outdated = sum(each.name in survey.outdated for survey in pool for each in survey.claims.members)
    return Decision(
        steps=steps,
        progress=tuple(survey.progress for survey in pool),
        condition=_condition(rollout, pool, outdated, opening),
        replicas=sum(survey.replicas for survey in pool),
        available=sum(len(survey.available) for survey in pool),
        outdated=outdated,
        recheck=min(waits, default=None),
    )


def with_holds(condition: Condition, holds: Sequence[Hold]) -> Condition:
    """Add to a rollout's condition why the gate holds its steps. Waiting for replacements is a rollout's usual pace."""
    if condition.reason != ROLLING or not holds:
        return condition
    if unusual := next((hold for hold in holds if hold.reason != Veto.AWAITING_REPLACEMENTS), None):
        return unmet(UP_TO_DATE, unusual.reason, unusual.message)
    return unmet(UP_TO_DATE, ROLLING, f"{condition.message}; {holds[0].message}", Severity.INFO)


def _forestalling(survey: SetRollout) -> Iterator[Step]:
    """The autoscaler gives up a successor with no Node, and lowers the replicas by one that was never among them.

    It heeds no pause, so neither does this. One that it has already marked is left to the set.
    """
    for slot in survey.slots if survey.autoscaled else ():
        if (new := slot.successor) and not (new.status.node_ref or is_marked(new)) and survey.has_given_up(new):
            yield Step(Action.DELETE, survey.machine_set, new, "it did not become Ready")


def _tidying(survey: SetRollout, *, halted: bool, in_window: bool) -> Iterator[Step]:
    """The steps that end a replacement, or that take nothing that works."""
    for slot in survey.slots:
        machine = slot.machine
        if slot.successor:
            if step := _settle(survey, machine, slot.successor, halted=halted, in_window=in_window):
                yield step
        elif machine.name in survey.outdated and not machine.status.node_ref and survey.has_given_up(machine):
            why = f"{survey.outdated[machine.name]}, and never got a Node"
            yield Step(Action.RETIRE, survey.machine_set, machine, why)


def _settle(survey: SetRollout, old: Machine, new: Machine, *, halted: bool, in_window: bool) -> Step | None:
    """Which of a pair goes, if either does yet."""

    def delete(machine: Machine, why: str) -> Step:
        return Step(Action.DELETE, survey.machine_set, machine, why)

    # A replacement that began in a window may end after it, but not days after.
    usual = survey.ready_timeout + timedelta(seconds=survey.machine_set.spec.min_ready_seconds)
    may_drain = in_window or survey.age(new) <= usual
    serving = new.name in survey.available
    if new.name in survey.outdated or old.name not in survey.outdated:
        if serving and old.name not in survey.available:
            return delete(old, f"it is not available, and Machine {new.name} has taken over") if may_drain else None
        why = survey.outdated.get(new.name, f"Machine {old.name} no longer needs replacing")
        return delete(new, why) if may_drain or not new.status.node_ref else None
    if serving and may_drain and not halted:
        return delete(old, f"{survey.outdated[old.name]}, and Machine {new.name} has taken over")
    # The autoscaler would in time remove its unready Node, and lower the replicas.
    if survey.autoscaled and new.name in survey.overdue:
        return delete(new, "it did not become Ready")
    return None


def _beginnings(pool: Sequence[SetRollout], handled: set[str], room: int, spare: int, stand_ins: int) -> Iterator[Step]:
    """Surge while there is room for it, and only then give up availability."""
    waiting = [
        (survey, slot)
        for survey in pool
        if survey.steady
        for slot in survey.slots
        if slot.machine.name in survey.outdated and not slot.successor and slot.machine.name not in handled
        if not ((node := survey.node_of(slot.machine)) and is_being_emptied(node))  # the autoscaler is removing it
    ]
    # Deleting a sick Machine takes nothing away. But it may only be cut off, so these too go a budget at a time.
    spare_for_sick = spare + stand_ins + sum(not survey.serves(slot) for survey, slot in waiting)
    for survey, slot in sorted(waiting, key=lambda entry: _urgency(*entry)):
        why, serving = survey.outdated[slot.machine.name], survey.serves(slot)
        if room > 0:
            room -= 1
            yield Step(Action.SURGE, survey.machine_set, slot.machine, why)
        elif (spare if serving else spare_for_sick) > 0:
            spare, spare_for_sick = spare - serving, spare_for_sick - 1
            yield Step(Action.RETIRE, survey.machine_set, slot.machine, why)


def _urgency(survey: SetRollout, slot: Slot) -> tuple[bool, bool, timedelta, str]:
    return survey.serves(slot), not is_marked(slot.machine), -survey.age(slot.machine), slot.machine.name


def _condition(rollout: Rollout, pool: Sequence[SetRollout], outdated: int, opening: datetime | None) -> Condition:
    active = [survey for survey in pool if survey.active]
    if not active:
        if kept := sorted(machine.name for survey in pool for machine in survey.kept):
            message = (
                f"kept although unlike the template, which has not changed under this policy: {first_few(kept)}. "
                "Change the template, or set spec.rollout.existingDrift: Replace"
            )
            return unmet(UP_TO_DATE, "DriftKept", message, Severity.INFO)
        return Condition(type=UP_TO_DATE, status="True", reason="Complete")
    left = f"{counted(outdated, 'Machine')} left to replace"
    if rollout.paused:
        return unmet(UP_TO_DATE, "Paused", f"{left}; spec.rollout.paused is set", Severity.INFO)
    if halts := [survey.progress.halt.message for survey in active if survey.progress.halt]:
        advice = (
            "Revert or correct the template. To try it again, delete that Machine, then pause and resume the policy"
        )
        return unmet(UP_TO_DATE, HALTED, f"{left}; {halts[0]}. {advice}")
    if opening and outdated:
        when = f"{DAYS[opening.weekday()]} {opening:%Y-%m-%d %H:%M} {rollout.time_zone}"
        return unmet(UP_TO_DATE, "OutsideWindow", f"{left}; the next window opens on {when}", Severity.INFO)
    for survey in pool:
        for machine in survey.claims.leaving:
            if trouble := trouble_of(machine):
                return unmet(UP_TO_DATE, "Blocked", f"{left}; Machine {machine.name}: {trouble.message}")
    unready = sorted(m.name for survey in pool for m in survey.claims.members if m.name not in survey.available)
    leaving = sorted(machine.name for survey in pool for machine in survey.claims.leaving)
    unsteady = [survey.name for survey in active if not survey.steady]
    awaited = {
        "not available yet": unready,
        "being deleted": leaving,
        "sets that are not Scalable or are scaling": unsteady,
    }
    details = [f"{what}: {first_few(names)}" for what, names in awaited.items() if names]
    return unmet(UP_TO_DATE, ROLLING, "; ".join([left, *details]), Severity.INFO)
