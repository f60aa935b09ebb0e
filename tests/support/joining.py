"""Certificate requests as kubelets write them, and a cluster that is set up for bootstrap tokens."""

import base64
import contextlib
import json
import ssl
import warnings
from ipaddress import ip_address
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID

from nodesmith.api.certificates import CLIENT_SIGNER, SERVING_SIGNER
from nodesmith.api.core import CONFIG_MAPS, SECRETS
from nodesmith.clock import Clock
from nodesmith.controllers.join.decisions import NAMESPACE_LABEL
from nodesmith.kube.access import missing_permissions
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import Access, load_credentials
from nodesmith.kube.errors import NotFound
from nodesmith.kube.meta import Object, Resource
from nodesmith.kube.permission import Permission
from tests.support.clock import eventually
from tests.support.cluster import Admin, controller_kubeconfig

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "kubeadm"
KEY = ec.generate_private_key(ec.SECP256R1())


def subject(common_name, *organizations):
    with warnings.catch_warnings(action="ignore"):
        name = x509.NameAttribute(NameOID.COMMON_NAME, common_name, _validate=False)
    return [*(x509.NameAttribute(NameOID.ORGANIZATION_NAME, each) for each in organizations), name]


def alternative(name):
    if not isinstance(name, str):
        return name
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def request_pem(attributes, alternatives=(), extension=None):
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(attributes))
    if alternatives:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(alternative, alternatives)), critical=False)
    if extension:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(Encoding.PEM)


def csr_spec(node_name, *alternatives):
    """For a serving certificate if it has alternative names, and otherwise for a client one."""
    signer, usage = (SERVING_SIGNER, "server auth") if alternatives else (CLIENT_SIGNER, "client auth")
    request = request_pem(subject(f"system:node:{node_name}", "system:nodes"), alternatives)
    return {"request": request, "signerName": signer, "usages": ["digital signature", usage]}


def example_user_data():
    return yaml.safe_load((EXAMPLES / "user-data.yaml").read_text())["stringData"]["userData"]


def as_bearer(plane, token):
    """A client that has only this token."""
    access = Access(plane.url, ssl.create_default_context(cafile=plane.ca_file), f"Bearer {token}")
    return connect(lambda: access, Clock())


async def token_secrets(world):
    query = {"labelSelector": f"{NAMESPACE_LABEL}={world.admin.namespace}"}
    return json.loads(await world.admin.client.request("GET", SECRETS.path("kube-system"), query=query))["items"]


def field(secret, key):
    return base64.b64decode(secret["data"][key]).decode()


def bearer(secret):
    return f"{field(secret, 'token-id')}.{field(secret, 'token-secret')}"


@contextlib.asynccontextmanager
async def example_permissions(world, without=()):
    """The shipped ones, but for the bindings named."""
    client, paths = world.admin.client, []
    for each in yaml.safe_load_all((EXAMPLES / "permissions.yaml").read_text()):
        if "subjects" in each and each["metadata"]["name"] in without:
            continue
        resource = Resource(each["apiVersion"], each["kind"], f"{each['kind'].lower()}s", Object)
        created = await client.create(resource, each["metadata"].get("namespace", ""), each)
        paths.append(resource.path(created.namespace, created.name))
    try:
        await _until_reviews_allowed(world, "nodesmith:review-tokens" not in without)
        yield
    finally:
        for path in paths:
            await client.request("DELETE", path)
        await _until_reviews_allowed(world, False)


async def _until_reviews_allowed(world, wanted):
    """The authorizer learns of bindings through a watch."""
    reviews = [Permission("authorization.k8s.io", "subjectaccessreviews", ("create",))]
    async with connect(load_credentials(controller_kubeconfig(world.plane)), Clock()) as client:

        async def check():
            return bool(await missing_permissions(client, reviews)) != wanted

        await eventually(check)


def cluster_info(server, ca_pem):
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(ca_pem).decode()}
    return yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]})


@contextlib.asynccontextmanager
async def published_cluster_info(world):
    public = Admin(world.admin.client, "kube-public")
    data = {"kubeconfig": cluster_info(world.plane.url, world.plane.ca_file.read_bytes())}
    await public.create(CONFIG_MAPS, {"metadata": {"name": "cluster-info"}, "data": data})
    try:
        yield
    finally:
        with contextlib.suppress(NotFound):
            await public.delete(CONFIG_MAPS, "cluster-info")
