"""Where the masters have an identity, nodesmith works with that alone. The metadata service is the simulator's."""

import base64

import pytest

from nodesmith.api.core import SECRETS
from nodesmith.api.machineset import MACHINE_SETS
from tests.install.booted import booted
from tests.install.site import infra_id_of
from tests.support.clock import eventually
from tests.support.cluster import name_of, patched

pytestmark = [pytest.mark.full, pytest.mark.parametrize("platform", ["azure", "gcp"])]


async def test_a_worker_comes_and_goes_by_the_masters_identity_and_the_installers_login_stays_out(site):
    backend = site.backend
    config = patched(await backend.config("demo", "kubeadm"), {"controlPlane": {"replicas": 1}})
    config["compute"][0]["replicas"] = 1
    directory, empty = site.directory(config), await backend.resources()
    await site.create(directory, "kubeadm")
    [master] = await backend.instances()

    async def only_the_master_is_left():
        return await backend.instances() == [master]

    backend.changers.clear()
    async with booted(site, directory, master) as admin:
        await site.create(directory, "kubeadm", wait=True)
        held = b"".join(
            base64.b64decode(value) for each in await admin.list(SECRETS) for value in each["data"].values()
        )
        assert not [secret for secret in backend.secret_values() if secret.encode() in held]
        [worker] = [each for each in await backend.instances() if each != master]
        assert backend.identities_of(master.machine_name).isdisjoint(backend.identities_of(worker.machine_name))
        for each in await admin.list(MACHINE_SETS):
            await admin.patch(MACHINE_SETS, name_of(each), {"spec": {"replicas": 0}})
        await eventually(only_the_master_is_left, site.clock, step=2)
    assert backend.changers == backend.identities_of(f"{infra_id_of(directory)}-master-0") != set()

    await site.destroy(directory)
    assert await backend.resources() == empty
