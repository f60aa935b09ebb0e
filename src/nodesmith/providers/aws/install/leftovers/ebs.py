"""Decides whether a volume, a snapshot or an image is kept, from the marks that a user may have put on it."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Forbidden
from nodesmith.install.keeping import NOT_MADE
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws.formats import NAME, exactly, listed, tags_of
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.ownership import OWNED, cluster_key, other_cluster_keys

# The EBS CSI driver sets these, as did the plugin before it. Backup tools copy them to their snapshots.
DRIVER_TAGS = ("CSIVolumeName", "CSIVolumeSnapshotName", "kubernetes.io/created-for/pv/name")
BACKUP_TAG, LIFECYCLE_TAG = "aws:backup:source-resource", "aws:dlm:lifecycle-policy-id"
OF_A_COPIED_IMAGE = "Copied for DestinationAmi "  # how EC2 describes the snapshot of any copy, a user's too
LOCK_STATES = ("governance", "compliance-cooloff", "compliance")


async def locked_snapshots(aws: Aws) -> set[str]:
    try:
        locks = await aws.account.collect(
            "DescribeLockedSnapshots", "Snapshots", Filters=[exactly("lock-state", *LOCK_STATES)]
        )
    except Forbidden:  # EC2 itself still refuses to delete what is locked
        return set()
    return {lock["SnapshotId"] for lock in locks}


def volume(leftover: Leftover, described: Json, aws: Aws, infra_id: str) -> Leftover:
    marked, attachments = _by_tags(leftover, described["VolumeId"], described, infra_id), described["Attachments"]
    deleted_with_instance = [attachment for attachment in attachments if attachment.get("DeleteOnTermination")]
    if deleted_with_instance and not (marked.provisioned or marked.keep):
        return leftover  # an ordinary disk of a machine
    # A Machine's volumes have its name. One that is left over has outlived its instance already.
    is_loose = described["State"] == "available"
    left_over = is_loose and NAME in tags_of(described)
    return replace(
        marked,
        provisioned=marked.provisioned or (is_loose and not left_over),  # by hand, for a PersistentVolume
        outlives=left_over or (bool(attachments) and not deleted_with_instance),
        detach=partial(_keep_on_termination, aws, deleted_with_instance[0]) if deleted_with_instance else None,
    )


def snapshot(
    leftover: Leftover,
    described: Json,
    aws: Aws,
    infra_id: str,
    locked: Collection[str],
    boot_snapshot_ids: Collection[str],
) -> Leftover:
    marked = _by_tags(leftover, described["SnapshotId"], described, infra_id)
    is_of_boot_image = described["SnapshotId"] in boot_snapshot_ids or tags_of(described).get(NAME) == _boot_name(
        aws, infra_id
    )
    is_copy = described.get("Description", "").startswith(OF_A_COPIED_IMAGE)
    marked = replace(marked, provisioned=not (is_of_boot_image and is_copy))
    return replace(marked, locked="it is locked") if described["SnapshotId"] in locked else marked


def image(leftover: Leftover, described: Json, infra_id: str) -> Leftover:
    marked = _by_tags(leftover, described["ImageId"], described, infra_id)
    if not is_boot_image(described, infra_id):
        marked = replace(marked, keep=marked.keep or NOT_MADE)
    is_protected = described.get("DeregistrationProtection", "disabled") != "disabled"
    return replace(marked, locked="it has deregistration protection") if is_protected else marked


def is_boot_image(described: Json, infra_id: str) -> bool:
    """Say whether the image is openshift-install's copy, whose snapshot has no tags."""
    return described.get("Name") == f"{infra_id}-master"


def snapshots_of(image: Json) -> list[str]:
    ids = (device.get("Ebs", {}).get("SnapshotId") for device in image.get("BlockDeviceMappings", ()))
    return list(filter(None, ids))


async def mark_snapshots(aws: Aws, boot_snapshot_ids: Collection[str], infra_id: str) -> None:
    """Tag the boot image's snapshots as the cluster's.

    Once the image has gone, only these tags lead to them. openshift-install's destroy sets them too.
    """
    marks = listed({cluster_key(infra_id): OWNED, NAME: _boot_name(aws, infra_id)})
    if boot_snapshot_ids:
        await aws.if_present("ec2", "CreateTags", Resources=sorted(boot_snapshot_ids), Tags=marks)


def _boot_name(aws: Aws, infra_id: str) -> str:
    return f"{infra_id}-ami-{aws.region}"


def _by_tags(leftover: Leftover, resource_id: str, described: Json, infra_id: str) -> Leftover:
    tags, keep = tags_of(described), ""
    if others := other_cluster_keys(tags, infra_id):
        keep = f"it is also tagged {others[0]}"
    elif LIFECYCLE_TAG in tags:
        keep = f"it is a backup by the lifecycle policy {tags[LIFECYCLE_TAG]}"
    return replace(
        leftover,
        ids=(resource_id,),
        provisioned=any(key in tags for key in DRIVER_TAGS),
        keep=keep,
        locked="it is a recovery point, which only AWS Backup can delete" if BACKUP_TAG in tags else "",
    )


async def _keep_on_termination(aws: Aws, attachment: Json) -> None:
    """Have EC2 detach the volume when its instance is terminated, and not delete it."""
    mapping = {"DeviceName": attachment["Device"], "Ebs": {"DeleteOnTermination": False}}
    await aws.if_present(
        "ec2", "ModifyInstanceAttribute", InstanceId=attachment["InstanceId"], BlockDeviceMappings=[mapping]
    )
