"""What the shared stages know of a platform, and how they find it.

Each cloud describes itself in one `Installer`, which its `Plugin.installer` names. Nothing else in this package knows
a cloud's name, fields or flags.
"""

import contextlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nodesmith.errors import MissingExtra, UserError
from nodesmith.install.builder import Builder
from nodesmith.install.config.model import Schema
from nodesmith.install.sweeper import DestroyFlag, Sweeper
from nodesmith.plugin import installed_plugins


@dataclass(frozen=True, kw_only=True)
class Lasting:
    """Says which keys of a platform's config end up in what is built, and so outlast a change of the config.

    A key of `platform.<name>` that is in neither `layout` nor `passing` is built in: what was made with it keeps it.
    """

    layout: tuple[str, ...] = ()  # these shape the network, on which every later resource depends
    passing: tuple[str, ...] = ()  # these are read anew by each run, or are carried by the Machines alone
    of_pools: tuple[str, ...] = ()  # keys of a pool from which resources are built
    zonal_network: bool = False  # whether the workers' zones belong to the layout


@dataclass(frozen=True, kw_only=True)
class Installer:
    """One cloud's installer. The module that defines it imports no SDK, so that a config can be read without one."""

    title: str  # the cloud's name in help, such as "vSphere"
    schema: Schema[Any, Any]
    lasting: Lasting
    # Each imports its class when it is called, since these need the SDK.
    builder: Callable[[], type[Builder[Any, Any]]]
    sweeper: Callable[[], type[Sweeper]]
    destroy_flags: tuple[DestroyFlag, ...]
    # More keys of its entry in `metadata.json` that say where the cluster is. Like the flags' keys, they cannot change.
    fixed_keys: tuple[str, ...] = ()
    # Where a PersistentVolume that uses no CSI driver has the id of its disk: a key of `spec`, and a key of that.
    in_tree_volume: tuple[str, str] | None = None
    # Keys of its config, in lower case, that `openshift-install` blanks as it does `username` and `password`.
    blanked_keys: tuple[str, ...] = ()


def names() -> list[str]:
    """Return the name of every platform that has an installer."""
    return [plugin.name for plugin in installed_plugins() if plugin.installer]


def installer_of(platform: str) -> Installer:
    """Load the installer of a platform, which must be one of `names()`."""
    (reference,) = (plugin.installer for plugin in installed_plugins() if plugin.name == platform and plugin.installer)
    with _needing_extra(platform):
        installer = pkgutil.resolve_name(reference)
    if not isinstance(installer, Installer):
        raise UserError(f"the plugin {platform} names {reference} as its installer, which is not an Installer")
    return installer


def usable_installers() -> list[Installer]:
    """Load every installer. One that cannot be loaded is left out, and is reported when its platform is asked for."""
    installers = []
    for platform in names():
        with contextlib.suppress(UserError):
            installers.append(installer_of(platform))
    return installers


def builder_of(platform: str) -> type[Builder[Any, Any]]:
    """Import the platform's builder. Raises MissingExtra if its SDK is not installed."""
    with _needing_extra(platform):
        return installer_of(platform).builder()


def sweeper_of(platform: str) -> type[Sweeper]:
    """Import the platform's sweeper. Raises MissingExtra if its SDK is not installed."""
    with _needing_extra(platform):
        return installer_of(platform).sweeper()


@contextlib.contextmanager
def _needing_extra(platform: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(platform, error.name) from error
