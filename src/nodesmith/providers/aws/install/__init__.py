"""The installer for AWS."""

from typing import Any

from nodesmith.install.builder import Builder
from nodesmith.install.platforms import Installer, Lasting
from nodesmith.install.sweeper import Sweeper
from nodesmith.providers.aws.install.config import REGION_FLAG, SCHEMA


def _builder() -> type[Builder[Any, Any]]:
    from nodesmith.providers.aws.install.builder import AwsBuilder

    return AwsBuilder


def _sweeper() -> type[Sweeper]:
    from nodesmith.providers.aws.install.sweeper import AwsSweeper

    return AwsSweeper


INSTALLER = Installer(
    title="AWS",
    schema=SCHEMA,
    lasting=Lasting(
        layout=("vpc", "hostedZone"),
        passing=("amiID", "serviceEndpoints", "hostedZoneRole", "bestEffortDeleteIgnition"),
        of_pools=("iamRole", "iamProfile"),
        zonal_network=True,
    ),
    builder=_builder,
    sweeper=_sweeper,
    destroy_flags=(REGION_FLAG,),
    fixed_keys=("clusterDomain",),
    in_tree_volume=("awsElasticBlockStore", "volumeID"),
)
