"""The invariants of voluntary replacements: rollouts, and returns from a fallback.

Of all that the controllers write, only the name of the Machine that a new one replaces is read.
"""

from tests.chaos.machines import flaw_of, is_deleting, predecessor_of, revision_of, set_of, staying
from tests.chaos.schedule import LONGEST_FAULT
from tests.support.cluster import name_of

LONG = 15  # seconds after which a pod's state is no news, even to a controller whose requests are being refused
# In GiB. Of each cloud's types here, one with less memory has no more CPUs.
MEMORY = {
    "m5.large": 8,
    "m6i.xlarge": 16,
    "Standard_D2s_v3": 8,
    "Standard_D4s_v3": 16,
    "Standard_D8s_v3": 32,
    "n2-standard-2": 8,
    "n1-standard-4": 15,
    "n2-standard-4": 16,
}


class Replacements:
    def __init__(self, clock, schedule, fleet, breaches, happened):
        self._clock, self._schedule, self._fleet = clock, schedule, fleet
        self._breaches, self._happened = breaches, happened
        self._agents, self._changes = fleet.agents, fleet.changes
        self._taken = {}  # when each working Machine was deleted that only a rollout can have wanted
        self._predecessors = {}  # of every worker so far, by name; empty for one that replaces none

    def calls_for(self, machine, machines, tainted):
        """Tell whether a return or a retry explains the deletion of a Ready Machine that is not outdated."""
        name, old = name_of(machine), predecessor_of(machine)
        is_trying = self._changes.is_to_return(old) and old in map(name_of, staying(machines))
        if is_trying and old in self._fleet.holds.ever_cordoned:
            return True
        # A watch that lags may show for a long while that its Node lacks something.
        is_unproven = self._agents.lack_of(name, tainted) or self._agents.seconds_since_start(name) < LONGEST_FAULT
        return self._changes.is_to_return(name) or (is_unproven and self._changes.is_retried(machine))

    def broken_successors(self):
        names = set(map(name_of, machines := staying(self._fleet.machines)))
        flawed = [each for each in machines if flaw_of(each) and predecessor_of(each) in names]
        return {name_of(each) for each in flawed if self._agents.lack_of(name_of(each), self._agents.tainted)}

    def judge_hold(self, name, was_ready):
        """Judge a deletion that no scale-down or spot notice explains. Health checks heed only a Machine's hold."""
        bearers = self._fleet.holds.bearers_for(name)
        if "Machine" in bearers or (bearers and (was_ready or not self._schedule.health)):
            self._breaches.append(f"held: {name} was deleted despite the hold on its {' and '.join(sorted(bearers))}")

    def judge_taking(self, machine, machines, tainted):
        """Judge the deletion of a Ready Machine that no scale-down or spot notice explains."""
        name = name_of(machine)
        if self._fleet.holds.is_paused:
            self._breaches.append(f"paused: {name} was deleted in a pause")
        if self._agents.lack_of(name, tainted) or self._agents.seconds_since_start(name) < LONG:
            return  # it was not known to work
        others = [each for each in staying(machines) if each is not machine and set_of(each)]
        successor = next((name_of(each) for each in others if predecessor_of(each) == name), None)
        if self._changes.is_to_return(name) and not self._fleet.is_outdated(machine):
            self._judge_return(name, successor, tainted)
        elif successor is None:
            self._judge_retirement(machine, others, tainted)
        elif lack := self._agents.lack_of(successor, tainted):
            self._breaches.append(f"premature: {name} was deleted for {successor}, whose Node {lack}")
        if any(pod.node == name for pod in self._fleet.deployment.pods.values()) and (stranded := self._stranded()):
            self._breaches.append(f"stranded: {name} was deleted while the evicted {stranded} had long had no Node")
        self._taken[name] = self._clock.monotonic()

    def _judge_return(self, name, successor, tainted):
        if not successor or self._agents.lack_of(successor, tainted) or self._changes.is_to_return(successor):
            self._breaches.append(f"return: {name} was deleted, and no working Machine of the template's type follows")
        self._happened.add("a return from a fallback")

    def _judge_retirement(self, machine, others, tainted):
        """Machines that went ahead of their replacements count against maxUnavailable until those take pods."""
        names = set(map(name_of, others))
        if predecessor_of(machine) in names:
            return  # it was surge
        idle = {name for name in names if self._agents.lack_of(name, tainted)}
        awaited = sorted(name_of(each) for each in others if name_of(each) in idle and self._replaces_taken(each))
        allowed = self._schedule.rollout.get("maxUnavailable", 0)
        if len(awaited) >= max(allowed, 1) and len(names - idle) < sum(self._fleet.replicas.values()) - allowed:
            self._breaches.append(f"premature: {name_of(machine)} was deleted before {awaited} took pods")

    def _replaces_taken(self, machine):
        return predecessor_of(machine) in self._taken

    def _stranded(self):
        """Return the pods that have long been unschedulable since a rollout took the Node that they were settled on."""
        now, pods = self._clock.monotonic(), self._fleet.deployment.pods
        waiting = {name: pod.evicted for name, pod in pods.items() if pod.evicted and now - pod.since > LONG}
        settled = [name for name, old in waiting.items() if old.since + LONG < self._taken.get(old.node, 0)]
        return [name for name in settled if not pods[name].node]

    def look(self, machines):
        """Judge the successors that are new, and the sizes that the cloud has given so far."""
        by_name = {name_of(each): each for each in machines if set_of(each)}
        successors = {}
        for name in by_name.keys() - self._predecessors.keys():
            old = self._predecessors[name] = predecessor_of(by_name[name])
            if old in by_name and not is_deleting(by_name[old]):
                successors[name] = by_name[old]
        for name, old in successors.items():
            self._judge_successor(name, old, machines)
        if self._changes.own_type:
            self._judge_sizes()
        for name, old in self._predecessors.items():
            if self._changes.is_to_return(old) and name not in by_name and old in by_name:
                self._happened.add("a return that failed")

    def _judge_successor(self, name, old, machines):
        holds, made = self._fleet.holds, f"{name} was made to replace {name_of(old)}"
        is_outdated = self._fleet.is_outdated(old)
        if not (is_outdated or self._changes.is_to_return(name_of(old))):
            self._breaches.append(f"needless: {made}, and nothing called for that")
        if holds.is_paused:
            self._breaches.append(f"paused: {made} in a pause")
        if not holds.is_cordoned(name_of(old)):
            return
        if not is_outdated:
            self._breaches.append(f"cordoned: {made}, which a person had cordoned, only to leave a fallback")
        elif peers := self._peers_left(old, machines):
            self._breaches.append(f"cordoned: {made}, which a person had cordoned, ahead of {peers}")

    def _peers_left(self, old, machines):
        """Return the Machines that are outdated just as `old` is, and that nothing has kept from going first."""

        def origin(machine):
            return set_of(machine), revision_of(machine), self._changes.calls_for_replacing(machine)

        holds, names = self._fleet.holds, set(map(name_of, machines))
        excused = holds.ever_held | holds.ever_cordoned | set(self._predecessors.values())
        single = [each for each in staying(machines) if set_of(each) and predecessor_of(each) not in names]
        return [name_of(each) for each in single if origin(each) == origin(old) and name_of(each) not in excused]

    def _judge_sizes(self):
        sizes = {name: MEMORY[each.instance_type] for name, each in self._changes.instances.items()}
        wanted = MEMORY[self._changes.own_type]
        for name, old in self._predecessors.items():
            if old and sizes.get(name, wanted) < min(wanted, sizes.get(old, wanted)):
                self._breaches.append(f"shrunk: {name} has {sizes[name]} GiB, less than {old} and than its template")
        # Only a Machine that fills a new replica, or follows a loss, may take any type. A restore loses count.
        is_counted = not any(step.name == "restore_etcd" for step in self._schedule.steps)
        unbound = [name for name, old in self._predecessors.items() if not old]
        owed = self._fleet.replicas_ever + len(self._fleet.condemned - self._taken.keys())
        floor = min([wanted, *(sizes[name] for name in self._taken if name in sizes)])
        if is_counted and len(unbound) > owed and sizes.get(unbound[-1], wanted) < floor:
            self._breaches.append(f"shrunk: {unbound[-1]} has {sizes[unbound[-1]]} GiB, and follows a rollout's loss")
        if any(sizes.get(name, wanted) < wanted for name in unbound):
            self._happened.add("a smaller fallback for a Machine that replaces none")
