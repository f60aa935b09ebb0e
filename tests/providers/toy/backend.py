"""The toy cloud's simulator, as the conformance suite and the installer's tests want it."""

import contextlib

from nodesmith.sandbox.serving import serve
from tests.support.backend import USER_DATA_SECRET, CloudInstance
from toy_cloud.simulator import Simulator


class ToyBackend:
    credentials_secret = "toy-credentials"
    accounts = ("ours", "theirs")
    type_field = "size"
    malformed = ({"image": ["linux"]}, "image")
    unknown_image = {"image": "no-such-image"}
    unlisted = ()  # it has no roles

    def __init__(self, simulator, url):
        self.simulator, self.faults, self.traffic = simulator, simulator.faults, simulator.traffic
        self._keys = [simulator.new_key("ours")]
        self.environ = {"TOY_ENDPOINT": url, "TOY_KEY": self._keys[0]}

    def provider_spec(self, namespace):
        return {
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "ToyMachineProviderSpec",
            "size": "small",
            "image": "linux",
            "zone": "north",
            "credentialsSecret": {"name": self.credentials_secret},
            "userDataSecret": {"name": USER_DATA_SECRET},
        }

    def config_maps(self):
        return {}

    def stream(self):
        return {"architectures": {}}

    def upstream_metadata(self, name, cluster_id, infra_id, config):
        return {}

    def credentials(self):
        return {"key": self._keys[-1]}

    async def other_account_credentials(self):
        return {"key": self.simulator.new_key("theirs")}

    def secret_values(self):
        return [*self._keys, *self.simulator.accounts]

    async def rotate_credentials(self):
        del self.simulator.accounts[self._keys[-1]]
        self._keys.append(self.simulator.new_key("ours"))

    async def instances(self):
        instances = []
        for launched in self.simulator.servers.values():
            server = launched.server
            is_theirs = server.account != "ours"
            instances.append(CloudInstance(server.name, server.provider_id, server.size, launched.user_data, is_theirs))
        return instances

    async def leftovers(self):
        return [*self.simulator.servers, *(cluster for _, cluster in self.simulator.networks)]

    async def destroy(self, provider_id):
        del self.simulator.servers[provider_id.rpartition("/")[2]]

    async def launch_as_upstream(self, machine_name, machine_uid, namespace, cluster_id):
        launch = {"token": machine_uid, "name": machine_name, "cluster": cluster_id, "user_data": ""}
        return self.simulator.create_server("ours", self.provider_spec(namespace) | launch).provider_id


@contextlib.asynccontextmanager
async def start(clock, tmp_path):
    simulator = Simulator(clock)
    async with serve(simulator.handle) as url:
        yield ToyBackend(simulator, url)
