"""Keeps each check's tally and status, and hands its due Machines to a remedy."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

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
from nodesmith.api.reasons import CommonReason, HealthEvent, HealthReason, Veto
from nodesmith.api.trial import is_trial
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold, guard_held
from nodesmith.controllers.health import decisions
from nodesmith.controllers.health.decisions import RECOVERY, Verdict
from nodesmith.controllers.health.external import converge_requests
from nodesmith.controllers.health.metrics import export_checks
from nodesmith.controllers.health.probation import Probation
from nodesmith.controllers.health.tally import Tally
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.informer import Informer
from nodesmith.kube.patches import status_change
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue
from nodesmith.wording import first_few

GATHER_SECONDS = 1  # many Machines' changes share one status write
RECOVERING = Hold(
    HealthReason.RECOVERING, "many Machines were unhealthy a moment ago; unhealthy Nodes have 2 minutes to recover"
)
OPTIONAL_CONDITIONS = {REMEDIATION_PROMPT, healthcheck.TEMPLATE_AVAILABLE, healthcheck.REQUEST_AVAILABLE}


class Candidate(NamedTuple):
    """A Machine whose remediation is due."""

    machine: Machine
    verdict: Verdict


class HealthController:
    """Carries out each MachineHealthCheck.

    A Machine is assessed whenever it or its Node changes, and when one of its timeouts ends. The verdict goes into the
    `Tally` of each check that selects it, and a pass over a check reads that tally instead of the fleet.
    """

    def __init__(self, cluster: ClusterState, disruptions: DisruptionController) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self._clock = cluster.clock
        self.checks = Informer(cluster.client, cluster.clock, HEALTH_CHECKS, cluster.namespace)
        self._tallies: dict[str, Tally] = {}
        self._node_missed: dict[str, datetime] = {}  # by the Machine's name: since when its Node is missing
        self._began = cluster.clock.now()
        self._remediations = export_checks(self.checks)
        disruptions.on_deleted.append(self._count_remediation)
        self.queue = WorkQueue("health", self._reconcile, cluster.clock, workers=4)
        self.deadlines = WorkQueue("health deadline", self._deadline_passed, cluster.clock, workers=1)
        cluster.machines.on_change(self._machine_changed)
        cluster.nodes.on_change(self._node_changed)
        # A corrected template, or a replacement that joined, may end a hold.
        self.queue.watch(cluster.machine_sets, keys=self._checks_with_work, after=lambda: GATHER_SECONDS)
        self.checks.on_change(self._check_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for job in (self.checks, self.queue, self.deadlines):
                tasks.create_task(job.run())

    def _check_changed(self, old: HealthCheck | None, new: HealthCheck | None) -> None:
        if new is None:
            assert old is not None
            del self._tallies[old.name]
        elif old is None or (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations):
            self._tallies[new.name] = Tally(new)
            for machine in self._cluster.machines:
                self._assess(machine.name)
            self.queue.add(new.name)
        elif self.checks.rewinding:
            self.queue.add(new.name)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if machine := new or old:
            self._assess(machine.name)
            if new is None:
                self.deadlines.add(machine.name)  # drops its timer

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.status.conditions == new.status.conditions:
            return
        if node := new or old:
            for machine in self._cluster.machines_by_node[node.name]:
                self._assess(machine.name)

    def _checks_with_work(self, _changed: MachineSet) -> list[str]:
        return [name for name, tally in self._tallies.items() if tally.due]

    async def _deadline_passed(self, machine_name: str) -> Outcome:
        self._assess(machine_name)
        return None

    def _assess(self, name: str) -> None:
        """Judge the Machine anew for every check, and wake the checks that have something to act on."""
        now = self._clock.now()
        machine = self._cluster.machines.get(name)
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
                self._await_deadline(check_name, machine, verdict, now)
            is_news = tally.note(name, verdict, now)
            if is_news or tally.due:  # any Machine's change may end a hold
                self.queue.add_after(check_name, GATHER_SECONDS)

    def _await_deadline(self, check_name: str, machine: Machine, verdict: Verdict, now: datetime) -> None:
        if verdict.due is None or verdict.due <= now:
            return
        self.deadlines.add_after(machine.name, (verdict.due - now).total_seconds())
        if verdict.cause is Cause.UNHEALTHY:  # a Machine that is booting is not news
            message = f"{check_name}: {verdict.why}"
            self._cluster.events.normal(MACHINES, machine, HealthEvent.DETECTED_UNHEALTHY, message)

    async def _reconcile(self, name: str) -> Outcome:
        check = self.checks.get(name)
        if check is None or check.deleting or healthcheck.PAUSED_ANNOTATION in check.metadata.annotations:
            return None
        tally = self._tallies[name]
        if tally.problem:
            allowed = conditions.unmet(REMEDIATION_ALLOWED, CommonReason.INVALID_SPEC, tally.problem, Severity.ERROR)
        else:
            allowed = decisions.permission(check.spec.max_unhealthy, len(tally.verdicts), tally.healthy)
        if not allowed.troubled:
            return await self._act(check, tally, allowed)
        before = conditions.find(check.status.conditions, REMEDIATION_ALLOWED)
        if before is None or before.reason != allowed.reason:
            self._cluster.events.warning(HEALTH_CHECKS, check, HealthEvent.REMEDIATION_RESTRICTED, allowed.message)
        await self._publish(check, tally, [allowed])
        return None

    async def _act(self, check: HealthCheck, tally: Tally, allowed: Condition) -> Outcome:
        """Remediate what is due, for a check that is within its `maxUnhealthy`."""
        recovery = self._recovery_left(check)
        candidates, held = self._candidates(tally)
        # After a partition Nodes return one by one, and the last few are overdue at the moment that the limit is met.
        if recovery:
            candidates = [candidate for candidate in candidates if candidate.verdict.cause is not Cause.UNHEALTHY]
        try:
            found, holds = await self._remediate(check, tally, candidates)
        except ApiError as error:
            found = [conditions.unmet(REMEDIATION_PROMPT, CommonReason.REQUEST_FAILED, f"{error} (retrying)")]
            holds = []
        if recovery:
            holds.insert(0, Hold(RECOVERING.reason, RECOVERING.message, recovery))
        if held:
            message = first_few([hold.message for hold in held], "; ")
            holds.append(Hold(Veto.HELD, message, min(hold.seconds for hold in held)))
        failed = any(condition.troubled for condition in found)
        if holds:  # given twice, the condition would get a new time, and the recovery would start again
            found = [condition for condition in found if condition.type != REMEDIATION_PROMPT]
            found.append(conditions.unmet(REMEDIATION_PROMPT, holds[0].reason, holds[0].message))
        await self._publish(check, tally, [allowed, *found])
        if failed:
            return Retry()
        return Recheck(min(hold.seconds for hold in holds)) if holds else None

    def _candidates(self, tally: Tally) -> tuple[list[Candidate], list[Hold]]:
        """Return the due Machines that any remedy may touch, and why the others are held."""
        candidates, held = [], []
        for name, verdict in sorted(tally.due.items()):
            if (machine := self._cluster.machines.get(name)) is None:
                continue
            assert verdict.cause is not None
            if hold := guard_held(machine, verdict.cause, None, self._clock.now()):
                held.append(hold)
            else:
                candidates.append(Candidate(machine, verdict))
        return candidates, held

    def _recovery_left(self, check: HealthCheck) -> float:
        """Return the seconds that sick Nodes still have to come back, after too many were unhealthy.

        It is read from the status, so that a restart does not cut it short.
        """
        allowed = conditions.find(check.status.conditions, REMEDIATION_ALLOWED)
        if allowed and allowed.reason == HealthReason.TOO_MANY_UNHEALTHY:
            return RECOVERY.total_seconds()
        held = conditions.find(check.status.conditions, REMEDIATION_PROMPT)
        if held is None or held.reason != HealthReason.RECOVERING:
            return 0
        end = datetime.fromisoformat(held.last_transition_time) + RECOVERY
        return max((end - self._clock.now()).total_seconds(), 0)

    async def _remediate(
        self, check: HealthCheck, tally: Tally, candidates: Sequence[Candidate]
    ) -> tuple[list[Condition], list[Hold]]:
        """Apply the check's remedy: a request to another controller, a reboot of bare metal, or deletion."""
        if template := check.spec.remediation_template:
            sick = [candidate.machine for candidate in candidates]
            return await converge_requests(self._cluster, template, sick, tally.is_healthy), []
        if check.metadata.annotations.get(healthcheck.STRATEGY_ANNOTATION) == healthcheck.BARE_METAL_STRATEGY:
            for candidate in candidates:
                if not candidate.machine.failed:
                    await self._ask_for_reboot(candidate.machine)
            candidates = [candidate for candidate in candidates if candidate.machine.failed]
        return [], await self._replace(check, tally, candidates)

    async def _replace(self, check: HealthCheck, tally: Tally, candidates: Sequence[Candidate]) -> list[Hold]:
        """Ask for the deletion of each Machine that has an owner to make another."""
        cluster = self._cluster
        requests, holds = [], []
        any_sick = any(verdict.sick_since for _, verdict in candidates)
        probation = Probation(self._judged(tally) if any_sick else (), self._clock.now())
        for machine, verdict in candidates:
            assert verdict.cause is not None
            if machine.controller is None:
                message = (
                    f"{verdict.why}, but no MachineSet or other controller would replace it, so {check.name} does not "
                    "delete it"
                )
                cluster.events.normal(MACHINES, machine, HealthEvent.SKIPPED_NO_CONTROLLER, message)
                holds.append(Hold(HealthReason.NO_CONTROLLER, f"Machine {machine.name}: {message}"))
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
        if request.by.kind == HEALTH_CHECKS.kind and (check := self.checks.get(request.by.name)):
            self._remediations.add(check)

    async def _ask_for_reboot(self, machine: Machine) -> None:
        key, events = healthcheck.BARE_METAL_ANNOTATION, self._cluster.events
        if key in machine.metadata.annotations:
            return
        try:
            with contextlib.suppress(NotFound):
                await self._cluster.machines.update(machine, lambda _: {"metadata": {"annotations": {key: ""}}})
                events.normal(
                    MACHINES, machine, HealthEvent.EXTERNAL_ANNOTATION_ADDED, f"asked for remediation with {key}"
                )
        except ApiError as error:
            events.warning(MACHINES, machine, HealthEvent.EXTERNAL_ANNOTATION_FAILED, f"cannot add {key}: {error}")
            raise

    async def _publish(self, check: HealthCheck, tally: Tally, wanted: Sequence[Condition]) -> None:
        total = len(tally.verdicts)
        unhealthy = total - tally.healthy
        remediations_allowed = max(decisions.limit(check.spec.max_unhealthy, total) - unhealthy, 0)
        lapsed = OPTIONAL_CONDITIONS - {condition.type for condition in wanted}

        def change(latest: HealthCheck) -> Json | None:
            merged = conditions.merged(latest.status.conditions, wanted, self._clock.now(), lapsed)
            status = HealthCheckStatus(total, tally.healthy, remediations_allowed, merged)
            return status_change(latest.status, status)

        await self.checks.update(check, change, "status")
