"""The optional contract by which a provider shows what the cluster has in the cloud, whatever Kubernetes remembers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol, runtime_checkable

from nodesmith.api.machine import Machine


class Kind(StrEnum):
    INSTANCE = "instance"
    DISK = "disk"
    INTERFACE = "interface"
    ADDRESS = "address"
    HOST = "host"


@dataclass(frozen=True, kw_only=True)
class CloudResource:
    """An instance or side resource that bears the cluster's mark. It holds nothing that drifts between reads."""

    kind: Kind
    id: str  # unique within its cloud
    name: str
    owner: str  # the name of the Machine that it was made for; a side resource's may have a suffix left on it
    evidence: str  # the mark
    created: datetime | None = None
    owner_uid: str = ""
    provider_id: str = ""
    addresses: tuple[str, ...] = ()  # and host names, by which a Node may be known
    proven: bool = False  # more than the mark shows that the Machine API made it
    user: str = ""  # what a side resource is attached to
    keep: str = ""  # why it must never be deleted, if the cloud shows a reason


class ResourceLister(Protocol):
    """Lists the cluster's resources of one kind in one place. It raises only `CloudError`.

    It leaves out what is on its way out, and what no Machine brings about: persistent volumes, templates, and the
    addresses of balancers. Listers that compare equal are asked once.
    """

    @property
    def title(self) -> str:
        """What it lists, such as "instances in us-east-1"."""

    async def listing(self) -> list[CloudResource]: ...

    async def read(self, resource: CloudResource) -> CloudResource | None:
        """Read the resource directly, past every cache. Return None if a listing would now leave it out."""

    async def delete(self, resource: CloudResource) -> None:
        """Return once the cloud has accepted. It takes with it only disks that are set to go with it."""


@runtime_checkable
class OrphanSource(Protocol):
    async def resource_listers(self, machine: Machine) -> Sequence[ResourceLister]:
        """Return the listers of the place where the Machine is or would be, with that of the instances first.

        No cloud call is made. They go by the cluster's id, and never by the Machine's label, which may name another
        cluster.
        """


def shared_with(other_clusters: Sequence[str]) -> str:
    """Return a reason to keep what several clusters call their own. It is empty if there is no other cluster."""
    return f"it is also marked as owned by the cluster {min(other_clusters)}" if other_clusters else ""
