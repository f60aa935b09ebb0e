"""Read-only checks of whether a Machine could be launched.

They ask which permissions its credentials hold, which regional quotas its instance counts against, and whether its
type, images and subnetworks exist and fit together.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.audit import Answer, Quota, Verdict
from nodesmith.cloud.batch import chunks
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, Unauthorized
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.cluster import ClusterSettings, Service, merged_tags
from nodesmith.providers.gcp.credentials import Identity
from nodesmith.providers.gcp.errors import SERVICE_DISABLED
from nodesmith.providers.gcp.machine_types import MachineType, series_of
from nodesmith.providers.gcp.names import EMAIL, last_segment
from nodesmith.providers.gcp.permissions import ON_ACCOUNT, ON_IMAGE, ON_SUBNET, ON_TAG, TABLE, is_granted_by_name
from nodesmith.providers.gcp.scope import Scope
from nodesmith.providers.gcp.spec import Disk, GcpSpec, NetworkInterface, ResourceTag, ServiceAccount
from nodesmith.specs.inspection import expect_architecture, faults_of
from nodesmith.specs.model import invalid, valid_entries_at

MOST_AT_ONCE = 100
GRANTED = Verdict(Answer.GRANTED)
BY_NAME = Verdict(
    Answer.UNCHECKED, "the role that `nodesmith install` grants has it only for names that begin with the cluster's id"
)
GRAVEST_FIRST = (Answer.REFUSED, Answer.UNCHECKED, Answer.GRANTED)
SCOPES = {need.permission: need.scope for need in TABLE.needs_of(installer=False)}
# Compute Engine tests a subnet or an image only for those who may list them, so its project is tested instead.
ELSEWHERE = {
    ON_SUBNET: "the shared VPC's host project does not grant it, and a grant on the subnet alone cannot be tested",
    ON_IMAGE: "the image is in another project: a public image needs no grant, and an image's grants cannot be tested",
}


SHARED_CPU_SERIES = ("e2", "n1", "f1", "g1")  # the others have a quota each, which `regions.get` shows for only some
DISK_METRICS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}
USUAL_DISK_TYPE = "pd-standard"


ARCHITECTURES = {"X86_64": "amd64", "ARM64": "arm64"}


class _Held(Resource, frozen=True):
    permissions: frozenset[str] = frozenset()


class _Place(NamedTuple):
    """A resource on which permissions are tested, and the verdict for one that it does not grant."""

    path: str
    if_lacking: Verdict


class RegionQuota(Resource, frozen=True):
    metric: str = ""
    limit: float = 0  # negative if there is none
    usage: float = 0


class Region(Resource, frozen=True):
    name: str
    zones: tuple[str, ...] = ()
    quotas: tuple[RegionQuota, ...] = ()


class _Subnetwork(Resource, frozen=True):
    network: str = ""


async def try_permissions(scope: Scope, machine: Machine, permissions: Collection[str]) -> dict[str, Verdict]:
    """Test each permission with IAM's own test, which itself needs no permission.

    A permission that is needed in several places gets the gravest of their verdicts.
    """
    verdicts: dict[str, list[Verdict]] = {permission: [] for permission in permissions}
    if await _is_outside_condition(scope, machine):
        verdicts |= {permission: [BY_NAME] for permission in filter(is_granted_by_name, permissions)}
    for needed_on in dict.fromkeys(SCOPES.get(permission, "") for permission in permissions):
        asked = [permission for permission in permissions if SCOPES.get(permission, "") == needed_on]
        try:
            places = await _places(scope, machine.provider_spec(), needed_on)
        except (Forbidden, InvalidConfiguration):
            unreadable = Verdict(Answer.REFUSED, "a tag value does not exist, or may not be read")
            verdicts |= {permission: [unreadable] for permission in asked}
            continue
        for place in places:
            for permission, verdict in (await _test(scope, place, asked)).items():
                verdicts[permission].append(verdict)
    return {permission: _gravest(found) for permission, found in verdicts.items()}


def quotas_for(spec: GcpSpec, kind: MachineType, region: Region) -> list[Quota]:
    """Return the quotas that an instance counts against. A disk without a size is not counted."""
    limits = {quota.metric: quota for quota in region.quotas}
    usage = Counter({"INSTANCES": 1, "IN_USE_ADDRESSES": sum(nic.public_ip for nic in spec.network_interfaces)})
    for disk in spec.disks:
        if metric := DISK_METRICS.get(disk.type or USUAL_DISK_TYPE):
            usage[metric] += disk.size_gb
    for metric, spot_metric, amount in _processors(spec, kind):
        # Spot instances draw on the ordinary quota until the project is granted one for them.
        has_own = spec.interruptible and spot_metric in limits and limits[spot_metric].limit != 0
        usage[spot_metric if has_own else metric] += amount
    return [
        Quota(name=metric, place=region.name, limit=quota.limit, used=quota.usage, each=amount)
        for metric, amount in usage.items()
        if amount and (quota := limits.get(metric)) and quota.limit >= 0
    ]


async def inspect(scope: Scope, spec: GcpSpec) -> list[CloudError]:
    """Return the faults of a spec's type, images and subnetworks: what does not exist, or does not fit together."""
    return await faults_of(
        *(_inspect_disk(scope, spec, disk, f"disks[{at}]") for at, disk in enumerate(spec.disks)),
        *(
            _inspect_subnetwork(scope, nic, f"networkInterfaces[{at}]")
            for at, nic in enumerate(spec.network_interfaces)
        ),
    )


def _gravest(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: GRAVEST_FIRST.index(verdict.answer))


async def _is_outside_condition(scope: Scope, machine: Machine) -> bool:
    """Say whether the installer's role would withhold a permission from this Machine.

    A test of the project passes the condition of the installer's role, whatever the Machine is called.
    """
    prefix = f"{scope.env.cluster_id}-"
    identity = await Identity.read(scope.env, scope.location.secret)
    return identity.attached_as.startswith(f"{prefix}m@") and not machine.name.startswith(prefix)


async def _places(scope: Scope, spec: Json, needed_on: str) -> list[_Place]:
    """Return the resources on which to test the permissions that are needed on one kind of resource.

    The Machine's project stands in where the spec names nothing of that kind.
    """
    project = scope.location.project
    own = _Place(f"projects/{project}", Verdict(Answer.REFUSED, "the project does not grant it"))
    places = []
    if needed_on == ON_ACCOUNT:
        lacking = Verdict(Answer.REFUSED, "it is not granted on the instance's service account")
        accounts = valid_entries_at(ServiceAccount, spec, "serviceAccounts")
        emails = [account.email for account in accounts if EMAIL.fullmatch(account.email)]
        places = [_Place(f"projects/-/serviceAccounts/{email}", lacking) for email in emails]
    elif needed_on == ON_TAG:
        lacking = Verdict(Answer.REFUSED, "it is not granted on a tag value")
        names = merged_tags(
            ClusterSettings.read(scope.env).tags, valid_entries_at(ResourceTag, spec, "resourceManagerTags")
        )
        places = [_Place((await scope.lookups.tag(name)).name, lacking) for name in names]
    elif needed_on in ELSEWHERE:
        lacking = Verdict(Answer.UNCHECKED, ELSEWHERE[needed_on])
        owners = _owners(spec, needed_on, project)
        places = [own if owner == project else _Place(f"projects/{owner}", lacking) for owner in sorted(owners)]
    return places or [own]


def _owners(spec: Json, needed_on: str, project: str) -> set[str]:
    """Return the projects that hold the spec's subnets or images."""
    if needed_on == ON_SUBNET:
        return {nic.project_id or project for nic in valid_entries_at(NetworkInterface, spec, "networkInterfaces")}
    images = (disk.source(project) for disk in valid_entries_at(Disk, spec, "disks"))
    return {image.project for image in images if image}


async def _test(scope: Scope, place: _Place, permissions: list[str]) -> dict[str, Verdict]:
    api = place.path.split("/")[-2]
    service = Service.IAM if api == "serviceAccounts" else Service.RESOURCE_MANAGER
    held: set[str] = set()
    try:
        for some in chunks(permissions, MOST_AT_ONCE):
            path, body = f"{place.path}:testIamPermissions", {"permissions": list(some)}
            call = Call(f"{api}.testIamPermissions", path, "POST", body, service=service)
            held |= (await scope.account.call(call, _Held)).permissions
    except (Forbidden, InvalidConfiguration):
        return dict.fromkeys(permissions, Verdict(Answer.UNCHECKED, "Google would not test it on that resource"))
    except Unauthorized as error:
        if SERVICE_DISABLED not in str(error):
            raise
        return dict.fromkeys(permissions, Verdict(Answer.UNCHECKED, f"the {service.host} API is not enabled"))
    return {permission: GRANTED if permission in held else place.if_lacking for permission in permissions}


def _processors(spec: GcpSpec, kind: MachineType) -> list[tuple[str, str, int]]:
    """Return the ordinary metric, the spot metric and the amount, for an instance's CPUs and for its GPUs.

    A type that comes with GPUs is limited by those alone.
    """
    if kind.gpus:
        return [_gpus(kind.gpu_type, kind.gpus)]
    series = series_of(kind.name)
    cpus = "CPUS" if series in SHARED_CPU_SERIES else f"{series.upper()}_CPUS"
    return [(cpus, "PREEMPTIBLE_CPUS", kind.cpus), *(_gpus(gpu.type, gpu.count or 1) for gpu in spec.gpus)]


def _gpus(model: str, count: int) -> tuple[str, str, int]:
    metric = f"{model.replace('-tesla', '').replace('-', '_').upper()}_GPUS"
    return metric, f"PREEMPTIBLE_{metric}", count


async def _inspect_disk(scope: Scope, spec: GcpSpec, disk: Disk, field: str) -> None:
    if (source := disk.source(scope.location.project)) is None:
        return
    image = await scope.lookups.image(source, f"{field}.image")
    if 0 < disk.size_gb < int(image.disk_size_gb):
        raise invalid(f"{field}.sizeGb", "is smaller than the image", f"give at least {image.disk_size_gb}")
    if disk.boot:
        size = await scope.lookups.machine_type(spec.machine_type)
        expect_architecture(f"{field}.image", ARCHITECTURES.get(image.architecture), size.name, size.architecture)


async def _inspect_subnetwork(scope: Scope, interface: NetworkInterface, field: str) -> None:
    owner = interface.project_id or scope.location.project
    path = f"projects/{owner}/regions/{scope.location.region}/subnetworks/{interface.subnetwork}"
    if (found := await scope.account.read(Call("subnetworks.get", path), _Subnetwork)) is None:
        raise invalid(f"{field}.subnetwork", f"{path} does not exist")
    if found.network and (network := last_segment(found.network)) != interface.network:
        raise invalid(f"{field}.network", f"does not hold {interface.subnetwork}", f"did you mean `{network}`?")
