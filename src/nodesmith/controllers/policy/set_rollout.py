"""Works out, for one set in a rollout, which Machines are outdated, which are available, and which are starting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodesmith.api import conditions
from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Node, NodeCondition
from nodesmith.api.holds import Hold, own_holds
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import Departure, Rollout, SetProgress, span
from nodesmith.api.reasons import ErrorReason
from nodesmith.controllers.policy.availability import daemons_on, lacking_daemons, lacking_on_node
from nodesmith.controllers.policy.departures import owners_short_of_nodes
from nodesmith.controllers.policy.drift import made_from
from nodesmith.controllers.policy.outdated import Drift, Target
from nodesmith.controllers.policy.pods import PodFacts
from nodesmith.controllers.policy.returns import is_on_fallback, is_returning
from nodesmith.controllers.state.readiness import has_started
from nodesmith.controllers.state.sets import Claims, NodeOf, is_being_emptied, until_available
from nodesmith.controllers.state.surge import Slot, predecessor_of, retiring, slots_of

POD_RECHECK = 10  # seconds; pods are not watched
SHORTAGE_RECHECK = 60
UNANSWERED_DELETION = timedelta(minutes=1)  # for which a deletion that the caches do not show may yet have happened
LATE_PODS = timedelta(minutes=10)  # the longest that a Job waits before it replaces a pod
CLOCK_SKEW = timedelta(minutes=1)


@dataclass(frozen=True)
class SetState:
    """What the caches hold about one set."""

    machine_set: MachineSet
    claims: Claims
    target: Target
    steady: bool = True  # the set has acted on its latest spec, and knows of all its Machines
    lost: Sequence[Machine] = ()  # successors that were deleted since the last look, and never had a Node
    startup_taints: Sequence[str] = ()  # those that a policy names
    return_after: timedelta | None = None


class SetRollout:
    """One set's part in a rollout, at one moment.

    It judges the set's Machines when it is made, and has no say in the steps. Whenever it compares a time with a limit
    that is still ahead, it notes that in `changes_in`.
    """

    def __init__(
        self,
        rollout: Rollout,
        state: SetState,
        stored: SetProgress,
        node_of: NodeOf,
        pods: PodFacts,
        now: datetime,
        eldest: Machine | None,
    ) -> None:
        """`stored` is what the policy remembers of the set. `eldest` is the pool's oldest Machine with a Ready Node."""
        self._state = state
        self._eldest = eldest
        self.rollout = rollout
        self.stored = stored
        self.target = state.target
        self.now = now
        self.node_of = node_of
        self.pods = pods
        self.machine_set = state.machine_set
        self.name = state.machine_set.name
        self.replicas = max(state.machine_set.spec.replicas, 0)
        self.autoscaled = MAX_SIZE in state.machine_set.metadata.annotations
        self.ready_timeout = span(self.rollout.ready_timeout) or timedelta()
        self.return_after = state.return_after
        self.changes_in: list[float] = []  # seconds until time alone changes something here

        self.claims = state.claims
        self._member_names = {machine.name for machine in state.claims.members}
        self._leaving_names = {machine.name for machine in state.claims.leaving}
        self.lost = state.lost
        self.slots = slots_of(state.claims.members)
        self.retiring = retiring(state.claims.leaving)
        # Without an input that rolls, a replacement that it has begun would seem to be needless.
        self.unread = state.target.is_unread(self.rollout)
        self.steady = state.steady and not self.unread and len(self.slots) <= self.replicas
        self.on_fallback = {machine.name for machine in state.claims.members if is_on_fallback(machine)}

        self.outdated: dict[str, str] = {}  # why, by name
        self.kept: dict[str, list[Drift]] = {}  # by name: the Machines that differ, and do not roll
        self._find_outdated()
        self.up_to_date = [machine for machine in state.claims.members if machine.name not in self.outdated]

        # Each new Machine with what it takes over from: the older of its pair, or one that was retired ahead of it.
        self.predecessors = self._find_predecessors()
        self.lacks: dict[str, str] = {}  # by name: why a Machine whose Node is Ready is not available
        self.available = {machine.name for machine in state.claims.members if self._is_available(machine)}
        # A cordoned Node goes on running its pods, so replacing it takes as much from the budget as any other.
        self.serving = self.available | {slot.machine.name for slot in self.slots if self._is_only_cordoned(slot)}
        self.departures = [departure for departure in self.stored.departures if self._is_open(departure)]

        self.returning = [slot for slot in self.slots if slot.successor and is_returning(slot.successor)]
        tries = {slot.successor.name for slot in self.returning if slot.successor}
        self.starting = [each for each in self.up_to_date if each.name not in tries and self._is_starting(each)]
        self.under_way = self._is_under_way()
        self.active = self.under_way or self.unread  # a read may yet show something to replace
        self.short = [machine for machine in self.starting if shortage_of(machine)]
        self.last_shortage = self._note_shortage()
        # By name: new Machines that failed, or were not available in time.
        self.overdue = {each.name: each for each in self.starting if self.under_way and self.has_given_up(each)}

    # Counts

    @property
    def left_to_replace(self) -> int:
        """The number of outdated Machines that are not being deleted yet."""
        return len(self.claims.members) - len(self.up_to_date)

    @property
    def updated(self) -> int:
        """The number of replicas that need no replacing, and are available."""
        done = self.available - self.outdated.keys()
        return len([slot for slot in self.slots if slot.machine.name in done])

    @property
    def unavailable(self) -> int:
        """The number of replicas with no Machine that serves."""
        return max(self.replicas - self._serving_slots, 0)

    @property
    def set_aside(self) -> int:
        """The number of replicas that do not serve, and that a person has held or cordoned so that they stay."""
        sick = [slot.machine for slot in self.slots if not self.serves(slot)]
        to_replace = self.outdated.keys() | (self.on_fallback if self.return_after else set())
        cordoned = [each for each in sick if each.name in to_replace and self.is_cordoned(each)]
        held = [each for each in sick if own_holds(each, self.node_of(each), self.now)]
        return len({machine.name for machine in (*cordoned, *held)})

    @property
    def surge(self) -> int:
        """The number of Machines above the replicas, once the set has made those that it lacks. Deleting ones count."""
        successors = len(self.claims.members) - len(self.slots)
        # A retired Machine keeps its replica until it is gone. Any other that is being deleted has given it up.
        surplus = max(len(self.slots) + len(self.retiring) - self.replicas, 0)
        leaving = len(self.claims.leaving) - len(self.retiring)
        return successors + surplus + leaving

    @property
    def ready_pairs(self) -> int:
        """The number of pairs in which both Machines serve."""
        return len(self.serving) - self._serving_slots

    @property
    def _serving_slots(self) -> int:
        return len([slot for slot in self.slots if self.serves(slot)])

    # Questions about one Machine

    def serves(self, slot: Slot) -> bool:
        """Tell whether the replica has a Machine that runs pods."""
        return any(machine.name in self.serving for machine in slot.machines)

    def is_cordoned(self, machine: Machine) -> bool:
        node = self.node_of(machine)
        return node is not None and node.spec.unschedulable

    def runs_pods(self, machine: Machine) -> bool:
        """Tell whether a drain of the Machine would evict anything."""
        node = self.node_of(machine)
        pods = self.pods.on(node) if node else None
        return pods is not None and bool(pods.owners)

    def holds_on(self, machine: Machine, *, read_pods: bool) -> list[Hold]:
        """Return what holds the Machine. Without `read_pods`, only the pods that were read anyway count."""
        node = self.node_of(machine)
        holds = own_holds(machine, node, self.now)
        if node and not holds:
            pods = self.pods.on(node) if read_pods else self.pods.if_known(node)
            holds = list(pods.holds) if pods else []
        self.changes_in += [(hold.until - self.now).total_seconds() for hold in holds if hold.until]
        return holds

    def has_given_up(self, machine: Machine) -> bool:
        """Tell whether a new Machine is past hope: it has failed, or its `readyTimeout` is over.

        A wait for capacity does not count, except where the autoscaler would give the Machine up regardless.
        """
        began = self.created(machine)
        if self.last_shortage and not self.autoscaled:
            record = machine.record()
            began = max(began, (record and record.seen_at) or self.last_shortage)
        return machine.failed or self.has_passed(began + self.ready_timeout)

    def is_retried(self, machine: Machine) -> bool:
        """Tell whether a person has asked for another try since the Machine was made."""
        retried_at = self.rollout.retried_at
        # Until a time that is still ahead, every try would be followed by another.
        return (
            retried_at is not None and self.created(machine) < retried_at and self.has_passed(retried_at - CLOCK_SKEW)
        )

    def is_older(self, machine: Machine, limit: timedelta) -> bool:
        return self.has_passed(self.created(machine) + limit)

    def has_passed(self, moment: datetime) -> bool:
        left = (moment - self.now).total_seconds()
        if left > 0:
            self.changes_in.append(left)
        return left <= 0

    def age(self, machine: Machine) -> timedelta:
        return self.now - self.created(machine)

    def created(self, machine: Machine) -> datetime:
        return machine.metadata.creation_timestamp or self.now

    # What is outdated

    def _find_outdated(self) -> None:
        for machine in (*self.claims.members, *self.claims.leaving):
            differences = list(self.target.differences(machine, self.rollout, self.stored))
            rolling = [difference.why for difference in differences if difference.rolls]
            if why := rolling[0] if rolling else self._why_too_old(machine):
                self.outdated[machine.name] = why
            elif differences and not machine.deleting:
                self.kept[machine.name] = [difference.drift for difference in differences]

    def _why_too_old(self, machine: Machine) -> str:
        max_age = span(self.rollout.max_age)
        if self.is_restarted(machine):
            return "the pool was restarted"
        if max_age and self.is_older(machine, max_age):
            return f"it is older than {self.rollout.max_age}"
        return ""

    def is_restarted(self, machine: Machine) -> bool:
        restarted_at = self.rollout.restarted_at
        return restarted_at is not None and self.created(machine) < restarted_at and self.has_passed(restarted_at)

    def possibly_unfit(self, started: datetime | None, stalled_since: datetime | None) -> list[str]:
        """Return the outdated Machines whose template may be why evicted pods have had no Node since `stalled_since`.

        Those are of a template that this rollout tried. A set that was empty or at rest remembers none, so if it was
        edited during the stall, its youngest Machine is suspect too: one at a time, as each costs a read of its pods.
        `started` is when the set's rollout began.
        """
        outdated = [machine for machine in self.claims.members if machine.name in self.outdated]
        unfit = [machine for machine in outdated if made_from(machine) in self.stored.tried]
        if outdated and started and stalled_since and started > stalled_since:
            unfit.append(max(outdated, key=lambda machine: (self.created(machine), machine.name)))
        return [machine.name for machine in unfit]

    # What is available

    def _find_predecessors(self) -> dict[str, Machine | Departure]:
        retired = {departure.machine: departure for departure in self.stored.departures if departure.retired}
        found: dict[str, Machine | Departure] = {}
        for slot in self.slots:
            if slot.successor:
                found[slot.successor.name] = slot.machine
            if departure := retired.get(predecessor_of(slot.machine)):
                found[slot.machine.name] = departure
        return found

    def _working_node(self, machine: Machine) -> Node | None:
        node = self.node_of(machine) if machine.status.node_ref else None
        return node if node and node.ready and not machine.failed and not is_being_emptied(node) else None

    def _is_available(self, machine: Machine) -> bool:
        node = self._working_node(machine)
        if node is None or node.spec.unschedulable:
            return False
        if lack := self._lack_of(machine, node):
            self.lacks[machine.name] = lack
            return False
        if wait := until_available(node, self.machine_set.spec.min_ready_seconds, self.now):
            self.changes_in.append(wait)
        return not wait

    def _lack_of(self, machine: Machine, node: Node) -> str:
        if lack := lacking_on_node(node, self._state.startup_taints, self.rollout.readiness_gates):
            return lack
        predecessor = self.predecessors.get(machine.name)
        if predecessor is None:
            return ""
        elder = self.node_of(self._eldest) if self._eldest and self._eldest is not machine else None
        if lack := lacking_daemons(node, self._daemons_of(predecessor), self.pods, self.now, elder):
            self.changes_in.append(POD_RECHECK)
        return lack

    def _daemons_of(self, predecessor: Machine | Departure) -> Mapping[str, bool]:
        if isinstance(predecessor, Departure):
            return predecessor.daemons
        node = self.node_of(predecessor)
        return daemons_on(node, self.pods) if node else {}

    def _is_only_cordoned(self, slot: Slot) -> bool:
        node = self._working_node(slot.machine) if slot.successor or slot.machine.name in self.outdated else None
        return node is not None and node.spec.unschedulable

    # What is under way

    def _is_open(self, departure: Departure) -> bool:
        """Tell whether anything of a deleted Machine is still awaited: its end, its pods or its replacement."""
        if departure.owners:
            self.changes_in.append(POD_RECHECK)
        if departure.machine in self._member_names:
            return departure.at is not None and not self.has_passed(departure.at + UNANSWERED_DELETION)
        if departure.machine in self._leaving_names:
            return True
        if owners_short_of_nodes(departure, self.pods) or self._may_have_late_pods(departure):
            return True
        replacements = [name for name, predecessor in self.predecessors.items() if predecessor is departure]
        if replacements:
            return replacements[0] not in self.available
        return departure.retired and not self._is_whole

    def _may_have_late_pods(self, departure: Departure) -> bool:
        """Tell whether the departure is to be followed until the next, in case its pods have yet to be made again.

        A Job backs off first, and the pods of a Node that was not drained outlive it. Otherwise the next departure
        would take them for a backlog. A retired Machine is followed until it is replaced, which takes as long.
        """
        if departure.retired or departure.at is None or not self.left_to_replace:
            return False
        is_latest = not any(other.at and other.at > departure.at for other in self.stored.departures)
        return is_latest and not self.has_passed(departure.at + LATE_PODS)

    @property
    def _is_whole(self) -> bool:
        return len(self.slots) >= self.replicas and self._state.steady

    def _is_starting(self, machine: Machine) -> bool:
        """Tell whether the Machine has yet to prove the template.

        One that fell sick long after it joined says nothing about the template, unless it has yet to take over.
        """
        if machine.status.node_ref is None:
            return True
        is_new = machine.name in self.predecessors
        node = self.node_of(machine)
        if node is None or machine.failed:
            return is_new
        if node.ready:
            is_of_rollout = made_from(machine) in self.stored.tried
            return machine.name in self.lacks and (is_new or (is_of_rollout and self._has_always_lacked(machine, node)))
        return is_new or self._is_from_start(node.readiness, machine)

    def _has_always_lacked(self, machine: Machine, node: Node) -> bool:
        """Tell whether a Ready Node has never been without its startup taints, or has never met a readiness gate."""
        present = {condition.type: condition for condition in node.status.conditions}
        for gate in self.rollout.readiness_gates:
            found = present.get(gate.condition_type)
            if (found is None or found.status != gate.status) and self._is_from_start(found, machine):
                return True
        return not has_started(machine)

    def _is_from_start(self, condition: NodeCondition | None, machine: Machine) -> bool:
        since = condition.last_transition_time if condition else None
        return since is None or since - self.created(machine) < self.ready_timeout

    def _is_under_way(self) -> bool:
        """Tell whether a rollout is under way. A return from a fallback is none."""
        pairs = len(self.claims.members) - len(self.slots)
        if self.outdated or self.retiring or pairs > len(self.returning):
            return True
        # Once it has begun, the rollout lasts until the set is whole and every new Machine has started.
        if (self.stored.tried or self.stored.started) and (self.starting or not self._is_whole):
            return True
        return bool(self.stored.started and self.departures)

    def _note_shortage(self) -> datetime | None:
        """Return when a new Machine was last short of capacity. It moves in steps, since each is a write."""
        stored = self.stored.last_shortage
        if not (self.active and self.short):
            return stored
        step = min(timedelta(seconds=SHORTAGE_RECHECK), self.ready_timeout / 2)
        if stored and not self.has_passed(stored + step):
            return stored
        self.changes_in.append(step.total_seconds())
        return self.now


def shortage_of(machine: Machine) -> Condition | None:
    """Return the condition that says that the Machine waits for capacity, if it does."""
    settled = machine.condition(conditions.SETTLED)
    return settled if settled and settled.reason == ErrorReason.NO_CAPACITY else None
