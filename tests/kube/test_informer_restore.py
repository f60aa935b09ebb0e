"""The informer, when the API server goes back to an earlier state."""

import asyncio
import contextlib

import msgspec
import pytest

from nodesmith.api.core import CONFIG_MAPS
from nodesmith.kube.client import Page
from nodesmith.kube.errors import ApiError, Forbidden, NotFound
from nodesmith.kube.informer import Informer
from tests.support.clock import eventually


class Server:
    """Its watch says nothing, as a real one does of a version that is still to come."""

    def __init__(self):
        self.revision, self.objects = 10, {}
        self.endings = asyncio.Queue()  # for the watch: an error, or None to end it cleanly
        self.answering = asyncio.Event()
        self.answering.set()
        self.refusal = None  # of a list

    def put(self, name, value=""):
        self.revision += 1
        metadata = {"name": name, "uid": name, "resourceVersion": str(self.revision)}
        self.objects[name] = msgspec.json.encode({"metadata": metadata, "data": {"value": value}})
        return CONFIG_MAPS.decode(self.objects[name])

    async def create(self, _resource, _namespace, body):
        return self.put(body["metadata"]["name"])

    async def get(self, _resource, _namespace, name):
        return CONFIG_MAPS.decode(self.objects[name])

    async def patch(self, _resource, _namespace, name, patch, _subresource):
        return self.put(name, patch["data"]["value"])

    async def delete(self, _resource, target):
        self.revision += 1
        del self.objects[target.name]

    async def pages(self, *_):
        await self.answering.wait()
        if self.refusal:
            raise self.refusal
        yield Page(list(self.objects.values()), str(self.revision))

    async def current_version(self, *_):
        return str(self.revision)

    async def watch(self, *_):
        if error := await self.endings.get():
            raise error
        return
        yield


@pytest.fixture
def server():
    return Server()


@pytest.fixture
async def informer(server, clock):
    """It has seen, and done, things that the server has since forgotten."""
    for name in ("same", "edited", "deleted"):
        server.put(name)
    backup = server.revision, dict(server.objects)
    server.put("edited", "later")
    server.put("lost")
    informer = Informer(server, clock, CONFIG_MAPS)
    task = asyncio.create_task(informer.run())
    await informer.synced.wait()
    await informer.delete(informer.get("deleted"))
    server.revision, server.objects = backup
    yield informer
    task.cancel()


async def assert_it_catches_up(informer, server, clock, logs):
    await eventually(lambda: not informer.get("lost"), clock)
    assert {each.name: each for each in informer} == {
        name: CONFIG_MAPS.decode(raw) for name, raw in server.objects.items()
    }
    assert sum("restored" in entry["event"] for entry in logs) == 1


BROKEN = ApiError(0, "no answer")
RESTORES = {
    "the watch broke": (BROKEN, []),
    "the watch ended cleanly": (None, []),
    "the revision has overtaken ours": (BROKEN, ["other"] * 9),
    "an object has the same version again, with other content": (BROKEN, ["edited", *["other"] * 9]),
}


@pytest.mark.parametrize(("ending", "writes"), RESTORES.values(), ids=list(RESTORES))
async def test_it_says_so_once_and_lists_again(informer, server, clock, logs, ending, writes):
    for name in writes:
        server.put(name)
    server.endings.put_nowait(ending)
    await assert_it_catches_up(informer, server, clock, logs)


REQUESTS = {
    "a creation": ("new", lambda informer: informer.create({"metadata": {"name": "new"}})),
    "an update": ("same", lambda informer: informer.update(informer.get("same"), lambda _: {"data": {"value": "x"}})),
    "a direct read": ("edited", lambda informer: informer.refresh("edited")),
}


@pytest.mark.parametrize(("name", "send"), REQUESTS.values(), ids=list(REQUESTS))
async def test_a_reply_from_the_past_shows_at_once_and_ends_a_silent_watch(informer, server, clock, logs, name, send):
    reply = await send(informer)
    assert informer.get(name) == reply
    await assert_it_catches_up(informer, server, clock, logs)


async def test_it_deletes_nothing_between_losing_the_server_and_listing_again(informer, server, clock, logs):
    server.answering.clear()
    server.endings.put_nowait(BROKEN)
    await eventually(lambda: not informer.following)
    with pytest.raises(ApiError, match="listed again"):
        await informer.delete(informer.get("same"))

    server.answering.set()
    await assert_it_catches_up(informer, server, clock, logs)
    await informer.delete(informer.get("same"))
    assert "same" not in server.objects


@pytest.mark.parametrize("answer", [None, Forbidden(403, "refused"), NotFound(404, "not served")])
async def test_it_writes_nothing_while_a_store_that_it_is_decided_with_is_in_doubt(informer, server, clock, answer):
    dependent = Informer(Server(), clock, CONFIG_MAPS)
    dependent.decided_with = [informer]
    server.answering.clear()
    server.endings.put_nowait(BROKEN)
    await eventually(lambda: not informer.following)
    with pytest.raises(ApiError, match="listed again"):
        await dependent.create({"metadata": {"name": "new"}})

    async def is_created():
        with contextlib.suppress(ApiError):
            return await dependent.create({"metadata": {"name": "new"}})

    server.refusal = answer
    server.answering.set()
    await eventually(is_created, clock)


async def test_an_ordinary_outage_is_not_called_a_restore(server, clock, logs):
    for name in ("edited", "deleted", "ours"):
        server.put(name)
    informer = Informer(server, clock, CONFIG_MAPS)
    await informer.relist()
    await informer.delete(informer.get("ours"))
    await server.delete(CONFIG_MAPS, informer.get("deleted"))
    server.put("edited", "later")
    server.put("new")
    await informer.relist()
    assert (sorted(each.name for each in informer), logs) == (["edited", "new"], [])
