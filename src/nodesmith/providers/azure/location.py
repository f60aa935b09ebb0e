"""Where a Machine's resources are, from whatever evidence is left."""

import re
from dataclasses import dataclass
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import CLUSTER_KEY, SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.azure.cluster import ClusterSettings
from nodesmith.providers.azure.credentials import GROUP, REGION, SUBSCRIPTION, SecretValues
from nodesmith.providers.azure.resources import NAME_PATTERN, Group
from nodesmith.providers.azure.spec import USUAL_SECRET
from nodesmith.specs.model import invalid, text_at

SECRET_FORMAT = SecretFormat.NAMESPACE_AND_NAME
PROVIDER_ID = re.compile(
    rf"azure:///?subscriptions/(?P<subscription>[\w-]+)/resourceGroups/(?P<group>{NAME_PATTERN})/.+", re.IGNORECASE
)


@dataclass(frozen=True)
class Location:
    """The resource group that holds a Machine's resources, and the Secret that opens it."""

    group: Group
    cluster: str  # the cluster's id when the location was stored, which is part of the public address's name
    secret: SecretRef

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        spec, stored = machine.provider_spec(), stored_entries(machine)
        secret = SecretRef(
            text_at(spec, "credentialsSecret", "namespace") or machine.namespace,
            text_at(spec, "credentialsSecret", "name") or USUAL_SECRET,
        )
        stored_secret = SECRET_FORMAT.read(machine)
        if stored_secret and all(stored.get(key) for key in ("subscription", "resourceGroup", CLUSTER_KEY)):
            secret = await credentials_in_force(env, stored_secret, secret)
            return cls(Group(stored["subscription"], stored["resourceGroup"]), stored[CLUSTER_KEY], secret)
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
        place = {"subscription": self.group.subscription, "resourceGroup": self.group.name, CLUSTER_KEY: self.cluster}
        return place | SECRET_FORMAT.write(self.secret)


@dataclass(frozen=True)
class Defaults:
    """What the Secret and the cluster supply for a spec that leaves it out. Either may be empty."""

    region: str
    group: str

    @classmethod
    def of(cls, values: SecretValues, env: Environment) -> Self:
        return cls(values.get(REGION), values.get(GROUP) or ClusterSettings.read(env).resource_group)
