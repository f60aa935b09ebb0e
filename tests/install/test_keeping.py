"""What a destroy keeps, and why."""

import pytest

from nodesmith.install.errors import ConfigurationError
from nodesmith.install.keeping import OUTLIVES, UNASKED, UNLISTED, Marks, decide
from nodesmith.install.marks import policy_of, read_marks, write_marks
from nodesmith.install.removal import next_wave
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws.install import INSTALLER
from tests.install.site import persistent_volume, snapshot_content

RETAINED = "the PersistentVolume data has the policy Retain"


def leftover(name="disk", order=1, **facts):
    return Leftover(name=name, remove=None, order=order, **facts)


def said(*objects):
    return Marks(tuple(policy_of(each["kind"], each, INSTALLER) for each in objects))


def volume(policy, handle="vol-1"):
    return persistent_volume("data", policy, {"volumeHandle": handle})


DRIVERS = {"ids": ("vol-1",), "provisioned": True}
IN_TREE = {"kind": "PersistentVolume", "metadata": {"name": "data"}}
IN_TREE["spec"] = {"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}}
CASES = {
    "nothing marked, and the cluster is dead": ({"ids": ("vol-1",)}, Marks(), None),
    "Delete": (DRIVERS, said(volume("Delete")), None),
    "Retain": (DRIVERS, said(volume("Retain")), RETAINED),
    "Retain on a volume made by hand": ({"ids": ("vol-1",)}, said(volume("Retain")), RETAINED),
    "Retain beats Delete": (DRIVERS, said(volume("Retain"), volume("Delete")), RETAINED),
    "a handle that is a path": (DRIVERS, said(volume("Retain", "/groups/G/disks/VOL-1")), RETAINED),
    "an in-tree volume with no policy": (DRIVERS, said(IN_TREE), RETAINED),
    "a retained snapshot": (
        DRIVERS,
        said(snapshot_content("nightly", "Retain", "vol-1")),
        "the VolumeSnapshotContent nightly has the policy Retain",
    ),
    "a retained snapshot inside the volume": (
        DRIVERS,
        said(volume("Delete"), snapshot_content("nightly", "Retain", "vol-1+7")),
        "the VolumeSnapshotContent nightly has the policy Retain",
    ),
    "a snapshot's Delete is not its volume's": (DRIVERS, said(snapshot_content("a", "Delete", "vol-1+7")), UNLISTED),
    "an access point's Delete is not its file system's": (DRIVERS, said(volume("Delete", "vol-1::fsap-1")), UNLISTED),
    "an access point's Delete": (DRIVERS, said(volume("Delete", "fs-1:/path:vol-1")), None),
    "a PersistentVolume that was made anew for a restored disk": (
        {"ids": ("data",), "provisioned": True},
        said(volume("Delete", "disks/data-restored")),
        UNLISTED,
    ),
    "a driver's, and the cluster is dead": (DRIVERS, Marks(), UNASKED),
    "a longer id is another's": (DRIVERS, said(volume("Delete", "vol-12")), UNLISTED),
    "a disk that outlives its machine": ({"outlives": True}, Marks(), OUTLIVES),
    "the same once the machine is gone": ({}, Marks().with_disks([leftover(outlives=True)]), OUTLIVES),
    "a driver attaches every volume so": (DRIVERS | {"outlives": True}, said(volume("Delete")), None),
    "protection beats Delete": (DRIVERS | {"keep": "protected"}, said(volume("Delete")), "protected"),
}


@pytest.mark.parametrize(("facts", "marks", "reason"), CASES.values(), ids=list(CASES))
def test_what_is_marked_is_kept_unless_the_flag_says_otherwise(facts, marks, reason):
    found = [leftover(**facts)]
    verdict = decide(found, marks, delete_kept=False)
    assert (verdict.kept, verdict.steps) == (({"disk": reason}, []) if reason else ({}, found))
    assert decide(found, marks, delete_kept=True).steps == found


def test_a_lock_holds_against_the_flag_and_keeps_all_that_its_resource_needs():
    found = [leftover("vm", locked="locked", needs=("subnet", "gone")), leftover("subnet", needs=("net", "vm"))]
    verdict = decide([*found, leftover("net"), leftover("other")], Marks(), delete_kept=True)
    assert verdict.kept == {"vm": "locked", "subnet": "vm needs it", "net": "subnet needs it"}
    assert [each.name for each in verdict.steps] == ["other"]
    assert not verdict.only_data


def test_nothing_is_deleted_while_a_kept_disk_cannot_be_detached():
    found = [leftover("vm", order=0), leftover(outlives=True, detach=print)]
    steps = decide(found, Marks(), delete_kept=False).steps
    assert [(each.verb, each.remove) for each in next_wave(steps, stuck={"disk"})] == [("detach", print)]


def test_a_kept_machine_keeps_its_disks_attached():
    found = [leftover("vm", keep="protected", needs=("disk",)), leftover(outlives=True, detach=print)]
    assert not decide(found, Marks(), delete_kept=False).steps


def test_marks_are_stored_and_a_damaged_record_is_never_taken_for_an_empty_one(tmp_path):
    path, marks = tmp_path / "record", said(volume("Retain")).with_disks([leftover(outlives=True)])
    path.touch()
    assert read_marks(path) == Marks()
    write_marks(path, marks)
    assert read_marks(path).with_policies(None) == marks
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ConfigurationError, match="record: cannot read"):
        read_marks(path)
