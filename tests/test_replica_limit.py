"""Every way in refuses a MachineSet that is larger than the limit, and admits one that is at it."""

import pytest
import yaml

from nodesmith.admission.webhook.server import _verdict
from nodesmith.api.autoscaling import MACHINE_AUTOSCALERS, MAX_SIZE
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.errors import UserError
from nodesmith.sandbox.scenario import load_scenario
from tests.admission.samples import machine_autoscaler, machine_set, reviewer, spec
from tests.check.driver import problems
from tests.support.cluster import name_of, patched

LIMIT = 10_000


def sized(replicas, **patch):
    stored, _ = reviewer().default(machine_set(spec("aws"), **patch))
    return patched(stored, {"spec": {"replicas": replicas}})


def bounded(maximum):
    return sized(1, metadata={"annotations": {MAX_SIZE: str(maximum)}})


VERDICTS = {  # the object, and whether it is admitted
    "replicas at the limit": (sized(LIMIT), True),
    "replicas past it": (sized(LIMIT + 1), False),
    "two billion": (sized(2_000_000_000), False),
    "a bound by hand at the limit": (bounded(LIMIT), True),
    "a bound by hand past it": (bounded(LIMIT + 1), False),
    "an autoscaler's minimum past it": (machine_autoscaler("w", minReplicas=LIMIT + 1, maxReplicas=LIMIT + 1), False),
    "an autoscaler's maximum past it, which is lowered": (machine_autoscaler("w", maxReplicas=LIMIT + 1), True),
}


@pytest.mark.parametrize(("body", "admitted"), VERDICTS.values(), ids=list(VERDICTS))
def test_check_and_the_webhook_agree_on_the_limit(body, admitted):
    reply = _verdict(reviewer().validate(body))
    assert reply["allowed"] is admitted
    assert admitted or "10,000" in reply["status"]["message"]
    assert any(severity == "error" for severity, _, _ in problems(body)) is not admitted


def test_a_stored_set_past_the_limit_can_still_be_edited():
    assert reviewer().validate(sized(LIMIT + 1, metadata={"labels": {"a": "b"}}), sized(LIMIT + 1)) == []


@pytest.mark.parametrize("replicas", [LIMIT + 1, 2e9])
def test_the_sandbox_refuses_before_it_starts(tmp_path, replicas):
    (tmp_path / "set.yaml").write_text(yaml.safe_dump(sized(replicas)))
    with pytest.raises(UserError, match=r"set.yaml:\d+: spec.replicas: .*10,000"):
        load_scenario([tmp_path])


async def test_a_set_scaled_past_the_limit_keeps_its_machines_until_it_is_corrected(world):
    await world.add_set("workers", 1)
    [before] = await world.until_fleet(["Provisioned"])
    await world.scale("workers", 2_000_000_000)

    async def refused():
        assert [*map(name_of, await world.admin.list(MACHINES))] == [name_of(before)]
        return "10,000" in str((await world.admin.get(MACHINE_SETS, "workers"))["status"]["conditions"])

    await world.until(refused)
    await world.scale("workers", 2)
    await world.until_fleet(["Provisioned"] * 2)


async def test_an_autoscaler_is_never_told_that_it_may_pass_the_limit(world):
    await world.add_set("workers", 0)
    await world.admin.create(MACHINE_AUTOSCALERS, machine_autoscaler("workers", maxReplicas=2_000_000_000))
    found = await world.until_object(
        MACHINE_SETS, "workers", lambda s: MAX_SIZE in s["metadata"].get("annotations", {})
    )
    assert found["metadata"]["annotations"][MAX_SIZE] == str(LIMIT)
