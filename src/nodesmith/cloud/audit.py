"""The contract by which a provider tells `nodesmith doctor` what an account allows. Nothing here changes the cloud."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol, runtime_checkable

from nodesmith.api.machine import Machine


class Answer(Enum):
    GRANTED = auto()
    REFUSED = auto()
    UNCHECKED = auto()  # the cloud has no harmless way to ask, or would not say


@dataclass(frozen=True)
class Verdict:
    """What trying one permission showed."""

    answer: Answer
    reason: str = ""  # why it is unchecked, or where it is refused; in our own words, with no id, name or address


@dataclass(frozen=True, kw_only=True)
class Quota:
    """One limit that an instance of a spec counts against."""

    name: str  # in the cloud's own words, with no id in it, such as "standardDSv3Family vCPUs"
    place: str  # the region or the like; within an account, sets share a quota if its name and place are equal
    limit: float
    used: float  # by everything in the account, our own instances included
    each: float  # by one more instance of the spec


@runtime_checkable
class Auditor(Protocol):
    """A provider that can tell which permissions and quotas an account has.

    The Machine may be a stand-in for a MachineSet's template. Both methods raise only `CloudError`.
    """

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        """Return a verdict on each permission, for this Machine's credentials and at the scopes that its spec names.

        GRANTED comes only from the cloud's own dry run or permission test, or from a read that succeeded.
        """

    async def quotas(self, machine: Machine) -> list[Quota]:
        """Return the quotas that have a limit, if the cloud tells any. Raises Forbidden if they may not be read."""
