"""Taking in the Ignition files that `openshift-install` wrote, and pointing at one that is too large for user data."""

import base64
import contextlib
import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.manifests import MAX_FILE_SIZE, ManifestError, parse_documents
from nodesmith.install.config.model import MASTER, WORKER, Config
from nodesmith.install.directory import MANIFEST_PREFIX, Directory
from nodesmith.install.errors import ConfigurationError
from nodesmith.specs.model import text_at

BOOTSTRAP = "bootstrap"
INFRASTRUCTURE_FILE = "cluster-infrastructure-02-config.yml"
CONFIG_FILE = "cluster-config.yaml"
ORDER_OF_COMMANDS = "run `openshift-install create ignition-configs` there first, or pass --distribution kubeadm"


class _Source(msgspec.Struct):
    source: str | None = None
    compression: str | None = None


class _File(msgspec.Struct):
    path: str = ""
    contents: _Source | None = None


class _Storage(msgspec.Struct):
    files: list[_File] | None = None


class _Includes(msgspec.Struct):
    merge: list[_Source] | None = None


class _Header(msgspec.Struct):
    version: str
    config: _Includes | None = None


class _Ignition(msgspec.Struct):
    ignition: _Header
    storage: _Storage | None = None


def read_files(directory: Directory, config: Config[Any, Any], infra_id: str) -> dict[str, bytes]:
    """Return the Ignition files by role.

    Files of another cluster are refused, since its Machines would make resources that no destroy finds.
    """
    files = {}
    for role in (BOOTSTRAP, MASTER, WORKER):
        path = directory.ignition(role)
        if not path.is_file():
            raise ConfigurationError(f"{path} is missing: {ORDER_OF_COMMANDS}")
        files[role] = path.read_bytes()
        try:
            parsed = msgspec.json.decode(files[role], type=_Ignition)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ConfigurationError(f"{path} is not an Ignition config as a machine reads one: {error}") from None
        for name, found in _embedded_ids(parsed):
            if found != infra_id:
                raise ConfigurationError(f"{path}: its {name} is for {found}, but metadata.json is for {infra_id}")
        if role == BOOTSTRAP:
            continue
        for host in _config_servers(parsed):
            if host != f"api-int.{config.domain}":
                raise ConfigurationError(f"{path} points at {host}, but install-config.yaml is for {config.domain}")
    return files


def infra_id_in(body: object) -> str | None:
    """Return the cluster that a Machine, a set or the Infrastructure says that it belongs to."""
    return (
        text_at(body, "status", "infrastructureName")
        or text_at(body, "spec", "template", "metadata", "labels", keys.CLUSTER_LABEL)
        or text_at(body, "metadata", "labels", keys.CLUSTER_LABEL)
    )


def pointer(
    config: Config[Any, Any],
    ignition: bytes,
    url: str,
    headers: Mapping[str, str] = MappingProxyType({}),
    authority: str = "",
    files: Mapping[str, str] = MappingProxyType({}),
) -> bytes:
    """Return a config that fetches `ignition` from `url` and checks its hash.

    `authority` is PEM, to trust for that fetch. `files`, by path, are written beside those of `ignition`.
    """
    source: Json = {"source": url, "verification": {"hash": f"sha512-{hashlib.sha512(ignition).hexdigest()}"}}
    if headers:
        source["httpHeaders"] = [{"name": name, "value": value} for name, value in headers.items()]
    header: Json = {"version": "3.2.0", "config": {"merge": [source]} if files else {"replace": source}}
    if bundles := dict.fromkeys(filter(None, (config.trust_bundle, authority))):
        header["security"] = {"tls": {"certificateAuthorities": list(map(_inline, bundles))}}
    if config.proxy:
        exempt = [host.strip() for host in config.proxy.get("noProxy", "").split(",") if host.strip()]
        header["proxy"] = config.proxy | {"noProxy": exempt}
    body: Json = {"ignition": header}
    if files:
        listed = [{"path": path, "mode": 0o644, "overwrite": True, "contents": _inline(files[path])} for path in files]
        body["storage"] = {"files": listed}
    return json.dumps(body).encode()


def _inline(text: str) -> Json:
    return {"source": f"data:text/plain;charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"}


def embedded_manifests(ignition: bytes) -> list[Json]:
    """Return the Infrastructure and the Machine API objects in a file that `read_files` gave."""
    parsed = msgspec.json.decode(ignition, type=_Ignition)
    return [body for _, body in _embedded(parsed) if isinstance(body, dict)]


def embedded_config(ignition: bytes) -> object:
    """Return the install config from which the file was made, or None if it holds none."""
    parsed = msgspec.json.decode(ignition, type=_Ignition)
    for name, body in _embedded(parsed, lambda name: name == CONFIG_FILE):
        with contextlib.suppress(ManifestError):
            for document in parse_documents((text_at(body, "data", "install-config") or "").encode(), name):
                return document.value
    return None


def _is_of_machines(name: str) -> bool:
    return name == INFRASTRUCTURE_FILE or name.startswith(MANIFEST_PREFIX)


def _embedded_ids(parsed: _Ignition) -> Iterator[tuple[str, str]]:
    """Yield the name of each embedded file that names a cluster, with that infraID."""
    for name, body in _embedded(parsed):
        if infra_id := infra_id_in(body):
            yield name, infra_id


def _embedded(parsed: _Ignition, is_wanted: Callable[[str], bool] = _is_of_machines) -> Iterator[tuple[str, object]]:
    """Yield each document in the wanted files, after its file's name."""
    storage = parsed.storage or _Storage()
    for file in storage.files or ():
        name = PurePosixPath(file.path).name
        if file.contents and is_wanted(name):
            # What cannot be read here names no cluster, and is the bootstrap machine's to judge.
            with contextlib.suppress(ValueError, zlib.error, ManifestError):
                for document in parse_documents(_content(file.contents), name):
                    yield name, document.value


def _content(contents: _Source) -> bytes:
    media_type, _, data = (contents.source or "").partition(",")
    raw = base64.b64decode(data) if media_type.endswith(";base64") else unquote_to_bytes(data)
    return zlib.decompressobj(wbits=31).decompress(raw, MAX_FILE_SIZE) if contents.compression == "gzip" else raw


def _config_servers(parsed: _Ignition) -> Iterator[str]:
    """Yield the names of machine config servers. A platform with virtual addresses gives one of those instead."""
    includes = parsed.ignition.config or _Includes()
    for include in includes.merge or ():
        with contextlib.suppress(ValueError):
            host = urlsplit(include.source or "").hostname or ""
            if host.startswith("api-int."):
                yield host
