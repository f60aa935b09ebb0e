"""A selection of machine types, offered in every zone, and images."""

import re
from collections.abc import Iterator

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import Request, link, name_of, not_found, page, project_of

USUAL_SHAPES = {"highcpu": 1, "standard": 4, "highmem": 8}  # GiB for each vCPU
LARGER_SHAPES = USUAL_SHAPES | {"highcpu": 2}
SERIES: dict[str, tuple[dict[str, float] | dict[str, int], tuple[int, ...]]] = {
    "e2": (USUAL_SHAPES, (2, 4, 8, 16, 32)),
    "n1": ({"highcpu": 0.9, "standard": 3.75, "highmem": 6.5}, (2, 4, 8, 16, 32, 64, 96)),
    "n2": (USUAL_SHAPES, (2, 4, 8, 16, 32, 48, 64, 80, 96)),
    "n2d": (USUAL_SHAPES, (2, 4, 8, 16, 32, 48, 64, 80, 96)),
    "n4": (LARGER_SHAPES, (2, 4, 8, 16, 32, 48, 64, 80)),
    "c2": ({"standard": 4}, (4, 8, 16, 30, 60)),
    "c2d": (LARGER_SHAPES, (2, 4, 8, 16, 32, 56, 112)),
    "c3": (LARGER_SHAPES, (4, 8, 22, 44, 88, 176)),
    "c3d": (LARGER_SHAPES, (4, 8, 16, 30, 60, 90, 180)),
    "c4a": (LARGER_SHAPES, (1, 2, 4, 8, 16, 32, 48, 64, 72)),
    "t2a": ({"standard": 4}, (1, 2, 4, 8, 16, 32, 48)),
    "t2d": ({"standard": 4}, (1, 2, 4, 8, 16, 32, 48, 60)),
}
ARM_SERIES = ("c4a", "t2a")
WITH_GPUS = {  # vCPUs, GiB, and the GPUs
    "a2-highgpu-1g": (12, 85, "nvidia-tesla-a100", 1),
    "a2-highgpu-2g": (24, 170, "nvidia-tesla-a100", 2),
    "a3-highgpu-8g": (208, 1872, "nvidia-h100-80gb", 8),
    "g2-standard-4": (4, 16, "nvidia-l4", 1),
    "g2-standard-8": (8, 32, "nvidia-l4", 1),
    "g2-standard-24": (24, 96, "nvidia-l4", 2),
}
CUSTOM = re.compile(r"(?:(e2|n1|n2|n2d|n4|g2)-)?custom-([1-9]\d*)-([1-9]\d*)(-ext)?")
MEMORY_STEP = 256


def _listed() -> Iterator[Json]:
    for series, (shapes, sizes) in SERIES.items():
        for shape, gib in shapes.items():
            for cpus in sizes:
                yield _machine_type(f"{series}-{shape}-{cpus}", cpus, round(cpus * gib * 1024))
    for name, (cpus, gib, gpu, count) in WITH_GPUS.items():
        accelerators = [{"guestAcceleratorType": gpu, "guestAcceleratorCount": count}]
        yield _machine_type(name, cpus, gib * 1024) | {"accelerators": accelerators}


def _machine_type(name: str, cpus: int, mib: int) -> Json:
    architecture = "ARM64" if name.partition("-")[0] in ARM_SERIES else "X86_64"
    return {"name": name, "guestCpus": cpus, "memoryMb": mib, "architecture": architecture}


TYPES = {kind["name"]: kind for kind in _listed()}


def machine_type(name: str) -> Json | None:
    """Return the listed or custom type of this name, or None.

    Names are case-sensitive. A custom N1 type loses its series.
    """
    if (custom := CUSTOM.fullmatch(name)) and int(custom[3]) % MEMORY_STEP == 0:
        return _machine_type(name.removeprefix("n1-"), int(custom[2]), int(custom[3]))
    return TYPES.get(name)


class Catalogue:
    """Serves machine types and images."""

    def __init__(self, state: State) -> None:
        self._state = state

    def add_image(self, path: str, *, uefi: bool = True) -> None:
        """Add an image. Given the path of a family, add a newer image to that family."""
        collection, is_family, family = path.partition("/family/")
        features = [{"type": "VIRTIO_SCSI_MULTIQUEUE"}, *([{"type": "UEFI_COMPATIBLE"}] if uefi else [])]
        version = 1 + sum(image.get("family") == family for image in self._state.within(collection))
        image = self._state.add(f"{collection}/{family}-v{version}" if is_family else path, guestOsFeatures=features)
        image.update({"status": "READY"} | ({"family": family} if is_family else {}))

    def image(self, path: str) -> Json:
        collection, is_family, family = path.partition("/family/")
        if not is_family:
            return self._state.require(path)
        if not (members := [image for image in self._state.within(collection) if image.get("family") == family]):
            raise not_found(path)
        return members[-1]

    def family_view(self, request: Request) -> Json:
        return {"image": self.image(f"{project_of(request.path)}/global/images/family/{name_of(request.path)}")}

    def list_types(self, request: Request) -> Json:
        listed = (kind | {"selfLink": link(f"{request.path}/{name}")} for name, kind in TYPES.items())
        return page(listed, request.query)
