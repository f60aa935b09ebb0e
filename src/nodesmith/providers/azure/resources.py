"""The kinds of resource that are used, and how they are addressed."""

from dataclasses import dataclass
from typing import NamedTuple

COMPUTE, NETWORK = "Microsoft.Compute", "Microsoft.Network"
NAME_PATTERN = r"[\w().-]*[\w()-]"  # the loosest of Azure's rules, which is that for resource groups


class Kind(NamedTuple):
    """A resource type, and the API versions with which it is called."""

    provider: str
    collection: str
    version: str
    stack_hub_version: str  # from the 2019-03-01 profile


VMS = Kind(COMPUTE, "virtualMachines", "2024-03-01", "2017-12-01")
DISKS = Kind(COMPUTE, "disks", "2021-08-01", "2017-03-30")
AVAILABILITY_SETS = Kind(COMPUTE, "availabilitySets", "2021-11-01", "2017-12-01")
SKUS = Kind(COMPUTE, "skus", "2021-07-01", "2017-09-01")
NICS = Kind(NETWORK, "networkInterfaces", "2021-02-01", "2017-10-01")
PUBLIC_IPS = NICS._replace(collection="publicIPAddresses")
NETWORKS = NICS._replace(collection="virtualNetworks")
BALANCERS = NICS._replace(collection="loadBalancers")
SECURITY_GROUPS = NICS._replace(collection="networkSecurityGroups")
APPLICATION_GROUPS = NICS._replace(collection="applicationSecurityGroups")
GALLERIES = VMS._replace(collection="galleries", version="2022-03-03")
TAGS = Kind("Microsoft.Resources", "tags", "2021-04-01", "2021-04-01")  # Stack Hub lacks it
GROUPS = Kind("Microsoft.Resources", "resourceGroups", "2018-05-01", "2018-05-01")


class Target(NamedTuple):
    """A resource, or a collection of them."""

    kind: Kind
    id: str

    @property
    def name(self) -> str:
        return name_in(self.id)

    def below(self, *steps: str) -> "Target":
        return Target(self.kind, "/".join((self.id, *steps)))


@dataclass(frozen=True)
class Group:
    """A resource group."""

    subscription: str
    name: str

    @property
    def id(self) -> str:
        return f"/subscriptions/{self.subscription}/resourceGroups/{self.name}"

    def all(self, kind: Kind) -> Target:
        return Target(kind, f"{self.id}/providers/{kind.provider}/{kind.collection}")

    def one(self, kind: Kind, name: str) -> Target:
        return self.all(kind).below(name)

    def identity_id(self, identity: str) -> str:
        """Return the id of a managed identity that is given by its id, or by its name in this group."""
        if identity.lower().startswith("/subscriptions/"):
            return identity
        return f"{self.id}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{identity}"

    def across_subscription(self, kind: Kind) -> Target:
        return Target(kind, f"/subscriptions/{self.subscription}/providers/{kind.provider}/{kind.collection}")


def name_in(resource_id: str) -> str:
    return resource_id.rpartition("/")[2]


def tags_of(resource_id: str) -> Target:
    """Return the address at which single tags of any resource are merged or deleted."""
    return Target(TAGS, f"{resource_id}/providers/Microsoft.Resources/tags/default")


def split_version(image_id: str) -> tuple[str, str]:
    """Return the id of a gallery image's definition, and the version that `image_id` names, if any."""
    definition, collection, version = image_id.rsplit("/", 2)
    return (definition, version) if same(collection, "versions") else (image_id, "")


def same(one: str, other: str) -> bool:
    """Compare two names or ids without regard to letter case, which Azure does not preserve."""
    return one.lower() == other.lower()
