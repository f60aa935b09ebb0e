"""A kubeadm cluster's authorities. The first master makes them, and the installer keeps a copy in the directory."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import yaml
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

from nodesmith.admission.webhook.pki import Pair
from nodesmith.api.core import Json
from nodesmith.deploy.text import KubernetesDumper
from nodesmith.install.directory import write_private
from nodesmith.install.errors import ConfigurationError

AUTHORITIES = ("ca", "front-proxy-ca", "etcd/ca")  # by kubeadm's file names
ADMIN_GROUP = "kubeadm:cluster-admins"  # which, unlike system:masters, RBAC can shut out


@dataclass(frozen=True)
class Keys:
    """The cluster's certificate authorities, and the key that signs its service accounts' tokens."""

    pairs: dict[str, Pair]
    service_account_key: PrivateKeyTypes
    is_format_1: bool = False  # made by an installer, which gave the service accounts' key a certificate too

    @classmethod
    def of_files(cls, files: Mapping[str, bytes]) -> Self:
        """Load them by kubeadm's file names. Raises KeyError or ValueError if one is missing or unsound."""
        pairs = {}
        for name in AUTHORITIES:
            pair = Pair.load(files[f"{name}.crt"], files[f"{name}.key"])
            if not pair:
                raise ValueError(f"{name} is not a certificate with its ECDSA key")
            pairs[name] = pair
        return cls(pairs, load_pem_private_key(files["sa.key"], None), is_format_1="sa.crt" in files)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        if not path.exists():
            return None
        try:
            stored = yaml.safe_load(path.read_bytes())
            files = {}
            for name in stored:
                for ending, pem in stored[name].items():
                    files[f"{name}.{ending}"] = pem.encode()
            return cls.of_files(files)
        except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError):
            raise ConfigurationError(f"{path} is damaged: restore it, or destroy the cluster and begin again") from None

    def write(self, path: Path) -> None:
        """Write all of them to one file, so that a kill leaves all or none."""
        stored: dict[str, dict[str, str]] = {}
        for file_name, pem in self.files().items():
            name, _, ending = file_name.partition(".")
            stored.setdefault(name, {})[ending] = pem.decode()
        write_private(path, yaml.safe_dump(stored).encode())

    def files(self) -> dict[str, bytes]:
        """Return them as kubeadm wants them in its certificates folder."""
        key = self.service_account_key
        return {
            **{f"{name}.key": pair.key_pem for name, pair in self.pairs.items()},
            **{f"{name}.crt": pair.certificate_pem for name, pair in self.pairs.items()},
            "sa.key": key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()),
            "sa.pub": key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
        }

    @property
    def authority(self) -> Pair:
        return self.pairs["ca"]

    def admin_kubeconfig(self, name: str, server: str, now: datetime) -> bytes:
        admin = self.authority.issue_client("kubernetes-admin", ADMIN_GROUP, now)
        cluster = {"server": server, "certificate-authority-data": _encoded(self.authority.certificate_pem)}
        user = {"client-certificate-data": _encoded(admin.certificate_pem), "client-key-data": _encoded(admin.key_pem)}
        return kubeconfig(name, cluster, user)


def kubeconfig(name: str, cluster: Json, user: Json) -> bytes:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "admin", "context": {"cluster": name, "user": "admin"}}],
        "current-context": "admin",
    }
    return yaml.dump(config, Dumper=KubernetesDumper).encode()


def _encoded(pem: bytes) -> str:
    return base64.b64encode(pem).decode()
