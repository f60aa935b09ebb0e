"""What this process remembers of each Machine. Losing it costs a few calls, and never a VM."""

from dataclasses import dataclass, replace
from typing import NoReturn

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.clock import Clock, backoff
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inventory import INTEREST_LIMIT
from nodesmith.providers.vsphere.soap import Ref

FIRST_PAUSE, LONGEST_PAUSE = 5.0, 300.0


@dataclass(frozen=True)
class Step:
    """A task that was begun on an existing VM."""

    name: WaitReason
    task: Ref | None  # None once there is nothing more to learn from vCenter's tasks
    began: float


@dataclass
class Notes:
    """What is remembered of one Machine's VM and tasks between reconciles."""

    clock: Clock
    used: float = 0
    vm: Ref | None = None
    marked: Ref | None = None  # the VM that has been seen to bear this cluster's mark
    untried: bool = False  # no controller has ever sent a clone for the Machine
    clone: Ref | None = None  # the task of the latest clone
    clone_ended: bool = False  # the latest clone has ended, and its end has been acted on
    step: Step | None = None
    _failures: int = 0
    _last_failure: tuple[CloudError, float] | None = None

    def back_off(self, error: CloudError) -> NoReturn:
        """Raise a failed task's error, with the pause before the next task.

        The controller's backoff starts anew with every task that begins, so the provider keeps one of its own.
        """
        self._failures += 1
        pause = backoff(self._failures, FIRST_PAUSE, LONGEST_PAUSE)
        self._last_failure = (error, self.clock.monotonic() + pause)
        raise replace(error, retry_after=pause)

    def check_backoff(self) -> None:
        """Raise the last task's error for as long as the next must wait."""
        if self._last_failure is None:
            return
        error, retry_at = self._last_failure
        if (left := retry_at - self.clock.monotonic()) > 0:
            # The attempt ended when the error was first raised.
            raise replace(error, retry_after=left, ends_attempt=False)


class TaskMemory:
    """Holds each Machine's `Notes`, and drops those that have not been used for a while."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._notes: dict[str, Notes] = {}  # in order of use

    def on(self, machine: Machine) -> Notes:
        notes = self._notes.pop(machine.uid, None) or Notes(self._clock)
        notes.used = self._clock.monotonic()
        self._notes[machine.uid] = notes
        while self._notes[oldest := next(iter(self._notes))].used < notes.used - INTEREST_LIMIT:
            del self._notes[oldest]
        return notes

    def clones(self) -> set[Ref]:
        """Return the clone tasks whose Machines are known."""
        return {notes.clone for notes in self._notes.values() if notes.clone}
