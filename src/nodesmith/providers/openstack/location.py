"""Where a Machine's server is or would be, and what its ports and volumes are called.

Nothing here needs a valid spec. The names are upstream's, so each controller finds what the other made.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import msgspec

from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import CLUSTER_KEY, SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.spec import ROOT, USUAL_SECRET, BlockDevice, Network, Port, StorageType
from nodesmith.specs.model import invalid, text_at, valid_entries_at

USUAL_CLOUD = "openstack"
SECRET_FORMAT = SecretFormat.PATH


@dataclass(frozen=True, kw_only=True)
class Location:
    """The login that opens a Machine's project, and the marks and names by which its resources are found there."""

    secret: SecretRef
    cloud: str  # an entry of the Secret's clouds.yaml
    marks: Marks  # to search by. They come from the Machine's label, and so prove nothing
    # Every name that the spec has given since the first launch, since an edit must not hide what was made before it.
    ports: tuple[str, ...]
    volumes: tuple[str, ...]

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        stored = stored_entries(machine)
        secret, cloud = await _credentials(machine, env)
        return cls(
            secret=secret,
            cloud=cloud,
            marks=Marks(machine.namespace, stored.get(CLUSTER_KEY) or machine.cluster_id or env.cluster_id),
            ports=tuple(dict.fromkeys(_ports_in_spec(machine) + _names(stored.get("ports")))),
            volumes=tuple(dict.fromkeys(_volumes_in_spec(machine) + _names(stored.get("volumes")))),
        )

    def stored(self) -> dict[str, str]:
        names = {"ports": self.ports, "volumes": self.volumes}
        return {
            **SECRET_FORMAT.write(self.secret),
            "cloudName": self.cloud,
            CLUSTER_KEY: self.marks.cluster,
            **{key: msgspec.json.encode(value).decode() for key, value in names.items() if value},
        }


def port_names(machine_name: str, networks: Iterable[Network], ports: Iterable[Port]) -> list[str]:
    """Return the ports' names, in the order of the server's interfaces."""
    suffixes: list[str | None] = [None for network in networks for _ in network.subnets_by_port()]
    suffixes += (port.name_suffix for port in ports)
    return [f"{machine_name}-{suffix or index}" for index, suffix in enumerate(suffixes)]


def volume_name(machine_name: str, device: str) -> str:
    return f"{machine_name}-{device}"


def volume_description(machine_name: str, device: str) -> str:
    return f"{'Root volume' if device == ROOT else 'Additional block device'} for {machine_name}"


def _ports_in_spec(machine: Machine) -> list[str]:
    """Return the ports' names that the spec gives, however malformed it is."""
    spec = machine.provider_spec()
    return port_names(machine.name, valid_entries_at(Network, spec, "networks"), valid_entries_at(Port, spec, "ports"))


def _volumes_in_spec(machine: Machine) -> list[str]:
    """Return the volumes' names that the spec gives, however malformed it is."""
    spec = machine.provider_spec()
    devices = [ROOT] if text_at(spec, "rootVolume", "diskSize") not in (None, "0") else []
    for device in valid_entries_at(BlockDevice, spec, "additionalBlockDevices"):
        if device.storage.type is StorageType.VOLUME:
            devices.append(device.name)
    return [volume_name(machine.name, device) for device in devices]


async def _credentials(machine: Machine, env: Environment) -> tuple[SecretRef, str]:
    """Return the Secret in force, and the entry of its clouds.yaml."""
    spec, stored = machine.provider_spec(), stored_entries(machine)
    name, cloud = text_at(spec, "cloudsSecret", "name"), text_at(spec, "cloudName")
    specified = SecretRef(text_at(spec, "cloudsSecret", "namespace") or machine.namespace, name or USUAL_SECRET)
    known = SECRET_FORMAT.read(machine)
    if known and "cloudName" in stored:
        secret = await credentials_in_force(env, known, specified if name else known)
        if cloud and secret != known:
            return secret, cloud
        return secret, stored["cloudName"]
    if not (machine.provisioned or (name and cloud)):
        raise invalid("cloudName" if name else "cloudsSecret.name", "is required")
    return specified, cloud or USUAL_CLOUD


def _names(stored: str | None) -> list[str]:
    try:
        return msgspec.json.decode(stored or "[]", type=list[str])
    except msgspec.DecodeError:
        return []
