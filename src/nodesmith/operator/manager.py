"""Runs all the controllers in one process."""

import asyncio
import contextlib
import functools
import socket
import uuid
from typing import Any

import structlog

from nodesmith.api.core import INFRASTRUCTURES
from nodesmith.api.policy import POLICIES
from nodesmith.clock import Clock
from nodesmith.cloud.egress import Egress
from nodesmith.controllers.autoscaling.capacity.controller import CapacityController
from nodesmith.controllers.autoscaling.clusterautoscaler.controller import ClusterAutoscalerController
from nodesmith.controllers.autoscaling.machineautoscaler.controller import MachineAutoscalerController
from nodesmith.controllers.controlplane.controller import ControlPlaneController
from nodesmith.controllers.csr.controller import CsrController
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.drain.controller import DrainController
from nodesmith.controllers.health.controller import HealthController
from nodesmith.controllers.join.tokens import BootstrapTokens
from nodesmith.controllers.join.userdata import UserDataRenderer
from nodesmith.controllers.machine.controller import MachineController
from nodesmith.controllers.machineset.controller import MachineSetController
from nodesmith.controllers.nodelink.controller import NodeLinkController
from nodesmith.controllers.orphans.controller import OrphanController
from nodesmith.controllers.policy.controller import PolicyController
from nodesmith.controllers.policy.scale_down import ScaleDownGuard
from nodesmith.controllers.policy.vetting import FallbackVetting
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.settings import Approval, Settings
from nodesmith.controllers.trial import TrialController
from nodesmith.controllers.uninstall.environment import EnvironmentWithKeptCredentials
from nodesmith.controllers.uninstall.guard import RemovalGuard
from nodesmith.errors import UserError
from nodesmith.kube.client import Client, connect
from nodesmith.kube.credentials import Credentials
from nodesmith.kube.discovery import plural_of
from nodesmith.kube.errors import ApiError
from nodesmith.kube.informer import Informer
from nodesmith.kube.lease import Elector, Job, LeadershipLost
from nodesmith.operator.egress import EgressWatcher
from nodesmith.operator.fleet_metrics import export_fleet, export_watches
from nodesmith.operator.monitor import LEADER, Monitor
from nodesmith.operator.preflight import preflight
from nodesmith.operator.standby import StandbyMover
from nodesmith.operator.takeover import Takeover
from nodesmith.operator.upstream_leases import LEASE_NAME
from nodesmith.operator.webhooks import Webhooks

log = structlog.get_logger()
POLICY_RECHECK = 5


async def run(settings: Settings, credentials: Credentials, clock: Clock) -> None:
    """Runs until it is cancelled. Raises UserError if it cannot start, or loses the Lease."""
    monitor = Monitor()
    async with monitor.serving(settings), connect(credentials, clock) as client:
        has_infrastructure = await preflight(client, settings)
        work = functools.partial(_control, client, clock, settings, has_infrastructure)
        work = functools.partial(_lead, client, clock, settings, has_infrastructure, work)
        work = functools.partial(monitor.ready_during, work)
        if settings.webhook_port:
            await Webhooks(client, clock, settings, has_infrastructure).serve_during(work)
        else:
            await work()


async def _lead(client: Client, clock: Clock, settings: Settings, has_infrastructure: bool, work: Job) -> None:
    identity = f"{socket.gethostname()}_{uuid.uuid4()}"
    work = functools.partial(Takeover(client, clock, settings, identity, has_infrastructure).lead, work)
    if settings.leader_elect:
        work = functools.partial(Elector(client, clock, settings.namespace, LEASE_NAME, identity).lead, work)
    try:
        await work()
    except LeadershipLost as error:
        raise UserError(f"{error}: stopping, so that two leaders never act; start again to stand by") from error


async def _await_policies(cluster: ClusterState) -> None:
    """Without its policy, a set would take a rollout's surge for surplus. The kind is optional, though."""
    while not cluster.policies.synced.is_set():
        with contextlib.suppress(ApiError):
            if await plural_of(cluster.client, POLICIES.api_version, POLICIES.kind) is None:
                return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(POLICY_RECHECK):  # Python 3.11's wait_for can lose a cancellation
                await cluster.policies.synced.wait()


async def _control(client: Client, clock: Clock, settings: Settings, has_infrastructure: bool) -> None:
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
            for informer in informers:
                tasks.create_task(informer.run())
            # A controller that saw half the cluster would make Machines that already exist.
            for informer in informers:
                await informer.synced.wait()
            if has_infrastructure:
                await EgressWatcher(client, clock, settings.namespace, egress, env.on_input_change).start(tasks)
            tasks.create_task(cluster.policies.run())
            await _await_policies(cluster)
            export_fleet(cluster.machines, cluster.machine_sets, clock)
            tasks.create_task(cluster.events.run())
            tasks.create_task(RemovalGuard(cluster).queue.run())
            tasks.create_task(env.kept_credentials.run())
            tokens = BootstrapTokens(cluster, settings.join_window)
            env.user_data_renderer = UserDataRenderer(cluster, tokens, settings.approve_certificates).render
            tasks.create_task(tokens.run())
            if settings.approve_certificates is not Approval.NONE:
                tasks.create_task(CsrController(cluster, env, tokens, settings).run())
            tasks.create_task(MachineController(cluster, env).run())
            tasks.create_task(DrainController(cluster).queue.run())
            disruptions = DisruptionController(cluster)
            tasks.create_task(disruptions.queue.run())
            sets = MachineSetController(cluster, disruptions)
            tasks.create_task(sets.queue.run())
            tasks.create_task(PolicyController(cluster, sets, disruptions, lambda: env.context).queue.run())
            tasks.create_task(TrialController(cluster, disruptions).queue.run())
            tasks.create_task(ScaleDownGuard(cluster).queue.run())
            tasks.create_task(FallbackVetting(cluster, env).queue.run())
            tasks.create_task(NodeLinkController(cluster, lambda: env.cluster_id).queue.run())
            tasks.create_task(OrphanController(cluster, env, metered=bool(settings.metrics_port)).run())
            tasks.create_task(HealthController(cluster, disruptions).run())
            tasks.create_task(ControlPlaneController(cluster, disruptions, infrastructure, settings.cluster_id).run())
            capacity = CapacityController(cluster, env).queue
            tasks.create_task(capacity.run())
            tasks.create_task(MachineAutoscalerController(cluster, capacity.is_pending).run())
            tasks.create_task(ClusterAutoscalerController(cluster, env, settings).run())
            tasks.create_task(StandbyMover(cluster, socket.gethostname()).queue.run())
            log.info("controllers started", namespace=settings.namespace, cluster_id=env.cluster_id)
    finally:
        await env.close()
