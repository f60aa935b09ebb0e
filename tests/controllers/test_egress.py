"""The controllers follow OpenShift's Proxy object, with the permissions that they are shipped with."""

import asyncio

import pytest
import trustme
from structlog.testing import capture_logs

from nodesmith.api.core import CONFIG_MAPS
from nodesmith.api.openshift import PROXIES, TRUST_CONFIG_MAP, TRUST_KEY
from nodesmith.cloud.egress import current_egress
from nodesmith.controllers.machine.controller import MachineController
from nodesmith.controllers.state.settings import Settings
from nodesmith.errors import UserError
from nodesmith.operator.webhooks import Webhooks
from nodesmith.sandbox.processes import free_ports
from tests.support.cluster import Admin
from tests.support.openshift import openshift  # noqa: F401

CLOUD = "https://ec2.cloud.test"  # nothing is sent to it


@pytest.mark.usefixtures("openshift")
async def test_the_proxy_applies_before_any_controller_starts_and_changes_follow(world, monkeypatch):
    await world.kill()
    everywhere = Admin(world.admin.client, "")
    first, second = (trustme.CA().cert_pem.bytes().decode().strip() for _ in range(2))
    status = {"httpsProxy": "http://me:sesame@127.0.0.1:1"}
    await everywhere.create(PROXIES, {"metadata": {"name": "cluster"}, "status": status})
    bundle = {"metadata": {"name": TRUST_CONFIG_MAP}, "data": {TRUST_KEY: f"# Főtanúsítvány\n{first}"}}
    await world.admin.create(CONFIG_MAPS, bundle)
    started, run = asyncio.Queue(), MachineController.run

    async def observed(controller):
        started.put_nowait((current_egress(), current_egress().proxies, current_egress().ca_bundle))
        await run(controller)

    async def until(holds):
        async def check():
            return holds()

        await world.until(check)

    monkeypatch.setattr(MachineController, "run", observed)
    with capture_logs() as logs:
        world.start()
        await until(started.qsize)
        egress, proxies, trusted = started.get_nowait()
        assert (proxies.server_for(CLOUD).password, trusted.endswith(first)) == ("sesame", True)

        await everywhere.patch(PROXIES, "cluster", {"status": {"httpsProxy": "http://me:ses/ame@127.0.0.1:1"}})
        await world.admin.patch(CONFIG_MAPS, TRUST_CONFIG_MAP, {"data": {TRUST_KEY: "no certificate"}})
        await until(lambda: sum("keeping the last" in entry["event"] for entry in logs) == 2)
        assert (egress.proxies, egress.ca_bundle) == (proxies, trusted)

        await everywhere.patch(PROXIES, "cluster", {"status": status | {"noProxy": ".cloud.test"}})
        await world.admin.patch(CONFIG_MAPS, TRUST_CONFIG_MAP, {"data": {TRUST_KEY: second}})
        await until(lambda: egress.proxies.server_for(CLOUD) is None and egress.ca_bundle == second)
        await everywhere.patch(PROXIES, "cluster", {"status": None})
        await until(lambda: egress.proxies is None)
    assert not any(word in str(logs) for word in ("sesame", "ses/ame"))


@pytest.mark.usefixtures("openshift")
async def test_the_webhooks_ask_the_catalogue_through_the_proxy(world):
    await world.kill()
    body = {"metadata": {"name": "cluster"}, "status": {"httpsProxy": "http://127.0.0.1:1"}}
    await Admin(world.admin.client, "").create(PROXIES, body)
    settings = Settings(namespace=world.admin.namespace, webhook_host="127.0.0.1", webhook_port=free_ports(1)[0])

    async def work():
        raise UserError(current_egress().proxies.server_for(CLOUD).url)

    with pytest.raises(UserError, match=body["status"]["httpsProxy"]):
        await Webhooks(world.admin.client, world.clock, settings, has_infrastructure=True).serve_during(work)
