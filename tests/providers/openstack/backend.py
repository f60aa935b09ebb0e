"""The real OpenStack of testbeds/openstack.sh, behind the fault proxy."""

import base64
import contextlib
from asyncio import to_thread
from unittest import mock

import pytest
import yaml

from tests.providers.openstack.policy import ROLES
from tests.providers.openstack.proxy import OpenStackProxy
from tests.providers.openstack.testbed import other_project, project, until
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET, CloudInstance

# Whichever test comes first installs and starts the cloud.
MARKS = [pytest.mark.full, pytest.mark.timeout(1200)]
PATIENCE = 240  # real seconds: each call costs these services a good part of one
PROVIDER_TAG = "cluster-api-provider-openstack"


class OpenStackBackend:
    credentials_secret = "openstack-cloud-credentials"
    type_field = "flavor"
    malformed = ({"rootVolume": {"diskSize": "large"}}, "rootVolume.diskSize")
    unknown_image = {"rootVolume": {"sourceUUID": "no-such-image"}}
    moving_image = {"rootVolume": {"sourceUUID": "workers"}}
    environ = {}
    roles = ROLES

    def __init__(self, project, proxy):
        self.project, self.proxy = project, proxy
        self.faults, self.traffic = proxy.faults, proxy.traffic
        self.projects = [project]  # and the other account's, once a test has asked for it
        self.refused, self.unlisted = proxy.policy.refused, proxy.policy.unlisted
        self._keys = []

    @property
    def role(self):
        return self.proxy.policy.role

    @role.setter
    def role(self, role):
        self.proxy.policy.role = role

    @property
    def accounts(self):
        return tuple(f"{each.id}/RegionOne" for each in (self.project, other_project()))

    def plain_spec(self):
        """What the installer writes, less the trunk."""
        return {
            "apiVersion": "machine.openshift.io/v1alpha1",
            "kind": "OpenstackProviderSpec",
            "cloudName": "openstack",
            "cloudsSecret": {"name": self.credentials_secret},
            "flavor": "m1.small",
            "image": "rhcos",
            "networks": [{"filter": {}, "subnets": [{"filter": {"name": "machines"}}]}],
            "securityGroups": [{"filter": {}, "name": "worker"}],
            "serverMetadata": {"openshiftClusterID": CLUSTER_ID},
            "tags": [f"openshiftClusterID={CLUSTER_ID}"],
            "userDataSecret": {"name": USER_DATA_SECRET},
        }

    def provider_spec(self, namespace):
        return self.plain_spec() | {"trunk": True, "rootVolume": {"sourceUUID": "rhcos", "diskSize": 1}}

    def config_maps(self):
        return {}

    async def stock_catalogue(self):
        specs = {"extra_specs": {"resources:VGPU": "1"}}
        await to_thread(self.project.add_flavor, "with-vgpu", id="with-vgpu", vcpus=2, ram=4096)
        await to_thread(self.project.admin.call, "POST", "compute", "flavors/with-vgpu/os-extra_specs", specs)
        await to_thread(self.project.add_image, "rhcos-arm", architecture="aarch64")

    def clouds_yaml(self, auth=None, **settings):
        auth = auth or {f"application_credential_{part}": self._keys[-1][part] for part in ("id", "secret")}
        cloud = {"auth": {"auth_url": self.proxy.auth_url, **auth}, "region_name": "RegionOne", **settings}
        return yaml.safe_dump({"clouds": {"openstack": cloud}})

    def credentials(self):
        return {"clouds.yaml": self.clouds_yaml()}

    async def other_account_credentials(self):
        self.projects[1:] = [other := await to_thread(other_project)]
        auth = {"user_id": other.user_id, "password": other.password, "project_id": other.id}
        return {"clouds.yaml": self.clouds_yaml(auth)}

    def secret_values(self):
        return [*(each.password for each in self.projects), *(key["secret"] for key in self._keys)]

    async def add_key(self, **fields):
        self._keys.append(await to_thread(self.project.add_application_credential, **fields))

    async def rotate_credentials(self):
        path = f"users/{self.project.user_id}/application_credentials/{self._keys[-1]['id']}"
        await to_thread(self.project.delete, "identity", path)
        await self.proxy.drain()
        self.proxy.revoke_tokens()
        await self.add_key()

    async def instances(self):
        return [
            CloudInstance(
                server["name"],
                f"openstack:///{server['id']}",
                server["flavor"]["original_name"],
                base64.b64decode(server["OS-EXT-SRV-ATTR:user_data"] or ""),
                each is not self.project,
            )
            for each in self.projects
            for server in await to_thread(each.servers)
        ]

    async def leftovers(self):
        return [" ".join(held) for each in self.projects for held in await to_thread(each.holdings)]

    async def destroy(self, provider_id):
        path = f"servers/{provider_id.rpartition('/')[2]}"
        await to_thread(self.project.delete, "compute", path)
        await to_thread(until, lambda: self.project.call("GET", "compute", path, allow=(404,)) is None)

    def tag_key(self, name):
        return name

    async def tags_of(self, provider_id):
        def read():
            server = self.project.call("GET", "compute", f"servers/{provider_id.rpartition('/')[2]}")["server"]
            side = [each for each in self.project.ports() + self.project.trunks() if server["name"] in each["name"]]
            return [dict.fromkeys(each["tags"], "") for each in (server, *side)]

        return await to_thread(read)

    async def tag_by_hand(self, provider_id, key):
        await to_thread(self.project.call, "PUT", "compute", f"servers/{provider_id.rpartition('/')[2]}/tags/{key}")

    async def publish_image(self):
        """Glance allows two images of one name, and a launch does not, so the earlier one goes."""

        def publish():
            for earlier in self.project.list("image", "images", name="workers"):
                self.project.delete("image", f"images/{earlier['id']}")
            self.project.add_image("workers")
            return self.project.list("image", "images", name="workers")[0]["id"]

        return await to_thread(publish)

    async def image_of(self, provider_id):
        def is_attached(volume):
            return any(provider_id.endswith(each["server_id"]) for each in volume["attachments"])

        [root] = filter(is_attached, await to_thread(self.project.volumes))
        return root["volume_image_metadata"]["image_id"]

    async def launch_as_upstream(self, machine_name, machine_uid, namespace, cluster_id):
        return await to_thread(self._launch_as_upstream, machine_name, f"{namespace}-{cluster_id}")

    def _launch_as_upstream(self, name, cluster):
        project, spec = self.project, self.plain_spec()
        tags, description = [*spec["tags"], PROVIDER_TAG, cluster], f"Created by {PROVIDER_TAG} cluster {cluster}"
        port = project.add_port(f"{name}-0", tags, description=description, security_groups=[project.group])
        trunk = project.create(
            "network", "trunks", "trunk", name=port["name"], port_id=port["id"], description=description
        )
        project.call("PUT", "network", f"trunks/{trunk['id']}/tags", {"tags": tags})
        volume = project.add_volume(f"{name}-root", description=f"Root volume for {name}", imageRef=project.image)
        root = {"source_type": "volume", "destination_type": "volume", "boot_index": 0, "delete_on_termination": True}
        fields = {"block_device_mapping_v2": [root | {"uuid": volume["id"]}], "metadata": spec["serverMetadata"]}
        return f"openstack:///{project.add_server(name, port, imageRef='', tags=tags, **fields)['id']}"


@contextlib.asynccontextmanager
async def start(clock, tmp_path, tls=None):
    own = await to_thread(project)
    used = [own]
    try:
        async with OpenStackProxy(own.auth_url, clock).serving(tls) as proxy:
            backend = OpenStackBackend(own, proxy)
            used = backend.projects
            await backend.add_key()
            with mock.patch("tests.support.clock.PATIENCE", PATIENCE):
                yield backend
            await proxy.drain()
            assert backend.unlisted == []
    finally:
        for each in used:
            await to_thread(each.empty)
