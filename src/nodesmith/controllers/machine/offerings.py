"""What was lately learnt of the cloud's stock. Losing it in a restart only costs a refused launch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nodesmith.api.machine import Machine
from nodesmith.clock import Clock
from nodesmith.specs.fallback import Option, describe

MEMORY = 180.0
SCOUTING = 20.0  # how long the others wait to hear how the first launch went

Key = tuple[bytes, Option]  # Machines with one spec ask for the same thing in the same place


@dataclass(frozen=True)
class _News:
    at: float
    scout: str = ""  # the UID of the Machine that is finding out
    shortage: str = ""


@dataclass(frozen=True)
class Wait:
    seconds: float
    shortage: str = ""  # empty while another Machine is finding out


class UnavailableOfferings:
    def __init__(self, clock: Clock, wake: Callable[[str], None]) -> None:
        self._clock = clock
        self._wake = wake
        self._news: dict[Key, _News] = {}
        self._waiting: dict[Key, set[str]] = defaultdict(set)

    def choose(self, machine: Machine, options: Sequence[Option]) -> Option | Wait:
        """The first that is not known to be short. Of Machines that come together, one tries it for all."""
        now = self._clock.monotonic()
        for key in [key for key, news in self._news.items() if now - news.at >= MEMORY]:
            del self._news[key]
            self._waiting.pop(key, None)
        for option in options:
            key = _key(machine, option)
            news = self._news.setdefault(key, _News(now, scout=machine.uid))
            if news.shortage:
                continue
            if news.scout in ("", machine.uid) or now - news.at >= SCOUTING:
                return option
            self._waiting[key].add(machine.name)
            return Wait(news.at + SCOUTING - now)
        shortages = {describe(option): self._news[_key(machine, option)] for option in options}
        message = "; ".join(f"{name}: {news.shortage}" for name, news in sorted(shortages.items()))
        return Wait(min(news.at for news in shortages.values()) + MEMORY - now, message)

    def note(self, machine: Machine, option: Option, shortage: str = "") -> None:
        """How a launch ended. Only the scout's says that there is no shortage: another may have begun long before."""
        key = _key(machine, option)
        if shortage or (key in self._news and self._news[key].scout == machine.uid):
            self._news[key] = _News(self._clock.monotonic(), shortage=shortage)
            for name in self._waiting.pop(key, ()):
                self._wake(name)


def _key(machine: Machine, option: Option) -> Key:
    return bytes(machine.spec.provider_spec.value), option
