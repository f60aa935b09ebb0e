"""Deciding what a destroy leaves, because the user marked it to be kept."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from nodesmith.install.sweeper import Leftover

OUTLIVES = "it is set to outlive its machine"
UNASKED = "the cluster could not be asked whether it is to be retained"
UNLISTED = "the cluster does not list it, so it may have been made by hand, or retained after its object was deleted"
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
        # Delete is not about the holder. Nor is it about a disk with the object's name, which may predate a restore.
        if self.retain:
            parts = [self.name, *re.split(r"[/:#+]", self.handle)]
        else:
            parts = re.split(r"[/#]", self.handle.rpartition(":")[2])
        return {text.lower() for text in (self.handle, *parts) if text}


class Marks(msgspec.Struct, frozen=True, rename="camel"):
    """The user's wishes that a destroy itself makes unreadable, by removing the cluster and its machines. Stored."""

    policies: tuple[Policy, ...] | None = None  # None if the cluster has never answered
    outliving: frozenset[str] = frozenset()  # the names of leftovers that were seen to outlive their machines

    def with_policies(self, policies: Sequence[Policy] | None) -> "Marks":
        return self if policies is None else Marks(tuple(policies), self.outliving)

    def with_disks(self, leftovers: Sequence[Leftover]) -> "Marks":
        return Marks(self.policies, self.outliving | {leftover.name for leftover in leftovers if leftover.outlives})


@dataclass(frozen=True)
class Verdict:
    """What becomes of each leftover in one listing."""

    steps: list[Leftover]  # to remove, or to detach
    kept: dict[str, str]  # why, by name
    only_data: bool  # no machine, network or group is protected, so the cluster itself is gone
    foreign: frozenset[str]  # those of `kept` that are not the cluster's, and what they need. No flag deletes them


def decide(leftovers: Sequence[Leftover], marks: Marks, *, delete_kept: bool) -> Verdict:
    """Split a listing into what is removed and what stays."""
    by_id: dict[str, Policy] = {}
    for policy in sorted(marks.policies or (), key=lambda policy: policy.retain):  # Retain comes last, and wins
        by_id |= dict.fromkeys(policy.ids, policy)
    reasons: dict[str, str] = {}
    for leftover in leftovers:
        if leftover.foreign or leftover.locked or delete_kept:
            reasons[leftover.name] = leftover.foreign or leftover.locked
        else:
            reasons[leftover.name] = _reason(leftover, marks, by_id)
    marked = [leftover for leftover in leftovers if reasons[leftover.name]]
    kept = _with_needs({leftover.name: reasons[leftover.name] for leftover in marked}, leftovers)

    steps = [leftover for leftover in leftovers if leftover.name not in kept]
    if detachments := _detachments(marked, kept, leftovers):
        # Removing anything before they are done could take kept data with it.
        steps = detachments + [dataclasses.replace(step, delete_last=True) for step in steps]
    protected = [leftover for leftover in marked if leftover.keep or leftover.locked]
    foreign = _with_needs({leftover.name: leftover.foreign for leftover in marked if leftover.foreign}, leftovers)
    return Verdict(steps, kept, only_data=all(leftover.ids for leftover in protected), foreign=frozenset(foreign))


def _detachments(marked: Sequence[Leftover], kept: Mapping[str, str], leftovers: Sequence[Leftover]) -> list[Leftover]:
    """Return the steps that free the marked leftovers from what is removed. They come before all others."""
    order = min((leftover.order for leftover in leftovers), default=0) - 1
    in_use: set[str] = set()  # as a disk is by a machine that stays
    for leftover in leftovers:
        if leftover.name in kept:
            in_use.update(leftover.needs)
    return [
        Leftover(name=leftover.name, remove=leftover.detach, order=order, verb="detach")
        for leftover in marked
        if leftover.detach and leftover.name not in in_use
    ]


def _reason(leftover: Leftover, marks: Marks, by_id: Mapping[str, Policy]) -> str:
    """Return why the leftover is kept, or nothing if it is not."""
    if leftover.keep:
        return leftover.keep
    policies = [by_id[cloud_id] for cloud_id in map(str.lower, leftover.ids) if cloud_id in by_id]
    for policy in policies:
        if policy.retain:
            return f"the {policy.kind} {policy.name} has the policy Retain"
    if policies:
        return ""
    if leftover.provisioned:
        return UNASKED if marks.policies is None else UNLISTED
    return OUTLIVES if leftover.outlives or leftover.name in marks.outliving else ""


def _with_needs(marked: Mapping[str, str], leftovers: Sequence[Leftover]) -> dict[str, str]:
    """Add to the marked leftovers all that they need, at any depth, each with its reason."""
    by_name = {leftover.name: leftover for leftover in leftovers}
    kept, waiting = dict(marked), list(marked)
    while waiting:
        name = waiting.pop(0)
        for needed in by_name[name].needs:
            if needed in by_name and needed not in kept:
                kept[needed] = f"{name} needs it"
                waiting.append(needed)
    return kept
