"""Decides which credentials must outlive a deleted namespace, and packs a copy of them all into one Secret."""

import contextlib
from collections.abc import Iterable, Mapping

from nodesmith.api.core import Secret
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.location import StoredLocation
from nodesmith.plugin import installed_plugins, plugin_for, possible_plugins
from nodesmith.specs.model import text_at

COPY_NAME = "nodesmith-kept-credentials"
COPY_FINALIZER = "nodesmith.dev/kept-credentials"
SEPARATOR = "_"  # a key may hold it, and a Secret's name may not


def credentials_of(machine: Machine) -> set[str]:
    """Return the names of the Secrets that the Machine's spec gives, and that its instance was found with."""
    spec = machine.provider_spec()
    plugins = list(possible_plugins(spec))
    with contextlib.suppress(CloudError):
        # An instance stays with its cloud, which reads its own field whichever cloud the spec has come to name.
        plugins.append(plugin_for(machine, installed_plugins(), platform=""))
    fields = {plugin.load_rules().credentials_field for plugin in plugins}
    names = {text_at(spec, field, "name") or "" for field in fields}
    if stored := StoredLocation.of(machine).secret:
        names.add(stored.name)
    return names - {"", COPY_NAME}


def packed(secrets: Iterable[Secret]) -> dict[str, bytes]:
    """Return the data of the copy."""
    data = {}
    for secret in secrets:
        for key, value in secret.data.items():
            data[f"{secret.name}{SEPARATOR}{key}"] = value or b""
    return data


def unpacked(copy: Mapping[str, bytes | None], name: str) -> dict[str, bytes]:
    """Return one Secret's data from the copy, or nothing if the copy lacks it."""
    prefix = f"{name}{SEPARATOR}"
    return {key.removeprefix(prefix): value or b"" for key, value in copy.items() if key.startswith(prefix)}


def part_of(copy: Mapping[str, bytes | None], names: Iterable[str]) -> dict[str, bytes]:
    """Return the entries of the copy that come from these Secrets."""
    prefixes = tuple(f"{name}{SEPARATOR}" for name in names)
    return {key: value or b"" for key, value in copy.items() if key.startswith(prefixes)}
