"""Machine: one cloud instance, and the Node that it becomes."""

import functools
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec.structs import force_setattr

from nodesmith.api import conditions, keys
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Address, Taint
from nodesmith.api.record import RECORD_KEY, Record
from nodesmith.kube.meta import Json, Object, OwnerReference, Resource, Struct

API_VERSION = "machine.openshift.io/v1beta1"
EMPTY = msgspec.Raw(b"{}")


class Phase(StrEnum):
    PROVISIONING = "Provisioning"
    PROVISIONED = "Provisioned"
    RUNNING = "Running"
    DELETING = "Deleting"
    FAILED = "Failed"


class Hook(Struct, frozen=True):
    """A lifecycle hook, which holds up a step of the deletion until its owner removes it."""

    name: str
    owner: str


class LifecycleHooks(Struct, frozen=True):
    pre_drain: tuple[Hook, ...] = ()
    pre_terminate: tuple[Hook, ...] = ()


class EmbeddedMeta(Struct, frozen=True):
    """Labels and annotations that are meant for another object, such as a Machine's Node."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class ProviderSpec(Struct, frozen=True):
    value: msgspec.Raw = EMPTY


class MachineSpec(Struct, frozen=True):
    metadata: EmbeddedMeta = EmbeddedMeta()
    lifecycle_hooks: LifecycleHooks = LifecycleHooks()
    taints: tuple[Taint, ...] = ()
    provider_spec: ProviderSpec = ProviderSpec()
    provider_id: str = msgspec.field(default="", name="providerID")
    authoritative_api: str = msgspec.field(default="", name="authoritativeAPI")


class NodeRef(Struct, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class MachineStatus(Struct, frozen=True):
    phase: str = ""
    node_ref: NodeRef | None = None
    addresses: tuple[Address, ...] = ()
    conditions: tuple[Condition, ...] = ()
    error_reason: str = ""
    error_message: str = ""
    last_updated: str = ""
    provider_status: msgspec.Raw = EMPTY
    authoritative_api: str = msgspec.field(default="", name="authoritativeAPI")


class _RecordHolder(msgspec.Struct):
    record: Record | None = msgspec.field(default=None, name=RECORD_KEY)


@functools.lru_cache(maxsize=512)  # each change of a Machine has many controllers ask for its record
def _record_in(provider_status: bytes) -> Record | None:
    try:
        return msgspec.json.decode(provider_status, type=_RecordHolder).record
    except msgspec.ValidationError:
        return None


class _Alike(NamedTuple):
    """The large parts that the Machines of one set have in common."""

    provider_spec: msgspec.Raw
    owners: tuple[OwnerReference, ...]
    labels: dict[str, str]


@functools.lru_cache(maxsize=256)
def _shared(provider_spec: bytes, owners: tuple[OwnerReference, ...], *labels: tuple[str, str]) -> _Alike:
    """Return one copy for all Machines that have these parts."""
    return _Alike(msgspec.Raw(provider_spec), owners, dict(labels))


class Machine(Object, frozen=True):
    """One cloud instance, and the Node that it becomes.

    The provider's spec and status stay as JSON text until they are asked for.
    """

    spec: MachineSpec = MachineSpec()
    status: MachineStatus = MachineStatus()

    @property
    def cluster_id(self) -> str:
        """The cluster that the Machine's label claims, which its cloud tags carry."""
        return self.metadata.labels.get(keys.CLUSTER_LABEL, "")

    @property
    def is_master(self) -> bool:
        return self.metadata.labels.get(keys.ROLE_LABEL) == "master"

    @property
    def provisioned(self) -> bool:
        return bool(self.spec.provider_id or self.status.addresses)

    @property
    def failed(self) -> bool:
        return self.status.phase == Phase.FAILED or bool(self.status.error_reason or self.status.error_message)

    def provider_spec(self) -> Json:
        """Decode `spec.providerSpec.value`. Each call returns a new copy."""
        return msgspec.json.decode(self.spec.provider_spec.value, type=Json)

    def provider_status(self) -> Json:
        """Decode `status.providerStatus`. Each call returns a new copy."""
        return msgspec.json.decode(self.status.provider_status, type=Json)

    def record(self) -> Record | None:
        """Return what nodesmith has stored about the instance, or None if there is nothing yet or it is damaged."""
        return _record_in(bytes(self.status.provider_status))

    def condition(self, kind: str) -> Condition | None:
        return conditions.find(self.status.conditions, kind)

    def detach(self) -> None:
        metadata = self.metadata
        alike = _shared(bytes(self.spec.provider_spec.value), metadata.owner_references, *metadata.labels.items())
        force_setattr(self.spec.provider_spec, "value", alike.provider_spec)
        force_setattr(metadata, "owner_references", alike.owners)
        force_setattr(metadata, "labels", alike.labels)
        force_setattr(self.status, "provider_status", self.status.provider_status.copy())


MACHINES = Resource(API_VERSION, "Machine", "machines", Machine)
