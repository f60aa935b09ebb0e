"""Questions about a Machine as the API server gives it."""

from nodesmith.api import keys
from nodesmith.api.controlplane import MASTER_LABELS
from nodesmith.api.policy import REPLACES_ANNOTATION
from tests.support.cluster import name_of

REVISION = "example.com/revision"  # a Node label, which rolls a set on any cloud
FLAW = "example.com/flaw"  # a Node label, which tells the models what is wrong with the Machine's template


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def is_master(machine):
    return MASTER_LABELS.items() <= machine["metadata"].get("labels", {}).items()


def set_of(machine):
    return machine["metadata"].get("labels", {}).get(keys.MACHINE_SET_LABEL)


def created(obj):
    return obj["metadata"]["creationTimestamp"]


def revision_of(machine):
    return int(machine["spec"]["metadata"]["labels"][REVISION])


def flaw_of(machine):
    return machine["spec"].get("metadata", {}).get("labels", {}).get(FLAW, "")


def predecessor_of(machine):
    return machine["metadata"].get("annotations", {}).get(REPLACES_ANNOTATION, "")


def staying(machines):
    return [each for each in machines if not is_deleting(each)]


def pick(machines, which):
    """Return the "oldest" or the "newest" Machine, or None if there is none."""
    choose = min if which == "oldest" else max
    return choose(machines, key=lambda each: (created(each), name_of(each)), default=None)
