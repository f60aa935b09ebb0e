"""Read-only checks of a project: a login's permissions, its quotas, and whether a spec fits it.

OpenStack has no dry run, and no call that tests a policy, so `nodesmith doctor` has only roles and reads to go by.
"""

from collections.abc import Collection

import msgspec

from nodesmith.cloud.audit import Answer, Quota, Verdict
from nodesmith.cloud.errors import CloudError, Forbidden
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.location import port_names
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.permissions import MEMBER, READER
from nodesmith.providers.openstack.plan import image_id_of
from nodesmith.providers.openstack.scope import Scope
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.providers.openstack.spec import OpenStackSpec, StorageType
from nodesmith.specs.inspection import faults_of
from nodesmith.specs.model import invalid

DETAILS_EXTENSION = "quota_details"


class _Usage(msgspec.Struct):
    limit: int
    used: int
    reserved: int = 0


class _Limits(msgspec.Struct):
    absolute: dict[str, int]


class _Group(Named, frozen=True):
    members: tuple[str, ...] = ()


class _ImageNeeds(msgspec.Struct):
    min_ram: int = 0  # MiB
    min_disk: int = 0  # GiB


async def try_permissions(account: Account, permissions: Collection[str], *, volumes: bool) -> dict[str, Verdict]:
    verdicts = dict.fromkeys(permissions, Verdict(Answer.UNCHECKED, "only the installer's calls need it"))
    if MEMBER in permissions:
        await account.new_token()  # an older token lists the roles that the login had when it was issued
        verdicts[MEMBER] = judge_member((await account.identity()).roles.values())
    if READER in permissions:
        verdicts[READER] = await _try_reading(account, volumes=volumes)
    return verdicts


def judge_member(roles: Collection[str]) -> Verdict:
    """Judge the login by its roles.

    A role's name is no proof that a change would be allowed, so the answer is never GRANTED.
    """
    held = {role.lower() for role in roles}
    if MEMBER in held:
        return Verdict(Answer.UNCHECKED, "the login has this role, but only a launch shows what the policy allows it")
    if all(role == READER or role.startswith("load-balancer_") for role in held):
        return Verdict(Answer.REFUSED, "the login has no role that may change a project under the default policies")
    return Verdict(Answer.UNCHECKED, "the login lacks this role, but has another that the policy may accept instead")


async def quotas(scope: Scope, spec: OpenStackSpec) -> list[Quota]:
    region = await scope.account.region()
    found = [
        *await _nova_quotas(scope, spec, region),
        *await _neutron_quotas(scope, spec, region),
        *await _cinder_quotas(scope.account, spec, region),
    ]
    return [quota for quota in found if quota.limit >= 0 and quota.each]  # -1 stands for no limit


async def inspect(scope: Scope, spec: OpenStackSpec) -> list[CloudError]:
    """Check that the spec's flavor, image and security groups exist and fit together."""
    # A launch hands these ids to Neutron unchecked.
    ids = {f"securityGroups[{at}]": group.uuid or group.filter.id for at, group in enumerate(spec.security_groups)}
    for index, port in enumerate(spec.ports):
        ids |= {f"ports[{index}].securityGroups[{at}]": group_id for at, group_id in enumerate(port.security_groups)}
    return await faults_of(
        _check_image(scope, spec),
        *(_check_security_group(scope, field, group_id) for field, group_id in ids.items() if group_id),
    )


async def _try_reading(account: Account, *, volumes: bool) -> Verdict:
    """Judge the login by trying reads.

    Neutron is not asked. It leaves out of a listing what a login may not read, and so never refuses one.
    """
    reads = [(Service.NOVA, "servers/detail"), (Service.GLANCE, "images")]
    if volumes and await account.offers(Service.CINDER):
        reads.append((Service.CINDER, "volumes/detail"))
    for service, path in reads:
        try:
            await account.send(Request("GET", service, path, {"limit": "1"}))
        except Forbidden:
            return Verdict(Answer.REFUSED, f"{service.name.title()} refused a listing")
    return Verdict(Answer.GRANTED)


async def _nova_quotas(scope: Scope, spec: OpenStackSpec, region: str) -> list[Quota]:
    flavor = await scope.lookups.flavor(spec.flavor)
    limits = await _limits(scope.account, Service.NOVA)
    found = _from_limits(
        limits,
        region,
        ("Nova instances", "maxTotalInstances", "totalInstancesUsed", 1),
        ("Nova cores", "maxTotalCores", "totalCoresUsed", flavor.vcpus),
        ("Nova ram (MiB)", "maxTotalRAMSize", "totalRAMUsed", flavor.ram),
    )
    if spec.server_group_id or spec.server_group_name:
        groups = await scope.account.collect(Service.NOVA, "os-server-groups", {}, _Group)
        if spec.server_group_id:
            group = next((group for group in groups if group.id == spec.server_group_id), None)
        else:
            group = next((group for group in groups if group.name == spec.server_group_name), None)
        # The limit holds for each group by itself. A group that is missing is made by the first launch.
        place = f"the server group {group.name if group else spec.server_group_name or ''}".rstrip()
        limit = limits.get("maxServerGroupMembers", -1)
        used = len(group.members) if group else 0
        found.append(Quota(name="Nova server_group_members", place=place, limit=limit, used=used, each=1))
    return found


async def _neutron_quotas(scope: Scope, spec: OpenStackSpec, region: str) -> list[Quota]:
    if DETAILS_EXTENSION not in await scope.lookups.extensions():
        return []
    request = Request("GET", Service.NEUTRON, f"{path_of('quotas', await scope.account.project_id())}/details")
    usage = await scope.account.fetch(request, "quota", dict[str, _Usage])
    on_networks = len(port_names("", spec.networks, ()))
    trunked = [spec.trunk] * on_networks  # for each port, whether it gets a trunk
    trunked += [spec.trunk if port.trunk is None else port.trunk for port in spec.ports]
    found = []
    for kind, per_server in (("port", len(trunked)), ("trunk", trunked.count(True))):
        if use := usage.get(kind):
            used = use.used + use.reserved
            found.append(Quota(name=f"Neutron {kind}s", place=region, limit=use.limit, used=used, each=per_server))
    return found


async def _cinder_quotas(account: Account, spec: OpenStackSpec, region: str) -> list[Quota]:
    sizes = [spec.root_volume.size] if spec.root_volume.size else []
    sizes += (device.size_gib for device in spec.additional_block_devices if device.storage.type is StorageType.VOLUME)
    if not (sizes and await account.offers(Service.CINDER)):
        return []
    return _from_limits(
        await _limits(account, Service.CINDER),
        region,
        ("Cinder volumes", "maxTotalVolumes", "totalVolumesUsed", len(sizes)),
        ("Cinder gigabytes", "maxTotalVolumeGigabytes", "totalGigabytesUsed", sum(sizes)),
    )


async def _limits(account: Account, service: Service) -> dict[str, int]:
    return (await account.fetch(Request("GET", service, "limits"), "limits", _Limits)).absolute


def _from_limits(limits: dict[str, int], region: str, *rows: tuple[str, str, str, int]) -> list[Quota]:
    """Turn a service's limits into quotas.

    Each row has a quota's name, the keys of its limit and of its use, and what one server takes of it.
    """
    return [
        Quota(name=name, place=region, limit=limits[limit], used=limits[used], each=per_server)
        for name, limit, used, per_server in rows
        if limit in limits and used in limits  # Cinder leaves out the use if the login may not see it
    ]


async def _check_security_group(scope: Scope, field: str, group_id: str) -> None:
    if await scope.account.read(Service.NEUTRON, path_of("security-groups", group_id), "security_group", Named) is None:
        raise invalid(field, f"there is no security group {group_id!r}")


async def _check_image(scope: Scope, spec: OpenStackSpec) -> None:
    image_id = await image_id_of(spec, scope.lookups)
    flavor = await scope.lookups.flavor(spec.flavor)
    if spec.root_volume.size:
        field, disk = "rootVolume.diskSize", spec.root_volume.size
    else:
        field, disk = "flavor", flavor.disk
    for needs in await scope.account.collect(Service.GLANCE, "images", {"id": image_id}, _ImageNeeds):
        if flavor.ram < needs.min_ram:
            raise invalid("flavor", f"has {flavor.ram} MiB of memory, but the image needs {needs.min_ram}")
        if 0 < disk < needs.min_disk:  # a flavor's 0 means the image's own size
            raise invalid(field, f"gives a disk of {disk} GiB, but the image needs {needs.min_disk}")
