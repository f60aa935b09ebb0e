"""The Manila shares and snapshots that the cluster's CSI driver made."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import msgspec

from nodesmith.cloud.errors import Forbidden, Transient
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.install.leftovers import Order, leftover, title, unseen
from nodesmith.providers.openstack.install.project import Project
from nodesmith.providers.openstack.sdk import Request, Service

CSI_KEY = "manila.csi.openstack.org/cluster"
BY_DRIVER = "snapshotted-by=manila.csi.openstack.org"  # a snapshot's description, which is its only mark
SNAPSHOT = "share snapshot"


class _Stored(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str | None = None
    description: str | None = None
    status: str


class _Share(_Stored, frozen=True, kw_only=True):
    metadata: dict[str, str] = {}
    snapshot_id: str | None = None


class _Snapshot(_Stored, frozen=True, kw_only=True):
    share_id: str


Item = TypeVar("Item", bound=_Stored)


async def share_leftovers(project: Project) -> list[Leftover]:
    """Return the shares whose metadata names the cluster, and the driver's snapshots of them."""
    account = project.account
    if not await account.offers(Service.MANILA):
        return []
    shares = []  # each with its snapshots
    try:
        query = {"metadata": repr({CSI_KEY: project.infra_id})}  # Manila reads a Python literal
        for share in await _listed(account, "shares", query, _Share):
            if share.metadata.get(CSI_KEY) == project.infra_id:
                listed = await _listed(account, "snapshots", {"share_id": share.id}, _Snapshot)
                shares.append((share, [snapshot for snapshot in listed if snapshot.share_id == share.id]))
    except Forbidden as refusal:
        # With an id, the cluster is asked for its reclaim policies now. It will be gone by the next run.
        name = "any shares of the cluster"
        return [replace(unseen(name, refusal), ids=(name,))]
    ours = [(share, snapshot) for share, taken in shares for snapshot in taken if snapshot.description == BY_DRIVER]
    return [
        *(_share(account, share, taken, [snapshot for _, snapshot in ours]) for share, taken in shares),
        *(_snapshot(account, snapshot, share) for share, snapshot in ours),
    ]


def _share(account: Account, share: _Share, taken: Sequence[_Snapshot], drivers: Sequence[_Snapshot]) -> Leftover:
    """Return a share's leftover. `taken` are its snapshots, and `drivers` the driver's snapshots of any share."""

    async def remove() -> None:
        if taken:
            raise Transient("its snapshots must be deleted first")
        await account.delete(Service.MANILA, path_of("shares", share.id))

    users = [snapshot for snapshot in taken if snapshot.description != BY_DRIVER and snapshot.status != "deleting"]
    return replace(
        leftover("share", share, Order.UNUSED, None if share.status == "deleting" else remove),
        ids=(share.id,),
        provisioned=True,
        locked=f"it has your {title(SNAPSHOT, users[0])}; delete that first" if users else "",
        # Some back ends cannot delete a snapshot before a share that was made from it.
        needs=tuple(title(SNAPSHOT, snapshot) for snapshot in drivers if snapshot.id == share.snapshot_id),
    )


def _snapshot(account: Account, snapshot: _Snapshot, share: _Share) -> Leftover:
    delete = partial(account.delete, Service.MANILA, path_of("snapshots", snapshot.id))
    return replace(
        leftover(SNAPSHOT, snapshot, Order.UNUSED, None if snapshot.status == "deleting" else delete),
        ids=(snapshot.id,),
        provisioned=True,
        needs=(title("share", share),),
    )


async def _listed(account: Account, collection: str, query: dict[str, str], shape: type[Item]) -> list[Item]:
    """Read a whole listing. Manila pages by offset, and does not say when it has cut a listing short."""
    found: dict[str, Item] = {}
    while True:
        request = Request("GET", Service.MANILA, f"{collection}/detail", query | {"offset": str(len(found))})
        page: list[Item] = await account.fetch(request, collection, list[shape])  # type: ignore[valid-type]
        if not (new := {item.id: item for item in page if item.id not in found}):
            return list(found.values())
        found |= new
