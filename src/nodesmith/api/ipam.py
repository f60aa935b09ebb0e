"""Cluster API's address claims, which an IPAM controller binds to addresses from its pools."""

from nodesmith.kube.meta import Object, Resource, Struct

API_VERSION = "ipam.cluster.x-k8s.io/v1beta1"
CLAIM_FINALIZER = "machine.openshift.io/ip-claim-protection"


class Pool(Struct, frozen=True):
    kind: str
    name: str
    api_group: str = ""


class AddressRef(Struct, frozen=True):
    name: str = ""


class ClaimStatus(Struct, frozen=True):
    address_ref: AddressRef = AddressRef()


class IPAddressClaim(Object, frozen=True):
    """A request for one address from a pool."""

    status: ClaimStatus = ClaimStatus()


class Assignment(Struct, frozen=True):
    address: str = ""
    prefix: int = 0
    gateway: str = ""


class IPAddress(Object, frozen=True):
    """The address that a claim was bound to."""

    spec: Assignment = Assignment()


IP_ADDRESS_CLAIMS = Resource(API_VERSION, "IPAddressClaim", "ipaddressclaims", IPAddressClaim)
IP_ADDRESSES = Resource(API_VERSION, "IPAddress", "ipaddresses", IPAddress)
