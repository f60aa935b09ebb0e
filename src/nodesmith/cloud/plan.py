"""Keeping what a launch resolved in the Machine's record."""

from typing import Self

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import SPEC_FIELD, InvalidConfiguration

LARGEST_PLAN = 128 * 1024  # bytes of JSON. The whole Machine must fit in etcd's 1.5 MiB


class NoMatch(InvalidConfiguration):
    """A look-up found nothing, as it also would if what it seeks was made a moment ago."""


class StoredPlan(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The base of each provider's LaunchPlan. A later release must read every plan that this one writes."""

    @classmethod
    def of(cls, machine: Machine) -> Self | None:
        """Return the Machine's plan, or None if it holds none or a damaged one."""
        record = machine.record()
        try:
            return msgspec.convert(record.plan if record else None, cls)
        except msgspec.ValidationError:
            return None

    def stored(self) -> Json:
        """Return the plan as JSON. One that is too large raises InvalidConfiguration, since it cannot be cut."""
        stored: Json = msgspec.to_builtins(self)
        if (size := len(msgspec.json.encode(stored))) > LARGEST_PLAN:
            largest = max(stored, key=lambda key: len(msgspec.json.encode(stored[key])))
            raise InvalidConfiguration(
                f"the launch's plan takes {size:,} bytes, and at most {LARGEST_PLAN:,} are stored",
                field=SPEC_FIELD,
                hint=f"shorten what gives its {largest}",
            )
        return stored
