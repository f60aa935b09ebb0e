"""Installing on OpenStack."""

from typing import Any

from nodesmith.install.builder import Builder
from nodesmith.install.platforms import Installer, Lasting
from nodesmith.install.sweeper import Sweeper
from nodesmith.providers.openstack.install.config import CLOUD_FLAG, SCHEMA


def _builder() -> type[Builder[Any, Any]]:
    from nodesmith.providers.openstack.install.builder import OpenStackBuilder

    return OpenStackBuilder


def _sweeper() -> type[Sweeper]:
    from nodesmith.providers.openstack.install.sweeper import OpenStackSweeper

    return OpenStackSweeper


INSTALLER = Installer(
    title="OpenStack",
    schema=SCHEMA,
    lasting=Lasting(
        layout=("externalNetwork", "apiVIPs", "ingressVIPs", "controlPlanePort", "loadBalancer"),
        passing=("cloud",),
        of_pools=("serverGroupPolicy",),
    ),
    builder=_builder,
    sweeper=_sweeper,
    destroy_flags=(CLOUD_FLAG,),
    in_tree_volume=("cinder", "volumeID"),
)
