"""Starts the process: its checks, its servers, the Lease, the caches, and then the controllers."""

import asyncio
import contextlib
import socket
import uuid
from typing import Any

import structlog

from nodesmith.api.core import INFRASTRUCTURES
from nodesmith.api.policy import POLICIES
from nodesmith.clock import Clock
from nodesmith.cloud.egress import Egress
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.settings import Settings
from nodesmith.controllers.uninstall.environment import EnvironmentWithKeptCredentials
from nodesmith.errors import UserError
from nodesmith.kube.access import missing_permissions
from nodesmith.kube.client import HttpClient, connect
from nodesmith.kube.credentials import Credentials
from nodesmith.kube.discovery import plural_of
from nodesmith.kube.errors import ApiError
from nodesmith.kube.informer import Informer
from nodesmith.kube.lease import Elector, LeadershipLost
from nodesmith.operator.batching import batch_while_saturated
from nodesmith.operator.controllers import CONTROLLERS, Wiring
from nodesmith.operator.egress import EgressWatcher
from nodesmith.operator.fleet_metrics import export_fleet, export_watches
from nodesmith.operator.master_metrics import export_masters
from nodesmith.operator.monitor import LEADER, Monitor
from nodesmith.operator.permissions import optional_permissions
from nodesmith.operator.policy_metrics import export_policies
from nodesmith.operator.preflight import preflight
from nodesmith.operator.takeover import Takeover
from nodesmith.operator.upstream_leases import LEASE_NAME
from nodesmith.operator.webhooks import Webhooks

log = structlog.get_logger()
POLICY_RECHECK = 5


async def run(settings: Settings, credentials: Credentials, clock: Clock) -> None:
    """Run until cancelled. Raises UserError if the process cannot start, or loses the Lease.

    A standby serves the metrics and the webhooks too. Only the leader runs the controllers.
    """
    monitor = Monitor()
    async with monitor.serving(settings), connect(credentials, clock) as client:
        has_infrastructure = await preflight(client, settings)

        async def stand_by_and_lead() -> None:
            await monitor.ready_during(lambda: _lead(client, clock, settings, has_infrastructure))

        if settings.webhook_port:
            # With a client of their own, the webhooks' reads do not queue behind a scale-up's writes.
            async with connect(credentials, clock) as own_client:
                await Webhooks(own_client, clock, settings, has_infrastructure).serve_during(stand_by_and_lead)
        else:
            await stand_by_and_lead()


async def _lead(client: HttpClient, clock: Clock, settings: Settings, has_infrastructure: bool) -> None:
    """Win our own Lease, take over from upstream's controllers, and then run ours."""
    identity = f"{socket.gethostname()}_{uuid.uuid4()}"
    takeover = Takeover(client, clock, settings, identity, has_infrastructure)

    async def take_over_and_control() -> None:
        await takeover.lead(lambda: _control(client, clock, settings, has_infrastructure))

    try:
        if settings.leader_elect:
            await Elector(client, clock, settings.namespace, LEASE_NAME, identity).lead(take_over_and_control)
        else:
            await take_over_and_control()
    except LeadershipLost as error:
        raise UserError(f"{error}: stopping, so that two leaders never act; start again to stand by") from error


async def _control(client: HttpClient, clock: Clock, settings: Settings, has_infrastructure: bool) -> None:
    """Fill the caches, and then run every controller."""
    cluster = ClusterState(client, clock, settings.namespace)
    cluster.machines.decided_with = [cluster.machine_sets, cluster.policies, cluster.nodes]
    LEADER.offer(lambda: [((), 1)])
    export_watches(cluster.machines, cluster.machine_sets)
    infrastructure = Informer(client, clock, INFRASTRUCTURES, name="cluster")
    tasks = asyncio.TaskGroup()
    env = EnvironmentWithKeptCredentials(cluster, tasks, infrastructure, settings.cluster_id)
    informers: list[Informer[Any]] = [cluster.machines, cluster.machine_sets, cluster.nodes, env.secrets]
    if has_infrastructure:
        informers.append(infrastructure)
    egress = Egress()
    try:
        async with egress.applied(), tasks:
            await _fill_caches(tasks, informers)
            if has_infrastructure:
                await EgressWatcher(client, clock, settings.namespace, egress, env.on_input_change).start(tasks)
            tasks.create_task(cluster.policies.run())
            await _await_policies(cluster, settings)
            export_fleet(cluster.machines, cluster.machine_sets, clock)
            export_policies(cluster)
            export_masters(cluster.machines)
            tasks.create_task(batch_while_saturated(client, clock))
            tasks.create_task(cluster.events.run())
            tasks.create_task(env.kept_credentials.run())
            wiring = Wiring(cluster, env, infrastructure, settings)
            for controller in CONTROLLERS:
                if work := controller.build(wiring):
                    tasks.create_task(work, name=controller.name)
            log.info("controllers started", namespace=settings.namespace, cluster_id=env.cluster_id)
    finally:
        await env.close()


async def _fill_caches(tasks: asyncio.TaskGroup, informers: list[Informer[Any]]) -> None:
    """Start the informers, and await their lists: a controller that saw half the cluster would make Machines twice."""
    for informer in informers:
        tasks.create_task(informer.run())
    for informer in informers:
        await informer.synced.wait()


async def _await_policies(cluster: ClusterState, settings: Settings) -> None:
    """Wait until the MachinePolicies are listed, unless the cluster does not serve that optional kind.

    Without its policy, a set would take a rollout's surge for surplus.
    """
    wanted = optional_permissions(settings)[POLICIES]
    while not cluster.policies.synced.is_set():
        with contextlib.suppress(ApiError):
            if await plural_of(cluster.client, POLICIES.api_version, POLICIES.kind) is None:
                return
            # A standby's permissions may have been checked before the kind was served. A Role that grants nothing on it
            # has begun no rollout, and waiting here would hold the Lease while no controller runs.
            if await missing_permissions(cluster.client, wanted) == wanted:
                log.warning("MachinePolicies are ignored until they may be read", grant="; ".join(map(str, wanted)))
                return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(POLICY_RECHECK):  # Python 3.11's wait_for can lose a cancellation
                await cluster.policies.synced.wait()
