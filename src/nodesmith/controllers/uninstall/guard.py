"""Keeps a guard on the namespace and the CRDs for as long as there are Machines.

The manifests hold the same guard, but `kubectl delete -f` removes that one, and admission cannot protect a policy. This
one is in no manifest, so it stays when nodesmith is removed from a cluster that has Machines.
"""

import contextlib

import structlog

from nodesmith.api.machine import Machine
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.uninstall.permissions import guard_permissions
from nodesmith.controllers.uninstall.policies import (
    ADMISSION_POLICIES,
    BINDINGS,
    Specified,
    machine_guard,
    standing_name,
)
from nodesmith.kube.errors import Forbidden, NotFound
from nodesmith.kube.meta import Resource, shortfall
from nodesmith.kube.queue import Outcome, Recheck, WorkQueue

log = structlog.get_logger()

LOOK_AGAIN = 300


class RemovalGuard:
    """Installs the guard when the first Machine comes, and removes it when the last has gone."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._name = standing_name(cluster.namespace)
        self._warned = False
        self.queue = WorkQueue("removal-guard", self._reconcile, cluster.clock, workers=1)
        self.queue.add(self._name)
        self.queue.watch(cluster.machines, keys=lambda _machine: [self._name], when=self._is_first_or_last)

    def _is_first_or_last(self, old: Machine | None, new: Machine | None) -> bool:
        """Say whether the first Machine has come, or the last one has gone."""
        count = self._cluster.machines.count()
        return (old is None and count == 1) or (new is None and count == 0)

    async def _reconcile(self, _name: str) -> Outcome:
        wanted = self._cluster.machines.count() > 0
        try:
            await (self._install() if wanted else self._remove())
        except (Forbidden, NotFound) as error:  # an older Role, or a Kubernetes without admission policies
            if wanted and not self._warned:
                self._warned = True
                grant = "; ".join(map(str, guard_permissions(self._cluster.namespace)))
                log.warning("cannot guard the namespace and the CRDs against deletion", error=str(error), grant=grant)
        return Recheck(LOOK_AGAIN) if wanted else None

    async def _install(self) -> None:
        bodies = machine_guard(self._name, self._cluster.namespace)
        for resource, body in zip((ADMISSION_POLICIES, BINDINGS), bodies, strict=True):
            live = await self._read(resource)
            if live is None or shortfall(live.spec, body["spec"]):
                await self._cluster.client.apply(resource, "", body)

    async def _remove(self) -> None:
        for resource in (BINDINGS, ADMISSION_POLICIES):
            if live := await self._read(resource):
                with contextlib.suppress(NotFound):
                    await self._cluster.client.delete(resource, live)

    async def _read(self, resource: Resource[Specified]) -> Specified | None:
        try:
            return await self._cluster.client.get(resource, "", self._name)
        except NotFound:
            return None
