"""Where a Machine's resources are, from whatever evidence is left."""

import re
from dataclasses import dataclass
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef, credentials_in_force
from nodesmith.cloud.provider import Environment
from nodesmith.providers.azure.cluster import ClusterSettings
from nodesmith.providers.azure.credentials import GROUP, REGION, SUBSCRIPTION, SecretValues
from nodesmith.providers.azure.resources import NAME_PATTERN, Group
from nodesmith.specs.model import invalid, text_at

USUAL_SECRET = "azure-cloud-credentials"
PROVIDER_ID = re.compile(
    rf"azure:///?subscriptions/(?P<subscription>[\w-]+)/resourceGroups/(?P<group>{NAME_PATTERN})/.+", re.IGNORECASE
)
STORED_KEYS = ("subscription", "resourceGroup", "cluster", "credentialsNamespace", "credentialsSecret")


@dataclass(frozen=True)
class Location:
    group: Group
    cluster: str  # the cluster's id when the location was stored, which is part of the public address's name
    secret: SecretRef

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        spec, record = machine.provider_spec(), machine.record()
        secret = SecretRef(
            text_at(spec, "credentialsSecret", "namespace") or machine.namespace,
            text_at(spec, "credentialsSecret", "name") or USUAL_SECRET,
        )
        if record and all(stored := [record.location.get(key, "") for key in STORED_KEYS]):
            subscription, group, cluster, *earlier = stored
            return cls(
                Group(subscription, group), cluster, await credentials_in_force(env, SecretRef(*earlier), secret)
            )
        if known := PROVIDER_ID.fullmatch(machine.spec.provider_id):
            return cls(Group(known["subscription"], known["group"]), env.cluster_id, secret)

        values = await SecretValues.read(env, secret)
        subscription = values.identifier(SUBSCRIPTION)
        group = (text_at(spec, "resourceGroup") or Defaults.of(values, env).group).strip()
        if not re.fullmatch(NAME_PATTERN, group):
            problem = f"{group!r} is not the name of a resource group"
            raise invalid("resourceGroup", problem if group else f"is required, since the Secret has no {GROUP}")
        return cls(Group(subscription, group), env.cluster_id, secret)

    def stored(self) -> dict[str, str]:
        return dict(
            zip(STORED_KEYS, (self.group.subscription, self.group.name, self.cluster, *self.secret), strict=True)
        )


@dataclass(frozen=True)
class Defaults:
    """What the Secret and the cluster supply for a spec that leaves it out. Either may be empty."""

    region: str
    group: str

    @classmethod
    def of(cls, values: SecretValues, env: Environment) -> Self:
        return cls(values.get(REGION), values.get(GROUP) or ClusterSettings.read(env).resource_group)


def canonical_region(name: str) -> str:
    """The portal shows `East US` for `eastus`."""
    return "".join(name.lower().split())
