"""The operator: what they ask for, whether they have got it, and their database with a strict budget."""

import contextlib

from nodesmith.api import keys
from nodesmith.api.core import NODES, PODS
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.kube.errors import NotFound
from tests.chaos.agents import Agents
from tests.chaos.changes import PATIENT, SMALLER, Changes
from tests.chaos.deployment import Deployment
from tests.chaos.holds import Holds
from tests.chaos.kubelets import GATE, Kubelets
from tests.chaos.machines import FLAW, REVISION, flaw_of, is_deleting, is_master, pick, revision_of, set_of, staying
from tests.chaos.masters import Masters
from tests.chaos.neighbour import Neighbour
from tests.chaos.schedule import NAMED_TAINT
from tests.support.cluster import BUDGETS, condition, name_of, phase
from tests.support.draining import add_pod, add_strict_budget
from tests.support.policies import CLOUDS as FALLBACKS
from tests.support.policies import SHARED_HOST

PROTECTED_PODS = 2
HEALTH_CHECK = {
    "selector": {},
    "nodeStartupTimeout": "0",  # it would count from creation times, which the API server takes from the real clock
    "unhealthyConditions": [
        {"type": "Ready", "status": "False", "timeout": "20s"},
        {"type": "Ready", "status": "Unknown", "timeout": "20s"},
        {"type": keys.TERMINATING_CONDITION, "status": "True", "timeout": "0s"},
    ],
}


class Fleet:
    def __init__(self, world, schedule, gateway, breaches, happened):
        self._world, self._admin, self._schedule, self._happened = world, world.admin, schedule, happened
        self.kubelets = Kubelets(world, happened)
        self.masters = Masters(world, schedule, self.kubelets, happened)
        self.neighbour = Neighbour(world, schedule.cloud, happened)
        self.agents = Agents(world, schedule.pool, self.kubelets, breaches, happened)
        self.deployment = Deployment(world, happened)
        self.holds = Holds(world, gateway, happened)
        self.changes = Changes(world, schedule, happened)
        self.replicas = dict(schedule.replicas)
        self.replicas_ever = sum(self.replicas.values())  # with every scale-up
        self.scaling_down = {}  # by set, until it has done so: how many more Machines that may cost
        self._revisions = dict.fromkeys(self.replicas, 0)
        self._flaws = {}  # of the templates that have one, by set
        self.machines = []  # as last read
        self.condemned = set()  # the Machines that anybody has deleted
        self.destroyed = set()  # those whose instance was removed from outside
        self.revived = set()  # deleted ones that a restore brought back
        self.forgotten = {}  # those that a restore lost, by name
        self.namesakes = set()  # masters that have taken the name of one that is gone, until they are launched
        self._master_uids = {}
        self.pods = {}  # the providerID beneath each pod, which is named after its Node
        self.protecting = True
        self._may_halt = schedule.health

    async def create(self):
        await self.neighbour.create()
        await add_strict_budget(self._world)
        # While reads lag, the wait for a dedicated host would put every launch after the storm.
        provider = SHARED_HOST if self._schedule.cloud == "aws" and self._schedule.seed % 4 < 2 else {}
        provider = provider | await self.changes.create()
        if self._schedule.sells_out:
            provider[self._world.backend.type_field] = self.changes.own_type
        await self._admin.create(POLICIES, {"metadata": {"name": "pool"}, "spec": self._policy()})
        for name, replicas in self.replicas.items():
            await self._world.add_set(name, replicas, provider, template=self._template(name))
        if self._schedule.masters:
            await self.masters.create()
        if self._schedule.health:
            await self._admin.create(HEALTH_CHECKS, {"metadata": {"name": "all"}, "spec": HEALTH_CHECK})
            self._happened.add("a health check")

    def _policy(self):
        schedule, pool = self._schedule, self._schedule.pool
        rollout = schedule.rollout | {"readyTimeout": PATIENT, "existingDrift": "Replace"}
        policy = {"selector": {}, "rollout": rollout}
        if pool.gate:
            rollout["readinessGates"] = [{"conditionType": GATE}]
        if pool.startup_taint == NAMED_TAINT:
            policy["startupTaints"] = [NAMED_TAINT]
        if schedule.sells_out:
            _, _, other, _ = FALLBACKS[schedule.cloud]
            policy["fallback"] = {"instanceTypes": [SMALLER[schedule.cloud] if pool.smaller_fallback else other]}
        if pool.returns:
            policy["fallback"]["returnAfter"] = "30s"
        if schedule.health and schedule.seed % 4 in (1, 2):
            policy["failedMachines"] = {}
        return policy

    def _template(self, name):
        spec = {"metadata": {"labels": {REVISION: str(self._revisions[name]), FLAW: self._flaws.get(name)}}}
        if key := self._schedule.pool.startup_taint:
            spec["taints"] = [{"key": key, "effect": "NoSchedule"}]
        return {"spec": spec}

    def is_outdated(self, machine):
        if is_master(machine):
            return self.masters.is_outdated(machine)
        if set_of(machine) is None:
            return False
        return revision_of(machine) != self._revisions[set_of(machine)] or self.changes.calls_for_replacing(machine)

    async def scale(self, name, replicas):
        self._allow_scale_down(name, self.replicas[name] - replicas)
        self.replicas_ever += max(replicas - self.replicas[name], 0)
        self.replicas[name] = replicas
        await self._world.scale(name, replicas)

    def _allow_scale_down(self, name, count):
        if count > 0:
            self.scaling_down[name] = self.scaling_down.get(name, 0) + count

    def spend_scale_down(self, name):
        """Return whether a scale-down calls for one more of the set's Machines, and count that one."""
        if not self.scaling_down.get(name):
            return False
        self.scaling_down[name] -= 1
        return True

    async def _end_scale_downs(self):
        for name in list(self.scaling_down):
            found = await self._admin.get(MACHINE_SETS, name)
            noticed = found.get("status", {}).get("observedGeneration") == found["metadata"]["generation"]
            if noticed and self._size(name) <= self.replicas[name]:
                del self.scaling_down[name]

    def _size(self, name):
        return sum(set_of(each) == name for each in staying(self.machines))

    async def apply_again(self):
        """Put the sets and the Secret right after a restore, as GitOps would. The pods start afresh."""
        self.pods.clear()
        await self._admin.delete(PODS, gracePeriodSeconds=0)
        await self._world.write_credentials()
        for name, replicas in self.replicas.items():
            self._allow_scale_down(name, self._size(name) - replicas)
            await self._admin.patch(
                MACHINE_SETS, name, {"spec": {"replicas": replicas, "template": self._template(name)}}
            )

    async def edit_template(self, name, flaw=None):
        """The `flaw` is an "agent", "daemon" or "gate" that never starts, or makes Nodes "unfit" for the Deployment."""
        self._revisions[name] += 1
        self._flaws[name] = flaw
        await self._admin.patch(MACHINE_SETS, name, {"spec": {"template": self._template(name)}})

    @property
    def needs_mending(self):
        return any(self._flaws.values()) or self.holds.need_lifting or self.changes.short_of_stock

    async def mend(self):
        """Correct the templates, lift the holds, cordons and pause, and end the shortage."""
        if reason := condition(await self._admin.get(POLICIES, "pool"), "UpToDate").get("reason"):
            self._happened.add(f"a rollout that said {reason} until the operator stepped in")
        for name in [name for name, flaw in self._flaws.items() if flaw]:
            await self.edit_template(name)
        await self.holds.lift()
        await self.changes.restock()

    async def delete_machine(self, which):
        if machine := pick([each for each in staying(self.machines) if not is_master(each)], which):
            self._may_halt |= phase(machine) != "Running"
            await self.delete(name_of(machine))

    async def delete_masters(self):
        self._happened.add("all masters deleted by hand")
        for machine in filter(is_master, self.machines):
            await self.delete(name_of(machine))

    async def delete(self, name):
        self.condemned.add(name)
        with contextlib.suppress(NotFound):
            await self._admin.delete(MACHINES, name)

    async def abandon_machine(self):
        """Delete a worker that a hook holds, then remove its finalizer and its Node. Return its name."""
        name = name_of(pick([each for each in self.machines if set_of(each)], "oldest"))
        await self.forget_pod(name)
        hooks = {"preDrain": [{"name": "backup", "owner": "nobody"}]}
        await self._admin.patch(MACHINES, name, {"spec": {"lifecycleHooks": hooks}})
        await self.delete(name)
        await self._admin.patch(MACHINES, name, {"metadata": {"finalizers": None}})
        await self._admin.delete(NODES, name)
        return name

    async def give_up_everything(self):
        for name in self.replicas:
            await self.scale(name, 0)
        for name in await self.masters.dismantle() if self._schedule.masters else ():
            await self.delete(name)

    async def relax_budget(self):
        self.protecting = False
        await self._admin.delete(BUDGETS, "db-budget")

    async def read(self):
        self.machines = await self._admin.list(MACHINES)
        # A replacement master is named after what it replaces, so a second try has the name of the first.
        for machine in filter(is_master, self.machines):
            name, uid = name_of(machine), machine["metadata"]["uid"]
            if self._master_uids.setdefault(name, uid) != uid:
                self._master_uids[name] = uid
                self.namesakes.add(name)
                self.condemned.discard(name)
                self.destroyed.discard(name)
                self.kubelets.forget(name)
                self._happened.add("a master with the name of an earlier one")

    async def look(self, running):
        """Read the Machines, and do what kubelets, etcd's operator and a scheduler would."""
        await self.read()
        await self._end_scale_downs()
        await self.kubelets.register(self.machines)
        await self.masters.look(self.machines, running)
        await self.agents.look()
        await self.changes.look(self.machines)
        if self._schedule.pool.deployment:
            fitting = {name_of(each) for each in staying(self.machines) if self._fits_deployment(each)}
            await self.deployment.look(sum(self.replicas.values()), set(map(name_of, self.machines)), fitting)
        for machine in staying(self.machines):
            name = name_of(machine)
            fit = phase(machine) == "Running" and self.kubelets.is_ready(name) and not self.kubelets.is_doomed(name)
            if fit and self.protecting and len(self.pods) < PROTECTED_PODS and self._takes_pods(machine):
                await self._place_pod(name, machine["spec"]["providerID"])

    def _takes_pods(self, machine):
        """A revived Machine's instance may already be ending."""
        name = name_of(machine)
        is_closed = flaw_of(machine) or name in self.agents.tainted or name in self.holds.cordoned
        return not (is_master(machine) or is_closed or name in self.revived)

    def _fits_deployment(self, machine):
        works = phase(machine) == "Running" and self.kubelets.is_ready(name_of(machine))
        return works and set_of(machine) and self._takes_pods(machine)

    async def _place_pod(self, node, provider_id):
        if node in self.pods:
            return
        await add_pod(self._world, node, node, labels={"app": "db"})
        # A drain that began meanwhile could not have known of it.
        if (machine := await self._admin.get(MACHINES, node)) and not is_deleting(machine):
            self.pods[node] = provider_id
        else:
            await self._admin.delete(PODS, node, gracePeriodSeconds=0)

    async def evicted_pods(self):
        return sorted(self.pods.keys() - set(map(name_of, staying(await self._admin.list(PODS)))))

    async def forget_pod(self, name):
        if self.pods.pop(name, None):
            await self._admin.delete(PODS, name, gracePeriodSeconds=0)

    async def resume_a_halted_rollout(self):
        """Deleting a successor before it has a Node halts a rollout, by design, until the policy is edited."""
        if self._may_halt and condition(await self._admin.get(POLICIES, "pool"), "UpToDate").get("reason") == "Halted":
            for paused in (True, False):
                await self._admin.patch(POLICIES, "pool", {"spec": {"rollout": {"paused": paused}}})

    async def unconverged(self):
        """What still differs from the operator's wishes; empty if nothing does."""
        wanted = sorted((name, self._revisions[name]) for name, n in self.replicas.items() for _ in range(n))
        if waiting := [_describe(each) for each in self.machines if not _is_settled(each)]:
            return "; ".join(waiting)
        if doomed := [name for name in map(name_of, self.machines) if self.kubelets.is_doomed(name)]:
            return f"{doomed} have not been replaced"
        if problem := self.masters.unconverged(self.machines):
            return f"{problem}; {await self.masters.account()}"
        workers = [each for each in self.machines if not is_master(each)]
        if (found := sorted((set_of(each), revision_of(each)) for each in workers)) != wanted:
            return f"the Machines' sets and revisions are {found}, not {wanted}"
        if (nodes := sorted(map(name_of, await self._admin.list(NODES)))) != sorted(map(name_of, self.machines)):
            return f"the Nodes are {nodes}, and the Machines {list(map(name_of, self.machines))}"
        return await self.changes.unconverged(self.machines) or await self._untrue_status()

    async def account(self):
        """Return what the policy says, to explain a breach that was found without it."""
        return condition(await self._admin.get(POLICIES, "pool"), "UpToDate")

    async def _untrue_status(self):
        for each in await self._admin.list(MACHINE_SETS):
            status, replicas = each.get("status", {}), self.replicas[name_of(each)]
            counts = {status.get(key, 0) for key in ("replicas", "readyReplicas", "availableReplicas")}
            if counts != {replicas} or any(c.get("severity") in ("Warning", "Error") for c in status["conditions"]):
                return f"the set {name_of(each)} of {replicas} says {status}"
        rolled = condition(await self._admin.get(POLICIES, "pool"), "UpToDate")
        must_keep, may_keep = self.changes.keeps_drift(self.machines)
        is_true = (rolled.get("status") == "True" and not must_keep) or (
            rolled.get("reason") == "DriftKept" and may_keep
        )
        return "" if is_true else f"the policy says {rolled}"


def _is_settled(machine):
    return (
        phase(machine) == "Running" and not is_deleting(machine) and condition(machine, "Settled")["status"] == "True"
    )


def _describe(machine):
    unmet = [c for c in machine.get("status", {}).get("conditions", []) if c["status"] == "False" and c.get("message")]
    return f"{name_of(machine)} is {phase(machine)} {[(c['type'], c['message']) for c in unmet]}"
