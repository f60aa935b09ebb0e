"""Checking all that a config names against its vCenters, before anything is made."""

import contextlib
import posixpath
from collections.abc import Iterator, Sequence

from pyVmomi import vim

from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, NoCapacity
from nodesmith.install.cluster import Cluster
from nodesmith.providers.vsphere.clone import check_template
from nodesmith.providers.vsphere.install.config import (
    FailureDomain,
    Role,
    VSpherePool,
    VSphereSettings,
    topology_field,
)
from nodesmith.providers.vsphere.install.folders import at_path
from nodesmith.providers.vsphere.install.login import ZONE_CATEGORIES
from nodesmith.providers.vsphere.install.names import LONGEST_NAME
from nodesmith.providers.vsphere.install.specs import Specs
from nodesmith.providers.vsphere.install.templates import ImportPlace, usable_host
from nodesmith.providers.vsphere.lookups import Datacenter
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import Ref
from nodesmith.providers.vsphere.spec import VSphereSpec
from nodesmith.providers.vsphere.tags import ZoneQuery, read_zone_labels
from nodesmith.specs.fields import Field
from nodesmith.specs.model import parse_spec


@contextlib.contextmanager
def blaming(field: Field) -> Iterator[None]:
    """Report an error that the provider would raise for a providerSpec as a problem with this field of the config."""
    try:
        yield
    except (InvalidConfiguration, MissingInput, NoCapacity) as error:
        field.refuse(error.explanation)


def check_addresses(cluster: Cluster[VSphereSettings, VSpherePool]) -> None:
    """Refuse a config that has no address for the routers or the bootstrap machine, where these need one."""
    settings, source = cluster.config.settings, cluster.config.source
    if cluster.distribution.runs_routers and settings.api_vips and not settings.ingress_vips:
        source["ingressVIPs"].refuse("is required with apiVIPs", "add it")
    if cluster.distribution.has_bootstrap_machine and settings.hosts and len(settings.hosts_of(Role.BOOTSTRAP)) != 1:
        source["hosts"].refuse(f"must have exactly one of the role {Role.BOOTSTRAP}")


class DomainCheck:
    """Checks one failure domain against its vCenter, and reports each problem on the config's field."""

    def __init__(
        self, cluster: Cluster[VSphereSettings, VSpherePool], specs: Specs, scope: Scope, domain: FailureDomain
    ) -> None:
        self._cluster = cluster
        self._specs = specs
        self._scope = scope
        self._domain = domain
        self._topology = domain.topology

    async def run(self) -> ImportPlace | None:
        """Run the checks. Return where a template would be imported, if all of that was found."""
        datacenter = None
        with blaming(self._field("datacenter")):
            datacenter = await self._scope.lookups.datacenter(self._topology.datacenter)
        if datacenter is None:
            return None
        await self._template(datacenter, await self._folder(datacenter))
        for index, tag_id in enumerate(self._topology.tag_ids):
            with blaming(self._field("tagIDs").at([index])):
                await self._scope.tagging.tag(tag_id)
        return await self._place(datacenter)

    def _field(self, key: str) -> Field:
        return topology_field(self._cluster.config, self._domain, key)

    async def _folder(self, datacenter: Datacenter) -> Ref:
        path = self._topology.folder_path(self._cluster.infra_id)
        found = await at_path(self._scope, path)
        if isinstance(found, vim.Folder):
            # The installer makes the tag category first, so without that the folder is not of its making.
            if not (self._topology.folder or await self._scope.tags.category_of(self._cluster.infra_id)):
                self._field("folder").refuse(f"{path} exists already", "name it here, and a destroy will leave it")
            return found
        if found:
            self._field("folder").refuse(f"{path} is not a folder")
        elif not isinstance(await at_path(self._scope, above := posixpath.dirname(path)), vim.Folder):
            self._field("folder").refuse(f"its parent folder {above} does not exist, or this account cannot see it")
        return datacenter.vm_folder

    async def _template(self, datacenter: Datacenter, folder: Ref) -> None:
        config, name, template = self._cluster.config, self._specs.template(self._domain), None
        if not self._topology.template:
            if len(name) > LONGEST_NAME:
                self._field("template").refuse(
                    f"would be {name}, which is over {LONGEST_NAME} characters long", "shorten `name`"
                )
            return
        with blaming(self._field("template")):
            template = await self._scope.lookups.template(datacenter, folder, name)
        if template is None:
            return
        for pool in config.pools:
            if self._domain.name in (pool.settings.zones or self._specs.domains):
                spec = parse_spec(VSphereSpec, self._specs.of(pool, self._domain.name))
                with blaming(self._field("template")):
                    check_template(spec.model_copy(update={"disk_gib": 0}), template)
                    with blaming(config.origin(pool, "osDisk", "diskSizeGB")):
                        check_template(spec, template)

    async def _place(self, datacenter: Datacenter) -> ImportPlace | None:
        topology, lookups = self._topology, self._scope.lookups
        pool = datastore = None
        with blaming(self._field("datastore")):
            datastore = await lookups.datastore(datacenter, topology.datastore)
        if not isinstance(cluster := await at_path(self._scope, topology.cluster_path), vim.ComputeResource):
            problem = f"vCenter has no cluster {topology.cluster_path} that this account can see"
            self._field("computeCluster").refuse(problem, "give its whole inventory path")
            return None
        with blaming(self._field("resourcePool")):
            pool = await lookups.pool(datacenter, topology.pool_path)
        networks = await self._networks(cluster)
        await self._zone(cluster)
        if not (pool and datastore and networks):
            return None
        place = ImportPlace(pool, datastore, networks[0])
        with blaming(self._field("computeCluster")):
            await usable_host(self._scope, place)
        return place

    async def _networks(self, cluster: Ref) -> Sequence[Ref]:
        found = []
        for name in self._topology.networks:
            with blaming(self._field("networks")):
                found.append((await self._scope.lookups.network(cluster, name))[0])
        return found

    async def _zone(self, cluster: Ref) -> None:
        """Check that the compute cluster has a region and a zone, where it needs them.

        OpenShift's cloud controller initialises no Node whose host is in no region and zone.
        """
        if not (self._cluster.distribution.runs_cloud_controller and len(self._specs.domains) > 1):
            return
        query = ZoneQuery(cluster, ZONE_CATEGORIES)
        labels = (await read_zone_labels(self._scope.soap, self._scope.tagging, [query]))[query]
        if isinstance(labels, Exception):
            self._field("computeCluster").refuse(str(labels))
        elif not all(labels.values()):
            categories = " and ".join(ZONE_CATEGORIES)
            self._field("computeCluster").refuse(f"needs a tag of each of {categories}, on it or above it")
