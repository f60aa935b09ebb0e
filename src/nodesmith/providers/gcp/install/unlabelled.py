"""Which of Compute Engine's unlabelled resources are a cluster's. Nothing here does I/O."""

import hashlib
import re
from collections.abc import Iterable, Mapping

from nodesmith.api.core import Json
from nodesmith.providers.gcp.install.client import place_of
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.names import last_segment

# What follows the infraID in each name that we give, or that a release of openshift-install gives.
SUFFIXES = (
    "network|network-router|router|(master|worker)-subnet|"
    "api|api-internal|apiserver|cluster-ip|cluster-public-ip|bootstrap|bootstrap-ip|master-[a-z]+(-[a-z]+)+[0-9]+-[a-z]|"
    "bootstrap-in-ssh|control-plane|etcd|health-checks|internal-cluster|internal-network"
)
MACHINES = "bootstrap|master-([a-z0-9]{5}-)?[0-9]+|worker-[a-z]-[a-z0-9]{5}"
UPSTREAM_DESCRIPTION = "created by openshift installer"
MAY_BE_SUPPLIED = ("networks", "subnetworks", "routers", "firewalls")
SERVICE = "a[0-9a-f]{31}"  # the cloud controller names a Service's balancer after its UID
OF_A_SERVICE = f"(k8s-|k8s-fw-)?({SERVICE})(-deny|-hc|-http-hc)?"


class UnlabelledOwnership:
    """Recognises a cluster's unlabelled resources by their names, their descriptions and what they point at.

    It remembers the Services that it has traced, since the resources that gave them away are deleted too.
    """

    def __init__(self, names: Names) -> None:
        self._names = names
        self._services: set[str] = set()
        self._built_by_upstream = False
        uid = hashlib.md5(names.infra_id.encode(), usedforsecurity=False).hexdigest()[:16]  # as in the cloud config
        self._installed = names.of(f"({SUFFIXES})")
        self._shared = f"k8s-ig--{uid}|k8s-{uid}-(node(-hc|-http-hc)?|(in|ex)ternal-[a-z]+-nmv1-[0-9a-f]+)"
        self.machines = names.of(f"({MACHINES})")
        self.known = f"{self._installed}|{self._shared}"
        self.candidates = f"{self.known}|{OF_A_SERVICE}"

    def trace(self, zone: Json | None, resources: Mapping[str, Json], instances: Iterable[str]) -> None:
        """Learn which Services are the cluster's.

        `resources` are the candidates, by path, and `instances` are the names of the cluster's instances.
        """
        self._built_by_upstream |= zone is not None and self._is_upstreams(zone)
        tags = {self._names.of(role) for role in ("control-plane", "master", "worker")}
        labelled = set(instances)
        for resource in resources.values():
            if not (service := re.fullmatch(OF_A_SERVICE, resource["name"])):
                continue
            members = map(last_segment, resource.get("instances", ()))
            groups = (last_segment(backend["group"]) for backend in resource.get("backends", ()))
            if (
                tags.intersection(resource.get("targetTags", ()))
                or any(name in labelled or re.fullmatch(self.machines, name) for name in members)
                or any(re.fullmatch(self.known, name) for name in groups)
            ):
                self._services.add(service[2])

    def holds(self, path: str, resource: Json) -> bool:
        """Say whether a candidate is the cluster's. Call `trace` first."""
        name = resource["name"]
        if service := re.fullmatch(OF_A_SERVICE, name):
            return service[2] in self._services
        if re.fullmatch(self._installed, name):
            # The machine controllers describe no group that they make, and Cluster API describes few things.
            _, kind = place_of(path)
            may_be_bare = kind == "instanceGroups" or (self._built_by_upstream and kind not in MAY_BE_SUPPLIED)
            return self.is_described(resource) or (may_be_bare and not resource.get("description"))
        return bool(re.fullmatch(self._shared, name))

    def is_described(self, resource: Json) -> bool:
        return resource.get("description") == self._names.description or self._is_upstreams(resource)

    def _is_upstreams(self, resource: Json) -> bool:
        description = resource.get("description", "").lower()
        return description in (UPSTREAM_DESCRIPTION, f"capg-cluster-{self._names.infra_id}")
