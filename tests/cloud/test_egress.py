"""Each provider's real client, through a real proxy, to a server whose CA only the cluster's bundle holds.

The server goes by a name that only the proxy knows, so a client that went around the proxy could not reach it.
"""

import asyncio
import base64
import contextlib
import json
import logging
import os
import socket
import ssl
import traceback

import pytest
import trustme
from aiohttp import web

from nodesmith.cloud.egress import Egress
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.proxy import Proxies, parse_server
from nodesmith.providers.aws import sdk as aws
from nodesmith.providers.aws.launcher import Launcher
from nodesmith.providers.azure import account as azure
from nodesmith.providers.azure.cluster import Endpoints
from nodesmith.providers.azure.credentials import Identity
from nodesmith.providers.gcp import account as gcp
from nodesmith.providers.openstack import sdk as openstack
from nodesmith.providers.openstack.credentials import Cloud
from nodesmith.providers.vsphere import transport as vsphere
from nodesmith.standalone import StandaloneEnvironment

HOST = "cloud.localhost"
PASSWORD = "open@sesame"
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode())
AUTHORITY = trustme.CA()
BUNDLE = AUTHORITY.cert_pem.bytes().decode()


def server_tls():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(HOST, "127.0.0.1").configure_cert(context)
    return context


class Forwarder:
    """A proxy that asks for a login, and leads every name to one loopback port."""

    def __init__(self, port):
        self.port = port
        self.login = LOGIN
        self.asked = []
        self.tasks = set()

    async def serve(self, reader, writer):
        self.tasks.add(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError, OSError), contextlib.closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            self.asked.append(head.split()[1].decode())
            if self.login not in head:
                writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
                return
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                far_writer.write(head)
            await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))


async def relay(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


class Site:
    def __init__(self, stack):
        self.stack = stack
        self.requests = []

    async def open(self, scheme="https"):
        await (runner := web.ServerRunner(web.Server(self.answer), shutdown_timeout=0.1)).setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=server_tls() if scheme == "https" else None).start()
        self.port = runner.addresses[0][1]
        self.url = f"{scheme}://{HOST}:{self.port}"

    async def answer(self, request):
        self.requests.append(request)
        if b"Action=GetCallerIdentity" in await request.read():
            return web.Response(
                text="<GetCallerIdentityResponse><GetCallerIdentityResult/></GetCallerIdentityResponse>"
            )
        if b"Action=RunInstances" in await request.read():
            return web.Response(text="<RunInstancesResponse/>")
        catalogue = [{"type": "compute", "endpoints": [{"interface": "public", "url": self.url}]}]
        keystone = {"expires_at": "2999-01-01T00:00:00Z", "project": {"id": "p"}, "catalog": catalogue}
        body = {"access_token": "token", "expires_in": 3600, "token": keystone}
        return web.json_response(body, headers={"X-Subject-Token": "token"})

    async def proxy(self, scheme="http", password=PASSWORD):
        forwarder = Forwarder(self.port)
        tls = server_tls() if scheme == "https" else None
        server = await asyncio.start_server(forwarder.serve, "127.0.0.1", 0, ssl=tls)
        self.stack.callback(lambda: [server.close(), *(task.cancel() for task in forwarder.tasks)])
        login = f"me:{password.replace('@', '%40')}"
        forwarder.url = f"{scheme}://{login}@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        forwarder.settings = Proxies(http=parse_server(forwarder.url), https=parse_server(forwarder.url))
        return forwarder


def aws_connection(site):
    sdk, keys = aws.Sdk(), {"aws_access_key_id": b"dummy", "aws_secret_access_key": b"dummy"}
    site.stack.callback(sdk.close)
    endpoints = {"sts": site.url, "ec2": site.url}
    settings = aws.Settings(region="us-east-1", secret_name="keys", secret=keys, endpoints=endpoints, ca_bundle=None)
    connection = aws.Connection(sdk, settings)
    site.stack.callback(connection.close)
    return sdk, connection


def aws_client(site, _clock):
    sdk, connection = aws_connection(site)
    return lambda: sdk.threads.run(connection.call, "sts", "GetCallerIdentity", {})


def aws_launcher(site, _clock):
    _, connection = aws_connection(site)
    site.stack.push_async_callback((launcher := Launcher()).close)
    return lambda: launcher.run_instances(connection.locate_ec2(), connection.keys(), {"MinCount": 1, "MaxCount": 1})


def azure_client(site, _clock):
    site.stack.push_async_callback((transports := azure.Transports()).close)
    endpoints = Endpoints(arm=site.url, authority=site.url, audience=site.url, stack_hub=False)
    connection = azure.Connection(transports, endpoints, Identity(client="dummy", tenant="dummy", secret="dummy"))
    return lambda: connection.send("listing", "GET", "/subscriptions", None, {})


def gcp_client(site, clock):
    site.stack.push_async_callback((transport := gcp.Transport()).close)
    env = StandaloneEnvironment(clock, "demo")
    env.platform_statuses["gcp"] = {"serviceEndpoints": [{"name": "Compute", "url": site.url}]}
    federated = {"type": "external_account", "audience": "dummy", "subject_token_type": "jwt", "token_url": site.url}
    document = federated | {"credential_source": {"url": site.url}}
    env.secrets["machines", "keys"] = {"service_account.json": json.dumps(document).encode()}
    account = gcp.Account(env, transport, SecretRef("machines", "keys"))
    return lambda: account.call(gcp.Call("zones.list", "zones"), dict)


def openstack_client(site, _clock):
    auth = {"auth_url": f"{site.url}/v3", "user_id": "dummy", "password": "dummy", "project_id": "p"}
    connection = openstack.Connection(Cloud.model_validate({"auth": auth}), b"")
    site.stack.callback(connection.close)
    return lambda: asyncio.to_thread(connection.send, openstack.Request("GET", openstack.Service.NOVA, "servers"))


def vsphere_client(site, _clock):
    site.stack.push_async_callback((transport := vsphere.Transport()).close)
    endpoint = vsphere.Endpoint(site.url.split("/")[2].split(":")[0], site.port, False, "dummy", "dummy")
    return lambda: transport.send(endpoint, "GET", "/sdk", {}, b"", 30)


every_client = pytest.mark.parametrize(
    "client", [aws_client, aws_launcher, azure_client, gcp_client, openstack_client, vsphere_client]
)


@pytest.fixture
async def site(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with contextlib.AsyncExitStack() as stack:
        yield Site(stack)


@pytest.fixture
def small_trust_store(monkeypatch, tmp_path):
    """Loading the system's CAs would be most of these tests' time."""
    trustme.CA().cert_pem.write_to_path(path := tmp_path / "system.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(path))
    return path


pytestmark = pytest.mark.usefixtures("small_trust_store")


@every_client
async def test_a_client_follows_each_change_of_the_proxy_and_its_cas(client, site, clock, caplog):
    caplog.set_level(logging.DEBUG)
    await site.open()
    refusing, first, second = await site.proxy(password="a@sesame"), await site.proxy(), await site.proxy("https")
    async with (egress := Egress()).applied():
        call, failures = client(site, clock), []
        stopped = Proxies(https=parse_server("http://me:sesame@127.0.0.1:1"))
        for egress.proxies, egress.ca_bundle in ((stopped, BUNDLE), (refusing.settings, BUNDLE), (first.settings, "")):
            with pytest.raises(CloudError) as failure:
                await call()
            failures += traceback.format_exception(failure.value, limit=0)
        assert (bool(refusing.asked), bool(first.asked), site.requests) == (True, True, [])

        egress.ca_bundle = BUNDLE
        await call()
        egress.proxies = second.settings
        await call()

    assert {*first.asked} == {*second.asked} == {f"{HOST}:{site.port}"}
    assert not any("Proxy-Authorization" in request.headers for request in site.requests)
    assert not any(secret in text for secret in ("sesame", LOGIN.decode()) for text in (*failures, caplog.text))


@pytest.mark.parametrize("client", [aws_launcher, azure_client, gcp_client, vsphere_client])
async def test_a_call_ends_though_the_proxy_never_opens_the_tunnel(client, site, clock, monkeypatch):
    await site.open()
    async with (egress := Egress()).applied():
        egress.proxies, egress.ca_bundle = (await site.proxy()).settings, BUNDLE
        await (call := client(site, clock))()  # GCP signs in with another library, which has its own timeout

        # The kernel accepts the connection, and nothing ever reads it.
        silent = site.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        egress.proxies = Proxies(https=parse_server(f"127.0.0.1:{silent.getsockname()[1]}"))
        monkeypatch.setattr("nodesmith.tunnels.STEPS", 0.005)
        with pytest.raises(Transient):
            await asyncio.wait_for(call(), 20)


@pytest.mark.parametrize("client", [aws_client, aws_launcher, gcp_client, openstack_client])
async def test_a_plain_http_endpoint_is_reached_through_the_http_proxy(client, site, clock):
    await site.open("http")
    proxy = await site.proxy()
    async with (egress := Egress()).applied():
        egress.proxies = Proxies(http=proxy.settings.http)
        await client(site, clock)()
    assert proxy.asked[0].startswith(site.url)


@every_client
async def test_a_password_outside_ascii_is_sent_as_go_sends_it(client, site, clock):
    await site.open()
    proxy = await site.proxy(password="sesame€")
    proxy.login = base64.b64encode("me:sesame€".encode())
    async with (egress := Egress()).applied():
        egress.proxies, egress.ca_bundle = proxy.settings, BUNDLE
        await client(site, clock)()
    assert site.requests


@every_client
async def test_the_clusters_exemptions_outrank_the_processs_proxy(client, site, clock, monkeypatch):
    await site.open()
    site.url, proxy = site.url.replace(HOST, "127.0.0.1"), await site.proxy()
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    async with (egress := Egress()).applied():
        egress.proxies, egress.ca_bundle = proxy.settings, BUNDLE
        await client(site, clock)()
    assert site.requests
    assert proxy.asked == []


@every_client
@pytest.mark.parametrize("bundle", ["", trustme.CA().cert_pem.bytes().decode()], ids=["Kubernetes", "OpenShift"])
async def test_without_a_cluster_proxy_the_processs_variables_apply(
    client, bundle, site, clock, monkeypatch, small_trust_store
):
    await site.open()
    monkeypatch.setenv("HTTPS_PROXY", (await site.proxy()).url)
    small_trust_store.write_text(BUNDLE)
    # aiohttp read SSL_CERT_FILE as it was imported.
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", ssl.create_default_context())
    async with (egress := Egress()).applied():
        egress.ca_bundle = bundle
        await client(site, clock)()
    assert site.requests
