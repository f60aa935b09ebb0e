"""The Leases of OpenShift's Go controllers, and which of them keep nodesmith from acting."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodesmith.controllers.state.settings import Approval, Settings
from nodesmith.kube.client import Client
from nodesmith.kube.errors import Forbidden
from nodesmith.kube.lease import Lease, list_leases, read_lease
from nodesmith.plugin import installed_plugins

LEASE_NAME = "nodesmith-leader"
BLOCKED_BY = "nodesmith.dev/blocked-by"  # on our own Lease
HOLDER_PREFIX = "nodesmith/"  # of ours in their Leases. Theirs begin with a host's name, which has no slash
CONTROLLERS = "machine-api-controllers"


@dataclass(frozen=True)
class UpstreamLease:
    namespace: str
    lease: str
    deployment: str  # whose pod holds it
    platform: str = ""  # empty: it runs on every platform

    def __str__(self) -> str:
        return f"{self.namespace}/{self.lease}"


APPROVER = UpstreamLease("openshift-cluster-machine-approver", "cluster-machine-approver-leader", "machine-approver")


def rivals_of(settings: Settings) -> list[UpstreamLease]:
    """Those whose whole job we do. The operator is first, since it restores the controllers and must stop first."""
    namespace, platforms = settings.namespace, [plugin.name for plugin in installed_plugins()]
    return [
        UpstreamLease(namespace, "machine-api-operator", "machine-api-operator"),
        *(UpstreamLease(namespace, f"cluster-api-provider-{name}-leader", CONTROLLERS, name) for name in platforms),
        *(
            UpstreamLease(namespace, f"cluster-api-provider-{name}-leader", CONTROLLERS)
            for name in ("machineset", "nodelink", "healthcheck")
        ),
        UpstreamLease(namespace, "cluster-autoscaler-operator-leader", "cluster-autoscaler-operator"),
        UpstreamLease(namespace, "control-plane-machine-set-leader", "control-plane-machine-set-operator"),
        *([APPROVER] if settings.approve_certificates is Approval.ALL else []),
    ]


def is_theirs(lease: Lease) -> bool:
    holder = lease.spec.holder_identity
    return bool(holder) and not holder.startswith(HOLDER_PREFIX)


def is_recent(lease: Lease, now: datetime) -> bool:
    """Most of them leave their name in the Lease when they exit, so only its age tells."""
    renewed = lease.spec.renew_time
    return renewed is not None and now - renewed < timedelta(seconds=lease.spec.lease_duration_seconds)


class RivalLeases:
    """Reads with what permissions there are, so that a Role that knows nothing of these Leases keeps working.

    A refusal may pass, as while roles are applied again. So only what was never allowed is given up.
    """

    def __init__(
        self, client: Client, rivals: Collection[UpstreamLease], certain: Collection[UpstreamLease] = ()
    ) -> None:
        """We are known to be allowed to read those that are `certain`."""
        self._client = client
        self._allowed: set[UpstreamLease | str] = {*certain}  # Leases to get, and namespaces to list
        self._readable = list(rivals)
        self._listable = {rival.namespace for rival in rivals} - {APPROVER.namespace}

    async def read(self) -> dict[UpstreamLease, Lease | None]:
        """None for a Lease that does not exist. One that may not be read is left out, unless we rely on it."""
        listed = {namespace: await self._list(namespace) for namespace in list(self._listable)}
        found: dict[UpstreamLease, Lease | None] = {}
        for rival in list(self._readable):
            try:
                if (leases := listed.get(rival.namespace)) is not None:
                    found[rival] = leases.get(rival.lease)
                else:
                    found[rival] = await read_lease(self._client, rival.namespace, rival.lease)
                self._allowed.add(rival)
            except Forbidden:
                if rival not in self._allowed:
                    self._readable.remove(rival)
                elif rival != APPROVER:  # two approvers do no harm
                    raise
        return found

    async def _list(self, namespace: str) -> dict[str, Lease] | None:
        try:
            leases = await list_leases(self._client, namespace)
        except Forbidden:
            if namespace not in self._allowed:
                self._listable.remove(namespace)
            return None
        self._allowed.add(namespace)
        return {lease.name: lease for lease in leases}


async def blocking_leases(client: Client, namespace: str, now: datetime) -> list[UpstreamLease]:
    """The live Leases that nodesmith waits for, or would if it ran. It takes up to three reads."""
    rivals = rivals_of(Settings(namespace=namespace))
    leases = await RivalLeases(client, rivals).read()
    live = [rival for rival, lease in leases.items() if lease and is_theirs(lease) and is_recent(lease, now)]
    if APPROVER in live:  # only the leader knows whether it was told to approve certificates
        with contextlib.suppress(Forbidden):
            own = await read_lease(client, namespace, LEASE_NAME)
            if own and str(APPROVER) not in own.metadata.annotations.get(BLOCKED_BY, "").split(","):
                live.remove(APPROVER)
    return live
