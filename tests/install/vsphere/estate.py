"""What an administrator, and a running cluster, put into a vCenter; and the truth about all that is in it."""

import posixpath

from pyVmomi import pbm, vim

from nodesmith.providers.vsphere.soap import selection, traversal
from tests.providers.vsphere.vcenter import done

VM_PATHS = ("config.template", "config.annotation", "runtime.powerState")


class Estate:
    def __init__(self, vcenter):
        self.vcenter, content = vcenter, vcenter.content
        self._view = content.viewManager.CreateContainerView(content.rootFolder, [], True)
        self._volumes = vim.cns.VolumeManager(
            "cns-volume-manager", vcenter.stub("vsan.version.version12", "/vsanHealth")
        )
        self._policies = pbm.profile.ProfileManager("ProfileManager", vcenter.stub("pbm.version.version11", "/pbm"))
        self._names = {}

    def provide(self, topology):
        """All that a failure domain names, with its paths in full. Gives its compute cluster."""
        at, name = self.vcenter.at, topology["datacenter"]
        datacenter = at(name) or self.vcenter.content.rootFolder.CreateDatacenter(name)
        if not (cluster := at(path := topology["computeCluster"])):
            cluster = datacenter.hostFolder.CreateClusterEx(posixpath.basename(path), vim.cluster.ConfigSpecEx())
            done(cluster.AddHost(vim.host.ConnectSpec(hostName=f"{cluster.name}-host", force=False), True))
        self.vcenter.add_datastore(cluster, posixpath.basename(topology["datastore"]))
        for network in set(topology["networks"]) - {"VM Network"}:
            _add_port_group(datacenter, cluster, network)
        if pool := topology.get("resourcePool"):
            shares = vim.SharesInfo(level="normal")
            share = vim.ResourceAllocationInfo(reservation=0, limit=-1, expandableReservation=True, shares=shares)
            spec = vim.ResourceConfigSpec(cpuAllocation=share, memoryAllocation=share)
            cluster.resourcePool.CreateResourcePool(posixpath.basename(pool), spec)
        if (folder := topology.get("folder")) and not at(folder):
            datacenter.vmFolder.CreateFolder(posixpath.basename(folder))
        return cluster

    def add_volume(self, name, *clusters, policy=None):
        users = [vim.cns.ContainerCluster(clusterType="KUBERNETES", clusterId=c, vSphereUser="user") for c in clusters]
        spec = vim.cns.VolumeCreateSpec(
            name=name,
            volumeType="BLOCK",
            datastores=[self.vcenter.at("DC0/datastore/LocalDS_0")],
            metadata=vim.cns.VolumeMetadata(containerCluster=users[0], containerClusterArray=users),
            backingObjectDetails=vim.cns.BackingObjectDetails(capacityInMb=1024),
            profile=[vim.vm.DefinedProfileSpec(profileId=policy)] if policy else [],
        )
        self._volumes.Create([spec])
        return next(
            each.volumeId.id for each in self._volumes.Query(vim.cns.QueryFilter()).volumes if each.name == name
        )

    def add_policy(self, name):
        kind = pbm.profile.ResourceType(resourceType="STORAGE")
        spec = pbm.profile.CapabilityBasedProfileCreateSpec(
            name=name, category="REQUIREMENT", resourceType=kind, constraints=pbm.profile.CapabilityConstraints()
        )
        self._names[policy := self._policies.Create(spec).uniqueId] = name
        return policy

    def entities(self):
        """Folders and VMs, each with its properties and its path."""
        wanted = {vim.ManagedEntity: ("name", "parent"), vim.VirtualMachine: VM_PATHS}
        chosen = selection([self._view], wanted, traversal(vim.view.ContainerView, "view"))
        found = {}
        for content in self.vcenter.content.propertyCollector.RetrieveContents([chosen]):
            found.setdefault(content.obj, {}).update((each.name, each.val) for each in content.propSet)

        def path(entity):
            return f"{path(found[entity].get('parent'))}/{found[entity]['name']}" if entity in found else ""

        kinds = vim.Folder | vim.VirtualMachine
        return {entity: own | {"path": path(entity)} for entity, own in found.items() if isinstance(entity, kinds)}

    def resources(self):
        """By name rather than id, so that what was undone and made again compares equal."""
        rest, entities = self.vcenter.rest, self.entities()
        found = {
            (entity._wsdlName, own["path"]): [own.get(path) for path in VM_PATHS] for entity, own in entities.items()
        }
        assert len(found) == len(entities), "two objects share a path"
        for kind in ("category", "tag"):
            found |= {(kind, self._name(kind, each)): None for each in rest("GET", f"tagging/{kind}") or ()}
        paths = {entity._moId: own["path"] for entity, own in entities.items()}
        tags = {"tag_ids": rest("GET", "tagging/tag")}
        for entry in rest("POST", "tagging/tag-association?~action=list-attached-objects-on-tags", tags) or ():
            # Unlike vCenter, vcsim keeps the tags of what has gone.
            on = [paths[each["id"]] for each in entry["object_ids"] or () if each["id"] in paths]
            found |= {("tagging", f"{self._name('tag', entry['tag_id'])} on {path}"): None for path in on}
        found |= {("disk", file): None for file in self.vcenter.disk_files()}
        found |= {("volume", each.name): None for each in self._volumes.Query(vim.cns.QueryFilter()).volumes}
        policies = self._policies.QueryProfile(pbm.profile.ResourceType(resourceType="STORAGE"))
        return found | {("policy", self._names.get(each.uniqueId, each.uniqueId)): None for each in policies}

    def _name(self, kind, identifier):
        if identifier not in self._names:
            self._names[identifier] = self.vcenter.rest("GET", f"tagging/{kind}/id:{identifier}")["name"]
        return self._names[identifier]


def _add_port_group(datacenter, cluster, name):
    config = vim.DistributedVirtualSwitch.ConfigSpec(name=f"{name}-switch")
    switch = done(datacenter.networkFolder.CreateDVS_Task(vim.DistributedVirtualSwitch.CreateSpec(configSpec=config)))
    members = [vim.dvs.HostMember.ConfigSpec(operation="add", host=host) for host in cluster.host]
    done(switch.ReconfigureDvs_Task(vim.DistributedVirtualSwitch.ConfigSpec(host=members)))
    done(switch.AddDVPortgroup_Task([vim.dvs.DistributedVirtualPortgroup.ConfigSpec(name=name, type="earlyBinding")]))
