"""The contract between the Machine controller and a cloud."""

from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable

from nodesmith.api.conditions import Condition
from nodesmith.api.core import Address, Json
from nodesmith.api.ipam import Assignment, Pool
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import Reason, WaitReason
from nodesmith.clock import Clock
from nodesmith.cloud.errors import CloudError, Forbidden


class Stage(Enum):
    LAUNCHING = auto()  # it exists, but `launch` has steps left; nothing is published yet
    STARTING = auto()  # published, while the Machine's phase is held
    STARTED = auto()  # any later state in which it still exists, stopped and stopping included
    GONE = auto()  # the cloud itself says that it has ended


@dataclass(frozen=True, kw_only=True)
class Instance:
    """What a read showed, in the terms that are written to the Machine."""

    provider_id: str
    stage: Stage
    state: str  # the cloud's own word
    addresses: tuple[Address, ...] | None  # None keeps the last known ones
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str | None] = field(default_factory=dict)  # None removes one that the Machine has
    interruptible: bool = False
    status: Json = field(default_factory=dict)  # fields of providerStatus
    spec_defaults: Json = field(default_factory=dict)  # a merge patch of the providerSpec, where upstream writes back
    cause: str = ""  # why it is gone, if the cloud says
    no_capacity: bool = False  # it is gone because the cloud accepted its launch, and then had no room for it
    in_error: bool = False  # the cloud keeps it in a failed state; at LAUNCHING, its launch is over
    being_deleted: bool = False  # it is of no more use, but still holds its name
    marked: bool = False  # it bears this cluster's mark, or this Machine's launch token
    other_cluster: str = ""  # the cluster whose mark it bears instead, if the cloud tells
    account: str = ""  # the id of the account in which this very read saw it


@dataclass(frozen=True)
class Access:
    """The account that a Machine's credentials open at this moment."""

    account: str  # an AWS account, a subscription, a project or a vCenter; empty if it cannot be learnt
    credentials: (
        str  # the same for all Machines whose account would change with the same edit of a Secret; it is stored
    )


@dataclass(frozen=True)
class Waiting:
    """Work is under way. The controller stores this, and calls again when woken or after `recheck` seconds."""

    reason: Reason  # usually a `WaitReason`
    message: str
    recheck: float = 30
    status: Json = field(default_factory=dict)  # fields of providerStatus
    progress: Mapping[str, str] | None = None  # replaces the record's notes; None keeps them
    condition: Condition | None = None  # for providerStatus.conditions, while launching
    preparing: bool = False  # this call of `launch` has not sent the request that carries the user data
    findable: bool = False  # `find` and a repeated `launch` need none of this, so it is stored only if reads lag


# The drain's last write says this already, so a provider with nothing to add saves a write by returning it.
TERMINATING = Waiting(WaitReason.TERMINATING, "waiting for the cloud to terminate the instance")


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """What one instance of a spec has. None stands for what the cloud does not say."""

    type: str = ""  # the catalogue's spelling; empty on a cloud without types
    cpus: int
    memory_mib: int
    gpus: int | None = None
    other_devices: int | None = 0  # passed-through devices, which may be GPUs
    architecture: str | None = None  # as in the label kubernetes.io/arch
    disk_gib: int | None = None  # the size of the disk that holds the kubelet's directory
    labels: Mapping[str, str] = field(default_factory=dict)  # the well-known ones that its Node is sure to get


class Environment(Protocol):
    """All that a provider may know of the cluster. Reads are served from watches, and cost nothing."""

    @property
    def clock(self) -> Clock: ...

    @property
    def cluster_id(self) -> str: ...

    def platform_status(self, platform: str) -> Json:
        """One entry of Infrastructure's `status.platformStatus`, such as "aws"; empty if there is none."""

    async def secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        """Raises Transient if the Secret has changed since the controller began its current step."""

    async def config_map(self, namespace: str, name: str) -> Mapping[str, str] | None: ...

    async def render_user_data(self, machine: Machine, template: bytes) -> bytes:
        """Fill in any placeholders, the same way at each call. This may issue the Machine's bootstrap token."""

    async def claim_addresses(self, machine: Machine, pools: Mapping[str, Pool]) -> Mapping[str, Assignment]:
        """Hold one IPAddressClaim of each name for the Machine. Gives the bound ones; a binding wakes the Machine."""

    async def release_addresses(self, machine: Machine) -> None:
        """Let the Machine's claims go with it. Without permission to, it raises MissingInput with code Forbidden."""

    def vouches_for(self, machine: Machine, provider_id: str) -> bool:
        """Whether the instance's Node is in this cluster, or the Machine's record says that it once was."""

    def go_without(self, machine: Machine, refusal: Forbidden, consequence: str) -> None:
        """Tell the user that an extra was refused, and what follows. Each is told once, so call this freely."""

    def wake(self, machine_name: str) -> None:
        """Have this Machine looked at again soon."""

    def on_machine_gone(self, forget: Callable[[str], None]) -> None:
        """From now on, tell `forget` the name of each Machine that leaves the cluster."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run background work until the controllers stop."""


class Provider(Protocol):
    """One cloud. It returns facts, never writes to Kubernetes, and raises only `CloudError`.

    The process may be killed between any two calls, so every method starts from the Machine and the cloud alone.
    Only `plan` and `launch` may insist on a valid spec.
    """

    read_lag: float
    """Seconds for which reads may still deny an instance after the cloud accepted its launch."""

    async def locate(self, machine: Machine) -> dict[str, str]:
        """Where the instance is or would be: account, region and the like. No cloud call is made.

        The controller stores the answer as the record's `location`, and a stored place outranks the spec.
        Raises InvalidConfiguration only if neither record, providerID, spec nor cluster can tell.
        """

    async def access(self, machine: Machine) -> Access:
        """The account that the Machine's credentials open now.

        It reads the Secret each time, but asks the cloud once for each set of credentials, and never for each Machine.
        """

    async def find(self, machine: Machine) -> Instance | None:
        """The instance that the Machine points at, whoever launched it. None only if a direct read found nothing.

        Unless it is `marked` or the cluster vouches for it, the controller calls neither `maintain` nor `terminate`.
        A later change to the instance wakes the Machine. Asking again about a settled one makes no call.
        """

    async def reread(self, machine: Machine) -> None:
        """Read the Machine's instance now, past every cache. If it has changed, the Machine is woken."""

    async def plan(self, machine: Machine) -> Json:
        """Check the spec and resolve its look-ups, changing nothing. The result is small, and holds no secret or null.

        The controller stores it as the record's `plan` before it calls `launch`.
        """

    async def launch(self, machine: Machine) -> Waiting:
        """Take the next step towards an instance, by the stored plan. Repeating the call never makes a second.

        It is called until `find` shows an instance past LAUNCHING, and returns as soon as the cloud has accepted
        the creating call. Any error but `Transient` promises that this call made no instance.
        """

    async def maintain(self, machine: Machine) -> Waiting | None:
        """Converge what surrounds a started instance: tags, load balancers. None once nothing is left to do.

        It runs beside provisioning, so it may be slow. With nothing to change, it makes no call of its own.
        """

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        """Take the next step of deletion. None once the instance and its disposable side resources are gone.

        `instance` is what `find` just returned. If that is nothing or GONE, and the Machine can have no side
        resources, no call is made: such a Machine can be deleted with broken credentials. While the instance ends,
        return `TERMINATING`, unless there is a status or progress to store.
        """

    async def capacity(self, machine: Machine) -> Capacity:
        """What an instance of the spec would have. The Machine may be a stand-in for a MachineSet's template.

        Raises UnknownType only if the catalogue answered and lacks the type. A type that is found is remembered.
        """

    async def close(self) -> None:
        """End logins and connections."""


def launch_token(machine: Machine) -> str:
    """The same for every try of one attempt, in any process. At most 64 ASCII characters."""
    record = machine.record()
    return f"{machine.uid}-{record.attempt if record else 0}"


@runtime_checkable
class Inspector(Protocol):
    """A provider that can tell `nodesmith check --live` more than `plan` does, at a cost that no launch should pay."""

    async def inspect(self, machine: Machine) -> list[CloudError]:
        """All that a valid spec names and the cloud lacks, and all that does not fit together. It changes nothing."""


@runtime_checkable
class Retagger(Protocol):
    """A provider that can change the tags of a running instance. `Rules.in_place` names their field."""

    async def retag(self, machine: Machine, keys: Collection[str]) -> Waiting | None:
        """Give these tags the values that a launch would now, and remove those that it would not set. None once done.

        It reaches what a launch tags with the instance. It touches no other tag and no cluster's mark, and is safe to
        repeat. `Forbidden` has the Machine replaced.
        """


@runtime_checkable
class ImageFollower(Protocol):
    """A provider whose specs can name an image that moves. `Rules.moving_image` says which do. It changes nothing."""

    async def newest_image(self, machine: Machine) -> str:
        """The id of the image that a launch would get, read past every cache. No later plan resolves an older answer.

        The Machine is a stand-in for the templates of all like sets, so a fault elsewhere in its spec must not matter.
        """

    async def images_of(self, machines: Sequence[Machine]) -> Mapping[str, str]:
        """The ids of the images that these Machines were launched from, by UID. Any that is in doubt is left out.

        One whose instance cannot be read just now has an empty id, and is asked about again soon.
        """


CONSOLE_BYTES = 64 * 1024


@runtime_checkable
class ConsoleReader(Protocol):
    """A provider whose cloud keeps what an instance writes to its console. Only `nodesmith why` asks."""

    async def console(self, machine: Machine) -> str:
        """The log of the Machine's instance as the guest wrote it, or its end. CONSOLE_BYTES of it are enough."""
