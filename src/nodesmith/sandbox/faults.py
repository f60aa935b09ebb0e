"""The ways in which a simulated cloud can be made to misbehave, and the count of what it was asked."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field


@dataclass
class Faults:
    """Switches that the simulator obeys. Logins and token requests are neither reads nor changes."""

    throttle_reads: bool = False
    throttle_changes: bool = False
    retry_after: int | None = None  # stated with each throttled reply, in seconds
    outage: bool = False  # every call gets the cloud's 5xx
    no_capacity: bool = False  # the creating call, or its operation, ends in the cloud's stock-out or quota error
    lose_launch_replies: int = 0  # so many creating calls take effect, and then have their connection dropped
    read_lag: float = 0  # seconds on the clock for which reads deny a new instance; at most the provider's read_lag
    hide_from_listings: bool = False  # fleet listings come back empty, while direct reads tell the truth
    sold_out: frozenset[str] = frozenset()  # instance types in lower case, and "spot" for all spot capacity

    def is_sold_out(self, instance_type: str, *, spot: bool) -> bool:
        return instance_type.lower() in self.sold_out or (spot and "spot" in self.sold_out)

    def throttles(self, *, changing: bool) -> bool:
        return self.throttle_changes if changing else self.throttle_reads

    def take_lost_reply(self) -> bool:
        """Tell whether the reply to this creating call is one of those to lose."""
        if not self.lose_launch_replies:
            return False
        self.lose_launch_replies -= 1
        return True


@dataclass
class Traffic:
    """Counts a simulator's requests. The simulator calls `note` for each, before it acts."""

    reads: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    # Awaited with the action's name after a changing call took effect and before its reply is sent.
    after_change: Callable[[str], Awaitable[object]] | None = None

    def note(self, action: str, *, changing: bool) -> None:
        (self.changes if changing else self.reads)[action] += 1

    async def changed(self, action: str) -> None:
        if self.after_change:
            await self.after_change(action)

    def total(self) -> int:
        return self.reads.total() + self.changes.total()
