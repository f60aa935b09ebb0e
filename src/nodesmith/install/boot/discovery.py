"""The installer's first contact with a kubeadm cluster: it fetches the authorities as a joining master does."""

import base64
import contextlib
import hmac
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import yaml

from nodesmith.api.core import CONFIG_MAPS, Json
from nodesmith.clock import Clock
from nodesmith.install.api import NewCluster
from nodesmith.install.boot import uploaded_keys
from nodesmith.install.boot.join_secret import JoinSecret
from nodesmith.install.boot.keys import Keys, kubeconfig
from nodesmith.install.directory import write_private
from nodesmith.install.errors import BootstrapError
from nodesmith.install.progress import Progress
from nodesmith.install.waiting import API_MINUTES
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.specs.model import lookup, text_at
from nodesmith.userdata import cluster_info

CLUSTER_INFO = CONFIG_MAPS.path(cluster_info.NAMESPACE, cluster_info.NAME)
UPLOAD_MINUTES = 20


async def fetch_keys(server: str, secret: JoinSecret, clock: Clock, progress: Progress) -> Keys:
    """Fetch the keys from the first master. The token is sent only to a server whose authority was signed with it."""
    async with _connected({"server": server, "insecure-skip-tls-verify": True}, {}, clock, progress) as stranger:
        authority = await _signed_authority(stranger, secret)
    trusted = {"server": server, "certificate-authority-data": authority}
    async with _connected(trusted, {"token": secret.token}, clock, progress) as cluster:
        return uploaded_keys.decrypted(await _finished_upload(cluster), secret)


def is_signed(content: str, signature: str, secret: JoinSecret) -> bool:
    """Check the detached HS256 signature that Kubernetes puts in cluster-info for each bootstrap token."""
    header, _, given = signature.partition("..")
    signed = f"{header}.{_base64url(content.encode())}"
    expected = _base64url(hmac.digest(secret.token_secret.encode(), signed.encode(), "sha256"))
    return hmac.compare_digest(given.encode(), expected.encode())


async def _signed_authority(stranger: NewCluster, secret: JoinSecret) -> str:
    content = ""

    async def obstacle() -> str | None:
        nonlocal content
        info = await stranger.read(CLUSTER_INFO)
        content = text_at(info, "data", "kubeconfig") or ""
        signature = text_at(info, "data", f"jws-kubeconfig-{secret.token_id}") or ""
        if is_signed(content, signature, secret):
            return None
        return "it answers, but does not know this directory's join token yet"

    await stranger.until("the first master's API", API_MINUTES, obstacle, BootstrapError)
    return str(yaml.safe_load(content)["clusters"][0]["cluster"]["certificate-authority-data"])


async def _finished_upload(cluster: NewCluster) -> Json:
    uploaded: Json = {}

    async def obstacle() -> str | None:
        nonlocal uploaded
        uploaded = await cluster.read(uploaded_keys.PATH)
        # The boot removes the Secret's owner last of all. Until then it may start over, and make the token again.
        if uploaded and not lookup(uploaded, "metadata", "ownerReferences"):
            return None
        return "kubeadm init is not done; if this lasts, its console log says why"

    await cluster.until("the first master to finish", UPLOAD_MINUTES, obstacle, BootstrapError)
    return uploaded


@contextlib.asynccontextmanager
async def _connected(cluster: Json, user: Json, clock: Clock, progress: Progress) -> AsyncIterator[NewCluster]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kubeconfig")
        write_private(path, kubeconfig("new", cluster, user))
        async with connect(load_credentials(path), clock) as client:
            yield NewCluster(client, clock, progress)


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
