"""The one next step for a control plane, or why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from nodesmith.api.controlplane import ETCD_HOOK, ON_DELETE
from nodesmith.wording import first_few


class Health(Enum):
    READY = auto()  # its Node is Ready at this moment, which alone lets another Machine go
    LAPSED = auto()  # its Node was Ready until lately, and may only be rebooting
    DOUBTFUL = auto()  # its Node has not been unready for long, but was never seen Ready
    DOWN = auto()  # it has no Node, or one that has long been unready


@dataclass(frozen=True, kw_only=True)
class Member:
    name: str
    health: Health
    changes: tuple[str, ...] = ()  # the fields in which it differs from the template
    deleting: bool = False
    joined: bool = True  # it has had a Node, and so may be a member of etcd
    hooked: bool = True
    error: str = ""  # why it is Failed
    other_owner: str = ""
    held: str = ""  # why the disruption gate would not let it go now

    @property
    def ready(self) -> bool:
        """As the status counts it."""
        return self.health is Health.READY or (self.health is Health.LAPSED and not self.deleting)

    @property
    def unguarded(self) -> bool:
        return self.joined and not self.hooked


@dataclass(frozen=True)
class MachineIndex:
    index: int
    members: tuple[Member, ...]  # oldest first

    @property
    def staying(self) -> list[Member]:
        return [member for member in self.members if not member.deleting]

    @property
    def serving(self) -> bool:
        return any(member.health is Health.READY for member in self.staying)


@dataclass(frozen=True, kw_only=True)
class Seen:
    replicas: int
    strategy: str
    slots: tuple[MachineIndex, ...]  # in ascending order, the empty ones too
    stray_nodes: tuple[str, ...] = ()  # of the control plane, with no Machine in the set

    @property
    def members(self) -> list[Member]:
        return [member for slot in self.slots for member in slot.members]


@dataclass(frozen=True)
class Create:
    index: int
    why: str


@dataclass(frozen=True)
class Delete:
    name: str
    why: str


@dataclass(frozen=True)
class Wait:
    why: str = ""  # empty if all is done


@dataclass(frozen=True)
class Degraded:
    """The set is Degraded, and nothing is done until that is mended."""

    reason: str
    why: str


Step = Create | Delete | Wait | Degraded


def decide(seen: Seen) -> Step:
    if halt := _halt(seen):
        return halt
    if seen.strategy == ON_DELETE:
        if repair := _repair(seen.slots):
            return repair
        outdated = [member.name for member in seen.members if member.changes and not member.deleting]
        advice = refusal(names) if (names := unguarded(seen)) else f"delete {first_few(outdated)}, one at a time"
        return _under_way(seen) or (Wait(advice) if outdated else _ailing(seen))
    return _roll(seen)


def unguarded(seen: Seen) -> list[str]:
    """A newcomer beside an older Machine is left out: it gets its hook only as it joins etcd."""
    return [slot.members[0].name for slot in seen.slots if slot.members and _exposes_quorum(slot.members[0])]


def refusal(names: Sequence[str]) -> str:
    return (
        f"nothing guards etcd's quorum, as the preDrain hook {ETCD_HOOK} is missing from {first_few(names)}; "
        "run an etcd operator that keeps it, or move etcd's members and delete the Machines yourself"
    )


def _exposes_quorum(member: Member) -> bool:
    return member.unguarded and not member.deleting


def _halt(seen: Seen) -> Degraded | None:
    if not any(member.ready for member in seen.members):
        why = "no Machine is ready" if seen.members else "the selector matches no Machine"
        return Degraded("NoReadyMachines", f"{why}, and a new one could not join a control plane that is down")
    if seen.stray_nodes:
        why = f"the set has no Machine for the control-plane Nodes {first_few(seen.stray_nodes)}"
        return Degraded("UnmanagedNodes", f"{why}; give each a Machine that the selector matches, or remove it")
    if len(seen.slots) > seen.replicas:
        indexes = first_few([str(slot.index) for slot in seen.slots])
        why = f"the Machines have {len(seen.slots)} indexes ({indexes}) for {seen.replicas} replicas"
        return Degraded("ExcessIndexes", f"{why}; delete the Machines that are too many")
    for slot in seen.slots:
        updated = [member.name for member in slot.staying if member.ready and not member.changes]
        if seen.strategy == ON_DELETE and len(updated) > 1:
            return Degraded(
                "ExcessUpdatedReplicas", f"{first_few(updated)} share index {slot.index}; delete all but one"
            )
    for member in (member for slot in seen.slots for member in slot.members[1:]):
        if member.error and not (member.changes or member.deleting):
            why = f"the replacement {member.name} failed ({member.error})"
            return Degraded("FailedReplacement", f"{why}; correct the template, or delete that Machine to try again")
    if owned := [f"{member.name} ({member.other_owner})" for member in seen.members if member.other_owner]:
        return Degraded(
            "MachinesAlreadyOwned", f"another controller owns {first_few(owned)}; remove its ownerReference"
        )
    return None


def _roll(seen: Seen) -> Step:
    removals = [removal for slot in seen.slots if (removal := _removal(slot))]
    for member, why in removals:
        if not (member.unguarded or member.held):
            return Delete(member.name, why)
    held = [member for member, _ in removals if not member.unguarded]
    # Empty indexes are filled first, so the one Machine above the count is the only surge. One that the gate holds
    # does not count, since it may be waiting for this very repair.
    if len(seen.members) - len(held) <= seen.replicas and (repair := _repair(seen.slots)):
        return repair
    if held:
        return Wait(held[0].held)
    if removals:
        return Wait(refusal([member.name for member, _ in removals]))
    return _under_way(seen) or _update(seen)


def _repair(slots: Sequence[MachineIndex]) -> Create | None:
    """This takes no member away, and so needs no hook."""
    for slot in sorted(slots, key=lambda slot: len(slot.members)):
        if not slot.members:
            return Create(slot.index, "it has none")
        if len(slot.members) == 1 and not slot.staying:
            return Create(slot.index, f"{slot.members[0].name} is being deleted")
    return None


def _removal(slot: MachineIndex) -> tuple[Member, str] | None:
    """A Machine that its index can do without."""
    staying = slot.staying
    if ready := [member for member in staying if member.health is Health.READY]:
        keeper = max(reversed(ready), key=lambda member: not member.changes)
        for position, member in enumerate(staying):
            arriving = position > staying.index(keeper) and not member.changes and member not in ready
            if member is not keeper and not arriving:
                return member, f"{keeper.name} is ready in its place"
        return None
    for member in sorted(staying, key=lambda member: member.joined):
        has_stand_in = len(staying) > 1 or member is not slot.members[0]
        if member.changes and member.health is Health.DOWN and has_stand_in:
            return member, "it is outdated and not ready"
    return None


def _under_way(seen: Seen) -> Wait | None:
    for slot in seen.slots:
        if len(slot.members) > 1:
            if not slot.staying or (slot.serving and slot.members[-1].health is Health.READY):
                leaving = [member.name for member in slot.members if member.deleting]
                return Wait(f"waiting for {first_few(leaving)} to go" if leaving else f"index {slot.index} has two")
            newest = slot.members[-1]
            return Wait(f"waiting for {newest.name} to {'go' if newest.deleting else 'become Ready'}")
    return None


def _update(seen: Seen) -> Step:
    """Every index has one Machine here. A sick one goes first, and a healthy one only while all are healthy."""
    only = [(slot.index, slot.members[0]) for slot in seen.slots]
    sick = any(member.health is not Health.READY for _, member in only)
    outdated = [(index, member) for index, member in only if member.changes]
    if outdated and (names := unguarded(seen)):
        return Wait(refusal(names))
    for index, member in outdated:
        if not sick or member.health is Health.DOWN:
            return Create(index, f"{member.name} differs in {first_few(member.changes)}")
    return _ailing(seen)


def _ailing(seen: Seen) -> Wait:
    if failed := next((member for member in seen.members if member.error), None):
        return Wait(f"{failed.name} failed ({failed.error}); delete it to have it replaced")
    sick = [member.name for member in seen.members if member.health is not Health.READY]
    return Wait(f"waiting for {first_few(sick)} to become Ready; a Machine that is deleted is replaced" if sick else "")
