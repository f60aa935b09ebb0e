"""Telling the cluster's resources from the user's, in the resource group that was made for the cluster.

The installer tags all that it makes. The cloud controller, the CSI drivers and older releases of openshift-install
leave some resources without the cluster's tag, so those are recognised by the names that they are always given.
"""

import re
from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.providers.azure.install.keeping import ACCOUNT, DISK, SNAPSHOT
from nodesmith.providers.azure.install.names import Names, is_within, marks_of, owners_of

VM = "microsoft.compute/virtualmachines"
NIC = "microsoft.network/networkinterfaces"
ZONE = "microsoft.network/privatednszones"
ZONE_LINK = f"{ZONE}/virtualnetworklinks"
DRIVER_KEYS = ("k8s-azure-created-by", "kubernetes.io-created-for-pv-name")
IN_TREE_CREATORS = ("kubernetes-azure-dd", "azure")  # values of `created-by`, a key that people use too


class GroupContents:
    """Sorts each listing of the cluster's group.

    It remembers what it has recognised, since the evidence for a resource may be deleted before the resource is.
    """

    def __init__(self, names: Names) -> None:
        self._names = names
        self._machines: set[str] = set()
        self._driver_accounts: set[str] = set()
        self._recognised: set[str] = set()  # the ids of the cluster's untagged resources

    def split(self, listed: Sequence[Json]) -> tuple[list[Json], list[Json]]:
        """Return the cluster's resources, and all the others."""
        tagged = [resource for resource in listed if self._names.owns(resource)]
        unclaimed = [resource for resource in listed if not (owners_of(resource) or self._names.claim(resource))]
        self._machines |= {_name(resource) for resource in tagged if _type(resource) == VM}
        for resource in (*tagged, *unclaimed):
            if _type(resource) == ACCOUNT and _is_by_driver(resource):
                self._driver_accounts.add(_name(resource))

        patterns = self._usual_names()
        for resource in unclaimed:
            pattern = patterns.get(_type(resource))
            if _is_by_driver(resource) or (pattern and re.fullmatch(pattern, _name(resource))):
                self._recognised.add(_id(resource))
        ours = self._recognised | set(map(_id, tagged))
        self._recognised |= {_id(resource) for resource in unclaimed if _goes_with(resource, ours, listed)}

        ours = set(map(_id, tagged)) | (self._recognised & set(map(_id, unclaimed)))
        return (
            [resource for resource in listed if _id(resource) in ours],
            [resource for resource in listed if _id(resource) not in ours],
        )

    def _usual_names(self) -> dict[str, str]:
        """Return, for each type, a pattern for the names that an installer, a controller or a driver gives."""
        cluster = re.escape(self._names.infra_id.lower())
        first_machines = rf"{cluster}-(bootstrap|master-?\d+)"
        machine = "|".join([first_machines, f"{cluster}-worker-.+", *map(re.escape, self._machines)])
        account = "|".join(map(re.escape, self._driver_accounts))
        return {
            VM: first_machines,
            NIC: f"({machine})-nic",
            DISK: f"({machine})_osdisk",
            ACCOUNT: re.escape(self._names.storage_account),
            ZONE_LINK: f"{cluster}-network-link|({cluster}-vnet|{account})-vnetlink",
            "microsoft.compute/availabilitysets": f"{cluster}[-_].+-as",
            "microsoft.compute/galleries": re.escape(self._names.gallery.lower()),
            "microsoft.compute/images": f"{cluster}(-gen2)?",
            "microsoft.managedidentity/userassignedidentities": f"{cluster}-identity",
            "microsoft.network/loadbalancers": f"{cluster}(-internal)?",
            "microsoft.network/networksecuritygroups": f"{cluster}-nsg",
            "microsoft.network/privateendpoints": f"({account})-pvtendpoint(-blob)?",
            "microsoft.network/publicipaddresses": f"{cluster}-((bootstrap-)?pip-v[46]|{machine})",
            "microsoft.network/routetables": f"{cluster}-node-routetable",
            "microsoft.network/virtualnetworks": f"{cluster}-vnet",
        }


def _goes_with(resource: Json, ours: set[str], listed: Sequence[Json]) -> bool:
    """Say whether a resource is a part of one of `ours`, or a private zone that only the cluster has linked."""
    if _type(resource) == ZONE:
        links = {_id(link) for link in listed if _type(link) == ZONE_LINK and is_within(link["id"], resource["id"])}
        return bool(links) and links <= ours
    if _type(resource) == NIC:  # Azure makes one for each private endpoint
        return str(resource.get("managedBy")).lower() in ours
    return any(is_within(resource["id"], parent) for parent in ours)


def _is_by_driver(resource: Json) -> bool:
    marks = marks_of(resource)
    is_marked = any(key in marks for key in DRIVER_KEYS) or marks.get("created-by") in IN_TREE_CREATORS
    return is_marked and _type(resource) in (DISK, SNAPSHOT, ACCOUNT)


def _id(resource: Json) -> str:
    return str(resource["id"]).lower()


def _name(resource: Json) -> str:
    return _id(resource).rpartition("/")[2]


def _type(resource: Json) -> str:
    return str(resource["type"]).lower()
