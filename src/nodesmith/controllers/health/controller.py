"""Keeps each check's tally and status, and hands its due Machines to a remedy."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from nodesmith.api import conditions, healthcheck
from nodesmith.api.conditions import Condition, Severity
from nodesmith.api.core import Json, Node
from nodesmith.api.disruption import Cause
from nodesmith.api.healthcheck import (
    HEALTH_CHECKS,
    REMEDIATION_ALLOWED,
    REMEDIATION_PROMPT,
    HealthCheck,
    HealthCheckStatus,
)
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.trial import is_trial
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold
from nodesmith.controllers.health import decisions
from nodesmith.controllers.health.decisions import RECOVERY, Verdict
from nodesmith.controllers.health.external import converge_requests
from nodesmith.controllers.health.metrics import export_checks
from nodesmith.controllers.health.probation import Probation
from nodesmith.controllers.health.tally import Tally
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import merge_patch
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue

Patient = tuple[Machine, Verdict]

GATHER_SECONDS = 1  # many Machines' changes share one status write
RECOVERING = Hold("Recovering", "many Machines were unhealthy a moment ago; sick Nodes have 2 minutes to come back")
OPTIONAL_CONDITIONS = {REMEDIATION_PROMPT, healthcheck.TEMPLATE_AVAILABLE, healthcheck.REQUEST_AVAILABLE}


class HealthController:
    def __init__(self, cluster: ClusterState, disruptions: DisruptionController) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self._clock = cluster.clock
        self._checks = Informer(cluster.client, cluster.clock, HEALTH_CHECKS, cluster.namespace)
        self._tallies: dict[str, Tally] = {}
        self._node_missed: dict[str, datetime] = {}
        self._began = cluster.clock.now()
        self._remediations = export_checks(self._checks)
        disruptions.on_deleted.append(self._count_remediation)
        self._queue = WorkQueue("health", self._reconcile, cluster.clock, workers=4)
        self._deadlines = WorkQueue("health deadline", self._deadline_passed, cluster.clock, workers=1)
        cluster.machines.on_change(self._machine_changed)
        cluster.nodes.on_change(self._node_changed)
        cluster.machine_sets.on_change(self._set_changed)
        self._checks.on_change(self._check_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for job in (self._checks, self._queue, self._deadlines):
                tasks.create_task(job.run())

    def _check_changed(self, old: HealthCheck | None, new: HealthCheck | None) -> None:
        if new is None:
            assert old is not None
            del self._tallies[old.name]
        elif old is None or (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations):
            self._tallies[new.name] = Tally(new)
            for machine in self._cluster.machines:
                self._assess(machine.name)
            self._queue.add(new.name)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if machine := new or old:
            self._assess(machine.name)
            if new is None:
                self._deadlines.add(machine.name)  # drops its timer

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (old and old.status.conditions) != (new and new.status.conditions) and (node := new or old):
            for machine in self._cluster.machines_by_node[node.name]:
                self._assess(machine.name)

    def _set_changed(self, _old: MachineSet | None, _new: MachineSet | None) -> None:
        """A corrected template, or a replacement that joined, may end a hold."""
        for name, tally in self._tallies.items():
            if tally.due:
                self._queue.add_after(name, GATHER_SECONDS)

    async def _deadline_passed(self, machine_name: str) -> Outcome:
        self._assess(machine_name)
        return None

    def _assess(self, name: str) -> None:
        machine, now = self._cluster.machines.get(name), self._clock.now()
        if machine and is_trial(machine):
            machine = None  # counting it would move `maxUnhealthy`, and so decide other Machines' fate
        node = self._cluster.node_of(machine) if machine and machine.status.node_ref else None
        if machine and machine.status.node_ref and node is None:
            self._node_missed.setdefault(name, now)
        else:
            self._node_missed.pop(name, None)
        for check_name, tally in self._tallies.items():
            verdict = None
            if machine and tally.rules and tally.selector.matches(machine.metadata.labels):
                verdict = decisions.assess(tally.rules, machine, node, self._node_missed.get(name, self._began))
                if verdict.due is not None and verdict.due > now:
                    self._deadlines.add_after(name, (verdict.due - now).total_seconds())
                    if verdict.cause is Cause.UNHEALTHY:  # a Machine that is booting is not news
                        self._cluster.events.normal(
                            MACHINES, machine, "DetectedUnhealthy", f"{check_name}: {verdict.why}"
                        )
            # Any Machine's change may end a hold.
            if tally.note(name, verdict, now) or tally.due:
                self._queue.add_after(check_name, GATHER_SECONDS)

    async def _reconcile(self, name: str) -> Outcome:
        check = self._checks.get(name)
        if check is None or check.deleting or healthcheck.PAUSED_ANNOTATION in check.metadata.annotations:
            return None
        tally = self._tallies[name]
        if tally.problem:
            allowed = conditions.unmet(REMEDIATION_ALLOWED, "InvalidSpec", tally.problem, Severity.ERROR)
        else:
            allowed = decisions.permission(check.spec.max_unhealthy, len(tally.verdicts), tally.healthy)
        before = conditions.find(check.status.conditions, REMEDIATION_ALLOWED)
        if allowed.troubled:
            if before is None or before.reason != allowed.reason:
                self._cluster.events.warning(HEALTH_CHECKS, check, "RemediationRestricted", allowed.message)
            await self._publish(check, tally, [allowed])
            return None

        # After a partition Nodes return one by one, and the last few are overdue at the moment that the limit is met.
        recovery = self._recovery_left(check, before)
        patients = [
            (machine, verdict)
            for machine_name, verdict in sorted(tally.due.items())
            if (machine := self._cluster.machines.get(machine_name))
            and not (recovery and verdict.cause is Cause.UNHEALTHY)
        ]
        try:
            found, holds = await self._remediate(check, tally, patients)
        except ApiError as error:
            found, holds = [conditions.unmet(REMEDIATION_PROMPT, "RequestFailed", f"{error} (retrying)")], []
        if recovery:
            holds.insert(0, Hold(RECOVERING.reason, RECOVERING.message, recovery))
        failed = any(condition.troubled for condition in found)
        if holds:  # given twice, the condition would get a new time, and the recovery would start again
            found = [condition for condition in found if condition.type != REMEDIATION_PROMPT]
            found.append(conditions.unmet(REMEDIATION_PROMPT, holds[0].reason, holds[0].message))
        await self._publish(check, tally, [allowed, *found])
        wait = min((hold.seconds for hold in holds), default=None)
        return Retry() if failed else None if wait is None else Recheck(wait)

    def _recovery_left(self, check: HealthCheck, allowed_before: Condition | None) -> float:
        """Read from the status, so that a restart does not cut it short."""
        if allowed_before and allowed_before.reason == "TooManyUnhealthy":
            return RECOVERY.total_seconds()
        held = conditions.find(check.status.conditions, REMEDIATION_PROMPT)
        if held is None or held.reason != RECOVERING.reason:
            return 0
        return max(
            (datetime.fromisoformat(held.last_transition_time) + RECOVERY - self._clock.now()).total_seconds(), 0
        )

    async def _remediate(
        self, check: HealthCheck, tally: Tally, patients: Sequence[Patient]
    ) -> tuple[list[Condition], list[Hold]]:
        def is_healthy(name: str) -> bool:
            return name in tally.verdicts and tally.verdicts[name].healthy

        if template := check.spec.remediation_template:
            return await converge_requests(
                self._cluster, template, [machine for machine, _ in patients], is_healthy
            ), []
        if check.metadata.annotations.get(healthcheck.STRATEGY_ANNOTATION) == healthcheck.BARE_METAL_STRATEGY:
            for machine, _ in patients:
                if not machine.failed:
                    await self._ask_for_reboot(machine)
            patients = [patient for patient in patients if patient[0].failed]
        return [], await self._replace(check, tally, patients)

    async def _replace(self, check: HealthCheck, tally: Tally, patients: Sequence[Patient]) -> list[Hold]:
        """Ask for the deletion of each Machine that has an owner to make another."""
        cluster = self._cluster
        requests, holds = [], []
        any_sick = any(verdict.sick_since for _, verdict in patients)
        probation = Probation(self._judged(tally) if any_sick else (), self._clock.now())
        for machine, verdict in patients:
            assert verdict.cause is not None
            if machine.controller is None:
                message = f"{verdict.why}, but it has no controller to replace it, so {check.name} leaves it"
                cluster.events.normal(MACHINES, machine, "SkippedNoController", message)
                holds.append(Hold("NoController", f"Machine {machine.name}: {message}"))
            else:
                by = Asker(HEALTH_CHECKS.kind, check.name)
                unproven = probation.count_for(machine, verdict)
                requests.append(Disruption(machine, verdict.cause, by, verdict.why, cluster.node_of(machine), unproven))
        return holds + await self._disruptions.delete_each(requests)

    def _judged(self, tally: Tally) -> Iterator[tuple[Machine, Node | None, Verdict]]:
        for name, verdict in tally.verdicts.items():
            if machine := self._cluster.machines.get(name):
                yield machine, self._cluster.node_of(machine), verdict

    def _count_remediation(self, request: Disruption) -> None:
        if request.by.kind == HEALTH_CHECKS.kind and (check := self._checks.get(request.by.name)):
            self._remediations.add(check)

    async def _ask_for_reboot(self, machine: Machine) -> None:
        key, events = healthcheck.BARE_METAL_ANNOTATION, self._cluster.events
        if key in machine.metadata.annotations:
            return
        try:
            with contextlib.suppress(NotFound):
                await self._cluster.machines.update(machine, lambda _: {"metadata": {"annotations": {key: ""}}})
                events.normal(MACHINES, machine, "ExternalAnnotationAdded", f"asked for remediation with {key}")
        except ApiError as error:
            events.warning(MACHINES, machine, "ExternalAnnotationFailed", f"cannot add {key}: {error}")
            raise

    async def _publish(self, check: HealthCheck, tally: Tally, wanted: Sequence[Condition]) -> None:
        total = len(tally.verdicts)
        spare = decisions.limit(check.spec.max_unhealthy, total) - (total - tally.healthy)
        lapsed = OPTIONAL_CONDITIONS - {condition.type for condition in wanted}

        def change(latest: HealthCheck) -> Json | None:
            merged = conditions.merged(latest.status.conditions, wanted, self._clock.now(), lapsed)
            status = HealthCheckStatus(total, tally.healthy, max(spare, 0), merged)
            patch = merge_patch(msgspec.to_builtins(latest.status), msgspec.to_builtins(status))
            return {"status": patch} if patch else None

        await self._checks.update(check, change, "status")
