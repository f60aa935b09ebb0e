"""The location in a Machine's record: where its instance is, and which Secret opens that place.

A location is a flat map of strings, and most of its keys are the provider's own business. This module owns the
entries that mean the same on every cloud, so that shared code can read them without an SDK or a cloud's name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment

CLUSTER_KEY = "cluster"
NAME_KEY = "credentialsSecret"
NAMESPACE_KEY = "credentialsNamespace"
PATH_KEY = "cloudsSecret"


def stored_entries(machine: Machine) -> Mapping[str, str]:
    """Return the location in the Machine's record. It is empty until the controller has stored one."""
    record = machine.record()
    return record.location if record else {}


class SecretFormat(Enum):
    """How a provider spells its credentials Secret in a location. Records outlive releases, so none may change.

    The more specific formats come first, which is the order in which `StoredLocation` tries them.
    """

    PATH = auto()  # cloudsSecret: NAMESPACE/NAME
    NAMESPACE_AND_NAME = auto()  # credentialsNamespace and credentialsSecret
    NAME = auto()  # credentialsSecret alone: the Secret is always in the Machine's namespace

    def write(self, secret: SecretRef) -> dict[str, str]:
        """Return the entries that name the Secret. The process's own credentials have no name, and no entry."""
        if not secret.name:
            return {}
        if self is SecretFormat.PATH:
            return {PATH_KEY: f"{secret.namespace}/{secret.name}"}
        if self is SecretFormat.NAMESPACE_AND_NAME:
            return {NAMESPACE_KEY: secret.namespace, NAME_KEY: secret.name}
        return {NAME_KEY: secret.name}

    def read(self, machine: Machine) -> SecretRef | None:
        """Return the Secret that the Machine's stored location names in this format, if it does."""
        return self.parse(stored_entries(machine), machine.namespace)

    def parse(self, entries: Mapping[str, str], machine_namespace: str) -> SecretRef | None:
        """Return the Secret that these entries name in this format, if they do."""
        if self is SecretFormat.PATH:
            namespace, _, name = entries.get(PATH_KEY, "").partition("/")
        elif self is SecretFormat.NAMESPACE_AND_NAME:
            namespace, name = entries.get(NAMESPACE_KEY, ""), entries.get(NAME_KEY, "")
        else:
            namespace, name = machine_namespace, entries.get(NAME_KEY, "")
        return SecretRef(namespace, name) if namespace and name else None


@dataclass(frozen=True)
class StoredLocation:
    """What shared code may know of a Machine's stored location, whichever provider wrote it."""

    secret: SecretRef | None  # None if nothing is stored yet, or the process's own credentials found the instance
    cluster: str  # whose marks the provider looks for; empty if it stores none

    @classmethod
    def of(cls, machine: Machine) -> Self:
        return cls.parse(stored_entries(machine), machine.namespace)

    @classmethod
    def parse(cls, entries: Mapping[str, str], machine_namespace: str) -> Self:
        secrets = (secret_format.parse(entries, machine_namespace) for secret_format in SecretFormat)
        return cls(secret=next(filter(None, secrets), None), cluster=entries.get(CLUSTER_KEY, ""))


async def credentials_in_force(env: Environment, stored: SecretRef | None, specified: SecretRef) -> SecretRef:
    """Choose between the Secret that found the instance and the one that the spec names now.

    The stored one wins while it exists, since another could open an account where the instance is absent.
    """
    if stored is None:
        return specified
    if stored != specified and stored.name and await env.secret(*stored) is None:
        return specified
    return stored
