"""Deciding what a destroy leaves, because the user marked it to be kept."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from nodesmith.install.sweeper import Leftover

OUTLIVES = "it is set to outlive its machine"
UNASKED = "the cluster could not be asked whether it is to be retained"
UNLISTED = "the cluster does not list it, as when it was made by hand, or was retained and its object deleted"
NOT_MADE = "it holds data, and the cluster did not make it"


class Policy(msgspec.Struct, frozen=True, rename="camel"):
    """What one PersistentVolume or VolumeSnapshotContent says is to become of its data."""

    kind: str
    name: str
    handle: str  # the storage driver's id for the data
    retain: bool

    @property
    def ids(self) -> set[str]:
        """Return all that may be the cloud's id. Drivers put it in a path, or join several with colons or hashes."""
        # In "volume+snapshot" and "file-system::access-point", the first holds the second. Retain keeps both.
        # Delete is not about the holder, nor about the object's namesake, which may be the disk from before a restore.
        if self.retain:
            parts = [self.name, *re.split(r"[/:#+]", self.handle)]
        else:
            parts = re.split(r"[/#]", self.handle.rpartition(":")[2])
        return {each.lower() for each in (self.handle, *parts) if each}


class Marks(msgspec.Struct, frozen=True, rename="camel"):
    """The marks that a destroy itself makes unreadable. Stored data."""

    policies: tuple[Policy, ...] | None = None  # None if the cluster has never answered
    outliving: frozenset[str] = frozenset()  # names of remnants

    def with_policies(self, policies: Sequence[Policy] | None) -> "Marks":
        return self if policies is None else Marks(tuple(policies), self.outliving)

    def with_disks(self, leftovers: Sequence[Leftover]) -> "Marks":
        return Marks(self.policies, self.outliving | {each.name for each in leftovers if each.outlives})


@dataclass(frozen=True)
class Verdict:
    steps: list[Leftover]
    kept: dict[str, str]  # why, by name
    only_data: bool  # no machine, network or group is protected, so the cluster itself is gone


def decide(leftovers: Sequence[Leftover], marks: Marks, *, delete_kept: bool) -> Verdict:
    """Split a listing into what is removed and what stays."""
    by_id: dict[str, Policy] = {}
    for policy in sorted(marks.policies or (), key=lambda each: each.retain):  # Retain wins
        by_id |= dict.fromkeys(policy.ids, policy)
    reasons = {each.name: each.locked or ("" if delete_kept else _reason(each, marks, by_id)) for each in leftovers}
    marked = [each for each in leftovers if reasons[each.name]]
    kept = _with_needs({each.name: reasons[each.name] for each in marked}, leftovers)
    steps = [each for each in leftovers if each.name not in kept]
    first = min((each.order for each in leftovers), default=0) - 1
    in_use = {name for each in leftovers if each.name in kept for name in each.needs}  # as by a machine that stays
    detachments = [
        Leftover(name=each.name, remove=each.detach, order=first, verb="detach")
        for each in marked
        if each.detach and each.name not in in_use
    ]
    if detachments:
        steps = [*detachments, *(dataclasses.replace(each, delete_last=True) for each in steps)]
    return Verdict(steps, kept, only_data=all(each.ids or not (each.keep or each.locked) for each in marked))


def _reason(leftover: Leftover, marks: Marks, by_id: Mapping[str, Policy]) -> str:
    """Return why the remnant is kept, or nothing if it is not."""
    policies = [by_id[each.lower()] for each in leftover.ids if each.lower() in by_id]
    if leftover.keep:
        return leftover.keep
    if retained := next((each for each in policies if each.retain), None):
        return f"the {retained.kind} {retained.name} has the policy Retain"
    if policies:
        return ""
    if leftover.provisioned:
        return UNASKED if marks.policies is None else UNLISTED
    return OUTLIVES if leftover.outlives or leftover.name in marks.outliving else ""


def _with_needs(marked: Mapping[str, str], leftovers: Sequence[Leftover]) -> dict[str, str]:
    by_name = {each.name: each for each in leftovers}
    kept, waiting = dict(marked), list(marked)
    while waiting:
        name = waiting.pop(0)
        for needed in by_name[name].needs:
            if needed in by_name and needed not in kept:
                kept[needed] = f"{name} needs it"
                waiting.append(needed)
    return kept
