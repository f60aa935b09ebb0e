"""Finding a clouds.yaml where `openstack` and `openshift-install` do."""

import os
from collections.abc import Mapping
from pathlib import Path

import yaml
from pydantic import ValidationError

from nodesmith.api.core import Json
from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.cloud.inputs import SecretRef
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.login import read_login_file
from nodesmith.providers.openstack.credentials import CLOUDS_KEY, AuthType, Cloud
from nodesmith.providers.openstack.location import USUAL_CLOUD
from nodesmith.providers.openstack.spec import USUAL_SECRET
from nodesmith.specs.model import describe_problems, lookup, text_at
from nodesmith.standalone import StandaloneEnvironment

SECRET = SecretRef(DEFAULT_NAMESPACE, USUAL_SECRET)
FOLDERS = (".", "~/.config/openstack", "/etc/openstack")
CA_KEY = "cacert"


def sign_in(env: StandaloneEnvironment, name: str) -> None:
    """Put one cloud of the user's clouds.yaml in the installer's Secret.

    The Secret holds it under the name that every spec has, and holds nothing of the file's other clouds.
    """
    if (path := _find("OS_CLIENT_CONFIG_FILE", "clouds")) is None:
        raise ConfigurationError(f"there is no clouds.yaml in {', '.join(FOLDERS)}: set OS_CLIENT_CONFIG_FILE")
    entry = _entry(path, _clouds(path), name)
    if secure := _find("OS_CLIENT_SECURE_FILE", "secure"):
        entry = _merged(entry, _clouds(secure).get(name))
    env.private_secrets[SECRET] = _secret(path, name, entry)


def supplied_secret(path: Path, name: str) -> dict[str, bytes]:
    """Return the Secret for a clouds.yaml's only cloud, or else for the one of this name."""
    clouds = _clouds(path)
    name = next(iter(clouds)) if len(clouds) == 1 else name
    return _secret(path, name, _entry(path, clouds, name))


def with_keys(secret: Mapping[str, bytes], keys: Mapping[str, str]) -> dict[str, bytes]:
    """Return a Secret for the same cloud, with an application credential's keys in place of its login."""
    cloud = yaml.safe_load(secret[CLOUDS_KEY])["clouds"][USUAL_CLOUD]
    cloud["auth"] = {"auth_url": cloud["auth"]["auth_url"], **keys}
    cloud["auth_type"] = AuthType.APPLICATION_CREDENTIAL.value
    return {**secret, CLOUDS_KEY: _document(cloud)}


def _entry(path: Path, clouds: Json, name: str) -> object:
    if not isinstance(entry := clouds.get(name), dict):
        raise ConfigurationError(f"{path} has no cloud {name!r}; it has {', '.join(map(str, clouds)) or 'none'}")
    return entry


def _secret(path: Path, name: str, entry: object) -> dict[str, bytes]:
    try:
        cloud = Cloud.model_validate(entry).model_dump(mode="json", exclude_defaults=True)
    except ValidationError as error:
        raise ConfigurationError(f"{path}: {describe_problems(error, f'clouds.{name}')}") from None
    secret = {CLOUDS_KEY: _document(cloud)}
    if authority := text_at(entry, CA_KEY) or os.environ.get("OS_CACERT"):
        secret[CA_KEY] = _read(Path(authority).expanduser())
    return secret


def _document(cloud: Json) -> bytes:
    return yaml.safe_dump({"clouds": {USUAL_CLOUD: cloud}}).encode()


def _find(variable: str, stem: str) -> Path | None:
    if given := os.environ.get(variable):
        return Path(given).expanduser()
    usual = (Path(folder, f"{stem}.{suffix}").expanduser() for folder in FOLDERS for suffix in ("yaml", "yml"))
    return next(filter(os.path.isfile, usual), None)


def _clouds(path: Path) -> Json:
    clouds = lookup(read_login_file(path), "clouds")
    return clouds if isinstance(clouds, dict) else {}


def _merged(below: object, above: object) -> object:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _merged(below.get(key), value) for key, value in above.items()}
    return below if above is None else above


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be read: {error.strerror}") from None
