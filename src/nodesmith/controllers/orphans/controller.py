"""Scans slowly for orphans, counts them, and deletes those that a MachinePolicy asks it to."""

import functools
from collections.abc import Iterator, Sequence
from datetime import timedelta

import msgspec
import structlog

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition, Severity
from nodesmith.api.machine import Machine
from nodesmith.api.policy import ORPHANS_CLEARED, POLICIES, MachinePolicy
from nodesmith.api.reasons import OrphanReason, PolicyEvent, SweepReason
from nodesmith.clock import jittered
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.orphans import CloudResource
from nodesmith.cloud.provider import Provider
from nodesmith.controllers.orphans.decisions import Assessment, View, judge
from nodesmith.controllers.orphans.rules import GraceTracker, OrphanRules
from nodesmith.controllers.orphans.scan import Scan, read_view, scan_clouds, with_other_machines
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.kube.errors import ApiError
from nodesmith.kube.meta import Json
from nodesmith.metrics import Counter, Labels, Sampled
from nodesmith.wording import first_few

log = structlog.get_logger()

SCAN_EVERY = 600.0
LOOK_EVERY = 30.0  # whether a scan is due
LONGEST_PAUSE = 3600.0  # a cluster that never stops scaling is scanned all the same
SCALE_UP = timedelta(minutes=5)  # for which a new Machine puts a scan off
MOST_ON_RECORD = 1000  # an object's size is limited
MOST_REMEMBERED = 20_000  # deletions; only a scan forgets them otherwise, and there may never be one

ORPHANS = Sampled("nodesmith_orphans", "Cloud resources of the cluster that have no Machine.", ("kind", "reason"))
PROBLEMS = Sampled("nodesmith_orphan_scan_problems", "Things that the last scan for orphans could not read.")
DELETIONS = Counter("nodesmith_orphans_deleted_total", "Orphans that the cloud agreed to delete.", ("kind",))


class OrphanController:
    """Looks for the cluster's cloud resources that have no Machine, about every ten minutes.

    Without metrics or a policy, nobody would hear of a scan, so none is made.
    """

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment, *, metered: bool) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._env = env
        self._metered = metered
        self._grace = GraceTracker()
        self._findings: list[Assessment] = []
        self._problems: list[str] = []
        self._unchecked: list[str] = []
        self._refusals: dict[str, str] = {}  # by the resource's id
        self._seen_deleted: dict[str, None] = {}  # Machines' names, oldest first
        cluster.machines.on_change(self._machine_changed)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        # One that a restore takes away vanishes without ever having been deleted.
        if old and old.deleting and new is None:
            self._seen_deleted[old.name] = None
            if len(self._seen_deleted) > MOST_REMEMBERED:
                del self._seen_deleted[next(iter(self._seen_deleted))]
        elif new and not new.deleting:
            self._seen_deleted.pop(new.name, None)

    async def run(self) -> None:
        ORPHANS.offer(self._counts)
        PROBLEMS.offer(lambda: [((), len(self._problems))])
        due = self._clock.monotonic() + SCAN_EVERY
        while True:
            await self._clock.sleep(LOOK_EVERY)
            overdue = self._clock.monotonic() - due
            try:
                if not (self._metered or self._rules().policies):
                    self._grace.observe([], self._clock.monotonic(), complete=False)
                elif overdue >= 0 and (overdue >= LONGEST_PAUSE or not self._is_scaling_up()):
                    due = self._clock.monotonic() + jittered(SCAN_EVERY)
                    await self._scan()
                await self._withdraw_conditions()
            except (ApiError, msgspec.ValidationError) as error:
                log.warning("the scan for orphans stopped; it will be tried again", error=str(error))
            except Exception:
                log.exception("the scan for orphans crashed")

    async def _scan(self) -> None:
        cluster = self._cluster
        machines_before = list(cluster.machines)  # one that goes during the scan leaves no orphan
        deleted_before = set(self._seen_deleted)
        scan = await scan_clouds(machines_before, cluster.machine_sets, self._provider_for)
        findings = await self._assess(scan, machines_before)
        self._findings = self._grace.observe(findings, self._clock.monotonic(), complete=not scan.problems)
        self._note_gaps(scan)
        if not scan.problems:  # a deleted Machine that left nothing behind can be forgotten
            for name in deleted_before - {resource.owner for resource in scan.resources.values()}:
                self._seen_deleted.pop(name, None)
        await self._delete_due(scan)
        await self._publish(scan)

    async def _assess(self, scan: Scan, machines_before: Sequence[Machine]) -> list[Assessment]:
        """Judge by the caches. Machines elsewhere are read only if something has no Machine here."""
        cluster = self._cluster
        view = View(
            cluster_id=self._env.cluster_id,
            machines=[*machines_before, *cluster.machines],
            machine_sets=list(cluster.machine_sets),
            nodes=list(cluster.nodes),
        )
        if not self._judge(scan, view, self._rules()):
            return []
        view = await with_other_machines(view, cluster.client, cluster.namespace)
        return self._judge(scan, view, self._rules())

    def _note_gaps(self, scan: Scan) -> None:
        """Remember what the scan could not read, and log what is new of that."""
        for problem in scan.problems:
            if problem not in self._problems:
                log.warning("the scan for orphans is incomplete", problem=problem)
        for omission in scan.unchecked:
            if omission not in self._unchecked:
                log.warning("the scan for orphans leaves something out", problem=omission)
        self._problems, self._unchecked = scan.problems, scan.unchecked

    async def _delete_due(self, scan: Scan) -> None:
        orphans = self._grace.in_deletion_order(self._findings)
        self._refusals = {orphan.id: self._refusals[orphan.id] for orphan in orphans if orphan.id in self._refusals}
        rules = self._rules()
        for orphan in orphans:
            due = self._grace.is_due(orphan, rules, self._clock.monotonic())
            if due and not await self._try_delete(orphan, scan):
                break

    async def _publish(self, scan: Scan) -> None:
        rules = self._rules()
        for policy in rules.policies:
            condition, leaks = self._condition(policy, rules), self._leaks(policy, rules, scan)
            change = functools.partial(self._status_patch, condition, leaks)
            await self._cluster.policies.update(policy, change, "status")

    async def _try_delete(self, resource: CloudResource, scan: Scan) -> bool:
        """Delete an orphan if direct reads confirm it.

        Return False if the API server contradicts the caches, which puts the whole scan in doubt.
        """
        lister = scan.resource_listers[resource.id]
        what = f"the {resource.kind} {resource.name} ({resource.id})"
        covering = self._rules().covering(resource)
        try:
            current = await lister.read(resource)
            if current != resource:
                if current:
                    self._refusals[resource.id] = f"{what} was spared, as it has changed since it was listed"
                return True
            if not await self._is_still_due(resource, scan):
                return False
            self._grace.charge(resource, self._clock.monotonic())
            await lister.delete(resource)
        except CloudError as error:
            self._refusals[resource.id] = message = f"cannot delete {what}: {error}"
            for policy in covering:
                self._cluster.events.warning(POLICIES, policy, PolicyEvent.FAILED_DELETE_ORPHAN, message)
            return True
        self._grace.note_deleted(resource)
        self._refusals.pop(resource.id, None)
        self._findings = [finding for finding in self._findings if finding.resource.id != resource.id]
        DELETIONS.add(resource.kind)
        for policy in covering:
            message = f"Deleted {what}, which had the {resource.evidence} and no Machine"
            self._cluster.events.warning(POLICIES, policy, PolicyEvent.ORPHAN_DELETED, message)
        return True

    async def _is_still_due(self, resource: CloudResource, scan: Scan) -> bool:
        """Judge the orphan again by direct reads, as a cache may be hours behind an API server that it cannot reach."""
        client, namespace = self._cluster.client, self._cluster.namespace
        view = await read_view(client, namespace, self._env.cluster_id)
        rules = OrphanRules(await client.list(POLICIES, namespace), view.machine_sets, self._seen_deleted)
        orphaned = any(finding.orphan and finding.resource == resource for finding in self._judge(scan, view, rules))
        return orphaned and self._grace.is_due(resource, rules, self._clock.monotonic())

    def _judge(self, scan: Scan, view: View, rules: OrphanRules) -> list[Assessment]:
        return judge(scan.resources.values(), view, self._clock.now(), rules.cap)

    def _condition(self, policy: MachinePolicy, rules: OrphanRules) -> Condition:
        """Return the policy's condition `OrphansCleared`, with the gravest thing that the scan found."""
        covered = [finding for finding in self._findings if policy in rules.covering(finding.resource)]
        ids = [finding.resource.id for finding in covered]
        if refusals := sorted(self._refusals[key] for key in ids if key in self._refusals):
            return conditions.unmet(ORPHANS_CLEARED, SweepReason.DELETION_FAILED, first_few(refusals, "; "))
        in_doubt = (OrphanReason.TOO_MANY, OrphanReason.UNVERIFIED)
        if held := [finding for finding in covered if finding.reason in in_doubt]:
            return conditions.unmet(ORPHANS_CLEARED, held[0].reason, f"keeping {_named(held)}: {held[0].message}")
        orphans = [finding for finding in covered if finding.orphan]
        if reported := [finding for finding in orphans if rules.objection(finding.resource)]:
            message = f"no Machine has {_named(reported)}, and {rules.objection(reported[0].resource)}"
            return conditions.unmet(ORPHANS_CLEARED, SweepReason.REPORTED, f"{message}; see `nodesmith orphans`")
        if orphans:
            pace = f"at most {rules.cap} in {rules.grace / 60:g} minutes"
            message = f"{_named(orphans)} will be deleted after the grace period, {pace}"
            return conditions.unmet(ORPHANS_CLEARED, SweepReason.AWAITING_DELETION, message, Severity.INFO)
        if self._problems:
            return conditions.unmet(ORPHANS_CLEARED, SweepReason.SCAN_INCOMPLETE, first_few(self._problems, "; "))
        remarks = [f"keeping {_named(covered)}; see `nodesmith orphans`"] if covered else []
        return conditions.met(ORPHANS_CLEARED, first_few([*remarks, *self._unchecked], "; "))

    def _leaks(self, policy: MachinePolicy, rules: OrphanRules, scan: Scan) -> list[str]:
        """Return the ids of the known leaks. They are stored, for the next process and for `nodesmith orphans`."""
        found = {finding.resource.id for finding in self._findings if rules.is_known_leak(finding.resource)}
        unread = set(policy.status.leaks) - scan.resources.keys() if scan.problems else set()
        return sorted(found | unread)[:MOST_ON_RECORD]

    async def _withdraw_conditions(self) -> None:
        for policy in self._cluster.policies:
            if policy.spec.orphans is None and conditions.find(policy.status.conditions, ORPHANS_CLEARED):
                await self._cluster.policies.update(policy, functools.partial(self._status_patch, None, []), "status")

    def _status_patch(self, condition: Condition | None, leaks: list[str], policy: MachinePolicy) -> Json | None:
        current, now = policy.status.conditions, self._clock.now()
        if condition:
            wanted = conditions.merged(current, [condition], now)
        else:
            wanted = conditions.merged(current, [], now, without=[ORPHANS_CLEARED])
        if (set(wanted), set(leaks)) == (set(current), set(policy.status.leaks)):
            return None
        return {"status": {"conditions": msgspec.to_builtins(wanted), "leaks": leaks or None}}

    def _rules(self) -> OrphanRules:
        return OrphanRules(self._cluster.policies, self._cluster.machine_sets, self._seen_deleted)

    def _is_scaling_up(self) -> bool:
        since = self._clock.now() - SCALE_UP
        return any((machine.metadata.creation_timestamp or since) > since for machine in self._cluster.machines)

    def _counts(self) -> Iterator[tuple[Labels, float]]:
        return (((finding.resource.kind, finding.reason), 1) for finding in self._findings)

    async def _provider_for(self, machine: Machine) -> Provider:
        return (await self._env.provider_for(machine))[1]


def _named(findings: Sequence[Assessment]) -> str:
    resources = [finding.resource for finding in findings]
    return first_few(sorted(f"{resource.kind} {resource.name or resource.id}" for resource in resources))
