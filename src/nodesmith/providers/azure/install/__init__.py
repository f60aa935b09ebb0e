"""Installing on Azure."""

from typing import Any

from nodesmith.install.builder import Builder
from nodesmith.install.platforms import Installer, Lasting
from nodesmith.install.sweeper import Sweeper
from nodesmith.providers.azure.install.config import REGION_FLAG, SCHEMA


def _builder() -> type[Builder[Any, Any]]:
    from nodesmith.providers.azure.install.builder import AzureBuilder

    return AzureBuilder


def _sweeper() -> type[Sweeper]:
    from nodesmith.providers.azure.install.sweeper import AzureSweeper

    return AzureSweeper


INSTALLER = Installer(
    title="Azure",
    schema=SCHEMA,
    lasting=Lasting(
        layout=(
            "cloudName",
            "baseDomainResourceGroupName",
            "networkResourceGroupName",
            "virtualNetwork",
            "subnets",
            "outboundType",
        ),
        of_pools=("identity",),
    ),
    builder=_builder,
    sweeper=_sweeper,
    destroy_flags=(REGION_FLAG,),
    fixed_keys=("resourceGroupName",),
    in_tree_volume=("azureDisk", "diskURI"),
)
