"""Simulated kubelets, one for each running instance. They join and report as real ones do, and run no containers."""

import asyncio
import contextlib
import ipaddress
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

import aiohttp

from nodesmith.api.core import NODES, Node
from nodesmith.clock import Clock
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Object, Resource
from nodesmith.sandbox import reports
from nodesmith.sandbox.clouds import Cloud, Guest
from nodesmith.sandbox.control_plane import ControlPlane
from nodesmith.sandbox.enrolment import Accounts, Enrolment
from nodesmith.sandbox.reports import BoundPod

PODS = Resource("v1", "Pod", "pods", BoundPod)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", Object)
LEASE_NAMESPACE = "kube-node-lease"
POD_RANGE = ipaddress.IPv4Network("127.128.0.0/16")

SYNC_SECONDS = 0.5
HEARTBEAT = timedelta(seconds=10)
STATUS_REPORT = timedelta(minutes=5)


class Kubelet:
    """Plays one instance's kubelet.

    It registers once. Like a real one, it does not bring back a Node that someone deleted.
    """

    def __init__(self, guest: Guest, client: Client, clock: Clock, pod_ips: Iterator[str]) -> None:
        self._guest = guest
        self._client = client
        self._clock = clock
        self._pod_ips = pod_ips
        self._registered = False
        self._last_report = clock.now()
        self._last_heartbeat: datetime | None = None

    async def sync(self, node: Node | None, pods: Sequence[BoundPod]) -> None:
        now = self._clock.now()
        if not self._registered:
            with contextlib.suppress(Conflict):  # the instance was stopped, and has started again
                await self._client.create(NODES, "", reports.node(self._guest, now))
            self._registered = True
        if node is not None:
            with contextlib.suppress(NotFound):
                await self._heartbeat(node, now)
                await self._report(node, now)
        for pod in pods:
            with contextlib.suppress(NotFound, Conflict):  # the next list shows what became of it
                if pod.deleting:
                    await self._stop(pod)
                elif pod.should_start:
                    await self._start(pod, now)

    async def _heartbeat(self, node: Node, now: datetime) -> None:
        if self._last_heartbeat is not None and now - self._last_heartbeat < HEARTBEAT:
            return
        self._last_heartbeat = now
        lease = reports.lease(node, now)
        try:
            await self._client.patch(LEASES, LEASE_NAMESPACE, node.name, lease)
        except NotFound:
            await self._client.create(LEASES, LEASE_NAMESPACE, lease)

    async def _report(self, node: Node, now: datetime) -> None:
        ready, readiness = not reports.is_told_to_fail(node), node.readiness
        since = readiness.last_transition_time if readiness and readiness.status == str(ready) else None
        if since is None or now - self._last_report >= STATUS_REPORT:
            self._last_report = now
            status = reports.node_status(self._guest, since=since or now, now=now, ready=ready)
            own = {condition["type"] for condition in status["conditions"]}
            status["conditions"] += [each for each in node.status.conditions if each.type not in own]
            await self._client.patch(NODES, "", node.name, {"status": status}, "status")

    async def _start(self, pod: BoundPod, now: datetime) -> None:
        host_ip = self._guest.addresses[0].address
        pod_ip = pod.status.pod_ip or (host_ip if pod.spec.host_network else next(self._pod_ips))
        patch = {
            "metadata": {"resourceVersion": pod.metadata.resource_version},
            "status": reports.running_pod_status(pod, host_ip, pod_ip, now),
        }
        await self._client.patch(PODS, pod.namespace, pod.name, patch, "status")

    async def _stop(self, pod: BoundPod) -> None:
        if pod.metadata.deletion_grace_period_seconds != 0:  # else only a finalizer holds it
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
            await self._client.request("DELETE", PODS.path(pod.namespace, pod.name), options)


async def run_kubelets(
    cloud: Cloud, plane: ControlPlane, admin: Client, clock: Clock, note: Callable[[str], None]
) -> None:
    """Run a kubelet for each instance, for as long as that runs. What follows is up to the real controllers.

    Each writes as its own Node. To save requests, they share the administrator's view of Nodes and pods.
    """
    nodes = Informer(admin, clock, NODES)
    pod_ips = map(str, itertools.cycle(POD_RANGE.hosts()))
    kubelets: dict[Guest, Kubelet] = {}
    http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    async with http, asyncio.TaskGroup() as tasks:
        tasks.create_task(nodes.run())
        accounts = Accounts(plane, http, clock)
        bootstrapper = await accounts.bootstrapper(admin)
        enrolments: defaultdict[str, Enrolment] = defaultdict(lambda: Enrolment(accounts, bootstrapper))

        async def tend(guest: Guest, pods: Sequence[BoundPod]) -> None:
            enrolment = enrolments[guest.provider_id]
            if client := await enrolment.client(guest):
                kubelet = kubelets.setdefault(guest, Kubelet(guest, client, clock, pod_ips))
                await kubelet.sync(nodes.get(guest.node_name), pods)
                await enrolment.ask_to_serve(guest, client)

        while True:
            guests = await cloud.guests()
            for stopped in kubelets.keys() - guests:
                del kubelets[stopped]
            pods: defaultdict[str, list[BoundPod]] = defaultdict(list)
            with _noting_failure(note):
                for pod in await admin.list(PODS, fieldSelector="spec.nodeName!="):
                    pods[pod.spec.node_name].append(pod)
            for guest in guests:
                with _noting_failure(note):
                    await tend(guest, pods[guest.node_name])
            await clock.sleep(SYNC_SECONDS)


@contextlib.contextmanager
def _noting_failure(note: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        note(f"a kubelet's request failed, and will be tried again: {error}")
