"""OpenShift's releases, and the objects that say which one a cluster runs and how it reaches the internet."""

import re

from nodesmith.kube.meta import Object, Resource, Struct

Release = tuple[int, int]

# The releases whose operators' source the takeover was checked against.
OLDEST_RELEASE: Release = (4, 17)
NEWEST_RELEASE: Release = (5, 0)

CLUSTER_VERSION_NAME = "version"
PROXY_NAME = "cluster"
# In the Machine API's namespace. OpenShift fills it with the system's CAs and those of the Proxy's `trustedCA`.
TRUST_CONFIG_MAP, TRUST_KEY = "mao-trusted-ca", "ca-bundle.crt"


def release_of(version: str) -> Release | None:
    """Return the major and minor number of a version such as `4.21.3` or `4.22.0-okd-scos.1`, or else None."""
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:$|[-.+])", version)
    return (int(match[1]), int(match[2])) if match else None


class Update(Struct, frozen=True):
    version: str = ""
    state: str = ""  # in the history: Completed or Partial


class ClusterVersionStatus(Struct, frozen=True):
    desired: Update = Update()
    history: tuple[Update, ...] | None = None  # the newest first


class ClusterVersion(Object, frozen=True):
    """Says which release an OpenShift cluster runs, or is moving to."""

    status: ClusterVersionStatus = ClusterVersionStatus()

    @property
    def versions(self) -> list[str]:
        """The versions that the cluster's parts may be at, the newest first. Only an upgrade makes it more than one."""
        versions = [self.status.desired.version]
        for update in self.status.history or ():
            versions.append(update.version)
            if update.state == "Completed":
                break
        return [version for version in dict.fromkeys(versions) if version]


class ProxyStatus(Struct, frozen=True):
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: str = ""

    def __repr__(self) -> str:
        return "ProxyStatus(...)"  # the URLs may hold passwords


class Proxy(Object, frozen=True):
    """OpenShift's proxy settings.

    The status has those that OpenShift has validated, with the cluster's own networks added to `noProxy`.
    """

    status: ProxyStatus = ProxyStatus()


CLUSTER_VERSIONS = Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions", ClusterVersion)
PROXIES = Resource("config.openshift.io/v1", "Proxy", "proxies", Proxy)
