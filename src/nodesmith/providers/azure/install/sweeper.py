"""Finding what is left of a cluster on Azure.

A group that was made for the cluster goes whole, unless something in it is kept or is not the cluster's. In any other
group, only what has the cluster's tags goes.
"""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, Unauthorized
from nodesmith.install import sweeper
from nodesmith.install.cluster import bootstrap_name
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.sweeper import Leftover, Sweeper
from nodesmith.providers.azure import names as machine_names
from nodesmith.providers.azure import resources
from nodesmith.providers.azure.deletions import Deletions
from nodesmith.providers.azure.install import kinds, roles
from nodesmith.providers.azure.install.client import Client, literal
from nodesmith.providers.azure.install.config import Cloud
from nodesmith.providers.azure.install.contents import GroupContents
from nodesmith.providers.azure.install.dns import public_records, zones_above
from nodesmith.providers.azure.install.keeping import KEY_HOLDERS, KeepRules, referred_to
from nodesmith.providers.azure.install.names import (
    IGNITION_CONTAINER,
    MASTERS_IDENTITY,
    NODES_IDENTITY,
    Names,
    is_within,
    properties_of,
    title,
)
from nodesmith.providers.azure.install.storage import container_in
from nodesmith.providers.azure.ownership import OWNED, SHARED
from nodesmith.providers.azure.permissions import READ_ALL
from nodesmith.providers.azure.replies import DELETING
from nodesmith.providers.azure.resources import GROUPS, PUBLIC_IPS, Kind, Target, same
from nodesmith.specs.model import text_at
from nodesmith.standalone import StandaloneEnvironment

# The order of deletion. A wave refers only to later waves. Within a wave, a child goes before its parent.
WAVES = (
    (resources.VMS, kinds.ASSIGNMENTS),  # first, or the cluster would put back what goes next
    (kinds.DEFINITIONS, kinds.PUBLIC_ZONES),
    (resources.NICS, resources.DISKS, resources.AVAILABILITY_SETS),
    (resources.BALANCERS, kinds.GALLERIES),
    (kinds.PRIVATE_ZONES, kinds.IDENTITIES, kinds.STORAGE),
    (resources.NETWORKS,),
    (resources.SECURITY_GROUPS, kinds.NAT_GATEWAYS),
    (PUBLIC_IPS,),
    (GROUPS, resources.TAGS),
)
WAVE_OF = {kind: index for index, wave in enumerate(WAVES) for kind in wave}
KNOWN = {f"{kind.provider}/{kind.collection}".lower(): kind for kind in WAVE_OF}
WAVE_OF_OTHERS, DEEPEST = 2, 20
# The next destroy finds public records through zones and addresses, and roles through the identity that they outlive.
DELETED_LAST = (kinds.PRIVATE_ZONES, PUBLIC_IPS, kinds.IDENTITIES, kinds.DEFINITIONS, GROUPS)
FOUND_THROUGH = {
    kinds.ASSIGNMENTS: (kinds.IDENTITIES, kinds.DEFINITIONS),
    kinds.PUBLIC_ZONES: (kinds.PRIVATE_ZONES, PUBLIC_IPS),
}
# The types whose references keep a resource. Others, such as alerts and snapshots, work on without what they name.
USERS = ("microsoft.network/", "microsoft.compute/virtualmachine")
NOT_OURS = "it is in the cluster's resource group, but nothing shows that the cluster made it"
PARTLY_SEEN = f"it may hold resources of yours, which Azure does not list unless the role has {READ_ALL}"


class AzureSweeper(Sweeper):
    """Lists a cluster's leftovers on Azure, with the order in which to delete them."""

    def __init__(self, target: sweeper.Target, env: StandaloneEnvironment) -> None:
        super().__init__(target, env)
        self._client = Client(env)
        self._names = Names(target.infra_id)
        self._deletions = Deletions()
        self._other_kinds = {f"{kind.provider}/{kind.collection}".lower(): kind for kind in kinds.ADDED_LATER}
        self._keep_rules = KeepRules(self._client, self._names)
        self._contents = GroupContents(self._names)
        self._confirmed: dict[str, Json | None] = {}  # the tags of each resource that was read directly, by its id
        self._bodies: dict[str, Json] = {}
        self._known_groups: set[str] = set()  # all that were supplied or have had the cluster's tag

    async def cluster_leftovers(self) -> Sequence[Leftover]:
        groups = await self._groups()
        owned, foreign = await self._owned_and_foreign(groups)
        await self._keep_rules.look(groups, [*owned, *foreign])
        ours = [group["id"] for group in groups if self._is_ours(group)]
        inside = [resource for resource in owned if any(is_within(resource["id"], group) for group in ours)]
        outside = [resource for resource in owned if not any(is_within(resource["id"], group) for group in ours)]
        found = await self._one_by_one(outside, needs_tag=True)
        confirmed = [*inside, *(resource for resource in outside if resource["id"] in found)]
        targets = [Target(known, resource["id"]) for resource in confirmed if (known := _known_kind(resource))]
        unlisted, unseen = await self._unlisted(targets, groups)
        found |= {target.id: self._deleting(target) for target in unlisted}
        found |= await self._of_groups(groups)
        found |= {resource["id"]: await self._foreign(resource, owned) for resource in foreign}
        # A group takes all that is in it along. While something may keep it, the rest must go one by one.
        may_stay = (
            unseen
            or any(map(self._keep_rules.holds_data, inside))
            or any(leftover.locked or leftover.foreign for leftover in found.values())
        )
        apart = [resource for resource in inside if may_stay or _known_kind(resource) == resources.VMS]
        found |= await self._one_by_one(apart, needs_tag=False)
        shared = await self._client.search(self._tagged(SHARED))
        return [
            *await self._with_needs(found),
            *unseen,
            *(self._untagging(resource["id"], SHARED) for resource in shared),
        ]

    async def bootstrap_leftovers(self) -> Sequence[Leftover]:
        names, machine, leftovers = self._names, bootstrap_name(self.target.infra_id), []
        for group in [self._client.group(listed["name"]) for listed in await self._groups()]:
            firewall = group.one(resources.SECURITY_GROUPS, names.of("nsg"))
            tagged = [
                group.one(resources.VMS, machine),
                group.one(resources.NICS, machine_names.nic(machine)),
                group.one(resources.DISKS, machine_names.disk(machine)),
            ]
            children = [
                group.one(resources.BALANCERS, names.infra_id).below("inboundNatRules", names.ssh_rule),
                firewall.below("securityRules", names.ssh_rule),
            ]
            account = group.one(kinds.STORAGE, names.storage_account)
            if names.owns(await self._client.get(account) or {}):
                children.append(container_in(account, IGNITION_CONTAINER))
            for target in (*tagged, *children):
                if (found := await self._client.get(target)) and (target in children or names.owns(found)):
                    leftovers.append(self._deleting(target, found))
        return leftovers

    async def close(self) -> None:
        await self._client.close()

    async def _groups(self) -> list[Json]:
        """Return the groups that the cluster is in. A search may lag, so the likely ones are also read directly."""
        client, cloud = self._client, text_at(self.target.details, "cloudName") or ""
        if same(cloud, Cloud.STACK_HUB):
            raise ConfigurationError(f"azure.cloudName: {cloud} is not supported by nodesmith: use openshift-install")
        client.sign_in(cloud)
        found = await client.listed(client.at_root(GROUPS, "resourcegroups"), f"tagName eq {literal(self._names.tag)}")
        named = {name.lower(): name for name in (*self._supplied, *(group["name"] for group in found))}
        self._known_groups |= named.keys()
        groups = [group for name in named.values() if (group := await client.get_group(name))]
        if (usual := self._names.of("rg")).lower() in named:
            return groups
        try:
            usual_group = await client.get_group(usual)
            return [usual_group, *groups] if usual_group else groups
        except Forbidden:
            # Azure refuses a group outside the caller's roles even if there is none, so a mere guess is dropped.
            none_was_supplied = self.target.details.get("resourceGroupName") == ""
            if none_was_supplied or not self._known_groups or usual.lower() in self._known_groups:
                raise
            return groups

    @property
    def _supplied(self) -> list[str]:
        configured = self.target.config.settings.resource_group_name if self.target.config else ""
        return [name for name in (text_at(self.target.details, "resourceGroupName"), configured) if name]

    def _is_ours(self, group: Json) -> bool:
        """Say whether an installer made the group for this cluster.

        Upstream tags a group that the user supplied as owned too, so it must also have the name that installers give.
        """
        is_usual = same(group["name"], self._names.of("rg"))
        return is_usual and not self._is_supplied(group) and self._names.claim(group) == OWNED

    def _is_supplied(self, group: Json) -> bool:
        return any(same(group["name"], name) for name in self._supplied)

    def _tagged(self, claim: str) -> str:
        return f"tagName eq {literal(self._names.tag)} and tagValue eq {literal(claim)}"

    async def _owned_and_foreign(self, groups: Sequence[Json]) -> tuple[list[Json], list[Json]]:
        """Return the cluster's resources wherever they are, and the other resources in the cluster's own group."""
        foreign: list[Json] = []
        owned = {resource["id"].lower(): resource for resource in await self._client.search(self._tagged(OWNED))}
        for group in groups:
            inside = Target(kinds.RESOURCES, f"{group['id']}/resources")
            listed = await self._client.account.collect(inside, Json, {"$expand": "provisioningState"})
            is_home = self._is_ours(group) or self._is_supplied(group)  # the role need not reach any other's data
            data = await self._keep_rules.data_in(group) if is_home else []
            if self._is_ours(group):
                # A service's own listing has the newer tags.
                by_id = {resource["id"].lower(): resource for resource in (*listed, *data)}
                ours, foreign = self._contents.split(list(by_id.values()))
            else:
                ours = list(filter(self._names.owns, (*data, *listed)))
            owned |= {resource["id"].lower(): resource for resource in ours}
        for resource in foreign:  # the search may still show a tag that was taken off
            owned.pop(resource["id"].lower(), None)
        # A child stays with its parent. It may have the same name as a child of the cluster's, as VM extensions do.
        return list(owned.values()), [resource for resource in foreign if resource["type"].count("/") == 1]

    async def _foreign(self, listed: Json, owned: Sequence[Json]) -> Leftover:
        """Return the leftover for a resource of the user's. It keeps its group, and the resources that it uses."""
        key = listed["id"]
        if key not in self._bodies:
            is_user = listed["type"].lower().startswith(USERS)
            kind = (_known_kind(listed) or await self._other_kind(listed["type"])) if is_user else None
            try:
                self._bodies[key] = (await self._client.get(Target(kind, key)) or {}) if kind else {}
            except (Forbidden, InvalidConfiguration):  # Azure will still refuse to delete what is in use
                self._bodies[key] = {}
        # Its order comes after the cluster's VMs, which nothing but a lock keeps, and before all else.
        leftover = self._keep_rules.marked(Leftover(name=_name_of(key), remove=None, order=0), listed)
        holder = self._keep_rules.holder_of(key)
        is_on_our_vm = any(same(resource["id"], holder) for resource in owned)
        return replace(leftover, foreign=NOT_OURS, detach=leftover.detach if is_on_our_vm else None)

    async def _one_by_one(self, listed: Sequence[Json], *, needs_tag: bool) -> dict[str, Leftover]:
        return {
            resource["id"]: leftover
            for resource in listed
            if (leftover := await self._on_its_own(resource, needs_tag=needs_tag))
        }

    async def _of_groups(self, groups: Sequence[Json]) -> dict[str, Leftover]:
        found = {}
        for group in groups:
            if self._is_ours(group):
                doubt = "" if await self._client.sees_all_in(group["name"]) else PARTLY_SEEN
                found[group["id"]] = replace(self._deleting(Target(GROUPS, group["id"]), group), foreign=doubt)
            elif claim := self._names.claim(group):
                found[group["id"]] = self._untagging(group["id"], claim)
        return found

    async def _with_needs(self, found: Mapping[str, Leftover]) -> list[Leftover]:
        """Add to each leftover the names of those that must stay if it does. `found` is keyed by id."""
        any_held, leftovers = any(leftover.locked or leftover.foreign for leftover in found.values()), []
        names = {key.lower(): leftover.name for key, leftover in found.items()}
        key_holders = [name for key, name in names.items() if _type_of(key) in KEY_HOLDERS]
        for key, leftover in found.items():
            parents = map(str, PurePosixPath(key.lower()).parents)
            needs = [names[parent] for parent in parents if parent in names] + (key_holders if leftover.ids else [])
            if any_held:
                needs += await self._used_by(key, found)
            leftovers.append(replace(leftover, needs=tuple(needs)))
        return leftovers

    async def _used_by(self, key: str, found: Mapping[str, Leftover]) -> list[str]:
        """Return the later leftovers that this one refers to, or through which the next destroy finds it."""
        later = {other: leftover.name for other, leftover in found.items() if leftover.order > found[key].order}
        if (kind := KNOWN.get(_type_of(key))) in FOUND_THROUGH and not found[key].foreign:
            return [name for other, name in later.items() if KNOWN.get(_type_of(other)) in FOUND_THROUGH[kind]]
        if kind and key not in self._bodies:
            self._bodies[key] = await self._client.get(Target(kind, key)) or {}
        return referred_to(self._bodies.get(key, {}), {other: name for other, name in later.items() if _type_of(other)})

    async def _on_its_own(self, listed: Json, *, needs_tag: bool) -> Leftover | None:
        """Return the leftover for one resource, or None if it needs the cluster's tag and has lost it.

        Listings may lag behind a user who took the tags off to keep something, so it is read directly, once.
        """
        if not (kind := _known_kind(listed) or await self._other_kind(listed["type"])):
            return self._keep_rules.marked(_beyond_reach(listed), listed)
        target = Target(kind, listed["id"])
        leftover = self._deleting(target, listed)
        if needs_tag and target.id not in self._confirmed:
            try:
                found = await self._client.get(target)
            except CloudError as error:
                return self._keep_rules.marked(replace(leftover, remove=functools.partial(_refuse, error)), listed)
            if found and not self._names.owns(found):
                return None
            self._confirmed[target.id] = (found or {}).get("tags")
        return self._keep_rules.marked(leftover, {"tags": self._confirmed.get(target.id)} | listed)

    async def _unlisted(self, owned: Sequence[Target], groups: Sequence[Json]) -> tuple[list[Target], list[Leftover]]:
        """Return what no listing of resources shows, and a leftover for each kind of it that may not be read."""
        searches = (
            ("role assignments", kinds.ASSIGNMENTS, functools.partial(self._assignments, owned, groups)),
            ("custom roles", kinds.DEFINITIONS, functools.partial(self._custom_roles, groups)),
            ("public DNS records", kinds.PUBLIC_ZONES, functools.partial(self._records, owned)),
        )
        found: dict[str, Target] = {}
        unseen = []
        for subject, kind, search in searches:
            try:
                found |= {target.id.lower(): target for target in await search()}
            except Forbidden as refusal:  # this holds up only the resources that lead the next run to them
                refuse = functools.partial(_refuse, refusal)
                unseen.append(
                    Leftover(name=f"any {subject} of the cluster", remove=refuse, order=WAVE_OF[kind] * DEEPEST)
                )
        return list(found.values()), unseen

    async def _assignments(self, owned: Sequence[Target], groups: Sequence[Json]) -> list[Target]:
        client, found = self._client, []
        names = [self._names.of(suffix) for suffix in (NODES_IDENTITY, MASTERS_IDENTITY)]
        usual = [client.group(group["name"]).one(kinds.IDENTITIES, name) for group in groups for name in names]
        identities = {target.id.lower(): target for target in (*usual, *owned) if target.kind == kinds.IDENTITIES}
        for identity in [await client.get(target) for target in identities.values()]:
            if identity and self._names.owns(identity):
                held = await client.roles_of(identity["properties"]["principalId"], [group["id"] for group in groups])
                found += [Target(kinds.ASSIGNMENTS, assignment["id"]) for assignment in held]
        return found

    async def _records(self, owned: Sequence[Target]) -> list[Target]:
        client, found = self._client, []
        if zones := [target for target in owned if target.kind == kinds.PRIVATE_ZONES and _depth(target) == 1]:
            addresses = [await client.get(target) or {} for target in owned if target.kind == PUBLIC_IPS]
            # An internal cluster's config may name a group to which its principal has no access.
            config = self.target.config
            is_internal = config is not None and not config.external
            group = "" if is_internal else text_at(self.target.details, "baseDomainResourceGroupName") or ""
            for zone in zones:
                public = await zones_above(client, zone.name, group, config.base_domain if config else "")
                found += await public_records(client, self._names, zone, public, addresses)
        return found

    async def _custom_roles(self, groups: Sequence[Json]) -> list[Target]:
        """Return the roles that were made for a kubeadm cluster, and their assignments."""
        found = []
        for group, purpose in itertools.product(groups, roles.ACTIONS):
            target = roles.definition(group["id"], self._names.infra_id, purpose)
            if role := await self._client.get(target):
                found += [target, *await roles.assignments_of(self._client, role)]
        return found

    async def _other_kind(self, whole_type: str) -> Kind | None:
        """Look up a type that we do not know, with its newest API version, preferring one that is no preview.

        Return None if Azure will name no version.
        """
        provider, known = whole_type.partition("/")[0], self._other_kinds
        if whole_type.lower() not in known:
            described = None
            with contextlib.suppress(InvalidConfiguration, Unauthorized):
                described = await self._client.get(self._client.at_root(kinds.PROVIDERS, "providers", provider))
            for resource_type in (described or {}).get("resourceTypes", ()):
                if versions := resource_type.get("apiVersions"):
                    name, version = resource_type["resourceType"], max(versions, key=lambda v: ("preview" not in v, v))
                    known[f"{provider}/{name}".lower()] = kinds.kind(provider, name, version)
        return known.get(whole_type.lower())

    def _deleting(self, target: Target, found: Json | None = None) -> Leftover:
        state = (found or {}).get("provisioningState") or properties_of(found or {}).get("provisioningState")
        return Leftover(
            name=f"{title(target.id)} with all in it" if target.kind == GROUPS else _name_of(target.id),
            remove=functools.partial(self._deletions.pursue, self._client.account, target, under_way=state == DELETING),
            order=WAVE_OF.get(target.kind, WAVE_OF_OTHERS) * DEEPEST - _depth(target),
            delete_last=target.kind in DELETED_LAST,
            locked=self._keep_rules.lock_on(target.id),
        )

    def _untagging(self, resource_id: str, claim: str) -> Leftover:
        return Leftover(
            name=title(resource_id),
            remove=functools.partial(self._client.retag, resource_id, "Delete", {self._names.tag: claim}),
            order=WAVE_OF[resources.TAGS] * DEEPEST,
            verb="untag",
            delete_last=True,
        )


def _known_kind(listed: Json) -> Kind | None:
    """Return the kind through whose API a resource is deleted. For a child, that is its parent's."""
    return KNOWN.get("/".join(listed["type"].lower().split("/")[:2]))


def _type_of(resource_id: str) -> str:
    """Return the type, in lower case, of the resource or of its parent. A group has none."""
    _, found, rest = resource_id.lower().rpartition("/providers/")
    return "/".join(rest.split("/")[:2]) if found else ""


async def _refuse(error: CloudError) -> None:
    raise error


def _beyond_reach(listed: Json) -> Leftover:
    """Return a leftover that we cannot delete, and that tells the user to."""
    error = InvalidConfiguration(f"Azure names no API version for {listed['type']}: delete it by hand")
    # Only the removal of tags waits for it, so that the next run still finds its group.
    name = _name_of(listed["id"])
    return Leftover(name=name, remove=functools.partial(_refuse, error), order=WAVE_OF[resources.TAGS] * DEEPEST - 1)


def _depth(target: Target) -> int:
    """Return 1 for a resource, and more for its children."""
    return target.id.rpartition("/providers/")[2].count("/") // 2


def _name_of(resource_id: str) -> str:
    return f"{title(resource_id)} in {_group_of(resource_id)}"


def _group_of(resource_id: str) -> str:
    steps = resource_id.lower().split("/")
    return steps[4] if steps[3] == "resourcegroups" else "the subscription"
