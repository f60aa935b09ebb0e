"""Keeps the autoscaler's objects as the ClusterAutoscaler asks. It owns them, so they go when it does."""

import asyncio

from msgspec.structs import replace

from nodesmith.admission.autoscaling import check_cluster_autoscaler
from nodesmith.api.autoscaling import CLUSTER_AUTOSCALER_NAME, CLUSTER_AUTOSCALERS, ClusterAutoscaler
from nodesmith.api.findings import Severity
from nodesmith.api.machineset import MachineSet
from nodesmith.api.reasons import AutoscalerEvent
from nodesmith.controllers.autoscaling.clusterautoscaler import objects
from nodesmith.controllers.autoscaling.clusterautoscaler.host import read, read_host
from nodesmith.controllers.autoscaling.clusterautoscaler.objects import DEPLOYMENTS, ManagedObject
from nodesmith.controllers.autoscaling.clusterautoscaler.taints import startup_taints_of
from nodesmith.controllers.autoscaling.clusterautoscaler.workload import NAME
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.settings import Settings
from nodesmith.kube.access import missing_permissions
from nodesmith.kube.discovery import plural_of
from nodesmith.kube.errors import ApiError, Conflict, Forbidden
from nodesmith.kube.events import REMIND_AFTER
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import shortfall
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, changed, updated
from nodesmith.wording import first_few

RESYNC = Recheck(600)  # of what is made for it, only the Deployment is watched
NO_IMAGE = "nothing in the cluster says which image of the autoscaler to run: pass --autoscaler-image to nodesmith run"
NO_RELEASE = (
    "cannot tell whether the autoscaler's image is from OpenShift 4 or 5, which need different flags, so what runs is "
    "left as it is: let any upgrade finish, or drop --autoscaler-image"
)
GRANT = "to deploy the autoscaler, nodesmith needs what examples/autoscaler-permissions.yaml grants, and lacks"
STALLED = {("Progressing", "False"), ("ReplicaFailure", "True")}


class ClusterAutoscalerController:
    """Deploys the cluster autoscaler. Until a ClusterAutoscaler exists, it needs no permission but to look for one."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment, settings: Settings) -> None:
        self._cluster = cluster
        self._env = env
        self._settings = settings
        self._autoscalers = Informer(cluster.client, cluster.clock, CLUSTER_AUTOSCALERS)
        self._deployments = Informer(cluster.client, cluster.clock, DEPLOYMENTS, cluster.namespace, NAME)
        self._deployed = asyncio.Event()
        self._queue = WorkQueue("clusterautoscaler", self._reconcile, cluster.clock, workers=1)
        self._queue.watch(self._autoscalers, when=updated())
        self._queue.watch(self._deployments, keys=lambda _deployment: [CLUSTER_AUTOSCALER_NAME])
        self._passed_taints: list[str] | None = None  # None until there is an autoscaler to pass them to
        self._queue.watch(cluster.machine_sets, keys=self._if_taints_differ, when=changed(_taint_inputs))
        self._queue.watch(cluster.policies, keys=self._if_taints_differ, when=changed(lambda policy: policy.spec))

    def _startup_taints(self) -> list[str]:
        return startup_taints_of(self._cluster.machine_sets, list(self._cluster.policies))

    def _if_taints_differ(self, _changed: object) -> list[str]:
        differ = self._passed_taints is not None and self._passed_taints != self._startup_taints()
        return [CLUSTER_AUTOSCALER_NAME] if differ else []

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._autoscalers.run())
            tasks.create_task(self._queue.run())
            await self._deployed.wait()
            await self._deployments.run()

    async def _reconcile(self, name: str) -> Outcome:
        if (autoscaler := self._autoscalers.get(name)) is None or autoscaler.deleting:
            return None
        # Its Events go to our namespace, as upstream's do, since we may write none elsewhere.
        autoscaler = replace(autoscaler, metadata=replace(autoscaler.metadata, namespace=self._cluster.namespace))
        findings = list(check_cluster_autoscaler(autoscaler))
        for finding in findings:
            self._warn(autoscaler, AutoscalerEvent.FAILED_VALIDATION, str(finding))
        if any(finding.severity is Severity.ERROR for finding in findings):
            return Recheck(REMIND_AFTER)
        try:
            return await self._deploy(autoscaler)
        except Conflict:
            raise
        except ApiError as error:
            # The server names only the first permission, and a quota or a policy refuses in the same way.
            if isinstance(error, Forbidden) and (missing := await self._missing_permissions()):
                self._warn(autoscaler, AutoscalerEvent.MISSING_PERMISSIONS, f"{GRANT}: {first_few(missing, '; ')}")
            else:
                reason = AutoscalerEvent.FAILED_UPDATE if self._deployments.get(NAME) else AutoscalerEvent.FAILED_CREATE
                self._warn(autoscaler, reason, f"{error} (retrying)")
            return Retry()

    async def _deploy(self, autoscaler: ClusterAutoscaler) -> Outcome:
        host = await read_host(self._cluster.client, self._settings, self._env.openshift_platform)
        if not host.image:
            self._warn(autoscaler, AutoscalerEvent.FAILED_CREATE, NO_IMAGE)
            return RESYNC
        if host.openshift and not host.openshift.version:
            self._warn(autoscaler, AutoscalerEvent.UNKNOWN_RELEASE, NO_RELEASE)
            return RESYNC
        self._passed_taints = self._startup_taints()
        taints = tuple(dict.fromkeys((*autoscaler.spec.startup_taints, *self._passed_taints)))
        spec = replace(autoscaler.spec, startup_taints=taints)
        for part in (*objects.essentials(spec, host), *await self._monitors()):
            await self._converge(autoscaler, part)
        self._report_stall(autoscaler)
        return RESYNC

    async def _monitors(self) -> list[ManagedObject]:
        """Return the monitoring objects whose kinds the cluster serves."""
        client, wanted = self._cluster.client, objects.monitoring(self._cluster.namespace)
        return [part for part in wanted if await plural_of(client, part.resource.api_version, part.resource.kind)]

    async def _missing_permissions(self) -> list[str]:
        openshift = self._env.openshift_platform is not None
        needed = objects.deployer_permissions(self._cluster.namespace, await self._monitors(), openshift=openshift)
        return list(map(str, await missing_permissions(self._cluster.client, needed)))

    async def _converge(self, autoscaler: ClusterAutoscaler, part: ManagedObject) -> None:
        client, events, resource = self._cluster.client, self._cluster.events, part.resource
        kind = {"apiVersion": CLUSTER_AUTOSCALERS.api_version, "kind": CLUSTER_AUTOSCALERS.kind}
        owner = {**kind, "name": autoscaler.name, "uid": autoscaler.uid, "controller": True}
        body = part.body | {"metadata": {**part.body.get("metadata", {}), "name": NAME, "ownerReferences": [owner]}}
        if not (live := await read(client, resource.path(part.namespace, NAME))):
            await client.create(resource, part.namespace, body)
            message = f"created {resource.kind} {NAME}"
            events.normal(CLUSTER_AUTOSCALERS, autoscaler, AutoscalerEvent.SUCCESSFUL_CREATE, message)
        elif patch := shortfall(live, body):
            await client.patch(resource, part.namespace, NAME, patch)
            message = f"updated {resource.kind} {NAME}"
            events.normal(CLUSTER_AUTOSCALERS, autoscaler, AutoscalerEvent.SUCCESSFUL_UPDATE, message)
        if resource is DEPLOYMENTS:
            self._deployed.set()

    def _report_stall(self, autoscaler: ClusterAutoscaler) -> None:
        deployment = self._deployments.get(NAME)
        for condition in deployment.status.conditions if deployment else ():
            if (condition.type, condition.status) in STALLED:
                message = f"the Deployment {NAME} is stuck: {condition.message}"
                self._warn(autoscaler, AutoscalerEvent.AUTOSCALER_UNAVAILABLE, message)

    def _warn(self, autoscaler: ClusterAutoscaler, reason: AutoscalerEvent, message: str) -> None:
        self._cluster.events.warning(CLUSTER_AUTOSCALERS, autoscaler, reason, message)


def _taint_inputs(machine_set: MachineSet) -> tuple[object, ...]:
    return machine_set.spec.template.spec.get("taints"), machine_set.metadata.labels
