"""What a launch reads beyond its template: the user data, and the image behind a name that moves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet


@dataclass(frozen=True)
class Input:
    """What a set's next launch would get of one input. The default stands for one that is not known."""

    version: str = ""  # changes with the input, and only with it. It is stored, so it reveals nothing secret
    differs: Callable[[Machine], bool] = lambda _machine: False  # True only if the Machine surely got another
    observed: str = ""  # the resource version of the object that it was read from, if there is one
    pending: bool = False  # the first read is still under way, so the pool cannot be called up to date yet
    unknown: str = ""  # why Machines may differ unnoticed, if they may


class InputSource(Protocol):
    """Follows one input for the sets under a rollout."""

    on_change: list[Callable[[str], None]]  # each is given the UID of a set whose input has changed

    def current(self, machine_set: MachineSet, /) -> Input:
        """Answer from memory. A source starts to follow a set when it is first asked about it."""
