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

FLAGS = {"region": "--region", "projectID": "--project", "cloud": "--cloud", "vCenter": "--vcenter"}


@dataclass(frozen=True, kw_only=True)
class Target:
    """All that is known of the cluster to destroy."""

    infra_id: str
    platform: str
    # The platform's entry in `metadata.json`, be it ours or upstream's. With `--infra-id` alone it holds only the
    # keys of FLAGS, and the sweeper must still find everything.
    details: Json
    config: Config[Any, Any] | None = None  # where the directory has this cluster's

    def need(self, key: str) -> str:
        """One of the keys of FLAGS."""
        if value := text_at(self.details, key):
            return value
        raise ConfigurationError(f"{self.platform}.{key} is unknown: pass {FLAGS[key]}")


@dataclass(frozen=True, kw_only=True)
class Leftover:
    """One thing that is left of the cluster."""

    name: str  # unique, and shown to the user: its kind, then its name or id
    # Returns once the cloud has accepted, and takes absence for success. None while the cloud is removing it.
    remove: Callable[[], Awaitable[object]] | None
    order: int  # the lowest go first, together. One that fails holds up no later one, unless that is a `delete_last`
    verb: str = "delete"  # "untag" for what the user supplied
    delete_last: bool = False  # earlier remnants are found through it, or would go with it, so it waits for them all

    # The rest says what the sweeper saw of the user's wish to keep it. `keeping.decide` draws the conclusions.
    ids: tuple[str, ...] = ()  # of all that holds data: what a PersistentVolume or a snapshot's content may call it
    provisioned: bool = False  # it was made for pods or by hand, so it goes only if the cluster says Delete
    outlives: bool = False  # a machine's disk that is not deleted with it. Remembered by name once the machine is gone
    keep: str = ""  # any other mark, as a reason: "it has termination protection". `remove` must lift the mark
    locked: str = ""  # the same for a mark that only the user may lift. It holds even with --delete-kept
    needs: tuple[str, ...] = ()  # names of the remnants that must stay for as long as this one does
    # Set while removing something else would take this with it. If it is kept, this is called before all else.
    detach: Callable[[], Awaitable[object]] | None = None


class Sweeper(ABC):
    """A platform's `sweeper` module has one, as SWEEPER. The stage lists and removes until a listing is empty.

    Ownership takes the exact tag, or an exact name that the installer or the cluster gives. A prefix proves nothing:
    `<infraID>-` also begins the names of a cluster that is called so. Methods raise only CloudError or InstallError.
    """

    def __init__(self, target: Target, env: StandaloneEnvironment) -> None:
        self.target = target
        self.env = env

    @abstractmethod
    async def cluster_remnants(self) -> Sequence[Leftover]:
        """All of it, with what the cluster made later: workers, volumes, balancers, records. It changes nothing."""

    @abstractmethod
    async def bootstrap_remnants(self) -> Sequence[Leftover]:
        """The bootstrap machine, first in order, and what `Builder.bootstrap_parts` made. Never a master."""

    @abstractmethod
    async def close(self) -> None: ...
