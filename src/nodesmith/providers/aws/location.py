"""Works out where a Machine's instance is, or would be. Nothing here needs a valid spec."""

import functools
import re
from dataclasses import dataclass
from typing import Self

import msgspec

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import CLUSTER_KEY, SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.aws.cluster import ClusterSettings
from nodesmith.providers.aws.spec import USUAL_SECRET
from nodesmith.specs.model import invalid, lookup, text_at

SECRET_FORMAT = SecretFormat.NAME
PROVIDER_ID = re.compile(r"aws://[^/]*/(?:(?P<zone>[^/]*)/)?(?P<id>i-[0-9a-f]+)")
REGION_OF_ZONE = re.compile(r"[a-z]+(-[a-z]+)+-\d+")  # also matches us-west-2-lax-1a and us-gov-east-1b


@dataclass(frozen=True)
class Location:
    """The region and the Secret by which a Machine's instance is reached, and the cluster whose tag it bears."""

    region: str
    cluster: str  # as the ownership tag spells it
    secret: SecretRef  # without a name, the process's own credentials

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        stored = stored_entries(machine)
        specified = SecretRef(machine.namespace, _secret_name(bytes(machine.spec.provider_spec.value)))
        if "region" in stored and CLUSTER_KEY in stored:
            # A location that names no Secret was found with the process's own credentials.
            known = SECRET_FORMAT.read(machine) or SecretRef(machine.namespace, "")
            return cls(stored["region"], stored[CLUSTER_KEY], await credentials_in_force(env, known, specified))
        return cls(_region(machine, env), machine.cluster_id or env.cluster_id, specified)

    def stored(self) -> dict[str, str]:
        return {"region": self.region, CLUSTER_KEY: self.cluster, **SECRET_FORMAT.write(self.secret)}


def _region(machine: Machine, env: Environment) -> str:
    spec = machine.provider_spec()
    provider_id = PROVIDER_ID.fullmatch(machine.spec.provider_id)
    region = (
        _region_of(provider_id["zone"] if provider_id else None)
        or text_at(spec, "placement", "region")
        or machine.metadata.labels.get(keys.REGION_LABEL)
        or _region_of(text_at(spec, "placement", "availabilityZone"))
        or ClusterSettings.read(env).region
    )
    if not region:
        raise invalid("placement.region", "is required")
    return region


def _region_of(zone: str | None) -> str | None:
    match = REGION_OF_ZONE.match(zone or "")
    return match[0] if match else None


@functools.lru_cache(maxsize=64)  # every step asks, and a set's Machines have the same spec
def _secret_name(provider_spec: bytes) -> str:
    spec = msgspec.json.decode(provider_spec, type=Json)
    if name := text_at(spec, "credentialsSecret", "name") or text_at(spec, "credentialsSecret"):
        return name
    # Damage to a spec is no request for the process's own credentials.
    reference = lookup(spec, "credentialsSecret")
    damaged = lookup(reference, "name") if isinstance(reference, dict) else reference
    return USUAL_SECRET if damaged or not spec else ""
