"""Reads what rollouts have stored of the Machines that they deleted."""

from collections.abc import Iterable

from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import Departure, MachinePolicy, Section, governing
from nodesmith.controllers.state.sets import Claims
from nodesmith.controllers.state.surge import predecessor_of


def departures_of(policies: Iterable[MachinePolicy], machine_set: MachineSet) -> tuple[Departure, ...]:
    policy = governing(policies, machine_set, Section.ROLLOUT)
    progress = policy.status.progress_of(machine_set.uid) if policy else None
    return progress.departures if progress else ()


def vacancies(departures: Iterable[Departure], claims: Claims) -> list[str]:
    """Return the names of the retired Machines that are gone, and that no member of the set replaces yet."""
    present = {machine.name for machine in (*claims.members, *claims.leaving)}
    filled = present | set(map(predecessor_of, claims.members))
    return [departure.machine for departure in departures if departure.retired and departure.machine not in filled]
