"""Whether a spec's type, images and subnetworks exist and fit together."""

from nodesmith.cloud.errors import CloudError
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.scope import Scope
from nodesmith.providers.gcp.spec import Disk, GcpSpec, NetworkInterface
from nodesmith.specs.inspection import expect_architecture, faults_of
from nodesmith.specs.model import invalid

ARCHITECTURES = {"X86_64": "amd64", "ARM64": "arm64"}


class _Subnetwork(Resource, frozen=True):
    network: str = ""


async def inspect(scope: Scope, spec: GcpSpec) -> list[CloudError]:
    return await faults_of(
        *(_disk(scope, spec, disk, f"disks[{at}]") for at, disk in enumerate(spec.disks)),
        *(_subnetwork(scope, each, f"networkInterfaces[{at}]") for at, each in enumerate(spec.network_interfaces)),
    )


async def _disk(scope: Scope, spec: GcpSpec, disk: Disk, field: str) -> None:
    if (source := disk.source(scope.location.project)) is None:
        return
    image = await scope.lookups.image(source, f"{field}.image")
    if 0 < disk.size_gb < int(image.disk_size_gb):
        raise invalid(f"{field}.sizeGb", "is smaller than the image", f"give at least {image.disk_size_gb}")
    if disk.boot:
        size = await scope.lookups.machine_type(spec.machine_type)
        expect_architecture(f"{field}.image", ARCHITECTURES.get(image.architecture), size.name, size.architecture)


async def _subnetwork(scope: Scope, interface: NetworkInterface, field: str) -> None:
    owner = interface.project_id or scope.location.project
    path = f"projects/{owner}/regions/{scope.location.region}/subnetworks/{interface.subnetwork}"
    if (found := await scope.account.read(Call("subnetworks.get", path), _Subnetwork)) is None:
        raise invalid(f"{field}.subnetwork", f"{path} does not exist")
    if found.network and (network := last_segment(found.network)) != interface.network:
        raise invalid(f"{field}.network", f"does not hold {interface.subnetwork}", f"did you mean `{network}`?")
