"""The simulated Azure, furnished as an installer leaves it. Every exchange is held against Microsoft's models."""

import base64
import contextlib
import importlib
import json

from nodesmith.providers.azure.simulator import simulate
from nodesmith.providers.azure.simulator.compute import provider_id
from nodesmith.providers.azure.simulator.identity import OTHER_CLIENT
from nodesmith.providers.azure.simulator.store import (
    DISKS,
    IMAGES,
    NICS,
    OTHER_SUBSCRIPTION,
    PUBLIC_IPS,
    SETS,
    SUBSCRIPTION,
    VMS,
    resource_id,
)
from tests.providers.azure.roles import UnderARole
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET, CloudInstance

REGION, GROUP, NETWORK_GROUP = "eastus", "Cluster-RG", "network-rg"
SIZE = "Standard_D4s_v3"
IMAGE = f"/resourceGroups/{GROUP}/providers/Microsoft.Compute/images/rhcos"
DEFINITION = f"/resourceGroups/{GROUP}/providers/Microsoft.Compute/galleries/golden/images/workers"
MARKETPLACE_IMAGE = {"publisher": "redhat", "offer": "rh-ocp-worker", "sku": "rh-ocp-worker", "version": "4.18.0"}
SCRATCH_DISK = {"nameSuffix": "scratch", "diskSizeGB": 8, "lun": 0, "deletionPolicy": "Delete"}
KEPT_DISK = {"nameSuffix": "kept", "diskSizeGB": 8, "lun": 1, "deletionPolicy": "Detach"}


def instances_in(store):
    store.settle()
    return [
        CloudInstance(
            vm.name,
            provider_id(vm),
            vm.request["properties"]["hardwareProfile"]["vmSize"],
            base64.b64decode(vm.request["properties"]["osProfile"].get("customData", "")),
            vm.subscription == OTHER_SUBSCRIPTION,
        )
        for vm in store.all(VMS)
    ]


class AzureBackend(UnderARole):
    credentials_secret = "azure-cloud-credentials"
    accounts = (SUBSCRIPTION, OTHER_SUBSCRIPTION)
    type_field = "vmSize"
    malformed = ({"osDisk": {"diskSizeGB": "large"}}, "osDisk.diskSizeGB")
    unknown_image = {"image": {"resourceID": f"{IMAGE}-missing"}}
    moving_image = {"image": {"resourceID": f"{DEFINITION}/versions/latest"}}

    def __init__(self, azure):
        super().__init__(azure, installer=False)
        self.azure, self.store = azure, azure.store
        self.faults, self.traffic, self.environ = azure.faults, azure.traffic, azure.environ
        self.changes, self.schema_faults = [], set()
        # Importing the SDKs' models is slow, and the conformance suite imports every back end to collect its tests.
        self._schema = importlib.import_module("tests.providers.azure.schema")
        azure.observe = self._observe
        azure.compute.marketplace.add(":".join(MARKETPLACE_IMAGE.values()))
        self.image = self.store.add(IMAGES, resource_id(GROUP, IMAGES, "rhcos"), {"location": REGION})
        self.subnet = azure.network.add_subnet(NETWORK_GROUP, "vnet", "workers")
        self.balancer = azure.network.add_balancer(GROUP, "public", pools=["outbound"], nat_rules=2)

    def _observe(self, call, answer):
        self.schema_faults.update(self._schema.faults_in_exchange(call, answer))
        self.note_if_unlisted(call)
        if call.method != "GET":
            self.changes.append(call)

    def plain_spec(self, namespace):
        """What an installer writes."""
        return {
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "AzureMachineProviderSpec",
            "vmSize": SIZE,
            "location": REGION,
            "zone": "1",
            "resourceGroup": GROUP,
            "networkResourceGroup": NETWORK_GROUP,
            "vnet": "vnet",
            "subnet": "workers",
            "publicLoadBalancer": "public",
            "image": {"resourceID": IMAGE},
            "osDisk": {"osType": "Linux", "diskSizeGB": 128, "managedDisk": {"storageAccountType": "Premium_LRS"}},
            "credentialsSecret": {"name": self.credentials_secret, "namespace": namespace},
            "userDataSecret": {"name": USER_DATA_SECRET},
        }

    def provider_spec(self, namespace):
        """A region without zones gives a MachineSet an availability set."""
        spec = self.plain_spec(namespace) | {"location": "westus", "publicIP": True, "dataDisks": [SCRATCH_DISK]}
        del spec["zone"]
        return spec

    def config_maps(self):
        return {}

    def credentials(self):
        return self.azure.credentials(REGION, GROUP)

    async def other_account_credentials(self):
        """Another subscription, whose groups, network and image have the same names."""
        for each in (self.image, self.subnet, self.balancer):
            body = json.loads(json.dumps(each.body).replace(SUBSCRIPTION, OTHER_SUBSCRIPTION))
            self.store.add(each.kind, body["id"], body)
        return self.credentials() | {
            "azure_subscription_id": OTHER_SUBSCRIPTION,
            "azure_client_id": OTHER_CLIENT,
            "azure_client_secret": self.azure.identity.other_secret,
        }

    def secret_values(self):
        passwords = [body["properties"]["osProfile"]["adminPassword"] for body in self.sent("virtualMachines")]
        return [*self.azure.identity.secrets, self.azure.identity.other_secret, *self.azure.identity.tokens, *passwords]

    async def rotate_credentials(self):
        self.azure.identity.rotate()

    async def instances(self):
        return instances_in(self.store)

    async def leftovers(self):
        self.store.settle()
        return sorted(each.name for each in self.store.all() if each.kind in (VMS, DISKS, NICS, PUBLIC_IPS, SETS))

    async def destroy(self, provider_id):
        self.azure.compute.remove_vm(self.store.get(provider_id.removeprefix("azure://")))

    async def launch_as_upstream(self, machine_name, machine_uid, namespace, cluster_id):
        # On Azure the Go controller names and tags by Infrastructure, whatever the Machine's label says.
        return provider_id(self.add_vm(machine_name, CLUSTER_ID if cluster_id == "mislabelled" else cluster_id))

    def add_vm(self, name, cluster=CLUSTER_ID, group=GROUP, pools=()):
        """A running one, with the Go controller's names and delete options. No cluster gives no tags."""
        common = {"location": "westus", "tags": {f"kubernetes.io_cluster.{cluster}": "owned"} if cluster else {}}
        address = self.azure.network.put_public_ip(
            resource_id(group, PUBLIC_IPS, f"{cluster or CLUSTER_ID}-{name}"), common | {"properties": {}}
        )
        self._finish()
        configuration = {
            "subnet": {"id": self.subnet.id},
            "publicIPAddress": {"id": address.id},
            "loadBalancerBackendAddressPools": [{"id": pool} for pool in pools],
        }
        nic = self.azure.network.put_nic(
            resource_id(group, NICS, f"{name}-nic"),
            common | {"properties": {"ipConfigurations": [{"name": "pipConfig", "properties": configuration}]}},
        )
        self._finish()
        scratch = {"name": f"{name}_scratch", "lun": 0, "createOption": "Empty", "deleteOption": "Delete"}
        properties = {
            "hardwareProfile": {"vmSize": SIZE},
            "osProfile": {"computerName": name},
            "networkProfile": {"networkInterfaces": [{"id": nic.id}]},
            "storageProfile": {
                "imageReference": {"id": self.image.id},
                "osDisk": {"name": f"{name}_OSDisk", "createOption": "FromImage"},
                "dataDisks": [scratch],
            },
        }
        vm = self.azure.compute.put_vm(resource_id(group, VMS, name), common | {"properties": properties})
        self._finish()
        return vm

    def tag_key(self, name):
        return name

    async def tags_of(self, provider_id):
        name = provider_id.rpartition("/")[2]
        side = [each for each in self.store.all() if each.kind in (NICS, PUBLIC_IPS, DISKS) and name in each.name]
        return [each.body["tags"] for each in (self.resource(VMS, name), *side)]

    async def tag_by_hand(self, provider_id, key):
        vm = self.store.get(provider_id.removeprefix("azure://"))
        vm.body["tags"] = vm.body["tags"] | {key: "theirs"}

    async def publish_image(self):
        count = len(self.azure.compute.gallery_versions(f"/subscriptions/{SUBSCRIPTION}{DEFINITION}"))
        return self.add_version(f"1.{9 + count}.0").name

    def add_version(self, number, state="Succeeded", **profile):
        profile = {"targetRegions": [{"name": "West US"}, {"name": "East US"}]} | profile
        properties = {"provisioningState": state, "publishingProfile": profile, "storageProfile": {}}
        body = {"location": REGION, "properties": properties}
        path = f"/subscriptions/{SUBSCRIPTION}{DEFINITION}/versions/{number}"
        return self.store.add("Microsoft.Compute/galleries/images/versions", path, body)

    async def image_of(self, provider_id):
        vm = self.store.get(provider_id.removeprefix("azure://"))
        return vm.properties["storageProfile"]["imageReference"]["exactVersion"]

    def _finish(self):
        self.store.settle(everything=True)

    def resource(self, kind, name):
        self.store.settle()
        return self.store.get(resource_id(GROUP, kind, name))

    def sent(self, collection):
        return [call.body for call in self.changes if call.action == f"PUT {collection}"]


@contextlib.asynccontextmanager
async def start(clock, tmp_path):
    async with simulate(clock, tmp_path) as azure:
        yield (backend := AzureBackend(azure))
    assert not backend.schema_faults, sorted(backend.schema_faults)
    assert not backend.unlisted, sorted(set(backend.unlisted))
