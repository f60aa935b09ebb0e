"""Plays one schedule: the storm, then calm until the fleet converges, then a scale-down to nothing."""

import asyncio
import contextlib
import inspect
import random
import time

from nodesmith.api.core import PODS
from nodesmith.kube.credentials import load_credentials
from tests.chaos.backups import Backups
from tests.chaos.casualties import Casualties
from tests.chaos.deletions import Deletions
from tests.chaos.fleet import Fleet
from tests.chaos.gateway import Gateway
from tests.chaos.ledger import Ledger
from tests.chaos.processes import Processes
from tests.chaos.replacements import Replacements
from tests.chaos.saboteur import Saboteur
from tests.chaos.schedule import LONGEST_FAULT
from tests.support.clock import PATIENCE
from tests.support.cluster import controller_kubeconfig
from tests.support.orphans import add_policy, set_ids_apart

STORM_STEP = 3  # seconds on the clock
LEADERS_STEP, LONE_STEP = 4, 10  # in the calm; a longer step would cost a leader its Lease
BUDGET_HOLDS = 20  # seconds into the calm
QUIET, LONGEST_WAIT = 40, 200  # seconds for which the operator watches a rollout stand still, and watches at most
CONVERGES_WITHIN = 3000  # seconds on the clock: a rollout's rounds may each wait out a backoff and a lagging read
ORPHAN_STEP = 150
ORPHANS_GO_WITHIN = 2700  # seconds on the clock: the first scan, a grace period, and the scan after it
NAP = 0.002
SHORT_WAIT = 0.3


class Storm:
    def __init__(self, world, schedule, gateway, happened):
        self._world, self._clock, self._schedule, self._gateway = world, world.clock, schedule, gateway
        self._processes = Processes(world, gateway, schedule.elected)
        self._happened, breaches = happened, []
        self._fleet = fleet = Fleet(world, schedule, gateway, breaches, happened)
        self._ledger = Ledger(world, schedule, fleet, breaches)
        self._replacements = Replacements(world.clock, schedule, fleet, breaches, happened)
        self._deletions = gateway.judge = Deletions(world.admin, fleet, self._replacements, breaches, happened)
        self._saboteur = Saboteur(world, schedule.cloud, gateway, self._processes, happened)
        self._backups = Backups(world, gateway, fleet, self._ledger, self._deletions, happened)
        casualties = Casualties(world, fleet, self._ledger, happened)
        operators = fleet, fleet.masters, fleet.neighbour, fleet.holds, fleet.changes
        self._actors = *operators, casualties, self._saboteur, self._backups
        self._calm_step = LEADERS_STEP if schedule.elected else LONE_STEP
        self._writes_seen = self._cloud_calls = 0
        if proxy := getattr(world.backend, "proxy", None):
            proxy.answer = self._counted(proxy.answer)
        self._observing = asyncio.Lock()

    def _counted(self, answer):
        """A back end in another process works while this one is idle."""

        async def counted(call):
            short = call.action != "WaitForUpdatesEx"
            self._cloud_calls += short
            try:
                return await answer(call)
            finally:
                self._cloud_calls -= short

        return counted

    async def play(self):
        if self._schedule.cloud == "aws":
            set_ids_apart(self._world.backend.ec2)
        await self._fleet.create()
        if self._schedule.orphans == "early":
            await add_policy(self._world)
        self._world.backend.traffic.after_change = self._after_cloud_change
        try:
            if self._schedule.established:
                await self._converge()
            await self._rage()
            await self._calm_down()
            if self._schedule.orphans:
                await self._collect_orphans()
            await self._empty()
        finally:
            self._world.backend.traffic.after_change = None
            await self._processes.close()
            await self._world.admin.delete(PODS, gracePeriodSeconds=0)

    async def _calm_down(self):
        self._saboteur.disarm()
        self._processes.wanted = 1  # a standby's polling would be most of the cost from here on
        for name in self._fleet.neighbour.copies:
            await self._fleet.delete(name)
        for _ in range(BUDGET_HOLDS // self._calm_step):
            await self._tick(self._calm_step)
        await self._watch_pods()
        await self._fleet.relax_budget()
        if self._fleet.needs_mending:
            await self._until_quiet()
            self._processes.kill(self._processes.leader)  # what holds a rollout back must outlast the process
            await self._until_quiet()
            if any(step.name == "retry" for step in self._schedule.steps):
                await self._retry()
            await self._fleet.mend()
        await self._converge()
        await self._ledger.check_at_rest()
        self._fleet.changes.note_outcome()

    async def _retry(self):
        """Halt the rollout on its broken successors and retry it. With no fault in the way, they must go."""
        changes = self._fleet.changes
        await self._fleet.holds.resume()
        async with contextlib.asynccontextmanager(changes.lose_patience)():
            await self._until_quiet()
            broken = self._replacements.broken_successors()
            await changes.retry()
            await self._until_quiet()
            left = broken & self._replacements.broken_successors()
            assert not left, f"retry: {sorted(left)} outlived the retry"
        if broken:
            self._happened.add("a halted rollout that was retried")

    async def _until_quiet(self):
        """Let a rollout go as far as it will, now that no fault or budget is in its way."""
        quiet = 0
        for _ in range(LONGEST_WAIT // self._calm_step):
            quiet = 0 if await self._tick(self._calm_step) else quiet + self._calm_step
            if quiet >= QUIET:
                return

    async def _collect_orphans(self):
        """What a restore lost must stay. Where there is no such instance, a leak is made, and that must go."""
        if self._schedule.orphans == "late":
            await add_policy(self._world)
            await self._tick(self._calm_step)
        if self._ledger.running & self._fleet.forgotten.keys():
            await self._linger(lambda: True)
            self._happened.add("a lost instance under a policy that deletes orphans")
            return
        leaked = await self._fleet.abandon_machine()
        await self._converge()
        trap = self._saboteur.kill_after if self._schedule.seed % 2 else self._saboteur.lose_reply
        await trap("cloud", 1)
        await self._linger(lambda: leaked in self._ledger.running)
        assert leaked not in self._ledger.running, f"leak: the orphaned instance of {leaked} was never deleted"
        self._happened.add("an orphan deleted")

    async def _linger(self, is_needed):
        for _ in range(ORPHANS_GO_WITHIN // ORPHAN_STEP):
            if not is_needed():
                return
            await self._tick(ORPHAN_STEP)
            await self._observe()

    async def _empty(self):
        await self._fleet.give_up_everything()
        await self._backups.remove_forgotten()
        await self._converge()
        # An orphan's side resources follow it a scan at a time, and after a kill they serve their own grace period.
        for _ in range(2 * ORPHANS_GO_WITHIN // ORPHAN_STEP):
            if self._schedule.orphans and await self._ledger.leftovers():
                await self._tick(ORPHAN_STEP)
        await self._ledger.check_emptied()

    async def _observe(self):
        async with self._observing:
            await self._ledger.observe()

    async def _after_cloud_change(self, _action):
        lost = self._saboteur.loses_reply("cloud", self._processes.leader)
        await self._observe()
        if lost:
            raise asyncio.CancelledError  # on which the server closes the connection without a word

    async def _rage(self):
        """Times count ticks, so that a slow host plays the same order."""
        steps, repairs, now = list(self._schedule.steps), [], 0
        while steps or repairs or now < self._schedule.steps[-1].at + 3 * STORM_STEP:
            while steps and steps[0].at <= now:
                step = steps.pop(0)
                actor = next(each for each in self._actors if hasattr(each, step.name))
                action = getattr(actor, step.name)(*step.arguments)
                if inspect.isasyncgen(action):
                    await anext(action)
                    repairs.append((now + step.lasts, action))
                else:
                    await action
            for due in [each for each in repairs if each[0] <= now]:
                repairs.remove(due)
                await anext(due[1], None)
            seconds = STORM_STEP if now < self._schedule.steps[-1].at + LONGEST_FAULT else self._calm_step
            await self._tick(seconds)
            now += seconds

    async def _converge(self):
        await self._look()
        for tick in range(CONVERGES_WITHIN // self._calm_step):
            if await self._tick(self._calm_step) or not tick:
                await self._fleet.resume_a_halted_rollout()
                if not await self._fleet.unconverged():
                    return
        await self._look()
        problem = await self._fleet.unconverged()
        assert not problem, f"stuck: {problem}; the policy says {await self._fleet.account()}"

    async def _tick(self, seconds):
        """Returns whether the controllers or the Nodes wrote anything."""
        self._processes.supervise()
        reported = await self._fleet.kubelets.report()
        reported |= await self._fleet.agents.act(self._fleet.machines)
        self._clock.advance(seconds)
        await self._until_idle()
        for _ in range(4):  # waits that only gather work should not each take a whole tick
            wait = min((timer.due for timer in self._clock.timers), default=float("inf")) - self._clock.monotonic()
            if wait > SHORT_WAIT:
                break
            self._clock.advance(max(wait, 0))
            await self._until_idle()
        self._fleet.kubelets.end_tick()
        news = self._gateway.written[self._writes_seen :]
        self._writes_seen += len(news)
        for path, body in news:
            self._deletions.judge_write(path, body)
        if news or reported:
            await self._look()
        if any("/pods/" in path for path, _ in news):
            await self._watch_pods()
        self._fleet.holds.end_tick()
        self._ledger.check()
        return bool(news or reported)

    async def _look(self):
        if self._schedule.masters or self._fleet.revived:
            await self._observe()  # an instance may end some time after the call that asked for it
        await self._fleet.look(self._ledger.running)
        self._deletions.count_replacements(self._fleet.machines)
        self._replacements.look(self._fleet.machines)

    async def _watch_pods(self):
        for pod in await self._fleet.evicted_pods():
            assert not self._fleet.protecting, f"eviction: the pod {pod} was removed against its budget"
            await self._fleet.forget_pod(pod)

    async def _until_idle(self):
        """A jump of the clock during a call makes it a slow call, and many would outlast any provider's read lag."""
        deadline = time.monotonic() + PATIENCE
        while True:
            spent = time.process_time()
            await asyncio.sleep(NAP)
            working = time.process_time() - spent > NAP / 5
            if not (working or self._gateway.in_flight or self._observing.locked() or self._cloud_calls):
                return
            assert time.monotonic() < deadline, "stuck: the controllers never rest"
            await asyncio.sleep(NAP * 5)


@contextlib.contextmanager
def reported(schedule):
    try:
        yield
    except BaseException as error:
        error.add_note(str(schedule))
        raise


async def play(world, schedule, library_log, happened):
    """`world` itself checks, as it closes, for crashed reconciles and for secrets in nodesmith's log."""
    await world.kill()
    access = load_credentials(controller_kubeconfig(world.plane))()
    async with Gateway(access, random.Random(schedule.seed)).serving() as gateway:
        await Storm(world, schedule, gateway, happened).play()
    said = "\n".join([library_log.text, *(body for _, body in gateway.written)])
    repeated = [secret for secret in world.backend.secret_values() if secret in said]
    assert not repeated, f"secret: {repeated} reached a library's log, or was written to Kubernetes"
