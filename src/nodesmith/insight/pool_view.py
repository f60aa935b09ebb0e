"""The rollout, the holds and the fallbacks that bear on the subject of `nodesmith why`, with what ends each."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from nodesmith.api.controlplane import ControlPlaneSet
from nodesmith.api.healthcheck import HealthCheck
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import UP_TO_DATE, MachinePolicy, Section, governing
from nodesmith.api.reasons import Veto
from nodesmith.insight import remedies, rollout_remedies
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.holds import HoldingPods, HoldRow, holds_on
from nodesmith.insight.progress import FallbackRow, Progress, fallbacks_of, progress_of
from nodesmith.insight.rollout_screen import draw_fallbacks, draw_holds, draw_progress
from nodesmith.insight.screen import Page
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.kube.meta import Json, Object


@dataclass(frozen=True)
class PoolView:
    """What `why` shows beside the one blocker."""

    rollouts: list[Progress] = field(default_factory=list)
    waits: list[Blocker] = field(default_factory=list)  # those of the rollouts, with advice
    holds: list[HoldRow] = field(default_factory=list)
    fallbacks: list[FallbackRow] = field(default_factory=list)
    unready: frozenset[str] = frozenset()  # the names of the subject's Machines that are not ready

    def with_holds(self, blocker: Blocker | None) -> Blocker | None:
        """Give a blocker that is a hold the commands that remove it. With no blocker, a hold on a rollout is one."""
        if blocker is None and self.holds:
            blocker = next((wait for wait in self.waits if wait.reason == Veto.HELD), None)
        if blocker is None or blocker.reason != Veto.HELD:
            return blocker
        if blocker.condition == UP_TO_DATE:
            return rollout_remedies.for_held(blocker, self.holds)
        # Only a hold on the Machine itself keeps it from being replaced for being sick.
        machines = {blocker.name} if blocker.kind == MACHINES.kind else self.unready
        holds = [row for row in self.holds if row.hold.kind == MACHINES.kind and row.machine in machines]
        return rollout_remedies.for_held(blocker, holds)

    def as_json(self) -> Json:
        """Return the JSON form, whose fields are a public interface."""
        return {
            "rollouts": [
                progress.as_json() | {"waits": [wait.with_advice_as_json() for wait in self._waits_of(progress)]}
                for progress in self.rollouts
            ],
            "holds": [row.as_json() | {"remedy": row.release.as_json()} for row in self.holds],
            "fallbacks": [row.as_json() for row in self.fallbacks],
        }

    def draw(self, page: Page, now: datetime, blocker: Blocker | None) -> None:
        """Draw all but what the blocker, which follows, will say."""
        below = (blocker.kind, blocker.name, blocker.condition) if blocker else None
        for progress in self.rollouts:
            waits = [wait for wait in self._waits_of(progress) if (wait.kind, wait.name, wait.condition) != below]
            draw_progress(page, progress, now, waits)
        draw_fallbacks(page, self.fallbacks, now)
        commands = {row.release for row in self.holds} - set(blocker.remedies if blocker else ())
        draw_holds(page, self.holds, now, commands)

    def _waits_of(self, progress: Progress) -> list[Blocker]:
        return [wait for wait in self.waits if wait.name == progress.policy.name]


async def view_of(snapshot: ClusterSnapshot, subject: Object) -> PoolView:
    machines = _machines_of(snapshot, subject)
    pods = HoldingPods(snapshot)
    if not isinstance(subject, HealthCheck | ControlPlaneSet):  # neither heeds a pod's hold
        await pods.read(machines)
    for note in pods.notes:
        snapshot.reader.note(note)
    rollouts = progress_of(snapshot, filter(None, [_policy_of(snapshot, subject)]))
    return PoolView(
        rollouts=rollouts,
        waits=[remedies.for_spec(snapshot, wait) for progress in rollouts for wait in progress.waits],
        holds=holds_on(snapshot, machines, pods),
        fallbacks=fallbacks_of(machines),
        unready=frozenset(machine.name for machine in machines if not snapshot.is_ready(machine)),
    )


def _machines_of(snapshot: ClusterSnapshot, subject: Object) -> list[Machine]:
    owners: Iterable[Object] = ()
    match subject:
        case Machine():
            return [subject]
        case HealthCheck():
            return [machine for machine in snapshot.machines if subject.spec.selector.matches(machine.metadata.labels)]
        case MachineSet() | ControlPlaneSet():
            owners = [subject]
        case MachinePolicy():
            owners = [machine_set for machine_set in snapshot.machine_sets if subject.selects(machine_set)]
    return [machine for owner in owners for machine in snapshot.members[owner.uid]]


def _policy_of(snapshot: ClusterSnapshot, subject: Object) -> MachinePolicy | None:
    match subject:
        case Machine():
            return snapshot.policy_for(subject, Section.ROLLOUT)
        case MachineSet():
            return governing(snapshot.policies, subject, Section.ROLLOUT)
    return subject if isinstance(subject, MachinePolicy) else None
