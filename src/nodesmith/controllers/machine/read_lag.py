"""How long to distrust a cloud that says an instance is absent."""

import math

from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence, Record
from nodesmith.clock import Clock

SHORTEST_LOSS = 30


class ReadLagTracker:
    """Remembers when each Machine was last launched, and since when reads have missed its instance.

    Losing these times in a restart only makes waits longer.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._started = clock.monotonic()
        self._launched: dict[str, float] = {}
        self._missing_since: dict[str, float] = {}

    def last_launch(self, machine: Machine, record: Record | None) -> float:
        """Return the latest moment at which a launch may have been accepted."""
        if machine.uid in self._launched:
            return self._launched[machine.uid]
        # Whoever sent it had stopped by the time we started.
        return self._started if record and record.existence is Existence.IN_DOUBT else -math.inf

    def remaining(self, machine: Machine, record: Record | None, read_lag: float) -> float:
        """Return the seconds until a read that finds nothing can be believed."""
        return max(self.last_launch(machine, record) + read_lag - self._clock.monotonic(), 0)

    def note_launch(self, machine: Machine, at: float) -> None:
        self._launched[machine.uid] = at

    def end_doubt(self, machine: Machine) -> None:
        """Note that no launch so far can give an instance that reads have yet to show."""
        self._launched[machine.uid] = -math.inf

    def long_missing(self, machine: Machine, read_lag: float, *, missing: bool) -> bool:
        """Note what a read showed, and say whether every read has missed the instance for long enough."""
        if not missing:
            self._missing_since.pop(machine.uid, None)
            return False
        now = self._clock.monotonic()
        return now - self._missing_since.setdefault(machine.uid, now) >= max(read_lag, SHORTEST_LOSS)

    def forget(self, machine: Machine) -> None:
        self._launched.pop(machine.uid, None)
        self._missing_since.pop(machine.uid, None)
