"""Finding all that is left of a cluster on Google Cloud, and the marks by which a user keeps some of it."""

import contextlib
import re
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from functools import partial
from typing import TypeVar

from nodesmith.api.core import Json
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import Forbidden, Unauthorized, unless_absent
from nodesmith.install.cluster import bootstrap_name
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.sweeper import Leftover, Sweeper, Target
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.errors import SERVICE_DISABLED
from nodesmith.providers.gcp.install import dns
from nodesmith.providers.gcp.install.access import outside_roles, role_leftovers
from nodesmith.providers.gcp.install.accounts import account_leftovers, account_title
from nodesmith.providers.gcp.install.client import Client, compute, path_of, place_of, sign_in
from nodesmith.providers.gcp.install.config import PROJECT_FLAG, REGION_FLAG, Management
from nodesmith.providers.gcp.install.context import title
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.install.storage import bucket_leftovers
from nodesmith.providers.gcp.install.unlabelled import OF_A_SERVICE, UnlabelledOwnership
from nodesmith.providers.gcp.names import NAME, PROJECT, last_segment
from nodesmith.providers.gcp.request import DISPOSABLE_PREFIX
from nodesmith.specs.model import text_at
from nodesmith.standalone import StandaloneEnvironment

LABELLED = ("instances", "disks")
IN_BOTH_SCOPES = ("addresses", "backendServices", "forwardingRules", "healthChecks")
GLOBAL = (*IN_BOTH_SCOPES, "httpHealthChecks", "networks", "targetTcpProxies")
REGIONAL = (*IN_BOTH_SCOPES, "routers", "subnetworks", "targetPools")
SHARES = "Filestore instances"

Item = TypeVar("Item")


LABELLED_FIELDS = {
    "instances": "name,selfLink,labels,deletionProtection,serviceAccounts/email,"
    "disks(source,deviceName,boot,autoDelete),networkInterfaces(network,subnetwork)",
    "disks": "name,selfLink,labels,description,lastDetachTimestamp",
}
# Keys of the JSON with which the CSI driver, and the in-tree plugin before it, describe a disk.
DRIVER_KEYS = ("kubernetes.io/created-for/", "storage.gke.io/created-by")


class Wave(IntEnum):
    """The order in which leftovers are deleted."""

    MACHINES = auto()  # first, since a running cluster would make again what is deleted
    FRONTS = auto()
    TARGETS = auto()
    SERVICES = auto()
    BACKENDS = auto()
    FIREWALLS = auto()
    ZONE = auto()
    NETWORK = auto()
    UNLISTABLE = auto()  # for a kind that may not be listed, if nothing has to wait for it


WAVES = {
    "instances": Wave.MACHINES,
    "disks": Wave.FRONTS,
    "forwardingRules": Wave.FRONTS,
    "routers": Wave.FRONTS,
    "addresses": Wave.TARGETS,
    "targetTcpProxies": Wave.TARGETS,
    "targetPools": Wave.SERVICES,
    "backendServices": Wave.SERVICES,
    "healthChecks": Wave.BACKENDS,
    "httpHealthChecks": Wave.BACKENDS,
    "instanceGroups": Wave.BACKENDS,
    "firewalls": Wave.FIREWALLS,
    "subnetworks": Wave.FIREWALLS,
    "networks": Wave.NETWORK,
}


class _Unlistable:
    """Collects a stand-in leftover for each kind that may not be listed.

    The rest of the cluster is then removed, and the destroy still fails.
    """

    def __init__(self) -> None:
        self.leftovers: dict[str, Leftover] = {}  # by kind

    async def unless_refused(self, kind: str, order: Wave, listing: Awaitable[list[Item]]) -> list[Item]:
        """Return the listing, or record a stand-in and return nothing if the listing is forbidden.

        Given the kind's own `order`, the stand-in holds back the `delete_last` leftovers through which a later run
        would find that kind.
        """
        try:
            return await listing
        except Forbidden as refusal:
            name, remove = f"any {kind} of the cluster", partial(_refuse, refusal)
            # With an id, the cluster is asked for its reclaim policies now. It may be gone by the next run.
            self.leftovers[kind] = Leftover(name=name, remove=remove, order=order, verb="look for", ids=(name,))
            return []


class GcpSweeper(Sweeper):
    """Lists what is left of a cluster in one project, and says how to remove each thing."""

    def __init__(self, target: Target, env: StandaloneEnvironment) -> None:
        super().__init__(target, env)
        project, region = _checked(target.need(PROJECT_FLAG), PROJECT), _checked(target.need(REGION_FLAG), NAME)
        self._names = Names(_checked(target.infra_id, NAME), project, region)
        self._host = _checked(text_at(target.details, "networkProjectID") or project, PROJECT)
        # Unmanaged firewall rules are the user's, and we may lack the right even to read them.
        self._has_rules = text_at(target.details, "firewallRulesManagement") != Management.UNMANAGED
        self._ownership = UnlabelledOwnership(self._names)
        sign_in(env)
        self._client = Client(env)

    async def cluster_leftovers(self) -> Sequence[Leftover]:
        client, names, ownership = self._client, self._names, self._ownership
        busy = await self._busy(f"{ownership.known}|{ownership.machines}")
        zone = await self._zone()
        machines = await self._machines(names.label_filter)
        collections = [
            *(f"{names.in_project}/{kind}" for kind in GLOBAL),
            *(f"{names.in_region}/{kind}" for kind in REGIONAL),
            *([self._firewalls] if self._has_rules else []),
        ]
        named = f'name eq "{ownership.candidates}"'
        groups = client.aggregated(names, "instanceGroups", named, "name,selfLink,description")
        unlistable = _Unlistable()
        listings = [unlistable.unless_refused("instanceGroups", WAVES["instanceGroups"], groups)]
        for collection in collections:
            scope, kind = place_of(collection)
            listed = client.listed(collection, named)
            listings.append(unlistable.unless_refused(f"{kind} ({last_segment(scope)})", WAVES[kind], listed))
        candidates = _by_path(await together(listings))
        ownership.trace(zone, candidates, map(last_segment, machines))
        owned = {path: resource for path, resource in candidates.items() if ownership.holds(path, resource)}
        addresses = {resource["address"] for resource in owned.values() if "address" in resource}
        others = await together(
            [
                unlistable.unless_refused("service accounts and roles", Wave.UNLISTABLE, self._access()),
                unlistable.unless_refused("buckets", Wave.UNLISTABLE, bucket_leftovers(client, names, Wave.FRONTS)),
                unlistable.unless_refused(SHARES, Wave.ZONE, self._file_shares()),
                unlistable.unless_refused("DNS records", Wave.FRONTS, self._dns(zone, addresses)),
            ]
        )
        leftovers = self._leftovers(machines | owned, busy)
        if SHARES in unlistable.leftovers:  # a share that is to be kept would be cut off without its network
            leftovers = [
                replace(leftover, delete_last=True) if leftover.order is Wave.NETWORK else leftover
                for leftover in leftovers
            ]
        for found in others:
            leftovers += found
        return [*leftovers, *unlistable.leftovers.values()]

    async def bootstrap_leftovers(self) -> Sequence[Leftover]:
        names, name, rule = self._names, bootstrap_name(self._names.infra_id), self._names.of("bootstrap-in-ssh")
        busy = await self._busy(f"{name}|{rule}")
        await self._zone()
        found = await self._machines(f"name = {name}")
        path = f"{self._firewalls}/{rule}"
        firewall = await self._client.get(path) if self._has_rules else None
        if firewall and self._ownership.is_described(firewall):
            found[path] = firewall
        return self._leftovers(found, busy) + await bucket_leftovers(
            self._client, names, Wave.FRONTS, only=names.bucket
        )

    async def close(self) -> None:
        await self._client.close()

    @property
    def _firewalls(self) -> str:
        return f"projects/{self._host}/global/firewalls"

    async def _access(self) -> list[Leftover]:
        """Return the cluster's service accounts, grants and custom roles.

        The grants are revoked along with the machines. Otherwise a master that is kept would launch new workers.
        """
        client, config = self._client, self.target.config
        outside = await outside_roles(client, config) if config else {}
        leftovers = await account_leftovers(client, self._names, outside, Wave.MACHINES)
        with contextlib.suppress(Unauthorized):  # credentials that may not read a role have made none
            leftovers += await role_leftovers(client, self._names, Wave.FRONTS)
        return leftovers

    async def _busy(self, pattern: str) -> set[str]:
        """Return the paths of the resources that Compute Engine is still changing, as after a run that was killed.

        Call this before any listing, so that no resource slips between the two.
        """
        expression = f'targetLink eq ".*/({pattern})"'
        operations = await self._client.aggregated(self._names, "operations", expression, "targetLink,status")
        paths = {path_of(operation["targetLink"]) for operation in operations if operation["status"] != "DONE"}
        return {path for path in paths if place_of(path)[1] in WAVES}

    async def _zone(self) -> Json | None:
        """Return the cluster's private DNS zone, and learn a shared VPC's host project from it."""
        zone = await dns.read_zone(self._client, self._names.private_zone)
        if zone is None or not self._ownership.is_described(zone):
            return None
        if not text_at(self.target.details, "networkProjectID"):
            self._host = next((path_of(link).split("/")[1] for link in dns.networks_of(zone)), self._host)
        return zone

    async def _machines(self, expression: str) -> dict[str, Json]:
        """Return the cluster's instances and disks, by path.

        Only the label can tell them: a disk's name holds only the start of the infraID.
        """
        listings = (self._client.aggregated(self._names, kind, expression, LABELLED_FIELDS[kind]) for kind in LABELLED)
        found = _by_path(await together(listings))
        return {path: resource for path, resource in found.items() if self._names.is_labelled(resource)}

    def _leftovers(self, found: dict[str, Json], busy: set[str]) -> list[Leftover]:
        attached = _attachments(resource for path, resource in found.items() if place_of(path)[1] == "instances")
        leftovers = []
        for path in found.keys() | busy:
            resource, kind = found.get(path, {}), place_of(path)[1]
            protected = bool(resource.get("deletionProtection"))
            leftover = Leftover(
                name=title(path),
                remove=None if path in busy else partial(self._delete, path, protected=protected),
                order=WAVES[kind],
                delete_last=_is_deleted_last(path, resource),
                keep="it has deletion protection" if protected else "",
                needs=_needs_of(resource) if kind == "instances" else (),
            )
            is_disk = kind == "disks" and path in found
            leftovers.append(self._as_disk(leftover, resource, attached.get(path)) if is_disk else leftover)
        return leftovers

    def _as_disk(self, leftover: Leftover, disk: Json, attachment: Json | None) -> Leftover:
        """Add to a disk's leftover what decides whether the disk is kept."""
        outlives = _outlives_instance(disk, attachment)
        if not outlives and (attachment is None or attachment.get("boot")):
            return leftover
        return replace(
            leftover,
            ids=(disk["name"],),
            provisioned=_is_provisioned(disk),
            outlives=outlives,
            detach=partial(self._keep_disk, attachment) if attachment and not outlives else None,
        )

    async def _keep_disk(self, attachment: Json) -> None:
        """Turn off `autoDelete`, so that the disk stays when its instance is deleted."""
        await self._set(
            attachment["instance"], "setDiskAutoDelete", autoDelete="false", deviceName=attachment["deviceName"]
        )

    async def _set(self, instance: str, method: str, **query: str) -> None:
        with unless_absent():
            await self._client.change(replace(compute(method, f"{instance}/{method}", "POST"), query=query))

    async def _delete(self, path: str, *, protected: bool) -> None:
        """Delete a resource, without waiting if it is an instance or a disk.

        An instance takes a minute or more, so waiting for each would hold up a large cluster's destroy for hours.
        """
        if protected:
            await self._set(path, "setDeletionProtection", deletionProtection="false")
        _, kind = place_of(path)
        if kind in LABELLED:
            await self._client.begin_deleting(path)
        else:
            await self._client.delete(path)

    async def _dns(self, zone: Json | None, addresses: set[str]) -> list[Leftover]:
        if zone is None:
            return []
        path = self._names.private_zone
        remove = partial(dns.delete_zone, self._client, path, zone)
        public = await dns.public_leftovers(self._client, self._names, zone, addresses, Wave.FRONTS)
        return [*public, Leftover(name=dns.zone_title(path), remove=remove, order=Wave.ZONE, delete_last=True)]

    async def _file_shares(self) -> list[Leftover]:
        """Return the Filestore instances that the CSI driver made."""
        path, query = f"projects/{self._names.project}/locations/-/instances", {"filter": self._names.label_filter}
        try:
            listing = Call("filestoreInstances.list", path, query=query, service=Service.FILESTORE)
            shares = await self._client.collect_everywhere(listing, "instances", self._names.region)
        except Unauthorized as error:
            if SERVICE_DISABLED not in str(error):  # most projects have the Filestore API disabled
                raise
            return []
        return [
            Leftover(
                name=f"Filestore instance {last_segment(share['name'])}",
                remove=None if share.get("state") == "DELETING" else partial(self._delete_share, share["name"]),
                order=Wave.FRONTS,
                ids=(last_segment(share["name"]),),
                provisioned=True,
                locked="it has deletion protection; turn that off first"
                if share.get("deletionProtectionEnabled")
                else "",
                needs=tuple(self._network_title(network["network"]) for network in share.get("networks", ())),
            )
            for share in filter(self._names.is_labelled, shares)
        ]

    def _network_title(self, name_or_path: str) -> str:
        return title(f"{self._names.in_project}/networks/{last_segment(name_or_path)}")

    async def _delete_share(self, path: str) -> None:
        query = {"force": "true"}  # otherwise its snapshots, which cannot outlive it, block the deletion
        with unless_absent():
            await self._client.call(
                Call("filestoreInstances.delete", path, "DELETE", query=query, service=Service.FILESTORE)
            )


async def _refuse(refusal: Forbidden) -> None:
    raise refusal


def _is_deleted_last(path: str, resource: Json) -> bool:
    """Say whether other leftovers are found through this resource.

    A Service's firewall rules show that its balancer is the cluster's. The API's public address shows the same of the
    public DNS record.
    """
    _, collection = place_of(path)
    of_a_service = re.fullmatch(OF_A_SERVICE, last_segment(path)) is not None
    if collection == "addresses":
        return not of_a_service and resource.get("addressType") != "INTERNAL"
    return of_a_service and collection == "firewalls"


def _by_path(listings: Sequence[Sequence[Json]]) -> dict[str, Json]:
    return {path_of(resource["selfLink"]): resource for listing in listings for resource in listing}


def _checked(text: str, shape: re.Pattern[str]) -> str:
    """Return a name in lower case, refusing a malformed one: it becomes part of URLs and filters."""
    if not shape.fullmatch(value := text.strip().lower()):
        raise ConfigurationError(f"{text!r} cannot be the name of a project, a region or a cluster on GCP")
    return value


def _attachments(instances: Iterable[Json]) -> dict[str, Json]:
    """Return how each disk is attached, by its path. The key `instance` is added, with its instance's path."""
    return {
        path_of(disk["source"]): disk | {"instance": path_of(instance["selfLink"])}
        for instance in instances
        for disk in instance.get("disks", ())
        if "source" in disk  # a local SSD is no resource
    }


def _is_provisioned(disk: Json) -> bool:
    """Say whether the disk was made for a PersistentVolume."""
    return any(key in disk.get("description", "") for key in DRIVER_KEYS)


def _outlives_instance(disk: Json, attachment: Json | None) -> bool:
    """Return whether the disk is set to stay when its instance goes, or has already stayed."""
    if attachment:
        return not attachment.get("autoDelete")
    # The one loose disk that nobody chose to keep is what a failed launch left.
    return "lastDetachTimestamp" in disk or not disk.get("description", "").startswith(DISPOSABLE_PREFIX)


def _needs_of(instance: Json) -> tuple[str, ...]:
    """Return the names of the leftovers that an instance uses."""
    links = [disk.get("source") for disk in instance.get("disks", ())]
    for interface in instance.get("networkInterfaces", ()):
        links += [interface.get("network"), interface.get("subnetwork")]
    accounts = [account_title(account["email"]) for account in instance.get("serviceAccounts", ())]
    return (*(title(path_of(link)) for link in links if link), *accounts)
