"""Converges what surrounds a started instance: its tags and load balancers."""

import contextlib
from datetime import datetime, timedelta

from nodesmith.api import retag
from nodesmith.api.conditions import INSTANCE_CONFIGURED, unmet
from nodesmith.api.core import Json
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.reasons import MachineEvent, MachineReason
from nodesmith.cloud.errors import CloudError, Forbidden
from nodesmith.cloud.provider import Provider, Retagger, Waiting
from nodesmith.controllers.machine import reports
from nodesmith.controllers.machine.accounts import require_account
from nodesmith.controllers.state.cluster import ClusterState, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.report import USUAL_WAIT_LIMIT, Report
from nodesmith.kube.errors import ApiError
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue

WORKERS = 64
# A master's condition keeps its predecessor, so it has to be there before the Node is Ready, and to stay until the end.
MASTER_WAIT_LIMIT = timedelta(minutes=2)
ASK_ROLE_AGAIN = 600.0


class _RetagRefused(Forbidden):
    """The role may not change the instance's tags."""


class InstanceMaintainer:
    """Calls the provider's `maintain` on a queue of its own, so that slow side work never delays provisioning."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self._waiting_since: dict[str, datetime] = {}
        self.queue = WorkQueue("upkeep", self._reconcile, cluster.clock, workers=WORKERS)
        env.on_input_change.append(self.queue.retry_now)
        cluster.machines.on_change(self._machine_changed)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if old and new and old.metadata.generation != new.metadata.generation and self.queue.is_retrying(new.name):
            self.queue.add(new.name)

    def request(self, machine_name: str) -> None:
        """Have the Machine's instance looked after, unless that would cut a backoff short."""
        if not self.queue.is_retrying(machine_name):
            self.queue.add(machine_name)

    async def _reconcile(self, name: str) -> Outcome:
        machine = self._cluster.machines.get(name)
        if machine is None or machine.deleting or machine.failed or is_paused(machine) or not machine.provisioned:
            self._waiting_since.pop(name, None)
            return None
        try:
            wait = await self._maintain(machine)
        except CloudError as error:
            self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_UPDATE, f"{error.reason}: {error}")
            self._cluster.failures.update.add(machine, error.reason)
            return await self._obstructed(machine, error)
        except ApiError:
            raise
        except Exception:
            condition = unmet(INSTANCE_CONFIGURED, MachineReason.INTERNAL_ERROR, reports.INTERNAL_ERROR)
            await self._cluster.report(machine, Report(conditions=(condition,)))
            raise
        if wait is None:
            self._waiting_since.pop(name, None)
        elif self._has_waited_too_long(machine):
            overdue = unmet(INSTANCE_CONFIGURED, wait.reason, wait.message)
            await self._cluster.report(machine, Report(conditions=(overdue,)))
            return Recheck(wait.recheck)
        if machine.condition(INSTANCE_CONFIGURED) and not (wait and machine.is_master):
            await self._cluster.report(machine, Report(without=(INSTANCE_CONFIGURED,)))
            self._env.wake(name)  # what was withheld can now be published
        return None if wait is None else Recheck(wait.recheck)

    async def _obstructed(self, machine: Machine, error: CloudError) -> Retry:
        if isinstance(error, _RetagRefused):
            message = f"{error} (its rollout replaces the Machine, unless the permission is granted first)"
            refused = unmet(INSTANCE_CONFIGURED, retag.RetagReason.REFUSED, message)
            await self._cluster.report(machine, Report(conditions=(refused,)))
            return Retry(ASK_ROLE_AGAIN)
        # A rollout acts on the refusal, so a passing fault must not hide it.
        if not retag.is_refused(self._cluster.machines.get(machine.name) or machine):
            await self._cluster.report(machine, reports.obstructed(INSTANCE_CONFIGURED, error))
        return Retry(error.retry_after or 0)

    def _has_waited_too_long(self, machine: Machine) -> bool:
        now = self._cluster.clock.now()
        since = self._waiting_since.setdefault(machine.name, now)
        return now - since > (MASTER_WAIT_LIMIT if machine.is_master else USUAL_WAIT_LIMIT)

    async def _maintain(self, machine: Machine) -> Waiting | None:
        """Call the provider, but only in the recorded account: another may have load balancers of the same names."""
        with self._env.unchanged_secrets():
            _, provider = await self._env.provider_for(machine)
            if record := machine.record():
                require_account(record, (await provider.access(machine)).account)
            try:
                retagging = await self._retag(provider, machine)
            except CloudError:
                with contextlib.suppress(CloudError):  # a tag must not keep the instance out of its load balancers
                    await provider.maintain(machine)
                raise
            return await provider.maintain(machine) or retagging

    async def _retag(self, provider: Provider, machine: Machine) -> Waiting | None:
        """Apply the tags that a rollout has changed in the spec, and then take its note off the Machine."""
        if (note := machine.metadata.annotations.get(retag.RETAG_ANNOTATION)) is None:
            return None
        if isinstance(provider, Retagger):
            try:
                if wait := await provider.retag(machine, retag.pending_keys(machine)):
                    return wait
            except Forbidden as refusal:
                raise refusal.recast(_RetagRefused) from None

        def done(latest: Machine) -> Json | None:
            now = (latest.metadata.generation, latest.metadata.annotations.get(retag.RETAG_ANNOTATION))
            if now != (machine.metadata.generation, note):
                self.queue.add(machine.name)
                return None
            return retag.RETAGGED

        await self._cluster.machines.update(machine, done)
        return None
