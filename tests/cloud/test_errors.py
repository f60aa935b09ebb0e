import asyncio
import contextlib
import copy
import pickle
import traceback
from dataclasses import FrozenInstanceError, fields, replace

import pytest

from nodesmith.clock import stated_delay
from nodesmith.cloud.errors import SPEC_FIELD, CloudError, Forbidden, MissingInput, NoInstance, Transient
from nodesmith.specs.model import invalid

FACTS = {
    "field": (*SPEC_FIELD, "disks", 0, "image"),
    "hint": "name another",
    "code": "Gone",
    "absent": True,
    "permission": "images.get",
    "secret": ("ns", "key"),
    "retry_after": 3,
    "ends_attempt": True,
}


def facts_of(error):
    return {field.name: getattr(error, field.name) for field in fields(error)}


def test_the_message_is_made_of_field_problem_and_hint():
    assert str(Transient("no answer")) == "no answer"
    error = invalid("disks[0].image", "does not exist", "name another")
    assert error.field == FACTS["field"]
    assert error.explanation == "does not exist; name another"
    assert str(error) == "spec.providerSpec.value.disks[0].image: does not exist; name another"
    assert error.with_hint("or wait").hint == "name another; or wait"


@pytest.mark.parametrize("cause", [CloudError, Forbidden, NoInstance])
@pytest.mark.parametrize("name", ["problem", *FACTS, "args", "reason", "misspelt"])
def test_nothing_can_be_assigned(cause, name):
    with pytest.raises(FrozenInstanceError):
        setattr(cause("refused"), name, 1)


@pytest.mark.parametrize("cause", [Forbidden, NoInstance])
def test_a_copy_keeps_every_field(cause):
    error = cause("refused", **FACTS)
    reworded, recast = replace(error, problem="denied"), error.recast(MissingInput)
    assert (type(reworded), facts_of(reworded)) == (cause, {"problem": "denied", **FACTS})
    assert (type(recast), facts_of(recast)) == (MissingInput, {"problem": "refused", **FACTS})


@pytest.mark.parametrize("cause", [Forbidden, NoInstance])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))])
def test_python_can_copy_an_error(cause, duplicate):
    for error in (cause("refused", **FACTS), cause(problem="refused", **FACTS)):
        twin = duplicate(error)
        assert twin is not error
        assert (type(twin), facts_of(twin)) == (cause, {"problem": "refused", **FACTS})


@pytest.mark.parametrize("cause", [CloudError, Transient])
def test_an_error_passes_through_context_managers_with_its_cause_and_notes(cause):
    @contextlib.contextmanager
    def noting():
        try:
            yield
        except CloudError as error:
            error.add_note("while launching")
            raise

    with pytest.raises(cause) as raised, contextlib.ExitStack() as stack, noting():  # noqa: PT012
        stack.enter_context(noting())
        raise cause("no answer", hint="wait") from OSError("reset")
    told = "".join(traceback.format_exception(raised.value))
    assert "OSError: reset" in told
    assert "no answer; wait\nwhile launching" in told


async def test_waiters_in_a_task_group_can_share_one_error():
    shared, error = asyncio.get_running_loop().create_future(), Transient("no answer")
    shared.set_exception(error)

    async def wait():
        async with contextlib.AsyncExitStack():
            await shared

    async def wait_twice():
        async with asyncio.TaskGroup() as group:
            group.create_task(wait())
            group.create_task(wait())

    with pytest.raises(ExceptionGroup) as raised:
        await wait_twice()
    assert raised.value.exceptions == (error, error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after": "0"}, 0),
        ({"Retry-After": "Fri, 01 Jan 2027 00:00:00 GMT"}, None),
        ({"Retry-After": "-1"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_seconds(headers, seconds):
    assert stated_delay(headers) == seconds
