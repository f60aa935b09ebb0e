"""A slow scan for orphans, which counts them, and deletes those that a MachinePolicy asks it to."""

import functools
from collections.abc import Iterator, Sequence
from datetime import timedelta

import msgspec
import structlog

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition, Severity
from nodesmith.api.machine import Machine
from nodesmith.api.policy import POLICIES, MachinePolicy
from nodesmith.clock import jittered
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.orphans import CloudResource
from nodesmith.cloud.provider import Provider
from nodesmith.controllers.orphans.decisions import Assessment, Reason, View, judge
from nodesmith.controllers.orphans.rules import GraceTracker, OrphanRules
from nodesmith.controllers.orphans.scan import Scan, read_view, take_stock, with_strangers
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.kube.errors import ApiError
from nodesmith.kube.meta import Json
from nodesmith.metrics import Counter, Labels, Sampled
from nodesmith.wording import first_few

log = structlog.get_logger()

ORPHANS_CLEARED = "OrphansCleared"
SCAN_EVERY, LOOK_EVERY = 600.0, 30.0
LONGEST_PAUSE = 3600.0  # a cluster that never stops scaling is scanned all the same
SCALE_UP = timedelta(minutes=5)  # for which a new Machine puts a scan off
MOST_ON_RECORD = 1000  # an object's size is limited
MOST_REMEMBERED = 20_000  # deletions; only a scan forgets them otherwise, and there may never be one

ORPHANS = Sampled("nodesmith_orphans", "Cloud resources of the cluster that have no Machine.", ("kind", "reason"))
PROBLEMS = Sampled("nodesmith_orphan_scan_problems", "Things that the last scan for orphans could not read.")
DELETIONS = Counter("nodesmith_orphans_deleted_total", "Orphans that the cloud agreed to delete.", ("kind",))


class OrphanController:
    def __init__(self, cluster: ClusterState, env: ClusterEnvironment, *, metered: bool) -> None:
        """Without metrics or a policy, nobody would hear of a scan, so none is made."""
        self._cluster = cluster
        self._clock = cluster.clock
        self._env = env
        self._metered = metered
        self._ledger = GraceTracker()
        self._findings: list[Assessment] = []
        self._problems: list[str] = []
        self._unchecked: list[str] = []
        self._refusals: dict[str, str] = {}  # by the asset's id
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
                if not (self._metered or self._permits().policies):
                    self._ledger.observe([], self._clock.monotonic(), complete=False)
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
        before = list(cluster.machines)  # one that goes during the scan leaves no orphan
        deleted_before = set(self._seen_deleted)
        stock = await take_stock(before, cluster.machine_sets, self._provider_for)
        view = View(
            cluster_id=self._env.cluster_id,
            machines=[*before, *cluster.machines],
            machine_sets=list(cluster.machine_sets),
            nodes=list(cluster.nodes),
        )
        if findings := self._judge(stock, view, self._permits()):
            view = await with_strangers(view, cluster.client, cluster.namespace)
            findings = self._judge(stock, view, self._permits())
        self._findings = self._ledger.observe(findings, self._clock.monotonic(), complete=not stock.problems)
        for problem in stock.problems:
            if problem not in self._problems:
                log.warning("the scan for orphans is incomplete", problem=problem)
        for omission in stock.unchecked:
            if omission not in self._unchecked:
                log.warning("the scan for orphans leaves something out", problem=omission)
        self._problems, self._unchecked = stock.problems, stock.unchecked
        if not stock.problems:
            for name in deleted_before - {asset.owner for asset in stock.assets.values()}:
                self._seen_deleted.pop(name, None)

        orphans = self._ledger.in_turn(self._findings)
        self._refusals = {each.id: self._refusals[each.id] for each in orphans if each.id in self._refusals}
        permits = self._permits()
        for asset in orphans:
            due = self._ledger.is_due(asset, permits, self._clock.monotonic())
            if due and not await self._try_delete(asset, stock):
                break
        for policy in (permits := self._permits()).policies:
            condition, leaks = self._condition(policy, permits), self._leaks(policy, permits, stock)
            change = functools.partial(self._status_patch, condition, leaks)
            await cluster.policies.update(policy, change, "status")

    async def _try_delete(self, asset: CloudResource, stock: Scan) -> bool:
        """False if the API server contradicts the caches, which puts the whole scan in doubt."""
        register, what = stock.resource_listers[asset.id], f"the {asset.kind} {asset.name} ({asset.id})"
        covering = self._permits().covering(asset)
        try:
            if (current := await register.read(asset)) != asset:
                if current:
                    self._refusals[asset.id] = f"{what} was spared, as it has changed since it was listed"
                return True
            if not await self._is_still_due(asset, stock):
                return False
            self._ledger.charge(asset, self._clock.monotonic())
            await register.delete(asset)
        except CloudError as error:
            self._refusals[asset.id] = message = f"cannot delete {what}: {error}"
            for policy in covering:
                self._cluster.events.warning(POLICIES, policy, "FailedDeleteOrphan", message)
            return True
        self._ledger.note_deleted(asset)
        self._refusals.pop(asset.id, None)
        self._findings = [each for each in self._findings if each.asset.id != asset.id]
        DELETIONS.add(asset.kind)
        for policy in covering:
            message = f"Deleted {what}, which had the {asset.evidence} and no Machine"
            self._cluster.events.warning(POLICIES, policy, "OrphanDeleted", message)
        return True

    async def _is_still_due(self, asset: CloudResource, stock: Scan) -> bool:
        """By direct reads: a cache may be hours behind an API server that it cannot reach."""
        client, namespace = self._cluster.client, self._cluster.namespace
        view = await read_view(client, namespace, self._env.cluster_id)
        permits = OrphanRules(await client.list(POLICIES, namespace), view.machine_sets, self._seen_deleted)
        orphaned = any(each.orphan and each.asset == asset for each in self._judge(stock, view, permits))
        return orphaned and self._ledger.is_due(asset, permits, self._clock.monotonic())

    def _judge(self, stock: Scan, view: View, permits: OrphanRules) -> list[Assessment]:
        return judge(stock.assets.values(), view, self._clock.now(), permits.cap)

    def _condition(self, policy: MachinePolicy, permits: OrphanRules) -> Condition:
        covered = [each for each in self._findings if policy in permits.covering(each.asset)]
        if refusals := sorted(self._refusals[each.asset.id] for each in covered if each.asset.id in self._refusals):
            return conditions.unmet(ORPHANS_CLEARED, "DeletionFailed", first_few(refusals, "; "))
        if held := [each for each in covered if each.reason in (Reason.TOO_MANY, Reason.UNVERIFIED)]:
            return conditions.unmet(ORPHANS_CLEARED, held[0].reason, f"keeping {_named(held)}: {held[0].message}")
        orphans = [each for each in covered if each.orphan]
        if reported := [each for each in orphans if permits.objection(each.asset)]:
            message = f"no Machine has {_named(reported)}, and {permits.objection(reported[0].asset)}"
            return conditions.unmet(ORPHANS_CLEARED, "Reported", f"{message}; see `nodesmith orphans`")
        if orphans:
            pace = f"at most {permits.cap} in {permits.grace / 60:g} minutes"
            message = f"{_named(orphans)} will be deleted after the grace period, {pace}"
            return conditions.unmet(ORPHANS_CLEARED, "AwaitingDeletion", message, Severity.INFO)
        if self._problems:
            return conditions.unmet(ORPHANS_CLEARED, "ScanIncomplete", first_few(self._problems, "; "))
        remarks = [f"keeping {_named(covered)}; see `nodesmith orphans`"] if covered else []
        return conditions.met(ORPHANS_CLEARED, first_few([*remarks, *self._unchecked], "; "))

    def _leaks(self, policy: MachinePolicy, permits: OrphanRules, stock: Scan) -> list[str]:
        """Stored, so that the next process and `nodesmith orphans` know what this one saw."""
        found = {each.asset.id for each in self._findings if permits.is_known_leak(each.asset)}
        unread = set(policy.status.leaks) - stock.assets.keys() if stock.problems else set()
        return sorted(found | unread)[:MOST_ON_RECORD]

    async def _withdraw_conditions(self) -> None:
        for policy in self._cluster.policies:
            if policy.spec.orphans is None and conditions.find(policy.status.conditions, ORPHANS_CLEARED):
                await self._cluster.policies.update(policy, functools.partial(self._status_patch, None, []), "status")

    def _status_patch(self, condition: Condition | None, leaks: list[str], policy: MachinePolicy) -> Json | None:
        current, now = policy.status.conditions, self._clock.now()
        wanted = conditions.merged(
            current, [condition] if condition else [], now, () if condition else [ORPHANS_CLEARED]
        )
        if (set(wanted), set(leaks)) == (set(current), set(policy.status.leaks)):
            return None
        return {"status": {"conditions": msgspec.to_builtins(wanted), "leaks": leaks or None}}

    def _permits(self) -> OrphanRules:
        return OrphanRules(self._cluster.policies, self._cluster.machine_sets, self._seen_deleted)

    def _is_scaling_up(self) -> bool:
        since = self._clock.now() - SCALE_UP
        return any((machine.metadata.creation_timestamp or since) > since for machine in self._cluster.machines)

    def _counts(self) -> Iterator[tuple[Labels, float]]:
        return (((each.asset.kind, each.reason), 1) for each in self._findings)

    async def _provider_for(self, machine: Machine) -> Provider:
        return (await self._env.provider_for(machine))[1]


def _named(findings: Sequence[Assessment]) -> str:
    return first_few(sorted(f"{each.asset.kind} {each.asset.name or each.asset.id}" for each in findings))
