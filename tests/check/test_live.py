"""`nodesmith check --live`, through each provider's real client."""

import asyncio
import importlib

import pytest
import yaml

from nodesmith.check import check_files
from nodesmith.plugin import installed_plugins
from nodesmith.providers.azure.simulator.store import IMAGES, NETWORKS, resource_id
from tests.admission.samples import machine_set
from tests.controlplane.samples import control_plane_set
from tests.providers.aws import ec2
from tests.providers.azure import backend as azure
from tests.providers.gcp import backend as gcp
from tests.support.backend import marks_of
from tests.support.cluster import patched
from tests.support.policies import policy

NAMESPACE = "openshift-machine-api"


def module_of(cloud):
    return importlib.import_module(f"tests.providers.{cloud}.backend")


def on(*clouds):
    params = [pytest.param(cloud, marks=marks_of(cloud)) for cloud in clouds]
    return pytest.mark.parametrize("cloud", params)


class Live:
    def __init__(self, backend, file):
        self.backend, self._file = backend, file

    async def errors(self, change=None, credentials=True, holder=machine_set, others=()):
        """Each field below the providerSpec, with what is said of it."""
        backend = self.backend
        objects = [holder(patched(backend.provider_spec(NAMESPACE), change or {})), *others]
        if credentials:
            metadata = {"name": backend.credentials_secret}
            objects.append(
                {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": backend.credentials()}
            )
        for (namespace, name), data in backend.config_maps().items():
            metadata = {"name": name, "namespace": namespace}
            objects.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        self._file.write_text(yaml.safe_dump_all(objects))
        self.report = await asyncio.to_thread(check_files, [self._file], live=True)
        assert not any(secret in self.report.as_json() for secret in backend.secret_values())
        errors = (problem for problem in self.report.problems if problem.severity == "error")
        return {error.field.partition("providerSpec.value")[2].lstrip("."): str(error) for error in errors}


@pytest.fixture
async def live(cloud, clock, tmp_path, monkeypatch):
    async with module_of(cloud).start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        yield Live(backend, tmp_path / "all.yaml")
        assert not backend.traffic.changes


@on(*(plugin.name for plugin in installed_plugins()))
async def test_a_sound_spec_passes_and_an_unknown_image_and_type_are_both_named(live):
    backend = live.backend
    assert await live.errors() == {}
    assert backend.traffic.reads
    [image_field] = await live.errors(backend.unknown_image)
    assert image_field.startswith(next(iter(backend.unknown_image)))
    if field := backend.type_field:
        known = backend.provider_spec(NAMESPACE)[field]
        errors = await live.errors(backend.unknown_image | {field: f"{known}x"})
        assert errors.keys() == {field, image_field}
        assert f"the nearest are {known}" in errors[field]
        assert live.report.as_text().count("the nearest are") == 1
        assert await live.errors({field: known.swapcase()}) == {}
        assert live.report.as_text().count(f"did you mean `{known}`?") == 1


@on("gcp")
async def test_without_credentials_it_says_how_to_give_them(live):
    assert "kubectl get secret" in (await live.errors(credentials=False))["credentialsSecret"]
    assert not live.backend.traffic.reads


@on("aws")
async def test_aws_falls_back_on_the_pipelines_credentials_and_a_refusal_is_an_error(live, monkeypatch):
    for name, value in live.backend.credentials().items():
        monkeypatch.setenv(name.upper(), value)
    assert await live.errors(credentials=False) == {}
    await live.backend.rotate_credentials()
    assert "cannot ask aws" in (await live.errors(credentials=False))[""]


@on("aws")
async def test_what_does_not_fit_on_aws(live):
    cloud = live.backend.ec2
    cloud.images[ec2.IMAGE]["architecture"] = "arm64"
    cloud.subnets["subnet-far"] = {"zone": "us-east-1f", "tags": {}, "vpc": "vpc-other"}
    errors = await live.errors({"subnet": {"id": "subnet-far"}, "placement": {"availabilityZone": ec2.ZONE}})
    assert "the image is for arm64" in errors["ami"]
    assert f"not offered in us-east-1f; use a subnet in {ec2.ZONE}" in errors["instanceType"]
    assert "subnet-far is in us-east-1f" in errors["placement.availabilityZone"]
    assert "subnet-far is in vpc-other" in errors["securityGroups"]
    assert "does not exist" in (await live.errors({"securityGroups": [{"id": "sg-gone"}]}))["securityGroups"]


@on("gcp")
async def test_what_does_not_fit_on_gcp(live):
    state = live.backend.state
    state.find(gcp.IMAGE).update(architecture="ARM64", diskSizeGb="32")
    state.add(f"{gcp.REGION_PATH}/subnetworks/far", network="projects/p/global/networks/other")
    interfaces = [gcp.INTERFACE | {"subnetwork": name} for name in ("far", "gone")]
    disks = [gcp.BOOT_DISK, {"image": gcp.IMAGE, "sizeGb": 16}]
    errors = await live.errors({"networkInterfaces": interfaces, "disks": disks})
    assert "the image is for arm64" in errors["disks[0].image"]
    assert "give at least 32" in errors["disks[1].sizeGb"]
    assert "did you mean `other`?" in errors["networkInterfaces[0].network"]
    assert "does not exist" in errors["networkInterfaces[1].subnetwork"]


@on("azure")
async def test_what_does_not_fit_on_azure(live):
    def marketplace(**change):
        return {"image": {"resourceID": None, **azure.MARKETPLACE_IMAGE, **change}}

    assert await live.errors(marketplace()) == {}
    assert "does not exist" in (await live.errors(marketplace(version="1.0.0")))["image"]
    assert "does not exist" in (await live.errors({"subnet": "gone"}))["subnet"]

    store, definition = live.backend.store, resource_id(azure.GROUP, "Microsoft.Compute/galleries", "g/images/arm")
    identifier = dict.fromkeys(("publisher", "offer", "sku"), "ours")
    properties = {"architecture": "Arm64", "osType": "Linux", "osState": "Generalized", "identifier": identifier}
    store.add(IMAGES, definition, {"location": azure.REGION, "properties": properties})
    store.add(NETWORKS, resource_id(azure.NETWORK_GROUP, NETWORKS, "vnet"), {"location": "japanwest"})
    errors = await live.errors({"image": {"resourceID": f"{definition}/versions/latest"}})
    assert "the image is for arm64" in errors["image"]
    assert "vnet is in japanwest" in errors["vnet"]


@on("azure")
@pytest.mark.parametrize(("zones", "place"), [([], "this region"), (["1", "3"], "zone 1"), (["2"], None)])
async def test_a_size_that_azure_keeps_from_the_subscription(live, zones, place):
    live.backend.azure.manager.barred_sizes[azure.SIZE] = zones
    errors = await live.errors({"location": azure.REGION, "zone": "1"})
    assert f"not available to this subscription in {place};" in errors["vmSize"] if place else errors == {}


@on("openstack")
async def test_what_does_not_fit_on_openstack(live):
    own = live.backend.project
    await asyncio.to_thread(own.add_image, "hungry", min_ram=4096)
    errors = await live.errors({"rootVolume": {"sourceUUID": "hungry"}, "securityGroups": [{"uuid": "gone"}]})
    assert "the image needs 4096" in errors["flavor"]
    assert "no security group 'gone'" in errors["securityGroups[0]"]


@on("gcp")
async def test_a_control_plane_is_asked_about_in_each_of_its_zones(live):
    zone = live.backend.provider_spec(NAMESPACE)["zone"]

    def spread_over(*zones):
        return lambda value: control_plane_set(value, {"platform": "GCP", "gcp": [{"zone": each} for each in zones]})

    assert await live.errors(holder=spread_over(zone)) == {}
    assert f"{zone[:-1]}z" in str(await live.errors(holder=spread_over(zone, f"{zone[:-1]}z")))


@on("aws")
async def test_a_fallback_type_that_is_unknown_or_of_another_architecture_is_an_error(live):
    await live.errors(others=[policy(fallback={"instanceTypes": ["M5.large", "c7g.large", "m5.larg"]})])
    errors = [problem.field for problem in live.report.problems if problem.severity == "error"]
    assert errors == ["spec.fallback.instanceTypes[1]", "spec.fallback.instanceTypes[2]"]


@on("aws")
async def test_a_fallback_type_that_no_rollout_would_take_is_a_warning(live):
    fallback = {"instanceTypes": ["m6i.2xlarge", "m5.large"]}
    for rollout, warned in (({}, ["spec.fallback.instanceTypes[1]"]), (None, [])):
        await live.errors(others=[policy(fallback=fallback, rollout=rollout)])
        assert [problem.field for problem in live.report.problems if problem.kind == "MachinePolicy"] == warned


@pytest.mark.parametrize(
    ("cloud", "permission"),
    [
        ("aws", "ec2:DescribeInstanceTypeOfferings"),
        ("azure", "Microsoft.Network/virtualNetworks/read"),
        ("gcp", "compute.subnetworks.get"),
    ],
)
async def test_a_check_that_the_role_forbids_is_skipped_and_the_others_still_count(live, permission):
    backend = live.backend
    backend.role = set(backend.roles["openshift-newest"])
    assert await live.errors() == {}
    [skipped] = [str(problem) for problem in live.report.problems if "skipped" in str(problem)]
    assert permission in skipped

    [field] = await live.errors(backend.unknown_image)
    assert field.startswith(next(iter(backend.unknown_image)))
