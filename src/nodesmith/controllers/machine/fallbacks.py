"""The steps that move a launch on to a policy's next option. `transitions` decides when that is safe."""

import dataclasses
from collections.abc import Callable

from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.policy import Section
from nodesmith.api.reasons import MachineEvent, WaitReason
from nodesmith.api.record import Record
from nodesmith.cloud.errors import CloudError, NoCapacity
from nodesmith.cloud.provider import Instance, Provider
from nodesmith.controllers.machine import decisions, reports
from nodesmith.controllers.machine.offerings import UnavailableOfferings, Wait
from nodesmith.controllers.machine.read_lag import ReadLagTracker
from nodesmith.controllers.machine.transitions import Fact, transition
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.report import Report
from nodesmith.kube.queue import Outcome, Recheck
from nodesmith.plugin import Plugin
from nodesmith.specs.fallback import Option, describe, options


class Fallbacks:
    """Chooses among the options of a Machine's policy, and undoes what an option without capacity left."""

    def __init__(self, cluster: ClusterState, read_lags: ReadLagTracker, wake: Callable[[str], None]) -> None:
        self.offerings = UnavailableOfferings(cluster.clock, wake)
        self._cluster = cluster
        self._read_lags = read_lags

    def choose(self, machine: Machine, record: Record, plugin: Plugin) -> Option | Wait:
        """Return the option to plan next.

        A Machine goes on from where it was, so that it reaches the last option however slowly each one fails.
        """
        listed = _options(self._cluster, machine, plugin)
        if len(listed) == 1:
            return None
        start = 0
        if record.fallback in listed:
            last = listed.index(record.fallback)
            start = last + 1 if record.shortage else last
        return self.offerings.choose(machine, listed[start:] + listed[:start])

    def pass_over(self, machine: Machine, option: Option, error: CloudError) -> None:
        """Set aside a substitute that cannot be planned."""
        self.offerings.note(machine, option, str(error))
        message = f"{describe(option)} is passed over: {error}"
        self._cluster.events.warning(MACHINES, machine, MachineEvent.FALLBACK_REFUSED, message)

    async def retract(self, machine: Machine, record: Record, plugin: Plugin, ended: Instance) -> Outcome:
        """Take back what was published of the instance. The record goes last, so a restart finds it ended again."""
        self.offerings.note(machine, record.fallback, ended.cause)
        message = f"{NoCapacity.reason}: {ended.cause}"
        self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_CREATE, message)
        machine = await self._cluster.machines.update(
            machine, lambda latest: {"spec": {"providerID": None}} if latest.spec.provider_id else None
        )
        self._read_lags.end_doubt(machine)
        refused = reports.refused(plugin, record, NoCapacity(ended.cause))
        blank = dataclasses.replace(refused, addresses=(), provider_status=dict.fromkeys(ended.status))
        await self._cluster.report(machine, blank)
        return Recheck(0)

    async def clear(self, machine: Machine, record: Record, provider: Provider, leftover: Instance | None) -> Outcome:
        """Remove what a failed launch left, by the very steps of a deletion."""
        now = self._cluster.clock.now()
        if wait := await provider.terminate(decisions.as_deleted(machine, now), leftover):
            message = f"removing what a launch without capacity left, to try the next option: {wait.message}"
            settled = reports.waiting(WaitReason.LAUNCHING, message, machine.metadata.creation_timestamp, now)
            report = Report(conditions=(settled,), record=reports.with_progress(record, wait))
            await self._cluster.report(machine, report)
            return Recheck(wait.recheck)
        record, _ = transition(record, Fact.CLEARED)
        self._read_lags.end_doubt(machine)
        await self._cluster.report(machine, Report(record=record))
        return Recheck(0)


def has_options(cluster: ClusterState, machine: Machine, plugin: Plugin) -> bool:
    """Say whether a policy offers more than the spec as it is."""
    return len(_options(cluster, machine, plugin)) > 1


def can_fall_back(cluster: ClusterState, machine: Machine, plugin: Plugin, instance: Instance | None) -> bool:
    """Say whether the instance ended for lack of capacity before a Node joined, and a policy has other options."""
    refused_late = instance is not None and instance.no_capacity and not machine.status.node_ref
    return refused_late and has_options(cluster, machine, plugin)


def _options(cluster: ClusterState, machine: Machine, plugin: Plugin) -> list[Option]:
    policy = cluster.policy_for(machine, Section.FALLBACK)
    fallback = policy.spec.fallback if policy else None
    return options(machine, fallback, plugin.load_rules()) if fallback else [None]
