"""A Machine's root and additional volumes. Once they are attached, Nova deletes them with the server."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment, Waiting, launch_token
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.location import volume_description, volume_name
from nodesmith.providers.openstack.ownership import VOLUME_KEY, Marks
from nodesmith.providers.openstack.sdk import Query, Service
from nodesmith.providers.openstack.server import Server
from nodesmith.providers.openstack.spec import ROOT

LAUNCH_KEY = "nodesmith-launch"  # of a volume's metadata
BEING_MADE = {"creating", "downloading"}
IDLE = {"available", "error", "error_extending", "error_restoring"}  # Cinder lets a member delete these
LEAVING = {"deleting", "error_deleting"}


class _Attachment(msgspec.Struct, frozen=True):
    server_id: str | None = None  # None for an attachment to a host


class Volume(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str | None
    description: str | None = None
    status: str
    size: int
    created_at: str = ""
    snapshot_id: str | None = None  # of the snapshot that the volume was made from
    metadata: dict[str, str] = {}
    attachments: tuple[_Attachment, ...] = ()

    def is_younger_than(self, machine: Machine) -> bool:
        """Say whether the volume was made after the Machine. Cinder writes its times in UTC, without saying so."""
        born = machine.metadata.creation_timestamp
        return bool(born and self.created_at and datetime.fromisoformat(self.created_at).replace(tzinfo=UTC) >= born)

    def may_have_been_saved(self, machine: Machine) -> bool:
        """Say whether a volume that outlasted its server is worth keeping, in case the user meant it to.

        Upstream's root volume is not: it has no mark by which the orphan scan could report it.
        """
        is_upstreams_root = self.name == volume_name(machine.name, ROOT) and VOLUME_KEY not in self.metadata
        return self.status == "available" and not is_upstreams_root

    def check_deletable(self) -> None:
        if self.status == "error_deleting":
            advice = f"an administrator must run `openstack volume delete --force {self.id}`"
            raise Transient(f"Cinder failed to delete the volume {self.name}: {advice}")


class _Reservation(msgspec.Struct, frozen=True):
    id: str
    volume_id: str
    status: str
    instance: str | None = None


Namesakes = tuple[Volume, ...]


async def drop_stale_reservations(account: Account, volume: Volume) -> None:
    """Drop the attachments that a deleted server left.

    A server that is deleted early in its build can leave its volume reserved for ever, and so undeletable.
    """
    if volume.status != "reserved":
        return
    for reservation in await account.collect(Service.CINDER, "attachments", {"volume_id": volume.id}, _Reservation):
        if (reservation.volume_id, reservation.status) != (volume.id, "reserved") or not reservation.instance:
            continue
        if await account.read(Service.NOVA, path_of("servers", reservation.instance), "server", Server) is None:
            await account.delete(Service.CINDER, path_of("attachments", reservation.id))


def detached_by_hand(machine_name: str, servers: Collection[Server], volumes: Collection[Volume]) -> set[str]:
    """Return the ids of the Machine's additional volumes that its running server has lost. They may hold data.

    A server starts only with all of its volumes. If it holds another volume of the same name, this one was made
    twice and never used.
    """
    if all(server.never_started or server.deleting for server in servers):
        return set()
    held = {attached.id for server in servers for attached in server.volumes}
    names_held = {volume.name for volume in volumes if volume.id in held}
    detached = set()
    for volume in volumes:
        device = (volume.name or "").removeprefix(f"{machine_name}-")
        is_additional = device != ROOT and volume.description == volume_description(machine_name, device)
        if is_additional and volume.name not in names_held:
            detached.add(volume.id)
    return detached


class Volumes:
    """Makes the volumes that a launch needs, and deletes those that outlast their Machine's server."""

    def __init__(self, env: Environment, account: Account, marks: Marks) -> None:
        self._account = account
        self._marks = marks
        self._inventory = Inventory(env, _Source(account, marks))

    async def obtain(self, machine: Machine, planned: Sequence[Json]) -> list[str] | Waiting:
        """Return the ids of the volumes in the plan's order, once all are available."""
        volumes = [await self._obtain(machine, wanted) for wanted in planned]
        for volume in volumes:
            if volume.status == "error":
                advice = "`openstack volume message list` may say why"
                raise InvalidConfiguration(f"Cinder could not make the volume {volume.name}: {advice}")
        if pending := next((volume for volume in volumes if volume.status != "available"), None):
            return Waiting(
                WaitReason.CREATING_VOLUMES, f"the volume {pending.name} is {pending.status}", preparing=True
            )
        return [volume.id for volume in volumes]

    async def detached(self, machine: Machine, names: Iterable[str], servers: Collection[Server]) -> set[str]:
        """Return the ids of the volumes that somebody has taken off the Machine's servers."""
        additional = (name for name in names if name != volume_name(machine.name, ROOT))  # Nova detaches no root
        found = await asyncio.gather(*(self._inventory.get(name, machine.name, fresh=True) for name in additional))
        return detached_by_hand(machine.name, servers, [volume for namesakes in found for volume in namesakes or ()])

    async def release(
        self,
        machine: Machine,
        names: Iterable[str],
        server_exists: Callable[[str], Awaitable[object]],
        *,
        joined: bool = False,
        kept: Collection[str] = (),
        lost: bool = False,
    ) -> Waiting | None:
        """Delete the volumes that Nova did not, except for the ids in `kept`.

        `lost` says that the server went before we could read which volumes the user had saved.
        Return None once no volume is left to delete.
        """
        found = await asyncio.gather(*(self._inventory.get(name, machine.name, fresh=True) for name in names))
        left = []
        for volume in (volume for namesakes in found for volume in self._own(machine, namesakes, joined=joined)):
            if volume.id in kept:
                if VOLUME_KEY in volume.metadata:  # with this mark, a destroy would take it for a failed launch's
                    mark = f"{path_of('volumes', volume.id)}/metadata/{VOLUME_KEY}"
                    await self._account.delete(Service.CINDER, mark)
                continue
            if lost and volume.may_have_been_saved(machine):
                continue  # it keeps its mark, so that the orphan scan lists it
            # A volume that the user has attached to another server is theirs now.
            if volume.attachments:
                holder = volume.attachments[0].server_id
                if not holder or await server_exists(holder):
                    continue
            if volume.status in IDLE:
                await self._delete(machine, volume)
            await drop_stale_reservations(self._account, volume)
            left.append(volume)
        for volume in left:
            volume.check_deletable()
            if volume.attachments:  # Nova ignores a failure to detach, and never comes back to it
                advice = "remove the attachment with `openstack volume attachment delete`"
                raise Transient(f"the volume {volume.name} is attached to a server that is gone: {advice}")
        if not left:
            return None
        state = "deleting" if left[0].status in IDLE else left[0].status
        return Waiting(
            WaitReason.DELETING_VOLUMES, f"waiting for the volume {left[0].name} to be deleted; it is {state}"
        )

    async def _obtain(self, machine: Machine, wanted: Json) -> Volume:
        def serves(volume: Volume) -> bool:
            if volume.status in LEAVING:
                return False
            # Another attempt had another plan. Of upstream's volumes, only the size can be compared.
            return volume.size == wanted["size"] and volume.metadata.get(LAUNCH_KEY, token) == token

        name, token = wanted["name"], launch_token(machine)
        namesakes = await self._inventory.get(name, machine.name)
        if namesakes and not any(map(serves, self._own(machine, namesakes))):
            namesakes = await self._inventory.get(name, machine.name, fresh=True)
        own = self._own(machine, namesakes)
        chosen = next(filter(serves, own), None)
        for volume in own:
            if volume is not chosen and volume.status in IDLE:
                await self._delete(machine, volume)
        if chosen:
            return chosen
        fields = wanted | {"metadata": {**self._marks.volume_metadata, LAUNCH_KEY: token}}
        made = await self._account.create(Service.CINDER, "volumes", "volume", fields, Volume)
        self._inventory.expect(name, machine.name, lambda found: any(listed.id == made.id for listed in found or ()))
        return made

    def _own(self, machine: Machine, namesakes: Namesakes | None, *, joined: bool = False) -> list[Volume]:
        """Return the volumes that were made for the Machine.

        Upstream's volumes bear no mark of their cluster. Such a volume counts only if it is not in use, and either the
        Machine's server joined this cluster, or the volume was made after the Machine, whose label is this cluster's.
        """

        def is_own(volume: Volume) -> bool:
            device = (volume.name or "").removeprefix(f"{machine.name}-")
            if volume.description != volume_description(machine.name, device):
                return False
            if cluster := volume.metadata.get(VOLUME_KEY):
                return cluster == self._marks.tag
            made_here = joined or (machine.cluster_id == self._marks.cluster and volume.is_younger_than(machine))
            return made_here and volume.status in IDLE | BEING_MADE | LEAVING

        return list(filter(is_own, namesakes or ()))

    async def _delete(self, machine: Machine, volume: Volume) -> None:
        await self._account.delete(Service.CINDER, path_of("volumes", volume.id))
        self._inventory.expect(volume.name or "", machine.name, lambda found: volume not in (found or ()))


class _Source:
    """Reads volumes from Cinder for the inventory."""

    page_size = 1000  # Cinder's osapi_max_limit, unless its operator has changed it
    read_size = 1  # it filters by one name only

    def __init__(self, account: Account, marks: Marks) -> None:
        self._account = account
        self._marks = marks

    async def list_all(self) -> dict[str, Namesakes]:
        return await self._list({"metadata": repr(self._marks.volume_metadata)})  # Cinder reads a Python literal

    async def read(self, keys: Sequence[str]) -> dict[str, Namesakes]:
        return await self._list({"name": keys[0]})

    def in_flight(self, item: Namesakes) -> bool:
        return any(volume.status in {*BEING_MADE, "deleting", "detaching"} for volume in item)

    async def _list(self, query: Query) -> dict[str, Namesakes]:
        groups: dict[str, Namesakes] = defaultdict(tuple)
        volumes = await self._account.collect(Service.CINDER, "volumes/detail", query, Volume)
        for volume in sorted(volumes, key=lambda volume: (volume.created_at, volume.id)):
            groups[volume.name or ""] += (volume,)
        return dict(groups)
