"""How a simulated kubelet gets its certificates: by real CSRs, first as OpenShift's bootstrapper and then as itself."""

import contextlib
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from ssl import create_default_context

import aiohttp
import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

from nodesmith.api import certificates as names
from nodesmith.api.certificates import CSRS
from nodesmith.clock import Clock
from nodesmith.kube.client import Client, HttpClient
from nodesmith.kube.credentials import Access
from nodesmith.kube.errors import Conflict, NotFound
from nodesmith.kube.meta import Object, Resource
from nodesmith.sandbox.apply import NAMESPACES, SERVICE_ACCOUNTS
from nodesmith.sandbox.clouds import Guest
from nodesmith.sandbox.control_plane import ControlPlane

BINDINGS = Resource("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", Object)
TOKEN_SECONDS = 365 * 86400


class Accounts:
    """Clients of the sandbox's API server that have a kubelet's rights, and no more."""

    def __init__(self, plane: ControlPlane, http: aiohttp.ClientSession, clock: Clock) -> None:
        self._plane = plane
        self._http = http
        self._clock = clock

    async def bootstrapper(self, admin: Client) -> Client:
        """Create the account that OpenShift's user data would carry, and return its client."""
        namespace, metadata = names.BOOTSTRAPPER_NAMESPACE, {"name": names.BOOTSTRAPPER_NAME}
        role = {"apiGroup": BINDINGS.group, "kind": "ClusterRole", "name": "system:node-bootstrapper"}
        subject = {"kind": SERVICE_ACCOUNTS.kind, "namespace": namespace, **metadata}
        for resource, where, body in (
            (NAMESPACES, "", {"metadata": {"name": namespace}}),
            (SERVICE_ACCOUNTS, namespace, {"metadata": metadata}),
            (BINDINGS, "", {"metadata": {"name": "sandbox:bootstrapper"}, "roleRef": role, "subjects": [subject]}),
        ):
            with contextlib.suppress(Conflict):  # the user's files may have it
                await admin.create(resource, where, body)
        path = SERVICE_ACCOUNTS.path(namespace, names.BOOTSTRAPPER_NAME, "token")
        reply = msgspec.json.decode(await admin.request("POST", path, {"spec": {"expirationSeconds": TOKEN_SECONDS}}))
        return self._client(replace(self._anonymous(), authorization=f"Bearer {reply['status']['token']}"))

    def node(self, certificate_and_key: bytes) -> Client:
        access = self._anonymous()
        with tempfile.NamedTemporaryFile(dir=self._plane.processes.work_dir) as file:  # ssl reads keys from files alone
            Path(file.name).write_bytes(certificate_and_key)
            access.tls.load_cert_chain(file.name)
        return self._client(access)

    def _anonymous(self) -> Access:
        return Access(self._plane.url, create_default_context(cafile=self._plane.ca_file), None)

    def _client(self, access: Access) -> Client:
        return HttpClient(self._http, lambda: access, access, self._clock)


class Enrolment:
    """What an instance keeps on its disk, so that it need not join again after a stop."""

    def __init__(self, accounts: Accounts, bootstrapper: Client) -> None:
        self._accounts = accounts
        self._bootstrapper = bootstrapper
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._request_name = ""
        self._client: Client | None = None
        self._asked_to_serve = False

    async def client(self, guest: Guest) -> Client | None:
        """Return the Node's own client, or None while its certificate is awaited."""
        if self._client is None and (certificate := await self._certificate(guest)):
            key = self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            self._client = self._accounts.node(certificate + key)
        return self._client

    async def ask_to_serve(self, guest: Guest, client: Client) -> None:
        """Request a serving certificate, once. Nothing is served, so the certificate is never collected."""
        if not self._asked_to_serve:
            # Simulated instances have loopback addresses, which are never approved, so only names are asked for.
            hosts = [entry.address for entry in guest.addresses if not entry.type.endswith("IP")]
            dns_names = {guest.node_name, *hosts}
            alternatives = map(x509.DNSName, sorted(dns_names))
            await self._ask(client, guest, names.SERVING_SIGNER, "server auth", list(alternatives))
            self._asked_to_serve = True

    async def _certificate(self, guest: Guest) -> bytes:
        if not self._request_name:
            self._request_name = await self._ask(self._bootstrapper, guest, names.CLIENT_SIGNER, "client auth", [])
        try:
            return (await self._bootstrapper.get(CSRS, "", self._request_name)).status.certificate
        except NotFound:
            self._request_name = ""
            return b""

    async def _ask(
        self, client: Client, guest: Guest, signer: str, usage: str, alternatives: Sequence[x509.GeneralName]
    ) -> str:
        user = names.NODE_USER_PREFIX + guest.node_name
        with warnings.catch_warnings(action="ignore"):  # kubelets ignore X.509's limit of 64 characters
            common_name = x509.NameAttribute(NameOID.COMMON_NAME, user, _validate=False)
        subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, names.NODES_GROUP), common_name]
        builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject))
        if alternatives:
            builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
        request = builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)
        spec = {"request": request, "signerName": signer, "usages": ["digital signature", usage]}
        return (await client.create(CSRS, "", {"metadata": {"generateName": "csr-"}, "spec": spec})).name
