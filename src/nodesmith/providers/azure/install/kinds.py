"""The kinds of resource that only the installer uses."""

from nodesmith.providers.azure.resources import COMPUTE, NETWORK, Kind


def kind(provider: str, collection: str, version: str) -> Kind:
    return Kind(provider, collection, version, version)  # Stack Hub is refused before any call


RESOURCES = kind("Microsoft.Resources", "resources", "2021-04-01")
PROVIDERS = kind("Microsoft.Resources", "providers", "2021-04-01")
NAT_GATEWAYS = kind(NETWORK, "natGateways", "2021-02-01")
PUBLIC_ZONES = kind(NETWORK, "dnsZones", "2018-05-01")
PRIVATE_ZONES = kind(NETWORK, "privateDnsZones", "2020-06-01")
GALLERIES = kind(COMPUTE, "galleries", "2023-07-03")
ENCRYPTION_SETS = kind(COMPUTE, "diskEncryptionSets", "2021-08-01")
SNAPSHOTS = kind(COMPUTE, "snapshots", "2021-08-01")
IDENTITIES = kind("Microsoft.ManagedIdentity", "userAssignedIdentities", "2023-01-31")
ASSIGNMENTS = kind("Microsoft.Authorization", "roleAssignments", "2022-04-01")
DEFINITIONS = kind("Microsoft.Authorization", "roleDefinitions", "2022-04-01")
LOCKS = kind("Microsoft.Authorization", "locks", "2020-05-01")
STORAGE = kind("Microsoft.Storage", "storageAccounts", "2023-01-01")

# The kinds that a cluster or another installer adds. Their versions are listed here because Azure tells a type's
# versions only to a role on the subscription.
ADDED_LATER = (
    ENCRYPTION_SETS,
    SNAPSHOTS,
    kind(COMPUTE, "images", "2024-03-01"),
    kind(NETWORK, "privateEndpoints", "2021-02-01"),
    kind(NETWORK, "routeTables", "2021-02-01"),
)
