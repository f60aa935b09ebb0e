"""The login with which a kubeadm cluster pulls nodesmith's image. It goes from memory into one Secret."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

from nodesmith.api.core import Json
from nodesmith.install import manifests
from nodesmith.install.errors import ConfigurationError

SECRET = "nodesmith-pull-secret"
DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


def pull_secret(image: str, file: Path | None, in_config: str) -> Json | None:
    """Return a Secret with the logins for the image's registry, and no others. The file wins over the config."""
    registry = registry_of(image)
    entries = _read(file) if file else json.loads(in_config or "{}").get("auths", {})
    logins = {key: entry for key, entry in entries.items() if _is_for(key, registry) and _has_login(entry)}
    if file and not logins:
        raise ConfigurationError(
            f"--pull-secret: {file}: auths has no login for {registry}, the registry of --image; "
            "one that a credential helper keeps cannot be used"
        )
    if not logins:
        return None
    content = json.dumps({"auths": logins}, sort_keys=True).encode()
    return manifests.secret(SECRET, {".dockerconfigjson": content}) | {"type": "kubernetes.io/dockerconfigjson"}


def registry_of(image: str) -> str:
    first, slash, _ = image.partition("/")
    is_host = slash and ("." in first or ":" in first or first == "localhost")
    return first.lower() if is_host else DOCKER_HUB[0]


def _is_for(key: str, registry: str) -> bool:
    """Return whether a key of `auths` covers the registry.

    A key may have a scheme, a path and wildcards. The path is left for the kubelet to judge.
    """
    host = key.lower().rpartition("://")[2].partition("/")[0]
    return host == registry or fnmatchcase(registry, host) or (host in DOCKER_HUB and registry in DOCKER_HUB)


def _has_login(entry: object) -> bool:
    return isinstance(entry, dict) and bool(entry.get("auth") or entry.get("password"))


def _read(file: Path) -> Json:
    """Return the file's `auths`. Messages never quote the file."""
    try:
        return dict(json.loads(file.read_bytes())["auths"].items())
    except OSError as error:
        raise ConfigurationError(f"--pull-secret: {file}: {error.strerror}") from None
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        raise ConfigurationError(f"--pull-secret: {file}: must be JSON with the key auths, as config.json is") from None
