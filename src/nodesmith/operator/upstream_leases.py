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
    """The Lease on which one of OpenShift's Go controllers elects its leader."""

    namespace: str
    lease: str
    deployment: str  # whose pod holds it
    platform: str = ""  # empty: it runs on every platform

    def __str__(self) -> str:
        return f"{self.namespace}/{self.lease}"


APPROVER = UpstreamLease("openshift-cluster-machine-approver", "cluster-machine-approver-leader", "machine-approver")


def upstream_leases_of(settings: Settings) -> list[UpstreamLease]:
    """Return the Leases of the Go controllers whose whole job we do.

    The operator's is first, since it restores the controllers and must stop first.
    """
    namespace = settings.namespace
    leases = [UpstreamLease(namespace, "machine-api-operator", "machine-api-operator")]
    for plugin in installed_plugins():
        leases.append(UpstreamLease(namespace, f"cluster-api-provider-{plugin.name}-leader", CONTROLLERS, plugin.name))
    for name in ("machineset", "nodelink", "healthcheck"):
        leases.append(UpstreamLease(namespace, f"cluster-api-provider-{name}-leader", CONTROLLERS))
    leases.append(UpstreamLease(namespace, "cluster-autoscaler-operator-leader", "cluster-autoscaler-operator"))
    leases.append(UpstreamLease(namespace, "control-plane-machine-set-leader", "control-plane-machine-set-operator"))
    if settings.approve_certificates is Approval.ALL:
        leases.append(APPROVER)
    return leases


def is_theirs(lease: Lease) -> bool:
    holder = lease.spec.holder_identity
    return bool(holder) and not holder.startswith(HOLDER_PREFIX)


def is_recent(lease: Lease, now: datetime) -> bool:
    """Say whether the Lease is still in force. Most Go controllers leave their name in it, so only its age tells."""
    renewed = lease.spec.renew_time
    return renewed is not None and now - renewed < timedelta(seconds=lease.spec.lease_duration_seconds)


class UpstreamLeaseReader:
    """Reads the Go controllers' Leases with what permissions there are, so a Role need know nothing of them.

    A refusal may pass, as while roles are applied again. So only what was never allowed is given up.
    """

    def __init__(
        self, client: Client, upstreams: Collection[UpstreamLease], certain: Collection[UpstreamLease] = ()
    ) -> None:
        """We are known to be allowed to read those that are `certain`."""
        self._client = client
        self._allowed: set[UpstreamLease | str] = {*certain}  # Leases to get, and namespaces to list
        self._readable = list(upstreams)
        self._listable = {upstream.namespace for upstream in upstreams} - {APPROVER.namespace}

    async def read(self) -> dict[UpstreamLease, Lease | None]:
        """Return each Lease, or None if it does not exist.

        One that may not be read is left out, unless we rely on it.
        """
        listed = {namespace: await self._list(namespace) for namespace in list(self._listable)}
        found: dict[UpstreamLease, Lease | None] = {}
        for upstream in list(self._readable):
            try:
                if (leases := listed.get(upstream.namespace)) is not None:
                    found[upstream] = leases.get(upstream.lease)
                else:
                    found[upstream] = await read_lease(self._client, upstream.namespace, upstream.lease)
                self._allowed.add(upstream)
            except Forbidden:
                if upstream not in self._allowed:
                    self._readable.remove(upstream)
                elif upstream != APPROVER:  # two approvers do no harm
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
    """Return the live Leases that nodesmith waits for, or would if it ran. This takes up to three reads."""
    upstreams = upstream_leases_of(Settings(namespace=namespace))
    leases = await UpstreamLeaseReader(client, upstreams).read()
    live = [upstream for upstream, lease in leases.items() if lease and is_theirs(lease) and is_recent(lease, now)]
    if APPROVER in live:  # only the leader knows whether it was told to approve certificates
        with contextlib.suppress(Forbidden):
            own = await read_lease(client, namespace, LEASE_NAME)
            if own and str(APPROVER) not in own.metadata.annotations.get(BLOCKED_BY, "").split(","):
                live.remove(APPROVER)
    return live
