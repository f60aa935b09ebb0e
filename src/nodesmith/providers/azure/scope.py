"""Where a Machine's resources are, and the clients and caches that serve that location."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.location import CLUSTER_KEY, SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.scopes import ScopeCache
from nodesmith.providers.azure import names, ownership
from nodesmith.providers.azure.account import Account, Transports
from nodesmith.providers.azure.availability import AvailabilitySets
from nodesmith.providers.azure.catalogue import Catalogue
from nodesmith.providers.azure.cluster import ClusterSettings
from nodesmith.providers.azure.credentials import GROUP, REGION, SUBSCRIPTION, SecretValues
from nodesmith.providers.azure.fleet import Fleet
from nodesmith.providers.azure.lookups import LIFETIME, Lookups
from nodesmith.providers.azure.replies import Resource
from nodesmith.providers.azure.resources import NAME_PATTERN, Group, Target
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
        """Work out the location from whatever evidence is left: the record, the providerID, or else the spec."""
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
    """The region and the group that the Secret and the cluster supply if a spec has none. Either may be empty."""

    region: str
    group: str

    @classmethod
    def of(cls, values: SecretValues, env: Environment) -> Self:
        return cls(values.get(REGION), values.get(GROUP) or ClusterSettings.read(env).resource_group)


class Scope:
    """The clients and caches that serve all Machines with one Secret, in one resource group and cluster.

    Making a scope costs nothing: each member calls Azure only when it is asked something.
    """

    def __init__(self, env: Environment, location: Location, account: Account) -> None:
        self.env = env
        self.group = location.group
        self.cluster = location.cluster
        self.account = account
        self.fleet = Fleet(env, account, self.group)
        self.catalogue = Catalogue(env.clock, account, self.group)
        self.lookups = Lookups(env.clock, account, self.group)
        self.sets = AvailabilitySets(env.clock, account, self.group)
        self.elsewhere = Cache[Target, Any](env.clock, LIFETIME)  # VMs' NICs and addresses in other groups
        self._secret = location.secret

    @property
    def settings(self) -> ClusterSettings:
        return ClusterSettings.read(self.env)

    async def defaults(self) -> Defaults:
        return Defaults.of(await SecretValues.read(self.env, self._secret), self.env)

    def other_owner(self, machine: Machine, resource: Resource) -> str | None:
        """Return the cluster that a resource belongs to, unless that is ours."""
        return ownership.other_owner(resource, self._own_clusters(machine))

    def is_marked(self, machine: Machine, resource: Resource) -> bool:
        return ownership.is_marked(resource, self._own_clusters(machine))

    def has_joined(self, machine: Machine) -> bool:
        """Say whether a VM of the Machine's name is, or was, a Node of this cluster."""
        return self.env.vouches_for(machine, names.provider_id(self.group, machine.name))

    def owns_vm(self, machine: Machine, vm: Resource) -> bool:
        """Say whether the VM is the Machine's, by its tag or by its Node.

        A providerID holds only a name, so a Node is no evidence for a VM that another cluster has tagged.
        """
        return self.is_marked(machine, vm) or (self.has_joined(machine) and not self.other_owner(machine, vm))

    def _own_clusters(self, machine: Machine) -> set[str]:
        # A mistyped --cluster-id must not disown the VM of one of our Nodes.
        if self.has_joined(machine):
            return {self.env.cluster_id, self.cluster, machine.cluster_id}
        return {self.env.cluster_id}


class Scopes:
    """Gives each Machine its scope. A Secret has one account, and all accounts share the connections."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._transports = Transports()
        self._cache = ScopeCache[SecretRef, Account, Scope](lambda secret: Account(env, self._transports, secret))

    async def of(self, machine: Machine) -> Scope:
        location = await Location.of(machine, self._env)
        # A providerID spells the group in lower case, and the spec as it likes.
        key = replace(location, group=Group(location.group.subscription.lower(), location.group.name.lower()))
        account = self._cache.account(location.secret)
        return self._cache.scope(account, key, lambda: Scope(self._env, location, account))

    async def close(self) -> None:
        await self._transports.close()
