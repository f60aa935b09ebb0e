"""Learns the cluster's Service ranges, and the API server's names and addresses. No default range is assumed."""

import contextlib
from ipaddress import ip_network

import msgspec
from cryptography import x509

from nodesmith.controllers.csr.identity import UNREADABLE
from nodesmith.controllers.csr.reserved import API_SERVICE, Reserved, canonical
from nodesmith.kube.client import Client
from nodesmith.kube.errors import Forbidden, NotFound
from nodesmith.kube.meta import Object, Resource, Struct


class _RangeSpec(Struct, frozen=True):
    cidrs: tuple[str, ...] = ()


class _Range(Object, frozen=True):
    spec: _RangeSpec = _RangeSpec()


class _ServiceSpec(Struct, frozen=True):
    cluster_ips: tuple[str, ...] = msgspec.field(default=(), name="clusterIPs")


class _Service(Object, frozen=True):
    spec: _ServiceSpec = _ServiceSpec()


SERVICE_CIDRS = Resource("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", _Range)
SERVICES = Resource("v1", "Service", "services", _Service)


async def discover_reserved(client: Client) -> Reserved:
    """Gather what is reserved from each source that is served and permitted.

    The API server's certificate takes no permission.
    """
    cidrs: list[str] = []
    service_ips: tuple[str, ...] = ()
    with contextlib.suppress(Forbidden, NotFound):  # served since Kubernetes 1.33
        for service_range in await client.list(SERVICE_CIDRS):
            cidrs += service_range.spec.cidrs
    with contextlib.suppress(Forbidden, NotFound):
        service_ips = (await client.get(SERVICES, "default", "kubernetes")).spec.cluster_ips
    names, ips = _alternative_names(await client.server_certificate())
    # A front proxy, or a certificate for outside names alone, says nothing of the Service.
    shown_to_pods = API_SERVICE in names and bool(ips)
    return Reserved(
        service_ranges=tuple(ip_network(cidr, strict=False) for cidr in cidrs),
        api=frozenset(map(canonical, (*service_ips, *names, *ips))),
        has_api_service=bool(cidrs or service_ips) or shown_to_pods,
    )


def _alternative_names(der: bytes) -> tuple[list[str], list[str]]:
    """Return a certificate's DNS names and IP addresses."""
    try:
        extensions = x509.load_der_x509_certificate(der).extensions
        found = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (*UNREADABLE, x509.ExtensionNotFound):
        return [], []
    return found.get_values_for_type(x509.DNSName), [str(ip) for ip in found.get_values_for_type(x509.IPAddress)]
