"""What wakes a queue, and the patches that controllers share."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nodesmith.api import conditions
from nodesmith.api.machineset import MachineSetStatus
from nodesmith.kube.meta import Object, ObjectMeta
from nodesmith.kube.patches import status_change, with_finalizer, without_finalizer
from nodesmith.kube.queue import WorkQueue, changed, updated
from nodesmith.kube.store import Store
from tests.support.clock import ManualClock


def thing(owner="a", generation=1, finalizers=()):
    return Object(ObjectMeta(name="x", uid="x", generation=generation, labels={"owner": owner}, finalizers=finalizers))


def owner_of(subject):
    return [subject.metadata.labels["owner"]]


def is_second(subject):
    return subject.metadata.generation == 2


def woken(old, new, **options):
    store, queue, added = Store(), WorkQueue("test", None, ManualClock(), workers=1), []
    queue.watch(store, **options)
    queue.add = added.append
    store._replace("x", old)
    added.clear()
    store._replace("x", new)
    return set(added)


CHANGES = {
    "appears": (None, thing()),
    "moves": (thing(), thing("b")),
    "is edited otherwise": (thing(), thing(generation=2)),
    "goes": (thing(), None),
}
TRIGGERS = {
    "any change": (None, set(CHANGES)),
    "changed": (changed(owner_of), {"appears", "moves", "goes"}),
    "updated": (updated(owner_of), {"appears", "moves"}),
    "updated in any way": (updated(), {"appears", "moves", "is edited otherwise"}),
    "only some new states": (updated(only=is_second), {"is edited otherwise"}),
}


@pytest.mark.parametrize(("trigger", "wakes"), TRIGGERS.values(), ids=list(TRIGGERS))
def test_which_changes_wake_the_queue(trigger, wakes):
    assert {name for name, (old, new) in CHANGES.items() if woken(old, new, when=trigger) == {"x"}} == wakes


@pytest.mark.parametrize("trigger", [changed(owner_of), updated(owner_of)])
@pytest.mark.parametrize(("version", "wakes"), [("9", {"x"}), ("11", set())])
def test_an_object_that_a_restore_took_back_wakes_the_queue_though_its_inputs_are_the_same(trigger, version, wakes):
    def at(version):
        return Object(replace(thing().metadata, resource_version=version))

    assert woken(at("10"), at(version), when=trigger) == wakes


def test_an_object_that_moves_wakes_both_keys():
    assert woken(thing("a"), thing("b"), keys=owner_of) == {"a", "b"}


async def test_objects_that_are_there_already_wake_the_queue_after_the_delay():
    clock, store = ManualClock(), Store()
    store._replace("x", thing())
    queue = WorkQueue("test", None, clock, workers=1)
    queue.watch(store, after=lambda: 2)
    await clock.elapse(1)
    assert not queue.is_pending("x")
    await clock.elapse(1)
    assert queue.is_pending("x")


def test_a_finalizer_is_added_and_removed_once_and_leaves_the_others():
    free, held = thing(finalizers=("theirs",)), thing(finalizers=("theirs", "ours"))
    assert with_finalizer(free, "ours") == {"metadata": {"finalizers": ["theirs", "ours"]}}
    assert without_finalizer(held, "ours") == {"metadata": {"finalizers": ["theirs"]}}
    assert with_finalizer(held, "ours") is None
    assert without_finalizer(free, "ours") is None


def test_a_status_patch_holds_only_what_differs():
    old = MachineSetStatus(replicas=2, ready_replicas=1)
    assert status_change(old, MachineSetStatus(replicas=2, ready_replicas=2)) == {"status": {"readyReplicas": 2}}
    assert status_change(old, old) is None


def test_conditions_that_stay_the_same_need_no_patch():
    earlier, later = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)
    wanted = [conditions.met(conditions.SCALABLE)]
    stored = conditions.patch((), wanted, earlier)["status"]["conditions"]
    assert conditions.patch(stored, wanted, later) is None
    assert conditions.patch(stored, [], later, without=[conditions.SCALABLE]) == {"status": {"conditions": ()}}
