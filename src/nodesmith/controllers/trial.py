"""Deletes a trial Machine once it has expired, since the `nodesmith doctor` that made it may have been killed."""

from nodesmith.api.conditions import met
from nodesmith.api.disruption import Cause
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.trial import EXPIRING, expiry_of, is_trial
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.report import Report
from nodesmith.kube.meta import timestamp
from nodesmith.kube.queue import Outcome, Recheck, WorkQueue, updated

ASKER = Asker("nodesmith", "doctor")


class TrialController:
    """Says on each trial Machine when it expires, and then asks the gate to delete it."""

    def __init__(self, cluster: ClusterState, disruptions: DisruptionController) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self.queue = WorkQueue("trial", self._reconcile, cluster.clock, workers=1)
        self.queue.watch(cluster.machines, when=updated(only=_is_or_was_trial))

    async def _reconcile(self, name: str) -> Outcome:
        cluster = self._cluster
        if (machine := cluster.machines.get(name)) is None or machine.deleting:
            return None
        if (expiry := expiry_of(machine)) is None:
            await cluster.report(machine, Report(without=(EXPIRING,)))
            return None
        if (left := (expiry - cluster.clock.now()).total_seconds()) > 0:
            notice = met(EXPIRING, f"this is a trial of `nodesmith doctor`, and is deleted by {timestamp(expiry)}")
            await cluster.report(machine, Report(conditions=(notice,)))
            return Recheck(left)
        why = f"the trial was to end by {timestamp(expiry)}"
        if hold := await self._disruptions.delete(Disruption(machine, Cause.TRIAL_EXPIRED, ASKER, why)):
            cluster.events.warning(MACHINES, machine, hold.reason, hold.message)
            return Recheck(hold.seconds)
        return None


def _is_or_was_trial(machine: Machine) -> bool:
    return is_trial(machine) or machine.condition(EXPIRING) is not None
