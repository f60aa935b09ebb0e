"""What the Machine controller would do, by its own decision and the clouds' reading calls."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence, Record
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput, NoCapacity
from nodesmith.cloud.provider import Instance
from nodesmith.controllers.machine import decisions
from nodesmith.controllers.machine.decisions import Seen, Step
from nodesmith.insight.clouds import PATIENCE, UNREACHABLE, UNREADABLE, Clouds, cause_of
from nodesmith.insight.reader import Reader


@dataclass(frozen=True)
class Found:
    step: Step
    instance: Instance | None
    account: str  # that the credentials open


class Instances:
    """A cloud that cannot be asked gets a note. Its Machines are then taken at their word."""

    def __init__(self, reader: Reader, clouds: Clouds) -> None:
        self.clouds = clouds
        self._reader = reader
        self._obstacles: dict[tuple[str, bytes], CloudError | None] = {}
        self._noted = False

    async def find(self, machines: Sequence[Machine]) -> list[Found | None]:
        """Together, so that the reads share calls."""
        return await asyncio.gather(*map(self._find, machines))

    async def obstacle(self, machine: Machine) -> CloudError | None:
        """Why a launch would fail or wait. The cloud is asked once for each spec."""
        if (key := (machine.cluster_id, bytes(machine.spec.provider_spec.value))) not in self._obstacles:
            self._obstacles[key] = await self._try_plan(machine)
        return self._obstacles[key]

    async def _find(self, machine: Machine) -> Found | None:
        try:
            async with asyncio.timeout(PATIENCE):
                provider = self.clouds.provider_of(machine)
                instance, access = await provider.find(machine), await provider.access(machine)
        except UNREACHABLE as error:
            if machine.provisioned or not isinstance(error, InvalidConfiguration):
                self._cannot_ask(error)
            return None
        record = decisions.known_record(machine) or Record(Existence.UNLAUNCHED)
        seen = Seen(
            stage=instance.stage if instance else None,
            provisioned=machine.provisioned or record.existence is Existence.SEEN,
            planned=record.plan is not None,
            long_missing=True,  # a plan looks past the waits for the cloud's reads
        )
        return Found(decisions.next_step(seen), instance, access.account)

    async def _try_plan(self, machine: Machine) -> CloudError | None:
        try:
            async with asyncio.timeout(PATIENCE):
                await self.clouds.provider_of(machine).plan(machine)
        except UNREACHABLE as error:
            if isinstance(error, InvalidConfiguration | NoCapacity | MissingInput) and error.code != UNREADABLE:
                return error
            self._cannot_ask(error)
        return None

    def _cannot_ask(self, error: Exception) -> None:
        if not self._noted:
            self._reader.note(f"cannot ask the cloud, so instances are taken to be in order: {cause_of(error)}")
        self._noted = True
