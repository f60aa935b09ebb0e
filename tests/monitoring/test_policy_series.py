"""The series of rollouts, holds and fallbacks, from objects that are written here."""

from nodesmith.api.holds import HOLD_ANNOTATION
from nodesmith.metrics import Registry
from nodesmith.operator.monitor import exposition
from nodesmith.operator.policy_metrics import export_policies
from tests.insight.pool import BACKOFF, COMPLETE, HOLD, Pool, held_since, unmet
from tests.monitoring.scraping import Scrape
from tests.support.objects import NOW, ago


async def scrape(pool):
    registry = Registry()
    with registry.collecting():
        export_policies(pool)
    return Scrape((await exposition(registry)).decode())


def by(label, series):
    return {each.labels[label]: each.value for each in series}


async def test_a_rollout_has_one_state_and_its_counts():
    pool = Pool()
    conditions = unmet("QuorumAtRisk"), unmet("BackingOff", kind="FallbacksReturned")
    pool.govern(*conditions, entry=BACKOFF | {"started": ago(60)}, available=3, outdated=2, kept=1)
    seen = await scrape(pool)
    states = by("reason", seen.series("nodesmith_rollout_state", name="pool"))
    assert (states["QuorumAtRisk"], states["Halted"], sum(states.values())) == (1, 0, 1)
    counts = by("state", seen.series("nodesmith_rollout_machines"))
    assert counts == {"updated": 1, "available": 3, "outdated": 2, "kept": 1, "held": 0}
    assert seen.value("nodesmith_rollout_replicas") == 3
    assert seen.value("nodesmith_rollout_started_timestamp_seconds") == NOW.timestamp() - 60
    assert seen.value("nodesmith_fallback_return_tries") == 2


async def test_a_pool_at_rest_has_zeroes_and_no_times():
    pool = Pool()
    pool.govern(COMPLETE)
    pool.add("m1")
    seen = await scrape(pool)
    assert seen.value("nodesmith_machines_held") == seen.value("nodesmith_machines_on_fallback") == 0
    assert not [each for each in seen.samples if each.name.startswith("nodesmith") and "timestamp" in each.name]


async def test_holds_and_fallbacks_have_series_for_a_set_and_not_for_each_machine():
    pool = Pool()
    fallen = {"providerStatus": {"nodesmith": {"existence": "Seen", "fallback": {"onDemand": True}}}}
    timed = {HOLD_ANNOTATION: ago(-60)}
    for number in range(20):
        pool.add(f"m{number}", annotations=HOLD, status=held_since(number) | fallen)
    pool.add("timed", annotations=timed, status=held_since(500))
    pool.add("timed-but-for-its-node", annotations=timed, node={"annotations": HOLD}, status=held_since(100))
    pool.add("going", annotations=HOLD, status=held_since(900) | fallen, deletionTimestamp=ago(1))
    seen = await scrape(pool)
    assert by("machineset", seen.series("nodesmith_machines_held")) == {"a": 22}
    assert by("machineset", seen.series("nodesmith_machines_on_fallback")) == {"a": 20}
    oldest = by("ends", seen.series("nodesmith_oldest_hold_timestamp_seconds", machineset="a"))
    assert oldest == {"false": NOW.timestamp() - 100, "true": NOW.timestamp() - 500}
