import asyncio

import msgspec
import pytest

from nodesmith.api.core import CONFIG_MAPS
from nodesmith.kube import client as client_module
from nodesmith.kube.client import WatchEvent
from nodesmith.kube.errors import NotFound, api_error
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Object, Resource, Struct
from tests.support.clock import eventually


@pytest.fixture
async def follow():
    tasks = []

    async def start(informer):
        tasks.append(asyncio.create_task(informer.run()))
        await informer.synced.wait()
        return informer

    yield start
    for task in tasks:
        task.cancel()


@pytest.fixture
def informer(admin, clock):
    return Informer(admin.client, clock, CONFIG_MAPS, admin.namespace)


async def add(admin, name, **data):
    return await admin.create(CONFIG_MAPS, {"metadata": {"name": name}, "data": data})


def names(objects):
    return sorted(each.name for each in objects)


async def test_it_lists_in_pages_then_follows_changes_into_its_indexes(admin, informer, follow, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        await add(admin, name, colour="red")
    by_colour = informer.index(lambda config_map: [config_map.data.get("colour")])
    assert names(await follow(informer)) == list("abcde")

    await admin.patch(CONFIG_MAPS, "a", {"data": {"colour": "blue", "large": "x" * 900_000}})
    await admin.delete(CONFIG_MAPS, "b")
    await eventually(lambda: names(by_colour["red"]) == list("cde"))
    assert names(by_colour["blue"]) == ["a"]


async def test_an_expired_watch_is_relisted_and_what_it_missed_is_reported(admin, informer, follow, monkeypatch):
    for name in ("deleted", "replaced", "same"):
        await add(admin, name)
    expired, watch = asyncio.Event(), admin.client.watch

    async def expiring(*arguments):
        if not expired.is_set():
            await expired.wait()
            raise api_error(b'{"code": 410}')
        async for event in watch(*arguments):
            yield event

    monkeypatch.setattr(admin.client, "watch", expiring)
    changes = []
    (await follow(informer)).on_change(lambda old, new: changes.append((old and old.name, new and new.name)))
    changes.clear()
    for name in ("deleted", "replaced"):
        await admin.delete(CONFIG_MAPS, name)
    await add(admin, "replaced")
    expired.set()

    await eventually(lambda: len(changes) >= 3)
    assert changes == [("deleted", None), ("replaced", None), (None, "replaced")]


async def test_a_watch_resumes_from_its_last_bookmark(admin, clock, informer, follow, monkeypatch):
    versions = []

    async def bookmarking(_resource, _namespace, _selectors, version):
        versions.append(version)
        yield WatchEvent("BOOKMARK", msgspec.Raw(b'{"metadata": {"resourceVersion": "987654321"}, "data": {"a": 1}}'))

    async def as_far_as_the_bookmark(*_arguments):
        return "987654321"

    monkeypatch.setattr(admin.client, "watch", bookmarking)
    monkeypatch.setattr(admin.client, "current_version", as_far_as_the_bookmark)
    await follow(informer)
    await eventually(lambda: len(versions) > 1, clock)
    assert (versions[1], list(informer)) == ("987654321", [])


async def test_own_writes_show_at_once_and_a_late_watch_does_not_undo_them(admin, informer, follow):
    await informer.relist()
    kept = await informer.create({"metadata": {"name": "kept"}, "data": {"n": "1"}})
    await informer.update(kept, lambda _: {"data": {"n": "2"}})
    await informer.delete(await informer.create({"metadata": {"name": "gone"}}))
    seen = []
    informer.on_change(lambda _, new: seen.append((new.name, new.data)))

    await add(admin, "last")
    await follow(informer)
    await eventually(lambda: informer.get("last"))
    assert seen == [("kept", {"n": "2"}), ("last", {})]


async def test_an_update_starts_over_from_what_someone_else_wrote(admin, informer):
    await add(admin, "a", log="")
    await informer.relist()
    await admin.patch(CONFIG_MAPS, "a", {"data": {"log": "theirs"}})

    updated = await informer.update(informer.get("a"), lambda latest: {"data": {"log": latest.data["log"] + "+ours"}})
    assert updated.data == {"log": "theirs+ours"}


async def test_a_namesake_is_neither_updated_nor_deleted(admin, informer):
    original = await informer.create({"metadata": {"name": "a"}})
    await admin.delete(CONFIG_MAPS, "a")
    namesake = await add(admin, "a")

    with pytest.raises(NotFound):
        await informer.update(original, lambda _: {"data": {"n": "1"}})
    await informer.delete(original)
    assert await admin.get(CONFIG_MAPS, "a") == namesake


class Choice(Struct, frozen=True):
    answer: bool = False


class Picky(Object, frozen=True):
    data: Choice = Choice()


async def test_an_unreadable_object_spoils_no_other(admin, clock, follow, logs):
    await add(admin, "bad", answer="maybe")
    await add(admin, "good")
    picky = Informer(admin.client, clock, Resource("v1", "ConfigMap", "configmaps", Picky), admin.namespace)
    assert names(await follow(picky)) == ["good"]
    assert logs[0]["name"] == "bad"


async def test_a_spell_of_404s_empties_nothing(admin, clock, informer, follow, monkeypatch):
    await add(admin, "a")
    await informer.relist()
    refusals = []

    async def not_found(*_arguments):
        refusals.append(api_error(b"<html>", 404))
        raise refusals[-1]
        yield

    with monkeypatch.context() as outage:
        outage.setattr(admin.client, "watch", not_found)
        outage.setattr(admin.client, "pages", not_found)
        await follow(informer)
        await eventually(lambda: len(refusals) > 2, clock)
        assert names(informer) == ["a"]
    await add(admin, "b")
    await eventually(lambda: names(informer) == ["a", "b"], clock)


async def test_removing_the_last_finalizer_is_not_taken_for_a_restore(admin, informer, follow, logs):
    """The reply to that write keeps the object's old version."""
    await follow(informer)
    held = await informer.create({"metadata": {"name": "a", "finalizers": ["example.test/hold"]}})
    await informer.delete(held)
    await informer.update(held, lambda _: {"metadata": {"finalizers": None}})
    await informer.delete(await informer.create({"metadata": {"name": "b"}}))
    await eventually(lambda: not names(informer))
    assert logs == []
