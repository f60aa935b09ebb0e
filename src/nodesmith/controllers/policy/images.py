"""Follows the image that each set under a rollout would launch."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from nodesmith.admission.normal_form import rules_for
from nodesmith.api import keys
from nodesmith.api.images import ImageEvent
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.api.policy import MachinePolicy, Section, governing
from nodesmith.clock import jittered
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, MissingInput
from nodesmith.cloud.provider import ImageFollower
from nodesmith.controllers.policy.image_drift import Answers, Sighting
from nodesmith.controllers.policy.inputs import Input
from nodesmith.controllers.state.cluster import ClusterState, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.sets import stand_in
from nodesmith.controllers.state.surge import digest
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue
from nodesmith.specs.model import lookup
from nodesmith.wording import first_few

READ_EVERY, FIRST_RETRY = 600.0, 30.0
# After these a launch would fail, or the image cannot be known, so what was found earlier must roll nothing more.
LASTING_FAULTS = (InvalidConfiguration, MissingInput, Forbidden)


@dataclass
class _Set:
    """What is known of one set's image and Machines."""

    machine_set: MachineSet
    name: str  # the digest of how its template names the image, which like sets share
    asked: int = 1  # how often it has wanted a read that begins afterwards
    answered: int = 0
    sighting: Sighting = field(default_factory=Sighting)
    running: dict[str, str] = field(default_factory=dict)  # its Machines' images, by UID
    outdated: frozenset[str] = frozenset()
    unknown: str = ""  # why others may be outdated too
    warned: bool = False

    @property
    def pending(self) -> bool:
        return self.answered < self.asked

    @property
    def shown(self) -> object:
        """All that a policy learns of it."""
        return self.pending, self.sighting.image, self.outdated, self.unknown


@dataclass
class _Name:
    """One name of an image, in one account and place."""

    answers: Answers = field(default_factory=Answers)
    due: float = -math.inf


class ImageSource:
    """Implements `InputSource` for images. It keeps nothing across a restart, and reads each name once for all sets."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self._sets: dict[str, _Set] = {}  # by UID
        self._names: dict[str, _Name] = {}
        self._queue = WorkQueue(
            "images", self._reconcile, cluster.clock, workers=4, first_retry=FIRST_RETRY, longest_retry=READ_EVERY
        )
        self.on_change: list[Callable[[str], None]] = []
        self.follower_for: Callable[[Machine], Awaitable[ImageFollower | None]] = self._provider  # a plan has its own
        cluster.policies.on_change(self._policy_changed)
        cluster.machines.on_change(self._machine_changed)

    def current(self, machine_set: MachineSet, /) -> Input:
        if not (name := self._name_in(machine_set)):
            self._sets.pop(machine_set.uid, None)
            return Input()
        followed = self._sets.get(machine_set.uid)
        if followed is None or followed.name != name:
            followed = self._sets[machine_set.uid] = _Set(machine_set, name)
            self._read_soon(name)
        followed.machine_set, outdated = machine_set, followed.outdated
        image, pending, unknown = followed.sighting.image, followed.pending, followed.unknown
        return Input(image, lambda machine: machine.uid in outdated, pending=pending, unknown=unknown)

    async def run(self) -> None:
        await self._queue.run()

    def _name_in(self, machine_set: MachineSet) -> str:
        """Return the digest of what decides the set's image, or an empty string if that is pinned."""
        template = machine_set.spec.template
        spec = lookup(template.spec, "providerSpec", "value")
        if not isinstance(spec, dict) or not (rules := rules_for(spec, self._env.context)):
            return ""
        decisive = rules.moving_image(spec)
        return "" if decisive is None else digest([decisive, template.metadata.labels.get(keys.CLUSTER_LABEL)])

    async def _provider(self, machine: Machine) -> ImageFollower | None:
        _, provider = await self._env.provider_for(machine)
        return provider if isinstance(provider, ImageFollower) else None

    def _read_soon(self, name: str) -> None:
        self._names.setdefault(name, _Name()).due = -math.inf
        self._queue.add(name)

    def _policy_changed(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        """Read again on request, and after an edit, which may be about to act on the answer."""
        if old and new and (old.spec, old.image_check) != (new.spec, new.image_check):
            for followed in self._sets.values():
                if new.selects(followed.machine_set):
                    if old.spec != new.spec:
                        followed.sighting.launched = ""  # a person may try again what launches have disputed
                    if new.spec.rollout and new.spec.rollout.image_changes == "Replace":
                        followed.asked += 1  # or the last answer would pass for this generation's, or this request's
                    self._read_soon(followed.name)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        """While a set rolls for its image, see what each launch got before the next is made."""
        if not (old and new and new.provisioned and not old.provisioned and new.controller):
            return
        followed = self._sets.get(new.controller.uid)
        policy = self._cluster.policy_for(new, Section.ROLLOUT) if followed and followed.outdated else None
        if followed and policy and policy.spec.rollout and policy.spec.rollout.image_changes == "Replace":
            self._queue.add_after(followed.name, self._cluster.gather_seconds)

    def _followers_of(self, name: str) -> list[_Set]:
        """Return the sets that have the name, and forget those that no rollout governs any more."""
        cluster, found = self._cluster, []
        for uid, followed in list(self._sets.items()):
            latest = cluster.machine_sets.get(followed.machine_set.name)
            active = latest and latest.uid == uid and not (latest.deleting or is_paused(latest))
            if not (latest and active and governing(cluster.policies, latest, Section.ROLLOUT)):
                del self._sets[uid]
            elif followed.name == name:
                found.append(followed)
        return found

    async def _reconcile(self, name: str) -> Outcome:
        if not (sets := self._followers_of(name)):
            self._names.pop(name, None)
            return None
        state, clock = self._names[name], self._cluster.clock
        reading = clock.monotonic() >= state.due or any(followed.pending for followed in sets)
        if reading:
            state.due = clock.monotonic() + jittered(READ_EVERY)
        before = [(followed.asked, followed.shown) for followed in sets]
        try:
            if not await self._look(sets, state.answers if reading else None):
                state.due = -math.inf
                return Retry()
        except CloudError as error:
            self._note_failure(sets, error)
            if not isinstance(error, Forbidden):
                state.due = -math.inf
                return Retry(error.retry_after or 0)
        finally:
            for followed, (asked, shown) in zip(sets, before, strict=True):
                followed.answered = asked
                if shown != followed.shown:
                    for notify in self.on_change:
                        notify(followed.machine_set.uid)
        return Recheck(max(state.due - clock.monotonic(), 1))

    async def _look(self, sets: Sequence[_Set], answers: Answers | None) -> bool:
        """Learn the Machines' images and then, if `answers` are given, what the name means now.

        In that order, no Machine's image is newer than the answer. So only a read can add to the outdated ones.
        Return False if an instance could not be read.
        """
        template = stand_in(sets[0].machine_set)
        if (follower := await self.follower_for(template)) is None:
            return True
        unread = await self._learn_images(follower, sets)
        believed = True
        if answers:
            believed = answers.note(await follower.newest_image(template), self._cluster.clock.monotonic())
        for followed in sets:
            machines = self._machines_of(followed)
            if answers and believed and answers.latest != followed.sighting.image:
                followed.sighting = Sighting(answers.latest, {machine.uid for machine in machines})
            sighting = followed.sighting
            sighting.note_launches(machines, followed.running)
            found = sighting.outdated(followed.running) if believed else set()
            followed.outdated = frozenset(found) if answers else followed.outdated & found
            if sighting.is_disputed(followed.running):
                followed.unknown = f"the cloud names the image {sighting.image}, but a launch got {sighting.launched}"
                self._warn(followed, followed.unknown)
            elif names := sorted(machine.name for machine in machines if machine.uid in unread):
                followed.unknown = f"the cloud could not be asked about {first_few(names)}"
            elif answers:
                followed.unknown = (
                    ""
                    if believed
                    else f"the image behind the name has changed back and forth, and is now {answers.latest}"
                )
                followed.warned = False
        return not unread

    async def _learn_images(self, follower: ImageFollower, sets: Sequence[_Set]) -> set[str]:
        """Ask about each Machine that has an instance, until its image is known. That never changes.

        Return the UIDs of those whose instances could not be read.
        """
        launched = [[machine for machine in self._machines_of(followed) if machine.provisioned] for followed in sets]
        unknown = [
            machine
            for followed, machines in zip(sets, launched, strict=True)
            for machine in machines
            if machine.uid not in followed.running and not (machine.deleting or machine.failed)
        ]
        learnt = await follower.images_of(unknown) if unknown else {}
        for followed, machines in zip(sets, launched, strict=True):
            known = {**followed.running, **learnt}
            followed.running = {machine.uid: known[machine.uid] for machine in machines if known.get(machine.uid)}
        return {uid for uid, image in learnt.items() if not image}

    def _machines_of(self, followed: _Set) -> list[Machine]:
        uid = followed.machine_set.uid
        return [machine for machine in self._cluster.machines if machine.controller and machine.controller.uid == uid]

    def _note_failure(self, sets: Sequence[_Set], error: CloudError) -> None:
        for followed in sets:
            if isinstance(error, LASTING_FAULTS):
                followed.outdated = frozenset()
            if isinstance(error, LASTING_FAULTS) or followed.pending:  # otherwise the last answer stands for now
                followed.unknown = str(error)
            self._warn(followed, str(error))

    def _warn(self, followed: _Set, cause: str) -> None:
        if not followed.warned:
            followed.warned = True
            message = f"cannot tell which Machines have an old image: {cause}"
            self._cluster.events.warning(MACHINE_SETS, followed.machine_set, ImageEvent.UNKNOWN, message)
