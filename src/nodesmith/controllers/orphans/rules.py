"""What the policies let be deleted, and when. Nothing here does I/O."""

import math
from collections import deque
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import MachinePolicy, Orphans, span
from nodesmith.cloud.orphans import CloudResource, Kind
from nodesmith.controllers.orphans import decisions
from nodesmith.controllers.orphans.decisions import Assessment, Reason

DELETE = "Delete"
SHORTEST_GRACE = 600.0
SUFFIX_LENGTH, LONGEST_STEM = 5, 58  # of a generated name
NEVER_SEEN_DELETED = (
    "its Machine was never seen being deleted, so a restore from a backup may have lost it "
    "(if it is a leak, delete it by hand)"
)
ONCE_TOO_MANY = "it went missing along with much of the fleet; delete it by hand, or restart nodesmith to judge it anew"


class OrphanRules:
    """All the `orphans` sections of a namespace. Where they disagree, the cautious one wins."""

    def __init__(
        self,
        policies: Iterable[MachinePolicy],
        machine_sets: Iterable[MachineSet],
        seen_deleted: Container[str] = (),
    ) -> None:
        """`seen_deleted` names the Machines whose deletion this process watched."""
        self._seen_deleted = seen_deleted
        self._sections = [(each, each.spec.orphans) for each in policies if each.spec.orphans and not each.deleting]
        self._sections.sort(key=lambda entry: entry[0].name)
        self._on_record = {leak for policy, _ in self._sections for leak in policy.status.leaks}
        self._sets = {f"{each.name}-"[:LONGEST_STEM]: each for each in machine_sets}
        deleting = [section for _, section in self._sections if section.action == DELETE]
        self.grace = max([SHORTEST_GRACE, *map(_grace, deleting)])
        self.cap = min((section.max_deletions for section in deleting), default=0)

    @property
    def policies(self) -> list[MachinePolicy]:
        return [policy for policy, _ in self._sections]

    def covering(self, asset: CloudResource) -> list[MachinePolicy]:
        """A selector narrows a policy to what is named after the sets that it selects."""
        named_after = self._set_of(asset)
        return [
            policy
            for policy in self.policies
            if not (selector := policy.spec.selector) or selector.empty or (named_after and policy.selects(named_after))
        ]

    def objection(self, asset: CloudResource) -> str:
        """Why the orphan is only reported; empty if it may be deleted."""
        if not (covering := self.covering(asset)):
            return "no MachinePolicy asks for its deletion"
        for policy in covering:
            if policy.spec.orphans and policy.spec.orphans.action != DELETE:
                return f"the MachinePolicy {policy.name} only reports it"
        if (named_after := self._set_of(asset)) and named_after.status.authoritative_api not in ("", "MachineAPI"):
            return f"Cluster API has authority over the MachineSet {named_after.name}"
        if asset.kind is Kind.INSTANCE and not self.is_known_leak(asset):
            return NEVER_SEEN_DELETED
        return ""

    def is_known_leak(self, asset: CloudResource) -> bool:
        """Whether it is an instance whose Machine was seen to be deleted, by this process or an earlier one."""
        return asset.kind is Kind.INSTANCE and (asset.owner in self._seen_deleted or asset.id in self._on_record)

    def _set_of(self, asset: CloudResource) -> MachineSet | None:
        # A side resource's owner may still have its own suffix, such as a disk's number.
        names = [asset.owner] if asset.kind is Kind.INSTANCE else decisions.stems(asset.owner)
        return next(filter(None, (self._sets.get(name[:-SUFFIX_LENGTH]) for name in names)), None)


def _grace(section: Orphans) -> float:
    return grace.total_seconds() if (grace := span(section.grace_period)) else math.inf


@dataclass
class GraceTracker:
    """What this process has seen and done. Losing it only delays deletions.

    The cap counts over one grace period, and a new process deletes nothing for that long. So it holds across restarts.
    """

    _first_seen: dict[tuple[object, ...], float] = field(default_factory=dict)
    _tried: dict[str, float] = field(default_factory=dict)
    _charges: deque[float] = field(default_factory=deque)
    _cleared_owners: set[str] = field(default_factory=set)
    _suspects: set[str] = field(default_factory=set)

    def observe(self, findings: Sequence[Assessment], now: float, *, complete: bool) -> list[Assessment]:
        """Take in a scan. What was once among too many stays kept, or a scale-up would make the loss look small."""
        if complete:
            self._suspects &= {each.asset.id for each in findings}
        self._suspects |= {each.asset.id for each in findings if each.reason is Reason.TOO_MANY}
        findings = decisions.withheld(findings, Reason.TOO_MANY, ONCE_TOO_MANY, only=self._suspects)
        orphans = [each.asset for each in findings if each.orphan]
        self._first_seen = {_life(each): self._first_seen.get(_life(each), now) for each in orphans}
        self._tried = {each.id: self._tried[each.id] for each in orphans if each.id in self._tried}
        self._cleared_owners &= {each.asset.owner for each in findings}
        return findings

    def in_turn(self, findings: Iterable[Assessment]) -> list[CloudResource]:
        """The orphans. One that the cloud refuses to delete goes to the back, and so starves no other."""
        orphans = (each.asset for each in findings if each.orphan)
        return sorted(orphans, key=lambda each: (self._tried.get(each.id, -math.inf), self._first_seen[_life(each)]))

    def is_due(self, asset: CloudResource, permits: OrphanRules, now: float) -> bool:
        if _life(asset) not in self._first_seen or permits.objection(asset):
            return False
        if self._follows(asset):
            return True
        while self._charges and now - self._charges[0] >= permits.grace:
            self._charges.popleft()
        return now - self._first_seen[_life(asset)] >= permits.grace and len(self._charges) < permits.cap

    def charge(self, asset: CloudResource, now: float) -> None:
        """Before the call: one that fails may have done part of its work."""
        if not self._follows(asset):
            self._charges.append(now)
        self._tried[asset.id] = now

    def note_deleted(self, asset: CloudResource) -> None:
        self._cleared_owners.add(asset.owner)

    def _follows(self, asset: CloudResource) -> bool:
        """What a deletion sets free, such as a VM's interface and then its address, is part of that deletion."""
        return asset.kind is not Kind.INSTANCE and asset.owner in self._cleared_owners


def _life(asset: CloudResource) -> tuple[object, ...]:
    """Where ids are names, a namesake must serve its own grace period."""
    return asset.id, asset.created
