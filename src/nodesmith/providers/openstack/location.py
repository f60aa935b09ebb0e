"""Where a Machine's server is or would be. Nothing here needs a valid spec."""

from dataclasses import dataclass
from typing import Self

import msgspec

from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import CLUSTER_KEY, SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.names import salvaged_ports, salvaged_volumes
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.spec import USUAL_SECRET
from nodesmith.specs.model import invalid, text_at

USUAL_CLOUD = "openstack"
SECRET_FORMAT = SecretFormat.PATH


@dataclass(frozen=True, kw_only=True)
class Location:
    """The login that opens a Machine's project, and the marks and names by which its resources are found there."""

    secret: SecretRef
    cloud: str  # an entry of the Secret's clouds.yaml
    marks: Marks  # what to search by. They come from the Machine's label, and so prove nothing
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
            ports=tuple(dict.fromkeys(salvaged_ports(machine) + _names(stored.get("ports")))),
            volumes=tuple(dict.fromkeys(salvaged_volumes(machine) + _names(stored.get("volumes")))),
        )

    def stored(self) -> dict[str, str]:
        names = {"ports": self.ports, "volumes": self.volumes}
        return {
            **SECRET_FORMAT.write(self.secret),
            "cloudName": self.cloud,
            CLUSTER_KEY: self.marks.cluster,
            **{key: msgspec.json.encode(value).decode() for key, value in names.items() if value},
        }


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
