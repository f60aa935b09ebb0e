"""Approves what `decisions` allows, and says why the rest is pending."""

import asyncio
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import structlog

from nodesmith.api.certificates import CSRS, TOKEN_USER_PREFIX, Csr, CsrCondition
from nodesmith.api.core import Json, Node
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.reasons import CsrReason
from nodesmith.cloud.cache import Cache
from nodesmith.controllers.csr import decisions
from nodesmith.controllers.csr.decisions import Approve, AskKubelet, Hold, Kind, Request, Seen, Verdict
from nodesmith.controllers.csr.discovery import discover_reserved
from nodesmith.controllers.csr.renewal import check_renewal
from nodesmith.controllers.csr.rereads import Rereads
from nodesmith.controllers.csr.reserved import Reserved
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.names import addresses, claimed_names
from nodesmith.controllers.state.settings import Approval, Settings
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.events import REPEAT_AFTER
from nodesmith.kube.informer import Informer
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, changed
from nodesmith.kube.store import ALL
from nodesmith.metrics import Sampled

log = structlog.get_logger()

BACKLOG = Sampled("mapi_current_pending_csr", "Recent requests of kubelets that wait for approval.")
BACKLOG_LIMIT = Sampled("mapi_max_pending_csr", "The number of them above which none is approved.")

WORKERS = 16
DIALLERS = 8
QUIET_SECONDS = 10  # most requests that come before their Machine is ready need no Event
RECOUNT_SECONDS = 1
CROWDED_RECHECK = 5
REDISCOVER_SECONDS = 60
CLIENTS_OFF = Hold(
    CsrReason.APPROVAL_DISABLED, "client certificates are not approved, as --approve-certificates is serving"
)
CROWDED = Hold(
    CsrReason.TOO_MANY_PENDING,
    f"pending requests outnumber both Machines and Nodes by over {decisions.BACKLOG_MARGIN}; "
    "find who sends them with `kubectl get csr`, and deny or delete them",
)


@dataclass(frozen=True)
class _Pending:
    csr: Csr
    request: Request | Hold
    since: float


class TokenHolders(Protocol):
    """Knows which Machine each bootstrap token was issued for."""

    async def load(self) -> None:
        """Read the tokens, unless that has been done."""

    def holder(self, token_id: str) -> Machine | None:
        """Return the Machine that the token was issued for. Call `load` first."""


class CsrController:
    """Approves the kubelets' certificate requests that a Machine, or the kubelet's own certificate, vouches for.

    It denies nothing. A request that it cannot approve stays pending, and an Event says why.
    """

    def __init__(
        self, cluster: ClusterState, env: ClusterEnvironment, tokens: TokenHolders, settings: Settings
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._env = env
        self._tokens = tokens
        self._settings = settings
        self._csrs = Informer(cluster.client, cluster.clock, CSRS)
        self._pending: dict[str, _Pending] = {}
        self._by_node_name: dict[str, set[str]] = {}
        self._machines_by_name = cluster.machines.index(claimed_names)
        self._machines_by_address = cluster.machines.index(addresses)
        self._master_nodes = cluster.nodes.index(lambda node: [ALL] if node.control_plane else [])
        self._discoveries = Cache[str, Reserved](cluster.clock, REDISCOVER_SECONDS)
        self._reserved = Reserved()
        self._counted_at, self._crowded = -math.inf, False
        self._queue = WorkQueue("csr", self._reconcile, cluster.clock, workers=WORKERS)
        # Kubelets that do not answer must not hold up the Nodes that are joining.
        self._renewals = WorkQueue("csr-renewal", self._renew, cluster.clock, workers=DIALLERS, longest_retry=600)
        self._rereads = Rereads(cluster, env)
        self._csrs.on_change(self._csr_changed)
        self._queue.watch(cluster.machines, keys=self._requests_about_machine)
        self._queue.watch(cluster.nodes, keys=self._requests_about_node, when=changed(lambda node: node.uid))
        env.on_input_change.append(self._renewals.retry_now)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._csrs.run())
            await self._csrs.synced.wait()
            BACKLOG.offer(lambda: [((), self.backlog()[0])])
            BACKLOG_LIMIT.offer(lambda: [((), self.backlog()[1])])
            tasks.create_task(self._queue.run())
            tasks.create_task(self._renewals.run())
            tasks.create_task(self._rereads.queue.run())

    def backlog(self) -> tuple[int, int]:
        """Return how many requests wait, and the number above which none is approved."""
        limit = decisions.backlog_limit(self._cluster.machines.count(), self._cluster.nodes.count())
        return decisions.backlog(self._csrs, self._clock.now()), limit

    def _csr_changed(self, old: Csr | None, new: Csr | None) -> None:
        if new is not None and new.pending:
            self._take_up(new)
        elif old is not None:
            self._forget(old.name)

    def _take_up(self, csr: Csr) -> None:
        kind = decisions.kind_of(csr)
        if kind is None or csr.name in self._pending:
            return
        request = decisions.examine(kind, csr)
        self._pending[csr.name] = _Pending(csr, request, self._clock.monotonic())
        if isinstance(request, Request):
            self._by_node_name.setdefault(request.identity.node_name, set()).add(csr.name)
        self._queue.add(csr.name)

    def _forget(self, name: str) -> None:
        ended = self._pending.pop(name, None)
        if ended is None or not isinstance(ended.request, Request):
            return
        self._rereads.drop(name)
        node_name = ended.request.identity.node_name
        self._by_node_name[node_name].remove(name)
        if not self._by_node_name[node_name]:
            del self._by_node_name[node_name]

    def _requests_about_machine(self, machine: Machine) -> Iterator[str]:
        if self._by_node_name:  # most of the time nothing is pending, and the names need not be worked out
            for node_name in claimed_names(machine):
                yield from self._by_node_name.get(node_name, ())

    def _requests_about_node(self, node: Node) -> Iterable[str]:
        return self._by_node_name.get(node.name, ())

    async def _reconcile(self, name: str) -> Outcome:
        if (pending := self._pending.get(name)) is None:
            return None
        if isinstance(request := pending.request, Hold):
            return self._hold(pending, request)
        if self._is_crowded():
            return self._hold(pending, CROWDED, CROWDED_RECHECK)
        try:
            if request.kind is Kind.TOKEN:
                await self._tokens.load()
            elif request.kind is Kind.SERVING:
                self._reserved = await self._discoveries.get("", lambda: discover_reserved(self._cluster.client))
            verdict = self._judge(request)
            if isinstance(verdict, Approve):
                verdict = await self._confirm(request, verdict)
            if isinstance(verdict, Hold):
                if verdict.reason == CsrReason.FOREIGN_ADDRESS and verdict.machine and name in self._pending:
                    self._rereads.want(name, verdict.machine, pending.since)
                return self._hold(pending, verdict)
            if isinstance(verdict, Approve):
                await self._approve(pending.csr, verdict)
            elif not self._renewals.is_retrying(name):
                self._renewals.add(name)
        except ApiError as error:
            self._report_failure(pending, error)
            raise
        return None

    async def _renew(self, name: str) -> Outcome:
        pending = self._pending.get(name)
        if pending is None or isinstance(request := pending.request, Hold) or not self._needs_kubelet(request):
            return None
        try:
            verdict = await check_renewal(self._cluster.client, self._env, request.identity)
            if isinstance(verdict, Hold):
                self._hold(pending, verdict)
                return Retry()
            if self._needs_kubelet(request):  # a Machine may have appeared during the handshake
                await self._approve(pending.csr, verdict)
        except ApiError as error:
            self._report_failure(pending, error)
            raise
        return None

    def _needs_kubelet(self, request: Request) -> bool:
        """Say whether only the kubelet can vouch for the request. If not, it goes back to the main queue."""
        if isinstance(self._judge(request), AskKubelet) and not self._is_crowded():
            return True
        self._queue.add(request.csr.name)
        return False

    def _judge(self, request: Request) -> Verdict:
        if request.kind is not Kind.SERVING and self._settings.approve_certificates is not Approval.ALL:
            return CLIENTS_OFF
        identity, cluster = request.identity, self._cluster
        node = cluster.nodes.get(identity.node_name)
        sharers: list[Machine] = []
        for address in (*identity.dns_names, *identity.ips):
            sharers += self._machines_by_address[str(address)]
        if node is not None:
            sharers += cluster.machines_by_provider_id[node.spec.provider_id]
        token_id = request.csr.spec.username.removeprefix(TOKEN_USER_PREFIX)
        seen = Seen(
            node=node,
            namesakes=self._machines_by_name[identity.node_name],
            token_holder=self._tokens.holder(token_id) if request.kind is Kind.TOKEN else None,
            sharers=sharers,
            reserved=self._reserved.with_control_plane(self._master_nodes[ALL]),
        )
        return decisions.judge(request, seen, self._settings.join_window)

    async def _confirm(self, request: Request, approval: Approve) -> Verdict:
        """Judge again by reads that no lagging watch can have misled, since a certificate cannot be taken back."""
        assert approval.machine is not None
        machine, _ = await asyncio.gather(
            self._cluster.machines.refresh(approval.machine.name),
            self._cluster.nodes.refresh(request.identity.node_name),
        )
        if machine is None:
            return Hold(CsrReason.MACHINE_ENDING, f"Machine {approval.machine.name} is gone")
        return self._judge(request)

    async def _approve(self, csr: Csr, approval: Approve) -> None:
        now, message = self._clock.now().replace(microsecond=0), f"Approved by nodesmith: {approval.grounds}"
        condition = CsrCondition("Approved", "True", CsrReason.APPROVED, message, now, now)

        def patch(latest: Csr) -> Json | None:
            return {"status": {"conditions": [*latest.status.conditions, condition]}} if latest.pending else None

        if condition in (await self._csrs.update(csr, patch, "approval")).status.conditions:
            log.info(message, kind=CSRS.kind, name=csr.name, signer=csr.spec.signer_name)

    def _hold(self, pending: _Pending, hold: Hold, recheck: float = REPEAT_AFTER) -> Outcome:
        """Say in Events why the request waits, once it has waited a while. The recheck keeps them from expiring."""
        if (quiet := pending.since + QUIET_SECONDS - self._clock.monotonic()) > 0:
            return Recheck(min(quiet, recheck))
        events = self._cluster.events
        events.warning(CSRS, pending.csr, hold.reason, f"not approved: {hold.message}")
        if hold.machine is not None:
            message = f"the CSR {pending.csr.name} is not approved: {hold.message}"
            events.warning(MACHINES, hold.machine, CsrReason.CERTIFICATE_PENDING, message)
        return Recheck(recheck)

    def _report_failure(self, pending: _Pending, error: ApiError) -> None:
        if not isinstance(error, NotFound):
            self._hold(pending, Hold(CsrReason.FAILED_APPROVE, f"a request to the API server failed: {error}"))

    def _is_crowded(self) -> bool:
        if self._clock.monotonic() - self._counted_at >= RECOUNT_SECONDS:
            waiting, limit = self.backlog()
            self._counted_at, self._crowded = self._clock.monotonic(), waiting > limit
        return self._crowded
