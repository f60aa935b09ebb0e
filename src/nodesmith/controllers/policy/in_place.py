"""Gives Machines the changes to their template that the cloud applies in place."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from nodesmith.api.core import Json
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import MachinePolicy, Section, governing
from nodesmith.api.policy_rules import rollout_problems
from nodesmith.api.reasons import MachineEvent
from nodesmith.cloud.batch import chunks
from nodesmith.controllers.policy.template_tags import TemplateTags
from nodesmith.controllers.state.cluster import ClusterState, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.sets import claims
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.queue import Outcome, WorkQueue, changed, updated

MOST_AT_ONCE = 16


class _Copy(NamedTuple):
    """A template's tags, and which of them its Machines take."""

    tags: TemplateTags
    keys: frozenset[str]

    def machine_patch(self, machine: Machine) -> Json | None:
        return self.tags.machine_patch(machine, self.keys)


class InPlaceUpdater:
    """Copies the tags that changed under a rollout into the Machines' specs. Their upkeep then retags the instances.

    Outdated and held Machines get them too, since nothing is disrupted, and a revert takes them back the same way.
    """

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        # By the Machine's UID: the tags that a webhook undid. Writing them again would never end.
        self._undone: dict[str, _Copy] = {}
        self._queue = WorkQueue("in-place", self._reconcile, cluster.clock, workers=2)
        self._queue.watch(cluster.policies, keys=self._all_sets, when=changed(_policy_inputs))
        self._queue.watch(cluster.machine_sets, when=updated(_set_inputs))
        self._queue.watch(
            cluster.machines,
            keys=self._set_if_behind,
            when=updated(lambda it: (it.metadata.generation, it.controller, _takes_tags(it)), only=_takes_tags),
            after=lambda: cluster.gather_seconds,
        )
        cluster.machines.on_change(self._forget)

    async def run(self) -> None:
        await self._queue.run()

    def _forget(self, old: Machine | None, new: Machine | None) -> None:
        if old and not new:
            self._undone.pop(old.uid, None)

    def _all_sets(self, _policy: MachinePolicy) -> list[str]:
        return [machine_set.name for machine_set in self._cluster.machine_sets]

    def _set_if_behind(self, machine: Machine) -> Iterator[str]:
        """Yield the Machine's set if there is something to copy, so that an ordinary launch costs no pass over it."""
        machine_set = self._cluster.set_of(machine)
        if machine_set and (tags := self._to_copy(machine_set)) and tags.machine_patch(machine):
            yield machine_set.name

    def _to_copy(self, machine_set: MachineSet) -> _Copy | None:
        policy = governing(self._cluster.policies, machine_set, Section.ROLLOUT)
        rollout = policy.spec.rollout if policy else None
        if policy is None or rollout is None or rollout.paused or any(rollout_problems(rollout)):
            return None
        tags = TemplateTags.of(machine_set, self._env.context)
        progress = policy.status.progress_of(machine_set.uid)
        # The policy stores which keys have changed first, so that a revert finds them even after a restart.
        if tags is None or progress is None or progress.tags != tags.wanted:
            return None
        keys = tags.keys_to_copy(rollout, progress)
        return _Copy(tags, keys) if keys else None

    async def _reconcile(self, name: str) -> Outcome:
        cluster = self._cluster
        machine_set = cluster.machine_sets.get(name)
        if machine_set is None or machine_set.deleting or is_paused(machine_set):
            return None
        if (tags := self._to_copy(machine_set)) is None:
            return None
        refusals: list[ApiError | None] = []
        for batch in chunks(claims(machine_set, cluster.machines).members, MOST_AT_ONCE):
            latest = cluster.machine_sets.get(name)
            if latest is None or self._to_copy(latest) != tags:
                return None  # whatever has changed has asked for another pass
            refusals += await asyncio.gather(*(self._copy(tags, machine) for machine in batch))
        if refusal := next(filter(None, refusals), None):
            raise refusal
        return None

    async def _copy(self, tags: _Copy, machine: Machine) -> ApiError | None:
        """Give the Machine the tags. A refusal is returned, so that it keeps them from no other."""
        if not _takes_tags(machine) or self._undone.get(machine.uid) == tags:
            return None
        try:
            written = await self._cluster.machines.update(machine, tags.machine_patch)
        except NotFound:
            return None
        except ApiError as error:
            message = f"the API server refused its template's tags: {error}"
            self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_UPDATE, message)
            return error
        if written is not machine and tags.machine_patch(written):
            self._undone[machine.uid] = tags
        return None


def _policy_inputs(policy: MachinePolicy) -> object:
    return policy.spec, policy.deleting, [(entry.uid, entry.tags, entry.retagged) for entry in policy.status.rollouts]


def _set_inputs(machine_set: MachineSet) -> object:
    return machine_set.spec.template, machine_set.metadata.labels, is_paused(machine_set)


def _takes_tags(machine: Machine) -> bool:
    """Say whether the Machine has an instance to retag. Until it has, its launch must be repeated as it was sent."""
    return machine.provisioned and not (machine.deleting or machine.failed or is_paused(machine))
