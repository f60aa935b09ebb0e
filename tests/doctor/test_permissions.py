"""Whichever permission a role lacks, doctor names it as refused or as not checked."""

import importlib

import pytest

from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.doctor.permissions import UNUSED, check_permissions
from nodesmith.plugin import installed_plugins
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET
from tests.support.clouds import every_cloud
from tests.support.environment import StaticEnvironment, machine_object


@pytest.mark.parametrize("cloud", every_cloud(quick=["azure", "gcp"]))
@pytest.mark.long_on("openstack")
async def test_a_missing_permission_is_never_passed(cloud, clock, tmp_path, monkeypatch):
    plugin = next(plugin for plugin in installed_plugins() if plugin.name == cloud)
    async with importlib.import_module(f"tests.providers.{cloud}.backend").start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        env = StaticEnvironment(clock, CLUSTER_ID)
        env.secrets[DEFAULT_NAMESPACE, backend.credentials_secret] = backend.credentials()
        env.secrets[DEFAULT_NAMESPACE, USER_DATA_SECRET] = {"userData": "{}"}
        env.config_maps = backend.config_maps()
        machine = machine_object("workers-xxxxx", CLUSTER_ID, backend.provider_spec(DEFAULT_NAMESPACE))

        provider = plugin.load()(env)

        async def lines_under(role):
            backend.role = set(role)
            return await check_permissions(plugin, provider, machine)

        whole = backend.roles["least"]
        try:
            lines = await lines_under(whole)
            assert [line.message.full for line in lines if line.checked and line.status != "pass"] == []
            refused = set()
            for permission in sorted(plugin.load_permissions().permissions()):
                lines = [
                    each for each in await lines_under(whole - {permission}) if permission in each.facts["permissions"]
                ]
                assert lines, permission
                for line in lines:
                    assert line.status != "pass", permission
                    # The text only counts those that are unchecked and unused.
                    assert permission in line.message.public or (not line.checked and UNUSED in line.message.public)
                refused |= {permission for line in lines if line.checked}
        finally:
            await env.close()
            await provider.close()
        assert refused, "the cloud was never really asked"
        assert backend.unlisted == []
        assert await backend.leftovers() == []
