"""Azure, played by the simulator. A guest gets the provisioning disc's file, and the metadata service's document."""

import contextlib
import ipaddress
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from unittest import mock
from xml.sax.saxutils import escape

from nodesmith.clock import Clock
from nodesmith.kube.meta import Json
from nodesmith.providers.azure.simulator import network, store
from nodesmith.providers.azure.simulator.compute import is_running
from nodesmith.providers.azure.simulator.store import NICS, VMS, Resource
from testbeds.lab.balancer import Listener
from testbeds.lab.clouds.common import BALANCERS, Endpoint, FromBackend, adapted_datasource, small_cluster
from testbeds.lab.cluster import Cluster
from testbeds.lab.health import HealthCheck
from testbeds.lab.lab import Lab
from testbeds.lab.seeds import Instance, Seed
from tests.install.azure import backend as azure

SEED_FOLDER = "/var/lib/cloud/seed/azure"
FRONTEND = str(ipaddress.ip_network(BALANCERS)[1])
OVF_ENVIRONMENT = """\
<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:wa="http://schemas.microsoft.com/windowsazure">
  <wa:ProvisioningSection>
    <LinuxProvisioningConfigurationSet xmlns="http://schemas.microsoft.com/windowsazure">
      <HostName>{computerName}</HostName>
      <UserName>{adminUsername}</UserName>
      <CustomData>{customData}</CustomData>
    </LinuxProvisioningConfigurationSet>
  </wa:ProvisioningSection>
  <wa:PlatformSettingsSection>
    <PlatformSettings xmlns="http://schemas.microsoft.com/windowsazure"/>
  </wa:PlatformSettingsSection>
</Environment>
"""


class AzureCloud(FromBackend):
    async def instances(self) -> Sequence[Instance]:
        self.backend.store.settle()
        return [self._instance(vm) for vm in self.backend.store.all(VMS) if is_running(vm)]

    async def listeners(self) -> Sequence[Listener]:
        """Return those of the internal balancer. Inside the network, no name leads to the public one."""
        return [
            self._listener(balancer.properties, rule["properties"])
            for balancer in self.backend.store.all(store.BALANCERS)
            if balancer.properties["frontendIPConfigurations"][0]["properties"].get("privateIPAddress")
            for rule in balancer.properties["loadBalancingRules"]
        ]

    async def records(self) -> Mapping[str, Sequence[str]]:
        private = (each for each in self.backend.store.all() if "aRecords" in each.properties)
        return {
            f"{record.name}.{record.id.split('/')[-3]}": [each["ipv4Address"] for each in record.properties["aRecords"]]
            for record in private
        }

    def _instance(self, vm: Resource) -> Instance:
        nic = self.backend.store.get(vm.properties["networkProfile"]["networkInterfaces"][0]["id"])
        return Instance(vm.properties["vmId"], vm.name, [_settings_of(nic)["privateIPAddress"]], _seed(vm))

    def _listener(self, balancer: Json, rule: Json) -> Listener:
        probe, pool = balancer["probes"][0]["properties"], rule["backendAddressPool"]["id"].lower()
        check = HealthCheck(probe["protocol"].upper(), probe["requestPath"], probe["port"], probe["intervalInSeconds"])
        targets = [
            settings["privateIPAddress"]
            for settings in map(_settings_of, self.backend.store.all(NICS))
            if any(each["id"].lower() == pool for each in settings.get("loadBalancerBackendAddressPools", ()))
        ]
        return Listener(FRONTEND, rule["frontendPort"], targets, check, rule["backendPort"])


def _settings_of(nic: Resource) -> Json:
    return dict(nic.properties["ipConfigurations"][0]["properties"])


def _seed(vm: Resource) -> Seed:
    profile = vm.request["properties"]["osProfile"]
    texts = {key: escape(profile[key]) for key in ("computerName", "adminUsername", "customData")}
    compute = {
        "name": vm.name,
        "vmId": vm.properties["vmId"],
        "location": vm.body["location"],
        "subscriptionId": vm.subscription,
        "resourceGroupName": vm.group,
        "osProfile": {key: profile[key] for key in ("computerName", "adminUsername")},
        "publicKeys": profile["linuxConfiguration"]["ssh"]["publicKeys"],
    }
    return {
        **adapted_datasource("Azure", "azure_datasource.py"),
        f"{SEED_FOLDER}/ovf-env.xml": OVF_ENVIRONMENT.format(**texts).encode(),
        f"{SEED_FOLDER}/imds.json": json.dumps({"compute": compute, "network": {"interface": []}}).encode(),
    }


@contextlib.asynccontextmanager
async def azure_cluster(lab: Lab, folder: Path) -> AsyncIterator[Cluster[AzureCloud]]:
    """Start an empty subscription, and write the config of a cluster named `demo` to `folder/cluster`."""
    with (
        mock.patch.object(network, "PRIVATE_RANGE", ipaddress.ip_network(lab.network.machines)),
        mock.patch.object(network.Network, "private_address", return_value=FRONTEND),
    ):
        async with azure.start(Clock(), folder) as backend:
            simulator, config = backend.azure, await backend.config("demo", "kubeadm")
            endpoint = Endpoint(simulator.url, simulator.environ, str(simulator.ca_file))
            async with small_cluster(lab, AzureCloud(backend), config, folder, endpoint) as cluster:
                yield cluster
