"""Where the API server is, and the pin of its authority: from `cluster-info`, which kubeadm's own discovery reads."""

import base64
import hashlib
import re
from typing import NamedTuple

import msgspec
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from nodesmith.cloud.errors import MissingInput
from nodesmith.cloud.yaml_text import TextLoader

NAMESPACE = "kube-public"
NAME = "cluster-info"
SERVER = re.compile(r"https://(?P<host>[-.A-Za-z0-9]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?/?")


class _Cluster(msgspec.Struct, rename="kebab"):
    server: str
    certificate_authority_data: str


class _Entry(msgspec.Struct):
    cluster: _Cluster


class _Kubeconfig(msgspec.Struct):
    clusters: list[_Entry]


class Discovery(NamedTuple):
    endpoint: str  # host:port
    ca_cert_hash: str


def read_discovery(kubeconfig: str) -> Discovery:
    where = f"the kubeconfig in the ConfigMap {NAMESPACE}/{NAME}"
    try:
        cluster = msgspec.convert(yaml.load(kubeconfig, TextLoader), _Kubeconfig).clusters[0].cluster
        # kubeadm trusts the whole bundle once any certificate in it matches a pin.
        authority = x509.load_pem_x509_certificates(base64.b64decode(cluster.certificate_authority_data))[0]
    except (yaml.YAMLError, msgspec.ValidationError, IndexError, ValueError):
        raise MissingInput(f"{where} has no cluster with a server and valid certificate-authority-data") from None
    if not (server := SERVER.fullmatch(cluster.server)):
        raise MissingInput(f"{where} has a server that is not https://HOST:PORT")
    return Discovery(f"{server['host']}:{server['port'] or 443}", pin_of(authority))


def pin_of(authority: x509.Certificate) -> str:
    """Return the authority's pin, as an entry of kubeadm's `caCertHashes`."""
    key_info = authority.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"sha256:{hashlib.sha256(key_info).hexdigest()}"
