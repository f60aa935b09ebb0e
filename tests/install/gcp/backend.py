"""The simulated Google Cloud, as a new project would be."""

import contextlib
import copy
import hashlib
import json

import aiohttp

from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.simulator.networking import COLLECTIONS
from nodesmith.providers.gcp.simulator.project import ProjectSimulator
from nodesmith.providers.gcp.simulator.server import TOKEN_PATH
from nodesmith.providers.gcp.simulator.wire import name_of, own_path
from tests.providers.gcp.audit import Audited
from tests.providers.gcp.backend import provider_id, user_data
from tests.support.backend import CloudInstance

PROJECT, HOST_PROJECT, REGION, DOMAIN = "test-project", "host-project", "us-central1", "example.test"
ZONES = [f"{REGION}-{letter}" for letter in "abc"]
GLOBAL, REGIONAL = f"projects/{PROJECT}/global", f"projects/{PROJECT}/regions/{REGION}"
RHCOS, NODE_IMAGE = {"project": "rhcos-cloud", "name": "rhcos-9"}, {"project": PROJECT, "name": "node"}
OWN_ACCOUNT = f"own-nodes@{PROJECT}.iam.gserviceaccount.com"
DRIVER = "pd.csi.storage.gke.io"
BY_DRIVER = json.dumps({"storage.gke.io/created-by": DRIVER})


class GcpInstallBackend(Audited):
    mistakes = {
        "type": ({"controlPlane": {"platform": {"gcp": {"type": "n2-standard-5"}}}}, "controlPlane.platform.gcp.type"),
        "zone": (
            {"controlPlane": {"platform": {"gcp": {"zones": [f"{REGION}-z"]}}}},
            "controlPlane.platform.gcp.zones",
        ),
        "image": (
            {"platform": {"gcp": {"defaultMachinePlatform": {"osImage": {"name": "missing"}}}}},
            "platform.gcp.defaultMachinePlatform.osImage",
        ),
        "DNS zone": ({"baseDomain": "elsewhere.test"}, "baseDomain"),
    }

    def __init__(self, clock):
        super().__init__(gce := ProjectSimulator(clock), installer=True)
        self.key, self.changers = {}, set()  # the accounts that have made or deleted an instance
        gce.networking.seconds = gce.instances.boot_seconds = gce.instances.delete_seconds = 0
        for image in (RHCOS, NODE_IMAGE):
            gce.catalogue.add_image("projects/{project}/global/images/{name}".format(**image))
        self.public_zone = self._furnish(PROJECT, DOMAIN)
        gce.local_instance = r".*-master-\d+"
        for role, permission in (("editor", "compute.instances.create"), ("storage.admin", "storage.buckets.create")):
            gce.iam.roles[f"roles/{role}"] = {"name": f"roles/{role}", "includedPermissions": [permission]}

    def _furnish(self, project, domain):
        self.state.zones |= {f"projects/{project}/zones/{zone}" for zone in ZONES}
        self.gce.iam.grant(project, "roles/compute.viewer", "user:viewer@example.test")
        condition = {"title": "for now", "expression": 'request.time < timestamp("2100-01-01T00:00:00Z")'}
        self.gce.iam.grant(project, "roles/storage.admin", "user:visitor@example.test", condition=condition)
        return self.gce.dns.add_zone(project, {"name": "public", "dnsName": f"{domain}.", "description": ""})

    async def config(self, name, distribution):
        image = {"osImage": dict(NODE_IMAGE)} if distribution == "kubeadm" else {}
        return {
            "apiVersion": "v1",
            "metadata": {"name": name},
            "baseDomain": DOMAIN,
            "controlPlane": {"name": "master", "replicas": 3, "platform": {"gcp": {"zones": ZONES[:2]}}},
            "compute": [{"name": "worker", "replicas": 2, "platform": {"gcp": {"zones": ZONES[:2]}}}],
            "platform": {"gcp": {"projectID": PROJECT, "region": REGION, "defaultMachinePlatform": image}},
        }

    async def config_on_existing_network(self, name, distribution):
        """A shared VPC."""
        config, host = await self.config(name, distribution), f"projects/{HOST_PROJECT}"
        if OWN_ACCOUNT not in self.gce.iam.accounts:
            self.gce.iam.add_account(PROJECT, "own-nodes")
            self.gce.iam.grant(PROJECT, "roles/storage.admin", f"serviceAccount:{OWN_ACCOUNT}")
            network = self.gce.networking.create(f"{host}/global/networks", {"name": "shared"})["selfLink"]
            for subnet, cidr in (("control", "10.0.1.0/24"), ("compute", "10.0.2.0/24")):
                body = {"name": subnet, "network": network, "ipCidrRange": cidr}
                self.gce.networking.create(f"{host}/regions/{REGION}/subnetworks", body)
        supplied = {"network": "shared", "controlPlaneSubnet": "control", "computeSubnet": "compute"}
        config["platform"]["gcp"] |= supplied | {"networkProjectID": HOST_PROJECT}
        for pool in (*config["compute"], *([config["controlPlane"]] if distribution == "openshift" else [])):
            pool["platform"]["gcp"]["serviceAccount"] = OWN_ACCOUNT
        return config | {"publish": "Internal"}

    async def supply(self, config):
        self._furnish(config["platform"]["gcp"]["projectID"], config["baseDomain"])
        return config

    def stream(self):
        return {"stream": "rhcos-4.20", "architectures": {"x86_64": {"images": {"gcp": RHCOS | {"release": "9"}}}}}

    def upstream_metadata(self, name, cluster_id, infra_id, config):
        settings = config["platform"]["gcp"]
        given = {key: settings[key] for key in ("region", "projectID", "networkProjectID") if key in settings}
        return given | {"privateZoneDomain": f"{name}.{config['baseDomain']}.", "firewallRulesManagement": "Managed"}

    def installer_secrets(self):
        return self.secret_values()  # the cluster has no secret of its own

    def secret_values(self):
        return [self.key["private_key_id"], self.key["private_key"].splitlines()[5], *self.gce.identities.issued]

    async def resources(self):
        self.state.catch_up()
        gce, kinds = self.gce, (*COLLECTIONS, "instances", "disks", "members")
        found = {(kind, own_path(each)): each for kind in kinds for each in self.state.every(kind)}
        found |= {("zone", path): zone for path, zone in gce.dns.zones.items()}
        found |= {
            ("record", f"{zone}/{name}/{kind}"): record
            for zone, records in gce.dns.records.items()
            for (name, kind), record in records.items()
        }
        found |= {("account", email): account for email, account in gce.iam.accounts.items()}
        found |= {
            ("role", f"{project} {binding['role']} {member}"): binding.get("condition")
            for project, bindings in gce.iam.bindings.items()
            for binding in bindings
            for member in binding["members"] or ["nobody"]
        }
        found |= {("custom role", name): role for name, role in gce.iam.roles.items() if not role.get("deleted")}
        found |= {("bucket", name): bucket for name, bucket in gce.storage.buckets.items()}
        found |= {
            ("object", f"{bucket}/{name}"): described["md5Hash"]
            for bucket, objects in gce.storage.objects.items()
            for name, (described, _) in objects.items()
        }
        return copy.deepcopy(found | {("share", name): share for name, share in gce.shares.items()})

    async def instances(self):
        self.state.catch_up()
        return [
            CloudInstance(each["name"], provider_id(each), name_of(each["machineType"]), user_data(each).encode())
            for each in self.state.every("instances")
        ]

    async def bootstrap_ignition(self, user_data):
        source = json.loads(user_data)["ignition"]["config"]["replace"]["source"]
        assert source.startswith(self.url)
        async with aiohttp.ClientSession(raise_for_status=True) as http, http.get(source) as response:
            return await response.read()

    async def handle(self, request):
        if request.method != "GET" and "/instances" in request.path:
            self.changers.add(self.gce.identities.holder(request.headers["Authorization"]))
        return await super().handle(request)

    def identities_of(self, machine_name):
        [instance] = [each for each in self.state.every("instances") if each["name"] == machine_name]
        return {each["email"] for each in instance["serviceAccounts"]}

    async def provision(self, infra_id, name):
        path = f"projects/{PROJECT}/zones/{ZONES[0]}/disks/{name}"
        self.state.add(path, labels={f"kubernetes-io-cluster-{infra_id}": "owned"}, description=BY_DRIVER)
        return {"driver": DRIVER, "volumeHandle": path}

    async def live_a_little(self, infra_id):
        self.state.catch_up()
        [master] = [each for each in self.state.every("instances") if each["name"] == f"{infra_id}-master-0"]
        project, label = own_path(master).split("/")[1], {f"kubernetes-io-cluster-{infra_id}": "owned"}
        gce, digest = self.gce, hashlib.sha256(infra_id.encode()).hexdigest()
        # The CSI drivers' volumes.
        self.state.add(
            f"projects/{project}/zones/{ZONES[0]}/disks/pvc-{digest[:8]}", labels=label, description=BY_DRIVER
        )
        self.state.add(
            f"projects/{project}/regions/{REGION}/disks/pvc-{digest[8:16]}", labels=label, description=BY_DRIVER
        )
        share = f"projects/{project}/locations/{ZONES[0]}/instances/pvc-{digest[16:24]}"
        gce.shares[share] = {"name": share, "labels": label, "state": "READY"}
        gce.share_snapshots.add(f"{share}/snapshots/nightly")
        # The registry's bucket.
        bucket = f"{infra_id}-image-registry-{REGION}-{'q' * 40}"[:62]
        gce.storage.add_bucket(project, {"name": bucket})
        gce.storage.add_object(bucket, "docker/registry/v2/blobs/sha256/0a/data", b"layer")
        # The credential operator's account.
        request = "openshift-machine-api-gcp"
        account_id = f"{infra_id[:12]}-{request[:11]}-{digest[:5]}"
        email = gce.iam.add_account(project, account_id, displayName=f"{infra_id}-{request}")["email"]
        gce.iam.grant(project, "roles/compute.admin", f"serviceAccount:{email}")
        # The ingress operator's record.
        address = self._add_service_balancers(infra_id, project, master, digest)
        private = f"projects/{project}/managedZones/{infra_id}-private-zone"
        record = {"name": f"*.apps.{gce.dns.zones[private]['dnsName']}", "type": "A", "ttl": 30, "rrdatas": [address]}
        gce.dns.add_record(private, record)
        if self.state.find(f"projects/{project}/global/addresses/{infra_id}-apiserver"):
            gce.dns.add_record(f"projects/{project}/managedZones/public", dict(record))

    def _add_service_balancers(self, infra_id, project, master, digest):
        """An external one and an internal one, as the cloud controller makes them. Gives the first one's address."""
        create, network = self.gce.networking.create, master["networkInterfaces"][0]["network"]
        everywhere, region = f"projects/{project}/global", f"projects/{project}/regions/{REGION}"
        outer, inner, uid = f"a{digest[:31]}", f"a{digest[31:62]}", hashlib.md5(infra_id.encode()).hexdigest()[:16]
        check = create(f"{everywhere}/httpHealthChecks", {"name": outer})["selfLink"]
        body = {"name": outer, "instances": [master["selfLink"]], "healthChecks": [check]}
        pool = create(f"{region}/targetPools", body)["selfLink"]
        address = create(f"{region}/addresses", {"name": outer})["address"]
        create(f"{region}/forwardingRules", {"name": outer, "target": pool, "IPAddress": address})
        check = create(f"{everywhere}/healthChecks", {"name": f"k8s-{uid}-node"})["selfLink"]
        backends = [
            {"group": create(collection, {"name": f"k8s-ig--{uid}"})["selfLink"], "balancingMode": "CONNECTION"}
            for collection in (f"projects/{project}/zones/{zone}/instanceGroups" for zone in ZONES[:2])
        ]
        body = {"name": inner, "loadBalancingScheme": "INTERNAL", "healthChecks": [check], "backends": backends}
        service = create(f"{region}/backendServices", body)["selfLink"]
        create(f"{region}/forwardingRules", {"name": inner, "backendService": service, "network": network})
        firewalls = own_path({"selfLink": network}).replace("networks/" + name_of(network), "firewalls")
        for name in (
            f"k8s-fw-{outer}",
            f"k8s-fw-{outer}-deny",
            f"k8s-{outer}-http-hc",
            f"k8s-fw-{inner}",
            f"k8s-{uid}-node-hc",
        ):
            create(firewalls, {"name": name, "network": network, "targetTags": [f"{infra_id}-worker"]})
        return address


@contextlib.asynccontextmanager
async def start(clock, tmp_path):
    backend = GcpInstallBackend(clock)
    async with backend.serving():
        backend.key = backend.gce.identities.new_key(PROJECT, backend.url + TOKEN_PATH)
        backend.environ = {service.variable: backend.url for service in Service} | {
            "GOOGLE_APPLICATION_CREDENTIALS": json.dumps(backend.key),
            "GCE_METADATA_HOST": backend.url.removeprefix("http://"),
            "no_proxy": "127.0.0.1",
        }
        yield backend
