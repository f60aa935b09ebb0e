"""Google Cloud, played by the simulator. A guest gets the metadata server's answers, and the guest agent's route."""

import contextlib
import ipaddress
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from unittest import mock

from nodesmith.clock import Clock
from nodesmith.kube.meta import Json
from nodesmith.providers.gcp.simulator import instances, networking
from nodesmith.providers.gcp.simulator.wire import own_path
from testbeds.lab.balancer import Listener
from testbeds.lab.clouds.common import (
    BALANCERS,
    Endpoint,
    FromBackend,
    adapted_datasource,
    at_each_boot,
    is_master,
    small_cluster,
)
from testbeds.lab.cluster import Cluster
from testbeds.lab.health import HealthCheck
from testbeds.lab.lab import Lab
from testbeds.lab.seeds import Instance, Seed
from tests.install.gcp import backend as gcp

ANSWERS_FILE = "/var/lib/cloud/seed/gce/answers.json"
PROJECT_NUMBER = 123456789012  # the metadata server names a zone's project by its number
INSTALLERS_KEY = "GOOGLE_APPLICATION_CREDENTIALS"


class GcpCloud(FromBackend):
    async def instances(self) -> Sequence[Instance]:
        self.backend.state.catch_up()
        return [self._instance(each) for each in self.backend.state.every("instances") if each["status"] == "RUNNING"]

    async def listeners(self) -> Sequence[Listener]:
        """Return those of the internal balancer. Inside the network, no name leads to the public one."""
        return [self._listener(rule, int(port)) for rule in self._internal_rules() for port in rule["ports"]]

    async def records(self) -> Mapping[str, Sequence[str]]:
        dns = self.backend.gce.dns
        return {
            name.rstrip("."): record["rrdatas"]
            for path, zone in dns.zones.items()
            if zone["visibility"] == "private"
            for (name, kind), record in dns.records[path].items()
            if kind == "A"
        }

    def _internal_rules(self) -> list[Json]:
        return [each for each in self.backend.state.every("forwardingRules") if "backendService" in each]

    def _linked(self, link: str) -> Json:
        return dict(self.backend.state.require(link[link.index("projects/") :]))

    def _instance(self, found: Json) -> Instance:
        seed = _seed(found)
        if is_master(found["name"]):
            [rule] = self._internal_rules()
            seed = {**seed, **at_each_boot(f"ip route add local {rule['IPAddress']} scope host dev eth0 proto 66")}
        return Instance(found["id"], found["name"], [_address_of(found)], seed)

    def _listener(self, rule: Json, port: int) -> Listener:
        service = self._linked(rule["backendService"])
        settings = self._linked(service["healthChecks"][0])
        check = HealthCheck(
            protocol=settings["type"],
            path=settings["httpsHealthCheck"]["requestPath"],
            interval=settings["checkIntervalSec"],
            timeout=settings["timeoutSec"],
            healthy_after=settings["healthyThreshold"],
            unhealthy_after=settings["unhealthyThreshold"],
        )
        groups = [own_path(self._linked(each["group"])) for each in service["backends"]]
        members = [member for group in groups for member in self.backend.state.within(f"{group}/members")]
        return Listener(rule["IPAddress"], port, [_address_of(self._linked(each["path"])) for each in members], check)


def _address_of(instance: Json) -> str:
    return str(instance["networkInterfaces"][0]["networkIP"])


def _seed(instance: Json) -> Seed:
    _, project, _, zone, _, name = own_path(instance).split("/")
    answers = {
        "instance/id": instance["id"],
        "instance/zone": f"projects/{PROJECT_NUMBER}/zones/{zone}",
        "instance/hostname": f"{name}.{zone}.c.{project}.internal",
        "instance/attributes": json.dumps({item["key"]: item["value"] for item in instance["metadata"]["items"]}),
        "project/attributes": "{}",
    }
    # It looks this host up, though it then asks nothing of it.
    source = adapted_datasource("GCE", "gcp_datasource.py", metadata_url="http://127.0.0.1/")
    return {**source, ANSWERS_FILE: json.dumps(answers).encode()}


@contextlib.asynccontextmanager
async def gcp_cluster(lab: Lab, folder: Path) -> AsyncIterator[Cluster[GcpCloud]]:
    """Start an empty project, and write the config of a cluster named `demo` to `folder/cluster`."""
    with (
        mock.patch.object(instances, "INTERNAL_RANGE", ipaddress.ip_network(lab.network.machines)),
        mock.patch.object(networking, "RESERVED_RANGE", ipaddress.ip_network(BALANCERS)),
    ):
        async with gcp.start(Clock(), folder) as backend:
            environ = {name: value for name, value in backend.environ.items() if name != INSTALLERS_KEY}
            config, endpoint = await backend.config("demo", "kubeadm"), Endpoint(backend.url, environ)
            async with small_cluster(lab, GcpCloud(backend), config, folder, endpoint) as cluster:
                yield cluster
