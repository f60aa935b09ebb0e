"""Installing on VMware vSphere."""

from typing import Any

from nodesmith.install.builder import Builder
from nodesmith.install.platforms import Installer, Lasting
from nodesmith.install.sweeper import Sweeper
from nodesmith.providers.vsphere.install.config import SCHEMA, VCENTER_FLAG


def _builder() -> type[Builder[Any, Any]]:
    from nodesmith.providers.vsphere.install.builder import VSphereBuilder

    return VSphereBuilder


def _sweeper() -> type[Sweeper]:
    from nodesmith.providers.vsphere.install.sweeper import VSphereSweeper

    return VSphereSweeper


INSTALLER = Installer(
    title="vSphere",
    schema=SCHEMA,
    lasting=Lasting(layout=("apiVIPs", "ingressVIPs", "loadBalancer"), passing=("vcenters", "failureDomains", "hosts")),
    builder=_builder,
    sweeper=_sweeper,
    destroy_flags=(VCENTER_FLAG,),
    in_tree_volume=("vsphereVolume", "volumePath"),
    blanked_keys=("vcenters",),
)
