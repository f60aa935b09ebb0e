"""Console logs, through each provider's real client."""

import pytest

from nodesmith.cloud.errors import CloudError, NoInstance
from nodesmith.plugin import installed_plugins
from nodesmith.providers.openstack.fleet import console_output
from tests.providers.aws.backend import start as start_aws
from tests.providers.azure.backend import start as start_azure
from tests.providers.gcp.backend import start as start_gcp
from tests.providers.openstack.test_connection import Cloud as Nova
from tests.support.backend import CLUSTER_ID
from tests.support.environment import StaticEnvironment, machine_object
from tests.support.proxy import Reply

LOG = "booting\r\nignition: GET error: dial tcp: i/o timeout é\n"
NAMESPACE = "openshift-machine-api"


@pytest.mark.parametrize(("name", "start"), [("aws", start_aws), ("gcp", start_gcp), ("azure", start_azure)])
async def test_the_log_is_read_without_a_change(name, start, clock, tmp_path, monkeypatch):
    async with start(clock, tmp_path) as backend:
        for variable, value in backend.environ.items():
            monkeypatch.setenv(variable, value)
        env = StaticEnvironment(clock, CLUSTER_ID)
        env.secrets[NAMESPACE, backend.credentials_secret] = backend.credentials()
        provider = next(plugin for plugin in installed_plugins() if plugin.name == name).load()(env)
        provider_id = await backend.launch_as_upstream("m1", "uid-m1", NAMESPACE, CLUSTER_ID)
        machine = machine_object("m1", CLUSTER_ID, backend.provider_spec(NAMESPACE), providerID=provider_id)
        try:
            if name == "aws":
                backend.ec2.console_log = LOG
                assert await provider.console(machine) == LOG
                next(iter(backend.ec2.instances.values())).request["InstanceType"] = "t2.micro"  # not Nitro
            elif name == "gcp":
                backend.gce.instances.console_log = LOG
            else:
                vm = backend.store.get(provider_id.removeprefix("azure://"))
                vm.properties.pop("diagnosticsProfile", None)
                with pytest.raises(CloudError, match="not enabled"):
                    await provider.console(machine)
                vm.properties["diagnosticsProfile"] = {"bootDiagnostics": {"enabled": True}}
                backend.azure.console_log = LOG
            assert await provider.console(machine) == LOG
            with pytest.raises(NoInstance):
                await provider.console(machine_object("m2", CLUSTER_ID, backend.provider_spec(NAMESPACE)))
        finally:
            await env.close()
            await provider.close()
        assert not backend.traffic.changes


async def test_nova_is_asked_for_the_end_of_the_log():
    async with Nova().serving() as nova:
        nova.configure()
        nova.replies.append(Reply.of_json(200, {"output": LOG}))
        try:
            assert await console_output(nova.account, "s1") == LOG
        finally:
            nova.account.close()
            nova.threads.close()
    call = nova.calls[-1]
    assert (call.method, call.json()) == ("POST", {"os-getConsoleOutput": {"length": 500}})
    assert call.url.path.endswith("/servers/s1/action")
