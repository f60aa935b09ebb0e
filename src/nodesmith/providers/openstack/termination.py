"""Deleting a Machine's servers, and then whatever was made for them, whether or not a server ever existed."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.provider import TERMINATING, Waiting
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.claim import SERVER_NOTE, Claim, Evidence
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.plan import LaunchPlan
from nodesmith.providers.openstack.ports import NeutronPort
from nodesmith.providers.openstack.scope import Scope
from nodesmith.providers.openstack.sdk import Service
from nodesmith.providers.openstack.server import Server

PORTS_NOTE = "ports"  # in the record's progress: the ids of ports that only their attachment ties to the Machine
# In the record's progress: the ids of volumes set to outlive the server, or detached. It is absent until that was read.
KEPT_NOTE = "keptVolumes"


async def delete_servers(
    scope: Scope, location: Location, machine: Machine, servers: list[Server], now: datetime
) -> Waiting:
    """Ask Nova to delete the servers, once the record notes what only they tie to the Machine."""
    claim = Claim.of(machine)
    waited = now - (machine.metadata.deletion_timestamp or now)
    standing = [server for server in servers if server.needs_deleting(waited) and server.status != "SOFT_DELETED"]
    progress = None
    if standing:
        attached = await scope.ports.having("device_id", (server.id for server in standing))
        if unnoted := _note_strays(scope, location, machine, attached):
            return unnoted
        if location.volumes and (unnoted := await _note_kept(scope, location, machine, standing)):
            return unnoted
        for server in standing:
            await scope.account.delete(Service.NOVA, path_of("servers", server.id))
            scope.fleet.expect_change(claim, server, lambda seen: seen.status == "SOFT_DELETED")
        if location.volumes:
            progress = {KEPT_NOTE: ""} | _progress(machine)
    server = servers[0]
    if server.status == "SOFT_DELETED":
        message = f"Nova keeps the deleted server {server.id} for a while; `openstack server delete --force` purges it"
        return Waiting(WaitReason.SOFT_DELETED, message, progress=progress)
    message = (
        f"waiting for Nova to delete the server; {server.trouble}" if server.fault.message else TERMINATING.message
    )
    return Waiting(WaitReason.TERMINATING, message, progress=progress)


async def sweep(scope: Scope, location: Location, machine: Machine, evidence: Evidence) -> Waiting | None:
    """Delete the Machine's ports, trunks and volumes, and return None once they are gone.

    Only what bears the scope's marks is deleted.
    """
    claim = Claim.of(machine)
    plan = LaunchPlan.of(machine) if scope.marks == location.marks else None
    namesakes = await scope.ports.having("name", location.ports)
    if (server := await hidden_server(scope, claim, namesakes)) and evidence.may_own(server):
        progress = _progress(machine) | {SERVER_NOTE: server.id}
        return Waiting(WaitReason.TERMINATING, f"the server {server.id} still holds a port", 1, progress=progress)
    ports = {port.id: port for port in namesakes + await scope.ports.having("id", _noted(machine, PORTS_NOTE))}
    free = [port for port in ports.values() if not await _serves_another(scope, claim, port)]
    if unnoted := _note_strays(scope, location, machine, free):
        return unnoted
    # A subport cannot be deleted before its trunk.
    for port in sorted(free, key=lambda port: port.trunk_details is None):
        if scope.ports.is_ours(port, plan.ports if plan else ()):
            await scope.ports.delete(port)
        else:
            await scope.ports.hand_back(port)
    if location.volumes and await scope.account.offers(Service.CINDER):
        server_exists = partial(scope.fleet.read, claim)
        kept = _noted(machine, KEPT_NOTE)
        lost = machine.provisioned and KEPT_NOTE not in _progress(machine)
        return await scope.volumes.release(
            machine, location.volumes, server_exists, joined=evidence.has_joined(), kept=kept, lost=lost
        )
    return None


async def hidden_server(scope: Scope, claim: Claim, ports: Iterable[NeutronPort]) -> Server | None:
    """Find a server of the Machine that holds one of its ports, though no listing shows it."""
    for server_id in {port.server_id for port in ports if port.server_id and scope.ports.is_ours(port)}:
        if (server := await scope.fleet.read(claim, server_id)) and scope.fleet.is_namesake(claim, server):
            return server
    return None


async def _serves_another(scope: Scope, claim: Claim, port: NeutronPort) -> bool:
    """Say whether something other than the Machine is using a port.

    A port can stay bound to a server that is gone. A subport's device is its trunk.
    """
    if port.server_id:
        return await scope.fleet.read(claim, port.server_id) is not None
    return bool(port.device_id) and port.device_owner != "trunk:subport"


def _note_strays(scope: Scope, location: Location, machine: Machine, ports: list[NeutronPort]) -> Waiting | None:
    """Record the ports that a search by name would miss.

    The installer's ports, and subports, have names of their own. Their ids are stored before their ties are cut.
    """
    strays = {port.id for port in ports if port.name not in location.ports and scope.ports.is_ours(port)}
    strays.update(subport for port in ports if scope.ports.is_ours(port) for subport in port.subport_ids)
    return _note(machine, PORTS_NOTE, strays, "recording which ports to delete")


async def _note_kept(scope: Scope, location: Location, machine: Machine, servers: list[Server]) -> Waiting | None:
    """Record the volumes that are to be kept.

    Once the server is gone, nothing else tells such a volume from one that Nova failed to delete.
    """
    # A listing may be minutes old.
    fresh = []
    for listed in servers:
        if server := await scope.fleet.read(Claim.of(machine), listed.id):
            fresh.append(server)
    kept = {volume.id for server in fresh for volume in server.volumes if not volume.delete_on_termination}
    if await scope.account.offers(Service.CINDER):
        kept |= await scope.volumes.detached(machine, location.volumes, fresh)
    return _note(machine, KEPT_NOTE, kept, "recording which volumes to keep")


def _note(machine: Machine, key: str, ids: set[str], message: str) -> Waiting | None:
    """Put ids in the record's notes, and return None once it holds them all."""
    noted = _noted(machine, key)
    if ids.issubset(noted):
        return None
    progress = _progress(machine) | {key: " ".join(sorted(ids.union(noted)))}
    return Waiting(WaitReason.TERMINATING, message, 0, progress=progress)


def _progress(machine: Machine) -> dict[str, str]:
    record = machine.record()
    return record.progress if record else {}


def _noted(machine: Machine, key: str) -> list[str]:
    return _progress(machine).get(key, "").split()
