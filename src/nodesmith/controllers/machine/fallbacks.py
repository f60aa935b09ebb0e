"""Moving a launch on to a policy's next option, which happens only once the last can have left no instance."""

import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.policy import Section
from nodesmith.api.record import Existence, Record, Shortage
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, NoAddress, NoCapacity, NoHost
from nodesmith.cloud.provider import Instance, Provider
from nodesmith.controllers.machine import reports
from nodesmith.controllers.machine.offerings import UnavailableOfferings, Wait
from nodesmith.controllers.machine.read_lag import ReadLagTracker
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.report import Report
from nodesmith.kube.queue import Outcome, Recheck, Retry
from nodesmith.plugin import Plugin
from nodesmith.specs.fallback import Option, describe, options


class Fallbacks:
    def __init__(self, cluster: ClusterState, read_lags: ReadLagTracker, wake: Callable[[str], None]) -> None:
        self.stock = UnavailableOfferings(cluster.clock, wake)
        self._cluster = cluster
        self._read_lags = read_lags

    def choose(self, machine: Machine, record: Record, plugin: Plugin) -> Option | Wait:
        """A Machine goes on from where it was, so that it reaches the last option however slowly each one fails."""
        if len(listed := self._options(machine, plugin)) == 1:
            return None
        start = listed.index(record.fallback) + bool(record.shortage) if record.fallback in listed else 0
        return self.stock.choose(machine, listed[start:] + listed[:start])

    def moves_on(self, machine: Machine, record: Record, plugin: Plugin, error: CloudError) -> bool:
        """Whether a launch's error calls for the next option. A substitute's fault never fails the Machine."""
        if record.fallback and isinstance(error, InvalidConfiguration):
            return True
        if isinstance(error, NoAddress):  # every option shares the subnet, and the others cost more
            return False
        return isinstance(error, NoCapacity | NoHost) and len(self._options(machine, plugin)) > 1

    def outlives(self, machine: Machine, record: Record, plugin: Plugin, ended: Instance) -> bool:
        """Whether the instance's end was only a late refusal of our launch, which calls for the next option."""
        unborn = ended.no_capacity and record.plan is not None and not machine.status.node_ref
        return unborn and len(self._options(machine, plugin)) > 1

    async def start_over(self, machine: Machine, record: Record, plugin: Plugin, ended: Instance) -> Outcome:
        """Take back what was published of the instance. The record goes last, so a restart finds it ended again."""
        self.stock.note(machine, record.fallback, ended.cause)
        self._cluster.events.warning(MACHINES, machine, "FailedCreate", f"{NoCapacity.reason}: {ended.cause}")
        machine = await self._cluster.machines.update(
            machine, lambda latest: {"spec": {"providerID": None}} if latest.spec.provider_id else None
        )
        record = replace(self._concluded(machine, record), seen_at=None)
        refused = reports.refused(plugin, record, NoCapacity(ended.cause))
        blank = dataclasses.replace(refused, addresses=(), provider_status=dict.fromkeys(ended.status))
        await self._cluster.report(machine, blank)
        return Recheck(0)

    def refuse(self, machine: Machine, option: Option, error: CloudError) -> None:
        self.stock.note(machine, option, str(error))
        self._cluster.events.warning(
            MACHINES, machine, "FallbackRefused", f"{describe(option)} is passed over: {error}"
        )

    async def give_up(
        self, machine: Machine, record: Record, plugin: Plugin, error: CloudError, *, remnant: bool, doubtful: bool
    ) -> Outcome:
        """`remnant`: the cloud shows the instance that failed. `doubtful`: an earlier try may have been accepted."""
        if not (doubtful and record.shortage):  # or it is no news
            self.stock.note(machine, record.fallback, str(error))
        if remnant:
            record = replace(record, shortage=Shortage.CLEARING)
        elif error.ends_attempt or not (doubtful or record.progress):
            record = self._concluded(machine, record)
        else:
            record = replace(record, shortage=Shortage.REFUSED)
        await self._cluster.report(machine, reports.refused(plugin, record, NoCapacity(str(error))))
        certain = remnant or record.existence is Existence.UNLAUNCHED
        return Recheck(0) if certain else Retry(error.retry_after or 0)

    async def clear(self, machine: Machine, record: Record, provider: Provider, remnant: Instance | None) -> Outcome:
        """Remove what a failed launch left, by the very steps of a deletion."""
        now = self._cluster.clock.now()
        if wait := await provider.terminate(self.as_leaving(machine), remnant):
            message = f"removing what a launch without capacity left, to try the next option: {wait.message}"
            settled = reports.waiting("Launching", message, machine.metadata.creation_timestamp, now)
            await self._cluster.report(machine, Report(conditions=(settled,), record=reports.noted(record, wait)))
            return Recheck(wait.recheck)
        await self._cluster.report(machine, Report(record=self._concluded(machine, record)))
        return Recheck(0)

    def as_leaving(self, machine: Machine) -> Machine:
        return replace(machine, metadata=replace(machine.metadata, deletion_timestamp=self._cluster.clock.now()))

    def _concluded(self, machine: Machine, record: Record) -> Record:
        self._read_lags.dispel(machine)
        return replace(
            record, existence=Existence.UNLAUNCHED, attempt=record.attempt + 1, progress={}, shortage=Shortage.REFUSED
        )

    def _options(self, machine: Machine, plugin: Plugin) -> list[Option]:
        policy = self._cluster.policy_for(machine, Section.FALLBACK)
        fallback = policy.spec.fallback if policy else None
        return options(machine, fallback, plugin.load_rules()) if fallback else [None]
