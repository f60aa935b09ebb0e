"""What a platform gives the stages that destroy a cluster, or its bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nodesmith.api.core import Json
from nodesmith.install.config.model import Config
from nodesmith.install.errors import ConfigurationError
from nodesmith.specs.model import text_at
from nodesmith.standalone import StandaloneEnvironment


@dataclass(frozen=True, kw_only=True)
class DestroyFlag:
    """A flag of `destroy` that says where the cluster is, when there is neither `metadata.json` nor a config.

    Several platforms may have a flag of one name.
    """

    name: str  # with its dashes
    key: str  # the key that it stands in for, in the platform's entry in `metadata.json`
    metavar: str = "NAME"
    note: str = ""  # what its help adds to the names of the platforms


@dataclass(frozen=True, kw_only=True)
class Target:
    """All that is known of the cluster to destroy."""

    infra_id: str
    platform: str
    # The platform's entry in `metadata.json`, be it ours or upstream's. With `--infra-id` alone it holds only the
    # keys of the flags, and the sweeper must still find everything.
    details: Json
    config: Config[Any, Any] | None = None  # where the directory has this cluster's
    unstarted: frozenset[str] = frozenset()  # machines that the installer launched, and never saw start

    def need(self, flag: DestroyFlag) -> str:
        """Return the value of the flag's key, or else tell the user to pass the flag."""
        if value := text_at(self.details, flag.key):
            return value
        raise ConfigurationError(f"{self.platform}.{flag.key} is unknown: pass {flag.name}")


@dataclass(frozen=True, kw_only=True)
class Leftover:
    """One thing that is left of the cluster."""

    name: str  # unique, and shown to the user: its kind, then its name or id
    # Returns once the cloud has accepted, and takes absence for success. None while the cloud is removing it.
    remove: Callable[[], Awaitable[object]] | None
    order: int  # the lowest go first, together. One that fails holds up no later one, unless that is a `delete_last`
    verb: str = "delete"  # "untag" for what the user supplied
    delete_last: bool = False  # it waits for all earlier leftovers, which are found through it or would go with it

    # The rest says what the sweeper saw of the user's wish to keep it. `keeping.decide` draws the conclusions.
    ids: tuple[str, ...] = ()  # of all that holds data: what a PersistentVolume or a snapshot's content may call it
    provisioned: bool = False  # it was made for pods or by hand, so it goes only if the cluster says Delete
    outlives: bool = False  # a machine's disk that is not deleted with it. Remembered by name once the machine is gone
    keep: str = ""  # any other mark, as a reason: "it has termination protection". `remove` must lift the mark
    locked: str = ""  # the same for a mark that only the user may lift. It holds even with --delete-kept
    foreign: str = ""  # why it is not the cluster's to delete. It is listed only to keep what it needs, and never goes
    needs: tuple[str, ...] = ()  # names of the leftovers that must stay for as long as this one does
    # Set while removing something else would take this with it. If it is kept, this is called before all else.
    detach: Callable[[], Awaitable[object]] | None = None


class Sweeper(ABC):
    """Lists what is left of a cluster on one platform. The stage lists and removes until a listing is empty.

    Ownership takes the exact tag, or an exact name that the installer or the cluster gives. A prefix proves nothing:
    `<infraID>-` also begins the names of a cluster that is called so. Methods raise only CloudError or InstallError.
    """

    def __init__(self, target: Target, env: StandaloneEnvironment) -> None:
        self.target = target
        self.env = env

    @abstractmethod
    async def cluster_leftovers(self) -> Sequence[Leftover]:
        """List all of the cluster, with what it made later: workers, volumes, balancers, records. Change nothing."""

    @abstractmethod
    async def bootstrap_leftovers(self) -> Sequence[Leftover]:
        """List the bootstrap machine, first in order, and `Builder.bootstrap_resources`. Never list a master."""

    @abstractmethod
    async def close(self) -> None: ...
