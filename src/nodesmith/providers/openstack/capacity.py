"""What a server of a given spec would have, for scaling from zero.

The flavor gives the sizes. GPUs and architecture are known only if someone noted them on the flavor or the image.
"""

import contextlib
import re
from collections.abc import Mapping

from nodesmith.api.keys import LABEL_VALUE
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration
from nodesmith.cloud.provider import Capacity, Environment
from nodesmith.providers.openstack.lookups import Flavor, Image, Lookups
from nodesmith.providers.openstack.permissions import GPU_COUNTS
from nodesmith.providers.openstack.scope import Scope
from nodesmith.specs.catalogue import wanted_type
from nodesmith.specs.model import text_at

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64le", "s390x": "s390x"}


async def capacity_of(env: Environment, machine: Machine, scope: Scope) -> Capacity:
    spec = machine.provider_spec()
    flavor = await scope.lookups.flavor(wanted_type(machine, "flavor"))
    image = await _image(machine, scope.lookups)
    root_size = text_at(spec, "rootVolume", "diskSize") or ""
    architecture = image and (image.hw_architecture or image.architecture)
    gpus, other_devices = await _devices(env, machine, flavor.id, scope.lookups)
    return Capacity(
        type=flavor.name,
        cpus=flavor.vcpus,
        memory_mib=flavor.ram,
        gpus=gpus,
        other_devices=other_devices,
        architecture=ARCHITECTURES.get((architecture or "").lower()),
        # A flavor's 0 stands for the image's own size.
        disk_gib=(int(root_size) if root_size.isdecimal() else 0) or flavor.disk or None,
        labels=node_labels(flavor, image, await scope.account.region(), text_at(spec, "availabilityZone") or ""),
    )


def node_labels(flavor: Flavor, image: Image | None, region: str, zone: str) -> dict[str, str]:
    """Return the labels that the kubelet, cloud-provider-openstack and its Cinder driver would give the Node."""
    labels = {
        "kubernetes.io/os": "windows" if image and (image.os_type or "").lower() == "windows" else "linux",
        "node.kubernetes.io/instance-type": flavor.name if LABEL_VALUE.fullmatch(flavor.name) else flavor.id,
        "topology.kubernetes.io/region": region,
        "topology.kubernetes.io/zone": re.sub(r"[^-\w.]+", "-", zone, flags=re.ASCII).strip("-_.")[:63],
        "topology.cinder.csi.openstack.org/zone": zone,
    }
    return {key: value for key, value in labels.items() if value and LABEL_VALUE.fullmatch(value)}


def devices_in(extra_specs: Mapping[str, str]) -> tuple[int | None, int]:
    """Count a flavor's virtual GPUs, and its passed-through devices.

    A PCI alias may stand for any device, so it is not counted as a GPU.
    """
    virtual = extra_specs.get("resources:VGPU", "")
    counts = (alias.rpartition(":")[2].strip() for alias in extra_specs.get("pci_passthrough:alias", "").split(","))
    return int(virtual) if virtual.isdecimal() else None, sum(int(count) for count in counts if count.isdecimal())


async def _devices(
    env: Environment, machine: Machine, flavor_id: str, lookups: Lookups
) -> tuple[int | None, int | None]:
    try:
        return devices_in(await lookups.extra_specs(flavor_id))
    except Forbidden as refusal:  # a cloud's policy may hide extra specs
        env.go_without(machine, refusal, GPU_COUNTS.without)
        return None, None


async def _image(machine: Machine, lookups: Lookups) -> Image | None:
    spec = machine.provider_spec()
    if name := text_at(spec, "rootVolume", "sourceUUID") or text_at(spec, "image"):
        with contextlib.suppress(InvalidConfiguration):  # a launch reports a missing image
            return await lookups.image(name, "image")
    return None
