"""The objects among the files that stand in for a cluster: Infrastructure, Secrets and ConfigMaps."""

import contextlib
from collections.abc import Iterable, Mapping

import msgspec

from nodesmith.api import keys
from nodesmith.api.core import CONFIG_MAPS, INFRASTRUCTURES, SECRETS, ConfigMap, Infrastructure, Secret
from nodesmith.api.manifests import Manifest


class Inputs:
    """Holds the Infrastructure, Secrets and ConfigMaps found among the files.

    A malformed one counts as absent: it is not `check`'s to judge, and no message may quote a Secret.
    """

    def __init__(self, manifests: Iterable[Manifest], namespace: str = keys.DEFAULT_NAMESPACE) -> None:
        self._namespace = namespace
        self.infrastructure = Infrastructure()
        self.secrets: dict[tuple[str, str], Mapping[str, bytes]] = {}
        self.config_maps: dict[tuple[str, str], Mapping[str, str]] = {}
        for manifest in manifests:
            with contextlib.suppress(msgspec.ValidationError):
                self._take(manifest)

    def _take(self, manifest: Manifest) -> None:
        kind, key = (manifest.api_version, manifest.kind), (manifest.namespace or self._namespace, manifest.name)
        body = {name: value for name, value in manifest.body.items() if name != "metadata" and value is not None}
        if kind == (SECRETS.api_version, SECRETS.kind):
            plain = msgspec.convert(body.get("stringData", {}), dict[str, str])
            encoded = {name: value or b"" for name, value in msgspec.convert(body, Secret).data.items()}
            self.secrets[key] = encoded | {name: text.encode() for name, text in plain.items()}
        elif kind == (CONFIG_MAPS.api_version, CONFIG_MAPS.kind):
            self.config_maps[key] = msgspec.convert(body, ConfigMap).data
        elif kind == (INFRASTRUCTURES.api_version, INFRASTRUCTURES.kind) and manifest.name == "cluster":
            self.infrastructure = msgspec.convert(body, Infrastructure)
