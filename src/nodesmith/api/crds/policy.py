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


SELECTOR = label_selector(
    "Selects MachineSets by their own labels, not their templates'. An empty selector selects every set in the "
    "namespace."
)
SELECTOR["properties"]["matchExpressions"] |= {
    "maxItems": 64,
    "items": checked(
        LABEL_REQUIREMENT,
        "self.operator in (has(self.values) && size(self.values) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist'])",
        "operator must be In or NotIn with values, or Exists or DoesNotExist without",
    ),
}

WINDOW = record(
    "A maintenance window, in which replacements may start.",
    {
        "days": array(
            "The days on which the window opens. Unset means every day.", {"type": "string", "enum": list(DAYS)}
        ),
        "start": string("The time of day at which the window opens, such as 22:00.", pattern=TIME_OF_DAY),
        "end": string(
            "The time of day at which the window closes. That is on the next day, unless it is later than start.",
            pattern=TIME_OF_DAY,
        ),
    },
    required=("start", "end"),
)

READINESS_GATE = record(
    "A condition that a Node must have.",
    {
        "conditionType": string("The condition's type, such as NetworkUnavailable.", **QUALIFIED_NAME),
        "status": string(
            "The status that the condition must have.", enum=["True", "False"], default=ReadinessGate().status
        ),
    },
    required=("conditionType",),
)

ROLLOUT = record(
    "Replaces Machines when their set's template changes. All the selected sets share one maxSurge and one "
    "maxUnavailable.",
    {
        "maxSurge": _amount(
            "How many Machines the sets may have above their replicas. A percentage rounds up.", Rollout().max_surge
        ),
        "maxUnavailable": _amount(
            "How many replicas may lack an available Machine. A percentage rounds down.", Rollout().max_unavailable
        ),
        "paused": boolean(
            "If true, the rollout creates nothing, and deletes only a stuck new Machine of an autoscaled set. The "
            "sets still scale."
        ),
        "readyTimeout": _duration(
            "The rollout halts if a new Machine is not available at this age.", default=Rollout().ready_timeout
        ),
        "maxAge": _duration("Also replace Machines that are older than this, such as 720h."),
        "existingDrift": _keep_or_replace(
            "Whether to replace Machines that already differed from the template when the policy first saw their set."
        ),
        "userDataChanges": _keep_or_replace("Whether to replace Machines whose user-data Secret has changed."),
        "imageChanges": _keep_or_replace(
            "Whether to replace Machines when the template's image name, filter, family or `latest` points to a new "
            "image."
        ),
        "readinessGates": array(
            "Conditions besides Ready that a Node must have before its Machine counts as available.",
            READINESS_GATE,
            key="conditionType",
        )
        | {"maxItems": 32},
        "restartedAt": time(
            "Replace every Machine that was created before this time. `nodesmith rollout restart` sets it."
        ),
        "retriedAt": time(
            "Delete the Machines that halt the rollout and were created before this time. `nodesmith rollout retry` "
            "sets it."
        ),
        "windows": array("When replacements may start. Unset means at any time.", WINDOW) | {"maxItems": 32},
        "timeZone": checked(
            string(
                "The time zone of the windows, such as Europe/Berlin.",
                pattern="^[A-Z][A-Za-z0-9_+/-]*$",
                maxLength=64,
                default=Rollout().time_zone,
            ),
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
        "What to launch when the cloud has no capacity for the instance that a Machine asks for.",
        {
            "instanceTypes": array(
                "Other instance types, VM sizes or flavors to try, in order.",
                {"type": "string", "minLength": 1, "maxLength": 255},
            )
            | {"maxItems": 20, "x-kubernetes-list-type": "set"},
            "onDemand": boolean("If true, and no type is available as spot, try all the types again on demand."),
            "returnAfter": _duration(
                "Try to replace a Machine that runs on a fallback once it is this old, such as 6h. This needs a "
                "rollout with a maxSurge above 0."
            ),
        },
    ),
    "(has(self.instanceTypes) && size(self.instanceTypes) > 0) || (has(self.onDemand) && self.onDemand)",
    "needs instanceTypes, or onDemand: true",
)

DRAIN = record(
    "Limits how long the drain of a Node may take.",
    {
        "deadline": _duration(
            "How long a drain may take, from the first eviction. After that, nodesmith deletes the remaining pods "
            "despite their PodDisruptionBudgets."
        )
    },
    required=("deadline",),
)

FAILED_MACHINES = record(
    "Replaces Failed Machines, with a growing wait while the replacements fail too.",
    {
        "maxRetries": integer(
            "How many rounds of replacements may fail before nodesmith stops trying in that set.",
            minimum=1,
            default=FailedMachines().max_retries,
        )
    },
)

ORPHANS = record(
    "Reports or deletes orphans, which are the cluster's cloud resources that have no Machine. With a selector that "
    "is not empty, it covers only the orphans that are named after the selected sets.",
    {
        "action": string(
            "Whether to delete orphans, or only report them.", enum=["Report", "Delete"], default=Orphans().action
        ),
        "gracePeriod": _duration(
            "How long a resource must have been an orphan before it is deleted. A value below 10m counts as 10m.",
            default=Orphans().grace_period,
        ),
        "maxDeletions": integer(
            "The most orphans to delete in one grace period.", minimum=1, default=Orphans().max_deletions
        ),
    },
)

STARTUP_TAINTS = array(
    "The keys of additional startup taints. nodesmith applies such a taint to a Node only once, and the Machine is "
    "not available until the taint is removed.",
    {"type": "string", **QUALIFIED_NAME},
) | {"maxItems": 32}

SPEC = checked(
    record(
        "What the policy does for the selected MachineSets. Each section is optional.",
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
        "machine": string("The Machine's name."),
        "at": time("When the Machine was deleted."),
        "retired": boolean("Whether the Machine was deleted before its replacement was created."),
        "instanceType": string("The Machine's instance type."),
        "owners": _names("The controllers that owned the Machine's pods, each as the start of its UID."),
        "unscheduledBefore": _map_of(
            "integer", "For each controller in `owners`, how many of its pods were already unscheduled."
        ),
        "daemons": _map_of("boolean", "For each DaemonSet, whether its pod was Ready on the Machine's Node."),
    },
)

RETURN_BACKOFF = record(
    "The failed attempts to move a Machine off its fallback.",
    {
        "failures": integer("The number of attempts that failed in a row."),
        "nextTry": time("When the next attempt may start."),
        "machine": string("The new Machine of the last failed attempt."),
        "message": string("Why the last attempt failed."),
    },
)

SET_PROGRESS = record(
    "What the rollout remembers about one MachineSet.",
    {
        "name": string("The set's name."),
        "uid": string("The set's UID."),
        "written": string("A digest of the template that the set last had while no rollout was in progress."),
        "canonical": string("A digest of the canonical form of the template in `written`."),
        "rolling": string("A digest of the canonical form, without the fields that are changed in place."),
        "tried": _names("Digests of the templates that the set has had since the one in `written`."),
        "tags": string_map("The template's tags, if the cloud can change them in place."),
        "retagged": _names("The keys of the tags that have changed under this policy."),
        "halt": record(
            "Why the rollout has halted.",
            {
                "message": string("Which Machine did not become Ready, and why."),
                "created": time("When that Machine was created."),
                "template": string("A digest of the template's canonical form at the halt."),
                "generation": integer("The policy's generation at the halt.", bits=64),
                "userData": string("The user data's version at the halt, if userDataChanges is Replace."),
                "image": string("The image's version at the halt, if imageChanges is Replace."),
            },
        ),
        "started": time("When the current rollout began."),
        "lastShortage": time("When a new Machine was last seen waiting for capacity."),
        "departures": array("The deleted Machines for whose pods or replacements the rollout is waiting.", DEPARTURE),
        "backlog": _map_of(
            "integer",
            "For each controller, how many of its pods were unscheduled before the latest replacement was created.",
        ),
        "returnBackoff": RETURN_BACKOFF,
        "setGeneration": integer("The set's generation that this entry describes.", bits=64),
        "userDataVersion": string("The user-data Secret's resource version that this entry describes."),
    },
    required=("name",),
)

STATUS = record(
    "The last observed state of the selected sets.",
    {
        "observedGeneration": integer("The generation that this status describes.", bits=64),
        "machineSets": integer("The number of selected sets."),
        "replicas": integer("The total replicas of the sets that this policy's rollout applies to."),
        "available": integer("The number of available Machines in the sets that the rollout applies to."),
        "outdated": integer("The number of Machines that are still to be replaced, plus those counted in kept."),
        "kept": integer(
            "The number of Machines that differ in their template, user data or image, and that the policy keeps."
        ),
        "updated": integer("The number of replicas whose Machine is available and does not need replacing."),
        "held": integer("The number of Machines that only a do-not-disrupt annotation keeps from being replaced."),
        "onFallback": integer("The number of Machines that were launched with a fallback option."),
        "observedImageCheck": string("The value of the annotation nodesmith.dev/check-images that was last acted on."),
        "rollouts": array("What the rollout remembers about each set.", SET_PROGRESS, key="name"),
        "leaks": _names("The ids of instances that still exist after nodesmith saw their Machines being deleted."),
        "conditions": CONDITIONS,
    },
)

DEFINITION = definition(
    POLICIES,
    "A MachinePolicy adds rolling replacement, capacity fallback, drain deadlines and clean-up to the MachineSets "
    "that it selects.",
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
