"""Loads a cloud's installer, which is imported on first use."""

import pkgutil
from typing import Any

from nodesmith.errors import MissingExtra
from nodesmith.install.builder import Builder
from nodesmith.install.config.model import Schema
from nodesmith.install.sweeper import Sweeper
from nodesmith.plugin import installed_plugins

PACKAGES = {plugin.name: plugin.installer for plugin in installed_plugins() if plugin.installer}
NAMES = tuple(PACKAGES)


def schema_of(platform: str) -> Schema[Any, Any]:
    schema: Schema[Any, Any] = _load(platform, "config:SCHEMA")
    return schema


def builder_of(platform: str) -> type[Builder[Any, Any]]:
    builder: type[Builder[Any, Any]] = _load(platform, "builder:BUILDER")
    return builder


def sweeper_of(platform: str) -> type[Sweeper]:
    sweeper: type[Sweeper] = _load(platform, "sweeper:SWEEPER")
    return sweeper


def _load(platform: str, name: str) -> Any:
    try:
        return pkgutil.resolve_name(f"{PACKAGES[platform]}.{name}")
    except ModuleNotFoundError as error:
        raise MissingExtra(platform, error.name) from error
