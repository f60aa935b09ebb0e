"""Decides which Machines surely run another image than a launch would get, in such a way that no rollout loops."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from nodesmith.api.machine import Machine

FIRST_DOUBT, LONGEST_DOUBT = 1200.0, 86400.0


@dataclass
class Answers:
    """What one name has resolved to.

    A name may go back to an earlier image, when a bad one is withdrawn. If it goes to and fro, the cloud's replicas may
    disagree, so each further return must last twice as long before it is believed.
    """

    latest: str = ""
    _seen: set[str] = field(default_factory=set)
    _returns: int = 0
    _believed_from: float = -math.inf

    def note(self, image: str, now: float) -> bool:
        """Note an answer, and say whether to believe it."""
        if image != self.latest:
            self._returns = self._returns + 1 if image in self._seen else 0
            doubt = FIRST_DOUBT * 2 ** min(self._returns - 2, 10) if self._returns > 1 else 0
            self._believed_from = now + min(doubt, LONGEST_DOUBT)
            self._seen.add(image)
            self.latest = image
        return now >= self._believed_from


@dataclass
class Sighting:
    """One set's Machines, from the moment when its name was first seen to mean an image.

    A later Machine is never outdated: if it got another image, so would its successor.
    """

    image: str = ""
    older: Set[str] = frozenset()  # the UIDs of the Machines that existed at that moment
    # What the latest launch since then really got. It outlasts that Machine, which a rollout may withdraw.
    launched: str = ""

    def note_launches(self, machines: Sequence[Machine], running: Mapping[str, str]) -> None:
        """`running` has the images that are known, by the Machine's UID."""
        later = [machine for machine in machines if machine.uid in running and machine.uid not in self.older]
        if youngest := max(later, key=_creation_order, default=None):
            self.launched = running[youngest.uid]

    def outdated(self, running: Mapping[str, str]) -> set[str]:
        """Return the UIDs of the Machines that a replacement would give another image."""
        return {uid for uid, runs in running.items() if uid in self.older and runs not in (self.image, self.launched)}

    def is_disputed(self, running: Mapping[str, str]) -> bool:
        """Say whether Machines are spared because a launch got their image, and not the one that was read."""
        return self.launched != self.image and any(running.get(uid) == self.launched for uid in self.older)


def _creation_order(machine: Machine) -> tuple[float, str]:
    created = machine.metadata.creation_timestamp
    return created.timestamp() if created else 0, machine.name
