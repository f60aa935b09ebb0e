"""Deleting a Machine's servers, and then whatever was made for them, whether or not a server ever existed."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.provider import Waiting
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.claim import SERVER_NOTE, Claim
from nodesmith.providers.openstack.evidence import Evidence
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.plan import LaunchPlan
from nodesmith.providers.openstack.ports import NeutronPort
from nodesmith.providers.openstack.scope import Scope
from nodesmith.providers.openstack.sdk import Service
from nodesmith.providers.openstack.server import Server

PORTS_NOTE = "ports"  # in the record's progress: the ids of ports that only their attachment ties to the Machine
KEPT_NOTE = "keptVolumes"  # there too: the ids of volumes that were set to outlive the server, or detached


async def delete_servers(
    site: Scope, location: Location, machine: Machine, servers: list[Server], now: datetime
) -> Waiting:
    claim = Claim.of(machine)
    waited = now - (machine.metadata.deletion_timestamp or now)
    if standing := [each for each in servers if each.needs_deleting(waited) and each.status != "SOFT_DELETED"]:
        attached = await site.ports.having("device_id", (server.id for server in standing))
        if unnoted := _note_strays(site, location, machine, attached):
            return unnoted
        if location.volumes and (unnoted := await _note_kept(site, location, machine, standing)):
            return unnoted
        for server in standing:
            await site.account.delete(Service.NOVA, path_of("servers", server.id))
            site.fleet.expect_change(claim, server, lambda seen: seen.status == "SOFT_DELETED")
    server = servers[0]
    if server.status == "SOFT_DELETED":
        message = f"Nova keeps the deleted server {server.id} for a time; `openstack server delete --force` ends that"
        return Waiting(WaitReason.SOFT_DELETED, message)
    trouble = f"; {server.trouble}" if server.fault.message else ""
    return Waiting(WaitReason.TERMINATING, f"waiting for Nova to delete the server{trouble}")


async def sweep(site: Scope, location: Location, machine: Machine, evidence: Evidence) -> Waiting | None:
    """None once the Machine's ports, trunks and volumes are gone. Only what bears the site's marks is deleted."""
    claim, plan = Claim.of(machine), LaunchPlan.of(machine) if site.marks == location.marks else None
    namesakes = await site.ports.having("name", location.ports)
    if (server := await hidden_server(site, claim, namesakes)) and evidence.may_own(server):
        progress = _progress(machine) | {SERVER_NOTE: server.id}
        return Waiting(WaitReason.TERMINATING, f"the server {server.id} still holds a port", 1, progress=progress)
    ports = {port.id: port for port in namesakes + await site.ports.having("id", _noted(machine, PORTS_NOTE))}
    free = [port for port in ports.values() if not await _serves_another(site, claim, port)]
    if unnoted := _note_strays(site, location, machine, free):
        return unnoted
    # A subport cannot be deleted before its trunk.
    for port in sorted(free, key=lambda each: each.trunk_details is None):
        if site.ports.is_ours(port, plan.ports if plan else ()):
            await site.ports.delete(port)
        else:
            await site.ports.hand_back(port)
    if location.volumes and await site.account.offers(Service.CINDER):
        server_exists, kept = partial(site.fleet.read, claim), _noted(machine, KEPT_NOTE)
        return await site.volumes.release(
            machine, location.volumes, server_exists, joined=evidence.has_joined(), kept=kept
        )
    return None


async def hidden_server(site: Scope, claim: Claim, ports: Iterable[NeutronPort]) -> Server | None:
    """A server of the Machine that holds one of its ports, though no listing shows it."""
    for server_id in {port.server_id for port in ports if port.server_id and site.ports.is_ours(port)}:
        if (server := await site.fleet.read(claim, server_id)) and site.fleet.is_namesake(claim, server):
            return server
    return None


async def _serves_another(site: Scope, claim: Claim, port: NeutronPort) -> bool:
    """A port can stay bound to a server that is gone. A subport's device is its trunk."""
    if port.server_id:
        return await site.fleet.read(claim, port.server_id) is not None
    return bool(port.device_id) and port.device_owner != "trunk:subport"


def _note_strays(site: Scope, location: Location, machine: Machine, ports: list[NeutronPort]) -> Waiting | None:
    """The installer's ports, and subports, have names of their own. Their ids are stored before their ties are cut."""
    strays = {port.id for port in ports if port.name not in location.ports and site.ports.is_ours(port)}
    strays.update(subport for port in ports if site.ports.is_ours(port) for subport in port.subport_ids)
    return _note(machine, PORTS_NOTE, strays, "noting the ports to delete")


async def _note_kept(site: Scope, location: Location, machine: Machine, servers: list[Server]) -> Waiting | None:
    """Once the server is gone, nothing else tells such a volume from one that Nova failed to delete."""
    # A listing may be minutes old.
    fresh = [server for each in servers if (server := await site.fleet.read(Claim.of(machine), each.id))]
    kept = {volume.id for server in fresh for volume in server.volumes if not volume.delete_on_termination}
    if await site.account.offers(Service.CINDER):
        kept |= await site.volumes.detached(machine, location.volumes, fresh)
    return _note(machine, KEPT_NOTE, kept, "noting the volumes to keep")


def _note(machine: Machine, key: str, ids: set[str], message: str) -> Waiting | None:
    """None once the record holds them all."""
    if ids.issubset(noted := _noted(machine, key)):
        return None
    progress = _progress(machine) | {key: " ".join(sorted(ids.union(noted)))}
    return Waiting(WaitReason.TERMINATING, message, 0, progress=progress)


def _progress(machine: Machine) -> dict[str, str]:
    record = machine.record()
    return record.progress if record else {}


def _noted(machine: Machine, key: str) -> list[str]:
    return _progress(machine).get(key, "").split()
