"""The simulated Azure, as an empty subscription would be. Every exchange is held against Microsoft's models."""

import contextlib
import copy
import hashlib
import importlib
import json
import ssl

import aiohttp

from nodesmith.providers.azure.simulator import simulate
from nodesmith.providers.azure.simulator.blobs import STORAGE, key_of
from nodesmith.providers.azure.simulator.identity import CLIENT, TENANT
from nodesmith.providers.azure.simulator.infra import CONTAINERS, IDENTITIES
from nodesmith.providers.azure.simulator.store import (
    BALANCERS,
    NETWORKS,
    PRIVATE_ZONES,
    PUBLIC_IPS,
    PUBLIC_ZONES,
    SUBSCRIPTION,
    VMS,
    resource_id,
)
from nodesmith.providers.azure.simulator.subscription import SubscriptionSimulator
from tests.providers.azure.backend import instances_in
from tests.providers.azure.roles import UnderARole

REGION, DOMAIN, DNS_GROUP, NETWORK_GROUP, OWN_GROUP = "eastus", "example.test", "dns", "network", "Own-Group"
RHCOS = {"publisher": "azureopenshift", "offer": "aro4", "sku": "420-v2", "version": "9.6.20251015"}
NODE_IMAGE = {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"}
DISK_URL = "https://127.0.0.1/imagebucket/rhcos.x86_64.vhd"
BY_DRIVER = {"k8s-azure-created-by": "kubernetes-azure-dd"}


class AzureInstallBackend(UnderARole):
    mistakes = {
        "type": (
            {"controlPlane": {"platform": {"azure": {"type": "Standard_D5s_v3"}}}},
            "controlPlane.platform.azure.type",
        ),
        "zone": ({"controlPlane": {"platform": {"azure": {"zones": ["4"]}}}}, "controlPlane.platform.azure.zones"),
        "image": (
            {"platform": {"azure": {"defaultMachinePlatform": {"osImage": {"sku": "missing"}}}}},
            "platform.azure.defaultMachinePlatform.osImage",
        ),
        "DNS zone": ({"baseDomain": "elsewhere.test"}, "baseDomain"),
    }

    def __init__(self, azure, folder):
        super().__init__(azure, installer=True)
        self.azure, self.store, self.faults, self.traffic = azure, azure.store, azure.faults, azure.traffic
        self.schema_faults, self.account_keys, self.has_marketplace = set(), set(), False
        self.changers = set()  # the clients that have made a changing call
        self._schema = importlib.import_module("tests.install.azure.schema")  # slow, so not while collecting
        azure.observe, azure.infra.seconds = self._observe, 0
        login = {"subscriptionId": SUBSCRIPTION, "tenantId": TENANT, "clientId": CLIENT}
        (path := folder / "principal.json").write_text(json.dumps(login | {"clientSecret": azure.identity.secrets[-1]}))
        self.environ = azure.environ | {"AZURE_AUTH_LOCATION": str(path)}
        azure.compute.marketplace |= {":".join(image.values()) for image in (RHCOS, NODE_IMAGE)}
        azure.local_vm = r".*-master-\d+"
        azure.blobs.sources[DISK_URL] = bytes(1024)
        self.public_zone = self._add_zone(DNS_GROUP, DOMAIN)

    def _observe(self, call, answer):
        try:
            self.schema_faults.update(self._schema.faults_in_exchange(call, answer))
        except Exception as error:
            self.schema_faults.add(f"{call.action} could not be checked: {error!r}")
        self.note_if_unlisted(call)
        if call.changing:
            self.changers.add(self.azure.identity.holders.get(call.headers["Authorization"].removeprefix("Bearer ")))
        if call.url.name == "listKeys":
            self.account_keys |= set(map(key_of, self.store.all(STORAGE)))

    def put(self, group, kind, name, body):
        self.azure.add_group(group, REGION)
        resource = self.azure.infra.put(resource_id(group, kind, name), {"location": REGION} | body)
        self.store.settle(everything=True)
        return resource

    def _add_zone(self, group, domain):
        zone = self.put(group, PUBLIC_ZONES, domain, {"location": "global"})
        self.azure.infra.put(
            f"{zone.id}/A/www", {"properties": {"TTL": 60, "ARecords": [{"ipv4Address": "127.0.0.8"}]}}
        )
        return zone

    async def config(self, name, distribution):
        image = {"osImage": NODE_IMAGE | {"plan": "NoPurchasePlan"}} if distribution == "kubeadm" else {}
        settings = {"region": REGION, "baseDomainResourceGroupName": DNS_GROUP, "defaultMachinePlatform": image}
        return {
            "apiVersion": "v1",
            "metadata": {"name": name},
            "baseDomain": DOMAIN,
            "controlPlane": {"name": "master", "replicas": 3, "platform": {"azure": {"zones": ["1", "2"]}}},
            "compute": [{"name": "worker", "replicas": 2, "platform": {"azure": {"zones": ["1", "2"]}}}],
            "platform": {"azure": settings},
        }

    async def config_on_existing_network(self, name, distribution):
        config = await self.config(name, distribution)
        if not self.store.get(resource_id(NETWORK_GROUP, NETWORKS, "own")):
            subnets = [{"name": n, "properties": {"addressPrefix": f"10.0.{i}.0/24"}} for i, n in enumerate(("a", "b"))]
            self.put(NETWORK_GROUP, NETWORKS, "own", {"tags": {}, "properties": {"subnets": subnets}})
            self.azure.add_group(OWN_GROUP, REGION, {"team": "blue"})
            self.identity = self.put(OWN_GROUP, IDENTITIES, "own", {})
        settings = config["platform"]["azure"]
        settings |= {"resourceGroupName": OWN_GROUP, "networkResourceGroupName": NETWORK_GROUP, "virtualNetwork": "own"}
        settings["subnets"] = [{"name": "a", "role": "control-plane"}, {"name": "b", "role": "node"}]
        own = {"name": "own", "subscription": SUBSCRIPTION, "resourceGroup": OWN_GROUP}
        config["compute"][0]["platform"]["azure"]["identity"] = {
            "type": "UserAssigned",
            "userAssignedIdentities": [own],
        }
        return config | {"publish": "Internal"}

    async def supply(self, config):
        self._add_zone(config["platform"]["azure"]["baseDomainResourceGroupName"], config["baseDomain"])
        return config

    def stream(self):
        extensions = {"azure-disk": {"release": "9.6.20251015-1", "url": DISK_URL}}
        if self.has_marketplace:
            extensions["marketplace"] = {"azure": {"no-purchase-plan": {"hyperVGen2": RHCOS}}}
        return {"stream": "rhcos-4.20", "architectures": {"x86_64": {"rhel-coreos-extensions": extensions}}}

    def upstream_metadata(self, name, cluster_id, infra_id, config):
        keys = ("armEndpoint", "region", "resourceGroupName", "baseDomainResourceGroupName")
        return {key: config["platform"]["azure"].get(key, "") for key in keys} | {"cloudName": "AzurePublicCloud"}

    def installer_secrets(self):
        identity = self.azure.identity
        return [*identity.secrets, *(token for token, client in identity.holders.items() if client == CLIENT)]

    def secret_values(self):
        return [*self.azure.identity.secrets, *self.azure.identity.tokens, *self.account_keys, "&sig="]

    async def resources(self):
        self.store.settle(everything=True)
        # A rerun writes an unattached NIC again, which changes nothing but its etag.
        found = {
            (each.kind, each.id.lower()): each.body | {"etag": None, "properties": each.properties}
            for each in self.store.all()
        }
        for each in self.store.all():
            for collection in ("securityRules", "inboundNatRules"):
                found |= {(collection, rule["id"]): rule for rule in each.properties.get(collection, ())}
            if each.kind == CONTAINERS:
                found |= {("blob", f"{each.id}/{name}"): len(blob.content) for name, blob in each.view.items()}
        found |= {("role", guid): role for guid, role in self.azure.infra.definitions.custom.items()}
        return copy.deepcopy(found)

    async def instances(self):
        return instances_in(self.store)

    async def bootstrap_ignition(self, user_data):
        source = json.loads(user_data)["ignition"]["config"]["replace"]["source"]
        assert source.startswith(self.azure.url)
        trust = ssl.create_default_context(cafile=self.azure.ca_file)
        async with aiohttp.ClientSession(raise_for_status=True) as http, http.get(source, ssl=trust) as response:
            return await response.read()

    def named(self, kind, name):
        [found] = [each for each in self.store.all(kind) if each.name == name]
        return found

    def identities_of(self, machine_name):
        held = self.named(VMS, machine_name).body.get("identity", {}).get("userAssignedIdentities", ())
        return {self.store.get(each).properties["clientId"] for each in held}

    async def provision(self, infra_id, name):
        group, tags = self.named(VMS, f"{infra_id}-master-0").group, {f"kubernetes.io_cluster.{infra_id}": "owned"}
        disk = self.azure.compute.add_disk(group, name, REGION, tags | BY_DRIVER)
        return {"driver": "disk.csi.azure.com", "volumeHandle": disk.id}

    async def live_a_little(self, infra_id):
        azure, group = self.azure, self.named(VMS, f"{infra_id}-master-0").group
        tags, digest = {f"kubernetes.io_cluster.{infra_id}": "owned"}, hashlib.sha256(infra_id.encode()).hexdigest()
        # The CSI driver's volume and snapshot, and the registry's account.
        azure.compute.add_disk(group, f"pvc-{digest[:8]}", REGION, tags | BY_DRIVER)
        snapshot = {"tags": tags | BY_DRIVER, "properties": {"creationData": {"createOption": "Copy"}}}
        self.put(group, "Microsoft.Compute/snapshots", f"snapshot-{digest[:8]}", snapshot)
        self.put(group, STORAGE, f"imageregistry{digest[:8]}", {"tags": tags, "kind": "StorageV2"})
        # The cloud controller's frontend for the router.
        body = {"location": REGION, "tags": {"k8s-azure-cluster-name": infra_id}, "properties": {}}
        address = azure.network.put_public_ip(resource_id(group, PUBLIC_IPS, f"{infra_id}-a{digest[:31]}"), body)
        self.store.settle(everything=True)
        balancer = copy.deepcopy(self.named(BALANCERS, infra_id).body)
        frontend = {"name": f"a{digest[:31]}", "properties": {"publicIPAddress": {"id": address.id}}}
        balancer["properties"]["frontendIPConfigurations"].append(frontend)
        self.put(group, BALANCERS, infra_id, balancer)
        # The ingress operator's records, which older releases do not mark.
        [zone] = [each for each in self.store.all(PRIVATE_ZONES) if each.group == group]
        values, name = [{"ipv4Address": address.properties["ipAddress"]}], zone.name.removesuffix(f".{DOMAIN}")
        azure.infra.put(f"{zone.id}/A/*.apps", {"properties": {"ttl": 30, "aRecords": values}})
        if balancer["properties"]["loadBalancingRules"]:
            azure.infra.put(f"{self.public_zone.id}/A/*.apps.{name}", {"properties": {"TTL": 30, "ARecords": values}})


@contextlib.asynccontextmanager
async def start(clock, tmp_path):
    (folder := tmp_path / "azure").mkdir()
    async with simulate(clock, folder, SubscriptionSimulator) as azure:
        yield (backend := AzureInstallBackend(azure, folder))
    assert not backend.schema_faults, "\n".join(sorted(backend.schema_faults))
    assert not backend.unlisted, sorted(set(backend.unlisted))
