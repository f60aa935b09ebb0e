"""Which fields of each platform's config end up in what the installer builds, and so outlast a change of the config.

A field of `platform.<name>` that is in neither of the first two lists is built in: what was made with it keeps it.
"""

from typing import NamedTuple


class Lasting(NamedTuple):
    """Each list holds keys of the config, separated by spaces."""

    layout: str  # the network's shape, on which every later part depends
    passing: str  # read anew by each run, or carried by the Machines alone
    of_pools: str = ""  # keys of a pool from which parts are built
    zonal_network: bool = False  # the workers' zones are part of the layout


LASTING = {
    "aws": Lasting(
        layout="vpc hostedZone",
        passing="amiID serviceEndpoints hostedZoneRole bestEffortDeleteIgnition",
        of_pools="iamRole iamProfile",
        zonal_network=True,
    ),
    "azure": Lasting(
        layout="cloudName baseDomainResourceGroupName networkResourceGroupName virtualNetwork subnets outboundType",
        passing="",
        of_pools="identity",
    ),
    "gcp": Lasting(
        layout="network networkProjectID controlPlaneSubnet computeSubnet",
        passing="",
        of_pools="serviceAccount",
    ),
    "openstack": Lasting(
        layout="externalNetwork apiVIPs ingressVIPs controlPlanePort loadBalancer",
        passing="cloud",
        of_pools="serverGroupPolicy",
    ),
    "vsphere": Lasting(layout="apiVIPs ingressVIPs loadBalancer", passing="vcenters failureDomains hosts"),
}
