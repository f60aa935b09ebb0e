"""The definition of MachinePolicy."""

from nodesmith.api.crds.common import CONDITIONS, LABEL_REQUIREMENT, label_selector
from nodesmith.api.crds.schema import (
    AGE,
    array,
    boolean,
    checked,
    column,
    definition,
    integer,
    record,
    string,
    string_map,
    time,
)
from nodesmith.api.policy import (
    ACCEPTED,
    DAYS,
    POLICIES,
    UP_TO_DATE,
    FailedMachines,
    Orphans,
    ReadinessGate,
    Rollout,
    Section,
)
from nodesmith.api.policy_rules import RETURN_NEEDS_SURGE
from nodesmith.kube.meta import Json

QUALIFIED_NAME = {
    "pattern": "^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$",
    "maxLength": 317,
}
TIME_OF_DAY = "^([01][0-9]|2[0-3]):[0-5][0-9]$"


def _duration(description: str, **rules: object) -> Json:
    schema = string(description, pattern=r"^([0-9]+(\.[0-9]+)?(s|m|h))+$", maxLength=32, **rules)
    return checked(schema, "duration(self) > duration('0s')", "must be a duration above zero, such as 90m or 720h")


def _amount(description: str, default: int | str) -> Json:
    schema = {
        "description": description,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "x-kubernetes-int-or-string": True,
        "pattern": "^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,8})$",
        "default": default,
    }
    return checked(schema, "type(self) == string || self >= 0", "must not be negative")


def _is_zero(field: str) -> str:
    return f"(type(self.{field}) == string ? self.{field} in ['0', '0%'] : self.{field} == 0)"


def _keep_or_replace(description: str) -> Json:
    return string(description, enum=["Keep", "Replace"], default="Keep")


def _names(description: str) -> Json:
    return array(description, {"type": "string"})


def _map_of(kind: str, description: str) -> Json:
    return {"type": "object", "description": description, "additionalProperties": {"type": kind}}


SELECTOR = label_selector("The MachineSets, by their own labels. An empty selector takes all.")
SELECTOR["properties"]["matchExpressions"] |= {
    "maxItems": 64,
    "items": checked(
        LABEL_REQUIREMENT,
        "self.operator in (has(self.values) && size(self.values) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist'])",
        "operator must be In or NotIn with values, or Exists or DoesNotExist without",
    ),
}

WINDOW = record(
    "A time in which replacements may start.",
    {
        "days": array("The days on which it opens. None means all.", {"type": "string", "enum": list(DAYS)}),
        "start": string("When it opens, such as 22:00.", pattern=TIME_OF_DAY),
        "end": string("When it closes: on the next day, unless that is later than the start.", pattern=TIME_OF_DAY),
    },
    required=("start", "end"),
)

READINESS_GATE = record(
    "A condition of a Node.",
    {
        "conditionType": string("Its type, such as NetworkUnavailable.", **QUALIFIED_NAME),
        "status": string("The status that it must have.", enum=["True", "False"], default=ReadinessGate().status),
    },
    required=("conditionType",),
)

ROLLOUT = record(
    "Replace Machines when their set's template changes. The selected sets share one budget.",
    {
        "maxSurge": _amount("Machines above the sets' replicas. A percentage rounds up.", Rollout().max_surge),
        "maxUnavailable": _amount("Replicas that may be missing. A percentage rounds down.", Rollout().max_unavailable),
        "paused": boolean("Create and delete nothing for now."),
        "readyTimeout": _duration("Halt if a new Machine is unavailable at this age.", default=Rollout().ready_timeout),
        "maxAge": _duration("Also replace Machines that are older than this."),
        "existingDrift": _keep_or_replace(
            "What becomes of Machines that differ from a template that has not changed under this policy."
        ),
        "userDataChanges": _keep_or_replace("What becomes of Machines whose user-data Secret has changed."),
        "imageChanges": _keep_or_replace("What becomes of Machines whose filter, family or `latest` has a new image."),
        "readinessGates": array("What a Node needs besides Ready to be available.", READINESS_GATE, key="conditionType")
        | {"maxItems": 32},
        "restartedAt": time("Replace the Machines that were made before this. `nodesmith rollout restart` sets it."),
        "retriedAt": time("Delete the failed Machines that were made before this. `nodesmith rollout retry` sets it."),
        "windows": array("When replacements may start. None means always.", WINDOW) | {"maxItems": 32},
        "timeZone": checked(
            string("The windows' zone.", pattern="^[A-Z][A-Za-z0-9_+/-]*$", maxLength=64, default=Rollout().time_zone),
            "self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
            "must be a time zone's name, such as Europe/Berlin",
        ),
    },
) | {
    "x-kubernetes-validations": [
        {
            "rule": f"!({_is_zero('maxSurge')} && {_is_zero('maxUnavailable')})",
            "message": "maxSurge and maxUnavailable cannot both be 0",
        },
        {
            "rule": "!has(self.maxAge) || duration(self.maxAge) > duration(self.readyTimeout)",
            "message": "maxAge must be longer than readyTimeout",
        },
    ]
}

FALLBACK = checked(
    record(
        "What to launch when the cloud has no capacity for a Machine's own spec.",
        {
            "instanceTypes": array(
                "Other types, sizes or flavors, in order.", {"type": "string", "minLength": 1, "maxLength": 255}
            )
            | {"maxItems": 20, "x-kubernetes-list-type": "set"},
            "onDemand": boolean("Once no type is to be had as spot, try them all on demand."),
            "returnAfter": _duration("Try to move a Machine off its fallback once it is this old."),
        },
    ),
    "(has(self.instanceTypes) && size(self.instanceTypes) > 0) || (has(self.onDemand) && self.onDemand)",
    "needs instanceTypes, or onDemand: true",
)

DRAIN = record(
    "A limit on drains.",
    {"deadline": _duration("How long a drain may take before disruption budgets and slow pods stop counting.")},
    required=("deadline",),
)

FAILED_MACHINES = record(
    "Replace Failed Machines, with backoff.",
    {
        "maxRetries": integer(
            "Rounds of failed replacements after which a set freezes.", minimum=1, default=FailedMachines().max_retries
        )
    },
)

ORPHANS = record(
    "What becomes of the cluster's cloud resources that have no Machine. A selector narrows it by name.",
    {
        "action": string("Whether they are deleted.", enum=["Report", "Delete"], default=Orphans().action),
        "gracePeriod": _duration(
            "How long one must have been an orphan; at least 10m.", default=Orphans().grace_period
        ),
        "maxDeletions": integer("The most that go in one grace period.", minimum=1, default=Orphans().max_deletions),
    },
)

STARTUP_TAINTS = array(
    "The keys of taints that are applied once, and that a Node must have lost to be available.",
    {"type": "string", **QUALIFIED_NAME},
) | {"maxItems": 32}

SPEC = checked(
    record(
        "Each section is optional, and one that is absent changes nothing.",
        {
            "selector": SELECTOR,
            "rollout": ROLLOUT,
            "fallback": FALLBACK,
            "drain": DRAIN,
            "failedMachines": FAILED_MACHINES,
            "startupTaints": STARTUP_TAINTS,
            "orphans": ORPHANS,
        },
    ),
    f"has(self.selector) || !({' || '.join(f'has(self.{section})' for section in Section)})",
    "selector is required; {} takes every MachineSet",
)

SPEC["x-kubernetes-validations"].append(
    {
        "rule": "!has(self.fallback) || !has(self.fallback.returnAfter) || "
        f"(has(self.rollout) && !{_is_zero('rollout.maxSurge')})",
        "message": f"fallback.returnAfter {RETURN_NEEDS_SURGE}",
    }
)

DEPARTURE = record(
    "A Machine that the rollout has deleted.",
    {
        "machine": string("Its name."),
        "at": time("When it was deleted."),
        "retired": boolean("It went ahead of its replacement."),
        "instanceType": string("The type that it ran as."),
        "owners": _names("The controllers of its pods, each by the start of its UID."),
        "unscheduledBefore": _map_of("integer", "For each of those, the pods that had no Node even then."),
        "daemons": _map_of("boolean", "Whether each DaemonSet was Ready on it."),
    },
)

RETURN_BACKOFF = record(
    "How tries at returning from a fallback have failed.",
    {
        "failures": integer("The tries that failed in a row."),
        "nextTry": time("When the next may start."),
        "machine": string("The Machine that failed last."),
        "message": string("Why it failed."),
    },
)

SET_PROGRESS = record(
    "One set.",
    {
        "name": string("The set's name."),
        "uid": string("The set's UID."),
        "written": string("A digest of the template at which the set last rested."),
        "canonical": string("A digest of that template's canonical form."),
        "rolling": string("A digest of that form without what the cloud changes in place."),
        "tried": _names("Digests of the templates since."),
        "tags": string_map("The template's tags, where the cloud changes them in place."),
        "retagged": _names("The keys of the tags that have changed under this policy."),
        "halt": record(
            "Why the rollout has halted.",
            {
                "message": string("Which Machine did not become Ready, and why."),
                "created": time("When that Machine was created."),
                "template": string("A digest of the template's canonical form at the time."),
                "generation": integer("The policy's generation at the time.", bits=64),
                "userData": string("The user data's version at the time, if a change to it rolls."),
                "image": string("The image's version at the time, if a change to it rolls."),
            },
        ),
        "started": time("When the rollout that is under way began."),
        "lastShortage": time("When a new Machine was last seen waiting for capacity."),
        "departures": array("The deleted Machines whose pods or replacements are awaited.", DEPARTURE),
        "backlog": _map_of("integer", "By controller, the pods that had no Node before the latest successor was made."),
        "returnBackoff": RETURN_BACKOFF,
        "setGeneration": integer("The set's generation that this describes.", bits=64),
        "userDataVersion": string("The user-data Secret's resource version that this describes."),
    },
    required=("name",),
)

STATUS = record(
    "What was last seen of the selected sets.",
    {
        "observedGeneration": integer("The generation that this describes.", bits=64),
        "machineSets": integer("The sets that are selected."),
        "replicas": integer("The replicas that the sets under the rollout ask for."),
        "available": integer("Their Machines that are available."),
        "outdated": integer("Their Machines that are still to be replaced, or that differ and are kept."),
        "kept": integer("Their Machines that differ, and are kept."),
        "updated": integer("Their replicas whose Machine needs no replacing, and is available."),
        "held": integer("Their Machines that would be replaced but for a hold."),
        "onFallback": integer("Their Machines that were launched as a fallback."),
        "rollouts": array("What the rollout remembers.", SET_PROGRESS, key="name"),
        "leaks": _names("The instances that outlived a Machine whose deletion was seen."),
        "conditions": CONDITIONS,
    },
)

DEFINITION = definition(
    POLICIES,
    "Rolling replacement, capacity fallback, drain deadlines and clean-up for the MachineSets that it selects.",
    spec=SPEC,
    status=STATUS,
    columns=[
        column("Accepted", f'.status.conditions[?(@.type=="{ACCEPTED}")].status'),
        column("Sets", ".status.machineSets", "integer"),
        column("Desired", ".status.replicas", "integer"),
        column("Available", ".status.available", "integer"),
        column("Outdated", ".status.outdated", "integer"),
        column("Rollout", f'.status.conditions[?(@.type=="{UP_TO_DATE}")].reason'),
        AGE,
        column("Message", f'.status.conditions[?(@.type=="{UP_TO_DATE}")].message', wide=True),
    ],
    subresources={"status": {}},
)
