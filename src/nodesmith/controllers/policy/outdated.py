"""Says why a Machine is to be replaced, or why it differs from its set and is kept all the same."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from nodesmith.api.machine import Machine
from nodesmith.api.policy import Rollout, SetProgress
from nodesmith.controllers.policy.drift import Template, made_from
from nodesmith.controllers.policy.inputs import Input
from nodesmith.wording import first_few


class Drift(Enum):
    """In what a Machine differs from the next one that its set would make."""

    TEMPLATE = auto()
    USER_DATA = auto()
    IMAGE = auto()


@dataclass(frozen=True)
class Difference:
    drift: Drift
    why: str
    rolls: bool


@dataclass(frozen=True)
class Target:
    """All that a set's next Machine would be made from."""

    template: Template
    user_data: Input = field(default_factory=Input)
    image: Input = field(default_factory=Input)

    @property
    def pending(self) -> bool:
        return self.user_data.pending or self.image.pending

    def is_unread(self, rollout: Rollout) -> bool:
        """Tell whether an input whose change rolls is still being read for the first time."""
        settings = ((self.user_data, rollout.user_data_changes), (self.image, rollout.image_changes))
        return any(each.pending and setting == "Replace" for each, setting in settings)

    def differences(self, machine: Machine, rollout: Rollout, progress: SetProgress) -> Iterator[Difference]:
        """Yield each way in which the Machine differs.

        One that is unlike the template rolls only if the template changed under this policy, unless the policy asks.
        A change that could not be made in place is such a change.
        """
        if fields := self.template.differences(machine, self.template.keys_to_copy(rollout, progress)):
            changed = progress.written != self.template.written or made_from(machine) in progress.tried
            refused = bool(self.template.refused(machine))
            why = f"it differs from the template in {first_few(fields)}"
            yield Difference(Drift.TEMPLATE, why, changed or refused or rollout.existing_drift == "Replace")
        if self.user_data.differs(machine):
            yield Difference(Drift.USER_DATA, "its user data has changed", rollout.user_data_changes == "Replace")
        if self.image.differs(machine):
            yield Difference(Drift.IMAGE, "there is a new image", rollout.image_changes == "Replace")
