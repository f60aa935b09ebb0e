"""An install config once it is read, and what a platform adds to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from nodesmith.api.core import Json
from nodesmith.install.config.section import Network, Section
from nodesmith.specs.fields import Field
from nodesmith.specs.model import Choice, lookup

MASTER, WORKER = "master", "worker"


class Publish(Choice):
    EXTERNAL = "External"
    INTERNAL = "Internal"


class PoolSettings(Section):
    """The base of each platform's `platform.<name>` in a pool, and of its `defaultMachinePlatform`."""

    zones: tuple[str, ...] = ()


SettingsT = TypeVar("SettingsT", bound=Section)
PoolT = TypeVar("PoolT", bound=PoolSettings)


@dataclass(frozen=True, kw_only=True)
class Pool(Generic[PoolT]):
    """The masters, or the workers."""

    role: str  # MASTER or WORKER
    replicas: int
    architecture: str  # as in the label kubernetes.io/arch
    settings: PoolT  # the pool's own, laid over `defaultMachinePlatform`
    source: Field  # the pool's `platform.<name>`, to report against

    def refuse_architecture(self, problem: str) -> None:
        Field(None, (*self.source.path[:-2], "architecture"), self.source.findings).refuse(problem)


@dataclass(frozen=True, kw_only=True)
class Config(Generic[SettingsT, PoolT]):
    """An install config with its defaults filled in. Its `Field`s let later checks report on the right line."""

    name: str
    base_domain: str
    platform: str
    settings: SettingsT
    source: Field  # `platform.<name>`, to report against
    root: Field  # the whole file, to report against
    masters: Pool[PoolT]
    workers: Pool[PoolT]
    machine_networks: tuple[Network, ...]
    pod_networks: tuple[Network, ...]
    host_prefix: int
    ipv6_host_prefix: int
    service_networks: tuple[Network, ...]
    publish: Publish
    ssh_keys: tuple[str, ...]  # type and key, without the comment
    trust_bundle: str
    proxy: Json  # httpProxy, httpsProxy and noProxy, where set

    @property
    def domain(self) -> str:
        return f"{self.name}.{self.base_domain}"

    @property
    def pools(self) -> tuple[Pool[PoolT], Pool[PoolT]]:
        return self.masters, self.workers

    @property
    def external(self) -> bool:
        return self.publish is Publish.EXTERNAL

    def origin(self, pool: Pool[PoolT], *path: str, needed_by: str | None = None) -> Field:
        """Return where a pool's value was written: in the pool, unless only `defaultMachinePlatform` has it.

        A value that is written nowhere belongs beside the key that it is `needed_by`.
        """
        clues = [path]
        if needed_by:
            clues.append((*path[:-1], needed_by))
        for written in clues:
            if lookup(pool.source.value, *written):
                break
            if lookup(self.source.value, "defaultMachinePlatform", *written):
                return self.source.at(("defaultMachinePlatform", *path))
        return pool.source.at(path)


@dataclass(frozen=True, kw_only=True)
class Schema(Generic[SettingsT, PoolT]):
    """Describes a platform's sections of the install config. It needs no SDK."""

    # It has the field `default_machine_platform`, of the pool's type, which its `modernise` may fill in.
    settings: type[SettingsT]
    pool: type[PoolT]
    # The rules across fields, and the platform's own for the common ones (the name, `publish`, IP families,
    # mixed architectures). It reports on the config's fields, and never quotes a password.
    review: Callable[[Config[SettingsT, PoolT]], None]
    # What `metadata.json` holds under the platform's name, given the infraID and the clusterID. Never a password.
    metadata: Callable[[Config[SettingsT, PoolT], str, str], Json]
