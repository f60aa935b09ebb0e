"""A subscription that says no: a principal with few scopes, unregistered providers, and refusals that come late."""

import base64
import json
import math

import pytest
import yaml

from nodesmith.install.destroy import Scope
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError, InfrastructureError
from nodesmith.providers.azure.permissions import NAMESPACES
from nodesmith.providers.azure.simulator.blobs import STORAGE
from nodesmith.providers.azure.simulator.infra import GALLERIES, IDENTITIES
from nodesmith.providers.azure.simulator.store import (
    DISKS,
    NETWORKS,
    PRIVATE_ZONES,
    VMS,
    Refusal,
    group_id,
    resource_id,
)
from tests.install.azure.backend import BY_DRIVER, DOMAIN, NETWORK_GROUP, OWN_GROUP, REGION, RHCOS
from tests.install.azure.test_subscription import NAT_GATEWAYS, ONE_MASTER, azure
from tests.install.site import infra_id_of
from tests.support.cluster import patched

NETWORK = resource_id(NETWORK_GROUP, NETWORKS, "own")
OWNED = {"kubernetes.io_cluster.demo-abcde": "owned"}
GALLERY = "/resourceGroups/demo-abcde-rg/providers/Microsoft.Compute/galleries/gallery_demo_abcde"


async def small(site, *, supplied=False):
    site.backend.has_marketplace = True
    make = site.backend.config_on_existing_network if supplied else site.backend.config
    return patched(await make("demo", "openshift"), ONE_MASTER)


async def test_a_principal_with_only_the_group_the_network_and_the_zone_installs_and_destroys(site):
    backend, config = site.backend, await small(site, supplied=True) | {"publish": "External"}
    backend.azure.rbac.scopes = [group_id(OWN_GROUP), NETWORK, backend.public_zone.id]
    directory, before = site.openshift_directory(config), await backend.resources()
    await site.create(directory)
    assert any("image" in line and "was not checked" in line for line in site.said.lines)
    await site.destroy(directory, scope=Scope.BOOTSTRAP)
    assert [each.name for each in backend.store.all(VMS)] == [f"{infra_id_of(directory)}-master-0"]
    await backend.live_a_little(infra_id_of(directory))
    directory.config.unlink()
    await site.destroy(directory, delete_kept=True)
    assert await backend.resources() == before


async def test_a_destroy_that_may_read_no_group_does_not_say_that_nothing_is_left(site):
    site.backend.azure.add_group("demo-abcde-rg", REGION, OWNED)
    site.backend.azure.rbac.scopes = [site.backend.public_zone.id]
    with pytest.raises(InfrastructureError, match="resourceGroups/read"):
        await site.destroy(Directory(site.root / "nowhere"), infra_id="demo-abcde", platform="azure")


async def test_roles_and_records_that_may_not_be_read_are_reported_and_the_rest_still_goes(site):
    backend, owned = site.backend, {"tags": OWNED}
    backend.azure.add_group("demo-abcde-rg", REGION, OWNED)
    backend.put("demo-abcde-rg", IDENTITIES, "demo-abcde-identity", owned)
    backend.put("demo-abcde-rg", PRIVATE_ZONES, f"demo.{DOMAIN}", owned | {"location": "global"})
    backend.put("demo-abcde-rg", NAT_GATEWAYS, "billed", owned)
    backend.role = {each for each in backend.role if "/role" not in each and "/dnsZones" not in each} - {"*/read"}
    directory = site.openshift_directory(await small(site), "demo-abcde")
    with pytest.raises(InfrastructureError) as failure:
        await site.destroy(directory, timeout=60)
    assert not list(backend.store.all(NAT_GATEWAYS))
    refused = [each.partition(" of the cluster")[0] for each in failure.value.details if "the role lacks" in each]
    assert refused == ["any role assignments", "any custom roles", "any public DNS records"]

    backend.role = set(backend.roles["least"])
    await site.destroy(directory)
    assert not backend.store.get(group_id("demo-abcde-rg"))


async def test_a_new_subscription_gets_its_providers_registered_or_is_told_how(site):
    backend, directory = site.backend, site.openshift_directory(await small(site))
    backend.store.registered_from = dict.fromkeys(NAMESPACES, math.inf)
    backend.role -= {f"{each}/register/action" for each in NAMESPACES}
    with pytest.raises(InfrastructureError) as failure:
        await site.create(directory)
    assert "az provider register --namespace Microsoft." in failure.value.details[0]
    assert not list(backend.store.all(NETWORKS))

    backend.role = set(backend.roles["least"])
    await site.create(directory)
    assert set(map(backend.store.registration, NAMESPACES)) == {"Registered"}


@pytest.mark.parametrize("refused", ["link", pytest.param("storage account", marks=pytest.mark.full)])
async def test_a_creation_that_is_accepted_and_leaves_nothing_says_why(site, refused):
    backend, config = site.backend, await small(site, supplied=True)
    if refused == "link":
        backend.azure.infra.foreign_links.add((f"demo.{DOMAIN}", NETWORK.lower()))
    else:
        backend.store.failures["PUT storageAccounts"] = Refusal(409, "Conflict", "It overlaps with another request.")
    with pytest.raises(InfrastructureError) as failure:
        await site.create(site.openshift_directory(config), timeout=60)
    assert any(refused in detail and "overlap" in detail for detail in failure.value.details)


def name_image(directory, image):
    """Put a MachineSet with this image into bootstrap.ign."""
    machine = {
        "metadata": {"labels": {"machine.openshift.io/cluster-api-machine-role": "worker"}},
        "spec": {"providerSpec": {"value": {"image": image}}},
    }
    body = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "spec": {"template": machine}}
    source = f"data:text/plain;charset=utf-8;base64,{base64.b64encode(yaml.safe_dump(body).encode()).decode()}"
    ignition = json.loads(directory.ignition("bootstrap").read_text())
    path = "/opt/openshift/openshift/99_openshift-cluster-api_worker-machineset-0.yaml"
    ignition["storage"]["files"].append({"path": path, "contents": {"source": source}})
    directory.ignition("bootstrap").write_text(json.dumps(ignition))


@pytest.mark.full
async def test_the_gallery_that_the_machine_sets_name_is_made_though_the_stream_has_a_marketplace_image(site):
    directory = site.openshift_directory(await small(site), "demo-abcde")
    name_image(directory, {"resourceID": f"{GALLERY}/images/demo-abcde-gen2/versions/latest"})
    await site.create(directory)
    assert site.backend.named(f"{GALLERIES}/images/versions", "1.0.0").state == "Succeeded"


@pytest.mark.parametrize(
    ("image", "words"),
    [
        ({"resourceID": f"{GALLERY}/images/demo-abcde/versions/latest"}, "which nodesmith does not make"),
        (RHCOS | {"version": "1.0.0", "type": "MarketplaceNoPlan"}, "the marketplace has no image"),
    ],
)
async def test_machine_sets_whose_image_would_not_exist_are_refused(site, image, words):
    name_image(directory := site.openshift_directory(await small(site), "demo-abcde"), image)
    with pytest.raises(ConfigurationError) as refusal:
        await site.create(directory)
    assert words in "\n".join(refusal.value.details)


async def test_the_latest_image_is_judged_by_its_highest_version(site):
    backend = site.backend
    backend.azure.compute.marketplace |= {f"acme:os:server:{version}" for version in ("1.2.0", "1.10.0", "1.1.0")}
    asked, observe = [], backend.azure.observe
    backend.azure.observe = lambda call, answer: (asked.append(call.url.name), observe(call, answer))
    image = {"publisher": "acme", "offer": "os", "sku": "server", "version": "latest", "plan": "NoPurchasePlan"}
    config = patched(await small(site), azure(defaultMachinePlatform={"osImage": image}))
    await site.create(site.openshift_directory(config), dry_run=True)
    assert {name for name in asked if name.startswith("1.")} == {"1.10.0"}


async def described(site, **settings):
    """Return the directory of the cluster demo-abcde, of which nothing has been made."""
    config = patched(await small(site), azure(**settings))
    return site.openshift_directory(config, "demo-abcde")


@pytest.mark.parametrize("kind", [DISKS, "Microsoft.Compute/snapshots", STORAGE])
async def test_nothing_is_deleted_while_the_groups_data_may_not_be_read(site, kind):
    backend, directory = site.backend, await described(site)
    backend.azure.add_group("demo-abcde-rg", REGION, OWNED)
    data = backend.put("demo-abcde-rg", kind, "precious", {"tags": BY_DRIVER})
    backend.role -= {f"{kind}/read", "*/read"}
    with pytest.raises(InfrastructureError, match=f"the role lacks {kind}/read"):
        await site.destroy(directory)
    assert backend.store.get(data.id)


async def test_disks_that_may_not_be_read_in_a_supplied_group_are_not_left_in_silence(site):
    backend, directory = site.backend, await described(site, resourceGroupName=OWN_GROUP)
    backend.azure.add_group(OWN_GROUP, REGION, dict.fromkeys(OWNED, "shared"))
    backend.azure.compute.add_disk(OWN_GROUP, "demo-abcde-master-0_OSDisk", REGION, OWNED)
    backend.role -= {f"{DISKS}/read", "*/read"}
    with pytest.raises(InfrastructureError, match="disks/read"):
        await site.destroy(directory)


async def test_a_volume_that_the_groups_index_does_not_have_yet_keeps_the_group(site):
    backend, directory = site.backend, await described(site)
    backend.azure.add_group("demo-abcde-rg", REGION, OWNED)
    disk = backend.azure.compute.add_disk("demo-abcde-rg", "pvc-new", REGION, OWNED | BY_DRIVER)
    backend.azure.manager.unindexed.add(disk.id)
    await site.destroy(directory)
    assert backend.store.get(disk.id)


async def test_a_refusal_of_the_group_that_the_metadata_implies_is_not_absence(site):
    backend, directory = site.backend, await described(site)
    backend.azure.add_group("demo-abcde-rg", REGION, OWNED)
    other = backend.azure.add_group(NETWORK_GROUP, REGION, dict.fromkeys(OWNED, "shared"))
    backend.azure.rbac.scopes = [other.id]
    with pytest.raises(InfrastructureError, match="resourceGroups/read"):
        await site.destroy(directory)
    assert directory.metadata.exists()


async def test_a_refusal_of_the_base_domain_is_not_excused_by_a_zone_above_it(site):
    backend, domain = site.backend, f"dev.{DOMAIN}"
    directory = site.openshift_directory(await small(site) | {"baseDomain": domain}, "demo-abcde")
    group = backend.azure.add_group("demo-abcde-rg", REGION, OWNED)
    backend.put("demo-abcde-rg", PRIVATE_ZONES, f"demo.{domain}", {"tags": OWNED, "location": "global"})
    backend.azure.rbac.scopes = [group.id, backend.public_zone.id]
    with pytest.raises(InfrastructureError) as failure:
        await site.destroy(directory, timeout=60)
    assert any("any public DNS records" in each for each in failure.value.details)
