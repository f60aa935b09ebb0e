"""A sixth cloud needs no line in shared code: `check`, the sandbox, a control plane and the installer all take it."""

import importlib
import json
from dataclasses import replace

import msgspec
import pytest
import yaml
from typer.testing import CliRunner

from nodesmith.admission.placement import placement_of
from nodesmith.api.controlplane import MACHINE_TYPE, MachineTemplate
from nodesmith.cli import app
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.destroy import Scope
from nodesmith.plugin import Plugin, installed_plugins
from nodesmith.specs.rules import Context
from tests.controlplane.samples import control_plane_set
from tests.install.site import Site, infra_id_of, template_of
from tests.sandbox.driver import rehearse, write
from tests.support.plugins import TOY_CLOUD

EXAMPLE = TOY_CLOUD / "machineset.yaml"
SPEC = template_of(yaml.safe_load(EXAMPLE.read_text()))
DOMAINS = {"platform": "Toy", "toy": [{"zone": "south"}, {"zone": "north"}]}
CONFIG = {
    "apiVersion": "v1",
    "baseDomain": "example.com",
    "metadata": {"name": "demo"},
    "platform": {"toy": {"image": "linux"}},
}


def nodesmith(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def problems(folder, body):
    report = json.loads(nodesmith("check", "-o", "json", write(folder / "objects.yaml", body)).stdout)
    return [(problem["field"].rpartition(".")[2], problem["suggestion"]) for problem in report["problems"]]


def placement(domains):
    template = control_plane_set(SPEC, domains)["spec"]["template"][MACHINE_TYPE]
    return placement_of(msgspec.convert(template, MachineTemplate), installed_plugins(), Context())


def test_check_passes_the_example_and_finds_mistakes(tmp_path):
    assert nodesmith("check", "--strict", EXAMPLE).exit_code == 0

    mistaken = yaml.safe_load(EXAMPLE.read_text())
    template_of(mistaken).update(zone="nort", image=None)
    assert sorted(problems(tmp_path, mistaken)) == [("image", "add it"), ("zone", "did you mean `north`?")]


def test_its_role_is_printed_and_the_help_names_it():
    assert "CreateServer" in nodesmith("permissions", "toy").stdout.split()
    assert "openstack, toy or vsphere." in " ".join(nodesmith("permissions", "--help").stdout.split())


async def test_the_sandbox_runs_the_example(tmp_path):
    run = await rehearse(tmp_path, EXAMPLE)
    assert run.process.returncode == 0, run.errors
    assert "Cloud: the toy cloud, at http://127.0.0.1:" in run.output


def test_a_control_plane_is_spread_by_the_clouds_own_rules():
    spread = placement(DOMAINS)
    assert [spec["zone"] for spec in spread.specs] == ["north", "south"]
    assert [spread.position_of(SPEC | {"zone": zone}) for zone in ("south", "west")] == [1, None]
    assert spread.changes(SPEC | {"image": "older", "size": "large"}, SPEC) == ("size",)


def test_the_crd_admits_a_control_plane_but_has_no_list_for_its_domains(tmp_path):
    assert problems(tmp_path, control_plane_set(SPEC)) == []
    assert "platform" in dict(problems(tmp_path, control_plane_set(SPEC, DOMAINS)))


def test_a_cloud_that_declares_no_domains_refuses_a_list_of_them(monkeypatch):
    rules = importlib.import_module("toy_cloud.rules").RULES
    without = replace(rules, control_plane=replace(rules.control_plane, failure_domains=None))
    monkeypatch.setattr(Plugin, "load_rules", lambda _plugin: without)

    assert (placement(None).specs, placement(None).position_of(SPEC)) == ([SPEC], 0)
    with pytest.raises(InvalidConfiguration, match="the provider for toy has no failure domains"):
        placement(DOMAINS)


@pytest.mark.parametrize("distribution", ["kubeadm", pytest.param("openshift", marks=pytest.mark.full)])
async def test_a_cluster_is_installed_and_destroyed(distribution, clock, tmp_path, monkeypatch):
    async with importlib.import_module("tests.providers.toy.backend").start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        site = Site("toy", backend, clock, tmp_path)
        directory = site.directory(CONFIG) if distribution == "kubeadm" else site.openshift_directory(CONFIG)

        await site.create(directory, distribution)
        await site.destroy(directory, Scope.BOOTSTRAP)

        masters = [f"{infra_id_of(directory)}-master-{index}" for index in range(3)]
        assert sorted(instance.machine_name for instance in await backend.instances()) == masters
        assert infra_id_of(directory) in await backend.leftovers()  # its network

        await site.destroy(directory)
        assert await backend.leftovers() == []
