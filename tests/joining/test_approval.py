"""The approver, against a real API server that authenticates each requester."""

import asyncio
import contextlib
import itertools
import math
import ssl
from ipaddress import ip_address

import aiohttp
import pytest
import trustme
from aiohttp import web

from nodesmith.api import keys
from nodesmith.api.certificates import CSRS
from nodesmith.api.core import CONFIG_MAPS, NODES
from nodesmith.clock import Clock
from nodesmith.controllers.csr.decisions import Approve
from nodesmith.controllers.csr.discovery import SERVICE_CIDRS, discover_reserved
from nodesmith.controllers.csr.identity import Identity
from nodesmith.controllers.csr.renewal import AUTHORITIES, HOST_SUBNETS, NETWORKS, check_renewal
from nodesmith.controllers.csr.rereads import SHORTEST_GAP, next_read
from nodesmith.controllers.state.settings import Approval, Settings
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import Access
from nodesmith.kube.errors import Conflict, NotFound
from nodesmith.operator.permissions import needed_permissions
from nodesmith.providers.aws.provider import AwsProvider
from nodesmith.sandbox.enrolment import Accounts
from tests.joining.steps import address, as_node, ask, node_certificate, until_approved, until_held
from tests.providers.aws import ec2
from tests.support.cluster import CRDS, NAMESPACES, Admin, free_form_definition
from tests.support.environment import StaticEnvironment
from tests.support.joining import csr_spec

LOOPBACK = "127.0.0.1"


@pytest.fixture(autouse=True)
def instance_ip(monkeypatch):
    """The address of the next instance, which nothing dials. The back end's own are loopback, and never approved."""

    def set_to(ip):
        monkeypatch.setattr(ec2, "Instance", lambda **fields: make(**fields | {"ip": ip}))

    make = ec2.Instance
    set_to("192.0.2.1")
    return set_to


@pytest.fixture
async def bootstrapper(world):
    async with aiohttp.ClientSession() as http:
        yield await Accounts(world.plane, http, Clock()).bootstrapper(world.admin.client)


async def provisioned(world, name):
    await world.add_machine(name)
    machine = await world.until_phase(name, "Provisioned")
    return machine["spec"]["providerID"], address(machine, "InternalDNS"), address(machine, "InternalIP")


async def test_f06_early_requests_are_approved_once_the_machine_catches_up(world, bootstrapper):
    name, ip = "ip-192-0-2-1.ec2.internal", "192.0.2.1"
    await world.add_machine("m1", {"credentialsSecret": {"name": "late"}, "placement": {"tenancy": None, "host": None}})
    client_csr = await ask(world, bootstrapper, name)
    await until_held(world, client_csr, "NoMachine")
    await world.add_node(name, "aws:///us-east-1a/i-00000000000000001")
    async with as_node(world, name) as kubelet:
        good, greedy = await ask(world, kubelet, name, name, ip), await ask(world, kubelet, name, name, "192.0.2.9")
    await world.clock.elapse(120)
    await until_held(world, good, "NoMachine")

    await world.write_secret("late", world.backend.credentials())
    await world.until_phase("m1", "Running")

    await until_approved(world, good)
    assert await until_held(world, greedy, "ForeignAddress") == "not approved: Machine m1 does not have 192.0.2.9"
    await until_held(world, client_csr, "NodeExists")
    assert (await world.until_event("CertificatePending"))["involvedObject"]["name"] == "m1"


async def test_a_request_for_a_new_address_has_the_instance_read_at_once_and_seldom(world, monkeypatch):
    provider_id, _, ip = await provisioned(world, name := "m1")
    await world.add_node(name, provider_id, ip)
    await world.until_phase("m1", "Running")
    await world.clock.elapse(30)  # until then the inventory polls a new instance
    reads, reread = [], AwsProvider.reread

    async def counted(provider, machine):
        reads.append(world.clock.monotonic())
        await reread(provider, machine)

    monkeypatch.setattr(AwsProvider, "reread", counted)
    [instance] = world.backend.ec2.instances.values()
    instance.ip = "192.0.2.2"
    async with as_node(world, name) as kubelet:
        await until_approved(world, await ask(world, kubelet, name, name, instance.ip))
        assert len(reads) == 1
        greedy = [await ask(world, kubelet, name, name, f"192.0.2.{last}") for last in range(10, 15)]

    async def read_again():
        return len(reads) > 2

    await world.until(read_again, step=2)
    await until_held(world, greedy[-1], "ForeignAddress")
    assert all(later - earlier >= SHORTEST_GAP for earlier, later in itertools.pairwise(reads))


def test_reads_for_one_request_grow_rarer_and_end():
    reads = [next_read(0, -math.inf)]
    while reads[-1] is not None:
        reads.append(next_read(0, reads[-1]))
    assert reads == [0, 10, 20, 40, 80, None]
    assert next_read(asked_at=101, read_at=100) == 110


async def test_a_client_request_waits_for_a_stale_node_to_go(world, bootstrapper):
    _, name, _ = await provisioned(world, "m1")
    await world.add_node(name, "aws:///us-east-1a/i-earlier")
    csr = await ask(world, bootstrapper, name)
    await until_held(world, csr, "NodeExists")

    await world.admin.delete(NODES, name)
    await until_approved(world, csr)


async def test_a_node_that_claims_a_strangers_provider_id_gets_none_of_its_addresses(world):
    provider_id, name, ip = await provisioned(world, "victim")
    async with as_node(world, "intruder") as kubelet:
        await kubelet.create(NODES, "", {"metadata": {"name": "intruder"}, "spec": {"providerID": provider_id}})
        await world.until_phase("victim", "Running")
        await until_held(world, await ask(world, kubelet, "intruder", name, ip), "ForeignName")


@pytest.fixture
async def added_service_range(admin):
    added = {"metadata": {"name": "added"}, "spec": {"cidrs": ["198.51.100.0/24"]}}
    created = await admin.client.create(SERVICE_CIDRS, "", added)
    yield
    assert await admin.client.delete(SERVICE_CIDRS, created) is None


@pytest.mark.usefixtures("added_service_range")
@pytest.mark.parametrize(
    ("reported", "what"),
    [
        ("127.255.0.1", "the API server's"),
        ("198.51.100.7", "a Service address"),
        ("192.0.2.101", "the API server's"),
        ("127.1.0.1", "a loopback address"),
    ],
    ids=["the kubernetes Service", "an added Service range", "a master", "loopback"],
)
async def test_a_worker_gets_no_reserved_address_though_its_machine_lists_it(world, instance_ip, reported, what):
    # Without a providerID of its own, this Node would be linked to the Machine that reports its address.
    await world.add_node("master", "aws:///us-east-1a/i-master", "192.0.2.101", {keys.CONTROL_PLANE_LABELS[0]: ""})
    instance_ip(reported)
    provider_id, name, _ = await provisioned(world, "m1")
    await world.add_node(name, provider_id)
    async with as_node(world, name) as kubelet:
        await until_held(world, await ask(world, kubelet, name, name, reported), "ReservedAddress", what)
        await until_approved(world, await ask(world, kubelet, name, name))


@pytest.mark.parametrize(
    ("names", "known"), [(("kubernetes.default.svc", "10.96.0.1"), True), (("api.example.test",), False)]
)
async def test_with_no_permission_the_api_servers_certificate_is_the_source(names, known):
    async def forbid(_request):
        return web.Response(status=403)

    authority, serving, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert(LOOPBACK, *names).configure_cert(serving)
    authority.configure_trust(trusting)
    async with await asyncio.get_running_loop().create_server(web.Server(forbid), LOOPBACK, 0, ssl=serving) as server:
        access = Access(f"https://{LOOPBACK}:{server.sockets[0].getsockname()[1]}", trusting, None)
        async with connect(lambda: access, Clock()) as client:
            reserved = await discover_reserved(client)
    assert (reserved.api, reserved.has_api_service) == ({LOOPBACK, *names}, known)


async def test_a_flood_holds_good_requests_only_until_it_is_denied(world, bootstrapper):
    _, name, _ = await provisioned(world, "m1")
    await world.kill()
    good, junk = await ask(world, bootstrapper, name), {"metadata": {"generateName": "junk-"}, "spec": csr_spec("x")}
    flood = await asyncio.gather(*(bootstrapper.create(CSRS, "", junk) for _ in range(101)))
    world.start()
    await until_held(world, good, "TooManyPending")

    denial = {"status": {"conditions": [{"type": "Denied", "status": "True"}]}}
    await world.admin.client.patch(CSRS, "", flood[0].name, denial, "approval")
    await until_approved(world, good, step=1)


async def test_client_approval_can_be_turned_off(world, bootstrapper):
    world.settings = {"approve_certificates": Approval.SERVING}
    await world.restart()
    provider_id, name, ip = await provisioned(world, "m1")
    await until_held(world, await ask(world, bootstrapper, name), "ApprovalDisabled")
    await world.add_node(name, provider_id)
    async with as_node(world, name) as kubelet:
        await until_approved(world, await ask(world, kubelet, name, ip))


def test_no_approval_takes_no_permission_and_none_is_needed_in_kube_system():
    assert CSRS.group not in {each.group for each in needed_permissions(Settings(approve_certificates=Approval.NONE))}
    assert "kube-system" not in {each.namespace for each in needed_permissions(Settings())}


@contextlib.asynccontextmanager
async def kubelet_serving(world, name, certificate):
    """Registers a Node whose kubelet listens on loopback. Yields a list that grows with each handshake begun."""
    tls, handshakes = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.sni_callback = lambda *_: handshakes.append(name)
    with certificate as file:
        tls.load_cert_chain(file)
    async with await asyncio.start_server(lambda _, writer: writer.close(), LOOPBACK, 0, ssl=tls) as server:
        if await world.admin.get(NODES, name) is None:
            await world.add_node(name, labels={keys.CONTROL_PLANE_LABELS[0]: ""})  # no worker may serve on loopback
        endpoints = {"kubeletEndpoint": {"Port": server.sockets[0].getsockname()[1]}}
        status = {"addresses": [{"type": "InternalIP", "address": LOOPBACK}], "daemonEndpoints": endpoints}
        await world.admin.patch(NODES, name, {"status": status}, "status")
        yield handshakes


@pytest.fixture
async def publish_authority(world):
    namespace, name = AUTHORITIES
    there = Admin(world.admin.client, namespace)
    with contextlib.suppress(Conflict):
        await there.create(NAMESPACES, {"metadata": {"name": namespace}})
    data = {"ca-bundle.crt": world.plane.ca_file.read_text()}
    yield lambda: there.create(CONFIG_MAPS, {"metadata": {"name": name}, "data": data})
    await there.delete(CONFIG_MAPS, name)


async def test_a_node_without_a_machine_renews_just_what_it_serves(world, publish_authority):
    async with (
        kubelet_serving(world, "pet", node_certificate(world, "pet", "pet", LOOPBACK)) as handshakes,
        as_node(world, "pet") as kubelet,
    ):
        same = await ask(world, kubelet, "pet", LOOPBACK, "pet")
        await until_held(world, same, "NoMachine", "csr-controller-ca")
        assert not handshakes

        await publish_authority()
        await until_approved(world, same)
        more = await ask(world, kubelet, "pet", LOOPBACK, "pet", "127.9.9.9")
        await until_held(world, more, "NoMachine", "other names or addresses")


async def test_a_worker_without_a_machine_renews_no_reserved_address(world, publish_authority):
    await publish_authority()
    await world.add_node("pet")
    async with (
        kubelet_serving(world, "pet", node_certificate(world, "pet", LOOPBACK)),
        as_node(world, "pet") as kubelet,
    ):
        await until_held(world, await ask(world, kubelet, "pet", LOOPBACK), "ReservedAddress")


async def test_a_certificate_from_another_authority_proves_nothing(world, publish_authority):
    await publish_authority()
    forged = trustme.CA().issue_cert(LOOPBACK, common_name="system:node:pet", organization_name="system:nodes")
    async with kubelet_serving(world, "pet", forged.private_key_and_cert_chain_pem.tempfile()):
        async with as_node(world, "pet") as kubelet:
            csr = await ask(world, kubelet, "pet", LOOPBACK)
        await until_held(world, csr, "NoMachine", "not valid for 127.0.0.1")
    await until_held(world, csr, "NoMachine", "no TLS handshake")


@contextlib.asynccontextmanager
async def existing(world, resource, body):
    """An object of a kind that only OpenShift serves."""
    await world.admin.create(CRDS, free_form_definition(resource, "Cluster"))

    async def create():
        with contextlib.suppress(NotFound):
            return await world.admin.client.create(resource, "", body)

    await world.until(create)
    yield
    await world.admin.delete(CRDS, resource.qualified_name)


async def test_egress_ips_are_renewed_under_openshift_sdn_alone(world):
    env = StaticEnvironment(world.clock, "")
    env.config_maps[AUTHORITIES] = {"ca-bundle.crt": world.plane.ca_file.read_text()}

    async def renews(*ips):
        wanted = Identity("pet", ips=frozenset(map(ip_address, (LOOPBACK, *ips))))
        return isinstance(await check_renewal(world.admin.client, env, wanted), Approve)

    subnet = {"metadata": {"name": "pet"}, "egressIPs": ["127.8.0.1"], "egressCIDRs": ["127.9.0.0/24"]}
    async with (
        kubelet_serving(world, "pet", node_certificate(world, "pet", LOOPBACK)),
        existing(world, HOST_SUBNETS, subnet),
    ):
        assert not await renews("127.8.0.1")
        network = {"metadata": {"name": "cluster"}, "status": {"networkType": "OpenShiftSDN"}}
        async with existing(world, NETWORKS, network):
            assert await renews("127.8.0.1", "127.9.0.7")
            assert not await renews("127.8.0.2")


async def test_a_machine_has_the_last_word_and_its_kubelet_is_never_dialled(world, publish_authority):
    await publish_authority()
    provider_id, name, ip = await provisioned(world, "m1")
    await world.add_node(name, provider_id)
    async with (
        kubelet_serving(world, name, node_certificate(world, name, name, LOOPBACK)) as handshakes,
        as_node(world, name) as kubelet,
    ):
        await until_approved(world, await ask(world, kubelet, name, name, ip))
        await until_held(world, await ask(world, kubelet, name, name, LOOPBACK), "ForeignAddress")
        assert not handshakes
