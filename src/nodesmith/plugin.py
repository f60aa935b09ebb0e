"""How providers are found, and which one a Machine belongs to."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.cloud.permissions import PermissionTable
from nodesmith.cloud.provider import Environment, Provider
from nodesmith.errors import MissingExtra
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Rules


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """What is known of a provider without importing its SDK."""

    name: str  # also its extra, and Infrastructure's platform type in lower case
    spec_kind: str
    legacy_group: str  # of the providerSpec's apiVersion
    provider_id_scheme: str
    creation_condition: str | None  # the type that upstream keeps in providerStatus.conditions
    factory: str  # "module:Class"
    notice_reader: str | None = None  # "module:Class", where the cloud has spot instances
    rules: str  # "module:name" of its `Rules`, which need no SDK
    permissions: str  # "module:name" of its `PermissionTable`, which needs no SDK
    installer: str | None = None  # "module:name" of its `Installer`, which needs no SDK
    simulator: str | None = None  # "module:name" of the sandbox's `Starter`
    event_suffix: str = ""  # "d" where upstream's Events say Created, Updated and Deleted

    def load(self) -> Callable[[Environment], Provider]:
        try:
            factory: Callable[[Environment], Provider] = pkgutil.resolve_name(self.factory)
        except ModuleNotFoundError as error:
            raise MissingExtra(self.name, error.name) from error
        return factory

    def load_rules(self) -> Rules:
        rules: Rules = pkgutil.resolve_name(self.rules)
        return rules

    def load_permissions(self) -> PermissionTable:
        table: PermissionTable = pkgutil.resolve_name(self.permissions)
        return table

    def recognises(self, provider_spec: Json) -> bool:
        kind, version = text_at(provider_spec, "kind") or "", text_at(provider_spec, "apiVersion") or ""
        return kind.lower() == self.spec_kind.lower() or version.lower().startswith(f"{self.legacy_group}/")


def installed_plugins() -> list[Plugin]:
    return sorted((point.load() for point in entry_points(group="nodesmith.providers")), key=lambda p: p.name)


def plugin_of_spec(spec: Json, plugins: Sequence[Plugin], platform: str) -> Plugin | None:
    """That of the cloud which the spec names, or else of the cluster's."""
    named = (plugin for plugin in plugins if plugin.recognises(spec))
    return next(named, None) or next((plugin for plugin in plugins if plugin.name == platform), None)


def plugin_for(machine: Machine, plugins: Sequence[Plugin], platform: str) -> Plugin:
    """Evidence of an instance comes before the spec, which may have been edited since."""
    record = machine.record()
    clues: tuple[Callable[[Plugin], bool], ...] = (
        lambda plugin: record is not None and record.provider == plugin.name,
        lambda plugin: machine.spec.provider_id.startswith(f"{plugin.provider_id_scheme}://"),
        lambda plugin: plugin.recognises(machine.provider_spec()),
        lambda plugin: platform.lower() == plugin.name,
    )
    for clue in clues:
        if plugin := next(filter(clue, plugins), None):
            return plugin
    if not (spec := machine.provider_spec()):
        raise InvalidConfiguration("spec.providerSpec.value: a value must be provided")
    kinds = ", ".join(plugin.spec_kind for plugin in plugins)
    raise InvalidConfiguration(f"spec.providerSpec.value.kind: {text_at(spec, 'kind') or ''!r} is none of {kinds}")
