"""The user's own credentials, in the forms that people have them. Scripts stand in for `az` and `gcloud`."""

import json
import os

import pytest

from nodesmith.clock import Clock
from nodesmith.errors import UserError
from nodesmith.init.clouds import Clues, open_surveyor
from nodesmith.plugin import installed_plugins
from nodesmith.providers.azure.simulator.store import SUBSCRIPTION
from nodesmith.standalone import StandaloneEnvironment
from tests.providers.azure import backend as azure
from tests.providers.gcp import backend as gcp


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Leave the user no login and no tool, and return a function that installs one."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("GOVC_", "CLOUDSDK_", "GCLOUD_"))]:
        monkeypatch.delenv(name)

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


async def read(cloud, **clues):
    env = StandaloneEnvironment(Clock(), "")
    (plugin,) = [each for each in installed_plugins() if each.name == cloud]
    surveyor = open_surveyor(plugin, env, "machines")
    try:
        return await surveyor.read(Clues(name="worker", **clues))
    finally:
        await surveyor.close()
        await env.close()


LACKS = {
    "no AWS region": ("aws", {}, "set AWS_REGION"),
    "no AWS keys": ("aws", {"AWS_REGION": "us-east-1"}, "there are no AWS credentials"),
    "no such AWS profile": ("aws", {"AWS_PROFILE": "nobody"}, "nobody"),
    "no Azure login": ("azure", {}, "run `az login`"),
    "no Azure subscription": ("azure", {"AZURE_CLIENT_ID": "me"}, "set AZURE_SUBSCRIPTION_ID"),
    "no Google login": ("gcp", {}, "install gcloud and sign in"),
    "no such key file": ("gcp", {"GOOGLE_APPLICATION_CREDENTIALS": "/nowhere"}, "cannot be read"),
    "no such clouds.yaml": ("openstack", {"OS_CLIENT_CONFIG_FILE": "/nowhere"}, "OS_CLOUD chooses"),
    "half an openrc": (
        "openstack",
        {"OS_AUTH_URL": "http://127.0.0.1:1", "OS_PASSWORD": "hunter2"},
        "a complete login",
    ),
    "no vCenter": ("vsphere", {}, "set GOVC_URL"),
    "a malformed vCenter": ("vsphere", {"GOVC_URL": "me:hunter2@[127.0.0.1"}, "set GOVC_URL"),
    "no vCenter login": ("vsphere", {"GOVC_URL": "127.0.0.1:1"}, "set GOVC_USERNAME"),
}


@pytest.mark.parametrize(("cloud", "variables", "advice"), LACKS.values(), ids=list(LACKS))
async def test_a_missing_login_says_what_to_set(tool, monkeypatch, cloud, variables, advice):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(UserError, match=advice) as refusal:
        await read(cloud, addresses=("127.0.0.9",))
    assert "hunter2" not in str(refusal.value)


async def test_gclouds_login_serves(tool, clock, tmp_path, monkeypatch):
    async with gcp.start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        provider_id = gcp.provider_id(backend.add_instance("worker"))
        tool("gcloud", "echo 'You do not currently have an active account selected.' >&2; exit 1")
        with pytest.raises(UserError, match="print-access-token` failed: You do not"):
            await read("gcp", provider_id=provider_id)

        tool("gcloud", f'[ "$1" = auth ] && echo {backend.gce.identities.issue()} || echo {gcp.PROJECT}')
        assert (await read("gcp", provider_id=provider_id)).spec["machineType"] == "n2-standard-4"


async def test_the_azure_clis_login_serves(tool, clock, tmp_path, monkeypatch):
    async with azure.start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        vm = backend.add_vm("worker")
        token = {
            "accessToken": backend.azure.identity._issue("cli", "https://management.azure.com"),
            "expires_on": 2**32,
        }
        tool("az", f"[ \"$2\" = show ] && echo {SUBSCRIPTION} || echo '{json.dumps(token)}'")

        assert (await read("azure", uuids=(vm.properties["vmId"],))).provider_id == f"azure://{vm.id}"
