"""The simulated Google Cloud, furnished as an installer would leave it."""

import contextlib
import json

from nodesmith.providers.gcp.simulator.server import TOKEN_PATH, Simulator
from nodesmith.providers.gcp.simulator.wire import name_of, own_path
from tests.providers.gcp.audit import Audited
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET, CloudInstance

PROJECT, REGION, ZONE = "test-project", "us-central1", "us-central1-a"
ZONE_PATH, REGION_PATH = f"projects/{PROJECT}/zones/{ZONE}", f"projects/{PROJECT}/regions/{REGION}"
OTHER_ZONE, OTHER_PROJECT = "us-central1-b", "second-project"
IMAGE = "projects/rhcos-cloud/global/images/rhcos-9"
FAMILY = f"projects/{PROJECT}/global/images/family/workers"
NETWORK, SUBNETWORK = f"{CLUSTER_ID}-network", f"{CLUSTER_ID}-worker-subnet"
BOOT_DISK = {"boot": True, "autoDelete": True, "image": IMAGE, "sizeGb": 128, "type": "pd-ssd"}
INTERFACE = {"network": NETWORK, "subnetwork": SUBNETWORK}


class GcpBackend(Audited):
    credentials_secret = "gcp-cloud-credentials"
    accounts = (PROJECT, OTHER_PROJECT)
    type_field = "machineType"
    malformed = ({"disks": [BOOT_DISK | {"sizeGb": "large"}]}, "disks[0].sizeGb")
    unknown_image = {"disks": [BOOT_DISK | {"image": "no-such-image"}]}
    moving_image = {"disks": [BOOT_DISK | {"image": FAMILY}]}

    def __init__(self, clock):
        super().__init__(Simulator(clock))
        self.keys, self._other_keys = [], []
        self.state.zones |= {ZONE_PATH, f"projects/{PROJECT}/zones/{OTHER_ZONE}"}
        self.state.add(f"projects/{PROJECT}/global/networks/{NETWORK}")
        self.state.add(f"{REGION_PATH}/subnetworks/{SUBNETWORK}")
        self.gce.catalogue.add_image(IMAGE)

    def plain_spec(self):
        """What an installer writes."""
        return {
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "GCPMachineProviderSpec",
            "projectID": PROJECT,
            "region": REGION,
            "zone": ZONE,
            "machineType": "n2-standard-4",
            "disks": [BOOT_DISK],
            "networkInterfaces": [INTERFACE],
            "serviceAccounts": [{"email": f"worker@{PROJECT}.iam.gserviceaccount.com", "scopes": ["cloud-platform"]}],
            "tags": [f"{CLUSTER_ID}-worker"],
            "credentialsSecret": {"name": self.credentials_secret},
            "userDataSecret": {"name": USER_DATA_SECRET},
        }

    def provider_spec(self, namespace):
        disks = [BOOT_DISK, {"autoDelete": True, "sizeGb": 64}]
        return self.plain_spec() | {"disks": disks, "networkInterfaces": [INTERFACE | {"publicIP": True}]}

    def add_api_balancer(self):
        self.gce.balancers.add_backend_service(f"{REGION_PATH}/backendServices/{CLUSTER_ID}-api-internal")

    def config_maps(self):
        return {}

    def credentials(self):
        return {"service_account.json": json.dumps(self.keys[-1])}

    async def other_account_credentials(self):
        """A spec without `projectID` would launch in the key's project."""
        if not self._other_keys:
            self.state.zones.add(f"projects/{OTHER_PROJECT}/zones/{ZONE}")
            self.state.add(f"projects/{OTHER_PROJECT}/global/networks/{NETWORK}")
            self.state.add(f"projects/{OTHER_PROJECT}/regions/{REGION}/subnetworks/{SUBNETWORK}")
        self._other_keys.append(key := self.gce.identities.new_key(OTHER_PROJECT, self.url + TOKEN_PATH))
        self.gce.identities.confine(key)
        return {"service_account.json": json.dumps(key)}

    def secret_values(self):
        issued = self.keys + self._other_keys
        keys = [text for key in issued for text in (key["private_key_id"], key["private_key"].splitlines()[5])]
        return keys + self.gce.identities.issued

    async def rotate_credentials(self):
        self.gce.identities.revoke_all()
        self.keys.append(self.gce.identities.new_key(PROJECT, self.url + TOKEN_PATH))

    async def instances(self):
        self.state.catch_up()
        return [
            CloudInstance(
                each["name"],
                provider_id(each),
                name_of(each["machineType"]),
                user_data(each).encode(),
                own_path(each).startswith(f"projects/{OTHER_PROJECT}/"),
            )
            for each in self.state.every("instances")
        ]

    async def leftovers(self):
        self.state.catch_up()
        pooled = [member for pool in self.state.every("targetPools") for member in pool.get("instances", ())]
        return [
            own_path(each) for kind in ("instances", "disks", "members") for each in self.state.every(kind)
        ] + pooled

    async def destroy(self, provider_id):
        self.gce.instances.destroy(f"{ZONE_PATH}/instances/{name_of(provider_id)}")

    async def launch_as_upstream(self, machine_name, machine_uid, namespace, cluster_id):
        return provider_id(self.add_instance(machine_name, cluster_id))

    def add_instance(self, name, cluster_id=CLUSTER_ID, **fields):
        """One that the provider did not launch."""
        labels = {f"kubernetes-io-cluster-{cluster_id}": "owned"} if cluster_id else {}
        body = {
            "name": name,
            "labels": labels,
            "machineType": f"zones/{ZONE}/machineTypes/n2-standard-4",
            "disks": [
                {"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": IMAGE, "labels": labels}},
                {"autoDelete": True, "initializeParams": {"labels": labels}},
            ],
            "networkInterfaces": [{"subnetwork": f"{REGION_PATH}/subnetworks/{SUBNETWORK}", "accessConfigs": [{}]}],
            "metadata": {"items": [{"key": "user-data", "value": "upstream's"}]},
        }
        return self.gce.instances.create(f"{ZONE_PATH}/instances", body | fields)

    def instance(self, name):
        self.state.catch_up()
        return self.state.find(f"{ZONE_PATH}/instances/{name}")

    def tag_key(self, name):
        return name

    async def tags_of(self, provider_id):
        return [self.instance(name_of(provider_id))["labels"]]

    async def tag_by_hand(self, provider_id, key):
        self.instance(name_of(provider_id))["labels"][key] = "theirs"

    async def publish_image(self):
        self.gce.catalogue.add_image(FAMILY)
        return self.gce.catalogue.image(FAMILY)["id"]

    async def image_of(self, provider_id):
        return self.state.require(f"{ZONE_PATH}/disks/{name_of(provider_id)}")["sourceImageId"]

    def inserts(self):
        return [each for each in self.exchanges if (each.method, name_of(each.path)) == ("POST", "instances")]


def provider_id(instance):
    _, project, _, zone, _, name = own_path(instance).split("/")
    return f"gce://{project}/{zone}/{name}"


def user_data(instance):
    return next((item["value"] for item in instance["metadata"]["items"] if item["key"] == "user-data"), "")


@contextlib.asynccontextmanager
async def start(clock, tmp_path):
    backend = GcpBackend(clock)
    async with backend.serving():
        await backend.rotate_credentials()
        backend.environ = {
            "NODESMITH_GCP_COMPUTE_ENDPOINT": backend.url,
            "NODESMITH_GCP_RESOURCE_MANAGER_ENDPOINT": backend.url,
            "NODESMITH_GCP_IAM_ENDPOINT": backend.url,
            "no_proxy": "127.0.0.1",
        }
        yield backend
