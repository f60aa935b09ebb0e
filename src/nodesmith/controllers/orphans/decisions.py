"""Which of the cluster's assets are orphans. Whatever is in doubt is kept, and the finding says why."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from ipaddress import ip_address

from nodesmith.api.core import Node
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.cloud.installed import installer_uid
from nodesmith.cloud.orphans import CloudResource, Kind

SETTLING = timedelta(minutes=10)  # longer than any cloud's reads lag
FEW, FLEET_SHARE = 5, 5  # so many orphaned instances, or one in so many, are believable
MOST_MASTERS = 16
INSTALLER_NAME = re.compile(r"(^|-)(bootstrap|master)([-_]|$)")
# The API server draws a generated name's suffix from these characters, and shortens its start to fit 63.
GENERATED_NAME = re.compile(r"(.+-|.{58})[bcdfghjklmnpqrstvwxz2456789]{5}")


class Reason(StrEnum):
    """All but the first are reasons to keep."""

    NO_MACHINE = "NoMachine"
    BACKS_NODE = "BacksNode"
    INSTALLER = "Installer"
    DUPLICATE = "Duplicate"
    IN_USE = "InUse"
    DOUBTFUL = "Doubtful"
    RECENT = "Recent"
    PREDATES_CLUSTER = "PredatesCluster"
    TOO_MANY = "TooMany"
    UNVERIFIED = "Unverified"


@dataclass(frozen=True)
class Assessment:
    asset: CloudResource
    reason: Reason
    message: str

    @property
    def orphan(self) -> bool:
        return self.reason is Reason.NO_MACHINE


@dataclass(frozen=True, kw_only=True)
class View:
    """What Kubernetes knows. It must have been read after the cloud, or a new Machine's instance would seem lost."""

    cluster_id: str
    machines: Sequence[Machine] = ()
    machine_sets: Sequence[MachineSet] = ()
    nodes: Sequence[Node] = ()
    strangers: Sequence[Machine] = ()  # those of other namespaces, and Cluster API's
    blind_spot: str = ""  # why there may be more strangers


def judge(assets: Iterable[CloudResource], view: View, now: datetime, max_deletions: int = 0) -> list[Assessment]:
    """A finding for each asset that has no Machine."""
    claims = _Claims(view)
    findings, known = [], 0
    for asset in assets:
        finding = _judge(asset, claims, now)
        accounted_for = finding is None or finding.reason is Reason.BACKS_NODE
        known += asset.kind is Kind.INSTANCE and accounted_for and not _is_installers(asset, view.cluster_id)
        findings += [finding] if finding else []
    lost = sum(finding.orphan and finding.asset.kind is Kind.INSTANCE for finding in findings)
    if lost > believable(known, max_deletions):
        message = (
            f"too much of the fleet is unknown to Kubernetes (instances unknown: {lost}, known: {known}), "
            "as after a restore from an old backup"
        )
        return withheld(findings, Reason.TOO_MANY, message)
    return withheld(findings, Reason.UNVERIFIED, view.blind_spot) if view.blind_spot else findings


def believable(known: int, max_deletions: int) -> int:
    """The most orphaned instances that leaks can explain, beside so many workers with a Machine or a Node."""
    return min(max(known - 1, 1), max(FEW, max_deletions, known // FLEET_SHARE)) if known else 0


def withheld(
    findings: Iterable[Assessment], reason: Reason, message: str, only: Collection[str] | None = None
) -> list[Assessment]:
    """Keep the orphans among them, or those with these ids."""
    return [
        replace(each, reason=reason, message=message)
        if each.orphan and (only is None or each.asset.id in only)
        else each
        for each in findings
    ]


class _Claims:
    def __init__(self, view: View) -> None:
        machines = [*view.strangers, *view.machines]
        self.cluster_id = view.cluster_id
        self.by_name = {machine.name.lower(): machine for machine in machines}
        self.uids = {machine.uid for machine in machines} - {""}
        self.instances = {_instance_of(machine.spec.provider_id) for machine in machines} - {""}
        self.nodes = {sign: node.name for node in view.nodes for sign in _signs_of(node) if sign}
        times = (each.metadata.creation_timestamp for each in (*view.machines, *view.machine_sets))
        self.horizon = min(filter(None, times), default=None)

    def node_of(self, asset: CloudResource) -> str | None:
        signs = (_instance_of(asset.provider_id), *map(_host, (asset.name, *asset.addresses)))
        return next(filter(None, map(self.nodes.get, signs)), None)

    def namesake_of(self, asset: CloudResource) -> Machine | None:
        owner = asset.owner.lower()
        names = [owner] if asset.kind is Kind.INSTANCE else stems(owner)
        return next(filter(None, map(self.by_name.get, names)), None)


def _judge(asset: CloudResource, claims: _Claims, now: datetime) -> Assessment | None:
    is_instance = asset.kind is Kind.INSTANCE
    if _instance_of(asset.provider_id) in claims.instances:
        return None
    if namesake := claims.namesake_of(asset):
        if not (is_instance and namesake.spec.provider_id):
            return None
        return Assessment(asset, Reason.DUPLICATE, f"the Machine {namesake.name} has this name, but another instance")
    if asset.owner_uid in claims.uids:
        return None
    return Assessment(
        asset, *(_reason_to_keep(asset, claims, now) or (Reason.NO_MACHINE, "no Machine or Node claims it"))
    )


def _reason_to_keep(asset: CloudResource, claims: _Claims, now: datetime) -> tuple[Reason, str] | None:
    if node := claims.node_of(asset):
        return Reason.BACKS_NODE, f"it backs the Node {node}"
    if _is_installers(asset, claims.cluster_id):
        return Reason.INSTALLER, "its name or its launch shows it to be an installer's bootstrap machine or master"
    if asset.keep:
        return Reason.DOUBTFUL, asset.keep
    if asset.user:
        return Reason.IN_USE, f"it is attached to {asset.user}"
    if not (asset.proven or GENERATED_NAME.fullmatch(asset.owner)):
        return Reason.DOUBTFUL, "its name is none that a MachineSet gives, so somebody may have made it by hand"
    if asset.created is None:
        return (
            (Reason.DOUBTFUL, "the cloud does not tell its age") if asset.kind in (Kind.INSTANCE, Kind.DISK) else None
        )
    if claims.horizon is None or asset.created < claims.horizon:
        return Reason.PREDATES_CLUSTER, "it is older than every Machine and MachineSet, so its own may have been lost"
    if now - asset.created < SETTLING:
        return Reason.RECENT, "it is so new that its launch may still be under way"
    return None


def _is_installers(asset: CloudResource, cluster_id: str) -> bool:
    """By its name, or by its launch's UID, which a renaming leaves."""
    cluster = cluster_id.lower()
    # The id may be in a name twice, or be a part of the very word that is looked for.
    names = asset.name.lower().replace(cluster, ""), asset.owner.lower().removeprefix(f"{cluster}-")
    return any(map(INSTALLER_NAME.search, names)) or asset.owner_uid in _installer_uids(cluster_id)


@functools.cache
def _installer_uids(cluster_id: str) -> frozenset[str]:
    roles = ["bootstrap", *(f"master-{index}" for index in range(MOST_MASTERS))]
    return frozenset(installer_uid(f"{cluster_id}-{role}") for role in roles)


def _instance_of(provider_id: str) -> str:
    """The last step alone: controllers spell the rest differently, and too wide a match only keeps more."""
    return provider_id.strip().rstrip("/").rpartition("/")[2].lower()


def _signs_of(node: Node) -> Iterator[str]:
    yield _instance_of(node.spec.provider_id)
    yield _host(node.name)
    yield from (_host(entry.address) for entry in node.status.addresses)


def _host(address: str) -> str:
    """An IP address in its canonical form, or a host name without its domain."""
    try:
        return str(ip_address(address))
    except ValueError:
        return address.lower().partition(".")[0]


def stems(name: str) -> list[str]:
    """The name, and all that it could be a suffixed form of."""
    return [name, *(name[: match.start()] for match in re.finditer("-", name))]
