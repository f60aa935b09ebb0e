"""What a Secret's role allows at each scope that a spec names, and the quotas that its VMs count against."""

import asyncio
import fnmatch
import itertools
from collections.abc import Collection, Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.audit import Answer, Quota, Verdict
from nodesmith.cloud.errors import Forbidden, Transient
from nodesmith.providers.azure import permissions as table
from nodesmith.providers.azure.catalogue import Size
from nodesmith.providers.azure.images import LATEST, LOCATIONS
from nodesmith.providers.azure.replies import Reply
from nodesmith.providers.azure.resources import (
    AVAILABILITY_SETS,
    DISKS,
    GROUPS,
    NETWORKS,
    NICS,
    PUBLIC_IPS,
    VMS,
    Group,
    Kind,
    Target,
    same,
    split_version,
)
from nodesmith.providers.azure.scope import Scope
from nodesmith.providers.azure.spec import Image
from nodesmith.specs.model import has_key, text_at

PERMISSIONS = Kind("Microsoft.Authorization", "permissions", "2022-04-01", "2015-07-01")
SCOPES = {need.permission: need.scope for need in table.TABLE.needs_of(installer=False)}
OWN_GROUP = "the resource group"


class Permission(Reply, frozen=True):
    """One entry of a role."""

    actions: tuple[str, ...] | None = None
    not_actions: tuple[str, ...] | None = None
    condition: str | None = None

    def allows(self, action: str) -> bool:
        def matches(patterns: Sequence[str] | None) -> bool:
            return any(fnmatch.fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns or ())

        return matches(self.actions) and not matches(self.not_actions)


class _Name(Reply, frozen=True):
    value: str = ""


class _Usage(Reply, frozen=True):
    name: _Name = _Name()
    current_value: float = 0
    limit: float = -1


def verdict_on(action: str, held: Sequence[Sequence[Permission] | None], place: str) -> Verdict:
    """Judge one action.

    `held` has the caller's permissions at each scope that needs the action, or None where Azure did not tell.
    """
    told = [listed for listed in held if listed is not None]
    granting = [_entries_allowing(action, listed) for listed in told]
    if not held:
        return Verdict(Answer.UNCHECKED, f"the spec does not name {place}")
    if not all(granting):
        return Verdict(Answer.REFUSED, f"on {place}")
    if len(granting) < len(held):
        return Verdict(Answer.UNCHECKED, f"Azure does not list the role's permissions on {place}")
    if any(all(entry.condition for entry in entries) for entries in granting):
        return Verdict(Answer.UNCHECKED, "it is granted under a condition")
    return Verdict(Answer.GRANTED)


async def try_permissions(scope: Scope, spec: Json, actions: Collection[str]) -> dict[str, Verdict]:
    """Return whether the Secret's role allows each action, at every scope where the spec needs it."""
    network_group = text_at(spec, "networkResourceGroup") or (await scope.defaults()).group or scope.group.name
    network = Group(scope.group.subscription, network_group).one(NETWORKS, text_at(spec, "vnet") or "")
    places = _places(scope.group, spec, network)
    needed = {action: places.get(SCOPES[action], []) for action in actions if action in SCOPES}
    ids = list(dict.fromkeys(itertools.chain.from_iterable(needed.values())))
    held = dict(zip(ids, await asyncio.gather(*(_held(scope, arm_id) for arm_id in ids)), strict=True))
    reads = _reads(scope.group, network, network.below("subnets", text_at(spec, "subnet") or ""))

    verdicts = dict.fromkeys(actions, Verdict(Answer.UNCHECKED, "the controllers do not use it"))
    for action, where in needed.items():
        place = SCOPES[action] or OWN_GROUP
        verdicts[action] = verdict_on(action, [held[arm_id] for arm_id in where], place)
        if verdicts[action].answer is Answer.UNCHECKED and where and action in reads:
            verdicts[action] = await _try_read(scope, reads[action], place) or verdicts[action]
    return verdicts


async def quotas(scope: Scope, spec: Json, region: str, size: Size) -> list[Quota]:
    """Return the quotas that a VM of the spec counts against.

    Spot VMs have a quota of their own. The vCPUs of a reservation were counted when it was made.
    """
    per_vm = {"virtualmachines": 1}
    if has_key(spec, "spotVMOptions"):
        per_vm["lowprioritycores"] = size.vcpus
    elif not text_at(spec, "capacityReservationGroupID"):
        per_vm |= dict.fromkeys(("cores", size.family.lower()), size.vcpus)
    usages = await scope.account.collect(scope.group.across_subscription(LOCATIONS).below(region, "usages"), _Usage)
    return [
        Quota(name=usage.name.value, place=region, limit=usage.limit, used=usage.current_value, each=per_vm[key])
        for usage in usages
        if (key := usage.name.value.lower()) in per_vm and usage.limit >= 0
    ]


def _entries_allowing(action: str, entries: Sequence[Permission]) -> list[Permission]:
    return [entry for entry in entries if entry.allows(action)]


def _places(group: Group, spec: Json, network: Target) -> dict[str, list[str]]:
    """Return the ids that each of the table's scopes stands for. A diagnostics account is named only by its URL."""
    identity, image = text_at(spec, "managedIdentity"), text_at(spec, "image", "resourceID")
    subnet, reservation = text_at(spec, "subnet"), text_at(spec, "capacityReservationGroupID")
    image_id = Image.model_construct(resource_id=image).whole_id(group.subscription)
    definition, version = split_version(image_id)
    return {
        "": [group.id],
        table.SUBSCRIPTION: [f"/subscriptions/{group.subscription}"],
        table.NETWORK: [network.id] if network.name else [],
        table.SUBNET: [network.below("subnets", subnet).id] if network.name and subnet else [],
        table.IMAGE: [definition if same(version, LATEST) else image_id] if image else [],
        table.IDENTITY: [group.identity_id(identity)] if identity else [],
        table.ENCRYPTION_SET: table.encryption_sets(spec),
        table.RESERVATION: [reservation] if reservation else [],
    }


def _reads(group: Group, network: Target, subnet: Target) -> dict[str, Target]:
    """Return a read that proves each of these actions, for a role that may not list its own permissions."""
    listed = (VMS, DISKS, AVAILABILITY_SETS, NICS, PUBLIC_IPS)
    return {
        **{f"{kind.provider}/{kind.collection}/read": group.all(kind) for kind in listed},
        "Microsoft.Network/virtualNetworks/subnets/read": subnet,
        "Microsoft.Network/virtualNetworks/read": network,
        "Microsoft.Resources/subscriptions/resourceGroups/read": Target(GROUPS, group.id),
        table.READ_PERMISSIONS: group.all(PERMISSIONS),
    }


async def _held(scope: Scope, arm_id: str) -> list[Permission] | None:
    """Return the caller's permissions on an id. One that does not exist lists nothing, which is no refusal."""
    target = Target(PERMISSIONS, arm_id).below("providers", PERMISSIONS.provider, PERMISSIONS.collection)
    try:
        pages = [page async for page in scope.account.pages(target, Permission)]
    except Forbidden:
        return None
    except Transient as error:
        if error.code.startswith("Invalid") or error.code.endswith("NotFound"):  # the spec has a malformed id
            return None
        raise
    return [entry for page in pages for entry in page] if pages else None


async def _try_read(scope: Scope, target: Target, place: str) -> Verdict | None:
    try:
        return None if await scope.account.get(target, Reply) is None else Verdict(Answer.GRANTED)
    except Forbidden:
        return Verdict(Answer.REFUSED, f"on {place}")
