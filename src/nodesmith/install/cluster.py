"""The cluster that is being installed, and the names that all platforms share."""

from dataclasses import dataclass
from typing import Generic

from nodesmith.api.core import Json
from nodesmith.install.config.model import Config, PoolT, SettingsT
from nodesmith.install.distributions import Distribution

STREAM_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


@dataclass(frozen=True, kw_only=True)
class Cluster(Generic[SettingsT, PoolT]):
    """The cluster that a `create` command is to build: its config, its ids and its distribution."""

    config: Config[SettingsT, PoolT]
    infra_id: str
    cluster_id: str  # metadata.json's clusterID; empty while only manifests are written
    distribution: Distribution
    stream: Json  # from `openshift-install coreos print-stream-json`; empty if none was given

    @property
    def master_names(self) -> list[str]:
        return [f"{self.infra_id}-master-{index}" for index in range(self.config.masters.replicas)]

    @property
    def bootstrap_name(self) -> str:
        return bootstrap_name(self.infra_id)

    def from_stream(self, architecture: str, *path: str) -> str:
        """Return the text at a path below the stream's entry for an architecture; empty if there is none."""
        found: object = self.stream
        for step in ("architectures", STREAM_ARCHITECTURES.get(architecture, architecture), *path):
            found = found.get(step) if isinstance(found, dict) else None
        return found if isinstance(found, str) else ""


def bootstrap_name(infra_id: str) -> str:
    return f"{infra_id}-bootstrap"


def user_data_secret(role: str) -> str:
    return f"{role}-user-data"
