"""The service account as which nodesmith runs in a kubeadm cluster."""

import pytest

from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.permissions import ON_ACCOUNT, ON_IMAGE, ON_SUBNET, ON_TAG, TABLE
from nodesmith.providers.gcp.simulator.wire import Refusal
from tests.install.gcp.backend import HOST_PROJECT, OWN_ACCOUNT, PROJECT, REGION
from tests.install.site import infra_id_of
from tests.support.cluster import patched

ONE_MASTER = {"controlPlane": {"replicas": 1}}
STRONG = f"strong@{PROJECT}.iam.gserviceaccount.com"
DENIED = Refusal(403, "forbidden", "Required permission.")


def roles_of(backend, email):
    return {
        (place, each["role"]): each.get("condition", {}).get("expression", "")
        for place, bindings in backend.gce.iam.bindings.items()
        for each in bindings
        if f"serviceAccount:{email}" in each["members"]
    }


def with_accounts(config, masters, workers):
    for pool, email in ((config["controlPlane"], masters), (config["compute"][0], workers)):
        pool["platform"]["gcp"]["serviceAccount"] = email
    return patched(config, ONE_MASTER)


@pytest.fixture
def strong(site):
    site.backend.gce.iam.add_account(PROJECT, "strong")
    site.backend.gce.iam.grant(PROJECT, "roles/editor", f"serviceAccount:{STRONG}")


async def test_the_masters_get_a_role_on_each_thing_that_machines_use_even_in_a_resumed_install(site):
    backend, gce, image = site.backend, site.backend.gce, "projects/golden/global/images/node"
    gce.catalogue.add_image(image)
    tag = gce.add_tag("1234/team/blue")["name"]
    settings = {
        "userTags": [{"parentID": "1234", "key": "team", "value": "blue"}],
        "defaultMachinePlatform": {"osImage": {"project": "golden"}},
    }
    config = await backend.config_on_existing_network("demo", "kubeadm")
    directory = site.directory(patched(config, ONE_MASTER | {"platform": {"gcp": settings}}))
    supplied = await backend.resources()
    await site.create(directory, "kubeadm")
    names, subnets = (
        Names(infra_id_of(directory), PROJECT, REGION),
        f"projects/{HOST_PROJECT}/regions/{REGION}/subnetworks",
    )
    granted = roles_of(backend, masters := names.email("master"))
    assert granted.keys() == {
        (PROJECT, names.role("read")),
        (PROJECT, names.role("manage")),
        (masters, "roles/iam.serviceAccountUser"),
        (OWN_ACCOUNT, "roles/iam.serviceAccountUser"),
        (f"{subnets}/control", "roles/compute.networkUser"),
        (f"{subnets}/compute", "roles/compute.networkUser"),
        (image, "roles/compute.imageUser"),
        (tag, "roles/resourcemanager.tagUser"),
    }
    assert f"extract('/instances/{{name}}').startsWith('{names.infra_id}-')" in granted[PROJECT, names.role("manage")]
    assert not await site.changes_of(site.create(directory, "kubeadm"))

    # The release that copied its own key gave the account nothing. And somebody has deleted a role.
    for bindings in gce.iam.bindings.values():
        bindings[:] = [each for each in bindings if each["members"] != [f"serviceAccount:{masters}"]]
    del gce.iam.roles[names.role("read")]
    gce.iam.roles[names.role("manage")] |= {"deleted": True, "includedPermissions": ["compute.instances.reset"]}
    assert "instances.insert" not in await site.changes_of(site.create(directory, "kubeadm"))
    assert roles_of(backend, masters) == granted
    assert not gce.iam.roles[names.role("manage")].get("deleted")
    for need in TABLE.needs_of(installer=False):
        own = f"projects/{PROJECT}/zones/z/instances/{names.of('worker')}"
        place = {ON_SUBNET: f"{subnets}/compute", ON_IMAGE: image, ON_ACCOUNT: masters, ON_TAG: tag}.get(
            need.scope, own
        )
        assert not need.permission or gce.iam.permits(masters, need.permission, place), need
    assert gce.iam.permits(masters, "compute.instances.reset", own)
    assert not gce.iam.permits(masters, "compute.instances.delete", own.replace(names.infra_id, "other"))

    await site.destroy(directory)
    assert await backend.resources() == supplied


async def test_a_supplied_masters_account_gets_only_the_use_of_the_workers_which_has_no_role(site, strong):
    config = with_accounts(await site.backend.config("demo", "kubeadm"), STRONG, "")
    await site.create(directory := site.directory(config), "kubeadm")
    workers = Names(infra_id_of(directory), PROJECT, REGION).email("worker")
    assert roles_of(site.backend, STRONG).keys() == {
        (PROJECT, "roles/editor"),
        (workers, "roles/iam.serviceAccountUser"),
    }
    assert not roles_of(site.backend, workers)

    site.backend.state.every("instances")[0]["serviceAccounts"] = [{"email": workers}]
    with pytest.raises(ConfigurationError) as refusal:
        await site.create(directory, "kubeadm")
    assert f"master-0 was launched as {workers}" in refusal.value.details[0]


async def test_accounts_that_would_not_work_or_not_be_safe_are_refused(site, strong):
    site.backend.gce.refusals["subnetworks.getIamPolicy"] = DENIED
    cases = {
        "compute[0].platform.gcp.serviceAccount: masters and workers may not share": (STRONG, STRONG),
        f"compute[0].platform.gcp.serviceAccount: {STRONG} may create instances": ("", STRONG),
        f"controlPlane.platform.gcp.serviceAccount: nodesmith runs as {OWN_ACCOUNT}": (OWN_ACCOUNT, ""),
        "platform.gcp: the masters' account needs roles/compute.networkUser on the subnet control": ("", ""),
    }
    for words, accounts in cases.items():
        config = with_accounts(await site.backend.config_on_existing_network("demo", "kubeadm"), *accounts)
        with pytest.raises(ConfigurationError) as refusal:
            await site.create(site.directory(config), "kubeadm")
        assert words in "\n".join(refusal.value.details)
    assert not site.backend.traffic.changes
