"""The commands as a user runs them, and the stages that wait for OpenShift."""

import asyncio
import base64
import signal
import socket
import ssl
import sys
from asyncio.subprocess import PIPE

import pytest
import trustme
import yaml
from typer.testing import CliRunner

from nodesmith.api.core import CONFIG_MAPS
from nodesmith.api.crds import DEFINITIONS
from nodesmith.cli import app
from nodesmith.install import waiting
from nodesmith.install.api import new_cluster
from nodesmith.install.distributions import DISTRIBUTIONS
from nodesmith.install.errors import BootstrapError, CompletionError, UnstableError
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import Access
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.meta import Object, Resource
from tests.install.samples import directory_with
from tests.support.clock import eventually
from tests.support.cluster import Admin, free_form_definition

VERSIONS = Resource("config.openshift.io/v1", "ClusterVersion", "clusterversions", Object)
ETCDS = Resource("operator.openshift.io/v1", "Etcd", "etcds", Object)
OPERATORS = Resource("config.openshift.io/v1", "ClusterOperator", "clusteroperators", Object)


@pytest.fixture
def platform():
    return "gcp"


@pytest.mark.parametrize("position", range(3))
def test_the_directory_may_be_named_anywhere_among_the_verbs(tmp_path, position):
    words = ["create", "manifests"]
    words[position:position] = ["--dir", str(directory_with(tmp_path).root)]
    assert CliRunner().invoke(app, ["install", *words]).exit_code == 0
    assert (tmp_path / "openshift").is_dir()


def test_a_bad_config_and_a_directory_in_use_exit_3(tmp_path):
    directory = directory_with(tmp_path, {"baseDomain": "\x1b[2J", "publish": "no"})
    words = ["install", "create", "manifests", "--dir", str(tmp_path)]
    result = CliRunner().invoke(app, words)
    assert (result.exit_code, len(result.stderr.splitlines())) == (3, 3)
    assert "\x1b" not in result.stderr
    with directory.locked():
        assert "another nodesmith install" in CliRunner().invoke(app, words).stderr


@pytest.mark.full
async def test_an_interrupted_install_exits_8_and_destroy_asks_first(site):
    async def start(*words):
        command = (sys.executable, "-m", "nodesmith", "install", *words, "--dir", directory.root)
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)

    async def interrupt_at_the_third(_action):
        if site.backend.traffic.changes.total() >= 3 and not sent:
            sent.append(process.send_signal(signal.SIGINT))

    directory, sent = site.openshift_directory(await site.backend.config("demo", "openshift")), []
    empty = await site.backend.resources()
    site.backend.traffic.after_change = interrupt_at_the_third
    process = await start("create", "cluster", "--no-wait", "--stream", directory.root / "stream.json")
    _, said = await process.communicate()
    assert process.returncode == 8, said
    directory.unfinished.unlink()  # this cloud's reads do not lag, and the process's clock cannot be hurried

    for answer, code in ((b"", 1), (b"n\n", 1), (b"y\n", 0)):
        assert await site.backend.resources() != empty
        process = await start("destroy", "cluster")
        plan, said = await process.communicate(answer)
        assert (process.returncode, plan.startswith(b"delete ")) == (code, True), said
    assert await site.backend.resources() == empty


async def test_openshift_is_awaited_stage_by_stage(site, api_server, admin):
    async def report(resource, name, **conditions):
        status = {"conditions": [{"type": kind, "status": str(value)} for kind, value in conditions.items()]}
        try:
            await admin.client.patch(resource, "", name, {"status": status})
        except NotFound:
            await admin.client.create(resource, "", {"metadata": {"name": name}, "status": status})

    async def fails(stage, error):
        async with new_cluster(directory, site.clock, site.said) as cluster:
            task = asyncio.create_task(stage(cluster))
            await eventually(task.done, site.clock, step=300)
        assert type(task.exception()) is error
        return str(task.exception())

    def installed(cluster):
        return waiting.until_installed(cluster, directory, DISTRIBUTIONS["openshift"])

    directory, system = (
        site.openshift_directory(await site.backend.config("demo", "openshift")),
        Admin(admin.client, "kube-system"),
    )
    directory.kubeconfig.parent.mkdir()
    kubeconfig = yaml.safe_load(api_server.kubeconfig.read_text())
    authority = base64.b64encode(api_server.ca_file.read_bytes()).decode()
    kubeconfig["clusters"][0]["cluster"] = {"server": api_server.url, "certificate-authority-data": authority}
    directory.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
    for resource in (VERSIONS, OPERATORS, ETCDS):
        await admin.create(DEFINITIONS, free_form_definition(resource, "Cluster"))
    await site.create(directory)
    assert "does not say complete" in await fails(waiting.until_bootstrapped, BootstrapError)
    assert "not Available" in await fails(installed, CompletionError)
    await report(VERSIONS, "version", Available=True, Progressing=False)
    await report(OPERATORS, "ingress", Progressing=True)
    assert "default-ingress-cert has no certificate" in await fails(installed, CompletionError)
    router = trustme.CA().cert_pem.bytes()
    bundle = {"metadata": {"name": "default-ingress-cert"}, "data": {"ca-bundle.crt": router.decode()}}
    await Admin(admin.client, "openshift-config-managed").create(CONFIG_MAPS, bundle)
    assert "ingress" in await fails(installed, UnstableError)

    await report(OPERATORS, "ingress", Progressing=False)
    await system.create(CONFIG_MAPS, {"metadata": {"name": "bootstrap"}, "data": {"status": "complete"}})
    await report(ETCDS, "cluster", EtcdBootstrapMemberRemoved=False)
    assert "to leave etcd" in await fails(lambda _: site.create(directory, wait=True), BootstrapError)
    assert "to leave etcd" in await fails(
        lambda _: waiting.wait_for_bootstrap(directory, site.clock, site.said), BootstrapError
    )
    assert len(await site.backend.instances()) == 4

    await report(ETCDS, "cluster", EtcdBootstrapMemberRemoved=True)
    await site.create(directory, wait=True)
    trusted = yaml.safe_load(directory.kubeconfig.read_text())["clusters"][0]["cluster"]["certificate-authority-data"]
    assert base64.b64decode(trusted) == router + api_server.ca_file.read_bytes()
    assert ["master" in each.machine_name for each in await site.backend.instances()] == [True] * 3
    await system.delete(CONFIG_MAPS, "bootstrap")
    await Admin(admin.client, "openshift-config-managed").delete(CONFIG_MAPS, "default-ingress-cert")


async def test_a_server_that_does_not_answer_is_told_of_in_words(clock):
    async def causes(port, proxy=None):
        access = Access(f"https://127.0.0.1:{port}", ssl.create_default_context(), None, proxy=proxy)
        async with connect(lambda: access, clock) as client:
            errors = await asyncio.gather(
                client.request("GET", "/"), client.server_certificate(), return_exceptions=True
            )
        assert all(isinstance(error, ApiError) for error in errors)
        return {str(error).removeprefix(f"no answer from {access.server}: ") for error in errors}

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        assert await causes(port) == {"Connection refused"}
        assert await causes(port, f"http://u:p@127.0.0.1:{port}") == {f"the proxy 127.0.0.1:{port}: Connection refused"}
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", ssl=tls) as server:
        untrusted = await causes(server.sockets[0].getsockname()[1])
    assert untrusted == {"its certificate is not trusted (unable to get local issuer certificate)"}
