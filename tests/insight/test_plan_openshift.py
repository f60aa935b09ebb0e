"""A plan judges files by the cluster's Infrastructure, as the webhooks do."""

import pytest

from nodesmith.api.core import INFRASTRUCTURES
from nodesmith.errors import UserError
from tests.controlplane.samples import BARE_VSPHERE, INFRASTRUCTURE, control_plane_set, named
from tests.insight.samples import files
from tests.support.openshift import openshift  # noqa: F401


@pytest.mark.usefixtures("openshift")
async def test_a_control_plane_may_name_the_clusters_failure_domains(world, user):
    await world.kill()
    on_vsphere = {"spec": INFRASTRUCTURE["spec"], "status": {"platformStatus": {"type": "VSphere"}}}
    await world.admin.client.patch(INFRASTRUCTURES, "", "cluster", on_vsphere)

    plan = await user.plan(files(control_plane_set(BARE_VSPHERE, named(*"abc"))), ask_cloud=False)
    assert [(change.action, change.subject.name) for change in plan.changes] == [("apply", "cluster")]
    with pytest.raises(UserError, match=r"defines no failure domain 'z' \(it has a, b, c\)"):
        await user.plan(files(control_plane_set(BARE_VSPHERE, named("z"))), ask_cloud=False)
