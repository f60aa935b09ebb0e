"""vcsim behind the provider's fault proxy, as an installer finds it."""

import contextlib
import copy
import hashlib
import json
import uuid
from unittest import mock

from pyVmomi import vim
from yarl import URL

from nodesmith.install.login import FILE_VARIABLE
from nodesmith.providers.vsphere.install.login import PASSWORD_VARIABLE, USER_VARIABLE
from tests.install.vsphere.estate import Estate
from tests.install.vsphere.ova import write_ova
from tests.providers.vsphere import backend as provider
from tests.providers.vsphere.vcenter import USERNAME
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import patched

TOPOLOGY = {
    "datacenter": "DC0",
    "computeCluster": "/DC0/host/DC0_C0",
    "datastore": "/DC0/datastore/LocalDS_0",
    "networks": ["DC0_DVPG0"],
}
CLUSTER_USER = "nodesmith@vsphere.local"
DOMAIN = "platform.vsphere.failureDomains[0]"
TEMPLATE = f"/DC0/vm/{CLUSTER_ID}/rhcos"


def vsphere(**settings):
    return {"platform": {"vsphere": settings}}


class VSphereBackend:
    def __init__(self, ground, tmp_path):
        """`ground` is the provider's back end. Its own cluster stands by as a neighbour."""
        self.ground, self.vcenter, self.proxy = ground, ground.vcenter, ground.proxy
        self.faults, self.traffic = ground.faults, ground.traffic
        self.estate = Estate(self.vcenter)
        self._bystanders = set(self.vcenter.vms())
        self.port = URL(self.proxy.url).port
        self.address, self.password = f"{ground.server}:{self.port}", self.proxy.passwords[-1]
        self.ova = write_ova(tmp_path / "node.ova")
        login = {USER_VARIABLE: USERNAME, PASSWORD_VARIABLE: self.password}
        self.proxy.more_users[CLUSTER_USER] = uuid.uuid4().hex
        self.proxy.authority.become_installer()
        self.proxy.authority.cluster_users.add(CLUSTER_USER)
        self.cluster_login = tmp_path / f"cluster-login-{self.port}.json"
        self.cluster_login.write_text(json.dumps({"vcenters": [self.cluster_account()]}))
        self.environ = ground.environ | login | {FILE_VARIABLE: str(self.cluster_login)}
        wrong = {"template": "absent", "datastore": "absent", "networks": ["absent"], "computeCluster": "absent"}
        self.mistakes = {
            "image": (
                vsphere(clusterOSImage=f"{self.ova.as_uri()}?sha256={'0' * 64}"),
                "platform.vsphere.clusterOSImage",
            ),
            **{
                key: (vsphere(failureDomains=[self.domain(**{key: value})]), f"{DOMAIN}.topology.{key}")
                for key, value in (wrong | {"folder": "/DC0/vm/absent/below", "resourcePool": "absent"}).items()
            },
        }

    def account(self):
        return {"server": self.ground.server, "port": self.port, "user": USERNAME, "password": self.password}

    def cluster_account(self):
        return {"server": self.ground.server, "user": CLUSTER_USER, "password": self.proxy.more_users[CLUSTER_USER]}

    def domain(self, name="one", **topology):
        return {"name": name, "region": "north", "zone": name, "server": self.ground.server} | {
            "topology": TOPOLOGY | topology
        }

    async def config(self, name, distribution):
        settings = vsphere(
            vcenters=[self.account() | {"datacenters": ["DC0"]}],
            failureDomains=[self.domain()],
            apiVIPs=["10.0.0.5"],
            ingressVIPs=["10.0.0.7"],
            **({"clusterOSImage": self.ova.as_uri()} if distribution == "kubeadm" else {}),
        )
        common = {"apiVersion": "v1", "baseDomain": "example.test", "metadata": {"name": name}}
        return common | settings | {"compute": [{"name": "worker", "replicas": 2}]}

    async def config_on_existing_network(self, name, distribution):
        folder = self.vcenter.at("DC0/vm").CreateFolder("everybody's")
        self._bystanders.add(self.ground.add_vm("somebody's", folder))
        domain = self.domain(folder="/DC0/vm/everybody's", template=TEMPLATE)
        return patched(await self.config(name, distribution), vsphere(failureDomains=[domain], clusterOSImage=None))

    async def supply(self, config):
        settings = (config := copy.deepcopy(config))["platform"]["vsphere"]
        if "vCenter" in settings:
            settings |= {"vCenter": self.address, "username": USERNAME, "password": self.password}
            datacenter = settings["datacenter"]
            named = {"datastore": settings["defaultDatastore"], "networks": [settings["network"]]}
            cluster = f"/{datacenter}/host/{settings['cluster']}"
            self.estate.provide({"datacenter": datacenter, "computeCluster": cluster} | named)
        for account in settings.get("vcenters", ()):
            account |= self.account()
        for domain in settings.get("failureDomains", ()):
            domain["server"] = self.ground.server
            self.vcenter.add_tag(self.ground.zones, domain["zone"], self.estate.provide(domain["topology"]))
        if domains := settings.get("failureDomains"):
            datacenter = self.vcenter.at(domains[0]["topology"]["datacenter"])
            self.vcenter.add_tag(self.ground.regions, domains[0]["region"], datacenter)
        return config

    def stream(self):
        disk = {"location": self.ova.as_uri(), "sha256": hashlib.sha256(self.ova.read_bytes()).hexdigest()}
        return {"architectures": {"x86_64": {"artifacts": {"vmware": {"formats": {"ova": {"disk": disk}}}}}}}

    def upstream_metadata(self, name, cluster_id, infra_id, config):
        """Upstream's names no port, and so could not reach this vCenter."""
        login = {"vCenter": self.address, "username": USERNAME, "password": self.password}
        return login | {"terraform_platform": "vsphere", "VCenters": [login]}

    def secret_values(self):
        return [*self.proxy.passwords, *self.proxy.more_users.values()]

    def installer_secrets(self):
        return self.proxy.passwords

    async def resources(self):
        return self.estate.resources()

    async def instances(self):
        new = (vm for vm, own in self.estate.entities().items() if own.get("config.template") is False)
        return [provider.instance_of(vm) for vm in new if vm not in self._bystanders]

    async def bootstrap_ignition(self, user_data):
        return user_data

    async def live_a_little(self, infra_id):
        """Its new worker has been cloned, and not yet tagged."""
        folder = next(
            own["parent"]
            for entity, own in self.estate.entities().items()
            if isinstance(entity, vim.VirtualMachine) and own["name"] == f"{infra_id}-master-0"
        )
        self.ground.add_vm(name := f"{infra_id}-worker-0-b2c4d", folder, annotation=name)
        self.estate.add_volume(f"pvc-of-{infra_id}", infra_id)
        self.estate.add_policy(f"openshift-storage-policy-{infra_id}")

    async def provision(self, infra_id, name):
        return {"driver": "csi.vsphere.vmware.com", "volumeHandle": self.estate.add_volume(name, infra_id)}


def own_image_cache(tmp_path):
    return mock.patch("nodesmith.install.download.cache_folder", return_value=tmp_path / "images")


@contextlib.asynccontextmanager
async def start(clock, tmp_path, server="127.0.0.1"):
    async with provider.start(clock, tmp_path, server) as ground:
        with own_image_cache(tmp_path):
            yield VSphereBackend(ground, tmp_path)
