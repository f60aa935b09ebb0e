"""Installing on Google Cloud."""

from typing import Any

from nodesmith.install.builder import Builder
from nodesmith.install.platforms import Installer, Lasting
from nodesmith.install.sweeper import Sweeper
from nodesmith.providers.gcp.install.config import PROJECT_FLAG, REGION_FLAG, SCHEMA


def _builder() -> type[Builder[Any, Any]]:
    from nodesmith.providers.gcp.install.builder import GcpBuilder

    return GcpBuilder


def _sweeper() -> type[Sweeper]:
    from nodesmith.providers.gcp.install.sweeper import GcpSweeper

    return GcpSweeper


INSTALLER = Installer(
    title="GCP",
    schema=SCHEMA,
    lasting=Lasting(
        layout=("network", "networkProjectID", "controlPlaneSubnet", "computeSubnet"), of_pools=("serviceAccount",)
    ),
    builder=_builder,
    sweeper=_sweeper,
    destroy_flags=(REGION_FLAG, PROJECT_FLAG),
    in_tree_volume=("gcePersistentDisk", "pdName"),
)
