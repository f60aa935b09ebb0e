"""However long a user's text is, what quotes it stays short, and keeps its advice."""

import json
import subprocess
import sys

import pytest
import yaml

from nodesmith.admission.webhook.server import _verdict
from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.cloud.errors import Unauthorized, redacted
from nodesmith.cloud.provider import CONSOLE_BYTES
from nodesmith.controllers.machine.reports import obstacle
from nodesmith.insight.console_log import tail
from nodesmith.kube.events import EVENTS
from tests.admission.samples import machine, reviewer, spec
from tests.check.driver import check
from tests.support.cluster import condition, name_of
from tests.support.objects import NOW

WORD, WORDS = "x" * 1_000_000, "x " * 500_000
SMALL = 20_000  # characters, for a whole status, log or reply


@pytest.mark.parametrize("text", [WORD, WORDS], ids=["one word", "many words"])
def test_a_condition_keeps_its_start_and_its_advice(text):
    message = obstacle(conditions.SETTLED, Unauthorized(f"RunInstances: {text} is not allowed")).message
    assert len(message) <= conditions.MAX_MESSAGE_LENGTH
    assert message.startswith("RunInstances: x")
    assert message.endswith("is not allowed (retrying; check the credentials Secret and its permissions)")


def test_a_true_condition_is_cut_too_and_then_rests():
    wanted = [Condition("Any", "True", message=WORDS)]
    [stored] = conditions.merged([], wanted, NOW)
    assert len(stored.message) <= conditions.MAX_MESSAGE_LENGTH
    assert conditions.merged([stored], wanted, NOW.replace(year=2099)) == (stored,)


def test_a_secret_is_redacted_wherever_the_cut_falls():
    secret = "QQQQ QQQQ QQQQ QQQQ"
    for before in range(0, 3000, 7):
        error = Unauthorized(f"{WORDS[:before]}{secret}{WORDS[: 3000 - before]}")
        assert "Q" not in obstacle(conditions.SETTLED, Unauthorized(redacted(str(error), [secret]))).message


def test_a_console_log_does_not_begin_in_the_middle_of_a_secret():
    kept = "456789abcdef ".ljust(CONSOLE_BYTES - len("\nlogin:"), ".") + "\nlogin:"
    assert tail(f"join abcdef.0123{kept}") == tail(kept) == ["login:"]


@pytest.mark.parametrize("cloud", ["aws", *(pytest.param(each, marks=pytest.mark.full) for each in ("azure", "gcp"))])
async def test_a_huge_instance_type_fails_its_machine_in_few_words(world):
    await world.add_set("workers", 1, {world.backend.type_field: WORD})
    [failed] = await world.until_fleet(["Failed"])
    assert world.backend.type_field in failed["status"]["errorMessage"]
    assert condition(failed, "Settled")["message"].endswith("delete the Machine to replace it)")
    await world.until_event("FailedCreate")
    held = await world.until_reason("workers", "MachinesUnblocked", "InvalidConfiguration", resource=MACHINE_SETS)
    assert "delete the Machine to replace it" in held["message"]
    for said in (failed["status"], await world.admin.list(EVENTS), world.logs):
        assert len(json.dumps(said, default=str)) < SMALL
    await world.scale("workers", 0)
    await world.until_gone(name_of(failed))


async def test_a_plan_too_large_to_store_fails_its_machine(world):
    await world.add_machine("m1", {"loadBalancers": [{"name": WORD, "type": "network"}]})
    failed = await world.until_phase("m1", "Failed")
    assert len(json.dumps(failed["status"])) < SMALL
    assert await world.backend.leftovers() == []
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1")


LONG_FIELDS = {
    "a value": machine(spec("aws", {"placement": {"tenancy": WORD}})),
    "a key": machine(spec("aws", {WORD: 1})),
    "a name": machine(spec("aws"), name=WORD.upper()),
}


@pytest.mark.parametrize("body", LONG_FIELDS.values(), ids=list(LONG_FIELDS))
def test_check_and_the_webhook_answer_briefly(body):
    for output in ("text", "json"):
        said = check("-", "-o", output, stdin=json.dumps(body)).stdout
        assert "[...]" in said
        assert len(said) < SMALL
    assert len(json.dumps(_verdict(reviewer().validate(body)))) < SMALL


@pytest.mark.full
def test_a_fatal_error_is_one_short_line(tmp_path):
    (tmp_path / "set.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "kind": WORD}))
    ended = subprocess.run([sys.executable, "-m", "nodesmith", "sandbox", tmp_path], capture_output=True, text=True)
    assert len(ended.stderr) < SMALL
    assert ended.stderr.endswith("add one, or give no files for a demo\n")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_log_line_is_short(log_format):
    program = (
        "import logging, structlog; from nodesmith.cli.logs import *;"
        f"configure_logging(LogFormat('{log_format}')); text = 'x' * 10**6 + ' the end';"
        "structlog.get_logger().warning(text, error=ValueError(text)); logging.warning(text)"
    )
    log = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr
    assert len(log) < SMALL
    assert log.count("the end") == 3
