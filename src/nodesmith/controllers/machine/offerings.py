"""What the cloud has lately had no capacity for. Losing this in a restart only costs a refused launch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nodesmith.api.machine import Machine
from nodesmith.clock import Clock
from nodesmith.specs.fallback import Option, describe

MEMORY = 180.0  # seconds for which a result is believed
PROBE_SECONDS = 20.0  # how long the others wait to hear how the first launch went

Offering = tuple[bytes, Option]  # Machines with one spec ask for the same thing in the same place


@dataclass(frozen=True)
class _Result:
    at: float
    probe: str = ""  # the UID of the Machine that is still finding out
    shortage: str = ""


@dataclass(frozen=True)
class Wait:
    """No option may be tried yet."""

    seconds: float
    shortage: str = ""  # empty while another Machine is finding out


class UnavailableOfferings:
    """Spares the cloud launches that it has just refused.

    Of the Machines that want an offering together, one is the probe: it launches, and the others await its result.
    """

    def __init__(self, clock: Clock, wake: Callable[[str], None]) -> None:
        self._clock = clock
        self._wake = wake
        self._results: dict[Offering, _Result] = {}
        self._waiting: dict[Offering, set[str]] = defaultdict(set)

    def choose(self, machine: Machine, options: Sequence[Option]) -> Option | Wait:
        """Return the first option that is not known to be short, or how long to wait."""
        now = self._clock.monotonic()
        self._expire(now)
        for option in options:
            offering = _offering(machine, option)
            result = self._results.setdefault(offering, _Result(now, probe=machine.uid))
            if result.shortage:
                continue
            if result.probe in ("", machine.uid) or now - result.at >= PROBE_SECONDS:
                return option
            self._waiting[offering].add(machine.name)
            return Wait(result.at + PROBE_SECONDS - now)
        shortages = {describe(option): self._results[_offering(machine, option)] for option in options}
        message = "; ".join(f"{name}: {result.shortage}" for name, result in sorted(shortages.items()))
        oldest = min(result.at for result in shortages.values())
        return Wait(oldest + MEMORY - now, message)

    def is_short(self, machine: Machine, option: Option) -> bool:
        """Say whether the option is known to be short. Unlike `choose`, this makes the Machine nobody's probe."""
        self._expire(self._clock.monotonic())
        result = self._results.get(_offering(machine, option))
        return result is not None and bool(result.shortage)

    def note(self, machine: Machine, option: Option, shortage: str = "") -> None:
        """Note how a launch ended.

        Only the probe's launch shows that there is no shortage: another may have begun long before.
        """
        offering = _offering(machine, option)
        is_probe = offering in self._results and self._results[offering].probe == machine.uid
        if shortage or is_probe:
            self._results[offering] = _Result(self._clock.monotonic(), shortage=shortage)
            for name in self._waiting.pop(offering, ()):
                self._wake(name)

    def _expire(self, now: float) -> None:
        expired = [offering for offering, result in self._results.items() if now - result.at >= MEMORY]
        for offering in expired:
            del self._results[offering]
            self._waiting.pop(offering, None)


def _offering(machine: Machine, option: Option) -> Offering:
    return bytes(machine.spec.provider_spec.value), option
