"""Where a Machine's server is or would be. Nothing here needs a valid spec."""

from dataclasses import dataclass
from typing import Self

import msgspec

from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef, credentials_in_force
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.marks import Marks
from nodesmith.providers.openstack.names import salvaged_ports, salvaged_volumes
from nodesmith.specs.model import invalid, text_at

USUAL_SECRET, USUAL_CLOUD = "openstack-cloud-credentials", "openstack"


@dataclass(frozen=True, kw_only=True)
class Location:
    secret: SecretRef
    cloud: str  # an entry of the Secret's clouds.yaml
    marks: Marks  # what to search by. They come from the Machine's label, and so prove nothing
    # Every name that the spec has given since the first launch, since an edit must not hide what was made before it.
    ports: tuple[str, ...]
    volumes: tuple[str, ...]

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        record = machine.record()
        stored = record.location if record else {}
        secret, cloud = await _credentials(machine, stored, env)
        return cls(
            secret=secret,
            cloud=cloud,
            marks=Marks(machine.namespace, stored.get("cluster") or machine.cluster_id or env.cluster_id),
            ports=tuple(dict.fromkeys(salvaged_ports(machine) + _names(stored.get("ports")))),
            volumes=tuple(dict.fromkeys(salvaged_volumes(machine) + _names(stored.get("volumes")))),
        )

    def stored(self) -> dict[str, str]:
        names = {"ports": self.ports, "volumes": self.volumes}
        return {
            "cloudsSecret": "/".join(self.secret),
            "cloudName": self.cloud,
            "cluster": self.marks.cluster,
            **{key: msgspec.json.encode(value).decode() for key, value in names.items() if value},
        }


async def _credentials(machine: Machine, stored: dict[str, str], env: Environment) -> tuple[SecretRef, str]:
    spec = machine.provider_spec()
    name, cloud = text_at(spec, "cloudsSecret", "name"), text_at(spec, "cloudName")
    specified = SecretRef(text_at(spec, "cloudsSecret", "namespace") or machine.namespace, name or USUAL_SECRET)
    if {"cloudsSecret", "cloudName"} <= stored.keys():
        namespace, _, stored_name = stored["cloudsSecret"].partition("/")
        known = SecretRef(namespace, stored_name)
        secret = await credentials_in_force(env, known, specified if name else known)
        return secret, cloud if cloud and secret != known else stored["cloudName"]
    if not (machine.provisioned or (name and cloud)):
        raise invalid("cloudName" if name else "cloudsSecret.name", "is required")
    return specified, cloud or USUAL_CLOUD


def _names(stored: str | None) -> list[str]:
    try:
        return msgspec.json.decode(stored or "[]", type=list[str])
    except msgspec.DecodeError:
        return []
