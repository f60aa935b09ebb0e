"""Puts off the report of an accepted launch. The read that follows usually shows the instance, and saves that write."""

from dataclasses import replace

from nodesmith.api.machine import Machine
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.report import Report


class LaunchReports:
    """Holds the reports that were put off. Losing one is safe, since the launch's record was stored before the call."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._reports: dict[str, Report] = {}  # by the Machine's UID
        cluster.machines.on_change(self._machine_changed)

    def put_off(self, machine: Machine, report: Report) -> None:
        self._reports[machine.uid] = replace(report, record=None)

    def discard(self, machine: Machine) -> None:
        self._reports.pop(machine.uid, None)

    async def store(self, machine: Machine) -> Machine:
        """Write the Machine's report, if one was put off."""
        report = self._reports.pop(machine.uid, None)
        return await self._cluster.report(machine, report) if report else machine

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if old and not new:
            self.discard(old)
