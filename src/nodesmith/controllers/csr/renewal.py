"""Checks renewals for Nodes that have no Machine: the kubelet must prove that it holds what it asks for."""

import asyncio
import ssl
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

import msgspec

from nodesmith.api.core import Address
from nodesmith.cloud.errors import MissingInput
from nodesmith.cloud.provider import Environment
from nodesmith.controllers.csr import decisions
from nodesmith.controllers.csr.decisions import Approve, Hold
from nodesmith.controllers.csr.identity import Identity, Malformed, certified_identity
from nodesmith.kube.client import Client
from nodesmith.kube.errors import Forbidden, NotFound
from nodesmith.kube.meta import Object, Resource, Struct

AUTHORITIES = ("openshift-config-managed", "csr-controller-ca")
AUTHORITIES_KEY = "ca-bundle.crt"
DIAL_TIMEOUT = 30


class _Endpoint(Struct, frozen=True):
    port: int = msgspec.field(default=0, name="Port")


class _Endpoints(Struct, frozen=True):
    kubelet_endpoint: _Endpoint = _Endpoint()


class _HostStatus(Struct, frozen=True):
    addresses: tuple[Address, ...] = ()
    daemon_endpoints: _Endpoints = _Endpoints()


class _Host(Object, frozen=True):
    status: _HostStatus = _HostStatus()


class _NetworkStatus(Struct, frozen=True):
    network_type: str = ""


class _Network(Object, frozen=True):
    status: _NetworkStatus = _NetworkStatus()


class _HostSubnet(Object, frozen=True):
    egress_ips: tuple[str, ...] | None = msgspec.field(default=None, name="egressIPs")
    egress_cidrs: tuple[str, ...] | None = msgspec.field(default=None, name="egressCIDRs")


HOSTS = Resource("v1", "Node", "nodes", _Host)
NETWORKS = Resource("config.openshift.io/v1", "Network", "networks", _Network)
HOST_SUBNETS = Resource("network.openshift.io/v1", "HostSubnet", "hostsubnets", _HostSubnet)


class _Unproven(Exception):
    pass


async def check_renewal(client: Client, env: Environment, wanted: Identity) -> Approve | Hold:
    try:
        trust = await _trust(env)
        served = await _served_identity(await client.get(HOSTS, "", wanted.node_name), wanted, trust)
    except (_Unproven, Malformed, MissingInput) as error:
        return decisions.not_renewable(wanted, str(error))
    egress = [] if wanted.ips == served.ips else await _egress_networks(client, wanted.node_name)
    return decisions.judge_renewal(wanted, served, egress)


async def _trust(env: Environment) -> ssl.SSLContext:
    """Return a TLS context that trusts the kubelets' authorities, and none of the system's."""
    where = f"the ConfigMap {'/'.join(AUTHORITIES)}"
    authorities = await env.config_map(*AUTHORITIES) or {}
    if not (bundle := authorities.get(AUTHORITIES_KEY)):
        raise _Unproven(f"{where} gives no {AUTHORITIES_KEY} to verify its kubelet by")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # OpenShift's signer is an intermediate
    try:
        context.load_verify_locations(cadata=bundle.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise _Unproven(f"{where} holds no valid certificate") from None
    return context


async def _served_identity(host: _Host, wanted: Identity, trust: ssl.SSLContext) -> Identity:
    """Return the names in the certificate that the Node's kubelet serves.

    Only a handshake is made, and only with a literal address that the request itself names.
    """
    port = host.status.daemon_endpoints.kubelet_endpoint.port
    try:
        ip = ip_address(next((entry.address for entry in host.status.addresses if entry.type == "InternalIP"), ""))
    except ValueError:
        raise _Unproven("it has no InternalIP") from None
    if ip not in wanted.ips or not 0 < port < 2**16:
        raise _Unproven("it advertises no kubelet at a requested address")
    try:
        async with asyncio.timeout(DIAL_TIMEOUT):
            _, connection = await asyncio.open_connection(str(ip), port, ssl=trust)
    except ssl.SSLCertVerificationError:
        raise _Unproven(f"its kubelet's certificate is not valid for {ip} under the cluster's authorities") from None
    except OSError:
        raise _Unproven(f"its kubelet completes no TLS handshake at {ip}, port {port}") from None
    certificate = connection.get_extra_info("ssl_object").getpeercert(binary_form=True)
    connection.transport.abort()
    return certified_identity(certificate)


async def _egress_networks(client: Client, node_name: str) -> list[IPv4Network | IPv6Network]:
    try:
        if (await client.get(NETWORKS, "", "cluster")).status.network_type != "OpenShiftSDN":
            return []
        subnet = await client.get(HOST_SUBNETS, "", node_name)
        networks = (subnet.egress_ips or ()) + (subnet.egress_cidrs or ())
        return [ip_network(network, strict=False) for network in networks]
    except (NotFound, Forbidden, ValueError):
        return []
