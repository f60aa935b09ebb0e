"""Reading what the cluster says is to be retained, and remembering it for when the cluster is gone."""

import asyncio
import codecs
from pathlib import Path

import msgspec

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.errors import UserError
from nodesmith.install.api import NewCluster
from nodesmith.install.directory import Directory, write_private
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.keeping import Marks, Policy
from nodesmith.install.own_cluster import is_own
from nodesmith.install.platforms import Installer, installer_of
from nodesmith.install.progress import Progress, busy
from nodesmith.install.sweeper import Target
from nodesmith.kube.client import Client, connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.meta import Object, Resource
from nodesmith.specs.model import text_at

PATIENCE = 30  # real seconds, for a cluster that may be gone
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", Object)
SNAPSHOTS = Resource("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "volumesnapshotcontents", Object)
HANDLES = (
    ("spec", "csi", "volumeAttributes", "bucketName"),  # a bucket's volumeHandle is any text
    ("spec", "csi", "volumeHandle"),
    ("status", "snapshotHandle"),
    ("spec", "source", "snapshotHandle"),
)


def policy_of(kind: str, body: Json, installer: Installer) -> Policy:
    """Read what a PersistentVolume or a VolumeSnapshotContent says is to become of its data."""
    paths = [*HANDLES, ("spec", *installer.in_tree_volume)] if installer.in_tree_volume else HANDLES
    stated = text_at(body, "spec", "persistentVolumeReclaimPolicy") or text_at(body, "spec", "deletionPolicy")
    handles = [text_at(body, *path) for path in paths]
    handle = next(filter(None, handles), "")
    return Policy(kind, text_at(body, "metadata", "name") or "", handle, retain=stated != "Delete")


async def ask_cluster(directory: Directory, target: Target, clock: Clock, progress: Progress) -> list[Policy] | None:
    """Return the policy of every volume and snapshot, or None if the cluster does not answer."""
    kubeconfig = directory.kubeconfig
    if not kubeconfig.is_file():
        return None
    infra_id, installer = target.infra_id, installer_of(target.platform)
    try:
        with busy(progress, "the cluster", "asking which volumes are to be retained"):
            credentials = load_credentials(kubeconfig)
            async with asyncio.timeout(PATIENCE), connect(credentials, clock) as client:
                access = await asyncio.to_thread(credentials)
                if await is_own(NewCluster(client, clock, progress), access, directory, infra_id):
                    return [*await _policies(client, VOLUMES, installer), *await _snapshot_policies(client, installer)]
    except (ApiError, UserError, TimeoutError, msgspec.DecodeError) as error:
        progress.say(f"the cluster did not say which volumes are to be retained: {str(error) or 'it timed out'}")
        return None
    progress.warn(
        f"{kubeconfig} leads to a cluster that is not known to be {infra_id}, so its reclaim policies do not count: "
        "check its context"
    )
    return None


async def _policies(client: Client, resource: Resource[Object], installer: Installer) -> list[Policy]:
    return [
        policy_of(resource.kind, msgspec.json.decode(item, type=Json), installer)
        async for page in client.pages(resource, "", {})
        for item in page.items
    ]


async def _snapshot_policies(client: Client, installer: Installer) -> list[Policy]:
    try:
        return await _policies(client, SNAPSHOTS, installer)
    except NotFound:  # snapshots are an add-on
        return []


def read_marks(path: Path) -> Marks:
    """Return what an earlier destroy stored. A missing or empty file holds no marks."""
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip() if path.exists() else b""
        return msgspec.json.decode(content, type=Marks) if content else Marks()
    except (OSError, msgspec.DecodeError) as error:
        raise ConfigurationError(f"{path}: cannot read what an earlier destroy noted to keep: {error}") from None


def write_marks(path: Path, marks: Marks) -> None:
    write_private(path, msgspec.json.encode(marks, order="deterministic"))
